"""Whole attacks on Inception-v3, from pixels in memory to pixels in memory.

The peer is torchattack's VMI with 19 neighbours, a plain float32 attack of 200 gradients, on a
fifth of the images. `--limit` sets their number: by default 1,000 on a GPU, and 4 on a CPU.
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice

import torch
import torchattack

from attack_core.device import best_device
from benchmarks.measure import header, row, seconds
from benchmarks.peers import EPSILON, GPU
from crossband import datasets
from crossband.media import IMAGE, Sample
from crossband.models import MODELS, hub
from crossband.panel import Panel
from crossband.run import Run, stack
from crossband.settings import Settings

Batch = Sequence[tuple[Sample, int]]


def main(arguments: Namespace) -> None:
    labelled = datasets.imagenet_compatible(arguments.data / "imagenet-compatible")
    count, size = arguments.limit or (1000 if GPU else 4), 100 if GPU else 4
    examples = list(islice(cycle((IMAGE.read(p), y) for p, y in labelled.items()), count))
    batches = [examples[first : first + size] for first in range(0, count, size)]
    device, panel = best_device(), Panel.load(Settings.of(IMAGE), None, [])
    model = hub.load(str(MODELS["inception_v3"].weights)).to(device).eval()

    def ours(method: str, batch: Batch, **options: int) -> None:
        samples, labels = zip(*batch, strict=True)
        settings = Settings.of(IMAGE, method, **options)  # type: ignore[arg-type]
        IMAGE.to_levels(Run(settings, panel, samples, labels).complete())

    def theirs(batch: Batch, steps: int = 10, n: int = 19) -> None:
        samples, labels = zip(*batch, strict=True)
        x, y = stack(IMAGE, samples).to(device), torch.tensor(labels, device=device)
        IMAGE.to_levels(torchattack.VMIFGSM(model, eps=EPSILON, steps=steps, n=n)(x, y))

    def each(attack: Callable[[Batch], None], some: Sequence[Batch]) -> tuple[int, float]:
        images = sum(map(len, some))
        return images, sum(seconds(partial(attack, batch)) for batch in some) / images

    theirs(batches[0], 1, 1)  # the first pass builds the kernels
    ours("crossband", batches[0], gradients=2)
    times = {"torchattack's VMI": each(theirs, batches[: max(1, len(batches) // 5)])}
    times |= {method: each(partial(ours, method), batches) for method in ("metassa", "crossband")}
    header("Attack", "Images", "Seconds per 1,000", "Sooner than the peer")
    for title, (images, time) in times.items():
        row(title, images, f"{1000 * time:,.1f}", f"{next(iter(times.values()))[1] / time:.2f}×")
