"""Labelled data on disk: the papers' sets as published, or a folder of clips per class."""

import csv
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from crossband.base.errors import InputError
from crossband.media import audio_files
from crossband.media.datasets import layout
from crossband.storage import files, listing

type Labelled = dict[Path, int]
# ESC-50's names for the ESC-10 classes, and ESC-10's own.
_ESC50_NAMES = {
    "crying_baby": "baby_cry",
    "dog": "dog_bark",
    "crackling_fire": "fire_crackling",
    "sneezing": "person_sneeze",
    **{n: n for n in ("chainsaw", "clock_tick", "helicopter", "rain", "rooster", "sea_waves")},
}
_ESC10_CLASSES = sorted(_ESC50_NAMES.values())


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

    def recording(self, path: Path) -> str:
        """What a clip was cut from. Clips of one recording are not independent."""
        field = {"UrbanSound8K": 0, "ESC-10": 1}.get(self.name)
        return path.stem if field is None else path.stem.split("-")[field]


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


def _esc10(labels: Labelled, folds: dict[Path, int]) -> Dataset:
    credit = "Piczak 2015, who labelled it; recordings from Freesound"
    licence = "CC BY 3.0, the licence of the data: commercial use is allowed"
    return Dataset("ESC-10", credit, licence, _ESC10_CLASSES, *_by_fold(labels, folds))


def _esc50(root: Path, table: Path) -> Dataset:
    """The ESC-10 subset of ESC-50."""
    labels, folds = {}, {}
    with table.open(encoding="utf-8-sig", newline="") as file:
        try:
            for row in csv.DictReader(file):
                if row["esc10"] == "True":
                    path = root / "audio" / row["filename"]
                    labels[path] = _ESC10_CLASSES.index(_ESC50_NAMES[row["category"]])
                    folds[path] = int(row["fold"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{table}: not the official ESC-50 table ({error})") from error
    if len(set(folds.values())) < 2:
        raise InputError(f"{table}: needs ESC-10 clips of at least two folds")
    return _esc10(labels, folds)


def _class_folders(root: Path) -> Dataset:
    found = listing.walk(root).files
    found = [path for path in found if files.named_like_media(path) or audio_files.is_audio(path)]
    places = layout.places(found, root)
    clips: dict[str, list[Path]] = {}
    for path, place in sorted(places.items(), key=lambda each: each[1].label or ""):
        if place.label not in (None, layout.NOISE):
            clips.setdefault(str(place.label), []).append(path)
    if len(clips) < 2 or min(map(len, clips.values())) < 2:
        raise InputError(
            f"{root}: expected metadata/UrbanSound8K.csv, or a folder per class with at least two "
            "classes of two clips"
        )
    labels = {path: label for label, paths in enumerate(clips.values()) for path in paths}
    folds = {path: int(m[1]) for path in labels if (m := re.match(r"(\d{1,2})-", path.name))}
    folds_of_class = [{folds.get(path) for path in paths} for paths in clips.values()]
    every = set(folds.values())
    by_split: defaultdict[str | None, Labelled] = defaultdict(dict)
    for path, label in labels.items():
        by_split[places[path].split][path] = label
    held_out = next((name for name in ("test", "validation") if name in by_split), None)
    if held_out and "train" in by_split:
        split = by_split["train"], by_split[held_out], "the train split", f"the {held_out} split"
    elif (
        len(folds) == len(labels)
        and 2 <= len(every) <= 10
        and all(f == every for f in folds_of_class)
    ):
        split = _by_fold(labels, folds)
    else:  # neighbours in name order often share a recording, so the cut is not random
        held = {path for paths in clips.values() for path in paths[len(paths) * 4 // 5 :]}
        train, test, *_ = _by_fold(labels, {path: int(path in held) for path in labels})
        split = train, test, "the first four fifths of each class by name", "the last fifth"
    # ESC-10's own folders are numbered ("001 - Dog bark").
    plain = [re.sub(r"^[\d\W]+", "", name).lower().replace(" ", "_") for name in clips]
    if sorted(plain) == _ESC10_CLASSES and len(folds) == len(labels) and len(every) > 1:
        ordered = {path: _ESC10_CLASSES.index(plain[label]) for path, label in labels.items()}
        return _esc10(ordered, folds)
    return Dataset(
        root.resolve().name, "a folder per class", "that of the data", list(clips), *split
    )


def imagenet_compatible(root: Path, column: str = "TrueLabel") -> Labelled:
    """The images of the NIPS 2017 competition in their table's order, with classes from 0."""
    tables = [root / name for name in ("images.csv", "dev_dataset.csv") if (root / name).exists()]
    if not tables:
        raise InputError(f"{root}: expected images.csv or dev_dataset.csv, beside images/")
    with tables[0].open(encoding="utf-8-sig", newline="") as file:
        try:
            return {
                root / "images" / f"{row['ImageId']}.png": int(row[column]) - 1
                for row in csv.DictReader(file)
            }
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{tables[0]}: not the competition's table ({error})") from error


def read(root: Path) -> Dataset:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    if (table := root / "metadata" / "UrbanSound8K.csv").exists():
        return _urbansound8k(root, table)
    if (table := root / "meta" / "esc50.csv").exists():
        return _esc50(root, table)
    return _class_folders(root)
