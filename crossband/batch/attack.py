"""`crossband.attack`: from files to a report."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from copy import replace
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from crossband.attacking.commands import command
from crossband.attacking.labels import labelling_of
from crossband.attacking.lineup import Lineup, Models, Roles, is_named
from crossband.attacking.results import Report, Result, Skipped, report_of
from crossband.attacking.run import Run, in_batches
from crossband.attacking.settings import Settings
from crossband.attacking.speech import SpeechAttack, SpeechRun, is_speech
from crossband.base import progress as channel
from crossband.base.errors import InputError
from crossband.base.numbers import whole
from crossband.batch.outputs import ResultFolder
from crossband.media import AUDIO, Medium, Sample, datasets
from crossband.media.datasets import Data
from crossband.methods import METHODS, MethodSpec
from crossband.models.speech import Recogniser
from crossband.storage import files
from crossband.storage.folder import OutputFolder

type _Numbered = tuple[int, Sample]


def _only_medium(method: MethodSpec | None) -> Medium | None:
    media = METHODS[method].media if isinstance(method, str) and method in METHODS else ()
    return media[0] if len(media) == 1 else None


def _first_readable(data: Data, settings: Settings) -> Sample:
    reasons = []
    for item in data.items:
        try:
            return settings.read(item.path)
        except InputError as error:
            reasons.append(error)
    raise reasons[0]


@dataclass
class _Attack[Label, Lined: Roles[Any]](ABC):
    """One call's files, each with its label. What cannot be attacked goes to `skipped`."""

    settings: Settings
    lineup: Lined
    paths: Sequence[Path]
    labels: Sequence[Label | None]
    target: Label | None
    first: Sample
    skipped: list[Skipped]
    stated: dict[str, Any]  # the settings, as the report gives them
    notes: list[str]

    def identity(self) -> dict[str, Any]:
        """All that the results depend on."""
        listing = [
            (str(path), files.digest(path), label)
            for path, label in zip(self.paths, self.labels, strict=True)
        ]
        return self.settings.as_dict() | {
            "device": None,
            "method's code": self.settings.entry.revision,
            "inputs": hashlib.sha256(ascii(listing).encode()).hexdigest(),
            "surrogates": list(self.lineup.surrogates),
            "models": {name: model.fingerprint() for name, model in self.lineup.models.items()},
            "target": self.target,
        }

    @abstractmethod
    def _run(self, indices: Sequence[int], samples: Sequence[Sample]) -> Run | SpeechRun: ...

    def _batches(self, usable: Iterable[_Numbered]) -> Iterator[Sequence[_Numbered]]:
        return ([pair] for pair in usable)

    def check(self, index: int, sample: Sample) -> None:
        self._run([index], [sample]).check()

    def _usable(self, indices: Iterable[int], task: channel.Task) -> Iterator[_Numbered]:
        for index in indices:
            path = self.paths[index]
            try:
                sample = self.first if path == self.first.path else self.settings.read(path)
                self.check(index, sample)
            except InputError as error:
                self.skipped.append(Skipped(str(path), str(error)))
                task.advance()
            else:
                yield index, sample

    def run(self, done: dict[int, Result], folder: ResultFolder | None) -> None:
        """Adds to `done` as it goes."""
        todo = [index for index in range(len(self.paths)) if index not in done]
        with channel.task(self.settings.entry.title, len(self.paths), "files", len(done)) as task:
            for batch in self._batches(self._usable(todo, task)):
                indices, samples = zip(*batch, strict=True)
                task.in_hand = len(batch)
                results = self._run(indices, samples).finish()
                for index, result in zip(indices, results, strict=True):
                    done[index] = folder.save(index, result) if folder else result
                task.advance(len(batch))


class _OnClasses(_Attack[int, Lineup]):
    def _run(self, indices: Sequence[int], samples: Sequence[Sample]) -> Run:
        labels = [self.labels[index] for index in indices]
        return Run(self.settings, self.lineup, samples, labels, self.target)

    def _batches(self, usable: Iterable[_Numbered]) -> Iterator[Sequence[_Numbered]]:
        return in_batches(usable, self.settings.device, lambda pair: pair[1])

    def check(self, index: int, sample: Sample) -> None:
        if self.target is not None or self.settings.snr is not None:  # or else no file differs
            super().check(index, sample)


class _OnSpeech(_Attack[str, Roles[Recogniser]]):
    def _run(self, indices: Sequence[int], samples: Sequence[Sample]) -> SpeechRun:
        (index,), (clip,) = indices, samples
        return SpeechRun(self.settings, self.lineup, clip, self.labels[index], self.target)


def _listed(data: Data) -> tuple[list[Path], list[Skipped]]:
    return [item.path for item in data.items], [Skipped(s.name, s.reason) for s in data.skipped]


def _of_classes(
    data: Data,
    surrogates: Models | None,
    victims: Models | None,
    label: str | int | None,
    offset: int,
    target: str | int | None,
    options: dict[str, Any],
) -> _OnClasses:
    settings = Settings.of(data.medium, **options)
    first = _first_readable(data, settings)  # so that a refusal waits for no model
    lineup = Lineup.load(settings, surrogates, victims, first.format).for_method(settings)
    given, goal = (None if c is None else lineup.class_index(c) for c in (label, target))
    labels: list[int | None] = [given] * len(data.items)
    notes = list(data.notes)
    if given is None:
        matched = labelling_of(data, lineup, settings, offset)
        labels = [matched.outputs.get(item.label or "") for item in data.items]
        lineup, notes = replace(lineup, classes=matched.classes), [*notes, matched.note or ""]
    stated = {**settings.as_dict(), **lineup.as_dict(given, goal), "label_offset": offset}
    paths, skipped = _listed(data)
    return _OnClasses(settings, lineup, paths, labels, goal, first, skipped, stated, notes)


