import pytest
import torch

from aie_core.speech import MoveFeatures, Shaping, as_two_classes, blurred
from attack_core.budget import L2
from attack_core.noise import Noise
from tests.helpers import rand


def test_two_classes_have_the_likelihood_of_a_word_and_its_gradient():
    def surprise(waves):
        return waves.square().sum(dim=1)

    z = rand(3, 5, dtype=torch.float64).requires_grad_()
    found = as_two_classes(surprise, 4)(z).softmax(dim=1)[:, 0]
    expected = (-surprise(z) / 4).exp()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(p.sum(), z)[0] for p in (found, expected)))


def test_a_certain_model_still_has_a_gradient():
    z = torch.zeros(1, 5, requires_grad=True)
    logits = as_two_classes(lambda waves: waves.sum(dim=1), 1)(z)
    (gradient,) = torch.autograd.grad(logits[0, 1] - logits[0, 0], z)
    assert gradient.isfinite().all() and (gradient > 0).all()


def test_only_the_frames_with_speech_count():
    clean, spoken = rand(1, 40, 8), torch.cat([torch.ones(1, 400), torch.zeros(1, 400)], dim=1)
    aim, turned = MoveFeatures(clean, spoken), 2 * clean.mean(dim=1, keepdim=True) - clean
    assert aim.loss(torch.cat([clean[:, :25], turned[:, 25:]], 1)).item() == pytest.approx(-1)
    assert aim.loss(torch.cat([turned[:, :25], clean[:, 25:]], 1)).item() == pytest.approx(1)


def test_masking_moves_the_change_under_the_speech():
    speech = torch.cat([rand(1, 4000) - 0.5, 0.01 * (rand(1, 4000) - 0.5)], dim=1)
    gradient = rand(1, 8000, seed=1) - 0.5
    plain, masked = (Shaping(speech, 16_000, 0.4, each)(gradient) for each in (0, 1))
    assert plain[:, 4000:].square().sum() > 0.4
    assert masked[:, 4000:].square().sum() < 0.03
    assert not Shaping(speech, 16_000, 0.4, 1)(0 * gradient).any()


@pytest.mark.parametrize(("samples", "lengths"), [(16_007, 7), (480_000, 4)])
def test_a_view_is_the_whole_clip_at_another_speed_and_within_30_seconds(samples, lengths):
    wave = torch.hann_window(samples)[None]
    noise, budget = Noise(wave, 0), L2(wave, 0.0, (-1, 1))
    views = [blurred(noise, budget, 16_000, wave)[0] for _ in range(40)]
    assert len({len(view) for view in views}) == lengths
    for view in views:
        assert 0.93 * samples < len(view) <= min(1.1 * samples, 480_000)
        torch.testing.assert_close(view, torch.hann_window(len(view)), atol=0.04, rtol=0)
