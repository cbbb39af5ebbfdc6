"""The Gradio app."""

from __future__ import annotations

from pathlib import Path

import gradio as gr

from crossband.errors import InputError
from crossband.paths import ASSETS
from crossband.ui.audio_page import AudioPage
from crossband.ui.image_page import ImagePage

_HERE = Path(__file__).parent
_HEADER = """<header><h1>Crossband</h1>
<p>Change a sound or a picture a little, and watch it fool models that the attack never saw.</p>
</header>"""
_HOUR = 3600


def build() -> gr.Blocks:
    with gr.Blocks(title="Crossband", analytics_enabled=False, delete_cache=(_HOUR, _HOUR)) as app:
        gr.HTML(_HEADER)
        AudioPage()
        ImagePage()
        with gr.Tab("How it works"):
            gr.Markdown((_HERE / "about.md").read_text("utf-8"), elem_classes="about")
        app.load(AudioPage.warm_up, show_progress="hidden", api_visibility="undocumented")
    return app.queue(max_size=64)


def launch(host: str | None = None, port: int | None = None) -> None:
    """Serve the app until interrupted. Gradio listens on loopback unless told otherwise."""
    theme = gr.themes.Default(
        primary_hue="indigo",
        neutral_hue="slate",
        radius_size="lg",
        font=["system-ui", "Segoe UI", "Noto Sans", "sans-serif"],
        font_mono=["ui-monospace", "Consolas", "monospace"],
    )
    app = build()
    try:
        app.launch(
            server_name=host,
            server_port=port,
            theme=theme,
            css_paths=_HERE / "style.css",
            allowed_paths=[str(ASSETS / "examples")],
            max_file_size="200mb",
            footer_links=["api", "settings"],
            run_history=False,
            ssr_mode=False,
        )
    except OSError as error:
        raise InputError(f"cannot listen on {host or '127.0.0.1'}, port {port or 7860}") from error
