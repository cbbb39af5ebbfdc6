"""What the audio and image pages share: the layout, the clean predictions and the live attack."""

from __future__ import annotations

import logging
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from crossband import files
from crossband.errors import InputError
from crossband.media import Kind, Levels, Sample
from crossband.panel import Panel
from crossband.paths import ASSETS
from crossband.results import Result
from crossband.run import Run, check_target, predicted_labels, stack
from crossband.settings import command
from crossband.ui import views
from crossband.ui.form import Form, Request
from crossband.ui.live import Emit, StoppedError, Ticket, Updates, Visitor, stream
from crossband.ui.watcher import Watcher

Work = Callable[[Request, Ticket, Path, Emit], None]
_GUIDE = (
    "The attack follows the surrogates' gradients. If the victims fall too, it has transferred."
)


class Page(ABC):
    kind: Kind
    title: str
    noun: str
    examples: str  # the folder in assets/examples
    first_picture: float  # seconds into an attack at which its pictures first appear

    @abstractmethod
    def build_source(self) -> Component: ...

    @abstractmethod
    def build_displays(self) -> list[Component]: ...

    @abstractmethod
    def classes(self) -> Sequence[str]:
        """The class names, as far as they are known without delaying the page."""

    @abstractmethod
    def draw_clean(self, clean: Levels) -> Updates: ...

    @abstractmethod
    def draw_attack(self, result: Result) -> Updates: ...

    def load(self, request: Request, emit: Emit) -> Panel:
        guard = f"{request.defence}+" if request.defence else ""
        return Panel.load(
            request.settings, request.surrogates, [guard + v for v in request.victims]
        )

    def __init__(self) -> None:
        self.empty = views.message(f"Pick an example, or bring your own {self.noun}", _GUIDE)
        name = self.kind.name
        with gr.Tab(self.title, elem_id=name) as self.tab:
            with gr.Row(elem_classes="page"):
                with gr.Column(scale=4, min_width=300, elem_classes="side"):
                    source = self.build_source()
                    paths = sorted((ASSETS / "examples" / self.examples).iterdir())
                    names = [views.words(path.stem) for path in paths]
                    gr.Examples(
                        [str(path) for path in paths],
                        source,
                        example_labels=names if isinstance(source, gr.Audio) else None,
                        api_visibility="undocumented",
                    )
                    with gr.Row():
                        self.go = gr.Button("Attack", variant="primary", scale=3, min_width=120)
                        self.stop = gr.Button("Stop", interactive=False, scale=1, min_width=80)
                    with gr.Column(elem_classes="settings"):
                        self.form = Form(self.kind, source, self.classes())
                with gr.Column(scale=9, min_width=300, elem_classes="results"):
                    self.status = gr.HTML(self.empty, elem_id=f"{name}-status")
                    self.table = gr.HTML(apply_default_css=False)
                    self.displays = self.build_displays()
                    self.download = gr.DownloadButton(
                        f"Download the adversarial {self.noun}", visible="hidden"
                    )
                    self.command = gr.Textbox(
                        label="Repeat this run in a terminal",
                        interactive=False,
                        visible="hidden",
                        buttons=["copy"],
                        lines=2,
                        elem_classes="command",
                    )
            self.visitor = gr.State(Visitor())
        inputs = [self.visitor, *self.form.components]
        outputs = [self.status, self.table, *self.displays, self.download, self.command]
        gr.on(
            self.form.changes,
            self.preview,
            inputs,
            outputs,
            show_progress="hidden",
            trigger_mode="always_last",
            concurrency_limit=2,
            api_visibility="undocumented",
        )
        self.go.click(
            self.attack,
            inputs,
            [*outputs, self.go, self.stop],
            show_progress="hidden",  # Gradio's animations take CPU time from a local attack
            concurrency_limit=2,
            api_name=f"attack_{name}",
        )
        self.stop.click(Visitor.stop, self.visitor, queue=False, api_visibility="undocumented")

    def _no_file(self) -> Updates:
        return {c: gr.update(value=None, visible="hidden") for c in (self.download, self.command)}

    def _cleared(self, status: str) -> Updates:
        blank = dict.fromkeys((self.table, *self.displays), "")
        return {**blank, **self._no_file(), self.status: status}

    def _respond(
        self, visitor: Visitor, values: Sequence[Any], work: Work, again: bool
    ) -> Iterator[Updates]:
        """Streams `work` on the form's request, and turns a failure into a message."""
        try:
            request = self.form.read(values)
            if not again and visitor.ticket and visitor.ticket.subject == request.subject:
                yield {self.status: gr.skip()}  # the page shows this already, perhaps under attack
                return
            ticket = visitor.begin(request.subject)
            with tempfile.TemporaryDirectory() as folder:  # Gradio copies what it serves
                yield from stream(partial(work, request, ticket, Path(folder)), ticket)
        except Exception as error:
            if not isinstance(error, InputError):
                logging.getLogger(__name__).exception("a request failed")
            cause = str(error) if isinstance(error, InputError) else "The server's log says why."
            visitor.begin(None)
            yield self._cleared(views.message("That did not work", cause, "error"))

    def preview(self, visitor: Visitor, *values: Any) -> Iterator[Updates]:
        """Every model's prediction on the clean input."""
        yield from self._respond(visitor, values, self._classify, again=False)

    def attack(self, visitor: Visitor, *values: Any) -> Iterator[Updates]:
        """Attack the input and score every model on the result."""
        yield from self._respond(visitor, values, self._attack, again=True)
        yield self._buttons(running=False)

    def _buttons(self, running: bool) -> Updates:
        return {
            self.go: gr.update(interactive=not running),
            self.stop: gr.update(interactive=running),
        }

    def _show_clean(self, request: Request, emit: Emit) -> tuple[Sample, Panel, int | None]:
        """Reads the input, loads the models and draws what they make of it."""
        if request.path is None:
            raise InputError(f"pick an example or upload your own {self.noun} first")
        sample = self.kind.read(request.path, request.settings.start)
        panel, clean = self.load(request, emit), stack(self.kind, [sample])
        given = None if request.label is None else panel.class_index(request.label)
        label = predicted_labels(panel, clean)[0] if given is None else given
        table = views.predictions(panel, sample, panel.logits(clean), label, given is not None)
        emit({self.table: table, **self.draw_clean(sample.levels)})
        return sample, panel, given

    def _classify(self, request: Request, _: Ticket, __: Path, emit: Emit) -> None:
        emit(self._cleared(views.message("Classifying…") if request.path else self.empty))
        if request.path:
            self._show_clean(request, emit)
            emit({self.status: views.message("Ready: press Attack", _GUIDE)})

    def _attack(self, request: Request, ticket: Ticket, folder: Path, emit: Emit) -> None:
        emit({**self._buttons(True), **self._no_file(), self.status: views.message("Starting…")})
        sample, panel, label = self._show_clean(request, emit)
        settings, began = request.settings, time.monotonic()
        target = None if request.target is None else panel.class_index(request.target)
        check_target(settings, panel, sample, label, target)
        watch = Watcher(
            lambda: emit({self.status: views.progress(run)}),
            lambda result: emit({self.table: views.verdicts(panel, result)}),
            lambda result: emit(self.draw_attack(result)),
            self.first_picture,
        )

        def after_gradient() -> None:
            ticket.check()
            watch(run)

        labels = None if label is None else [label]
        run = Run(settings, panel, [sample], labels, target, after_gradient)
        try:
            (result,) = run.finish()
        except StoppedError:
            if ticket.replaced:
                raise
            (result,) = run.results()
        status = views.outcome(run, result, time.monotonic() - began)
        file = folder / f"{sample.path.stem[:60]}-adversarial{self.kind.suffix}"
        files.write(file, self.kind.encode(result.adversarial))
        options = {**settings.as_dict(), **panel.as_dict(label, target)}
        shell = command([sample.path.name], self.kind, options)
        emit(
            {
                **self.draw_attack(result),
                self.status: status,
                self.table: views.verdicts(panel, result),
                self.download: gr.update(value=str(file), visible=True),
                self.command: gr.update(value=shell, visible=True if run.finished else "hidden"),
            }
        )
