"""Success rates of image attacks from Inception-v3 on the ImageNet-Compatible images.

    python -m benchmarks.transfer_images FOLDER --journal FILE

FOLDER holds `images.csv` and `images/`. Rows 101 to 200 are the reporting split. A run that is
interrupted goes on from its journal.
"""

from __future__ import annotations

import argparse
import csv
from pathlib import Path

from benchmarks.transfer import attack_all, print_rates
from crossband.media import IMAGE
from crossband.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--journal", type=Path, required=True)
    parser.add_argument("--methods", default="metassa,mi")
    args = parser.parse_args()
    with (args.folder / "images.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))[100:200]
    labels = {args.folder / "images" / f"{r['ImageId']}.png": int(r["TrueLabel"]) - 1 for r in rows}
    runs = {
        method: attack_all(Settings.of(IMAGE, method), labels, args.journal)
        for method in args.methods.split(",")
    }
    print_rates(runs)


if __name__ == "__main__":
    main()
