"""One attack on one batch of samples, with its verdicts. The API, CLI and UI all come here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched, groupby

import numpy as np
import torch
from torch import Tensor

from attack_core.ascent import Notes, Step, random_signs
from attack_core.noise import Noise
from attack_core.objective import LeaveClass, ReachClass
from attack_core.problem import Meter, Problem
from crossband.attacking import budgeting
from crossband.attacking.lineup import Lineup
from crossband.attacking.results import Result, Signals
from crossband.attacking.settings import Settings, batch_size
from crossband.attacking.verdicts import Verdict, status
from crossband.base import progress
from crossband.base.errors import InputError
from crossband.media import IMAGE, AudioFormat, Sample, distortion
from crossband.media.image import PAPER_SIDE
from crossband.media.workspace import Workspace, workspace_of
from crossband.methods import Job

type Answers = dict[str, list[tuple[int, float]]]
"""Each model's class and confidence, for each sample."""


def in_batches[T](
    items: Iterable[T], device: torch.device, sample: Callable[[T], Sample]
) -> Iterator[tuple[T, ...]]:
    """Neighbours whose `sample`s share a format, as many as go through a model at once."""
    for format, group in groupby(items, lambda item: sample(item).format):
        yield from batched(group, batch_size(format, device), strict=False)


class BaseRun(ABC):
    """The steps of an attack, and the files that they make, whatever the models put out."""

    def __init__(self, settings: Settings, workspaces: Sequence[Workspace]) -> None:
        self.settings, self.workspaces = settings, workspaces
        self.samples = [workspace.sample for workspace in workspaces]
        self.clean = settings.medium.to_tensor(np.stack([w.centre for w in workspaces]))
        self.z, self.meter, self._ended = self.clean, Meter(), False
        self.notes: list[Notes] = []

    @property
    @abstractmethod
    def job(self) -> Job: ...

    def _problem(self, classes: Sequence[int], targeted: bool, meter: Meter) -> Problem:
        centre = self.clean.to(self.settings.device)
        return Problem(
            budgeting.budget_of(self.settings, self.workspaces, centre),
            (ReachClass if targeted else LeaveClass)(torch.tensor(classes, device=centre.device)),
            Noise(centre, self.settings.seed),
            meter,
        )

    @property
    def total_steps(self) -> int:
        return self.settings.entry.steps(self.job)

    @property
    def cost(self) -> int:
        """The gradients that the whole attack takes, or 0 where the method does not say."""
        return self.settings.entry.cost(self.job) * len(self.job.surrogates) * len(self.samples)

    @property
    def finished(self) -> bool:
        return self._ended or len(self.notes) == self.total_steps

    def complete(self, on_step: Callable[[Step], None] = lambda _: None) -> Tensor:
        """Take every step, and return the last iterate unscored. The run is its task's subject."""
        with progress.task(self.settings.entry.title, self.cost, "gradients", subject=self) as task:
            self.meter.listener = lambda: task.advance(self.meter.gradients - task.done)
            try:
                for step in self.settings.entry.recipe(self.job):
                    self.z = step.z
                    self.notes.append(step.notes)
                    on_step(step)
            finally:
                self.meter.listener = None  # it refers back to this run, which would linger
        self._ended = True
        return self.z

    def traces(self) -> list[dict[str, list[float]]]:
        """For each sample, what the method noted at each step."""
        names = self.notes[0] if self.notes else {}
        each = {n: torch.stack([notes[n] for notes in self.notes], 1).tolist() for n in names}
        return [{n: rows[row] for n, rows in each.items()} for row in range(len(self.samples))]

    def lifted(self, z: Tensor | None = None) -> list[Sample]:
        """The attacked part of each file as it is saved, at `z` or else at the latest iterate."""
        return [
            workspace.lifted(budgeting.change_in_levels(self.settings, workspace, row))
            for workspace, row in zip(self.workspaces, self.z if z is None else z, strict=True)
        ]

    def noisy(self) -> list[Sample]:
        """The control: the same, with noise as large as the budget."""
        (step,) = random_signs(self._problem([], False, Meter()))
        return self.lifted(step.z)


