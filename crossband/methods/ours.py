"""Crossband's own attack: every gradient is taken on a new view, through a softened network."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import partial

import torch
from torch import Tensor

from aie_core import views as clips
from attack_core.ascent import Momentum, Step, ascend
from attack_core.gradient import Gradient, gradient_of, normalise, through, with_gaussian_noise
from attack_core.noise import Noise
from crossband.media import AUDIO, IMAGE
from crossband.methods.method import Job, Method
from meta_core import views as images
from meta_core.blocks import Tapped
from meta_core.mixing import mixed_gradient

View = Callable[[Noise, Tensor], Tensor]
_VIEWS: dict[str, dict[str, View]] = {
    "image": {"warps": images.warped, "low band": images.sometimes_low},
    "audio": {"delays": clips.delayed, "equaliser": clips.equalised},
}
INGREDIENTS = {
    IMAGE: (*_VIEWS["image"], "noise", "soft backward pass", "feature mixing", "long steps"),
    AUDIO: (*_VIEWS["audio"], "noise", "soft backward pass", "long steps"),
}


def _steps(job: Job) -> int:
    return max(1, job.gradients // len(job.surrogates))


def _gradient(job: Job, model: Tapped, without: Collection[str]) -> Gradient:
    problem, kind = job.problem, job.surrogates[0].kind
    if "soft backward pass" not in without:
        model = model.softened(*((0.5, 1.0) if kind == IMAGE else (0.0, 2.0)))
    if kind == IMAGE and "feature mixing" not in without:
        gradient = mixed_gradient(problem, [model], strength=0.6)
    else:
        gradient = gradient_of(problem, [model])
    for name, view in _VIEWS[kind.name].items():
        if name not in without:
            gradient = through(partial(view, problem.noise), gradient)
    sigma = problem.ball.epsilon * (1 if kind == IMAGE else 0.5)
    return gradient if "noise" in without else with_gaussian_noise(problem, gradient, sigma)


def method(without: Collection[str] = ()) -> Method:
    """The attack, less some of its `INGREDIENTS`."""

    def recipe(job: Job) -> Iterator[Step]:
        each, steps = [_gradient(job, model, without) for model in job.models()], _steps(job)
        image, epsilon = job.surrogates[0].kind == IMAGE, job.problem.ball.epsilon
        shares = torch.linspace(*((0.25, 0.25) if image else (0.8, 0.1)), steps)
        if "long steps" in without:
            shares = torch.zeros(steps)
        sizes = iter((epsilon * shares.clamp(min=1 / steps)).tolist())

        def gradient(z: Tensor) -> Tensor:
            """Each surrogate has an equal say, whatever the scale of its gradient."""
            return torch.stack([normalise(own(z)) for own in each]).sum(dim=0)

        rule = Momentum(mu=1 if image else 0.9)
        return ascend(job.problem, rule, gradient, lambda _: next(sizes), steps)

    about = "our own attack, from neither paper: random views through a softened network"
    kinds = (AUDIO, IMAGE)
    return Method(
        "Crossband (ours)", kinds, about, recipe, _steps, ("gradients",), True, steps=_steps
    )
