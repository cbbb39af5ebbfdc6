"""Labelled audio on disk: UrbanSound8K in its official layout, or a folder per class."""

from __future__ import annotations

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from crossband import files
from crossband.errors import InputError
from crossband.media import audio

Labelled = dict[Path, int]


@dataclass(frozen=True)
class Dataset:
    name: str
    credit: str
    licence: str
    classes: list[str]
    train: Labelled
    test: Labelled
    train_split: str
    test_split: str


def _by_fold(labels: Labelled, folds: dict[Path, int]) -> tuple[Labelled, Labelled, str, str]:
    """Holds out the last fold. Clips cut from one recording share a fold, so none leaks across."""
    *others, last = sorted(set(folds.values()))
    return (
        {path: label for path, label in labels.items() if folds[path] != last},
        {path: label for path, label in labels.items() if folds[path] == last},
        f"folds {', '.join(map(str, others))}",
        f"fold {last}",
    )


def _urbansound8k(root: Path, table: Path) -> Dataset:
    labels, folds, names = {}, {}, {}
    with table.open(encoding="utf-8-sig", newline="") as file:
        try:
            for row in csv.DictReader(file):
                path = root / "audio" / f"fold{row['fold']}" / row["slice_file_name"]
                names[int(row["classID"])] = row["class"]
                if path.exists():  # a copy may hold some of the folds only
                    labels[path], folds[path] = int(row["classID"]), int(row["fold"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{table}: not the official UrbanSound8K table ({error})") from error
    if len(set(folds.values())) < 2:
        raise InputError(f"{root}: needs the audio of at least two folds, in audio/fold1 and so on")
    order = sorted(names)
    return Dataset(
        "UrbanSound8K",
        "Salamon, Jacoby and Bello 2014, who labelled it; recordings from Freesound",
        "CC BY-NC 3.0, the licence of the data: no commercial use",
        [names[index] for index in order],
        *_by_fold({path: order.index(label) for path, label in labels.items()}, folds),
    )


def _class_folders(root: Path) -> Dataset:
    clips: dict[str, list[Path]] = {}
    for path in files.walk(root):
        if path.parent != root and (files.named_like_media(path) or audio.is_audio(path)):
            clips.setdefault(path.relative_to(root).parts[0], []).append(path)
    if len(clips) < 2 or min(map(len, clips.values())) < 2:
        raise InputError(
            f"{root}: expected metadata/UrbanSound8K.csv, or a folder per class with at least two "
            "classes of two clips"
        )
    labels = {path: label for label, paths in enumerate(clips.values()) for path in paths}
    folds = {path: int(m[1]) for path in labels if (m := re.match(r"(\d{1,2})-", path.name))}
    folds_of_class = [{folds.get(path) for path in paths} for paths in clips.values()]
    every = set(folds.values())
    if (
        len(folds) == len(labels)
        and 2 <= len(every) <= 10
        and all(f == every for f in folds_of_class)
    ):
        split = _by_fold(labels, folds)
    else:  # neighbours in name order often share a recording, so the cut is not random
        held = {path for paths in clips.values() for path in paths[len(paths) * 4 // 5 :]}
        train, test, *_ = _by_fold(labels, {path: int(path in held) for path in labels})
        split = train, test, "the first four fifths of each class by name", "the last fifth"
    return Dataset(
        root.resolve().name, "a folder per class", "that of the data", list(clips), *split
    )


def read(root: Path) -> Dataset:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    table = root / "metadata" / "UrbanSound8K.csv"
    return _urbansound8k(root, table) if table.exists() else _class_folders(root)
