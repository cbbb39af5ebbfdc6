"""The default audit beside AutoAttack, on the same files; and the command's time and memory.

Both run on one CPU thread, and are timed by the CPU seconds of this process. `--tables` picks
trials by name, and `--limit` sets how many files each has.
"""

import shutil
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pyautoattack import AutoAttack
from safetensors.torch import load_file
from torch import Tensor, nn

import crossband
from benchmarks.measure import command, header, report, row
from crossband import models
from crossband.auditing.plan import Threat
from crossband.media import AUDIO, IMAGE, ImageFormat, Medium, stack
from crossband.media.datasets import published
from crossband.models import Classifier
from crossband.models.wrappers import Function

type Labelled = list[tuple[Path, int]]

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Trial:
    model: str
    medium: Medium
    norm: str
    epsilon: str
    files: int
    minimum: float | None = None


TRIALS = {
    "mnist-0.1": Trial("certified-0.1", IMAGE, "linf", "25/255", 1000, 0.9),
    "mnist-0.3": Trial("certified-0.3", IMAGE, "linf", "76/255", 1000, 0.6),
    "mnist-0.1-l2": Trial("certified-0.1", IMAGE, "l2", "1.5", 100),
    "mnist-0.3-l2": Trial("certified-0.3", IMAGE, "l2", "1.5", 100),
    "resadvf": Trial("resadvf", AUDIO, "linf", "0.01", 50),
    "resadvt": Trial("resadvt", AUDIO, "linf", "0.01", 50),
    "resadvf-l2": Trial("resadvf", AUDIO, "l2", "0.5", 50),
    # In L∞, the one level that is the least a file can change leaves it no image.
    "resnet18-l2": Trial("resnet18", IMAGE, "l2", "0.1", 16),
}


def certified(data: Path, name: str) -> Classifier:
    """Wong and Kolter 2018."""
    network = nn.Sequential(
        *(nn.Conv2d(1, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(1568, 100), nn.ReLU(), nn.Linear(100, 10)),
    )
    network.load_state_dict(load_file(data / "robust-mnist" / f"{name}.safetensors"))
    return Classifier(name, network, ImageFormat(28, 28, 1), _CPU)


def digits(data: Path, part: slice, scratch: Path) -> Labelled:
    stored, labelled = np.load(data / "robust-mnist" / "digits.npz"), []
    for index, (pixels, label) in enumerate(
        zip(*(stored[k][part] for k in ("images", "labels")), strict=True)
    ):
        Image.fromarray(pixels).save(path := scratch / f"{index}.png")
        labelled.append((path, int(label)))
    return labelled


def _clips(labelled: dict[Path, int], count: int) -> Labelled:
    return list(labelled.items())[:: len(labelled) // count][:count]


def _photos(data: Path, count: int) -> Labelled:
    return list(published.imagenet_compatible(data / "imagenet-compatible").items())[100:][:count]


def as_folder(labelled: Labelled, root: Path) -> Path:
    for path, label in labelled:
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / str(label))
    return root


def _timed[T](work: Callable[[], T]) -> tuple[T, float]:
    began = time.process_time()
    return work(), time.process_time() - began


def autoattack(model: Classifier, labelled: Labelled, threat: Threat) -> Tensor:
    """Whether each file survives the standard version, whose changes need not be whole levels."""
    x = stack([model.format.read(path) for path, _ in labelled])
    y, radius, victim = (
        torch.tensor([label for _, label in labelled]),
        threat.radius(),
        model.forward,
    )
    if model.medium == AUDIO:  # it takes only pictures in [0, 1]
        x, radius = (x.view(-1, 1, 147, 150) + 1) / 2, radius / 2
        victim = Function(lambda pictures: model.forward(2 * pictures.flatten(1) - 1))
    norm = {"linf": "Linf", "l2": "L2"}[threat.norm]
    _, answers = AutoAttack(victim, eps=radius, norm=norm, seed=0).run_standard_evaluation(x, y)
    return answers == y


def _against_autoattack(name: str, data: Path, limit: int | None, scratch: Path) -> None:
    trial = TRIALS[name]
    count, threat = limit or trial.files, Threat.of(trial.medium, trial.norm, trial.epsilon)
    if trial.model.startswith("certified"):
        model = certified(data, trial.model)
        labelled = digits(data, slice(1000, 1000 + count), scratch)
    else:
        model, sounds = models.load(trial.model, trial.medium, _CPU), data / "urbansound8k"
        audio = trial.medium == AUDIO
        labelled = _clips(published.read(sounds).test, count) if audio else _photos(data, count)
    folder = as_folder(labelled, scratch / name)
    found, ours = _timed(
        lambda: crossband.audit(
            model,
            folder,
            epsilon=trial.epsilon,
            norm=trial.norm,
            min_robust_accuracy=trial.minimum,
            device=_CPU,
            progress=False,
        )
    )
    held, theirs = _timed(lambda: autoattack(model, labelled, threat))
    survivors = {Path(e.file).name for e in found.examples if e.holds(threat.radius())}
    others = {path.name for (path, _), holds in zip(labelled, held, strict=True) if holds}
    failed = ", ".join(check.name for check in found.checks if check.fired)
    row(
        *(trial.model, f"{trial.epsilon} in {trial.norm}", count),
        *(f"{len(each) / count:.1%}" for each in (survivors, others)),
        f"{len(others - survivors)}, {len(survivors - others)}",
        *(f"{ours:.0f}", f"{theirs:.0f}", failed or "none"),
        f"{found.verdict} at {trial.minimum:.0%}" if trial.minimum else "",
    )


def _commands(data: Path, scratch: Path) -> None:
    header("The command, from a cold start", "Time")
    audio = published.read(data / "urbansound8k")
    loud = ["--epsilon", "0.1"]  # so that few survive, and 2,000 files do not take long
    cases: list[tuple[str, Labelled, list[str]]] = [
        ("res18f", _clips(audio.test, 100), []),
        ("resnet18", _photos(data, 100), []),
        *(("res18f", _clips(audio.train, count), loud) for count in (200, 2000)),
    ]
    for index, (model, labelled, more) in enumerate(cases):
        folder, out = as_folder(labelled, scratch / f"data{index}"), scratch / f"out{index}"
        wait, peak = command("audit", "--model", model, "--data", folder, "--out", out, *more)
        report(
            " ".join([f"{model} on {len(labelled)} files", *more, f"(peak {peak:.2f} GB)"]), wait
        )


def main(arguments: Namespace) -> None:
    chosen = arguments.tables.split(",") if arguments.tables else [*TRIALS, "commands"]
    threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as scratch:
        header(
            *("Model", "ε", "Files", "Survive the audit", "Survive AutoAttack"),
            *("Broken by only the audit, only AutoAttack", "Audit, CPU s", "AutoAttack, CPU s"),
            *("Checks that failed", "Verdict"),
        )
        torch.set_num_threads(1)
        for name in filter(TRIALS.__contains__, chosen):
            _against_autoattack(name, arguments.data, arguments.limit, Path(scratch))
        torch.set_num_threads(threads)
        if "commands" in chosen:
            _commands(arguments.data, Path(scratch))
