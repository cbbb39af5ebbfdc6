"""What the audio and image pages share: the layout, the clean predictions and the live attack."""

from __future__ import annotations

import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from crossband import files
from crossband.errors import InputError
from crossband.media import Kind, Levels, Sample
from crossband.methods import METHODS
from crossband.panel import Panel
from crossband.paths import ASSETS
from crossband.results import Result
from crossband.run import Run, check_target, predicted_labels, stack
from crossband.settings import command
from crossband.ui import views
from crossband.ui.form import Form, Request
from crossband.ui.live import Emit, Pace, StoppedError, Ticket, Updates, Visitor, stream

_GUIDE = (
    "The attack follows the surrogates' gradients. If the victims fall too, it has transferred."
)


class Page(ABC):
    kind: Kind
    title: str
    noun: str
    examples: str  # the folder in assets/examples
    first_drawing: float  # seconds into an attack at which its pictures first appear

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
            show_progress="minimal",
            show_progress_on=self.status,
            concurrency_limit=2,
            api_name=f"attack_{name}",
        )
        self.stop.click(Visitor.stop, self.visitor, queue=False, api_visibility="undocumented")

    def _no_file(self) -> Updates:
        return {c: gr.update(value=None, visible="hidden") for c in (self.download, self.command)}

    def _cleared(self, status: str) -> Updates:
        blank = dict.fromkeys((self.table, *self.displays), "")
        return {**blank, **self._no_file(), self.status: status}

    def _refusal(self, error: InputError) -> Updates:
        return self._cleared(views.message("That did not work", str(error), "error"))

    def _prepare(self, request: Request, emit: Emit) -> tuple[Sample, Panel, int | None]:
        if request.path is None:
            raise InputError(f"pick an example or upload your own {self.noun} first")
        sample = self.kind.read(request.path, request.settings.start)
        panel = self.load(request, emit)
        return sample, panel, None if request.label is None else panel.class_index(request.label)

    def _show_clean(self, sample: Sample, panel: Panel, label: int | None) -> tuple[Updates, int]:
        clean = stack(self.kind, [sample])
        label = predicted_labels(panel, clean)[0] if label is None else label
        table = views.predictions(panel, sample, panel.logits(clean), label)
        return {self.table: table, **self.draw_clean(sample.levels)}, label

    def preview(self, visitor: Visitor, *values: Any) -> Iterator[Updates]:
        """Every model's prediction on the clean input."""

        def work(emit: Emit) -> None:
            emit(self._cleared(views.message("Classifying…")))
            sample, panel, given = self._prepare(request, emit)
            updates, label = self._show_clean(sample, panel, given)
            origin = "The surrogates' prediction" if given is None else "The true class"
            detail = f"{origin}, {views.words(panel.classes[label])}, is the label to attack."
            emit({**updates, self.status: views.message("Ready: press Attack", detail)})

        try:
            request = self.form.read(values)
            if visitor.ticket and visitor.ticket.subject == request.subject:
                yield {self.status: gr.skip()}  # the page shows this already, perhaps under attack
                return
            ticket = visitor.begin(request.subject)
            if request.path is None:
                yield self._cleared(self.empty)
                return
            yield from stream(work, ticket)
        except InputError as error:
            visitor.begin(None)
            yield self._refusal(error)

    def attack(self, visitor: Visitor, *values: Any) -> Iterator[Updates]:
        """Attack the input and score every model on the result."""

        def buttons(running: bool) -> Updates:
            return {
                self.go: gr.update(interactive=not running),
                self.stop: gr.update(interactive=running),
            }

        def work(emit: Emit) -> None:
            emit({**buttons(True), **self._no_file(), self.status: views.message("Starting…")})
            self._run(request, ticket, Path(folder), emit)

        try:
            request = self.form.read(values)
            ticket = visitor.begin(request.subject)
            with tempfile.TemporaryDirectory() as folder:
                yield from stream(work, ticket)
        except InputError as error:
            visitor.begin(None)
            yield {**self._refusal(error), **buttons(False)}
        except Exception:
            failure = views.message("The attack failed", "The server's log says why.", "error")
            yield {**self._cleared(failure), **buttons(False)}
            raise
        else:
            yield buttons(False)

    def _run(self, request: Request, ticket: Ticket, folder: Path, emit: Emit) -> None:
        settings = request.settings
        sample, panel, label = self._prepare(request, emit)
        target = None if request.target is None else panel.class_index(request.target)
        check_target(settings, panel, sample, label, target)
        emit(self._show_clean(sample, panel, label)[0])
        began, title = time.monotonic(), METHODS[settings.method].title
        bar, scores = Pace(1, interval=0.25), Pace(0.12, interval=0.1)
        pictures = Pace(0.1, interval=1, delay=self.first_drawing)

        def watch() -> None:
            ticket.check()
            if bar.due:
                with bar.turn():
                    text = f"{title}: step {len(run.notes) + 1} of {settings.total_steps}"
                    spent = f"{run.meter.gradients} gradients so far"
                    emit({self.status: views.message(text, spent, progress=run.progress)})
            # MetaSSA's first step is long, so its first trial stands in until there is an iterate.
            if (z := run.z if run.notes else run.meter.trial) is None or z is shown[0]:
                return
            if scores.due:
                shown[0] = z
                with scores.turn():
                    (result,) = run.results(z)
                    emit({self.table: views.verdicts(panel, result)})
                if pictures.due:
                    with pictures.turn():
                        emit(self.draw_attack(result))

        shown: list[object] = [None]
        run = Run(settings, panel, [sample], None if label is None else [label], target, watch)
        stopped = False
        try:
            (result,) = run.finish()
        except StoppedError:
            if ticket.replaced:
                raise
            stopped, (result,) = True, run.results()

        headline, detail = views.outcome(result)
        options = {**settings.as_dict(), **panel.as_dict(label, target)}
        shell = command([sample.path.name], self.kind, options)
        if stopped:
            headline, detail = (
                f"Stopped after {len(run.notes)} of {settings.total_steps} steps",
                (f"{headline} so far. {detail}"),
            )
        else:
            detail += f" {title} took {time.monotonic() - began:.1f} s."
        file = folder / f"{sample.path.stem[:60]}-adversarial{self.kind.suffix}"
        files.write(file, self.kind.encode(result.adversarial))
        emit(
            {
                **self.draw_attack(result),
                self.status: views.message(headline, detail, "done"),
                self.table: views.verdicts(panel, result),
                self.download: gr.update(value=str(file), visible=True),
                self.command: gr.update(value=shell, visible="hidden" if stopped else True),
            }
        )
