"""What every entry of the two catalogues has to do."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from attack_core.problem import Goal
from crossband import models
from crossband.media import AUDIO, IMAGE, Sample
from crossband.methods import METHODS
from crossband.models import MODELS, checkpoint
from crossband.panel import Panel
from crossband.run import Run, stack
from crossband.settings import Settings
from tests.helpers import COFFEE, DOG, JACKHAMMER, image_net

CASES = [(name, kind) for name, method in METHODS.items() for kind in method.kinds]
every_method = pytest.mark.parametrize(
    ("method", "kind"), CASES, ids=[f"{name}-{kind.name}" for name, kind in CASES]
)
SAMPLES = {
    AUDIO: [AUDIO.read(path, None) for path in (DOG, JACKHAMMER)],
    IMAGE: [IMAGE.read(COFFEE.with_stem(stem), None) for stem in ("coffee", "cat")],
}


def start(method, kind, samples=None, target=None, **options):
    chosen = Settings.of(kind, method, device="cpu", **{"steps": 3, "inner_steps": 2, **options})
    panel = Panel.load(chosen, image_net() if kind is IMAGE else None, [])
    return Run(chosen, panel, samples or SAMPLES[kind], target=target)


def losses(run, goal):
    def loss(z):
        return goal.loss(torch.stack([m.logits(z) for m in run.panel.surrogates.values()]).mean(0))

    return loss(run.clean), loss(run.z)


@every_method
@settings(max_examples=4)
@given(epsilon=st.floats(0, 0.99), seed=st.integers(0, 999))
def test_the_result_is_within_budget_on_full_scale_input(method, kind, epsilon, seed):
    limits, random = np.iinfo(kind.dtype), np.random.default_rng(seed)
    levels = random.choice([limits.min, limits.max, 0, 77], kind.shape).astype(kind.dtype)
    (result,) = start(method, kind, [Sample(Path("x"), levels)], epsilon=epsilon, steps=1).finish()
    moved = np.abs(result.adversarial.astype(int) - levels).max()
    assert moved == math.floor(epsilon * kind.scale + 1e-6)


@every_method
def test_the_seed_fixes_the_result(method, kind):
    first, again, other = (start(method, kind, seed=s).finish()[0].adversarial for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert np.array_equal(first, other) == (method not in ("noise", "metassa"))


@every_method
def test_a_batch_gives_what_its_examples_give_alone(method, kind):
    together = start(method, kind, steps=1).finish()
    for sample, result in zip(SAMPLES[kind], together, strict=True):
        (alone,) = start(method, kind, [sample], steps=1).finish()
        # Rounding differs with the batch size, and can flip the sign of a gradient near zero.
        assert np.mean(alone.adversarial == result.adversarial) > 0.99
        assert alone.gradients == result.gradients


@pytest.mark.parametrize("target", [None, 1])
@pytest.mark.parametrize(("method", "kind"), [case for case in CASES if case[0] != "noise"])
def test_the_loss_rises_more_than_under_noise_at_the_stated_cost(method, kind, target):
    gains = []
    for name in (method, "noise"):
        run = start(name, kind, target=target)
        run.finish()
        assert run.progress == 1
        if name == method:
            goal = Goal(torch.tensor([target] * 2 if target else run.labels), bool(target))
            panel = run.panel
        run.panel = panel
        before, after = losses(run, goal)
        gains.append(after - before)
    assert (gains[0] > gains[1].clamp(min=0)).all()


def test_the_default_costs_are_the_papers():
    assert start("aie", AUDIO, steps=10).finish()[0].gradients == 60
    assert start("metassa", IMAGE, steps=10, inner_steps=10).finish()[0].gradients == 200


def test_the_default_step_sizes_are_the_papers():
    assert Settings.of(AUDIO).alpha == pytest.approx(0.002, rel=0.01)
    assert Settings.of(IMAGE).alpha == pytest.approx(1.6 / 255)


@pytest.mark.parametrize("name", [name for name, entry in MODELS.items() if entry.kind is AUDIO])
def test_a_shipped_model_is_small_described_and_hears_the_dog(name):
    weights = MODELS[name].weights
    assert weights.stat().st_size <= 1_500_000
    card = checkpoint.read_card(weights)
    assert f"{card['accuracy']:.1%} on fold 10" in weights.with_suffix(".md").read_text("utf-8")
    model = models.load(name, AUDIO, torch.device("cpu"))
    assert model.classes[model.logits(stack(AUDIO, SAMPLES[AUDIO]))[0].argmax()] == "dog_bark"
    assert model.domain == {"t": "time", "f": "frequency"}[name[-1]]
    chosen = Settings.of(AUDIO, "mi", epsilon=0.05)
    (result,) = Run(chosen, Panel.load(chosen, name, []), SAMPLES[AUDIO][:1]).finish()
    assert result.models[name].status == "fooled"


@pytest.mark.parametrize("name", [name for name, entry in MODELS.items() if entry.kind is IMAGE])
def test_a_hub_model_sees_the_coffee_and_is_folded(name, fetch):
    fetch(name)
    model = models.load(name, IMAGE, torch.device("cpu"))
    assert model.classes[model.logits(stack(IMAGE, SAMPLES[IMAGE][:1])).argmax()] == "espresso"
    assert not any(isinstance(m, torch.nn.BatchNorm2d) for m in model.surrogate.model.modules())
    assert len(model.surrogate.blocks) >= 8
