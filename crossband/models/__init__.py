"""The catalogue of models, and loading one by name, file or module."""

from __future__ import annotations

import difflib
import threading
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import nn

from aie_core.architectures import ARCHITECTURES
from crossband.errors import InputError
from crossband.media import AUDIO, IMAGE, Kind
from crossband.models import checkpoint, hub
from crossband.models.classifier import Classifier
from crossband.paths import ASSETS

__all__ = ["MODELS", "Classifier", "Entry", "ModelSpec", "entry", "load"]

ModelSpec = str | Path | nn.Module
"""A catalogue name, a file written by `crossband train`, or a module from raw input to logits."""


@dataclass(frozen=True)
class Entry:
    title: str
    kind: Kind
    about: str
    weights: Path | str  # a shipped file, or a timm name on the hub


def _imagenet(title: str, timm_name: str, megabytes: int) -> Entry:
    return Entry(title, IMAGE, f"ImageNet, {megabytes} MB", timm_name)


MODELS = {
    **{
        name: Entry(
            a.title,
            AUDIO,
            f"{a.family} on the {'waveform' if a.domain == 'time' else 'Mel spectrogram'}",
            ASSETS / "models" / "urbansound8k" / f"{name}.safetensors",
        )
        for name, a in ARCHITECTURES.items()
    },
    "inception_v3": _imagenet("Inception-v3", "inception_v3.tv_in1k", 96),
    "resnet18": _imagenet("ResNet-18", "resnet18.a1_in1k", 47),
    "inception_v4": _imagenet("Inception-v4", "inception_v4.tf_in1k", 171),
    "inception_resnet_v2": _imagenet("Inception-ResNet-v2", "inception_resnet_v2.tf_in1k", 224),
    "resnet50": _imagenet("ResNet-50", "resnet50.a1_in1k", 102),
    "vit_b16": _imagenet("ViT-B/16", "vit_base_patch16_224.augreg2_in21k_ft_in1k", 346),
}

_loading: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def entry(name: str, kind: Kind) -> Entry:
    """The catalogue's entry, which must take input of this kind."""
    known = [n for n, e in MODELS.items() if e.kind is kind]
    if name not in known:
        near = difflib.get_close_matches(name.lower(), known, 2)
        advice = f"did you mean {' or '.join(near)}?" if near else f"choose from {', '.join(known)}"
        raise InputError(f"no {kind.name} model is called {name!r}: {advice}")
    return MODELS[name]


def _from_file(name: str, path: Path, device: torch.device) -> Classifier:
    module, classes = checkpoint.load(path)
    return Classifier(name, module, AUDIO, device, classes)


@cache
def _from_catalogue(name: str, device: torch.device) -> Classifier:
    weights = MODELS[name].weights
    if isinstance(weights, Path):
        return _from_file(name, weights, device)
    return Classifier(name, hub.load(weights), IMAGE, device, hub.imagenet_classes())


def is_catalogue_name(spec: ModelSpec) -> bool:
    return isinstance(spec, str) and not spec.endswith(".safetensors")


def load(spec: ModelSpec, kind: Kind, device: torch.device) -> Classifier:
    """The model, ready to use. Catalogue models load once and are shared."""
    if isinstance(spec, nn.Module):
        return Classifier(type(spec).__name__, spec, kind, device)
    if not isinstance(spec, str | Path):
        raise InputError(f"a model is a name, a path or a torch.nn.Module, not {type(spec)}")
    if is_catalogue_name(spec):
        entry(name := str(spec), kind)
        with _loading[name]:
            return _from_catalogue(name, device)
    if kind is not AUDIO:
        raise InputError(f"{spec}: files written by `crossband train` classify audio, not images")
    return _from_file(str(spec), Path(spec), device)
