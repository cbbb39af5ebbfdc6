"""The controls that both pages share, and what a visitor has set them to."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from crossband.defences import DEFENCES
from crossband.errors import InputError
from crossband.media import AUDIO, Kind
from crossband.methods import METHODS
from crossband.models import AUDIO_SETS, MODELS, checkpoint, set_prefix
from crossband.numbers import number
from crossband.settings import DEFAULTS, INNER_STEPS, MAX_SEED, STEPS, K, Settings
from crossband.ui.views import words


@dataclass(frozen=True)
class Request:
    path: Path | None
    settings: Settings
    surrogates: list[str]
    victims: list[str]
    defence: str | None
    label: str | None
    target: str | None

    @property
    def subject(self) -> Hashable:
        """What the clean predictions depend on."""
        models = (*self.surrogates,), (*self.victims,), self.defence
        return self.path, self.settings.start, models, self.label


def class_choices(unset: str, classes: Sequence[str]) -> list[tuple[str, str]]:
    return [(unset, ""), *((words(name), name) for name in classes)]


def model_choices(kind: Kind, prefix: str = "") -> list[tuple[str, str]]:
    names = [name for name, entry in MODELS.items() if entry.kind == kind]
    return [(MODELS[name].title, name) for name in names if set_prefix([name]) == prefix]


def audio_classes(prefix: str = "") -> Sequence[str]:
    weights = MODELS[prefix + DEFAULTS[AUDIO].surrogates[0]].weights
    return checkpoint.read_card(Path(weights))["classes"]


def _use_set(name: str) -> list[dict[str, Any]]:
    """The surrogates, victims, true class and target, for another data set's models."""
    prefix, defaults = AUDIO_SETS[name], DEFAULTS[AUDIO]
    return [
        gr.update(choices=model_choices(AUDIO, prefix), value=[prefix + name for name in names])
        for names in (defaults.surrogates, defaults.victims)
    ] + [
        gr.update(choices=class_choices(unset, audio_classes(prefix)), value="")
        for unset in (Form.NO_LABEL, Form.NO_TARGET)
    ]


class Form:
    NO_LABEL, NO_TARGET = "the surrogates' prediction", "any wrong class"

    def __init__(self, kind: Kind, source: Component, classes: Sequence[str]) -> None:
        self.kind, self.source = kind, source
        defaults = DEFAULTS[kind]
        self.options: dict[str, Any] = {}
        if kind == AUDIO:
            info = "The most that any sample may move; full scale is 1."
            self.epsilon = self._slider("Budget ε", 0, 0.05, defaults.epsilon, 0.0005, info)
            info = "How sharply weight moves to the lagging domain; 0 keeps them equal."
            self.options["k"] = self._slider("Slope k", 0, 10, K, 0.5, info)
        else:
            info = "The most that any pixel may move, in levels out of 255."
            self.epsilon = self._slider("Budget ε", 0, 32, round(255 * defaults.epsilon), 1, info)
            info = "Each step costs 2N gradients: less is quicker, more transfers better."
            self.options["inner_steps"] = self._slider("Inner steps N", 1, 20, INNER_STEPS, 1, info)
        info = "The budget is spent over this many steps."
        self.options["steps"] = self._slider("Steps T", 1, 50, STEPS, 1, info)

        if kind == AUDIO:
            info = "Ten city sounds, or ten sounds of nature and home."
            model_set = gr.Radio(list(AUDIO_SETS), value="UrbanSound8K", label="Models", info=info)
        models = model_choices(kind)
        hint = "" if kind == AUDIO else " ResNet-18 is the quick one."
        self.surrogates = gr.CheckboxGroup(
            models,
            value=list(defaults.surrogates),
            label="Surrogates",
            info=f"The attack follows their gradients.{hint}",
        )
        self.victims = gr.CheckboxGroup(
            models,
            value=list(defaults.victims),
            label="Victims",
            info="The attack never sees them.",
        )
        with gr.Accordion("More settings", open=False):
            methods = [(m.title, name) for name, m in METHODS.items() if kind in m.kinds]
            self.options["method"] = gr.Dropdown(methods, value=defaults.method, label="Method")
            defences = [(defence.title, name) for name, defence in DEFENCES[kind].items()]
            self.defence = gr.Dropdown(
                [("none", ""), *defences], value="", label="Victims' defence"
            )
            self.label, self.target = (
                gr.Dropdown(
                    class_choices(unset, classes), value="", label=title, allow_custom_value=True
                )
                for unset, title in (
                    (self.NO_LABEL, "True class"),
                    (self.NO_TARGET, "Target class"),
                )
            )
            self.options["seed"] = gr.Number(0, label="Seed", precision=0, maximum=MAX_SEED)
            self.changes = [source.change, self.surrogates.change, self.victims.change]  # type: ignore[attr-defined]
            self.changes += [self.label.change, self.defence.change]
            if kind == AUDIO:
                start = gr.Textbox("", label="Window start (s)", placeholder="the loudest second")
                self.options["start"] = start
                self.changes += [start.blur, start.submit]
        if kind == AUDIO:
            chosen = [self.surrogates, self.victims, self.label, self.target]
            model_set.input(_use_set, model_set, chosen, queue=False, api_visibility="undocumented")
        # A model has one role: ticking it in one group clears it in the other.
        for ticked, other in ((self.surrogates, self.victims), (self.victims, self.surrogates)):
            ticked.input(
                None, [ticked, other], other, js="(a, b) => [b.filter(m => !a.includes(m))]"
            )

    @staticmethod
    def _slider(label: str, low: float, high: float, value: float, step: float, info: str) -> Any:
        return gr.Slider(low, high, value, step=step, label=label, info=info)

    @property
    def components(self) -> list[Component]:
        shared = [
            self.epsilon,
            self.surrogates,
            self.victims,
            self.defence,
            self.label,
            self.target,
        ]
        return [self.source, *shared, *self.options.values()]

    def read(self, values: Sequence[Any]) -> Request:
        """The request that the values of `components` make."""
        path, epsilon, surrogates, victims, defence, label, target, *rest = values
        options = dict(zip(self.options, rest, strict=True))
        options["start"] = options.get("start") or None
        epsilon = number("epsilon", epsilon, 0) / (1 if self.kind == AUDIO else 255)
        if not surrogates:
            raise InputError("choose at least one surrogate")
        return Request(
            Path(path) if path else None,
            Settings.of(self.kind, epsilon=epsilon, **options),
            surrogates,
            [name for name in victims or () if name not in surrogates],
            defence or None,
            label or None,
            target or None,
        )