class Run(BaseRun):
    """Call `finish`; or call `complete`, and `results` at any point. The samples share a format.

    A sample whose label is None is attacked away from the surrogates' joint prediction.
    """

    def __init__(
        self,
        settings: Settings,
        lineup: Lineup,
        samples: Sequence[Sample],
        labels: Sequence[int | None] | None = None,
        target: int | None = None,
    ) -> None:
        self.given, self.target = labels or [None] * len(samples), target
        if settings.crop:
            lineup = lineup.each(lambda model: model.taking(samples[0].format))
        self._everyone, self.lineup = lineup, lineup.for_method(settings)
        sides = [min(m.format.shape[1:]) for m in lineup.surrogates.values() if m.medium == IMAGE]
        super().__init__(settings, [workspace_of(s, max([PAPER_SIDE, *sides])) for s in samples])

    @cached_property
    def labels(self) -> list[int]:
        """The classes that the attack leads away from."""
        if None not in self.given:
            return list(self.given)  # type: ignore[arg-type]
        parts = [workspace.part for workspace in self.workspaces]
        logits = [model.judge(parts) for model in self._everyone.surrogates.values()]
        joint = torch.stack(logits).mean(dim=0).argmax(dim=1).tolist()
        return [
            own if given is None else given for given, own in zip(self.given, joint, strict=True)
        ]

    def check(self) -> None:
        """Refuses a budget too small to be saved, and a target that is reached by doing nothing."""
        for row, workspace in enumerate(self.workspaces):
            budgeting.allowance(self.settings, workspace)
            if self.target is not None and self.labels[row] == self.target:
                name, target = workspace.sample.path.name, self.lineup.classes[self.target]
                raise InputError(f"{name}: its label is already {target}, the target")

    @cached_property
    def job(self) -> Job:
        first, targeted = self.workspaces[0], self.target is not None
        classes = self.labels if self.target is None else [self.target] * len(self.samples)
        problem = self._problem(classes, targeted, self.meter)
        surrogates = [model.surrogate(first) for model in self.lineup.surrogates.values()]
        return Job(problem, surrogates, first.format, self.labels, self.settings.options)

    def finish(self) -> list[Result]:
        self.complete()
        parts = self.lifted()
        both = self._answers([*parts, *self.noisy()])  # one pass of each model is quicker than two
        self.noise_answers = {name: rows[len(parts) :] for name, rows in both.items()}
        return self._results(parts, both)

    def _answers(self, parts: Sequence[Sample]) -> Answers:
        return {
            name: list(
                zip(logits.argmax(1).tolist(), logits.softmax(1).amax(1).tolist(), strict=True)
            )
            for name, logits in self.lineup.judge(parts).items()
        }

    @cached_property
    def clean_answers(self) -> Answers:
        return self._answers([workspace.part for workspace in self.workspaces])

    @cached_property
    def noise_answers(self) -> Answers:
        return self._answers(self.noisy())

    def _verdict(self, name: str, row: int, attacked: Answers) -> Verdict:
        (before, p_before), (noise, p_noise), (after, p_after) = (
            answers[name][row] for answers in (self.clean_answers, self.noise_answers, attacked)
        )
        own = self.lineup.own_classes(name)
        names, aim = (
            (own, (None, None)) if own else (self.lineup.classes, (self.given[row], self.target))
        )
        return Verdict(
            role=self.lineup.role(name),
            before=names[before],
            after=names[after],
            noise=names[noise],
            status=status(before, after, *aim),
            noise_status=status(before, noise, *aim),
            before_confidence=p_before,
            after_confidence=p_after,
            noise_confidence=p_noise,
        )

    def results(self, z: Tensor | None = None, scored: bool = True) -> list[Result]:
        """The outcome at `z`, by default the latest iterate; unless `scored`, without verdicts."""
        return self.results_of(self.lifted(z), scored)

    def results_of(self, parts: Sequence[Sample], scored: bool = True) -> list[Result]:
        """The outcome for any other version of each workspace's `part`."""
        return self._results(parts, self._answers(parts) if scored else {})

    def _results(self, parts: Sequence[Sample], attacked: Answers) -> list[Result]:
        classes = self.lineup.classes
        assumed = tuple(note for model in self.lineup.models.values() for note in model.notes)
        results = []
        for row, (workspace, trace) in enumerate(zip(self.workspaces, self.traces(), strict=True)):
            sample, part, levels = workspace.sample, workspace.part, workspace.whole(parts[row])
            seconds = part.format.seconds if isinstance(part.format, AudioFormat) else None
            result = Result(
                input=sample.path,
                held=Signals(sample.format, sample.levels, levels),
                label=classes[self.labels[row]],
                label_source="surrogates" if self.given[row] is None else "given",
                target=None if self.target is None else classes[self.target],
                gradients=self.meter.gradients // len(self.samples),
                distortion=distortion.measure(self.settings.medium, sample.levels, levels),
                models={name: self._verdict(name, row, attacked) for name in attacked},
                trace=trace,
                start=part.start,
                end=seconds and (part.start or 0) + seconds,
                notes=part.notes + assumed,
            )
            results.append(result)
        return results
