"""The catalogue of attack methods. It feeds the UI, the CLI, the API and the tests."""

from attack_core.ascent import random_signs
from crossband.media import AUDIO, IMAGE
from crossband.methods import audio_paper, baselines, image_paper, ours
from crossband.methods.method import Job, Method, Recipe

__all__ = ["METHODS", "Job", "Method", "Recipe"]

METHODS = {
    **audio_paper.METHODS,
    **image_paper.METHODS,
    "crossband": ours.method(),
    "noise": Method(
        "Random noise",
        (AUDIO, IMAGE),
        "±ε at random: the control that every attack has to beat",
        lambda job: random_signs(job.problem),
        lambda _: 0,
        options=(),
        random=True,
        least_surrogates=0,
        steps=lambda _: 1,
    ),
    **baselines.METHODS,
}
