"""A class of 30 presses Attack at once while two image attacks run; then 500 more requests.

The class uses the page's own event, with its plots. The clients share the machine.
`--tables` picks among class, long and memory.
"""

import tempfile
import time
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, repeat
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import soundfile
import soxr
from gradio_client import Client, handle_file

from benchmarks.measure import CLIPS, IMAGES, Memory, header, report
from crossband.base.numbers import listed
from tests.browser import served

CLASS, REQUESTS, LONG_SECONDS = 30, 500, 10


def _press_attack(client: Any, clip: Path, seed: int) -> float:
    """The seconds until the page has its verdict, with every setting as the page opens."""
    began, config = time.perf_counter(), client.config
    (event,) = (each for each in config["dependencies"] if each["api_name"] == "page_audio")
    parts = {part["id"]: part["props"] for part in config["components"]}
    values = [
        seed if parts[part].get("label") == "Seed" else parts[part].get("value")
        for part in event["inputs"][1:]
    ]
    source = {"serial": int(time.time() * 1000), "file": handle_file(clip)}
    job = client.submit(source, *values, api_name="/page_audio")
    job.result()
    if "Fooled" not in (shown := str(job.outputs())):
        raise RuntimeError(shown)
    return time.perf_counter() - began


def _long_clip(folder: str) -> Path:
    wave, rate = soundfile.read(CLIPS[0], always_2d=True)
    mono = np.resize(soxr.resample(wave[:, 0], rate, 44_100), LONG_SECONDS * 44_100)
    soundfile.write(path := Path(folder) / "long.wav", np.stack([mono, mono / 2], 1), 44_100)
    return path


def _class(pool: ThreadPoolExecutor, clients: Sequence[Any]) -> None:
    clients[-1].predict(handle_file(IMAGES[0]), "fgsm", api_name="/attack_image")
    slow = [
        client.submit(handle_file(image), api_name="/attack_image")
        for client, image in zip(clients[CLASS:], IMAGES[1:], strict=False)
    ]
    time.sleep(5)
    waits = list(pool.map(_press_attack, clients, cycle(CLIPS), range(CLASS)))
    report(f"Wait of each of {CLASS} clients, on the whole example clips", *waits)
    report("Image attacks still under way then", sum(not job.done() for job in slow), unit="")
    for job in slow:
        job.result()


def _long(pool: ThreadPoolExecutor, clients: Sequence[Any]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        waits = list(pool.map(_press_attack, clients, repeat(_long_clip(folder)), range(CLASS)))
    report(f"Wait on {LONG_SECONDS} s of stereo at 44.1 kHz, with no image attack", *waits)


def _requests(memory: Memory, pool: ThreadPoolExecutor, clients: Sequence[Any]) -> None:
    def ask(seed: int) -> float:
        clip, client = handle_file(CLIPS[seed % len(CLIPS)]), clients[seed % CLASS]
        client.predict(clip, steps=2, seed=seed, api_name="/attack_audio")
        return memory.samples[-1]

    after = list(pool.map(ask, range(REQUESTS)))
    report("Memory over requests 1–100", fmean(after[:100]), unit="GB")
    report(f"Memory over requests {REQUESTS - 99}–{REQUESTS}", fmean(after[-100:]), unit="GB")


def main(arguments: Namespace) -> None:
    header("Measure", "Median (range)")
    with served() as (url, server), ThreadPoolExecutor(CLASS) as pool:
        memory = Memory(server.pid)
        clients = [Client(url, verbose=False, download_files=False) for _ in range(CLASS + 2)]
        _press_attack(clients[0], CLIPS[0], 0)
        parts = {"class": _class, "long": _long, "memory": partial(_requests, memory)}
        for name in listed(arguments.tables or list(parts)):
            parts[name](pool, clients)  # type: ignore[operator]
        report("Peak memory", memory.peak, unit="GB")
        for client in clients:
            client.close()
