import pytest

from kithrec.store.store import Store
from tests.databases import DATABASES, fresh_settings
from tests.store.contents import clear_store


@pytest.fixture(scope="package", params=DATABASES)
def reused_store(request, tmp_path_factory):
    with fresh_settings(request.param, tmp_path_factory.mktemp("home")) as settings, Store.open(settings) as store:
        yield store


@pytest.fixture
def empty_store(reused_store):
    """An empty store, at a fraction of the cost of a new database."""
    clear_store(reused_store)
    return reused_store
