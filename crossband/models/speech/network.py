"""What Crossband needs of a speech network, whichever kind it is."""

import copy
import hashlib
import threading
from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import Any

import torch
from cachetools import LRUCache, cachedmethod
from torch import Tensor, nn
from torch.nn import functional as F

from aie_core.layers import Domain
from attack_core.device import has_fast_bfloat16
from attack_core.gradient import Model
from attack_core.noise import Noise
from crossband.base import progress
from crossband.media.audio_files import Wave


def sharing_weights[M: nn.Module](module: M) -> M:
    """A copy whose layers can be rearranged."""
    return copy.deepcopy(module, {id(weight): weight for weight in module.parameters()})


def _by_onednn(layer: nn.Linear, x: Tensor) -> Tensor:
    """The same product in float32, which on an AMD processor takes half of MKL's time."""
    return F.linear(x.contiguous().to_mkldnn(), layer.weight, layer.bias).to_dense()


def _content(_: object, wave: Tensor, draft: bool) -> tuple[bytes, bool]:
    return hashlib.sha256(wave.numpy(force=True).tobytes()).digest(), draft


class Network(ABC):
    """A pipeline of transformers, for transcripts, and a quicker path through it, for gradients.

    Waves are (batch, samples) at `rate`.
    """

    domain: Domain
    has_gradient = True

    def __init__(self, pipeline: Any) -> None:
        self._pipeline = type(pipeline)
        self.extractor, self.tokenizer = pipeline.feature_extractor, pipeline.tokenizer
        self.rate: int = self.extractor.sampling_rate
        self.model = pipeline.model.requires_grad_(False)
        self._recent: LRUCache[object, str] = LRUCache(512)
        self._lock = threading.Lock()

    @cached_property
    def quick(self) -> Any:
        """The model to differentiate. It may round more, so it writes no transcript."""
        if not has_fast_bfloat16(self.model.device):
            return sharing_weights(self.model)
        rounded = {id(w): nn.Parameter(w.bfloat16(), False) for w in self.model.parameters()}
        quick = copy.deepcopy(self.model, rounded).bfloat16()
        if quick.device.type == "cpu":  # where the fused kernel gains nothing from bfloat16
            quick.set_attn_implementation("eager")
        return quick

    @cached_property
    def _thrifty(self) -> Any:
        """The pipeline, with the same sums done more cheaply."""
        model = sharing_weights(self.model)
        if model.device.type == "cpu" and torch.backends.mkldnn.is_available():
            for layer in (each for each in model.modules() if type(each) is nn.Linear):
                layer.forward = partial(_by_onednn, layer)  # type: ignore[method-assign]
        self._spare_repeats(model)
        return self._pipeline(model, self.extractor, self.tokenizer, device=model.device)

    def _spare_repeats(self, model: Any) -> None:  # noqa: B027
        """Keep `model` from working anything out twice for one transcript."""

    @cached_property
    def digest(self) -> bytes:
        """Of the weights. Vectors are left out, since some are drawn afresh and never used."""
        found = hashlib.sha256()
        for weight in (weight for weight in self.model.parameters() if weight.ndim > 1):
            found.update(weight.numpy(force=True).tobytes())
        return found.digest()

    @cachedmethod(lambda self: self._recent, _content, lambda self: self._lock)
    def transcript(self, wave: Tensor, draft: bool) -> str:
        """What the pipeline writes for one wave. A recent one is not transcribed again."""
        progress.check()
        return self._transcribe(wave[0].numpy(force=True), draft).strip()

    def _transcribe(self, wave: Wave, draft: bool) -> str:
        """A `draft` may cut corners to be quick."""
        return self._thrifty(wave)["text"]

    @abstractmethod
    def features(self, waves: Tensor, noise: Noise | None = None) -> Tensor:
        """What the encoder makes of each frame, as (batch, frames, width).

        With `noise`, it may be a slightly different encoder at each call.
        """

    @abstractmethod
    def spelt(self, text: str, samples: int) -> list[int]:
        """The tokens of `text`, or an InputError if it cannot be written for so many `samples`."""

    @abstractmethod
    def surprise(self, clean: Tensor, text: str, exact: bool) -> Model:
        """From waves near `clean` to −log P(text). Unless `exact`, it may cut corners."""

    def _in_precision(self, values: Tensor) -> Tensor:
        return values.to(self.quick.device, self.quick.dtype)

    def _tokens(self, ids: list[int], rows: int) -> Tensor:
        return torch.tensor(ids, dtype=torch.long, device=self.model.device).expand(rows, -1)
