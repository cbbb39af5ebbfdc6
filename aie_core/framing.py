"""Overlapping frames of a waveform, which both kinds of front end begin with."""

from typing import Any

import torch
from torch import Tensor


class _Frames(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, waves: Tensor, size: int, hop: int) -> Tensor:
        context.length, context.hop = waves.shape[-1], hop
        return waves.unfold(-1, size, hop).contiguous()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (*rows, count, _), parts = gradient.shape, gradient.split(context.hop, dim=-1)
        hops = gradient.new_zeros(*rows, count + len(parts), context.hop)
        for first, part in reversed(list(enumerate(parts))):  # the order in which torch adds them
            hops[..., first : first + count, : part.shape[-1]].add_(part)
        return hops.flatten(-2)[..., : context.length], None, None


def frames(waves: Tensor, size: int, hop: int) -> Tensor:
    """`unfold`, whose own backward pass adds up one sample at a time. This adds whole hops."""
    return _Frames.apply(waves, size, hop) if waves.requires_grad else waves.unfold(-1, size, hop)