def _of_speech(
    data: Data,
    surrogates: Models | None,
    victims: Models | None,
    label: str | int | None,
    offset: int,
    target: str | int | None,
    options: dict[str, Any],
) -> _OnSpeech:
    if offset:
        raise InputError("a label offset shifts numbered classes, and speech has none")
    if data.medium != AUDIO:
        raise InputError("speech recognisers take clips, not images")
    plan = SpeechAttack.of(surrogates=surrogates, victims=victims, target=target, **options)
    given, settings = None if label is None else str(label), plan.settings
    texts = [given or (item.label if data.source == "transcripts" else None) for item in data.items]
    stated, first = plan.as_dict() | {"label": given}, _first_readable(data, settings)
    (paths, skipped), notes = _listed(data), list(data.notes)
    return _OnSpeech(
        settings, plan.lineup, paths, texts, plan.target, first, skipped, stated, notes
    )


@torch.inference_mode(False)
def attack(
    inputs: str | PathLike[str] | Iterable[str | PathLike[str]],
    out: str | PathLike[str] | None = None,
    *,
    method: MethodSpec | None = None,
    surrogates: Models | None = None,
    victims: Models | None = None,
    label: str | int | None = None,
    label_offset: int = 0,
    target: str | int | None = None,
    epsilon: float | str | None = None,
    norm: str | None = None,
    snr: float | None = None,
    crop: bool = False,
    start: float | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> Report:
    """Attack audio or image files on the surrogates, and score the victims on the result.

    Args:
        inputs: Files, folders and tables of labels. An unreadable file is skipped and listed.
        out: The folder for the adversarial files, the clean ones and `result.json`. A run that was
            cut short there resumes. With None, nothing is written.
        method: A name from `crossband methods`, by default `aie` for sounds, `metassa` for images
            and `crossband` for speech; or a function `(model, x, y, epsilon)`, or
            `file.py:function`.
        surrogates: The models whose gradients the attack follows: catalogue names, specs such as
            `timm:NAME`, or modules from raw input to logits, which are copied, not changed.
            A speech recogniser here or among the victims makes the task speech.
        victims: The models that it never sees, in the same forms; "none" or [] for none.
            A defence goes in front of a name ("jpeg+resnet50"), or around it (`Purified`).
        label: The true class of every input, by name or index. By default it comes from class
            folders or a table; without those, each model is judged against its own clean answer.
            For speech it is the text that is said, by default from a table of transcripts.
        label_offset: Added to numeric labels: -1 where they count from 1.
        target: The class or phrase to reach. By default any wrong answer will do.
        epsilon: The budget, where full scale is 1, such as 0.01 or "16/255".
        norm: "linf" or "l2"; by default L2 for speech, and otherwise L∞.
        snr: In place of `epsilon`: how many decibels the change stays below each clip.
        crop: Attack and save only what the papers do: the loudest second, or the central 299×299.
        start: Crop a clip to the second that begins here.
        seed: With a file's content, it fixes every random draw for that file.
        device: "cpu", "cuda" or "mps"; by default the fastest there is.
        overwrite: Whether earlier results in `out` may be replaced. No other file ever is.
        progress: Whether to show a progress bar.
        options: The method's own, such as `steps`, `k`, `inner_steps` or `gradients`.

    Raises:
        InputError: For an unusable option or model, or when no input can be attacked.
    """
    named = [Path(p) for p in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
    with channel.in_terminal(progress), ExitStack() as held:
        path = None if out is None else Path(out)
        spoken, offset = (
            is_speech(surrogates, victims),
            whole("label offset", label_offset, -1000, 1000),
        )
        medium = AUDIO if spoken else _only_medium(method)
        data = datasets.read(named, path, medium=medium, every_file=True, transcripts=spoken)
        options |= {"epsilon": epsilon, "snr": snr, "crop": crop, "start": start, "seed": seed}
        options |= {"method": method, "device": device} | ({} if norm is None else {"norm": norm})
        prepared = _of_speech if spoken else _of_classes
        work = prepared(data, surrogates, victims, label, offset, target, options)
        paths, skipped, stated = work.paths, work.skipped, work.stated
        if len(paths) == 1:  # so that a refusal leaves no folder behind
            work.check(0, work.first)
        repeatable = is_named(surrogates) and is_named(victims) and isinstance(method, str | None)
        shell = command(list(map(str, named)), data.medium, stated, spoken) if repeatable else None
        opened = held.enter_context(OutputFolder(path)) if path else None
        folder = ResultFolder(opened, work.identity(), paths, overwrite) if opened else None
        done = dict(folder.finished) if folder else {}
        complete = False
        try:
            work.run(done, folder)
            complete = True
        finally:  # an interrupted run keeps what it has finished
            results = [done[index] for index in sorted(done)]
            report = report_of(stated, shell, results, skipped, list(filter(None, work.notes)))
            if folder and results:
                folder.save_report(report, complete)
    if not results:
        raise InputError(skipped[-1].reason)
    return report
