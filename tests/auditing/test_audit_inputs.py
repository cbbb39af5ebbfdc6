"""The models and the labels that people bring to an audit."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from PIL import Image
from torch import nn

import crossband
from attack_core.gradient import passes_gradient
from crossband import Audit, InputError, models
from crossband.cli import main
from crossband.media import AUDIO, IMAGE, stack
from tests.audit_models import ALONE, Robust, robust, write_data
from tests.helpers import COFFEE, DOG, image_net, rand, seeded, tone, write_wav

CPU = torch.device("cpu")


def renamed(folder, *names):
    for old, new in zip(("bright", "dark"), names, strict=True):
        (folder / old).rename(folder / new)
    return folder


def padded(x, left, right):
    return nn.functional.pad(robust(x), (left, right), value=-99)


@pytest.mark.parametrize(
    ("model", "names", "advice", "mend"),
    [
        (lambda x: padded(x, 0, 3), "12", "--label-offset=-1", {"label_offset": -1}),
        (lambda x: padded(x, 1, 0), "01", "--label-offset=1", {"label_offset": 1}),
        (robust, "ba", "another order", {"classes": "b,a"}),
        (lambda x: robust(x / 255), "01", "--normalise=255", {"normalise": "255"}),
        (lambda x: padded(x, 0, 3), "ab", "--classes", {"classes": "a,b,c,d,e"}),
    ],
)
def test_the_preflight_names_a_mistake_and_its_remedy_works(tmp_path, model, names, advice, mend):
    folder = renamed(write_data(tmp_path, 12), *names)
    with pytest.raises(InputError, match=advice):
        crossband.audit(model, folder, **ALONE)
    assert crossband.audit(model, folder, **ALONE, **mend).robust_accuracy == 1


class Pitch(nn.Module):
    """Half a second at 8 kHz, and nothing else: 300 Hz against 2,000 Hz."""

    def forward(self, x):
        return torch.fft.rfft(x.view(len(x), 4000)).abs()[:, [150, 1000]] / 100


def test_a_clip_is_audited_in_the_models_own_format_with_transfer(tmp_path):
    for name, hertz in (("0", 300), ("1", 2000)):
        write_wav(tmp_path / "own" / name / "a.wav", tone(8000, 0.5, hertz=hertz), 8000)
        write_wav(tmp_path / "cd" / name / "a.wav", tone(44_100, 2, hertz=hertz), 44_100)
    report = crossband.audit(Pitch(), tmp_path / "own", progress=False)
    assert report.settings.input == "0.5 s of mono audio at 8,000 Hz"
    assert (report.robust_accuracy, len(report.outsider)) == (1, 3)
    with pytest.raises(InputError, match=r"--sample-rate.*--seconds"):
        crossband.audit(Pitch(), tmp_path / "cd")
    stated = {"sample_rate": 8000, "seconds": 0.5}
    assert crossband.audit(Pitch(), tmp_path / "cd", **stated, **ALONE).clean_accuracy == 1


class ChannelsLast(nn.Module):
    def forward(self, x):
        return robust(x.permute(0, 3, 1, 2)).softmax(1)


@pytest.mark.parametrize(("suffix", "verdict"), [(".onnx", "inconclusive"), (".pt2", "pass")])
def test_an_exported_model_with_a_fixed_batch_is_audited_and_attacked(tmp_path, suffix, verdict):
    path, example = tmp_path / f"model{suffix}", (rand(3, 16, 16, 3),)
    if suffix == ".onnx":
        torch.onnx.export(ChannelsLast().eval(), example, path, verbose=False)
    else:
        torch.export.save(torch.export.export(ChannelsLast(), example), path)
    data = write_data(tmp_path / "data", 10)
    report = crossband.audit(str(path), data, min_robust_accuracy=0.5, **ALONE)
    assert (report.verdict, report.clean_accuracy) == (verdict, 1)
    options = {"method": "mi", "epsilon": 0.9, "progress": False}
    (result,) = crossband.attack(COFFEE, surrogates=Robust(), victims=str(path), **options).results
    assert result.models[str(path)].status == "fooled"


SMALL = {
    "hidden_size": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "intermediate_size": 8,
}
WHISPER = {"d_model": 12, "encoder_layers": 1, "encoder_ffn_dim": 8, "max_source_positions": 100}
HUGGING_FACE = {
    "ViT": (
        lambda t: t.ViTForImageClassification(t.ViTConfig(image_size=32, **SMALL)),
        lambda t: t.ViTImageProcessor(size={"height": 32, "width": 32}),
    ),
    "ResNet": (
        lambda t: t.ResNetForImageClassification(t.ResNetConfig(depths=[1], hidden_sizes=[8])),
        lambda t: t.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.875),
    ),
    "AST": (
        lambda t: t.ASTForAudioClassification(t.ASTConfig(max_length=128, **SMALL)),
        lambda t: t.ASTFeatureExtractor(max_length=128),
    ),
    "Whisper": (
        lambda t: t.WhisperForAudioClassification(t.WhisperConfig(**WHISPER)),
        lambda t: t.WhisperFeatureExtractor(chunk_length=2),
    ),
    "wav2vec 2.0": (
        lambda t: t.Wav2Vec2ForSequenceClassification(t.Wav2Vec2Config(conv_dim=[8] * 7, **SMALL)),
        lambda t: t.Wav2Vec2FeatureExtractor(),
    ),
    "an unknown front end": (
        lambda t: t.Wav2Vec2BertForSequenceClassification(t.Wav2Vec2BertConfig(**SMALL)),
        lambda t: t.SeamlessM4TFeatureExtractor(),
    ),
}


@pytest.mark.parametrize("name", HUGGING_FACE)
def test_a_hugging_face_model_gives_its_own_pipelines_output(tmp_path, name):
    network, front = (
        seeded(0, lambda make=make: make(transformers)) for make in HUGGING_FACE[name]
    )
    network.eval().save_pretrained(tmp_path)
    front.save_pretrained(tmp_path)
    sees = name in ("ViT", "ResNet")
    model = models.load(f"hf:{tmp_path}", IMAGE if sees else AUDIO, CPU)
    x = stack([model.format.read(COFFEE if sees else DOG)])
    if sees:
        original = front(Image.open(COFFEE), return_tensors="pt")
    else:
        original = front(x[0].numpy(), sampling_rate=16_000, return_tensors="pt")
    expected = network(**original).logits
    assert (model.logits(x) - expected).norm() < (0.02 if sees else 1e-3) * expected.norm()
    assert passes_gradient(model.forward, x) == (name != "an unknown front end")


def needs_a_gpu(x):
    raise RuntimeError("Found no NVIDIA driver on your system")


@pytest.mark.parametrize(
    ("model", "options", "cause", "blames_the_size"),
    [
        (needs_a_gpu, {}, "no NVIDIA driver", False),
        (lambda x: x.logits, {}, "no attribute 'logits'", False),
        (lambda x: "bright", {}, "no tensor of logits", False),
        (nn.Sequential(nn.Flatten(), nn.Linear(75, 2)), {}, "cannot be multiplied", True),
        (nn.Sequential(nn.Flatten(), nn.Linear(75, 2)), {"size": 6}, "cannot be multiplied", False),
        (robust, {"seconds": 2}, "the files are images", False),
    ],
)
def test_a_refusal_names_the_true_cause(tmp_path, model, options, cause, blames_the_size):
    with pytest.raises(InputError, match=cause) as caught:
        crossband.audit(model, write_data(tmp_path, 2), **ALONE, **options)
    assert ("--size" in str(caught.value)) == blames_the_size


def test_numbered_folders_are_taken_in_the_order_that_the_model_was_trained_in(tmp_path):
    for number in range(12):
        (tmp_path / str(number)).mkdir()
        Image.new("RGB", (4, 4), (20 * number + 10,) * 3).save(tmp_path / f"{number}/a.png")
    for order in (range(12), sorted(range(12), key=str)):
        centres = (20 * torch.tensor(order) + 10) / 255

        def model(x, centres=centres):
            return -1000 * (x.mean((1, 2, 3))[:, None] - centres).square()

        report = crossband.audit(model, tmp_path, **ALONE | {"epsilon": 0})
        assert report.clean_accuracy == 1
        assert all(example.file.startswith(f"{example.label}/") for example in report.examples)


def test_a_grey_model_is_audited_in_grey_with_transfer(tmp_path):
    def grey(x):
        return robust(x.view(len(x), 1, 16, 16))

    options = ALONE | {"surrogates": image_net(), "norm": "l2", "epsilon": 1}
    report = crossband.audit(grey, write_data(tmp_path, 4), **options)
    assert (report.settings.input, report.robust_accuracy) == ("16×16 grey images", 1)
    assert [row.n for row in report.outsider] == [4, 4]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("gone.onnx", "no such file"),
        ("gone.py:build", "no such file"),
        (f"{__file__}", "name the function"),
        (f"{__file__}:build", "has no attribute 'build'"),
        ("timm:resnet17", "resnet17"),
        (str(DOG), "not an .onnx"),
        ("res18f", "no image model"),
    ],
)
def test_a_bad_spec_gets_one_line(tmp_path, spec, cause):
    with pytest.raises(InputError, match=cause) as caught:
        crossband.audit(spec, write_data(tmp_path, 2))
    assert "\n" not in str(caught.value)


def test_the_manuals_three_walks_work(tmp_path, monkeypatch, fetch):
    fetch("resnet18", "resnet50")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos" / "espresso").mkdir(parents=True)
    Image.open(COFFEE).save(tmp_path / "photos" / "espresso" / "cup.png")
    write_wav(tmp_path / "clips" / "a.wav", tone(16_000), 16_000)
    (tmp_path / "clips" / "labels.csv").write_text("file,label\na.wav,hum\n")
    manual = (Path(__file__).parents[2] / "docs" / "audit.md").read_text("utf-8")
    walks = manual[manual.index("## Three walks") : manual.index("## The model")]
    walks = walks.replace("resnet50", "resnet18")  # which is quicker
    statuses = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", walks, re.S):
        if language == "python" and block.startswith("# "):
            Path(block.split()[1]).write_text(block)
        elif language == "python":
            exec(block, {})
        else:
            statuses.append(main(shlex.split(block.replace("\\\n", ""))[1:]))
    assert len(statuses) == 3 and 2 not in statuses
    first, second, _ = (Audit.load(path) for path in sorted(tmp_path.glob("audit-*")))
    assert first.clean_accuracy == second.clean_accuracy == 1


def test_among_clips_and_pictures_a_catalogue_model_gets_its_own(tmp_path):
    shutil.copy(DOG, write_data(tmp_path / "mixed", 4) / "bright")
    for path in list(tmp_path.glob("*/*/*")):
        path.rename(tmp_path / path.name)
    report = crossband.audit("res18f", tmp_path, **ALONE | {"epsilon": 0})
    assert ([example.file for example in report.examples], len(report.skipped)) == ([DOG.name], 4)
