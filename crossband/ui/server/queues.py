"""Who computes when. Each kind of work has a bounded queue and workers of its own."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from attack_core.device import dismiss_helpers
from crossband.base import progress
from crossband.base.errors import InputError

_COURTESY_SECONDS, _TURN_SECONDS = 10, 0.3


class Stopped(BaseException):
    """Unwinds the work, past any `except Exception` in a library. Its text says why."""


@dataclass(eq=False)
class Ticket:
    """One request, from a visitor's page at a network address."""

    visitor: str = ""
    address: str = ""
    stopped: bool = False
    abandoned: bool = False  # no one awaits the result
    deadline: float = math.inf
    round: int = 0
    future: Future[None] = field(default_factory=Future)

    def abandon(self) -> None:
        self.abandoned = True
        self.stop()

    def stop(self) -> None:
        self.stopped = True
        self.future.cancel()  # which succeeds while it waits

    def wrap_up(self) -> None:
        """After a stop, lets the work put in order what it has, if anyone awaits it."""
        self.stopped, self.deadline = False, math.inf
        self.check()

    def check(self) -> None:
        if self.stopped or self.abandoned:
            raise Stopped("Stopped")
        if time.monotonic() > self.deadline:
            raise Stopped("Stopped at this server's time limit")


@dataclass(frozen=True)
class Limits:
    seconds: float = 600  # that one request may run
    room: int = 64  # requests in the queue
    per_address: int = 48  # a class often shares one
    per_visitor: int = 24


class WorkQueue:
    """Visitors take turns. The work pauses, for a while at a time, while `quicker` have any."""

    def __init__(self, workers: int, limits: Limits, quicker: Sequence[WorkQueue] = ()) -> None:
        self._workers, self._limits, self._quicker = workers, limits, quicker
        self._pool = ThreadPoolExecutor(workers, "work")
        self._tickets: list[Ticket] = []  # waiting or running, by round and then by arrival
        self._waiting: dict[Ticket, Callable[[], None]] = {}
        self._round = 0
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._tickets)

    @property
    def crowded(self) -> bool:
        return len(self) > self._workers

    def place(self, ticket: Ticket) -> int:
        """Its place among those that wait, from 1; or 0 once it has a worker."""
        with self._lock:
            line = [each for each in self._tickets if each in self._waiting]
            idle = self._workers - (len(self) - len(line))
        return max(0, line.index(ticket) + 1 - idle) if ticket in line else 0

    def submit(self, ticket: Ticket, work: Callable[[], None]) -> None:
        """`ticket.future` gets the outcome."""
        limits = self._limits
        with self._lock:
            own = [each.round for each in self._tickets if each.visitor == ticket.visitor]
            near = sum(each.address == ticket.address for each in self._tickets)
            if len(own) >= limits.per_visitor or near >= limits.per_address:
                raise InputError("you have your share of the queue: wait for a request to end")
            if len(self) >= limits.room:
                raise InputError("the queue is full: try again in a minute")
            ticket.round = max([self._round, *(round_ + 1 for round_ in own)])
            self._tickets = sorted([*self._tickets, ticket], key=lambda each: each.round)
            self._waiting[ticket] = work
        ticket.future.add_done_callback(lambda _: self._leave(ticket))
        self._pool.submit(self._serve_next)

    def close(self) -> None:
        for ticket in list(self._tickets):
            ticket.abandon()

    def _leave(self, ticket: Ticket) -> None:
        with self._lock:
            self._tickets.remove(ticket)
            self._waiting.pop(ticket, None)

    def _serve_next(self) -> None:
        with self._lock:
            if not (ticket := next((t for t in self._tickets if t in self._waiting), None)):
                return
            work, self._round = self._waiting.pop(ticket), max(self._round, ticket.round)
        if ticket.future.set_running_or_notify_cancel():
            try:
                self._perform(ticket, work)
            except (Exception, Stopped, SystemExit) as error:
                ticket.future.set_exception(error)
            else:
                ticket.future.set_result(None)
            dismiss_helpers()

    def _perform(self, ticket: Ticket, work: Callable[[], None]) -> None:
        resumed = time.monotonic()
        ticket.deadline = resumed + self._limits.seconds

        def give_way(_: object) -> None:
            nonlocal resumed
            if (now := time.monotonic()) > resumed + _TURN_SECONDS:  # so it cannot starve
                while any(self._quicker) and not ticket.stopped:
                    time.sleep(0.05)
                    if (resumed := time.monotonic()) > now + _COURTESY_SECONDS:
                        break
            ticket.check()

        with progress.listening(give_way):
            work()
