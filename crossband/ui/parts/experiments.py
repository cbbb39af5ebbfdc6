"""The experiments under an attack: compare, sweep, step through, listen or look, and defend."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import gradio as gr
from markupsafe import Markup, escape

from crossband.attacking.results import Result
from crossband.attacking.settings import DEFAULTS
from crossband.base.numbers import whole
from crossband.lab import FOUR_WAYS
from crossband.lab.examples import examples
from crossband.lab.replay import Frame
from crossband.media import AUDIO
from crossband.models.defences import DEFENCES
from crossband.reporting import display, previews
from crossband.ui.parts import verdicts, views
from crossband.ui.parts.attack_page import AttackPage
from crossband.ui.parts.blind_test import BlindTest
from crossband.ui.parts.form import ClassifierForm, defence_choices, filled
from crossband.ui.parts.pane import AT_ONCE, Job, Values, Work
from crossband.ui.server.orders import Order
from crossband.ui.server.visitors import Visitor


@dataclass(frozen=True)
class LastAttack:
    order: Order
    result: Result
    frames: Sequence[Frame]


class Opens[L](Protocol):
    """An order, which opens the lab that carries it out."""

    def open(self) -> L: ...


def finding[L](output: gr.HTML, order: Opens[L], find: Callable[[L], Any]) -> Work:
    """Work that shows what `find` gives, which is markup or has it."""
    return lambda job: job.show({output: escape(find(order.open()))})


@contextmanager
def experiment_tab(title: str, about: str, **options: Any) -> Iterator[gr.Tab]:
    with gr.Tab(title, **options) as tab:
        views.html(views.part("about", about))
        yield tab


def blind_players(last: LastAttack, captions: dict[str, bool]) -> list[Markup]:
    both = previews.signals(last.result)
    signals = both.clean, both.adversarial
    return [display.player(both.format, signals[which], text) for text, which in captions.items()]


def defend(page: AttackPage[Any], first: str, strong: float, info: str) -> None:
    """The Defend tab, which opens on the defence `first` at the strength `strong`."""
    known = DEFENCES[page.medium]
    with gr.Row():
        choices = defence_choices(page.medium)
        defence = gr.Dropdown(choices, value=first, label="Defence", info=info)
        strength = gr.Number(strong, label="Strength", info=known[first].about)
    *starts, stop = views.buttons("Switch it on", "Attack through it")
    pane = page.follower(stop, of_attack=True)
    output = pane.add(views.html())

    def usual(name: str) -> dict[str, Any]:
        return gr.update(value=known[name].strength, info=known[name].about)

    def plan(again: bool, visitor: Visitor, values: Values) -> Work:
        last = page.last_attack(visitor)
        chosen, z = f"{values[defence]}:{filled(values, strength):g}", last.result.adversarial
        return finding(output, last.order, lambda lab: lab.defend(chosen, z, again))

    defence.change(usual, defence, strength, **AT_ONCE)
    for button, again in zip(starts, (False, True), strict=True):
        plan_it = partial(plan, again)
        pane.on([button.click], [defence, strength], page.attacks, plan_it, button)


class Experiments:
    def __init__(
        self,
        page: AttackPage[Order],
        form: ClassifierForm,
        draw_frame: Callable[[Result, int, LastAttack], Markup],
    ) -> None:
        self.page, self.form, self.draw_frame = page, form, draw_frame
        self.medium, self.audio = page.medium, page.medium == AUDIO
        with experiment_tab("Compare", "Several methods against every model, as set above."):
            self._compare()
        with experiment_tab("Sweep", "The attack again and again, with one setting changed."):
            self._sweep()
        about = "How the last attack grew, and when each model gave way."
        with experiment_tab("Step through", about, elem_id=f"{page.name}-steps") as tab:
            self._step_through(tab)
        title, verb = ("Listen", "hear") if self.audio else ("Look", "see")
        with experiment_tab(title, f"Can you {verb} the last attack? Take a test of ten rounds."):
            BlindTest(page, blind_players)
            self._bands()
        about = "Put a defence before every model, see what it mends and costs, and attack again."
        with experiment_tab("Defend", about):
            first, strong = ("resample", 4000) if self.audio else ("jpeg", 30)
            defend(page, first, strong, "It acts before the victims' own defence.")

    def _compare(self) -> None:
        page, form = self.page, self.form
        methods = gr.Dropdown(
            form.method_choices,
            value=["aie", "crossband"] if self.audio else ["mi", "afm", "crossband"],
            multiselect=True,
            max_choices=6,
            label="Methods",
            info="Up to six.",
        )
        info = "One input can mislead; several take longer."
        everything = gr.Checkbox(label="On all the examples", info=info)
        *starts, stop = views.buttons("Run the comparison", *["The paper's four ways"] * self.audio)
        pane = page.follower(stop)
        output = pane.add(views.html())

        def plan(fixed: Sequence[str], _: Visitor, values: Values) -> Work:
            order = page.read(values)
            if values[everything]:
                paths = [example.path for example in examples(self.medium)]
                settings = order.settings.changed(start=None, crop=values[form.crop])
                order = replace(order, paths=paths, settings=settings, label=None)
            names = fixed or values[methods] or ()
            chosen = [form.offer.own_methods.get(name, name) for name in names]
            return finding(output, order, lambda lab: lab.compare(chosen))

        inputs = [methods, everything, *form.inputs]
        for button, fixed in zip(starts, ((), FOUR_WAYS), strict=False):
            pane.on([button.click], inputs, page.attacks, partial(plan, fixed), button)

    def _sweep(self) -> None:
        page, form = self.page, self.form
        choices = [("Budget ε", "epsilon"), ("Inner steps N (MetaSSA)", "inner_steps")]
        if self.audio:
            choices[1:] = ("SNR", "snr"), ("Slope k (AIE)", "k")
        info = "The method and the other settings stay as above."
        setting = gr.Radio(choices, value="epsilon", label="Setting", info=info)
        go, stop = views.buttons("Run the sweep")
        pane = page.follower(stop)
        output = pane.add(views.html())

        def plan(_: Visitor, values: Values) -> Work:
            order, name = page.read(values), values[setting]
            if name not in ("epsilon", "snr") and not order.settings.entry.reads(name):
                settings = order.settings.changed(method=DEFAULTS[self.medium].method)
                order = replace(order, settings=settings)
            return finding(output, order, lambda lab: lab.sweep(name))

        pane.on([go.click], [setting, *form.inputs], page.attacks, plan, go)

    def _step_through(self, tab: gr.Tab) -> None:
        page, info = self.page, "Drag it, or use the arrow keys."
        slider = gr.Slider(0, 1, 0, step=1, label="Moment", info=info, interactive=True)
        pane, is_open = page.follower(of_attack=True), gr.Checkbox(visible=False)
        pane.add(slider, gr.update(maximum=1, value=0))
        unready = views.message("Press Attack first", "Its steps will be here.")
        output = pane.add(views.html(unready), unready)

        def draw(last: LastAttack, frame: Frame, job: Job) -> None:
            lab = last.order.open()
            result, lineup = lab.at(frame), lab.lineup.for_method(lab.settings)
            shown = self.draw_frame(result, frame.step, last) + verdicts.after(lineup, result)
            job.show({output: views.part("section", frame.caption, "", shown)})

        def plan_move(visitor: Visitor, values: Values) -> Work:
            last, moment = page.last_attack(visitor), whole("the moment", filled(values, slider), 0)
            return partial(draw, last, last.frames[min(moment, len(last.frames) - 1)])

        def open_at_the_end(last: LastAttack, job: Job) -> None:
            end = len(last.frames) - 1
            job.show({slider: gr.update(maximum=end, value=end)})
            draw(last, last.frames[end], job)

        def plan_open(visitor: Visitor, values: Values) -> Work | None:
            last = visitor.panes[page.pane].kept
            return partial(open_at_the_end, last) if last and values[is_open] else None

        seen = f"!!document.getElementById('{tab.elem_id}')?.checkVisibility()"
        always: dict[str, Any] = {"trigger_mode": "always_last"}
        pane.on([slider.input], [slider], page.looks, plan_move, **always)
        for trigger, opened in ((tab.select, "true"), (page.keepsakes.change, seen)):
            js = f"(source) => [source, {opened}]"
            pane.on([trigger], [is_open], page.looks, plan_open, js=js, **always)

    def _bands(self) -> None:
        views.html(views.part("about", "Which part of the change does the fooling?"))
        go, stop = views.buttons("Try each band alone")
        pane = self.page.follower(stop, of_attack=True)
        output = pane.add(views.html())

        def plan(visitor: Visitor, _: Values) -> Work:
            last = self.page.last_attack(visitor)
            return finding(output, last.order, lambda lab: lab.bands(last.result.adversarial))

        pane.on([go.click], [], self.page.attacks, plan, go)
