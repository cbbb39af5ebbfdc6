"""The catalogue of models, and loading one by name, file or module."""

from __future__ import annotations

import copy
import difflib
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

from aie_core.architectures import ARCHITECTURES
from crossband import defences
from crossband.errors import InputError
from crossband.media import AUDIO, IMAGE, Kind
from crossband.models import checkpoint, hub
from crossband.models.classifier import Classifier
from crossband.paths import ASSETS


@dataclass(frozen=True)
class Purified:
    """A victim behind a defence of your own, such as HGD or NRP.

    `purifier` maps one raw input, (1, ...) on the CPU, to what `model` then gets.
    """

    purifier: Callable[[Tensor], Tensor]
    model: ModelSpec

    def guard(self) -> defences.Guard:
        purifier = self.purifier
        if isinstance(purifier, nn.Module) and purifier.training:
            purifier = copy.deepcopy(purifier).eval()
        return lambda model, x: model(purifier(x.clone()))


ModelSpec = str | Path | nn.Module | Purified
"""A catalogue name, a file written by `crossband train`, or a module from raw input to logits.

A name or file may follow defences: `jpeg+resnet50`, `bits:6+lowpass+astf`.
"""


@dataclass(frozen=True)
class Entry:
    title: str
    kind: Kind
    about: str
    weights: Path | str  # a shipped file, or a timm name on the hub


def _imagenet(title: str, timm_name: str, megabytes: int) -> Entry:
    return Entry(title, IMAGE, f"ImageNet, {megabytes} MB", timm_name)


def _shipped(folder: str, prefix: str) -> dict[str, Entry]:
    views = {"time": "waveform", "frequency": "Mel spectrogram"}
    return {
        prefix + name: Entry(a.title, AUDIO, f"{a.family} on the {views[a.domain]}", path)
        for name, a in ARCHITECTURES.items()
        if (path := ASSETS / "models" / folder / f"{name}.safetensors").exists()
    }


AUDIO_SETS = {"UrbanSound8K": "", "ESC-10": "esc10-"}
"""Each data set that audio models ship for, and the prefix of their names."""

MODELS = {
    **_shipped("urbansound8k", AUDIO_SETS["UrbanSound8K"]),
    **_shipped("esc10", AUDIO_SETS["ESC-10"]),
    "inception_v3": _imagenet("Inception-v3", "inception_v3.tv_in1k", 96),
    "resnet18": _imagenet("ResNet-18", "resnet18.a1_in1k", 47),
    "inception_v4": _imagenet("Inception-v4", "inception_v4.tf_in1k", 171),
    "inception_resnet_v2": _imagenet("Inception-ResNet-v2", "inception_resnet_v2.tf_in1k", 224),
    "resnet50": _imagenet("ResNet-50", "resnet50.a1_in1k", 102),
    "resnet101": _imagenet("ResNet-v2-101", "resnetv2_101.a1h_in1k", 179),
    "inception_v3_adv": _imagenet("Inception-v3 adv", "inception_v3.tf_adv_in1k", 96),
    "inception_resnet_v2_ens": _imagenet(
        "Inception-ResNet-v2 ens", "inception_resnet_v2.tf_ens_adv_in1k", 224
    ),
    "vit_b16": _imagenet("ViT-B/16", "vit_base_patch16_224.augreg2_in21k_ft_in1k", 346),
    "levit": _imagenet("LeViT-256", "levit_256.fb_dist_in1k", 76),
    "convit": _imagenet("ConViT-B", "convit_base.fb_in1k", 346),
    "twins": _imagenet("Twins-PCPVT-B", "twins_pcpvt_base.in1k", 175),
    "pit": _imagenet("PiT-B", "pit_b_224.in1k", 295),
}


def set_prefix(specs: Sequence[ModelSpec]) -> str:
    """The prefix of the audio set that the named models, defended or not, belong to."""
    names = [spec.rpartition("+")[2] for spec in specs if isinstance(spec, str)]
    used = (p for p in AUDIO_SETS.values() for n in names if p and n in MODELS and n.startswith(p))
    return next(used, "")


_loading: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def check_name(name: str, kind: Kind) -> str:
    known = [n for n, e in MODELS.items() if e.kind is kind]
    if name not in known:
        near = difflib.get_close_matches(name.lower(), known, 2)
        advice = f"did you mean {' or '.join(near)}?" if near else f"choose from {', '.join(known)}"
        raise InputError(f"no {kind.name} model is called {name!r}: {advice}")
    return name


def _from_file(name: str, path: Path, device: torch.device, title: str | None = None) -> Classifier:
    module, classes = checkpoint.load(path)
    return Classifier(name, module, AUDIO, device, classes, title)


@cache
def _from_catalogue(name: str, device: torch.device) -> Classifier:
    weights, title = MODELS[name].weights, MODELS[name].title
    if isinstance(weights, Path):
        return _from_file(name, weights, device, title)
    return Classifier(name, hub.load(weights), IMAGE, device, hub.imagenet_classes(), title)


def loader(spec: ModelSpec, kind: Kind, device: torch.device) -> Callable[[], Classifier]:
    """Checks `spec` now and loads it later, so that a misspelt name waits for no download."""
    if isinstance(spec, nn.Module):
        return lambda: Classifier(type(spec).__name__, spec, kind, device)
    if isinstance(spec, Purified):
        inner = loader(spec.model, kind, device)
        return lambda: inner().defended("purified", "Purified", spec.guard())
    if not isinstance(spec, str | Path):
        raise InputError(f"a model is a name, a path or a torch.nn.Module, not {type(spec)}")
    name = str(spec)
    if (prefix := re.match(r"(\w+(?::[^+]*)?)\+(.+)", name)) and not Path(name).exists():
        (title, guard), inner = defences.guard(prefix[1], kind), loader(prefix[2], kind, device)
        return lambda: inner().defended(prefix[1], title, guard)
    if isinstance(spec, Path) or name.endswith(".safetensors"):
        if kind is not AUDIO:
            raise InputError(f"{name}: files written by `crossband train` classify audio only")
        return lambda: _from_file(name, Path(name), device)
    check_name(name, kind)

    def shared() -> Classifier:
        with _loading[name]:
            return _from_catalogue(name, device)

    return shared


def load(spec: ModelSpec, kind: Kind, device: torch.device) -> Classifier:
    """The model, ready to use. Catalogue models load once and are shared."""
    return loader(spec, kind, device)()
