"""Crossband's own attack on speech recognisers: spoil a transcript, or dictate a phrase."""

from collections.abc import Callable, Iterator
from copy import replace
from dataclasses import dataclass
from functools import partial
from typing import cast

import torch
from torch import Tensor

from aie_core.speech import Encoder, MoveFeatures, Shaping, blurred
from attack_core.ascent import Momentum, Step, ascend
from attack_core.gradient import Gradient, Model, gradient_of, through
from crossband.media import AUDIO, AudioFormat
from crossband.methods.method import STEPS, Job, Method, Option
from crossband.models import Surrogate

MASKING = Option(
    "masking",
    "Masking",
    "For speech: how closely the change follows the voice. It hides better, and does less.",
    {AUDIO: 0.0},
    (0, 1),
    (0, 1, 0.1),
)
_LATE_SHARE, _WAVEFORM_WEIGHT, _CHECK_EVERY = 0.1, 1.5, 10
_WORTH_CHECKING, _SURE = 0.8, 0.97  # the chance of a word of the phrase


@dataclass(frozen=True, kw_only=True)
class SpeechSurrogate(Surrogate):
    """A recogniser that is bound to a text. `model` gives two logits: it writes that, or not."""

    exact: Model  # the same, cutting no corners
    features: Encoder
    writes: Callable[[Tensor], bool]  # whether its pipeline does, for the saved file


def _parts(job: Job, evenness: float) -> tuple[list[SpeechSurrogate], int, Shaping]:
    rate = cast("AudioFormat", job.format).rate
    shaping = Shaping(job.problem.budget.centre, rate, evenness, job[MASKING])
    return cast("list[SpeechSurrogate]", job.surrogates), rate, shaping


def _late_steps(job: Job) -> int:
    """A waveform model costs ten times as much, and what fools it does not last through many steps
    for another model. So beside a spectrogram model, it joins in for only the last few."""
    both = job.models("time") and job.models("frequency")
    return max(1, round(_LATE_SHARE * job.steps)) if both else 0


def _spoil(job: Job) -> Iterator[Step]:
    (surrogates, rate, shaping), problem = _parts(job, 0.4), job.problem
    budget, late = problem.budget, _late_steps(job)

    def away(surrogate: SpeechSurrogate, plain: bool) -> Gradient:
        with torch.no_grad():
            aim = MoveFeatures(surrogate.features(budget.centre, None), budget.centre)
        noise = None if plain else problem.noise
        aimed = replace(problem, objective=aim)
        gradient = gradient_of(aimed, [lambda z: surrogate.features(z, noise)])
        if plain:
            return lambda z: _WAVEFORM_WEIGHT * shaping(gradient(z))
        varied = through(partial(blurred, problem.noise, budget, rate), gradient)
        return lambda z: shaping(varied(z))

    def stage(
        each: list[Gradient], steps: int, first: float, mu: float, z: Tensor
    ) -> Iterator[Step]:
        sizes = (budget.epsilon * (first * (1 - step / steps) + 0.03) for step in range(steps))
        return ascend(problem, Momentum(mu=mu), _summed(each), lambda _: next(sizes), steps, z)

    early = [away(s, False) for s in surrogates if not late or s.domain == "frequency"]
    z = budget.centre
    for step in stage(early, job.steps - late, 0.3, 0.6, z):
        z = step.z
        yield step
    if late:
        joining = [away(s, True) for s in surrogates if s.domain == "time"]
        yield from stage(early + joining, late, 0.2, 0.5, z)


def _spoil_cost(job: Job) -> int:
    spared = len(job.models("time")) * (job.steps - late) if (late := _late_steps(job)) else 0
    return job.steps - spared // len(job.surrogates)


def _summed(gradients: list[Gradient]) -> Gradient:
    return lambda z: torch.stack([gradient(z) for gradient in gradients]).sum(dim=0)


def _dictate(job: Job) -> Iterator[Step]:
    """It ends once every surrogate writes the phrase. One that only seems to, where corners are
    cut, is followed exactly from then on."""
    (surrogates, _, shaping), problem = _parts(job, 0.7), job.problem
    models: list[Model] = [surrogate.model for surrogate in surrogates]

    def gradient(z: Tensor) -> Tensor:
        return torch.stack([shaping(gradient_of(problem, [m])(z)) for m in models]).sum(dim=0)

    @torch.no_grad()
    def arrived(index: int, z: Tensor) -> bool:
        if (chance := models[index](z).softmax(dim=1)[0, 0]) < _WORTH_CHECKING:
            return False
        if not (written := surrogates[index].writes(z)) and chance > _SURE:
            models[index] = surrogates[index].exact
        return written

    sizes = (problem.budget.epsilon * 0.25 / (1 + step / 15) for step in range(job.steps))
    steps = ascend(problem, Momentum(mu=0.8), gradient, lambda _: next(sizes), job.steps)
    for taken, step in enumerate(steps, 1):
        yield step
        if taken % _CHECK_EVERY == 0 and all(arrived(i, step.z) for i in range(len(models))):
            return


SPOIL = Method(
    "Crossband (ours)",
    (AUDIO,),
    "our own attack, from neither paper: turns each encoder's features away from the clean ones",
    _spoil,
    _spoil_cost,
    (replace(STEPS, defaults={AUDIO: 60}), MASKING),
    random=True,
    revision=1,
)
DICTATE = replace(
    SPOIL,
    about="our own attack, from neither paper: raises the phrase's likelihood until it is written",
    recipe=_dictate,
    cost=lambda job: job.steps,
    options=(replace(STEPS, defaults={AUDIO: 300}), MASKING),
    random=False,
)
