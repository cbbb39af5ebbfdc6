"""The Speech page, in a browser."""

import numpy as np
import pytest

from crossband.base.errors import InputError
from crossband.ui.parts.speech_form import SpeechOrder
from tests.helpers import integers
from tests.speech_models import KITCHEN, clip


def test_a_sentence_is_misheard_and_the_wrong_words_are_marked(visit, real_whisper, tmp_path):
    tab = visit("audio")
    tab.go_to("speech")
    tab.only("Whisper tiny")
    tab.pick(path := clip(tmp_path / "mine.wav", seconds=1.2))
    assert "turn off the" in tab.column("Clean")["whisper_tiny"]
    tab.set("SNR (dB)", 20)
    tab.set("Steps", 10)
    tab.attack()
    assert "--steps 10" in tab.panel.locator(".command code").inner_text()
    tab.says("That is no transfer")
    marks = '#speech-table [data-column="{}"] mark'
    assert tab.panel.locator(marks.format("Adversarial")).count()
    assert not tab.panel.locator(marks.format("Clean")).count()
    clean, change = integers(path), integers(tab.download(tmp_path)) - integers(path)
    assert 20 <= 10 * np.log10((clean**2).sum() / (change**2).sum()) < 23
    tab.open("Defend")
    tab.button("Switch it on").click()
    assert tab.grid()["Clean"]["Whisper tiny"].startswith("0%")


@pytest.mark.parametrize(
    ("surrogate", "options"), [("hf:some/repository", {}), ("wav2vec2", {"method": "own.py:run"})]
)
def test_a_visitor_only_picks_among_names(surrogate, options):
    with pytest.raises(InputError, match="choose"):
        SpeechOrder(KITCHEN, [surrogate], [], options=options)
