"""Cross-frequency meta-optimisation ("MetaSSA"), with the details of the authors' code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from attack_core.ascent import Momentum, Notes, Step, ascend
from attack_core.gradient import Gradient, normalise, with_gaussian_noise
from attack_core.problem import Problem
from meta_core.blocks import Tapped
from meta_core.mixing import mixed_gradient, through_low_band


class MetaStep:
    """One outer step of Algorithm 1. Both momenta carry on across outer steps."""

    def __init__(self, problem: Problem, train: Gradient, alpha: float, inner_steps: int) -> None:
        self.problem, self.train, self.alpha, self.inner_steps = problem, train, alpha, inner_steps
        self.g_tr = Momentum()
        self.g_te: Tensor | float = 0.0

    def __call__(self, z: Tensor, test: Gradient) -> tuple[Tensor, Notes]:
        # Meta-train (Eqs. 7 and 8): N steps of MI-FGSM from z.
        inner = ascend(self.problem, self.g_tr, self.train, self.alpha, self.inner_steps, start=z)
        trials = torch.cat([step.z for step in inner])
        # Meta-test (Eq. 9): the N gradients are independent, so they run as one batch.
        self.g_te = g_te = normalise(test(trials)).unflatten(0, (-1, len(z))).mean(0) + self.g_te
        return g_te + self.g_tr.m, {}  # Eq. 10


def metassa(
    problem: Problem, models: Sequence[Tapped], alpha: float, steps: int, inner_steps: int
) -> Iterator[Step]:
    """Meta-train on LF-AFM, meta-test on AFM, with noise of σ = ε before every gradient."""
    afm = mixed_gradient(problem, models)
    train, test = (
        with_gaussian_noise(problem, gradient, problem.ball.epsilon)
        for gradient in (through_low_band(afm), afm)
    )
    return ascend(problem, MetaStep(problem, train, alpha, inner_steps), test, alpha, steps)
