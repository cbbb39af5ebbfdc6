"""What the audio and image pages share: classifiers' predictions, and the live attack on them."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from copy import replace
from functools import partial

import gradio as gr
from markupsafe import Markup
from torch import Tensor

from crossband.attacking.commands import command
from crossband.attacking.results import Result
from crossband.attacking.run import Run
from crossband.attacking.verdicts import Tally
from crossband.base import progress
from crossband.lab.examples import PICKED, Example, examples
from crossband.media import Sample
from crossband.reporting import display, wording
from crossband.reporting.templating import words
from crossband.ui.parts import verdicts, views
from crossband.ui.parts.attack_page import AttackPage, Look
from crossband.ui.parts.experiments import Experiments, LastAttack
from crossband.ui.parts.form import ClassifierForm
from crossband.ui.parts.live import Refresh
from crossband.ui.parts.pane import Job
from crossband.ui.parts.picker import Choice
from crossband.ui.server import Server
from crossband.ui.server.api import download_name
from crossband.ui.server.orders import Order

_GUIDE = (
    "The attack follows the surrogates' gradients. If the victims fall too, it has transferred."
)


class ClassifierPage(AttackPage[Order]):
    form: ClassifierForm

    @abstractmethod
    def draw_clean(self, sample: Sample) -> Markup: ...

    @abstractmethod
    def draw_attack(self, result: Result, live: bool) -> Markup:
        """What follows the clean input's displays."""

    @abstractmethod
    def draw_frame(self, result: Result, step: int, last: LastAttack) -> Markup:
        """One step of a finished attack."""

    def __init__(self, server: Server, form: ClassifierForm) -> None:
        self.examples = examples(self.medium)
        super().__init__(server, form, list(map(self.choice, self.examples)))

    def choice(self, example: Example) -> Choice:
        return Choice(example.path, example.title)

    def build_experiments(self) -> None:
        self.pane.also += [self.form.label, self.form.target]
        Experiments(self, self.form, self.draw_frame)

    def look(self, job: Job, order: Order) -> Look:
        settings = order.settings.changed(method="mi")  # which takes any surrogates
        order, caption = replace(order, settings=settings, target=None), f"Your {self.noun}"
        if job.memory.drawn is None:  # the models may take a while
            (whole,) = order.samples
            job.show({self.preview: display.player(whole.format, whole.levels, caption)})
        lab = order.open()
        run = Run(settings, lab.lineup, lab.samples, lab.labels)
        part, table = run.workspaces[0].part, verdicts.before(run)
        expected = (f"What to expect: {e.about}" for e in self.examples if e.path == part.path)
        # The class boxes are no part of what each attack redraws.
        choices = list(map(words, lab.lineup.classes))
        job.show({box: gr.update(choices=choices) for box in (self.form.label, self.form.target)})
        shown = {
            self.preview: display.player(part.format, part.levels, caption),
            self.outcome: views.message("Ready: press Attack", next(expected, _GUIDE)),
            self.table: table + self._how_picked(order),
            self.displays: self.draw_clean(part),
        }
        return Look(shown, lambda: run.noise_answers)

    def _how_picked(self, order: Order) -> str:
        is_example = any(example.path in order.paths for example in self.examples)
        return display.Note(PICKED[self.medium]) if is_example else ""

    def attack(self, job: Job, order: Order) -> None:
        lab = order.open()
        replay, began = lab.record(), time.monotonic()
        run, clean = replay.run, job.memory.resting[self.displays]
        cut_short = self.carry_out(job, run, replay.finish, self._live(job, run, clean))
        if not run.notes:
            return

        (result,) = run.results()
        headline, detail = wording.summary(result)
        if result.target and run.lineup.victims:
            seen = Tally.of(result.models[name] for name in run.lineup.surrogates)
            detail = f"Surrogates at the target: {seen.fooled} of {seen.right}. {detail}"
        if run.finished:
            detail += f" {run.settings.entry.title} took {time.monotonic() - began:.1f} s."
            options = run.settings.as_dict() | lab.lineup.as_dict(lab.labels[0], lab.target)
            shell = command([job.memory.name], self.medium, options)
        else:
            headline, detail, shell = cut_short, f"{headline} so far. {detail}", ""
        size = 2 * result.clean.nbytes + sum(frame.change.nbytes for frame in replay.frames)
        file = download_name(result), partial(result.format.encode, result.adversarial)
        verdict = {
            self.pane.status: "",
            self.outcome: views.message(headline, detail, "done"),
            self.table: verdicts.after(run.lineup, result) + self._how_picked(order),
        }
        last = LastAttack(order, result, replay.frames)
        job.show(verdict | self.keep(job, last, size, file, shell))
        job.show({self.displays: clean + self.draw_attack(result, live=False)})

    def _live(self, job: Job, run: Run, clean: Markup) -> progress.Listener:
        def score(z: Tensor) -> None:
            job.show({self.table: verdicts.after(run.lineup, run.results(z)[0])})

        def draw(z: Tensor) -> None:
            (result,) = run.results(z, scored=False)
            job.show({self.displays: clean + self.draw_attack(result, live=True)})

        refreshes = Refresh(score, share=0.08, delay=1), Refresh(draw, share=0.02, delay=8)

        def listener(_: Sequence[progress.Task]) -> None:
            # MetaSSA's first step is long, so a trial of its inner loop stands in until it ends.
            z = run.z if run.notes else run.meter.trial
            if z is not None and not job.queue.crowded:  # those who wait come first
                for refresh in refreshes:
                    refresh(z)

        return listener
