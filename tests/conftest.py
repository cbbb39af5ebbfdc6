import os
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import expect

from crossband.attacking.settings import DEFAULTS
from crossband.base.errors import ModelUnavailableError
from crossband.media import IMAGE
from crossband.models import MODELS, downloads, hub
from tests import audit_models, speech_models
from tests.browser import CHROMIUM, Tab, chromium, served
from tests.ui import own

expect.set_options(timeout=60_000)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a worker, and so do all that visit the app, which is slow to start."""
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("app" if "url" in item.fixturenames else item.path.stem)
        )


def _skip_outside_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def require():
    """For what a user's machine may lack: the test is skipped there, and fails in CI."""
    return lambda condition, reason: condition or _skip_outside_ci(reason)


@pytest.fixture(scope="session")
def fetch():
    def fetch_all(*names):
        try:
            for name in names:
                hub.fetch(MODELS[name].weights)
        except ModelUnavailableError as error:
            _skip_outside_ci(str(error))

    return fetch_all


@pytest.fixture(scope="session")
def data():
    """The folder that holds `urbansound8k` and `imagenet-compatible`."""
    folder = os.environ.get("CROSSBAND_DATA")
    if not folder:
        pytest.skip("CROSSBAND_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def image_models(fetch):
    fetch(*DEFAULTS[IMAGE].surrogates, *DEFAULTS[IMAGE].victims, "resnet18")


@pytest.fixture(scope="module")
def browser(require):
    require(CHROMIUM, "Chromium is not on PATH; CROSSBAND_CHROMIUM can name it")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def url():
    """The app, with models and methods of the user's own."""
    models = f"{audit_models.__file__}:build,{own.__file__}:slow,{own.__file__}:Pitch"
    methods = f"{own.__file__}:one_step,{own.__file__}:endless"
    with served("--models", models, "--method", methods) as (address, _):
        yield address


@pytest.fixture
def visit(browser, url):
    yield lambda kind, **context: Tab(browser, url, kind, **context)
    for context in browser.contexts:
        context.close()


@pytest.fixture(scope="session")
def real_whisper():
    try:
        return str(downloads.model("openai/whisper-tiny"))
    except ModelUnavailableError as error:
        _skip_outside_ci(str(error))


@pytest.fixture(scope="session")
def ctc(tmp_path_factory):
    return speech_models.saved("ctc", tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def whisper(tmp_path_factory, real_whisper):
    """Random weights, with the real tokenizer."""
    return speech_models.saved("whisper", tmp_path_factory.mktemp("models"))
