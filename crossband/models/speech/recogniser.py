"""A speech network made ready for attacks and transcripts, behind any defences."""

import hashlib
import math
from copy import replace
from dataclasses import dataclass

import torch
from torch import Tensor
from torchaudio import functional as audio

from aie_core.layers import Domain
from aie_core.speech import Encoder, as_two_classes
from attack_core.gradient import Model
from crossband.base.errors import InputError
from crossband.media import AUDIO, AudioFormat, Sample
from crossband.media.words import words
from crossband.models.adapters import resample
from crossband.models.defences import Guard
from crossband.models.speech.network import Network

_LARGEST_KERNEL = 1_000_000


def _resampled(waves: Tensor, rate: int, wanted: int) -> Tensor:
    """As the pipeline does it, but for a rate such as 44,101 Hz, where that takes gigabytes."""
    usual = rate * wanted // math.gcd(rate, wanted) ** 2 <= _LARGEST_KERNEL
    return (audio.resample if usual else resample)(waves, rate, wanted)


@dataclass(frozen=True, eq=False)
class Recogniser:
    """Waves are (batch, samples), in mono at any `rate`."""

    name: str
    title: str
    network: Network
    guards: tuple[Guard, ...] = ()

    medium = AUDIO

    @property
    def domain(self) -> Domain:
        return self.network.domain

    def behind(self, *guards: Guard) -> Recogniser:
        """The outermost defence comes first."""
        return replace(
            self,
            name="+".join([*(guard.name for guard in guards), self.name]),
            title=" + ".join([*(guard.title for guard in guards), self.title]),
            guards=(*guards, *self.guards),
        )

    def fingerprint(self) -> str:
        return hashlib.sha256(self.name.encode() + self.network.digest).hexdigest()[:16]

    def _heard(self, waves: Tensor, rate: int) -> Tensor:
        waves = _resampled(waves, rate, self.network.rate)
        format = AudioFormat(self.network.rate, waves.shape[1])
        for guard in self.guards:
            waves = guard.each(format, lambda purified: purified, waves.cpu()).to(waves.device)
        return waves

    @torch.no_grad()
    def transcribe(self, clip: Sample, draft: bool = False) -> str:
        """What the model writes for a file of up to 30 s. A `draft` is quicker, and may differ."""
        assert isinstance(clip.format, AudioFormat)
        wave = clip.prepared(replace(clip.format, channels=1))
        return self.network.transcript(self._heard(wave[None], clip.format.rate), draft)

    def _check_gradient(self) -> None:
        if not self.network.has_gradient:
            raise InputError(f"{self.name} passes no gradient to its input: use it as a victim")

    def features(self, rate: int) -> Encoder:
        self._check_gradient()
        return lambda waves, noise: self.network.features(self._heard(waves, rate), noise)

    def check_spelling(self, text: str, seconds: float) -> None:
        """Refuses a text that the model cannot write for a clip of this length."""
        try:
            self.network.spelt(text, round(seconds * self.network.rate))
        except InputError as error:
            raise InputError(f"{self.name} cannot write “{text}”: {error}") from error

    def writing(self, text: str, clean: Tensor, rate: int, exact: bool = False) -> Model:
        """From waves near `clean` to two logits: that the model writes `text`, and that not."""
        self._check_gradient()
        surprise = self.network.surprise(self._heard(clean, rate), text, exact)
        return as_two_classes(lambda waves: surprise(self._heard(waves, rate)), len(words(text)))
