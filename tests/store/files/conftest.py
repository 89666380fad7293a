import io

import pytest

from kithrec.settings import Settings
from kithrec.store.files.importer import import_file
from kithrec.store.files.kinds import IMPORT_KINDS
from kithrec.store.files.options import Options
from kithrec.store.store import Store
from tests.store.contents import Contents, clear_store


class Desk:
    """Imports into one store, and shows what it then holds."""

    def __init__(self, store, settings):
        self.store, self.settings = store, settings

    def load(self, kind, data, **options):
        file = io.BytesIO(data.encode() if isinstance(data, str) else data)
        report = import_file(self.settings, IMPORT_KINDS[kind], file, Options(**options))
        assert report.read == report.stored + report.merged + report.skipped.total() + report.rejected
        return report

    def rows(self, kind):
        return [
            (*key, *value) for key, value in getattr(Contents.from_snapshot(self.store.read_snapshot()), kind).items()
        ]


@pytest.fixture(scope="session")
def reused_desk(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("desk"))
    with Store.open(settings) as store:
        yield Desk(store, settings)


@pytest.fixture
def desk(reused_desk):
    """On SQLite alone: how a file is read does not depend on the database."""
    clear_store(reused_desk.store)
    return reused_desk


@pytest.fixture
def any_desk(store, settings):
    return Desk(store, settings)
