"""Starts the app on loopback and drives it in Chromium, for the tests and the benchmark."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

CHROMIUM = os.environ.get("CROSSBAND_CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)


@contextmanager
def served(*arguments, **environment):
    """Runs `python app.py`, and gives its address and process once it answers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {**os.environ, "GRADIO_SERVER_PORT": str(port), **environment}
    app, url = Path(__file__).parents[1] / "app.py", f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [sys.executable, app, *arguments], env=environment, stdout=subprocess.DEVNULL
    ) as server:
        try:
            deadline = time.monotonic() + 180
            while not _answers(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("the app did not start")
                time.sleep(0.1)
            yield url, server
        finally:
            server.kill()


def _answers(url):
    try:
        urllib.request.urlopen(f"{url}/config", timeout=10).close()
    except OSError:
        return False
    return True


@contextmanager
def chromium():
    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


PAGES = {
    "audio": ("Audio", "Attack"),
    "image": ("Images", "Attack"),
    "lesson": ("Lesson", "Run step 1"),
    "audit": ("Audit", "Run the audit"),
}


class Tab:
    """One page of the app, as a visitor uses it."""

    def __init__(self, browser, url, kind, **context):
        self.page = browser.new_page(**context)
        self.page.set_default_timeout(120_000)
        self.page.goto(url)
        self.kind, self.panel = kind, self.page.locator(f"#{kind}")
        title, first = PAGES[kind]
        self.page.get_by_role("tab", name="Audio").wait_for()
        self.open(title, self.page)
        self.button(first).wait_for()

    def open(self, title, within=None):
        """A tab, which on a narrow screen may be in the overflow menu."""
        within = within or self.panel
        tab = within.get_by_role("tab", name=title, exact=True)
        if not tab.is_visible():
            within.locator(".overflow-menu > button").locator("visible=true").first.click()
            tab = within.locator(".overflow-dropdown").get_by_text(title, exact=True)
        tab.click()

    def fits(self, width):
        """Whether nothing sticks out to the right. A wide table scrolls within its own box."""
        boxes = [part.bounding_box() for part in self.panel.locator(".message, .grid, img").all()]
        return all(box["x"] + box["width"] <= width for box in boxes if box)

    def choose(self, label, option):
        self.panel.get_by_label(label, exact=True).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def grid(self, within=None):
        """The visible table of an experiment, by row and column."""
        table = (within or self.panel).locator(".grid:visible")
        table.wait_for()
        rows = [row.locator("th, td").all_inner_texts() for row in table.locator("tr").all()]
        return {first: dict(zip(rows[0][1:], cells, strict=True)) for first, *cells in rows[1:]}

    def button(self, name):
        return self.panel.get_by_role("button", name=name, exact=True).first

    def says(self, text):
        self.panel.locator(".message:visible", has_text=text).first.wait_for()

    def upload(self, path):
        self.page.locator(f"#{self.kind}-source input[type=file]").first.set_input_files(path)

    def set(self, label, value):
        self.panel.get_by_label(f"number input for {label}").fill(str(value))

    def tick(self, group, model, checked=True):
        if not self.panel.locator("fieldset", has_text=group).is_visible():
            self.panel.get_by_role("button", name=re.compile("^Models")).click()
        box = self.panel.locator("fieldset", has_text=group).get_by_label(model, exact=True)
        box.set_checked(checked)

    def attack(self):
        self.button("Attack").click()
        self.panel.locator(f"#{self.kind}-status .message.done").wait_for()

    def column(self, name):
        """Each model's cell in a column of the verdict table."""
        return {
            row.get_attribute("data-model"): row.locator(f'[data-column="{name}"]').inner_text()
            for row in self.panel.locator(f"#{self.kind}-table tr[data-model]").all()
        }

    def download(self, folder, text="Download the adversarial"):
        with self.page.expect_download() as started:
            self.panel.get_by_text(text).click()
        path = folder / started.value.suggested_filename
        started.value.save_as(path)
        return path
