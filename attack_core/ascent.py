"""The one ascent loop, and the rules that give it a direction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch import Tensor

from attack_core.gradient import Gradient, normalise
from attack_core.problem import Problem

Notes = dict[str, Tensor]
"""What a rule observed on one step, by name, with one value per example."""

Rule = Callable[[Tensor, Gradient], tuple[Tensor, Notes]]
"""Iterate and Gradient to a direction. A rule may keep state, so it serves one attack."""


@dataclass(frozen=True)
class Step:
    z: Tensor
    direction: Tensor
    notes: Notes


def ascend(
    problem: Problem,
    rule: Rule,
    gradient: Gradient,
    alpha: float,
    steps: int,
    start: Tensor | None = None,
) -> Iterator[Step]:
    """z ← Π(z + α·sign(rule(z))), `steps` times, from `start` or the clean input."""
    z = problem.ball.centre if start is None else start
    for _ in range(steps):
        direction, notes = rule(z, gradient)
        z = problem.meter.trial = problem.ball.step(z, direction, alpha)
        yield Step(z, direction, notes)


class Momentum:
    """MI-FGSM (Dong et al. 2018): m ← μm + n(G(z))."""

    def __init__(self, mu: float = 1.0) -> None:
        self.mu = mu
        self.m: Tensor | float = 0.0

    def __call__(self, z: Tensor, gradient: Gradient) -> tuple[Tensor, Notes]:
        self.m = m = normalise(gradient(z)) + self.mu * self.m
        return m, {}


def random_signs(problem: Problem) -> Iterator[Step]:
    """The control: one step of ±ε in a random direction, which consults no model."""
    return ascend(problem, lambda z, g: (g(z), {}), problem.noise.uniform, problem.ball.epsilon, 1)
