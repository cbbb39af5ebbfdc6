"""The audio classifiers: waveforms (B, 22050) in [-1, 1] to logits.

Each keeps the depth and wiring of its namesake and is narrowed by `width`. A time model (T) opens
with a learned convolution over the samples; a frequency model (F) opens with the fixed log-Mel
transform. Time models hold their features as (B, C, 1, frames), so both share one set of blocks.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aie_core.mel import FRAMES, N_MELS, SAMPLE_RATE, LogMel

Domain = Literal["time", "frequency"]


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
            bands = waveform.unfold(-1, self.filters.shape[1], self.stride) @ self.filters.T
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


def _size(domain: Domain, n: int, neutral: int = 1) -> tuple[int, int]:
    return (n, n) if domain == "frequency" else (neutral, n)


def _conv(domain: Domain, inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    padding = _size(domain, kernel // 2, neutral=0)
    return nn.Conv2d(
        inputs, outputs, _size(domain, kernel), _size(domain, stride), padding, bias=False
    )


def _norm_relu(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


def _stem(domain: Domain, channels: int) -> list[nn.Module]:
    if domain == "time":
        return [WaveStem(), _conv(domain, WaveStem.channels, channels, 3), *_norm_relu(channels)]
    conv = _conv(domain, 1, channels, 7, stride=2)
    return [MelStem(), conv, *_norm_relu(channels), nn.MaxPool2d(3, 2, 1)]


def _head(channels: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(channels, classes)]


class Residual(nn.Module):
    """ResNet's basic block."""

    def __init__(self, domain: Domain, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        last = nn.BatchNorm2d(outputs)
        nn.init.zeros_(last.weight)
        self.branch = nn.Sequential(
            _conv(domain, inputs, outputs, 3, stride),
            *_norm_relu(outputs),
            _conv(domain, outputs, outputs, 3),
            last,
        )
        self.stride = stride
        self.shortcut = nn.Sequential()
        if stride != 1:
            self.shortcut.extend([_conv(domain, inputs, outputs, 1), nn.BatchNorm2d(outputs)])

    def forward(self, features: Tensor) -> Tensor:
        # The shortcut strides by slicing: oneDNN corrupts memory in the weight gradient of a
        # strided 1×1 convolution with few channels.
        kept = features[..., :: self.stride, :: self.stride]
        return F.relu(self.branch(features) + self.shortcut(kept))


def resnet18(domain: Domain, classes: int, width: int) -> nn.Module:
    """He et al. 2016: four stages of two blocks. `width` is the first stage's channels (64)."""
    layers = _stem(domain, width)
    channels = width
    for stage in range(4):
        outputs = width << stage
        layers.append(Residual(domain, channels, outputs, stride=2 if stage else 1))
        layers.append(Residual(domain, outputs, outputs, stride=1))
        channels = outputs
    return nn.Sequential(*layers, *_head(channels, classes))


class Dense(nn.Module):
    """DenseNet's bottleneck layer, which appends `growth` channels to its input."""

    def __init__(self, domain: Domain, inputs: int, growth: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_norm_relu(inputs),
            _conv(domain, inputs, 4 * growth, 1),
            *_norm_relu(4 * growth),
            _conv(domain, 4 * growth, growth, 3),
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, self.branch(features)], dim=1)


def densenet121(domain: Domain, classes: int, width: int) -> nn.Module:
    """Huang et al. 2017: blocks of 6, 12, 24 and 16 layers. `width` is the growth rate (32)."""
    channels = 4 * width if domain == "time" else 2 * width
    layers = _stem(domain, channels)
    for block, depth in enumerate((6, 12, 24, 16)):
        if block:
            layers += [*_norm_relu(channels), _conv(domain, channels, channels // 2, 1)]
            layers.append(nn.AvgPool2d(_size(domain, 2)))
            channels //= 2
        for _ in range(depth):
            layers.append(Dense(domain, channels, width))
            channels += width
    return nn.Sequential(*layers, *_norm_relu(channels), *_head(channels, classes))


class ConvLSTM(nn.Module):
    """Sang et al. 2018: convolutions over the waveform, then an LSTM over their frames."""

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        layers = _stem("time", width)
        for _ in range(2):
            layers += [nn.MaxPool2d((1, 2)), _conv("time", width, width, 3), *_norm_relu(width)]
        self.convolutions = nn.Sequential(*layers)
        self.lstm = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * width, classes))

    def forward(self, waveform: Tensor) -> Tensor:
        frames = self.convolutions(waveform).squeeze(2).mT
        if frames.is_cuda:
            # cuDNN has no backward pass for an LSTM in eval mode; with no dropout the modes agree.
            self.lstm.train()
        return self.head(self.lstm(frames)[0].mean(dim=1))


class SpectrogramTransformer(nn.Module):
    """Gong et al. 2021: twelve encoder layers over overlapping patches. `width` is 768 there.

    Patches span every band, the shape which that paper found best without ImageNet pretraining.
    """

    def __init__(self, classes: int, width: int, patch: int = 6, stride: int = 4) -> None:
        super().__init__()
        self.stem = MelStem()
        self.embed = nn.Conv2d(1, width, (N_MELS, patch), (N_MELS, stride))
        self.class_token = nn.Parameter(torch.zeros(width))
        self.positions = nn.Parameter(0.02 * torch.randn((FRAMES - patch) // stride + 2, width))
        layer = partial(
            nn.TransformerEncoderLayer,
            dropout=0.0,
            activation="gelu",
            batch_first=True,
            norm_first=True,
        )
        self.encoder = nn.Sequential(*(layer(width, 4, 4 * width) for _ in range(12)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def forward(self, waveform: Tensor) -> Tensor:
        patches = self.embed(self.stem(waveform)).flatten(2).mT
        tokens = torch.cat([self.class_token.expand(len(patches), 1, -1), patches], dim=1)
        return self.head(self.encoder(tokens + self.positions)[:, 0])


@dataclass(frozen=True)
class Architecture:
    title: str
    family: str
    domain: Domain
    build: Callable[[int, int], nn.Module]  # (classes, width)
    width: int


ARCHITECTURES = {
    "res18t": Architecture("Res18T", "ResNet-18", "time", partial(resnet18, "time"), 24),
    "res18f": Architecture("Res18F", "ResNet-18", "frequency", partial(resnet18, "frequency"), 16),
    "denst": Architecture("DensT", "DenseNet-121", "time", partial(densenet121, "time"), 8),
    "lstmt": Architecture("LSTMT", "convolutional LSTM", "time", ConvLSTM, 96),
    "densf": Architecture(
        "DensF", "DenseNet-121", "frequency", partial(densenet121, "frequency"), 8
    ),
    "astf": Architecture(
        "ASTF", "spectrogram transformer", "frequency", SpectrogramTransformer, 64
    ),
}
