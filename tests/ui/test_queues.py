"""Queues, and what is kept for a visitor."""

import asyncio
import base64
import errno
import gc
import sys
import threading
import time
import weakref
from functools import partial
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from crossband import InputError
from crossband.base import progress
from crossband.ui.server import explain, visitors
from crossband.ui.server.files import HostedFiles
from crossband.ui.server.queues import Limits, Stopped, Ticket, WorkQueue
from crossband.ui.server.visitors import Visitors
from tests.browser import run_async


@pytest.fixture
def gate():
    yield (event := threading.Event())
    event.set()


def occupied(gate, limits):
    """A queue whose one worker is held until the gate opens."""
    queue, started = WorkQueue(1, limits), threading.Event()
    queue.submit(Ticket("first", "elsewhere"), lambda: (started.set(), gate.wait()))
    started.wait()
    return queue


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU OpenMP is slowed by idle threads")
def test_a_worker_keeps_none_of_torchs_threads_after_its_work(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    queue, ticket, helpers = WorkQueue(1, Limits()), Ticket(), set()

    def threads():
        return set(Path("/proc/self/task").iterdir())

    def work():
        before = threads()
        torch.ones(1_000_000).add_(1)
        helpers.update(threads() - before)

    queue.submit(ticket, work)
    ticket.future.result()
    deadline = time.monotonic() + 30
    while helpers & threads() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert helpers and not helpers & threads()


def test_a_queue_is_bounded_and_frees_the_place_of_work_that_is_dropped(gate):
    queue, tickets = occupied(gate, Limits(room=3)), [Ticket("a"), Ticket("b")]
    for ticket in tickets:
        queue.submit(ticket, print)
    assert list(map(queue.place, tickets)) == [1, 2]
    with pytest.raises(InputError, match="queue is full"):
        queue.submit(Ticket("c"), print)
    tickets[0].stop()
    assert queue.place(tickets[1]) == 1


@pytest.mark.parametrize("sessions", ["aaa", "abc"])
def test_one_visitor_cannot_fill_a_queue_from_one_page_or_from_many(gate, sessions):
    queue = occupied(gate, Limits(room=4, per_address=2, per_visitor=2))
    *admitted, refused = (Ticket(session, "10.0.0.1") for session in sessions)
    for ticket in admitted:
        queue.submit(ticket, print)
    with pytest.raises(InputError, match="your share"):
        queue.submit(refused, print)
    queue.submit(other := Ticket("z", "10.0.0.2"), print)
    assert queue.place(other)


@given(st.lists(st.sampled_from("abc"), max_size=12))
def test_visitors_take_turns(arrivals):
    gate, served, tickets = threading.Event(), [], list(map(Ticket, arrivals))
    queue = occupied(gate, Limits())
    for ticket in tickets:
        queue.submit(ticket, lambda name=ticket.visitor: served.append(name))
    gate.set()
    for ticket in tickets:
        ticket.future.result()
    turns = [served[:index].count(name) for index, name in enumerate(served)]
    assert sorted(served) == sorted(arrivals) and turns == sorted(turns)


def test_work_may_wrap_up_at_the_time_limit_unless_no_one_awaits_it():
    def work():
        try:
            while True:
                progress.check()
        except Stopped as stopped:
            ticket.abandoned = gone
            ticket.wrap_up()
            progress.check()
            kept.append(str(stopped))

    for gone in (False, True):
        kept = []
        WorkQueue(1, Limits(seconds=0.01)).submit(ticket := Ticket(), work)
        assert isinstance(ticket.future.exception(), Stopped) == gone
        assert kept == ["Stopped at this server's time limit"] * (not gone)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError(), "out of memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "out of memory"),
        (OSError(errno.ENOSPC, "No space left on device"), "disk is full"),
    ],
)
def test_a_failure_is_explained_and_the_next_request_works(error, words):
    def fail():
        raise error

    queue = WorkQueue(1, Limits())
    queue.submit(failed := Ticket(), fail)
    queue.submit(following := Ticket(), print)
    assert words in explain(failed.future.exception(), {})
    assert following.future.exception() is None


def test_a_visitor_expires_with_no_further_request(tmp_path):
    class Result: ...

    async def visit():
        present = Visitors(tmp_path, seconds=0.01)
        visitor = present.get("a")
        visitor.panes["page"].kept = Result()
        visitor.files.path(visitor.files.link("a.wav", bytes).split("/")[2])
        kept, _ = weakref.ref(visitor.panes["page"].kept), (visitor := None)
        assert any(tmp_path.iterdir())
        async with asyncio.timeout(60):
            while "a" in present:
                await asyncio.sleep(0.01)
        gc.collect()
        assert kept() is None and not any(tmp_path.iterdir())

    run_async(visit())


def test_the_longest_idle_visitor_makes_room(tmp_path):
    async def visit():
        present = Visitors(tmp_path)
        for session in "aba":
            present.get(session).panes["page"].bytes = visitors.MOST_BYTES * 0.6
        present.get("c")
        assert [session in present for session in "abc"] == [True, False, True]

    run_async(visit())


def test_media_leave_the_page_and_last_while_it_shows_them(tmp_path):
    def player(content):
        return f'<audio src="data:audio/wav;base64,{base64.b64encode(content).decode()}">'

    files = HostedFiles(tmp_path)
    shown = files.host("part", player(big := bytes(1_000_000)))
    token = shown.split("/")[2]
    assert len(shown) < 100 and files.path(token).read_bytes() == big
    assert files.host("part", player(big)) == shown
    files.host("part", player(b"other"))
    assert files.path(token) is None and not any(files.folder.iterdir())
