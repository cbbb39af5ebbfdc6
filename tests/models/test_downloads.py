"""The real hub client, against a stand-in for the hub on this machine."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import constants

from crossband.base import progress
from crossband.base.errors import InputError, ModelUnavailableError
from crossband.models import downloads, hub, specs

COMMIT, MEGABYTE = "a" * 40, 1 << 20


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        with suppress(ConnectionError):
            for first in range(0, len(body) * (self.command == "GET"), MEGABYTE):
                self.wfile.write(body[first : first + MEGABYTE])
                self.server.pace(len(body) - first - MEGABYTE)

    def do_GET(self):
        self.server.requests.append(self.path)
        asked = re.match(r"/(?:api/models/)?([^/]+/[^/?]+)(?:/resolve/\w+/(.+))?", self.path)
        if (files := self.server.repositories.get(asked and asked[1])) is None:
            return self.answer(404, X_Error_Code="RepoNotFound")
        if body := files.get(asked[2]):
            return self.answer(
                200, body, ETag=hashlib.sha256(body).hexdigest(), X_Repo_Commit=COMMIT
            )
        siblings = [{"rfilename": name, "size": len(body)} for name, body in files.items()]
        return self.answer(200, json.dumps({"id": asked[1], "siblings": siblings}).encode())

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories, server.requests, server.pace = {}, [], lambda left: None
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


MODEL = {
    "config.json": b"{}",
    "preprocessor_config.json": b"{ }",
    "tokenizer.json": b"[]",
    "model.safetensors": bytes(4 * MEGABYTE),
    "pytorch_model.bin": b"the same again",
    "modeling.py": b"its own code",
    "onnx/config.json": b"another runtime's",
}


def test_a_model_comes_gradually_once_and_without_what_is_not_needed(server):
    server.repositories["me/model"], shares, told = MODEL, [0], threading.Semaphore(0)
    server.pace = lambda left: left > 0 and told.acquire(timeout=60)

    def listen(tasks):  # each megabyte is sent only once the one before has been shown
        if (share := progress.share(tasks)) > shares[-1] + 0.2 or share == 1:
            shares.append(share)
            told.release()

    assert downloads.cached_model("me/model") is None
    with progress.listening(listen):
        folder = downloads.model("me/model")
    assert shares[:5] == pytest.approx([0, 0.25, 0.5, 0.75, 1], abs=0.01)
    assert {path.name for path in folder.iterdir()} == set(list(MODEL)[:4])
    server.requests.clear()
    assert downloads.model("me/model") == folder and not server.requests


def test_a_timeout_that_stands_for_never_still_downloads(server, tmp_path):
    server.repositories["me/model"] = MODEL
    settings = {
        "HF_ENDPOINT": constants.ENDPOINT,
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_ETAG_TIMEOUT": "9999999999",
    }
    code = "from crossband.models import downloads; downloads.model('me/model')"
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)
    assert downloads.cached_model("me/model")


def test_a_cancelled_download_is_not_taken_for_a_whole_one(server):
    server.repositories["me/model"], stopped = MODEL, threading.Event()
    server.pace = lambda left: left > 0 and stopped.wait(60)

    def stop(tasks):
        if progress.share(tasks) > 0.1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.listening(stop):
        downloads.model("me/model")
    assert downloads.cached_model("me/model") is None
    stopped.set()
    assert (downloads.model("me/model") / "model.safetensors").stat().st_size == 4 * MEGABYTE


def test_a_model_in_shards(server):
    index = json.dumps({"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}})
    files = {"model.safetensors.index.json": index.encode()} | dict(list(MODEL.items())[:2])
    server.repositories["me/big"] = files | {f"model-{n}.safetensors": b"%d" % n for n in (1, 2)}
    folder = downloads.model("me/big")
    assert downloads.cached_model("me/big") == folder
    (folder / "model-2.safetensors").unlink()
    assert downloads.cached_model("me/big") is None


def test_a_refusal_names_its_cause(server):
    server.repositories["me/onnx"] = {"config.json": b"{}", "model.onnx": b"?"}
    for name, cause in (("me/typo", "check the name"), ("me/onnx", "weights for PyTorch")):
        with pytest.raises(ModelUnavailableError, match=cause):
            downloads.model(name)
    for name in ("resnet17", "resnet18.nothing"):
        with pytest.raises(InputError, match="no pretrained model called"):
            hub.load(name)


def test_timm_says_where_a_models_weights_are(server, monkeypatch):
    network = timm.create_model("test_resnet").eval()
    config = timm.models.get_pretrained_cfg("test_resnet")
    config.hf_hub_id, config.hf_hub_filename = "else/where", "best.safetensors"
    monkeypatch.setattr(timm.models, "get_pretrained_cfg", lambda *_, **__: config)
    weights = safetensors.torch.save(network.state_dict())
    server.repositories["else/where"] = {"best.safetensors": weights}
    settings = {"architecture": "test_resnet", "num_classes": 1000}
    stored = json.dumps(settings | {"pretrained_cfg": network.pretrained_cfg}).encode()
    server.repositories["timm/own"] = {"model.safetensors": weights, "config.json": stored}
    assert hub.cached("test_resnet") is None
    x = torch.rand(1, 3, 32, 32)
    assert torch.equal(hub.load("test_resnet")[1].eval()(x), network(x))
    assert torch.equal(specs.read("hf:timm/own").module[1].eval()(x), network(x))
    assert hub.cached("test_resnet").name == "best.safetensors"
