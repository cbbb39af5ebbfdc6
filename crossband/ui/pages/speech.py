"""The speech page: say a sentence, and watch recognisers mishear it."""

import time
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from functools import partial

import gradio as gr
from markupsafe import Markup
from torch import Tensor

from crossband.attacking.commands import command
from crossband.attacking.results import SpeechResult
from crossband.attacking.speech import SpeechRun
from crossband.base import progress
from crossband.lab.speech import spoken_examples
from crossband.media import AUDIO
from crossband.methods import METHODS
from crossband.reporting import display, plots, speech
from crossband.reporting.speech import Heard
from crossband.ui.pages.audio import changed_signals, signal
from crossband.ui.parts import experiments, views
from crossband.ui.parts.attack_page import AttackPage, Look
from crossband.ui.parts.blind_test import BlindTest
from crossband.ui.parts.experiments import experiment_tab, finding
from crossband.ui.parts.live import Refresh
from crossband.ui.parts.pane import Job, Values, Work
from crossband.ui.parts.picker import Choice
from crossband.ui.parts.speech_form import METHODS as OFFERED
from crossband.ui.parts.speech_form import OPENING_SNR, SpeechForm, SpeechOrder
from crossband.ui.parts.verdicts import Row
from crossband.ui.server import Server
from crossband.ui.server.api import download_name
from crossband.ui.server.visitors import Visitor

_HEAD = ("Clean", "Adversarial", "Noise control")
_GUIDE = "Or record a sentence of your own. wav2vec 2.0 reads the waveform; Whisper a spectrogram."


@dataclass(frozen=True)
class LastSpeechAttack:
    order: SpeechOrder
    result: SpeechResult


def _table(
    run: SpeechRun,
    cells: Mapping[str, Sequence[object]],
    notes: Sequence[str],
    figures: Mapping[str, str] | None = None,
) -> Markup:
    lineup = run.lineup
    rows = [
        Row(name, model.title, lineup.role(name), model.domain, cells[name])
        for name, model in lineup.models.items()
    ]
    said = [f"Said: “{run.text}”"] if run.text else []
    return views.part("verdicts", _HEAD, rows, figures or {}, [*said, *notes])


def _so_far(run: SpeechRun, drafts: Mapping[str, str]) -> Markup:
    """The clean transcripts, and any quick ones of the attack under way."""
    cells = {}
    for name in run.lineup.models:
        texts = [before := run.before(name), *([drafts[name]] if name in drafts else [])]
        cells[name] = [Heard(run.text or before, text) for text in texts]
    notes = ["These are quick drafts. The verdicts follow."] if drafts else []
    return _table(run, cells, [*notes, *(f"Input: {remark}." for remark in run.remarks)])


def _verdicts(run: SpeechRun, result: SpeechResult) -> Markup:
    cells = {name: speech.verdict_cells(heard) for name, heard in result.models.items()}
    notes = [speech.against(run.text is not None), *(f"Input: {note}." for note in result.notes)]
    return _table(run, cells, notes, speech.figures(result))


class SpeechPage(AttackPage[SpeechOrder]):
    name, title, noun, medium, slow = "speech", "Speech", "clip", AUDIO, True
    form: SpeechForm

    def __init__(self, server: Server) -> None:
        form = SpeechForm({name: METHODS[name].title for name in OFFERED})
        super().__init__(server, form, [Choice(path, path.stem) for path in spoken_examples()])

    def look(self, job: Job, order: SpeechOrder) -> Look:
        run = replace(order, options={"snr": OPENING_SNR}).open().run()
        run.check_format()
        part = run.part
        shown = {
            self.preview: display.player(part.format, part.levels, "Your clip"),
            self.outcome: views.message("Ready: press Attack", _GUIDE),
            self.table: _so_far(run, {}),
            self.displays: signal(
                "Clean", plots.BLUE, part.format, part.levels, part.levels, part.start
            ),
        }
        models = run.lineup.models.values()
        return Look(shown, lambda: [model.transcribe(run.noisy()[0]) for model in models])

    def attack(self, job: Job, order: SpeechOrder) -> None:
        lab, began = order.open(), time.monotonic()
        (run := lab.run()).check()
        cut_short = self.carry_out(job, run, run.complete, self._live(job, run))
        if not run.notes:
            return

        result = run.result()
        headline, detail = speech.summary(result, lab.titles)
        if run.finished:
            detail += f" It took {time.monotonic() - began:.1f} s."
            options = lab.plan.as_dict() | {"label": run.text}
            shell = command([result.input.name], AUDIO, options, spoken=True)
        else:
            headline, detail, shell = cut_short, f"So far: {headline}. {detail}", ""
        file = download_name(result), partial(result.format.encode, result.adversarial)
        verdict = {
            self.pane.status: "",
            self.outcome: views.message(headline, detail, "done"),
            self.table: _verdicts(run, result),
        }
        last = LastSpeechAttack(order, result)
        job.show(verdict | self.keep(job, last, 2 * result.clean.nbytes, file, shell))
        job.show({self.displays: job.memory.resting[self.displays] + changed_signals(result)})

    def _live(self, job: Job, run: SpeechRun) -> progress.Listener:
        drafts: dict[str, str] = {}

        def transcribe(z: Tensor) -> None:
            (clip,) = run.lifted(z)
            for name, model in run.lineup.models.items():
                drafts[name] = model.transcribe(clip, draft=True)
                job.show({self.table: _so_far(run, drafts)})

        refresh = Refresh(transcribe, share=0.15, delay=0.8)

        def listener(_: Sequence[progress.Task]) -> None:
            if run.notes and not job.queue.crowded:  # those who wait come first
                refresh(run.z)

        return listener

    def build_experiments(self) -> None:
        with experiment_tab("Compare", "Several methods against every model, as set above."):
            self._compare()
        with experiment_tab("Sweep", "The attack three times, with one setting changed."):
            self._sweep()
        with experiment_tab("Listen", "Can you hear the last attack? Take a test of ten rounds."):
            BlindTest(self, experiments.blind_players)
        about = "Does the last attack survive MP3, a telephone or a room? And one that expects it?"
        with experiment_tab("Defend", about):
            experiments.defend(self, "mp3", 32, "It acts before every model.")

    def _compare(self) -> None:
        methods = gr.Dropdown(
            self.form.method_choices,
            value=["aie", "crossband"],
            multiselect=True,
            max_choices=4,
            label="Methods",
            info="Up to four.",
        )
        go, stop = views.buttons("Run the comparison")
        pane = self.follower(stop)
        output = pane.add(views.html())

        def plan(_: Visitor, values: Values) -> Work:
            chosen = [name for name in values[methods] or () if name in OFFERED]
            return finding(output, self.read(values), lambda lab: lab.compare(chosen))

        pane.on([go.click], [methods, *self.form.inputs], self.attacks, plan, go)

    def _sweep(self) -> None:
        choices = [("SNR", "snr"), ("Masking (Crossband)", "masking"), ("Slope k (AIE)", "k")]
        setting = gr.Radio(choices, value="snr", label="Setting")
        go, stop = views.buttons("Run the sweep")
        pane = self.follower(stop)
        output = pane.add(views.html())

        def plan(_: Visitor, values: Values) -> Work:
            name = values[setting]
            readers = {"masking": "crossband", "k": "aie"}
            method = {self.form.method: readers[name]} if name in readers else {}
            return finding(output, self.read({**values, **method}), lambda lab: lab.sweep(name))

        pane.on([go.click], [setting, *self.form.inputs], self.attacks, plan, go)
