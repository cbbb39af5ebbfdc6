"""Attacks on speech recognisers, through `crossband.attack` and the command."""

import json
import shlex

import numpy as np
import pytest
import soundfile
import soxr
import torch

import crossband
from attack_core.noise import Noise
from crossband.attacking.transcripts import Transcripts, WordTally
from crossband.base import progress
from crossband.cli import main
from crossband.media.words import words
from crossband.models import speech
from crossband.reporting.speech import Heard
from tests.helpers import COFFEE, integers, write_wav
from tests.speech_models import KITCHEN, SAID, by_pipeline, clip


def attack(inputs, model, out=None, **options):
    options = {"surrogates": [model], "victims": [], "device": "cpu", "progress": False} | options
    return crossband.attack(inputs, out, **options)


def test_whisper_mishears_a_stereo_file_as_its_own_pipeline_does(tmp_path, real_whisper):
    wave = soxr.resample(soundfile.read(KITCHEN)[0], 16_000, 44_100)
    path = write_wav(tmp_path / "in.wav", np.stack([wave, 0.5 * wave], axis=1), 44_100)
    report = attack(path, "whisper_tiny", tmp_path / "out", label=SAID, snr=25, steps=10)
    (result,) = report.results
    heard = result.models["whisper_tiny"]
    assert [heard.after] == by_pipeline(real_whisper, result.adversarial_file)
    assert heard.before_wer == heard.noise_wer == 0 < heard.after_wer
    clean, change = integers(path), integers(result.adversarial_file) - integers(path)
    assert 25 <= 10 * np.log10((clean**2).sum() / (change**2).sum()) < 28
    assert 0.8 < result.distortion["stoi"] < 1


def test_whisper_is_led_to_a_phrase_and_the_attack_then_ends(real_whisper):
    (result,) = attack(KITCHEN, "whisper_tiny", target="open the door", snr=20).results
    assert words(result.models["whisper_tiny"].after) == ("open", "the", "door")
    assert result.models["whisper_tiny"].status == "fooled"
    assert result.gradients < 300


def test_whispers_features_are_its_encoders_and_noise_only_shakes_them(real_whisper):
    network = speech.loader("whisper_tiny", torch.device("cpu"))().network
    wave = torch.tensor(np.resize(soundfile.read(KITCHEN, dtype="float32")[0], (1, 480_000)))
    mel = network.extractor(wave[0].numpy(), sampling_rate=16_000, return_tensors="pt")
    own = network.model.model.encoder(mel.input_features).last_hidden_state
    plain, shaken = (
        torch.cosine_similarity(network.features(wave, noise), own, dim=2).mean()
        for noise in (None, Noise(wave, 0))
    )
    assert 0.5 < shaken < 0.99 < plain


def test_the_command_stores_transcripts_and_repeats_itself(tmp_path, monkeypatch, capsys, ctc):
    monkeypatch.chdir(tmp_path)
    for index in range(2):
        clip(tmp_path / "data" / f"{index}.wav", first=index)
    (tmp_path / "data" / "metadata.csv").write_text("file_name,text\n0.wav,please turn off\n")
    options = [
        "--surrogates",
        ctc,
        "--victims",
        f"telephone+{ctc}",
        "--norm",
        "linf",
        "--steps",
        "3",
    ]
    assert main(["attack", "data", "--out", "out", *options]) == 0
    assert "2 clips attacked, 1 with a true text" in capsys.readouterr().out
    stored = json.loads((tmp_path / "out" / "result.json").read_text())
    first, second = stored["results"]
    assert (first["label"], second["label"]) == ("please turn off", second["models"][ctc]["before"])
    files = (tmp_path / "out" / second[name] for name in ("clean", "adversarial"))
    assert [second["models"][ctc][key] for key in ("before", "after")] == by_pipeline(
        ctc[3:], *files
    )
    assert json.loads(json.dumps(crossband.Report.load("out").as_dict())) == stored
    assert main(shlex.split(stored["command"])[1:]) == 0
    assert (integers(tmp_path / "results" / "1.wav") == integers(tmp_path / "out" / "1.wav")).all()


def test_ours_moves_a_waveform_model_more_than_noise_does(tmp_path, ctc):
    (result,) = attack(clip(tmp_path / "in.wav", seconds=2), ctc, snr=45, steps=20).results
    assert result.models[ctc].after_wer > result.models[ctc].noise_wer


