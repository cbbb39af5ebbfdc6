"""The Gradio app."""

import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import gradio as gr

from attack_core.device import dismiss_helpers
from crossband.base.errors import InputError
from crossband.base.numbers import listed, number
from crossband.ui.pages import about, lesson
from crossband.ui.pages.audio import AudioPage
from crossband.ui.pages.audit import AuditPage
from crossband.ui.pages.images import ImagePage
from crossband.ui.pages.speech import SpeechPage
from crossband.ui.parts import views
from crossband.ui.server import Server, api
from crossband.ui.server.offer import Offer
from crossband.ui.server.queues import Limits
from crossband.ui.server.visitors import KEPT_SECONDS, MOST_VISITORS

_OPEN_REQUESTS = 400  # more than all the queues hold: waiting happens there, where it is shown


def build(server: Server) -> gr.Blocks:
    with gr.Blocks(
        title="Crossband", analytics_enabled=False, delete_cache=(300, KEPT_SECONDS)
    ) as app:
        views.html(views.part("header"))
        audio, speech, images = AudioPage(server), SpeechPage(server), ImagePage(server)
        classifiers = [audio, images]
        lesson.build(server, {page.medium: page for page in classifiers}, speech)
        AuditPage(server)
        about.build()
        classifiers[0].look_on([app.load])
        app.unload(server.leave)
        for page in classifiers:
            api.add(server, page.medium)
    return app.queue(max_size=_OPEN_REQUESTS)


def _theme() -> gr.themes.Base:
    """Its text has the contrast that WCAG AA asks for."""
    return gr.themes.Default(
        primary_hue="indigo",
        neutral_hue="slate",
        radius_size="lg",
        font=["system-ui", "Segoe UI", "Noto Sans", "sans-serif"],
        font_mono=["ui-monospace", "Consolas", "monospace"],
    ).set(color_accent="*primary_600", button_primary_background_fill="*primary_600")


def launch(
    host: str | None = None,
    port: int | None = None,
    models: str | Sequence[str] = (),
    method: str | Sequence[str] = (),
    time_limit: float | str = Limits.seconds,
) -> None:
    """Serve the app until interrupted. Gradio listens on loopback unless told otherwise.

    `models` and `method` are specs of your own to offer beside the catalogue's. `time_limit` is
    the seconds that one request may run.
    """
    limits = Limits(number("time limit", time_limit, 1))
    offer = Offer.load(listed(models), listed(method))
    with suppress(ValueError):  # off the main thread
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so visitors' files are deleted
    with tempfile.TemporaryDirectory(prefix="crossband-") as folder:
        server = Server(offer, Path(folder), limits)
        app = build(server)
        dismiss_helpers()
        try:
            app.launch(
                server_name=host,
                server_port=port,
                theme=_theme(),
                css_paths=views.STATIC / "style.css",
                js=(views.STATIC / "page.js").read_text("utf-8"),
                max_file_size="200mb",
                footer_links=["api", "settings"],
                max_threads=_OPEN_REQUESTS,
                state_session_capacity=MOST_VISITORS,
                app_kwargs={"routes": server.routes},
                run_history=False,
                ssr_mode=False,
            )
        except OSError as error:
            address = f"{host or '127.0.0.1'}, port {port or 7860}"
            raise InputError(f"cannot listen on {address}") from error
        finally:
            server.close()
