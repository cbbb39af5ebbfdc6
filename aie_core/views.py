"""Random views of a clip. A perturbation that survives them depends less on one network."""

from __future__ import annotations

import math
from functools import cache

import torch
from torch import Tensor

from aie_core.mel import SAMPLE_RATE
from attack_core.device import send
from attack_core.noise import Noise

MAX_DELAY, EQUALISER_DB, BANDS = 256, 9.0, 16


@cache
def equaliser_bands(count: int, samples: int) -> Tensor:
    """Rows that interpolate `count` gains, evenly spaced in pitch, over the bins of an FFT."""
    pitch = torch.log1p(torch.fft.rfftfreq(samples, 1 / SAMPLE_RATE) / 150)
    return (1 - ((count - 1) * pitch / pitch[-1] - torch.arange(count)[:, None]).abs()).clamp(min=0)


def delayed(noise: Noise, waves: Tensor) -> Tensor:
    """Early or late by up to a frame, so that no model's framing can be relied on."""
    delays = (MAX_DELAY * (2 * noise.choices(len(waves), 1)[:, 0] - 1)).round().int().tolist()
    return torch.stack([wave.roll(delay) for wave, delay in zip(waves, delays, strict=True)])


def equalised(noise: Noise, waves: Tensor) -> Tensor:
    decibels = EQUALISER_DB * (2 * noise.choices(len(waves), BANDS) - 1)
    gains = (decibels @ equaliser_bands(BANDS, waves.shape[1]) * (math.log(10) / 20)).exp()
    return torch.fft.irfft(torch.fft.rfft(waves) * send(gains, waves.device), waves.shape[1])
