"""Success rates of image attacks from Inception-v3 on the ImageNet-Compatible images.

    python -m benchmarks.transfer_images FOLDER --journal FILE

FOLDER holds `images.csv` and `images/`. Rows 101 to 200 are the reporting split. A run that is
interrupted goes on from its journal.
"""

from __future__ import annotations

import csv
from pathlib import Path

from benchmarks.transfer import attack_from_arguments, print_rates
from crossband.media import IMAGE


def reporting_split(folder: Path) -> dict[Path, int]:
    with (folder / "images.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))[100:200]
    return {folder / "images" / f"{r['ImageId']}.png": int(r["TrueLabel"]) - 1 for r in rows}


def main() -> None:
    print_rates(attack_from_arguments(__doc__, IMAGE, "metassa,mi", reporting_split))


if __name__ == "__main__":
    main()
