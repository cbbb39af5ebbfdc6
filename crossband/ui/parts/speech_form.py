"""The settings of an attack on speech recognisers, and the order that they make."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from crossband.attacking.speech import DEFAULTS, SpeechAttack
from crossband.attacking.speech.study import Clip
from crossband.base.errors import InputError, ModelUnavailableError
from crossband.lab.speech import SpeechLab, spoken_examples
from crossband.media import AUDIO
from crossband.methods.speech import MASKING
from crossband.models.speech import RECOGNISERS
from crossband.ui.parts.form import filled, one_role_each, option_slider
from crossband.ui.parts.pane import AT_ONCE, Values

METHODS = ("crossband", "aie", "ie", "time-only", "frequency-only", "mi", "ni", "fgsm")
"""Those that end within a visitor's patience."""
# Under a stronger attack Whisper often babbles, which is slow to transcribe.
OPENING_SNR, _OPENING_STEPS = 35, 30
_LONGEST_TEXT = 1000


@dataclass(frozen=True)
class SpeechOrder:
    path: Path
    surrogates: Sequence[str]
    victims: Sequence[str]
    text: str | None = None  # without it, a built-in example has its own
    options: Mapping[str, Any] = field(default_factory=dict)  # for `SpeechAttack.of`

    def __post_init__(self) -> None:
        if not {*self.surrogates, *self.victims} <= RECOGNISERS.keys():
            raise InputError(f"choose models from {', '.join(RECOGNISERS)}")
        if self.options.get("method", METHODS[0]) not in METHODS:
            raise InputError(f"choose a method from {', '.join(METHODS)}")
        if max(len(self.text or ""), len(self.options.get("target") or "")) > _LONGEST_TEXT:
            raise InputError(f"a text has at most {_LONGEST_TEXT:,} characters")

    @property
    def subject(self) -> Hashable:
        """What the clean transcripts' table depends on."""
        return self.path, (*self.surrogates,), (*self.victims,), self.text

    def open(self) -> SpeechLab:
        """Loads the models."""
        if not self.path.exists():
            raise InputError(f"{self.path.name} has been deleted from the server: upload it again")
        try:
            plan = SpeechAttack.of(surrogates=self.surrogates, victims=self.victims, **self.options)
        except ModelUnavailableError as error:
            raise ModelUnavailableError(f"{error}. The Audio page needs no download.") from error
        text = self.text or spoken_examples().get(self.path)
        return SpeechLab(plan, [Clip(self.path.name, text, "", partial(AUDIO.read, self.path))])


class SpeechForm:
    def __init__(self, titles: Mapping[str, str]) -> None:
        """`titles` are the methods', by name."""
        self.method_choices = [(titles[name], name) for name in METHODS]
        self.inputs: list[Any] = []
        self.changes: list[Any] = []
        self.of_input: list[Any] = []

    def build_budget(self) -> None:
        info = "How far the change stays below the voice: more is fainter."
        self.snr = gr.Slider(10, 60, OPENING_SNR, step=1, label="SNR (dB)", info=info)

    def build_settings(self) -> None:
        info = "A few words for the surrogates to write; this takes longer. Empty: any wrong ones."
        self.target = gr.Textbox(label="Target phrase", info=info)
        self.method = gr.Dropdown(self.method_choices, value=DEFAULTS.method, label="Method")
        info = "For spoiling a transcript: more reach larger models, and take longer."
        self.steps = gr.Slider(10, 120, _OPENING_STEPS, step=10, label="Steps", info=info)
        self.masking = option_slider(MASKING, MASKING.defaults[AUDIO])
        choices = [(entry.title, name) for name, entry in RECOGNISERS.items()]
        with gr.Accordion("Models", open=False):
            info = "The attack follows their gradients. Each is downloaded on first use."
            self.surrogates = gr.CheckboxGroup(
                choices, value=list(DEFAULTS.surrogates), label="Surrogates", info=info
            )
            info = "The attack never sees them. Whisper small is slow, and takes 1 GB."
            self.victims = gr.CheckboxGroup(
                choices, value=list(DEFAULTS.victims), label="Victims", info=info
            )
            one_role_each(self.surrogates, self.victims)
        with gr.Accordion("More settings", open=False):
            info = (
                "Empty: each model is judged by its own clean transcript. The examples have theirs."
            )
            self.text = gr.Textbox(label="What is said", info=info)
            self.seed = gr.Number(0, label="Seed", info="Another seed gives other random draws.")
        self.inputs += [self.snr, self.target, self.method, self.steps, self.masking]
        self.inputs += [self.surrogates, self.victims, self.text, self.seed]
        self.changes += [self.surrogates.change, self.victims.change]
        self.changes += [self.text.blur, self.text.submit]
        self.of_input += [self.text]

        def offer(method: str) -> list[dict[str, Any]]:
            return [gr.update(interactive=method == DEFAULTS.method) for _ in own]

        own = [self.steps, self.masking]
        self.method.change(offer, self.method, own, **AT_ONCE)

    def read(self, path: Path, values: Values) -> SpeechOrder:
        text, target = ((values[box] or "").strip() or None for box in (self.text, self.target))
        options = {"method": values[self.method], "target": target}
        options |= {"snr": filled(values, self.snr), "seed": filled(values, self.seed)}
        if values[self.method] == DEFAULTS.method:
            options["masking"] = filled(values, self.masking)
            options["steps"] = None if target else filled(values, self.steps)
        victims = [name for name in values[self.victims] if name not in values[self.surrogates]]
        return SpeechOrder(path, values[self.surrogates], victims, text, options)
