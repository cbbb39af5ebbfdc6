"""The whole file comes back, and each verdict is found again with none of our code."""

import json
import math

import numpy as np
import pytest
import soundfile
import soxr
import timm
import torch
from PIL import Image
from torch import nn

import crossband
from crossband.cli import main
from tests.helpers import COFFEE, DOG, integers, tone, write_wav
from tests.ui import own
from tests.ui.own import Pitch

ALONE = {"victims": [], "progress": False}


def heard(path):
    wave, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return torch.from_numpy(soxr.resample(wave.mean(axis=1), rate, 16_000))


def stereo(seconds, rate=44_100):
    low, high = tone(rate, seconds, 0.02, 300), tone(rate, seconds, 0.018, 3000)
    return np.stack([2 * low, 2 * high], axis=1)


def test_a_stereo_clip_goes_through_the_command_to_a_model_with_a_five_second_window(tmp_path):
    clip, model = write_wav(tmp_path / "in.wav", stereo(5), 44_100), f"{own.__file__}:Pitch"
    options = ["--method", "mi", "--surrogates", model, "--victims", "none", "--epsilon", "0.004"]
    out = tmp_path / "out"
    assert main(["attack", str(clip), "--out", str(out), *options]) == 0
    saved = soundfile.info(out / "in.wav")
    assert (saved.samplerate, saved.frames, saved.channels) == (44_100, 220_500, 2)
    assert np.array_equal(integers(out / "in.clean.wav"), integers(clip))
    assert np.abs(integers(out / "in.wav") - integers(clip)).max() == 131
    verdict = json.loads((out / "result.json").read_text())["results"][0]["models"][model]
    shares = Pitch()(heard(out / "in.wav")[None]).softmax(1)[0]
    assert (verdict["before"], verdict["after"], int(shares.argmax())) == ("low", "high", 1)
    assert verdict["after_confidence"] == pytest.approx(float(shares[1]), abs=1e-4)


def test_a_short_window_hears_every_window_and_silence_has_no_say(tmp_path):
    quiet, loud = tone(16_000, 5, 0.01, 3000), tone(16_000, 5, 0.03, 300)
    clip = write_wav(tmp_path / "a.wav", np.concatenate([0 * loud, quiet, loud]), 16_000)
    (result,) = crossband.attack(clip, tmp_path, method="mi", surrogates=Pitch(), **ALONE).results
    windows = heard(result.adversarial_file).view(3, -1)
    levels = windows.square().mean(1).sqrt()
    shares = (levels / levels.sum() @ Pitch()(windows)).softmax(0)
    assert result.models["Pitch"].before == "low"
    assert result.models["Pitch"].after_confidence == pytest.approx(float(shares.max()), abs=1e-4)
    assert np.abs(result.adversarial - result.clean).reshape(3, -1).max(1)[1:].tolist() == [327] * 2


def test_a_long_clip_comes_back_whole_and_names_the_part_that_was_attacked(tmp_path):
    wave = np.concatenate([tone(8000, 12, 0.01), tone(8000, 30), tone(8000, 3, 0.01)])
    clip = write_wav(tmp_path / "a.wav", wave, 8000)
    (result,) = crossband.attack(clip, method="fgsm", surrogates=Pitch(), **ALONE).results
    (changed,) = (result.adversarial != integers(clip)).nonzero()
    assert (result.start, result.end, len(result.adversarial)) == (12, 42, len(wave))
    assert [changed[0] / 8000, changed[-1] / 8000] == pytest.approx([12, 42], abs=0.01)
    assert "12.00–42.00 s of 45.00 s" in result.notes[0]


def test_channels_that_cancel_are_judged_by_the_first_before_and_after(tmp_path):
    clip = write_wav(tmp_path / "a.wav", np.outer(stereo(5, 16_000).mean(1), [1, -1]), 16_000)
    (result,) = crossband.attack(clip, tmp_path, method="mi", surrogates=Pitch(), **ALONE).results
    first = torch.from_numpy(soundfile.read(result.adversarial_file, dtype="float32")[0][:, 0])
    confidence = float(Pitch()(first.contiguous()[None]).softmax(1).max())
    assert result.models["Pitch"].status == "fooled"
    assert result.models["Pitch"].after_confidence == pytest.approx(confidence, abs=1e-4)


