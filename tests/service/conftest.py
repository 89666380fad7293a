"""Services that tests share. A test that writes uses ids of its own, and leaves the generated data unchanged."""

from itertools import count

import pytest

from tests.databases import DATABASES, fresh_settings
from tests.faults.deployments import open_deployment
from tests.servers import run_server
from tests.service.api_utils import READ_KEY

TEST_NUMBERS = count()


@pytest.fixture(scope="session", params=DATABASES)
def service(request, trained_bundle, tmp_path_factory):
    """One worker with a trained model."""
    with (
        fresh_settings(request.param, tmp_path_factory.mktemp("service")) as settings,
        open_deployment(settings, trained_bundle) as deployment,
        run_server(settings, env={"KITHREC_READ_KEY": READ_KEY}, options=["--access-log"]) as server,
    ):
        server.deployment = deployment
        yield server
        assert "Traceback" not in server.read_log()


@pytest.fixture
def new_ids():
    """`new_ids.ana` is an id that no other test has used."""

    class UniqueIds:
        number = next(TEST_NUMBERS)

        def __getattr__(self, name):
            return f"new-{name}-{self.number}"

    return UniqueIds()
