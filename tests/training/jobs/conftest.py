import signal

import pytest

from kithrec.store.registry import Registry
from tests.trainings import FakeModelBuilder


@pytest.fixture
def registry(settings, store):
    return Registry.open(settings, store)


@pytest.fixture
def builder(monkeypatch):
    return FakeModelBuilder().install(monkeypatch)


@pytest.fixture(autouse=True)
def restore_signal_handler():
    """`kithrec train` sets one, and here it runs inside pytest."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)
