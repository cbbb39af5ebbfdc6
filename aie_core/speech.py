"""The parts of an attack on speech recognisers, which share neither classes nor frames."""

import math
from collections.abc import Callable

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional as F

from attack_core.budget import Budget
from attack_core.gradient import Model, normalise
from attack_core.noise import Noise
from attack_core.objective import Objective

RATE = 16_000
_FRAME_SECONDS, _DELAY_SECONDS, _MOST_SECONDS = 0.032, 0.01, 30
# In eightieths. They are few, since kernels are built for each length, and have small factors.
_STRETCHES, _UNSTRETCHED = (75, 77, 78, 80, 81, 84, 88), 80

type Encoder = Callable[[Tensor, Noise | None], Tensor]
"""Waves to (batch, frames, width). With noise, it may differ a little from call to call."""


def as_two_classes(surprise: Model, words: int) -> Model:
    """A recogniser as a classifier: it writes a word of some text (class 0), or it does not.

    The logits are log p and log(1 − p), where p = P(text)^(1 / words). `surprise` is −log P(text).
    That is one number a row, so its gradient is taken at once, and no row's graph is kept.
    """

    def linearised(row: Tensor) -> Tensor:
        if not (torch.is_grad_enabled() and row.requires_grad):
            return surprise(row)
        value = surprise(leaf := row.detach().requires_grad_())
        (slope,) = torch.autograd.grad(value, leaf)
        return value.detach() + (slope * (row - row.detach())).sum(dim=1)

    def logits(waves: Tensor) -> Tensor:
        each = torch.cat([linearised(row) for row in waves.split(1)]) / max(words, 1)
        each = each + (1e-6 - each.detach()).clamp(min=0)  # a floor that passes the gradient
        return torch.stack([-each, (-torch.expm1(-each)).log()], dim=1)

    return logits


class MoveFeatures(Objective):
    """Turn each frame's features away from the clean ones, both taken from the clip's mean.

    Silence is easily turned and holds no word, so frames count by how much is `spoken` in them.
    """

    def __init__(self, clean: Tensor, spoken: Tensor) -> None:
        self._mean = clean.mean(dim=1, keepdim=True)
        self._clean = clean - self._mean
        power = F.adaptive_avg_pool1d(spoken.square(), clean.shape[1])
        power = F.avg_pool1d(power, 5, 1, 2)
        weights = power / (power + 0.05 * power.mean(dim=1, keepdim=True))
        self._weights = weights / weights.sum(dim=1, keepdim=True)

    def loss(self, outputs: Tensor, examples: Tensor | None = None) -> Tensor:
        rows = slice(None) if examples is None else examples
        outputs = F.interpolate(outputs.mT, self._clean.shape[1], mode="linear").mT
        cosines = F.cosine_similarity(outputs - self._mean[rows], self._clean[rows], dim=2)
        return -(self._weights[rows] * cosines).sum(dim=1)

    def met(self, outputs: Tensor) -> Tensor:
        return self.loss(outputs) >= 0


def blurred(noise: Noise, budget: Budget, rate: int, wave: Tensor) -> Tensor:
    """One clip with a weaker change, under noise, up to 10 ms early or late, and at another speed.

    A log-Mel spectrogram is moved most cheaply where the clip is faintest, which no other kind of
    model notices. The noise covers those places.
    """
    sigma = 0.9 * budget.epsilon * max(1, rate / RATE) ** 0.5  # as dense at any rate
    weaker = budget.centre + 0.8 * (wave - budget.centre) + sigma * noise.normal(wave)
    delay, speed = noise.choices(1, 2)[0].tolist()
    shifted = weaker.roll(round(_DELAY_SECONDS * rate * (2 * delay - 1)), 1)
    length, stretch = wave.shape[1], _STRETCHES[int(speed * len(_STRETCHES))]
    if length * stretch > _MOST_SECONDS * rate * _UNSTRETCHED:
        return shifted
    unit = next_fast_len(math.ceil(length / _UNSTRETCHED))
    spectrum = torch.fft.rfft(shifted, unit * _UNSTRETCHED, norm="forward")
    stretched = torch.fft.irfft(spectrum, unit * stretch, norm="forward")
    return stretched[:, : length * stretch // _UNSTRETCHED]


class Shaping:
    """Reweighs a gradient over time and frequency, and gives it a length of 1.

    It is divided by its own local level to the power `evenness`, so that a few places cannot take
    the whole budget, and multiplied by the speech's to the power `masking`, which hides it there.
    """

    def __init__(self, clean: Tensor, rate: int, evenness: float, masking: float) -> None:
        self._window = torch.hann_window(4 * round(_FRAME_SECONDS * rate / 4), device=clean.device)
        self._evenness = evenness
        self._mask = self._level(self._spectrogram(clean)) ** masking

    def _spectrogram(self, waves: Tensor) -> Tensor:
        return torch.stft(waves, len(self._window), window=self._window, return_complex=True)

    @staticmethod
    def _level(spectrogram: Tensor) -> Tensor:
        level = F.avg_pool2d(spectrogram.abs().square(), 3, 1, 1).sqrt()
        return level + 1e-3 * level.mean(dim=(1, 2), keepdim=True) + 1e-20

    def __call__(self, gradient: Tensor) -> Tensor:
        spectrogram, length = self._spectrogram(normalise(gradient)), gradient.shape[1]
        shaped = spectrogram * (self._mask / self._level(spectrogram) ** self._evenness)
        waves = torch.istft(shaped, len(self._window), window=self._window, length=length)
        return F.normalize(waves, dim=1, eps=1e-30)
