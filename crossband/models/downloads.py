"""Fetching files from the Hugging Face hub into its cache, with progress that can be cancelled."""

import json
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, constants, errors, hf_hub_download, try_to_load_from_cache
from tqdm import tqdm

from crossband.base import progress
from crossband.base.errors import ModelUnavailableError

_WEIGHTS = (  # the safest first
    ("model.safetensors",),
    ("model.safetensors.index.json", "model-*.safetensors"),
    ("pytorch_model.bin",),
    ("pytorch_model.bin.index.json", "pytorch_model-*.bin"),
)
_SETTINGS = ("*config.json", "*token*.json", "vocab.*", "merges.txt", "normalizer.json", "*.model")

constants.DOWNLOAD_CHUNK_SIZE = 1 << 19  # its own 10 MB would show a small model in a step or two
# People set a huge one to mean "never", and past 24 days the client's sockets overflow.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client raises OS, HTTP and transfer errors alike
        if isinstance(error, errors.GatedRepoError):
            cause = "is gated: accept its terms on huggingface.co, and run `hf auth login`"
        elif isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
            cause = "is not on huggingface.co, or is private: check the name"
        else:
            cause = (
                "is not on this machine and could not be downloaded from huggingface.co "
                f"({type(error).__name__}): check the network and the free disk space"
            )
        raise ModelUnavailableError(f"{repository} {cause}") from error


def cached(repository: str, name: str) -> Path | None:
    path = try_to_load_from_cache(repository, name)
    return Path(path) if isinstance(path, str) else None


def sizes(repository: str) -> dict[str, int]:
    """Each file of the repository, in bytes."""
    with _explained(repository):
        info = HfApi().model_info(
            repository, files_metadata=True, timeout=constants.HF_HUB_ETAG_TIMEOUT
        )
    return {file.rfilename: file.size or 0 for file in info.siblings or ()}


def _download(repository: str, name: str, size: int, task: progress.Task) -> Path:
    """The client reports from threads of its own, so this one watches it and tells the task."""
    written = received = 0
    before, abandoned, result = task.done, threading.Event(), Future[str]()

    class Counter(tqdm):
        def __init__(self, **_: Any) -> None:
            super().__init__(disable=True)

        def update(self, n: float | None = 1) -> None:
            nonlocal written
            written += int(n or 0)
            if abandoned.is_set():
                raise InterruptedError

        def update_transfer(self, n: int) -> None:  # Xet writes long after it has received
            nonlocal received
            received += n

        def set_transfer_postfix_str(self, *_: Any, **__: Any) -> None:
            pass

    def work() -> None:
        try:
            result.set_result(hf_hub_download(repository, name, tqdm_class=Counter))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    try:
        while wait([result], 0.1).not_done:
            task.advance(before + min(max(written, received), size) - task.done)
    finally:
        abandoned.set()
        wait([result], 1)  # for it to delete its partial file
    with _explained(repository):
        path = Path(result.result())
    task.advance(before + size - task.done)
    return path


def download(repository: str, files: dict[str, int]) -> Path:
    """Fetch these files of `sizes` in order, and return the last one's path."""
    with progress.task(f"Downloading {repository}", sum(files.values()), "bytes") as task:
        return [_download(repository, name, size, task) for name, size in files.items()][-1]


def _matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return [n for pattern in patterns for n in names if "/" not in n and fnmatch(n, pattern)]


def weights_among(names: Sequence[str]) -> list[str]:
    """The files of one form of the weights."""
    return next((_matching(names, form) for form in _WEIGHTS if form[0] in names), [])


def cached_model(repository: str) -> Path | None:
    """The folder of a model that needs no download."""
    if (config := cached(repository, "config.json")) is None:
        return None
    names = [path.name for path in config.parent.iterdir()]
    weights = weights_among(names)
    if weights and weights[0].endswith(".json"):
        weights = list(json.loads((config.parent / weights[0]).read_bytes())["weight_map"].values())
    is_timms = b'"pretrained_cfg"' in config.read_bytes()  # which holds its preprocessing too
    prepared = is_timms or _matching(names, ["*processor_config.json"])
    return config.parent if prepared and weights and set(weights) <= set(names) else None


def model(repository: str) -> Path:
    """A folder for `from_pretrained`: settings, tokenizer and one form of the weights; no code."""
    if Path(repository).is_dir():
        return Path(repository)
    with _explained(repository):
        if folder := cached_model(repository):
            return folder
    files = sizes(repository)
    if "config.json" not in files or not (weights := weights_among(list(files))):
        raise ModelUnavailableError(f"{repository} has no config.json with weights for PyTorch")
    wanted = _matching(list(files), _SETTINGS) + weights  # the last to come show that all are there
    return download(repository, {name: files[name] for name in wanted}).parent