@pytest.mark.parametrize(("method", "gradients"), [("aie", 12), ("crossband", 3), ("cwa", 8)])
def test_methods_take_both_domains(tmp_path, ctc, whisper, method, gradients):
    path = clip(tmp_path / "in.wav")
    (result,) = attack(path, ctc, surrogates=[ctc, whisper], method=method, steps=2).results
    assert result.gradients == gradients
    assert result.distortion["snr_db"] >= 30
    assert len(result.trace.get("eta", ())) == 2 * (method == "aie")


def test_a_long_clip_comes_back_whole_and_says_which_part_was_judged(tmp_path, ctc):
    wave, rate = soundfile.read(KITCHEN)
    path = write_wav(tmp_path / "in.wav", np.tile(wave, 10), rate)
    (result,) = attack(path, ctc, label=SAID, steps=1).results
    assert len(result.adversarial) == 10 * len(wave)
    assert result.end - result.start == pytest.approx(30)
    assert result.label_source == "surrogates"
    assert "was attacked and judged" in str(result) and "of the whole clip" in str(result)


def test_models_that_disagree_on_the_clean_clip_are_pointed_out(tmp_path, ctc, whisper):
    (result,) = attack(clip(tmp_path / "in.wav"), ctc, victims=[whisper], method="noise").results
    assert "a language that one of them does not know" in result.notes[-1]


def test_a_clip_without_words_is_refused(tmp_path, monkeypatch, ctc):
    monkeypatch.setattr("crossband.models.speech.ctc.Ctc._transcribe", lambda *_: "[Music] ♪")
    with pytest.raises(crossband.InputError, match="hear no words"):
        attack(clip(tmp_path / "in.wav"), ctc)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"victims": "denst"}, "denst is no speech recogniser"),
        ({"target": "?!"}, "holds no word"),
        ({"target": "call 911"}, "write any numbers in words"),
        ({"target": "a long way " * 10}, "too short for so many letters"),
        ({"crop": True}, "attacked whole"),
        ({"method": "mi", "masking": 0.5}, "does not read the option masking"),
        ({"method": "frequency-only"}, "needs a surrogate of the frequency domain"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(tmp_path, ctc, options, cause):
    with pytest.raises(crossband.InputError, match=cause):
        attack(clip(tmp_path / "in.wav"), ctc, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_files_that_hold_no_sentence_are_refused(tmp_path, ctc):
    causes = {
        write_wav(tmp_path / "silent.wav", np.zeros(16_000)): "is silent",
        clip(tmp_path / "short.wav", 1, 0.01): "at least 0.25 s",
        COFFEE: "not images",
    }
    for path, cause in causes.items():
        with pytest.raises(crossband.InputError, match=cause):
            attack(path, ctc)


def test_a_transcription_can_be_cancelled(tmp_path, whisper):
    def cancel(tasks):
        if tasks and tasks[-1].title == "Transcribing":
            calls.append(tasks[-1].done)
            if len(calls) == 6:
                raise KeyboardInterrupt

    calls = []
    with progress.listening(cancel), pytest.raises(KeyboardInterrupt):
        attack(clip(tmp_path / "in.wav"), whisper, method="noise")
    assert not any(calls)


@pytest.mark.parametrize(
    ("before", "after", "text", "target", "status"),
    [
        ("we go up there", "we go up here", None, None, "held"),
        ("we go up there", "he goes up here", None, None, "fooled"),
        ("no such thing", "nor this", "we go up there", None, "already wrong"),
        ("", "thank you", None, None, "already wrong"),
        ("we go up there", "Stop now!", None, "stop now", "fooled"),
        ("we go up there", "stop not", None, "stop now", "led elsewhere"),
        ("stop now", "stop now", None, "stop now", "already the target"),
    ],
)
def test_status(before, after, text, target, status):
    assert Transcripts.of("victim", before, after, before, text, target).status == status


def test_a_tally_counts_words_and_babble_loses_only_its_own():
    long, short = "we go up there and back", "stop now"
    pairs = [(long, long), (short, "la " * 300)]
    tally = WordTally.of(Transcripts.of("victim", a, b, a, None, None) for a, b in pairs)
    assert (tally.words, tally.after_wer, tally.noise_wer) == (8, 0.25, 0)


def test_a_transcript_stays_text_and_babble_is_cut():
    assert "<mark>&lt;b</mark>" in Heard("lock it", "lock <b").__html__()
    assert str(Heard("lock it", "la " * 300)) == "la " * 14 + "…"
