"""How long users wait, through the UI, the CLI and the API, and what the fast path gains.

    python -m benchmarks.speed

Run it from a checkout on an idle machine, with Chromium installed and the image models downloaded.
UI times are taken in the browser, which shares the machine.
"""

from __future__ import annotations

import math
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch
from torch.nn import functional as F

import crossband
from attack_core.ball import Ball
from attack_core.fast import best_device, has_fast_bfloat16
from attack_core.gradient import gradient_of, rows_per_pass
from attack_core.noise import Noise
from attack_core.problem import Goal, Problem
from crossband import models
from crossband.media import IMAGE
from crossband.models import MODELS, hub
from crossband.paths import ASSETS
from tests.browser import Tab, chromium, served

CLIPS = sorted((ASSETS / "examples" / "audio").iterdir())
IMAGES = sorted((ASSETS / "examples" / "images").iterdir())

# Clicks Attack, and resolves to the seconds until each selector first matches.
_STOPWATCH = """([button, selectors]) => new Promise(resolve => {
  const began = performance.now(), seconds = selectors.map(() => null);
  new MutationObserver(() => {
    selectors.forEach((selector, i) => {
      if (document.querySelector(selector)) seconds[i] ??= (performance.now() - began) / 1000;
    });
    if (!seconds.includes(null)) resolve(seconds);
  }).observe(document.body, {childList: true, subtree: true});
  button.click();
})"""


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def report(what: str, *values: float, unit: str = "s") -> None:
    spread = f" ({min(values):.2f}–{max(values):.2f}, n = {len(values)})" * (len(values) > 1)
    print(f"| {what} | {statistics.median(values):.2f} {unit}{spread} |", flush=True)


def _attack(tab: Any, path: Path, *selectors: str) -> list[float]:
    tab.upload(path)
    tab.says("Ready")
    time.sleep(1)  # a visitor reads the predictions
    times = tab.page.evaluate(_STOPWATCH, [tab.button("Attack").element_handle(), selectors])
    tab.page.close()
    return times


def ui() -> None:
    with chromium() as browser:
        began = time.perf_counter()
        with served() as (url, server):
            resident = []

            def watch_memory() -> None:
                while server.poll() is None:
                    resident.append(psutil.Process(server.pid).memory_info().rss)
                    time.sleep(0.2)

            threading.Thread(target=watch_memory, daemon=True).start()
            first = Tab(browser, url, "audio")
            report("UI: from `python app.py` to a usable page", time.perf_counter() - began)
            first.page.close()

            done = ".results:has(.message.done):has(.trace img)"
            times = [_attack(Tab(browser, url, "audio"), clip, done)[0] for clip in CLIPS * 2]
            report("UI: AIE with all plots", *times)

            tab = Tab(browser, url, "image")
            tab.upload(IMAGES[0])
            report("UI: first image, loading five models", seconds(lambda: tab.says("Ready")))
            tab.page.close()
            marks = {
                "first progress": ".message progress",
                "first picture": ".pictures figure:nth-child(3)",
                "first predictions": '[data-column="Adversarial"] .bar',
                "end": ".message.done",
            }
            for surrogate, paths in (("Inception-v3", IMAGES[1:3]), ("ResNet-18", IMAGES[3:])):
                runs = []
                for path in paths:
                    tab = Tab(browser, url, "image")
                    tab.tick("Surrogates", surrogate)
                    tab.tick("Surrogates", "Inception-v3", surrogate == "Inception-v3")
                    runs.append(_attack(tab, path, *marks.values()))
                for mark, values in zip(marks, zip(*runs, strict=True), strict=True):
                    report(f"UI: MetaSSA from {surrogate}, {mark}", *values)
            report("UI: the server's peak memory", max(resident) / 1e9, unit="GB")


def cli_and_api() -> None:
    for title, path in (("AIE", CLIPS[0]), ("MetaSSA", IMAGES[0])):
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", "crossband", "attack", str(path), "--out", out]
            run = partial(subprocess.run, command, check=True, capture_output=True)
            report(f"CLI: {title} on one file, from a cold start", seconds(run))
    attack = partial(crossband.attack, progress=False)
    attack(CLIPS[0], steps=1)
    report("API: AIE on one clip", *(seconds(partial(attack, clip)) for clip in CLIPS))
    attack(IMAGES[0], method="mi", steps=1)
    report("API: MetaSSA on one image", seconds(partial(attack, IMAGES[1])))


def gradient_cost(name: str) -> None:
    """The fast path against `backward()` on the model as timm makes it, on one batch."""
    device = best_device()
    x = torch.rand(rows_per_pass(device, math.prod(IMAGE.shape)), *IMAGE.shape, device=device)
    labels = torch.zeros(len(x), dtype=torch.long, device=device)
    plain = hub.load(str(MODELS[name].weights)).to(device).eval()
    problem = Problem(Ball(x, 0.1, IMAGE.bounds), Goal(labels), Noise(x, 0))
    fast = gradient_of(problem, [models.load(name, IMAGE, device).surrogate])

    def slow() -> None:
        z = x.clone().requires_grad_()
        F.cross_entropy(plain(z), labels).backward()
        z.cpu()  # waits for the device

    pairs = [(seconds(slow), seconds(lambda: fast(x).cpu())) for _ in range(5)][1:]
    title = MODELS[name].title
    report(f"One {title} gradient", *(1000 * ours / len(x) for _, ours in pairs), unit="ms")
    report(f"{title}, against plain `backward()`", *(a / b for a, b in pairs), unit="× as fast")


def main() -> None:
    device = best_device()
    precision = "bfloat16" if has_fast_bfloat16(device) else "float32"
    print(f"{device}, {torch.get_num_threads()} threads, {precision}, torch {torch.__version__}\n")
    print("| Measure | Median (range) |\n| --- | --- |")
    ui()
    cli_and_api()
    gradient_cost("inception_v3")
    gradient_cost("resnet18")
    matrix = torch.rand(2048, 2048)
    rates = [2 * 2048**3 / 1e9 / seconds(lambda: matrix @ matrix) for _ in range(5)]
    report("The CPU's float32 matrix product", *rates, unit="GFLOP/s")


if __name__ == "__main__":
    main()
