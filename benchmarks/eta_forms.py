"""Compares two readings of AIE's Eq. 10 on every tenth clip of the training folds.

python -m benchmarks.eta_forms FOLDER
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor

from aie_core.aie import domain_weight
from benchmarks.transfer import attack_all
from benchmarks.transfer_audio import print_audio_rates
from crossband import datasets
from crossband.media import AUDIO
from crossband.settings import Settings


def sigmoid_form(c_w: Tensor, c_s: Tensor, k: float) -> Tensor:
    return torch.sigmoid(k * (c_s / c_w - 1))


def main() -> None:
    labels = dict(list(datasets.read(Path(sys.argv[1])).train.items())[::10])
    runs = {}
    for name, form in (("ρᵏ / (1 + ρᵏ)", domain_weight), ("sigmoid(k(ρ − 1))", sigmoid_form)):
        with patch("aie_core.aie.domain_weight", form), tempfile.TemporaryDirectory() as folder:
            runs[name] = attack_all(Settings.of(AUDIO), labels, Path(folder) / "journal")
    print_audio_rates(runs)


if __name__ == "__main__":
    main()
