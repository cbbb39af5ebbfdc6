"""The catalogue of attack methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from aie_core.aie import aie
from aie_core.architectures import Domain
from attack_core.ascent import Momentum, Step, ascend, random_signs
from attack_core.gradient import gradient_of
from attack_core.problem import Problem
from crossband.media import AUDIO, IMAGE, Kind
from crossband.models import Classifier
from meta_core.blocks import Tapped
from meta_core.metassa import metassa


@dataclass(frozen=True)
class Job:
    """What a method's recipe has to work with."""

    problem: Problem
    surrogates: Sequence[Classifier]
    alpha: float
    steps: int
    k: float
    inner_steps: int

    def models(self, domain: Domain | None = None) -> list[Tapped]:
        return [s.surrogate for s in self.surrogates if domain is None or s.domain == domain]


@dataclass(frozen=True)
class Method:
    title: str
    kinds: tuple[Kind, ...]
    about: str
    source: str
    recipe: Callable[[Job], Iterator[Step]]
    cost: Callable[[Job], int]  # gradients per step and surrogate
    options: tuple[str, ...] = ("steps",)  # the settings it reads, besides ε and the seed
    domain: Domain | None = None  # the one domain whose surrogates it consults


def _ensemble(job: Job, k: float = 0) -> Iterator[Step]:
    time, frequency = job.models("time"), job.models("frequency")
    return aie(job.problem, time, frequency, job.alpha, job.steps, k)


def _mi(job: Job) -> Iterator[Step]:
    gradient = gradient_of(job.problem, job.models())
    return ascend(job.problem, Momentum(), gradient, job.alpha, job.steps)


_AIE = "Enhancing Transferability of Audio Adversarial Example for Both Frequency- and Time-domain"
_METASSA = (
    "Exploring Frequencies via Feature Mixing and Meta-Learning for Improving Adversarial "
    "Transferability"
)

METHODS = {
    "aie": Method(
        "AIE",
        (AUDIO,),
        "waveform and spectrogram models together, with more weight on the domain that lags",
        _AIE,
        lambda job: _ensemble(job, job.k),
        lambda job: 3 if job.k and job.models("time") and job.models("frequency") else 1,
        ("steps", "k"),
    ),
    "ie": Method(
        "IE",
        (AUDIO,),
        "waveform and spectrogram models together, with equal weight",
        _AIE,
        _ensemble,
        lambda _: 1,
    ),
    "time-only": Method(
        "Time only",
        (AUDIO,),
        "the waveform surrogates alone (η = 1)",
        _AIE,
        _ensemble,
        lambda _: 1,
        domain="time",
    ),
    "frequency-only": Method(
        "Frequency only",
        (AUDIO,),
        "the spectrogram surrogates alone (η = 0)",
        _AIE,
        _ensemble,
        lambda _: 1,
        domain="frequency",
    ),
    "metassa": Method(
        "MetaSSA",
        (IMAGE,),
        "mixes in clean features; trains on the low band and tests on the whole image",
        _METASSA,
        lambda job: metassa(job.problem, job.models(), job.alpha, job.steps, job.inner_steps),
        lambda job: 2 * job.inner_steps,
        ("steps", "inner_steps"),
    ),
    "mi": Method(
        "MI-FGSM",
        (AUDIO, IMAGE),
        "sign steps with momentum on the surrogates' mean logits",
        "Dong et al. 2018",
        _mi,
        lambda _: 1,
    ),
    "noise": Method(
        "Random noise",
        (AUDIO, IMAGE),
        "±ε at random: the control that every attack has to beat",
        "",
        lambda job: random_signs(job.problem),
        lambda _: 0,
        (),
    ),
}
