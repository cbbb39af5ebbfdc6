"""The `crossband` command. Each command imports what it needs, so that help comes at once."""

import argparse
import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import crossband
from attack_core.failures import is_out_of_memory
from crossband.base.errors import InputError

_SPEC = "a name from `crossband models`, timm:NAME, hf:REPO, file.py:function, .onnx or .pt2"
_METHOD = "a name from `crossband methods`, or file.py:function"
_LABEL_OFFSET = "added to numeric labels: -1 if they count from 1"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _imported(module: str, name: str) -> Any:
    """Importing torch and Gradio would spend seconds collecting garbage, of which there is none."""
    gc.disable()
    try:
        import_module("attack_core.device").forgo_tf32()
        return getattr(import_module(module), name)
    finally:
        gc.freeze()
        gc.enable()


def _attack(**options: Any) -> None:
    report = _imported("crossband", "attack")(**options)
    first = report.results[0].adversarial_file
    saved = f"{first}, its clean file" if len(report.results) == 1 else "the files"
    print(f"{report}\n\nSaved {saved} and {Path(options['out']) / 'result.json'}")


def _table(**options: Any) -> None:
    made = _imported("crossband", "table")(**options)
    print(f"{made}\n\nSaved {Path(options['out']) / 'table.csv'}, table.md and table.tex")


def _audit(**options: Any) -> int:
    report = _imported("crossband", "audit")(**options)
    if int(os.environ.get("RANK", 0)):  # under torchrun, the first process speaks for all
        return 0
    print(f"{report}\n\nSaved {Path(options['out']) / 'report.html'} and report.json")
    return {"fail": 1, "inconclusive": 3}.get(report.verdict or "", 0)


def _compare(**options: Any) -> None:
    print(crossband.compare_audits(**options))


def _train(**options: Any) -> None:
    _imported("crossband", "train")(**options)


def _reproduce(**options: Any) -> None:
    report = _imported("crossband", "reproduce")(**options)
    print(f"Saved {report}, and its tables as CSV files")


def _publish(space: str, dry_run: str | None = None, **options: Any) -> None:
    from crossband.publishing import publish, stage

    if dry_run:
        stage(Path(dry_run))
    print(f"Copied to {dry_run}" if dry_run else f"Published {publish(space, **options)}")


def _ui(**options: Any) -> None:
    _imported("crossband.ui", "launch")(**options)


def _models() -> None:
    from crossband.attacking.settings import DEFAULTS
    from crossband.attacking.speech import DEFAULTS as SPEECH
    from crossband.models import MODELS, checkpoint, downloads, hub
    from crossband.models.speech import RECOGNISERS
    from crossband.reporting import Table

    rows = [("name", "input", "default role", "model", "weights")]
    for name, entry in MODELS.items():
        defaults = DEFAULTS[entry.medium]
        role = "surrogate" if name in defaults.surrogates else "victim" * (name in defaults.victims)
        if isinstance(entry.weights, Path):
            card = checkpoint.read_card(entry.weights)
            state = f"shipped; {card['accuracy']:.1%} on {card['data']} {card['test_split']}"
        else:
            state = "downloaded" if hub.cached(str(entry.weights)) else "fetched on first use"
            state += f": timm/{entry.weights}"
        rows.append((name, entry.medium.name, role, f"{entry.title}: {entry.about}", state))
    for name, spoken in RECOGNISERS.items():
        role = "surrogate" if name in SPEECH.surrogates else "victim" * (name in SPEECH.victims)
        state = (
            "downloaded" if downloads.cached_model(spoken.repository) else "fetched on first use"
        )
        about = f"{spoken.title}: {spoken.about}"
        rows.append((name, "speech", role, about, f"{state}: {spoken.repository}"))
    print(Table(rows[0], rows[1:]))


def _methods() -> None:
    from crossband.methods import METHODS
    from crossband.methods.speech import SPOIL
    from crossband.reporting import Table

    rows = [
        (
            name,
            ", ".join(medium.name for medium in m.media),
            " ".join(f"--{option.name.replace('_', '-')}" for option in m.options),
            f"{m.title}: {m.about}",
        )
        for name, m in METHODS.items()
    ]
    rows.append(("crossband", "speech", "--steps --masking", f"{SPOIL.title}: {SPOIL.about}"))
    print(Table(("name", "input", "options", "method"), rows))


