import os

import pytest

from kithrec.store.store import Store
from tests.databases import DATABASES, fresh_settings

pytest_plugins = ["tests.faults.deployments", "tests.communities"]

# A developer's own settings must not lead a test to their store.
for name in [name for name in os.environ if name.startswith("KITHREC_") and not name.startswith("KITHREC_TEST_")]:
    del os.environ[name]


def pytest_configure(config):
    """Make a warning fail in child processes too, where most of the product runs."""
    os.environ["PYTHONWARNINGS"] = ",".join(config.getini("filterwarnings"))


@pytest.fixture(params=DATABASES)
def settings(request, tmp_path):
    with fresh_settings(request.param, tmp_path / "home") as settings:
        yield settings


@pytest.fixture
def store(settings):
    with Store.open(settings) as store:
        yield store
