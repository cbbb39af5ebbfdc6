"""Stopping, changing one's mind, waiting for others, and waiting for a download."""

import re
import threading
from http.server import ThreadingHTTPServer

import gradio as gr
from playwright.sync_api import expect

from crossband.base import progress
from crossband.lab.examples import examples
from crossband.media import AUDIO
from crossband.models import MODELS, hub
from crossband.ui.pages.audio import AudioPage
from crossband.ui.parts.pane import Job, Pane
from crossband.ui.server import Server
from crossband.ui.server.files import HostedFiles
from crossband.ui.server.offer import Offer
from crossband.ui.server.orders import Order
from crossband.ui.server.queues import Limits, Ticket
from crossband.ui.server.visitors import Memory, Visitor
from tests.browser import Tab, run_async, served
from tests.helpers import DOG, integers
from tests.models.test_downloads import MEGABYTE, Handler


def test_verdicts_are_live_and_stop_keeps_only_whole_steps(visit, tmp_path):
    tab = visit("audio")
    tab.choose("Method", "endless")
    tab.button("Attack").click()
    tab.says("endless")
    tab.stop()
    tab.says("no whole step")
    expect(tab.panel.locator(".download")).to_have_count(0)

    tab.only("own.py:slow", "Res18F")
    tab.choose("Method", "AIE")
    tab.set("Steps T", 50)
    tab.button("Attack").click()
    tab.says("s left")
    expect(tab.panel.locator('[data-column="Adversarial"] .bar')).to_have_count(2)
    expect(tab.panel.locator(".figures")).to_contain_text(re.compile(r"Gradients([4-9]|\d\d)"))
    tab.stop()
    tab.says("Stopped after")
    assert integers(tab.download(tmp_path)).any()
    expect(tab.button("Attack")).to_be_enabled()


def test_the_time_limit_keeps_the_work_as_stop_does(tmp_path):
    server, ticket = Server(Offer(), tmp_path, Limits()), Ticket()
    with gr.Blocks():
        page = AudioPage(server)
    order = Order(server.offer, [DOG], server.offer.settings(AUDIO, "mi"), ["res18f"], [])
    job = Job(Visitor(HostedFiles(tmp_path)), Memory(), ticket, page.attacks, lambda: None)
    job.memory.resting = page.look(job, order).shown

    def time_flies(tasks):
        if any(task.subject and len(task.subject.notes) == 2 for task in tasks):
            ticket.deadline = 0

    def work():
        with progress.listening(time_flies):
            page.attack(job, order)

    page.attacks.submit(ticket, work)
    ticket.future.result()
    shown = {k: v for item in job.take() if isinstance(item, dict) for k, v in item.items()}
    assert "time limit after" in shown[page.outcome] and "Download" in shown[page.keepsakes]
    result = job.memory.kept.result
    assert (result.adversarial != result.clean).any()


def test_work_that_outlives_the_servers_loop_ends_without_an_error(tmp_path):
    server, ticket, closed = Server(Offer(), tmp_path, Limits()), Ticket(), threading.Event()
    with gr.Blocks():
        pane = Pane(server)

    def work(job):
        job.show({pane.status: "begun"})
        closed.wait(60)
        job.show({pane.status: "too late"})

    async def first_update():
        visitor = Visitor(HostedFiles(tmp_path))
        return await anext(pane._stream(visitor, Memory(), ticket, server.attacks[AUDIO], work))

    assert run_async(first_update()) == {pane.status: "begun"}
    closed.set()
    assert ticket.future.exception() is None


def test_a_new_input_takes_with_it_all_that_belonged_to_the_old_one(visit):
    tab = visit("audio")
    tab.unfold("More settings")
    tab.type("True class", "siren")
    tab.type("Window start (s)", "0.1")
    expect(tab.panel.locator("#audio-table")).to_contain_text("Input: ")
    tab.attack()
    tab.open("Defend")
    tab.button("Switch it on").click()
    tab.grid()
    tab.choose("Method", "endless")
    tab.open("Sweep")
    for button in ("Run the sweep", "Attack"):
        tab.button(button).click()
    expect(tab.panel.locator(".message.busy progress")).to_have_count(2)

    second = examples(AUDIO)[1]
    tab.button(second.title).click()
    expect(tab.panel.locator("#audio-table")).to_contain_text(second.label.replace("_", " ") + " (")
    for button in ("Run the sweep", "Attack"):
        expect(tab.button(button)).to_be_enabled()
    expect(tab.panel.locator(".grid, .download, .message.busy")).to_have_count(0)
    for box in ("True class", "Window start (s)"):
        expect(tab.panel.get_by_label(box)).to_have_value("")


def test_a_visitor_sees_their_place_and_closing_a_tab_ends_its_work(visit):
    first, second = visit("audio"), visit("audio")
    first.choose("Method", "endless")
    first.open("Sweep")
    for button in ("Run the sweep", "Attack"):
        first.button(button).click()
    expect(first.panel.locator(".message.busy progress")).to_have_count(2)
    second.says("Ready")
    second.button("Attack").click()
    second.says("number 1 in the queue")
    first.page.close()
    second.says("Fooled")


def test_a_first_download_is_shown_and_what_is_missing_is_named(browser, image_models, tmp_path):
    name, seen = MODELS["inception_v3"].weights, threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as stand_in:
        stand_in.repositories = {
            f"timm/{name}": {"model.safetensors": hub.fetch(name).read_bytes()}
        }
        stand_in.requests, stand_in.pace = [], lambda left: left < 50 * MEGABYTE and seen.wait(120)
        threading.Thread(target=stand_in.serve_forever, daemon=True).start()
        hub_here = {
            "HF_ENDPOINT": f"http://127.0.0.1:{stand_in.server_port}",
            "HF_HUB_OFFLINE": "0",
        }
        with served(**hub_here, HF_HOME=str(tmp_path), HF_HUB_CACHE=str(tmp_path)) as (address, _):
            tab = Tab(browser, address, "image")
            tab.says(re.compile(r"[1-4]\d of 96 MB"))
            seen.set()
            tab.says("Missing models: Inception-v4, Inception-ResNet-v2")
            tab.only("Inception-v3")
            tab.page.close()
        stand_in.shutdown()
