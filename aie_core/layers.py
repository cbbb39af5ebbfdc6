"""The layers that the audio classifiers share: their two front ends, convolutions and heads.

Time models hold their features as (B, C, 1, frames), so both domains share one set of blocks.
"""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aie_core.framing import frames
from aie_core.mel import N_MELS, SAMPLE_RATE, LogMel

type Domain = Literal["time", "frequency"]


class Masking(nn.Module):
    """SpecAugment (Park et al. 2019) on (B, bands, frames): in training, blank a run of each."""

    def forward(self, features: Tensor) -> Tensor:
        for axis in (1, 2) if self.training else ():
            centre, length = torch.rand(2, len(features), 1, device=features.device)
            position = torch.linspace(0, 1, features.shape[axis], device=features.device)
            features = features * ((position - centre).abs() > 0.08 * length).unsqueeze(3 - axis)
        return features


class WaveStem(nn.Module):
    """A learned strided convolution, squaring, pooling, and a logarithm.

    Clips keep their own level, which spans 60 dB: the logarithm turns a gain into an offset.
    The filters start as band-passes; a few thousand clips are too few to learn that from noise.
    """

    channels = 48

    def __init__(self, taps: int = 192, stride: int = 16, pool: int = 12) -> None:
        super().__init__()
        centres = 700 * (torch.logspace(0.03, math.log10(15.5), self.channels) - 1)
        sigma = (0.3 * SAMPLE_RATE / torch.gradient(centres)[0]).clamp(max=taps / 5)
        time = torch.arange(taps) - (taps - 1) / 2
        envelope = torch.exp(-0.5 * (time / sigma[:, None]) ** 2)
        phase = 2 * math.pi * (centres[:, None] * time / SAMPLE_RATE + torch.rand(self.channels, 1))
        self.filters = nn.Parameter(F.normalize(envelope * torch.cos(phase)))
        self.norm = nn.Sequential(nn.BatchNorm1d(self.channels), Masking())
        self.stride, self.pool = stride, pool

    def forward(self, waveform: Tensor) -> Tensor:
        with torch.autocast(waveform.device.type, enabled=False):
            bands = frames(waveform, self.filters.shape[1], self.stride) @ self.filters.T
            energy = F.avg_pool2d(bands.square().mT.unsqueeze(2), (1, self.pool))
            return self.norm(torch.log(energy.squeeze(2) + 1e-8)).unsqueeze(2)


class MelStem(nn.Module):
    """The log-Mel spectrogram as a one-channel image, standardised band by band."""

    def __init__(self) -> None:
        super().__init__()
        self.mel = LogMel()
        self.norm = nn.Sequential(nn.BatchNorm1d(N_MELS), Masking())

    def forward(self, waveform: Tensor) -> Tensor:
        return self.norm(self.mel(waveform)).unsqueeze(1)


def extent(domain: Domain, n: int, neutral: int = 1) -> tuple[int, int]:
    return (n, n) if domain == "frequency" else (neutral, n)


def conv(
    domain: Domain, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> nn.Conv2d:
    sizes = extent(domain, kernel), extent(domain, stride), extent(domain, kernel // 2, neutral=0)
    return nn.Conv2d(inputs, outputs, *sizes, groups=groups, bias=False)


def conv_norm(
    domain: Domain, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    return [conv(domain, inputs, outputs, kernel, stride, groups), nn.BatchNorm2d(outputs)]


def norm_relu(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


def stem(domain: Domain, channels: int, **framing: int) -> list[nn.Module]:
    """From the waveform to `channels` features. `framing` goes to `WaveStem`."""
    if domain == "time":
        first = conv(domain, WaveStem.channels, channels, 3)
        return [WaveStem(**framing), first, *norm_relu(channels)]
    first = conv(domain, 1, channels, 7, stride=2)
    return [MelStem(), first, *norm_relu(channels), nn.MaxPool2d(3, 2, 1)]


def head(channels: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(channels, classes)]
