"""What the tests' app is given at launch. The slow ones wait, and take no processor time."""

import time

import torch
from torch import nn


class Slow(nn.Module):
    sample_rate, input_shape = 22_050, (22_050,)

    def forward(self, x):
        time.sleep(0.5 * x.requires_grad)
        return torch.fft.rfft(x).real[:, 100:110]


def slow():
    return Slow()


class Pitch(nn.Module):
    """Five seconds at 16 kHz: is there more energy below 1 kHz, or above it?"""

    classes, sample_rate, input_shape = ("low", "high"), 16_000, (80_000,)

    def forward(self, waves):
        power = torch.fft.rfft(waves.view(len(waves), 80_000)).abs().square()
        return torch.stack([power[:, :5000].sum(1), power[:, 5000:].sum(1)], dim=1).log1p()


def one_step(model, x, y, epsilon):
    loss = nn.functional.cross_entropy(model(x.requires_grad_()), y)
    return x + epsilon * torch.autograd.grad(loss, x)[0].sign()


def endless(model, x, y, epsilon):
    while True:
        model(x)
        time.sleep(0.3)
