"""How long users wait, through the UI, the CLI and the API. The browser shares the machine.

`--tables` picks among aie-audio, crossband-audio, crossband-image, metassa-image and commands.
"""

import shutil
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import crossband
from benchmarks.measure import CLIPS, IMAGES, Memory, command, header, report, seconds
from crossband.base import progress
from crossband.base.numbers import listed
from crossband.lab.examples import OPENING, examples
from crossband.lab.speech import spoken_examples
from crossband.media import AUDIO, IMAGE, Medium
from crossband.methods import METHODS
from tests.browser import Tab, chromium, served

# Clicks Attack, and resolves to the seconds until each selector first matches, once all is drawn.
_STOPWATCH = """(page, [button, marks]) => new Promise(resolve => {
  const began = performance.now(), seconds = {};
  const observer = new MutationObserver(() => {
    for (const [mark, selector] of Object.entries(marks)) {
      if (page.querySelector(selector)) seconds[mark] ??= (performance.now() - began) / 1000;
    }
    if ("all plots" in seconds) resolve(seconds), observer.disconnect();
  });
  observer.observe(page, {childList: true, subtree: true, attributeFilter: ["class"]});
  button.click();
})"""
_CASES = {
    f"{method}-{medium.name}": (medium, method)
    for medium, methods in {AUDIO: ("aie", "crossband"), IMAGE: ("crossband", "metassa")}.items()
    for method in methods
}
_READING = 3  # seconds that a visitor spends on the clean predictions
_MARKS = {
    "first progress": ".message progress",
    "first live verdicts": '[data-column="Adversarial"] .bar',
    "the verdict": ".message.done",
}
_ALL_PLOTS = dict.fromkeys(("audio", "speech"), '.displays audio[aria-label="Perturbation"]')
_ALL_PLOTS["image"] = '[alt="High, after"]'


def _timed(attack: Callable[[], object]) -> dict[str, float]:
    ticks = []

    def tick(tasks: Sequence[progress.Task]) -> None:
        if tasks and tasks[-1].unit == "gradients":
            ticks.append(time.perf_counter())

    with progress.listening(tick):
        return {"`crossband.attack`": seconds(attack), "its steps alone": ticks[-1] - ticks[0]}


def _press(tab: Any, marks: dict[str, str]) -> dict[str, float]:
    """The seconds from the press to each mark that comes."""
    time.sleep(_READING)
    marks = marks | {"all plots": f".results:has(.message.done) {_ALL_PLOTS[tab.kind]}"}
    return tab.panel.evaluate(_STOPWATCH, [tab.button("Attack").element_handle(), marks])


def _against_python(tab: Any, medium: Medium, method: str) -> None:
    """Each example is attacked in Python and then in the app, so that both see the same load."""
    first, *others = examples(medium)[:4]
    attack = partial(crossband.attack, epsilon=OPENING[medium].get("epsilon"), progress=False)
    attack(first.path, method="fgsm")  # both warm up
    tab.go_to(medium.name)
    tab.choose("Method", "FGSM")
    tab.attack()
    tab.choose("Method", METHODS[method].title)
    for option in METHODS[method].options:
        tab.set(option.title, option.defaults[medium])
    alone, runs, what = [], [], f"{method} on {medium.name}"
    for example in others:
        alone.append(_timed(partial(attack, example.path, method=method, label=example.label)))
        tab.pick(example.title)
        runs.append(_press(tab, _MARKS))
    for mark in (*_MARKS, "all plots"):
        if times := [run[mark] for run in runs if mark in run]:
            report(f"UI: {what}, {mark}", *times)
    for part in alone[0]:
        report(f"Python: {what}, {part}", *(times := [own[part] for own in alone]))
        ratios = (run["the verdict"] / own for run, own in zip(runs, times, strict=True))
        report(f"UI: {what}, the verdict over {part}", *ratios, unit="×")


def ui(cases: Sequence[tuple[Medium, str]]) -> None:
    with chromium() as browser:
        began = time.perf_counter()
        with served() as (url, server):
            memory, tab = Memory(server.pid), Tab(browser, url, "audio")
            tab.says("Ready")
            report("UI: from `python app.py` to the first predictions", time.perf_counter() - began)
            if any(medium == IMAGE for medium, _ in cases):
                tab.go_to("image")
                report("UI: first image, loading five models", seconds(lambda: tab.says("Ready")))
            for case in cases:
                _against_python(tab, *case)
            report("UI: the server's peak memory", memory.peak, unit="GB")


def speech(clips: Sequence[Path]) -> None:
    """The examples and `clips`, in a server of its own for the sake of its memory."""
    marks = {
        "first changed transcript": '[data-column="Adversarial"] mark',
        "the verdict": ".message.done",
    }
    with chromium() as browser, served() as (url, server):
        memory, tab, runs = Memory(server.pid), Tab(browser, url, "speech"), []
        for source in [*(path.stem for path in reversed(list(spoken_examples()))), *clips]:
            tab.pick(source)
            runs.append(_press(tab, marks))
        for mark in (*marks, "all plots"):
            report(f"UI: speech, {mark}", *(run[mark] for run in runs if mark in run))
        report("UI: speech, the server's peak memory", memory.peak, unit="GB")


def cli_and_api() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        many = Path(scratch) / "clips"
        many.mkdir()
        for index in range(200):
            shutil.copy(CLIPS[index % len(CLIPS)], many / f"{index}.flac")
        for title, path, method in (
            ("AIE on one clip", CLIPS[0], "aie"),
            ("AIE on 200 clips", many, "aie"),
            ("Crossband on one image", IMAGES[0], "crossband"),
        ):
            words = ["attack", path, "--method", method, "--out", f"{scratch}/out", "--overwrite"]
            taken, peak = command(*words)
            report(f"CLI: {title}, from a cold start (peak {peak:.1f} GB)", taken)
    attack = partial(crossband.attack, progress=False)
    attack(CLIPS[0], steps=1)
    for method in ("aie", "crossband"):
        times = [seconds(partial(attack, clip, method=method)) for clip in CLIPS]
        report(f"API: {method} on one clip", *times)
    attack(IMAGES[0], method="mi", steps=1)
    report("API: crossband on one image", seconds(partial(attack, IMAGES[1], method="crossband")))


def main(arguments: Namespace) -> None:
    chosen = listed(arguments.tables or [*_CASES, "commands"])
    header("Measure", "Median (range)")
    if cases := [_CASES[name] for name in chosen if name in _CASES]:
        ui(cases)
    if "commands" in chosen:
        cli_and_api()
