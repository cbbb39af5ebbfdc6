"""A part of a page that queued work draws on. What it shows belongs to the input on screen."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any

import gradio as gr
from markupsafe import Markup

from crossband.base import progress
from crossband.base.progress import Task
from crossband.ui.parts import views
from crossband.ui.parts.picker import Picker
from crossband.ui.server import Server, explain, ticket_for
from crossband.ui.server.queues import Stopped, Ticket, WorkQueue
from crossband.ui.server.visitors import Memory, Visitor

type Updates = dict[Any, Any]
"""Components and their new values."""
type Values = Mapping[Any, Any]
"""Components and what the visitor has set them to."""
type Work = Callable[[Job], None]
type Plan = Callable[[Visitor, Values], Work | None]
"""Checks the values at once, and gives the work that waits its turn, if there is any."""

# Gradio's trackers run a timer on every output even when hidden, on the cores that attacks need.
QUIETLY: dict[str, Any] = {
    "show_progress": "hidden",
    "show_progress_on": [],
    "api_visibility": "private",
}
AT_ONCE: dict[str, Any] = QUIETLY | {"queue": False}
# Each update costs the browser a tenth of a second, which a local attack then lacks.
_FIRST_PROGRESS, _PROGRESS_SECONDS = 1.0, 2.5


@dataclass
class Job:
    """What the work, on its own thread, has of the visitor's page."""

    visitor: Visitor
    memory: Memory
    ticket: Ticket
    queue: WorkQueue
    wake: Callable[[], object]
    pending: SimpleQueue[Updates | Pane] = field(default_factory=SimpleQueue)

    def show(self, updates: Updates) -> None:
        self.pending.put(updates)
        self.wake()

    def clear(self, panes: Sequence[Pane]) -> None:
        """Empties them with the next `show`, and ends their work."""
        for pane in panes:
            self.pending.put(pane)

    def download(self, text: str, name: str, make: Callable[[], bytes]) -> Markup:
        return views.part("download", text, name, self.visitor.files.link(name, make))

    def take(self) -> Iterator[Updates | Pane]:
        while not self.pending.empty():
            yield self.pending.get()


async def _retire(memory: Memory) -> None:
    """Ends its work, and returns once no update of that can follow ours."""
    memory.abandon()
    if memory.drawing:
        with suppress(TimeoutError):
            await asyncio.wait_for(memory.drawing.wait(), 5)


