import os
from pathlib import Path

import pytest
from hypothesis import settings

from crossband.errors import ModelUnavailableError
from crossband.models import MODELS, hub

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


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
