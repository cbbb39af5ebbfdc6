"""Starts the app on loopback and drives it in Chromium, for the tests and the benchmark."""

import os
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
def served(**environment):
    """Runs `python app.py`, and gives its address and process once it answers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {**os.environ, "GRADIO_SERVER_PORT": str(port), **environment}
    app, url = Path(__file__).parents[1] / "app.py", f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [sys.executable, app], env=environment, stdout=subprocess.DEVNULL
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


class Tab:
    """One page of the app, as a visitor uses it."""

    def __init__(self, browser, url, kind, **context):
        self.page = browser.new_page(**context)
        self.page.set_default_timeout(120_000)
        self.page.goto(url)
        self.kind, self.panel = kind, self.page.locator(f"#{kind}")
        if kind == "image":
            self.page.get_by_role("tab", name="Images").click()
        self.button("Attack").wait_for()

    def button(self, name):
        return self.panel.get_by_role("button", name=name, exact=True)

    def says(self, text):
        self.panel.locator(".message", has_text=text).wait_for()

    def upload(self, path):
        self.page.locator(f"#{self.kind}-source input[type=file]").first.set_input_files(path)

    def set(self, label, value):
        self.panel.get_by_label(f"number input for {label}").fill(str(value))

    def tick(self, group, model, checked=True):
        box = self.panel.locator("fieldset", has_text=group).get_by_label(model, exact=True)
        box.set_checked(checked)

    def attack(self):
        self.button("Attack").click()
        self.panel.locator(".message.done").wait_for()

    def column(self, name):
        """Each model's cell in a column of the verdict table."""
        return {
            row.get_attribute("data-model"): row.locator(f'[data-column="{name}"]').inner_text()
            for row in self.panel.locator("tr[data-model]").all()
        }

    def download(self, folder):
        with self.page.expect_download() as started:
            self.panel.get_by_text("Download the adversarial").click()
        path = folder / started.value.suggested_filename
        started.value.save_as(path)
        return path
