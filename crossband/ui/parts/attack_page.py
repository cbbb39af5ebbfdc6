"""What every attack page shares, whatever its models answer: the layout, and what happens when."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import gradio as gr

from crossband.attacking.run import BaseRun
from crossband.base import progress
from crossband.base.errors import InputError
from crossband.media import IMAGE, Medium
from crossband.ui.parts import views
from crossband.ui.parts.pane import Job, Pane, Updates, Values, Work
from crossband.ui.parts.picker import Choice, Picker
from crossband.ui.server import Server
from crossband.ui.server.queues import Stopped
from crossband.ui.server.visitors import Visitor

type Download = tuple[str, Callable[[], bytes]]
"""A file's name, and what makes its content if the visitor asks for it."""


class Look(NamedTuple):
    shown: Updates  # the input and what the models make of it: all but `keepsakes`
    score_noise: Callable[[], object]  # the models remember their answers for the attack


class Order(Protocol):
    """What a visitor asks for."""

    @property
    def subject(self) -> Hashable:
        """All that the clean predictions depend on."""


class Form[O: Order](Protocol):
    inputs: list[Any]
    changes: list[Any]  # the events after which the subject may be another
    of_input: list[Any]  # the boxes that describe one input, and are emptied for the next

    def build_budget(self) -> None:
        """What stands between the input and the Attack button."""

    def build_settings(self) -> None: ...

    def read(self, path: Path, values: Values) -> O: ...


