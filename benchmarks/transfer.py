"""What the transfer benchmarks share: attacking labelled files, and tables of success rates."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from attack_core.gradient import rows_per_pass
from crossband.media import Kind
from crossband.panel import Panel
from crossband.run import Run
from crossband.settings import Settings

Record = dict[str, Any]


def attack_all(settings: Settings, labels: dict[Path, int], journal: Path) -> list[Record]:
    """Each file's result with the default models, from the journal where it is already there."""
    key = settings.as_dict()
    lines = journal.read_text().splitlines() if journal.exists() else []
    done = {r["input"]: r for r in map(json.loads, lines) if r["settings"] == key}
    if todo := [path for path in labels if str(path) not in done]:
        panel, kind = Panel.load(settings), settings.kind
        size = rows_per_pass(settings.device, math.prod(kind.shape))
        for first in tqdm(range(0, len(todo), size), settings.method):
            paths = todo[first : first + size]
            samples = [kind.read(path, None) for path in paths]
            results = Run(settings, panel, samples, [labels[path] for path in paths]).finish()
            records = [{"settings": key, **result.as_dict()} for result in results]
            with journal.open("a") as file:
                file.write("".join(json.dumps(record) + "\n" for record in records))
            done |= {record["input"]: record for record in records}
    return [done[str(path)] for path in labels]


def attack_from_arguments(
    about: str | None, kind: Kind, methods: str, labels_in: Callable[[Path], dict[Path, int]]
) -> dict[str, list[Record]]:
    """Each method's results on the folder that the command line names."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--journal", type=Path, required=True)
    parser.add_argument("--methods", default=methods)
    args = parser.parse_args()
    labels = labels_in(args.folder)
    return {
        method: attack_all(Settings.of(kind, method), labels, args.journal)
        for method in args.methods.split(",")
    }


def rate(hits: list[bool]) -> str:
    """A percentage with its 95% Wilson interval."""
    n, z = len(hits), 1.96
    p = sum(hits) / n
    centre = (p + z * z / (2 * n)) / (1 + z * z / n)
    half = z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n)) / (1 + z * z / n)
    return f"{100 * p:.1f} ({100 * abs(centre - half):.0f}–{100 * (centre + half):.0f})"


def print_rates(runs: dict[str, list[Record]]) -> None:
    first = next(iter(runs.values()))
    names = list(first[0]["models"])

    def row(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|")

    def fooled(records: list[Record], name: str, field: str) -> str:
        statuses = [record["models"][name][field] for record in records]
        return rate([status == "fooled" for status in statuses if status != "already wrong"])

    def wrong(records: list[Record], name: str, field: str) -> str:
        return rate([record["models"][name][field] != record["label"] for record in records])

    for title, cell, noise, attack in (
        ("Fooled, % of the inputs that the model got right", fooled, "noise_status", "status"),
        (f"Misclassified, % of all {len(first)} inputs", wrong, "noise", "after"),
    ):
        print(f"\n{title} (95% interval)\n")
        row("Attack", "Gradients", *names)
        row(*["---"] * (len(names) + 2))
        row("noise", 0, *(cell(first, name, noise) for name in names))
        for method, records in runs.items():
            row(method, records[0]["gradients"], *(cell(records, name, attack) for name in names))
    row("none", 0, *(wrong(first, name, "before") for name in names))
