"""Long work on a worker thread, with its updates streamed to one visitor's page."""

from __future__ import annotations

import queue
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from crossband.errors import InputError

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
        if not (ticket.replaced and isinstance(future.exception(), StoppedError | InputError)):
            future.result()
    finally:  # also reached when the visitor closes the tab
        ticket.stopped = True