class AttackPage[O: Order](ABC):
    """A subclass draws on `preview`, `outcome`, `table`, `displays` and `keepsakes`."""

    name: str  # the id of its tab
    title: str
    noun: str
    medium: Medium
    slow = False  # whether it queues with the pictures, so that no sound waits behind it

    @abstractmethod
    def look(self, job: Job, order: O) -> Look: ...

    @abstractmethod
    def attack(self, job: Job, order: O) -> None:
        """Calls `carry_out` once it is sure to run, so that a bad setting costs no result."""

    @abstractmethod
    def build_experiments(self) -> None:
        """Each is a tab, with a pane from `follower`."""

    def build_shortcuts(self) -> None:  # noqa: B027
        """What stands between the outcome and the table."""

    def __init__(self, server: Server, form: Form[O], examples: Sequence[Choice]) -> None:
        self.server, self.form, name = server, form, self.name
        pace = IMAGE if self.slow else self.medium
        self.looks, self.attacks = server.looks[pace], server.attacks[pace]
        self._of_attack: list[Pane] = []
        with gr.Tab(self.title, elem_id=name) as self.tab, gr.Row(elem_classes="page"):
            with gr.Column(scale=4, min_width=300, elem_classes="side"):
                self.picker = Picker(name, self.noun, self.medium == IMAGE, examples)
                self.preview = views.html(elem_classes="preview")
                form.build_budget()
                self.go, stop = views.buttons("Attack")
                with gr.Column(elem_classes="settings"):
                    form.build_settings()
            with gr.Column(scale=9, min_width=300, elem_classes="results"):
                self.pane = pane = Pane(server, self.picker, stop, elem_id=f"{name}-status")
                pane.add(self.preview)
                self.outcome = pane.add(views.html(elem_id=f"{name}-outcome"))
                self.build_shortcuts()
                self.table = pane.add(views.html(elem_id=f"{name}-table"))
                self.displays = pane.add(views.html(elem_classes="displays"))
                self.keepsakes = pane.add(views.html())
                with gr.Column(elem_classes="explorer"):
                    views.html(views.part("heading", "Explore further"))
                    with gr.Tabs():
                        self.build_experiments()
        emptied = f"() => {['' for _ in form.of_input]}"
        picked = self.picker.component.change(None, None, form.of_input, js=emptied)
        self.look_on([picked.then], trigger_mode="multiple")
        self.look_on([self.tab.select, *form.changes], trigger_mode="always_last")
        # The load benchmark presses the button by this name.
        self.attack_on([self.go.click], api_name=f"page_{name}", api_visibility="undocumented")

    def look_on(self, triggers: Sequence[Any], **options: Any) -> None:
        self.pane.on(triggers, self.form.inputs, self.looks, self._plan_look, **options)

    def attack_on(
        self, triggers: Sequence[Any], fixed: Values | None = None, **options: Any
    ) -> None:
        """`fixed` overrides what the visitor has set."""
        plan = partial(self._plan_attack, fixed or {})
        self.pane.on(triggers, self.form.inputs, self.attacks, plan, self.go, **options)

    def follower(self, stop: gr.Button | None = None, of_attack: bool = False) -> Pane:
        """A pane that is emptied with each new input, and if `of_attack` with each new attack."""
        self.pane.followers.append(pane := Pane(self.server, self.picker, stop))
        if of_attack:
            self._of_attack.append(pane)
        return pane

    def read(self, values: Values) -> O:
        return self.form.read(self.picker.path(values), values)

    def last_attack(self, visitor: Visitor) -> Any:
        """What `attack` left in `job.memory.kept`."""
        if (kept := visitor.panes[self.pane].kept) is None:
            raise InputError("this looks at an attack of the last hour: press Attack first")
        return kept

    def keep(self, job: Job, attack: object, size: int, file: Download, command: str) -> Updates:
        """Stores a finished `attack` of `size` bytes, and offers its file and its command."""
        job.ticket.check()
        job.memory.kept, job.memory.bytes = attack, size
        link = job.download(f"Download the adversarial {self.noun}", *file)
        return {self.keepsakes: link + (views.part("command", command) if command else "")}

    def carry_out(
        self, job: Job, run: BaseRun, steps: Callable[[], object], live: progress.Listener
    ) -> str:
        """Takes the run's `steps`, and says how it was cut short, if it was.

        If it took none, the page says so, and there is nothing more to show.
        """
        self._restart(job)
        stopped = ""
        try:
            with progress.listening(live):
                steps()
        except Stopped as stop:
            stopped = str(stop)
        job.ticket.wrap_up()
        if not run.notes:
            detail = "It had taken no whole step, so nothing has changed."
            job.show(job.memory.resting | {self.outcome: views.message(stopped, detail)})
        return (
            "" if run.finished else f"{stopped} after {len(run.notes)} of {run.total_steps} steps"
        )

    def _restart(self, job: Job) -> None:
        """Drops the last attack, and shows what `look` gave."""
        job.memory.kept, job.memory.bytes = None, 0
        job.clear(self._of_attack)
        job.show({self.keepsakes: ""} | job.memory.resting)

    def _plan_look(self, visitor: Visitor, values: Values) -> Work | None:
        order, memory = self.read(values), visitor.panes[self.pane]
        if order.subject == (memory.asked if memory.ticket else memory.drawn):
            return None
        memory.asked = order.subject
        return partial(self._look_ahead, order)

    def _plan_attack(self, fixed: Values, visitor: Visitor, values: Values) -> Work:
        order = self.read({**values, **fixed})
        memory = visitor.panes[self.pane]
        memory.asked, memory.name = order.subject, self.picker.name(values)
        return partial(self._attack, order)

    def _look(self, order: O, job: Job) -> Look | None:
        if job.memory.drawn == order.subject:
            return None
        look = self.look(job, order)
        job.ticket.check()
        if job.memory.drawn is not None:  # the same input, seen by other models or otherwise
            job.clear(self.pane.followers)
        job.memory.drawn, job.memory.resting = order.subject, look.shown
        self._restart(job)
        return look

    def _look_ahead(self, order: O, job: Job) -> None:
        """While the visitor reads, an idle server does what it can of the attack's work."""
        if (look := self._look(order, job)) and not (len(self.attacks) or job.queue.crowded):
            job.show({self.pane.status: ""})
            with suppress(InputError):  # a budget that cannot be used is for the attack to refuse
                look.score_noise()

    def _attack(self, order: O, job: Job) -> None:
        self._look(order, job)
        self.attack(job, order)
