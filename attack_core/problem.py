"""What one attack works on: its ball, its goal, its randomness and its meter."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from attack_core.ball import Ball
from attack_core.noise import Noise


@dataclass(frozen=True)
class Goal:
    """Leave the classes `labels`, or reach them if `targeted`."""

    labels: Tensor
    targeted: bool = False

    def loss(self, logits: Tensor, examples: Tensor | None = None) -> Tensor:
        """The loss to climb, per row: logsumexp(other logits) − own logit, negated if targeted.

        Cross-entropy is softplus of this margin, so their gradients point the same way. This one
        does not underflow to zero on a confident model. `examples` gives each row's example.
        """
        labels = (self.labels if examples is None else self.labels[examples])[:, None]
        logits = logits.float()
        others = logits.scatter(1, labels, -torch.inf).logsumexp(dim=1)
        margin = others - logits.gather(1, labels)[:, 0]
        return -margin if self.targeted else margin


@dataclass
class Meter:
    """Counts gradients: backward passes of one example through one model.

    `listener` hears of each one, and cancels the attack by raising. `trial` is the latest iterate
    of any loop, nested ones included, for a display that cannot wait for a whole step.
    """

    listener: Callable[[], None] | None = None
    gradients: int = 0
    trial: Tensor | None = None

    def spend(self, gradients: int) -> None:
        self.gradients += gradients
        if self.listener:
            self.listener()


@dataclass(frozen=True)
class Problem:
    ball: Ball
    goal: Goal
    noise: Noise
    meter: Meter = field(default_factory=Meter)
