"""Long work on a worker thread, with its updates streamed to one visitor's page."""

from __future__ import annotations

import queue
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

Updates = dict[Any, Any]
"""Components and their new values."""
Emit = Callable[[Updates], None]

_workers = ThreadPoolExecutor(8, "crossband")


class StoppedError(Exception):
    """Raised inside the work, to unwind it."""


@dataclass
class Ticket:
    """One piece of work's right to draw on the page."""

    subject: Hashable  # the input and models that it shows
    stopped: bool = False
    replaced: bool = False

    def check(self) -> None:
        if self.stopped or self.replaced:
            raise StoppedError


@dataclass
class Visitor:
    """Only a visitor's latest work draws, so a slow old result cannot cover a new one."""

    ticket: Ticket | None = None

    def begin(self, subject: Hashable) -> Ticket:
        if self.ticket:
            self.ticket.replaced = True
        self.ticket = Ticket(subject)
        return self.ticket

    def stop(self) -> None:
        if self.ticket:
            self.ticket.stopped = True


def stream(work: Callable[[Emit], None], ticket: Ticket) -> Iterator[Updates]:
    """Runs `work` and yields what it emits. Updates that pile up are merged: the page never lags.

    Gradio resumes a generator on any thread, so torch's per-thread state stays on the worker.
    """
    pending: queue.SimpleQueue[Updates | None] = queue.SimpleQueue()
    future = _workers.submit(work, pending.put)
    future.add_done_callback(lambda _: pending.put(None))
    try:
        while (updates := pending.get()) is not None:
            while not pending.empty():
                if (later := pending.get()) is None:
                    pending.put(None)
                    break
                updates |= later
            if not ticket.replaced:
                yield updates
        if not isinstance(future.exception(), StoppedError):
            future.result()
    finally:  # also reached when the visitor closes the tab
        ticket.stopped = True


class Pace:
    """Keeps a display from slowing the attack: it gets at most `share` of the time."""

    def __init__(self, share: float, interval: float = 0.0, delay: float = 0.0) -> None:
        self._rest, self._interval = 1 / share - 1, interval
        self._next = time.monotonic() + delay

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def turn(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        ended = time.monotonic()
        self._next = ended + max(self._interval, self._rest * (ended - began))
