"""The two kinds of input, and how each moves between files, integers and tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from aie_core.mel import WINDOW
from crossband.media import audio, image
from crossband.media.sample import Levels, Sample

__all__ = ["AUDIO", "IMAGE", "Kind", "Levels", "Sample", "kind_of"]


@dataclass(frozen=True)
class Kind:
    name: str
    suffix: str
    shape: tuple[int, ...]
    dtype: type[np.int16] | type[np.uint8]
    scale: int  # levels per unit of ε
    read: Callable[[Path, float | None], Sample]
    encode: Callable[[Levels], bytes]

    @property
    def bounds(self) -> tuple[float, float]:
        limits = np.iinfo(self.dtype)
        return limits.min / self.scale, limits.max / self.scale

    def budget(self, epsilon: float) -> float:
        """ε rounded down to whole levels: rounding a point of that ball cannot leave it."""
        return math.floor(epsilon * self.scale + 1e-6) / self.scale

    def to_tensor(self, levels: Levels) -> Tensor:
        return torch.from_numpy(levels).float() / self.scale

    def to_levels(self, signal: Tensor) -> Levels:
        return (signal * self.scale).round().cpu().numpy().astype(self.dtype)


AUDIO = Kind("audio", ".wav", (WINDOW,), np.int16, audio.SCALE, audio.read, audio.encode)
IMAGE = Kind(
    "image", ".png", (3, image.SIZE, image.SIZE), np.uint8, image.SCALE, image.read, image.encode
)


def kind_of(path: Path) -> Kind | None:
    """What the file holds, going by its content."""
    return IMAGE if image.is_image(path) else AUDIO if audio.is_audio(path) else None
