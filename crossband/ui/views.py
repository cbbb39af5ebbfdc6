"""The HTML of the pages. Everything that came from a visitor is escaped here."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from torch import Tensor

from crossband import display
from crossband.media import AUDIO, Sample
from crossband.panel import Panel
from crossband.results import Result
from crossband.run import Run

_MARKS = {"fooled": "✕", "held": "✓", "already wrong": "–"}
_COLUMNS = ("Clean", "Adversarial", "Verdict", "Noise control")
_WAITING = '<span class="quiet">…</span>'


def words(name: str) -> str:
    return name.replace("_", " ")


def message(text: str, detail: str = "", tone: str = "plain", progress: float | None = None) -> str:
    bar = "" if progress is None else f'<progress value="{progress:.3f}"></progress>'
    role = "alert" if tone == "error" else "status"
    return (
        f'<div class="message {tone}" role="{role}"><strong>{escape(text)}</strong>'
        f"<span>{escape(detail)}</span>{bar}</div>"
    )


def picture(png: bytes, alt: str) -> str:
    return f'<img class="plot" alt="{escape(alt)}" src="{display.data_uri(png, "image/png")}">'


def figure(caption: str, png: bytes) -> str:
    return f"<figure><figcaption>{escape(caption)}</figcaption>{picture(png, caption)}</figure>"


def player(caption: str, wav: bytes) -> str:
    """The browser's own player, on the very samples of the file: nothing is normalised."""
    source = display.data_uri(wav, "audio/wav")
    return f'<h3>{caption}</h3><audio controls aria-label="{caption}" src="{source}"></audio>'


def _score_line(result: Result) -> tuple[str, str]:
    """The result in two sentences, the noise control included."""

    def count(role: str, field: str) -> tuple[int, int]:
        statuses = [getattr(v, field) for v in result.models.values() if v.role == role]
        return statuses.count("fooled"), len(statuses) - statuses.count("already wrong")

    role = "victim" if count("victim", "status")[1] else "surrogate"
    (fooled, right), (by_noise, _) = count(role, "status"), count(role, "noise_status")
    if not right:
        return "Nothing to fool", "Every model was already wrong on the clean input."
    wrong = sum(v.status == "already wrong" for v in result.models.values() if v.role == role)
    aside = f" Not counted: {wrong} already wrong on the clean input." if wrong else ""
    headline = f"Fooled {fooled} of {right} {role}{'s' * (right != 1)}"
    hint = "" if fooled else " Try a larger ε."
    return headline, f"Random noise of the same size fooled {by_noise}.{aside}{hint}"


def progress(run: Run) -> str:
    title, steps = run.settings.entry.title, run.total_steps
    text = f"{title}: step {len(run.notes) + 1} of {steps}"
    return message(text, f"{run.meter.gradients} gradients so far", progress=run.progress)


def outcome(run: Run, result: Result, seconds: float) -> str:
    headline, detail = _score_line(result)
    if run.finished:
        title = run.settings.entry.title
        return message(headline, f"{detail} {title} took {seconds:.1f} s.", "done")
    stopped = f"Stopped after {len(run.notes)} of {run.total_steps} steps"
    return message(stopped, f"{headline} so far. {detail}", "done")


def _prediction(name: str, confidence: float) -> str:
    return (
        f'{escape(words(name))} <span class="quiet">{confidence:.0%}</span>'
        f'<span class="bar"><i style="width:{confidence:.0%}"></i></span>'
    )


def _status(status: str) -> str:
    return f'<span class="status {status.split()[-1]}">{_MARKS[status]} {status}</span>'


def _table(panel: Panel, rows: dict[str, Iterable[str]]) -> str:
    body = ""
    for name, cells in rows.items():
        model, role = (panel.surrogates | panel.victims)[name], panel.role(name)
        domain = f' <span class="quiet">{model.domain}</span>' if model.kind == AUDIO else ""
        body += (
            f'<tr data-model="{name}"><th scope="row">{escape(model.title)}'
            f'<span class="tags"><span class="role {role}">{role}</span>{domain}</span></th>'
        )
        body += "".join(
            f'<td data-column="{c}">{v}</td>' for c, v in zip(_COLUMNS, cells, strict=True)
        )
        body += "</tr>"
    head = "".join(f'<th scope="col">{column}</th>' for column in ("Model", *_COLUMNS))
    return f'<table class="verdicts"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _footnote(*sentences: str) -> str:
    return f'<p class="quiet note">{escape(" ".join(f"{s}." for s in sentences if s))}</p>'


def _input_line(notes: tuple[str, ...]) -> str:
    return f"Input: {'; '.join(notes)}" if notes else ""


def predictions(
    panel: Panel, sample: Sample, logits: dict[str, Tensor], label: int, given: bool
) -> str:
    """The table before any attack."""
    rows: dict[str, Iterable[str]] = {}
    for name, scores in logits.items():
        index, own = int(scores.argmax()), panel.own_classes(name)
        clean = _prediction((own or panel.classes)[index], float(scores.softmax(dim=1).max()))
        verdict = _WAITING if own or index == label else _status("already wrong")
        rows[name] = (clean, _WAITING, verdict, _WAITING)
    goal = words(display.label_line(panel.classes[label], given))
    return _table(panel, rows) + _footnote(goal, _input_line(sample.notes))


def verdicts(panel: Panel, result: Result) -> str:
    rows: dict[str, Iterable[str]] = {
        name: (
            _prediction(v.before, v.before_confidence),
            _prediction(v.after, v.after_confidence),
            _status(v.status),
            f'{_status(v.noise_status)}<span class="quiet under">{escape(words(v.noise))}</span>',
        )
        for name, v in result.models.items()
    }
    figures = {**display.distortion_figures(result.distortion), "Gradients": str(result.gradients)}
    chips = "".join(f"<div><dt>{name}</dt><dd>{text}</dd></div>" for name, text in figures.items())
    note = _footnote(words(display.goal_line(result)), _input_line(result.notes))
    return f'{_table(panel, rows)}<dl class="figures">{chips}</dl>{note}'
