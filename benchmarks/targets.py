"""Each reporting image towards the data set's own target class, from Inception-v3 at 16/255.

Both attacks take 100 gradients. The peer is torchattacks' TI-FGSM, with momentum and diverse input.
"""

from argparse import Namespace
from statistics import fmean
from typing import Any

import torchattacks
from torch import Tensor, nn

import crossband
from benchmarks.measure import header, row
from crossband.attacking.settings import DEFAULTS
from crossband.base import stats
from crossband.media import IMAGE
from crossband.media.datasets import published
from crossband.models import MODELS
from crossband.reproduction.image_paper import TUNING_IMAGES

GRADIENTS, VICTIMS = 100, DEFAULTS[IMAGE].victims


def peer(model: nn.Module, x: Tensor, y: Tensor, epsilon: float, targeted: bool) -> Tensor:
    attack = torchattacks.TIFGSM(model, epsilon, 2 / 255, GRADIENTS, decay=1, len_kernel=5)
    attack.set_mode_targeted_by_label(quiet=True)
    return attack(x, y)


ATTACKS: dict[str, dict[str, Any]] = {
    "crossband": {"method": "crossband", "gradients": GRADIENTS},
    "peer": {"method": peer},
}


def main(arguments: Namespace) -> None:
    targets = published.imagenet_compatible(arguments.data / "imagenet-compatible", "TargetClass")
    reached: dict[str, list[list[bool]]] = {name: [] for name in ATTACKS}
    for path, target in list(targets.items())[TUNING_IMAGES:][: arguments.limit]:
        for name, options in ATTACKS.items():
            out = arguments.out / "targets" / name / path.stem
            report = crossband.attack(path, out, target=target, crop=True, **options)
            (result,) = report.results
            reached[name].append([result.models[each].after == result.target for each in VICTIMS])
    header("Reached the target, in %", *(MODELS[name].title for name in VICTIMS), "Mean")
    means = {name: list(map(fmean, images)) for name, images in reached.items()}
    for name, images in reached.items():
        columns = [*zip(*images, strict=True), means[name]]
        row(name, *(stats.rate(column).percent() for column in columns))
    print(
        f"\nOur lead, on {len(means['peer'])} images: {stats.difference(*means.values()).signed()}"
    )
