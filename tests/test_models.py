"""What every entry of the model catalogue has to do."""

import pytest
import torch

import crossband
from crossband import models
from crossband.media import AUDIO, IMAGE
from crossband.models import MODELS, checkpoint
from crossband.run import stack
from tests.helpers import COFFEE, DOG

CPU = torch.device("cpu")


@pytest.mark.parametrize("name", [name for name, entry in MODELS.items() if entry.kind is AUDIO])
def test_a_shipped_model_is_small_described_and_can_be_attacked(name):
    weights = MODELS[name].weights
    assert weights.stat().st_size <= 1_500_000
    card = checkpoint.read_card(weights)
    assert f"{card['accuracy']:.1%} on fold 10" in weights.with_suffix(".md").read_text("utf-8")
    assert models.load(name, AUDIO, CPU).domain == {"t": "time", "f": "frequency"}[name[-1]]
    options = {"surrogates": name, "victims": [], "label": "dog_bark", "epsilon": 0.05}
    assert crossband.attack(DOG, **options).results[0].models[name].status == "fooled"


@pytest.mark.parametrize("name", [name for name, entry in MODELS.items() if entry.kind is IMAGE])
def test_a_hub_model_sees_the_coffee_and_is_folded(name, fetch):
    fetch(name)
    model = models.load(name, IMAGE, CPU)
    coffee = stack(IMAGE, [IMAGE.read(COFFEE, None)])
    assert model.classes[model.logits(coffee).argmax()] == "espresso"
    assert not any(isinstance(m, torch.nn.BatchNorm2d) for m in model.surrogate.model.modules())
    assert len(model.surrogate.blocks) >= 8