class Pane:
    """Make it where its status line goes, and then `add` the components that it draws on.

    With a `picker`, a new input empties the pane and its `followers`, and ends their work.
    """

    def __init__(
        self,
        server: Server,
        picker: Picker | None = None,
        stop: gr.Button | None = None,
        **status: Any,
    ) -> None:
        self.server, self.picker, self._stop = server, picker, stop
        self.status = views.html(elem_classes="status-line", **status)
        self.blank: Updates = {self.status: ""}
        self.followers: list[Pane] = []
        self.also: list[Any] = []  # components that its work sets, and that are never emptied
        self.fields: dict[str, str] = {}  # the titles of options that an error may name
        if stop:
            stop.click(self._stop_work, **AT_ONCE)

    def add[C](self, component: C, blank: object = "") -> C:
        self.blank[component] = blank
        return component

    @property
    def _outputs(self) -> list[Any]:
        parts = [part for pane in (self, *self.followers) for part in pane.blank]
        return [*parts, *self.also, *([self._stop] if self._stop else [])]

    def on(
        self,
        triggers: Sequence[Any],
        inputs: Sequence[Any],
        work_queue: WorkQueue,
        plan: Plan,
        button: gr.Button | None = None,
        **options: Any,
    ) -> None:
        """Newer work takes over from older. `button` is out of action while this runs."""
        inputs = [*([self.picker.component] if self.picker else []), *inputs]

        async def respond(request: gr.Request, *given: Any) -> AsyncIterator[Updates]:
            visitor = self.server.visitors.get(str(request.session_hash))
            values = dict(zip(inputs, given, strict=True))
            events = self._events(visitor, values, plan, ticket_for(request), work_queue, button)
            async with aclosing(events):
                async for updates in events:
                    yield await asyncio.to_thread(_hosted, visitor, updates)
            yield {self.status: gr.skip()}  # Gradio sends the last one again, perhaps too late

        outputs = [*self._outputs, *([button] if button else [])]
        options = QUIETLY | {"concurrency_limit": None} | options
        listen = triggers[0] if len(triggers) == 1 else partial(gr.on, list(triggers))
        listen(respond, inputs, outputs, **options)

    def emptied_by(self, triggers: Sequence[Any]) -> None:
        """For a pane whose input is no picker's."""

        async def empty(request: gr.Request) -> Updates:
            visitor = self.server.visitors.get(str(request.session_hash))
            return _hosted(visitor, await _emptied(visitor, [self]))

        gr.on(list(triggers), empty, None, list(self.blank), concurrency_limit=None, **QUIETLY)

    async def _stop_work(self, request: gr.Request) -> None:
        if ticket := self.server.visitors.get(str(request.session_hash)).panes[self].ticket:
            ticket.stop()

    async def _events(
        self,
        visitor: Visitor,
        values: Values,
        plan: Plan,
        ticket: Ticket,
        work_queue: WorkQueue,
        button: gr.Button | None,
    ) -> AsyncGenerator[Updates]:
        serial = self.picker.serial(values) if self.picker else 0
        if stale := [p for p in (self, *self.followers) if visitor.panes[p].serial < serial]:
            yield await _emptied(visitor, stale, serial)
        if (memory := visitor.panes[self]).serial > serial:
            return  # a later input has overtaken this request
        try:
            work = plan(visitor, values)
        except Exception as error:
            yield {self.status: views.problem(explain(error, self.fields))}
            return
        if work is None:
            if not memory.ticket:
                yield {self.status: ""}
            return

        def controls(running: bool) -> Updates:
            states = {button: not running, self._stop: running}
            return {part: gr.update(interactive=state) for part, state in states.items() if part}

        earlier = Memory(ticket=memory.ticket, drawing=memory.drawing)
        memory.ticket, memory.drawing = ticket, (drawing := asyncio.Event())
        try:
            await _retire(earlier)
            last = {self.status: ""}
            try:
                ticket.check()
                stream = self._stream(visitor, memory, ticket, work_queue, work)
                async with aclosing(stream):
                    first = controls(True)
                    async for updates in stream:
                        yield first | updates
                        first = {}
            except Stopped as stopped:
                last = {self.status: "" if ticket.abandoned else views.message(str(stopped))}
            except (Exception, SystemExit) as error:
                last = {self.status: views.problem(explain(error, self.fields))}
            yield last | controls(False)
        finally:
            ticket.abandon()
            drawing.set()
            if memory.ticket is ticket:
                memory.ticket = None

    async def _stream(
        self, visitor: Visitor, memory: Memory, ticket: Ticket, work_queue: WorkQueue, work: Work
    ) -> AsyncGenerator[Updates]:
        """The place in the queue, and then what the work shows. What piles up is merged."""
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # the server is ending, and its loop has closed
                loop.call_soon_threadsafe(woken.set)

        job = Job(visitor, memory, ticket, work_queue, wake)
        work_queue.submit(ticket, lambda: self._perform(job, work))
        ticket.future.add_done_callback(lambda _: job.wake())
        shown = 0
        while not ticket.abandoned:
            done, updates = ticket.future.done(), dict[Any, Any]()
            woken.clear()
            for item in job.take():
                updates |= await _emptied(visitor, [item]) if isinstance(item, Pane) else item
            if (place := work_queue.place(ticket)) and (not shown or shown - place > shown / 5):
                updates[self.status] = views.waiting(shown := place)
            if updates and not ticket.abandoned:
                yield updates
            if done:
                if ticket.future.cancelled():
                    raise Stopped("Stopped")
                ticket.future.result()
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), 0.3)

    def _perform(self, job: Job, work: Work) -> None:
        due = time.monotonic() + _FIRST_PROGRESS

        def report(tasks: Sequence[Task]) -> None:
            nonlocal due
            if tasks and time.monotonic() >= due:
                due = time.monotonic() + _PROGRESS_SECONDS
                job.show({self.status: views.under_way(tasks)})

        if self._stop:  # other panes answer at once
            job.show({self.status: views.message("Working…", tone="busy")})
        with progress.listening(report):
            work(job)


async def _emptied(visitor: Visitor, panes: Sequence[Pane], serial: int = 0) -> Updates:
    old = [visitor.panes[pane] for pane in panes]
    for pane, memory in zip(panes, old, strict=True):
        memory.abandon()
        visitor.panes[pane] = Memory(max(serial, memory.serial), drawing=memory.drawing)
    for memory in old:
        await _retire(memory)
    return {part: value for pane in panes for part, value in pane.blank.items()}


def _hosted(visitor: Visitor, updates: Updates) -> Updates:
    """Media move out of the HTML. An update is copied, since Gradio consumes it."""

    def sent(part: object, value: Any) -> Any:
        if isinstance(part, gr.HTML) and isinstance(value, str):
            return visitor.files.host(part, str(value))
        return dict(value) if isinstance(value, dict) else value

    return {part: sent(part, value) for part, value in updates.items()}
