"""A model made ready for attacks and verdicts."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from aie_core.layers import Domain
from attack_core.fast import Bfloat16, freeze, full_float32, has_fast_bfloat16
from attack_core.gradient import rows_per_pass
from crossband.defences import Guard
from crossband.errors import InputError
from crossband.media import IMAGE, Kind
from meta_core.blocks import Tapped


class _FourierWatch(TorchFunctionMode):
    """Notices a Fourier transform, which is what makes an audio model a frequency model."""

    seen = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.seen |= getattr(func, "__name__", "").endswith(("stft", "fft"))
        return func(*args, **(kwargs or {}))


class Classifier:
    """A frozen private copy of a module from raw input to logits."""

    def __init__(
        self,
        name: str,
        module: nn.Module,
        kind: Kind,
        device: torch.device,
        classes: Sequence[str] | None = None,
        title: str | None = None,
    ) -> None:
        self.title = title or name
        self.name, self.kind, self.classes = name, kind, classes
        self._probe = torch.rand(1, *kind.shape, generator=torch.Generator().manual_seed(0))
        self._probe = self._probe.to(device)
        self._guarded: Callable[[Tensor], Tensor] | None = None
        self._recent: dict[bytes, Tensor] = {}
        try:
            self._module = freeze(module, self._probe)
            logits = self._module(self._probe)
        except (RuntimeError, TypeError, ValueError, AssertionError) as error:
            cause = str(error).partition("\n")[0]
            shape = tuple(self._probe.shape)
            raise InputError(f"{name} fails on {kind.name} input of {shape}: {cause}") from error
        if logits.ndim != 2 or logits.shape[1] < 2:
            shape = tuple(logits.shape)
            raise InputError(f"{name} must return (batch, 2 or more) logits, not {shape}")
        if logits.min() >= 0 and abs(float(logits.sum()) - 1) < 1e-4:
            raise InputError(f"{name} returns probabilities: remove its final softmax")
        self.outputs = logits.shape[1]

    @cached_property
    def domain(self) -> Domain:
        with _FourierWatch() as watch:
            self._module(self._probe)
        return "frequency" if watch.seen else "time"

    @property
    def surrogate(self) -> Tapped:
        """The model to differentiate: in bfloat16 where that is faster."""
        if self._guarded:
            raise InputError(f"{self.name} is defended: use it as a victim")
        return self._tapped

    @cached_property
    def _tapped(self) -> Tapped:
        if not self._module(self._probe.clone().requires_grad_()).requires_grad:
            raise InputError(f"{self.name} passes no gradient to its input: use it as a victim")
        # The audio networks are too small to gain from half precision.
        half = self.kind is IMAGE and has_fast_bfloat16(self._probe.device)
        return Tapped(Bfloat16(self._module) if half else self._module, self._probe)

    def defended(self, name: str, title: str, guard: Guard) -> Classifier:
        """This model behind `guard`. It shares the weights, and serves as a victim only."""
        other = copy.copy(self)
        other.name, other.title = f"{name}+{self.name}", f"{title} + {self.title}"
        other._recent, other._guarded = {}, partial(guard, self._score)
        return other

    def _score(self, signals: Tensor) -> Tensor:
        if self._guarded:
            return torch.cat([self._guarded(example) for example in signals.cpu().split(1)])
        device = self._probe.device
        parts = signals.to(device, copy=True).split(rows_per_pass(device, self._probe.numel()))
        with full_float32():
            return torch.cat([self._module(part) for part in parts]).cpu()

    @torch.no_grad()
    def logits(self, signals: Tensor) -> Tensor:
        """Float32 logits, on the CPU. An input that was scored a moment ago is not scored again."""
        key = hashlib.sha256(signals.cpu().numpy().tobytes()).digest()
        if (logits := self._recent.get(key)) is None:
            logits = self._score(signals)
            if not logits.isfinite().all():
                raise InputError(f"{self.name} returns NaN or infinite logits")
            self._recent = dict([*self._recent.items(), (key, logits)][-64:])
        return logits
