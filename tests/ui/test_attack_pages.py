"""The Audio and Images pages in a browser: inputs, settings, the attack and its files."""

import io
import re
import shlex

import av
import numpy as np
import pillow_heif
import soundfile
import soxr
import torch
from PIL import Image
from playwright.sync_api import expect

from crossband.cli import main
from crossband.lab.examples import TARGETS, examples
from crossband.media import AUDIO, IMAGE
from tests.helpers import COFFEE, DOG, JACKHAMMER, integers, tone, write_wav
from tests.ui.own import Pitch


def played(tab, name):
    wav = io.BytesIO(tab.content(tab.panel.locator(f'.displays audio[aria-label="{name}"]')))
    return soundfile.read(wav, dtype="int16")[0].astype(int)


def assert_opens_on_an_example(tab, medium):
    tab.says("Ready")
    first = examples(medium)[0]
    expect(tab.button(first.title)).to_have_attribute("aria-pressed", "true")
    assert all(first.label.replace("_", " ") in cell for cell in tab.column("Clean").values())


def assert_still_adversarial(tab, download):
    after = tab.column("Adversarial")
    assert after != tab.column("Clean")
    tab.pick(download)
    assert tab.column("Clean") == after


def test_a_stereo_clip_comes_back_whole(visit, tmp_path, monkeypatch):
    tab = visit("audio")
    assert_opens_on_an_example(tab, AUDIO)
    wave = soundfile.read(JACKHAMMER)[0][:66_150] / 4
    tab.pick(write_wav(tmp_path / "my <b>clip é.wav", np.stack([wave, wave / 2], 1), 44_100))
    tab.set("Budget ε", 0.01)
    tab.attack()
    download = tab.download(tmp_path)
    assert (soundfile.info(download).samplerate, integers(download).shape) == (
        44_100,
        (len(wave), 2),
    )
    assert np.array_equal(played(tab, "Adversarial"), integers(download))
    assert np.array_equal(played(tab, "Perturbation"), integers(download) - played(tab, "Clean"))
    assert np.abs(played(tab, "Perturbation")).max() == 327

    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(tab.panel.locator(".command code").inner_text())[1:]) == 0
    (saved,) = tmp_path.glob("results/*é.wav")
    assert np.array_equal(integers(saved), integers(download))
    assert_still_adversarial(tab, download)


def test_a_model_with_a_five_second_window_says_the_same_of_the_download(visit, tmp_path):
    tab = visit("audio")
    tab.only("own.py:Pitch")
    wave = np.stack([tone(44_100, 5, 0.04, 300), tone(44_100, 5, 0.036, 3000)], axis=1)
    tab.pick(write_wav(tmp_path / "five.wav", wave, 44_100))
    tab.choose("Method", "Crossband (ours)")
    tab.set("Gradients", 4)
    tab.attack()
    saved, rate = soundfile.read(tab.download(tmp_path), dtype="float32")
    heard = torch.from_numpy(soxr.resample(saved.mean(axis=1), rate, 16_000))
    shares = Pitch()(heard[None]).softmax(1)[0]
    (before,), (after,) = (tab.column(name).values() for name in ("Clean", "Adversarial"))
    assert before.startswith("low") and after.split() == ["high", f"{shares[1]:.0%}"]


def test_a_large_photo_comes_back_whole_and_stays_out_of_the_page(visit, image_models, tmp_path):
    tab = visit("image")
    assert_opens_on_an_example(tab, IMAGE)
    tab.only("ResNet-18")
    Image.open(COFFEE).resize((4000, 3000)).save(photo := tmp_path / "photo.jpg")
    tab.pick(photo)
    tab.choose("Method", "MetaSSA")
    tab.set("Inner steps N", 1)
    tab.attack()
    assert "fooled" in tab.column("Verdict")["resnet18"]
    expect(tab.panel.locator(".bands img")).to_have_count(12)
    pictures = [tab.content(each) for each in tab.panel.locator(".displays img").all()]
    assert len(tab.panel.inner_html()) < 300_000 and sum(map(len, pictures)) < 4_000_000

    tab.open("Step through")
    expect(tab.panel.get_by_role("heading", name="Step 10, meta-test")).to_be_visible()
    download = tab.download(tmp_path)
    assert Image.open(download).size == (4000, 3000)
    assert_still_adversarial(tab, download)