def _defences() -> None:
    from crossband.models.defences import DEFENCES
    from crossband.reporting import Table

    rows = [
        (name, medium.name, f"{d.about} = {d.strength:g}")
        for medium, defences in DEFENCES.items()
        for name, d in defences.items()
    ]
    print(Table(("name", "input", "defence; default strength"), rows))
    print("\nPut one in front of a victim: --victims jpeg+resnet50,jpeg:50+vit_b16")


def _add_run_options(add: Any) -> None:
    add("--seed", metavar="S", help="seed of the random draws (default: 0)")
    add("--device", metavar="D", help="cpu, cuda or mps (default: the fastest there is)")
    add("--quiet", dest="progress", action="store_false", help="no progress bar")


def _add_attack_options(add: Any) -> None:
    add("--surrogates", metavar="A,B", help="models to follow; see `crossband models`")
    add("--victims", metavar="A,B", help="models that the attack never sees, or none")
    add("--epsilon", metavar="E", help="budget (default: 0.01 for audio, 16/255 for images)")
    add("--norm", choices=("linf", "l2"), help="of the budget (default: linf; l2 for speech)")
    add("--snr", metavar="DB", help="in place of --epsilon: decibels below each clip's own level")
    add("--crop", action="store_true", help="as the papers do: one second, or 299×299 pixels")
    add("--start", metavar="SECONDS", help="crop a clip to the second that begins here")
    for name, option in _imported("crossband.methods", "OPTIONS").items():
        defaults = " or ".join(dict.fromkeys(f"{value:g}" for value in option.defaults.values()))
        about = f"{option.title}, where the method reads it. {option.about} (default: {defaults})"
        add(f"--{name.replace('_', '-')}", metavar="N", help=about)
    _add_run_options(add)


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """Methods declare options of their own, so those wait until their command is `chosen`."""
    parser = _Parser(prog="crossband", description=crossband.__doc__)
    parser.add_argument("--version", action="version", version=crossband.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, about: str) -> Any:
        sub = commands.add_parser(
            name, help=about, description=about, argument_default=argparse.SUPPRESS
        )
        sub.set_defaults(run=run)
        return sub.add_argument

    add = command("attack", _attack, "attack clips or images and score the victims")
    add("inputs", nargs="+", metavar="FILE_OR_FOLDER_OR_CSV")
    add("--out", required=True, metavar="DIR", help="folder for the results; a run there resumes")
    add("--method", metavar="NAME", help=f"{_METHOD} (default: aie or metassa)")
    add("--label", metavar="CLASS", help="true class or text (default: from folders or a table)")
    add("--label-offset", metavar="K", help=_LABEL_OFFSET)
    add("--target", metavar="CLASS", help="class or phrase to reach (default: any wrong one)")
    add("--overwrite", action="store_true", help="replace earlier results in DIR")
    if chosen == "attack":
        _add_attack_options(add)

    add = command("table", _table, "run several methods on labelled files, for a paper's table")
    add("data", metavar="FOLDER_OR_CSV", help="a folder per class, or a table of labels")
    add("--out", required=True, metavar="DIR", help="folder for the table; a run there resumes")
    add("--methods", required=True, metavar="A,B", help=f"each: {_METHOD}")
    add("--limit", metavar="N", help="use a random N of the files")
    add("--label-offset", metavar="K", help=_LABEL_OFFSET)
    add("--target", metavar="CLASS", help="class to reach (default: any wrong class)")
    if chosen == "table":
        _add_attack_options(add)

    add = command("audit", _audit, "measure how robust a model is, and write a report")
    add("--model", required=True, metavar="SPEC", help=_SPEC)
    add("--data", required=True, metavar="FOLDER_OR_CSV", help="a folder per class, or labels")
    add("--out", required=True, metavar="DIR", help="folder for the report; a run there resumes")
    add("--epsilon", metavar="E", help="budget (default: 0.01 for audio, 4/255 for images; L2 0.5)")
    add("--norm", choices=("linf", "l2"), help="how a change is measured (default: linf)")
    add("--snr", metavar="DB", help="the budget for a speech recogniser (default: 30)")
    add("--min-robust-accuracy", metavar="P", help="what it takes to pass, such as 0.6 or 60%%")
    add("--preset", choices=("quick", "thorough"), help="how hard to try (default: quick)")
    add("--limit", metavar="N", help="audit a random N of the files")
    add("--classes", metavar="A,B", help="the model's class names in order, or a file of them")
    add("--label-offset", metavar="K", help=_LABEL_OFFSET)
    add("--size", metavar="WxH", help="image size that the model takes (default: worked out)")
    add("--sample-rate", metavar="HZ", help="rate that the model takes (default: worked out)")
    add("--seconds", metavar="S", help="clip length that the model takes (default: worked out)")
    add("--normalise", choices=("imagenet", "half", "255"), help="for a model that lacks its own")
    add("--surrogates", metavar="A,B", help="models for the transfer attacks, or none")
    add("--accept-low-accuracy", action="store_true", help="go on though the labels seem wrong")
    _add_run_options(add)
    add("--export", action="store_true", help="save the inputs that it fails on in DIR/failing")
    add("--overwrite", action="store_true", help="discard an earlier audit in DIR")

    add = command("compare", _compare, "compare two audits of the same files")
    add("before", help="an audit's folder or report.json")
    add("after", help="the same for the changed model")

    add = command("reproduce", _reproduce, "make a paper's tables and figures, and test its claims")
    add("paper", choices=("aie", "metassa", "speech"))
    add("--data", required=True, metavar="FOLDER", help="the data set in its official layout")
    add("--out", required=True, metavar="DIR", help="folder for the tables; a run there resumes")
    add("--tables", metavar="A,B", help="such as table1,fig4 (default: all)")
    add("--limit", metavar="N", help="use the first N examples")
    add("--split", choices=("report", "tune"), help="which examples (default: report)")
    add("--surrogates", metavar="A,B", help="metassa: source models (default: the paper's)")
    add("--models", metavar="DIR", help="aie: models from `crossband train` (default: shipped)")
    _add_run_options(add)

    add = command("ui", _ui, "open the app in the browser")
    add("--host", help="address to listen on (default: 127.0.0.1)")
    add("--models", metavar="SPEC,SPEC", help="models of your own to offer in the app")
    add("--method", metavar="FILE.py:FUNCTION", help="methods of your own to offer, with commas")
    add("--port", type=int, help="port to listen on (default: the first free one from 7860)")
    add("--time-limit", metavar="SECONDS", help="how long one request may run (default: 600)")

    add = command("train", _train, "train audio classifiers on a labelled folder")
    add("--data", required=True, metavar="FOLDER", help="UrbanSound8K, or a folder per class")
    add("--out", required=True, metavar="DIR", help="folder for the weights and model cards")
    add("--models", metavar="A,B", help="architectures to train (default: all)")
    add("--width", metavar="W", help="width of each one (default: that of the shipped models)")
    add("--epochs", metavar="E", help="passes over the clips (default: 70)")
    _add_run_options(add)

    add = command("publish", _publish, "publish the app as a Hugging Face Space")
    add("space", metavar="USER/NAME")
    add("--hardware", metavar="NAME", help="such as cpu-basic or t4-small; a GPU is billed")
    add("--private", action="store_true", help="create it as a private Space")
    add("--dry-run", metavar="DIR", help="copy the Space's files there, and upload nothing")

    command("models", _models, "list the models")
    command("methods", _methods, "list the attack methods")
    command("defences", _defences, "list the defences that a victim can have")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 done or passed, 1 failed, 2 bad input, 3 inconclusive, 130 interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a legacy code page has no ε
        sys.stdout.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] if arguments is None else arguments
    try:
        options = vars(_parser(next(iter(words), None)).parse_args(words))
        return options.pop("run")(**options) or 0
    except InputError as error:
        print(f"crossband: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("crossband: interrupted; what was finished is saved", file=sys.stderr)
        return 130
    except Exception as error:  # Python's own status for this is 1, which means a failed audit
        if is_out_of_memory(error):
            print("crossband: out of memory; what was finished is saved", file=sys.stderr)
        else:
            traceback.print_exc()
        return 2