def test_a_12_megapixel_photo_comes_back_whole_with_timms_own_verdicts(tmp_path, fetch):
    fetch("resnet18", "inception_v3")
    Image.open(COFFEE).resize((4000, 3000)).save(photo := tmp_path / "photo.jpg")
    options = {"method": "mi", "steps": 3, "surrogates": "resnet18", "victims": "inception_v3"}
    (result,) = crossband.attack(photo, tmp_path / "out", **options).results
    saved = Image.open(result.adversarial_file)
    assert np.abs(np.asarray(saved, np.int16) - np.asarray(Image.open(photo))).max() == 16
    assert result.models["resnet18"].status == "fooled"
    for name, verdict in result.models.items():
        weights = crossband.models.MODELS[name].weights
        stored = {"file": crossband.models.hub.fetch(weights)}
        network = timm.create_model(weights, True, pretrained_cfg_overlay=stored).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        with torch.no_grad():
            confidence, index = network(prepare(saved)[None]).softmax(1).max(1)
        assert timm.data.ImageNetInfo().index_to_description(int(index)).startswith(verdict.after)
        assert verdict.after_confidence == pytest.approx(float(confidence), abs=0.005)


@pytest.mark.parametrize(
    ("source", "options", "shape"),
    [
        (DOG, {"crop": True}, (22_050,)),
        (DOG, {"start": 0.1}, (22_050,)),
        (COFFEE, {"crop": True}, (3, 299, 299)),
    ],
)
def test_crop_and_start_give_the_papers_formats(source, options, shape):
    (result,) = crossband.attack(
        source, method="noise", surrogates=Sums(), **options, **ALONE
    ).results
    assert result.clean.shape == result.adversarial.shape == shape


class Sums(nn.Module):
    def forward(self, x):
        flat = x.flatten(1)
        return torch.stack([flat[:, ::2].sin().sum(1), flat[:, 1::3].cos().sum(1)], dim=1)


@pytest.mark.parametrize("epsilon", [0.05, 2, 30])
@pytest.mark.parametrize("source", ["clip", "photo"])
def test_an_l2_budget_is_kept_and_spent_in_the_saved_integers(tmp_path, source, epsilon):
    path, scale = write_wav(tmp_path / "a.wav", stereo(1), 44_100), 32_768
    if source == "photo":
        Image.new("RGB", (700, 500), "grey").save(path := tmp_path / "a.png")
        scale = 255
    options = {"method": "fgsm", "norm": "l2", "epsilon": epsilon, "surrogates": Sums(), **ALONE}
    (result,) = crossband.attack(path, tmp_path / "out", **options).results
    length = np.linalg.norm(integers(result.adversarial_file) - integers(path)) / scale
    assert 0.9 * epsilon < length <= epsilon and result.distortion["l2"] == pytest.approx(length)


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_an_snr_gives_each_clip_a_budget_from_its_own_level(tmp_path, norm):
    for name, gain in {"loud": 15, "quiet": 1, "faint": 0.004}.items():
        write_wav(tmp_path / "in" / f"{name}.wav", gain * stereo(1), 44_100)
    options = {"method": "fgsm", "norm": norm, "snr": 35, "surrogates": Sums(), **ALONE}
    report = crossband.attack(tmp_path / "in", tmp_path / "out", **options)
    for result in report.results:
        clean, change = integers(result.input), integers(result.adversarial_file) - result.clean
        assert 35 <= 10 * math.log10((clean**2).sum() / (change**2).sum()) < 35.6
    assert len(report.results) == 3 - len(report.skipped) == {"linf": 2, "l2": 3}[norm]
    assert all("faint.wav: is so quiet" in skipped.reason for skipped in report.skipped)
