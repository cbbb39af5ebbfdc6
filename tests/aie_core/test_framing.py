import torch
from hypothesis import given
from hypothesis import strategies as st

from aie_core.framing import frames
from tests.helpers import rand


@given(st.integers(1, 40), st.integers(1, 20), st.integers(0, 100))
def test_frames_and_their_gradient_are_unfolds(size, hop, spare):
    waves = rand(2, size + spare).requires_grad_()
    ours, theirs = frames(waves, size, hop), waves.unfold(-1, size, hop)
    weights = rand(*theirs.shape, seed=1)
    assert torch.equal(ours, theirs)
    assert torch.equal(*(torch.autograd.grad(each, waves, weights)[0] for each in (ours, theirs)))