def test_pictures_of_any_format_the_camera_and_one_press_to_a_target(visit, image_models, tmp_path):
    tab = visit("image")
    tab.only("ResNet-18", "audit_models.py:build")
    pillow_heif.from_pillow(Image.open(COFFEE)).save(tmp_path / "a.heic")
    Image.open(COFFEE).save(tmp_path / "a.tiff")
    for name in ("a.heic", "a.tiff"):
        tab.pick(tmp_path / name)
        assert "espresso" in tab.column("Clean")["resnet18"]
        assert tab.panel.locator(".preview img").evaluate("i => i.decode().then(() => i.width)")

    tab.attack(f"Make it a {TARGETS[0]}")
    expect(tab.panel.get_by_label("number input for Gradients")).to_have_value("60")
    assert tab.column("Adversarial")["resnet18"].startswith(TARGETS[0])
    assert "another kind of thing" in tab.column("Verdict")["resnet18"]

    tab.unfold("More settings")
    tab.type("True class", "alsatian")
    expect(tab.panel.locator("#image-table")).to_contain_text("Label: German shepherd")

    tab.button("Camera").click()
    tab.redraws(tab.button("Take the photo").click, "#image-outcome .message")
    expect(tab.panel.locator(".picked")).to_have_text("photo.png")


def test_recordings_and_a_bad_file(visit, tmp_path):
    tab = visit("audio")
    with av.open(tmp_path / "memo.webm", "w") as container:
        stream = container.add_stream("libopus", 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.float32([tone(48_000)]), "flt", "mono")
        frame.rate = 48_000
        container.mux([*stream.encode(frame), *stream.encode()])
    tab.pick(tmp_path / "memo.webm")

    tab.button("Record").click()
    expect(tab.panel.locator(".picked")).to_have_text(re.compile("Recording: ([2-9]|[12]\\d) s"))
    tab.redraws(tab.button("End the recording").click, "#audio-outcome .message")
    assert len(played(tab, "Clean")) > 48_000

    tab.pick(examples(AUDIO)[1].title)
    (tmp_path / "${6*7}.wav").write_text("not audio")
    tab.upload(tmp_path / "${6*7}.wav")
    tab.says(".wav: is text")
    expect(tab.panel.locator(".picked")).to_have_text("${6*7}.wav")
    expect(tab.panel.locator("tr[data-model], audio")).to_have_count(0)


def test_targets_class_boxes_and_bad_settings(visit):
    tab = visit("audio")
    tab.pick(DOG)
    tab.set("Budget ε", 0.05)
    tab.type("Target class", "siren")
    tab.type("Target class", "drilling")
    tab.attack()
    tab.says("reached the target")
    answers, verdicts = tab.column("Adversarial"), tab.column("Verdict")
    for name, answer in answers.items():
        fate = {"drilling": "fooled", "dog": "held"}.get(answer.split()[0], "led elsewhere")
        assert fate in verdicts[name]

    tab.unfold("More settings")
    tab.panel.get_by_label("Seed").fill("")
    tab.button("Attack").click()
    tab.says("“Seed” is empty")
    tab.panel.get_by_label("Seed").fill("1")
    tab.type("Target class", "<i>${6*7}</i>")
    tab.button("Attack").click()
    tab.says("<i>${6*7}</i>")
    tab.type("True class", "no such class")
    tab.says("no such class")
    tab.says("reached the target")
    assert tab.column("Adversarial") == answers
    expect(tab.panel.locator(".download")).to_be_visible()


def test_the_form_follows_the_method_and_the_budget(visit, tmp_path):
    tab = visit("audio")
    tab.pick(DOG)
    sliders = tab.panel.locator(".settings input[type=range]:visible")
    for method, count in (("Crossband (ours)", 1), ("AIE", 2), ("one_step", 0)):
        tab.choose("Method", method)
        expect(sliders).to_have_count(count)
    tab.unfold("More settings")
    for label in ("L2", "Set the budget by SNR", "The paper's crop"):
        tab.panel.get_by_label(label, exact=True).check()
    tab.set("SNR (dB)", 25)
    tab.attack()
    figures = tab.panel.locator(".figures").inner_text().split()
    assert figures[-5:] == ["SNR", "25.0", "dB", "Gradients", "2"]
    assert integers(tab.download(tmp_path)).shape == (22_050,)

    tab.tick("Trained on", "ESC-10")
    expect(tab.panel.locator('tr[data-model^="esc10-"]')).to_have_count(6)
    expect(tab.page.locator(".toast-body")).to_have_count(0)


def test_k_moves_its_curve_which_carries_the_steps_of_the_run(visit):
    tab = visit("audio")
    tab.choose("Method", "AIE")
    tab.button("Use surrogates between which k matters").click()
    curve = tab.panel.get_by_alt_text("η against ρ, for k = 10")
    bare = tab.content(curve)
    tab.attack()
    expect(tab.panel.get_by_text("At k = 10, this run's ρ gives η from")).to_be_visible()
    assert tab.content(curve) != bare
    tab.set("Slope k", 0)
    expect(tab.panel.get_by_text("gives η from 0.50 to 0.50")).to_be_visible()
