"""How long users wait, through the UI, the CLI and the API. The browser shares the machine.

`--tables` picks among aie-audio, crossband-audio, crossband-image, metassa-image and commands.
"""

import shutil
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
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
_ALL_PLOTS = {AUDIO: '.displays audio[aria-label="Perturbation"]', IMAGE: '[alt="High, after"]'}


def _timed(attack: Callable[[], object]) -> dict[str, float]:
    ticks = []

    def tick(tasks: Sequence[progress.Task]) -> None:
        if tasks and tasks[-1].unit == "gradients":
            ticks.append(time.perf_counter())

    with progress.listening(tick):
        return {"`crossband.attack`": seconds(attack), "its steps alone": ticks[-1] - ticks[0]}


def _bare(medium: Medium, method: str) -> list[dict[str, float]]:
    """The seconds on each example, with the models warm."""
    epsilon, (first, *others) = OPENING[medium].get("epsilon"), examples(medium)[:4]
    attack = partial(crossband.attack, epsilon=epsilon, progress=False)
    attack(first.path, method="mi", steps=1)
    return [_timed(partial(attack, e.path, method=method, label=e.label)) for e in others]


def _in_app(tab: Any, medium: Medium, method: str) -> Iterator[dict[str, float]]:
    """For the same examples, the seconds from the press to each mark that comes."""
    tab.choose("Method", METHODS[method].title)
    for option in METHODS[method].options:
        tab.set(option.title, option.defaults[medium])
    marks = _MARKS | {"all plots": f".results:has(.message.done) {_ALL_PLOTS[medium]}"}
    for example in examples(medium)[1:4]:
        tab.pick(example.title)
        time.sleep(_READING)
        yield tab.panel.evaluate(_STOPWATCH, [tab.button("Attack").element_handle(), marks])


def ui(cases: Sequence[tuple[Medium, str]]) -> None:
    bare = {case: _bare(*case) for case in cases}  # before the app and the browser start
    with chromium() as browser:
        began = time.perf_counter()
        with served() as (url, server):
            memory, tab = Memory(server.pid), Tab(browser, url, "audio")
            tab.says("Ready")
            report("UI: from `python app.py` to the first predictions", time.perf_counter() - began)
            tab.go_to("image")
            report("UI: first image, loading five models", seconds(lambda: tab.says("Ready")))
            for (medium, method), alone in bare.items():
                tab.go_to(medium.name)
                tab.choose("Method", "FGSM")
                tab.attack()  # the same warming up
                runs, what = list(_in_app(tab, medium, method)), f"{method} on {medium.name}"
                for mark in (*_MARKS, "all plots"):
                    if times := [run[mark] for run in runs if mark in run]:
                        report(f"UI: {what}, {mark}", *times)
                for part in alone[0]:
                    report(f"Python: {what}, {part}", *(times := [own[part] for own in alone]))
                    ratios = (run["the verdict"] / t for run, t in zip(runs, times, strict=True))
                    report(f"UI: {what}, the verdict over {part}", *ratios, unit="×")
            report("UI: the server's peak memory", memory.peak, unit="GB")


def speech() -> None:
    """In a server of its own, for its memory. The page has loaded the models by the first press."""
    marks = {
        "first changed transcript": '[data-column="Adversarial"] mark',
        "the verdict": ".message.done",
        "all plots": f".results:has(.message.done) {_ALL_PLOTS[AUDIO]}",
    }
    with chromium() as browser, served() as (url, server):
        memory, tab, runs = Memory(server.pid), Tab(browser, url, "speech"), []
        for path in reversed(list(spoken_examples())):
            tab.pick(path.stem)
            time.sleep(_READING)
            runs.append(
                tab.panel.evaluate(_STOPWATCH, [tab.button("Attack").element_handle(), marks])
            )
        for mark in marks:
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
