"""A small deployment with a trained model, and utilities that send requests to it."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path
from threading import Event

import pytest
from filelock import FileLock
from prometheus_client.parser import text_string_to_metric_families

from kithrec.community.generate import generate_community
from kithrec.model.bundle import finalize_bundle, read_manifest
from kithrec.settings import Settings
from kithrec.store.registry import Registry
from kithrec.store.registry.records import Run
from kithrec.store.store import Store
from tests.databases import DATABASES, POSTGRES_URL
from tests.servers import KITHREC_COMMAND, build_environment, encode_path_segment, wait_until

# `make faults` sets this, to run every repetition and every stage.
THOROUGH = bool(os.environ.get("KITHREC_TEST_THOROUGH"))
ONE_DATABASE = ["postgresql" if POSTGRES_URL else "sqlite"]
# For slow tests that depend little on the kind of database.
on_both_if_thorough = pytest.mark.parametrize("settings", DATABASES if THOROUGH else ONE_DATABASE, indirect=True)
COMMUNITY = generate_community(user_count=100, item_count=150, rating_count=2000, edge_count=400)
USERS = COMMUNITY.snapshot.users.ids


def run_kithrec(settings, *arguments, env=None, **options):
    return subprocess.run(
        [*KITHREC_COMMAND, *arguments],
        env=build_environment(settings, **env or {}),
        capture_output=True,
        text=True,
        **options,
    )


def run_successfully(settings, *arguments, env=None):
    process = run_kithrec(settings, *arguments, env=env)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@dataclass
class Deployment:
    settings: Settings
    store: Store
    registry: Registry
    bundle_directory: Path
    copy_count: int = 0

    def add_model(self):
        """Publish the tests' one trained model under a new version, as if it had been trained on this store."""
        self.copy_count += 1
        version = f"20200101T{self.copy_count:06}Z"
        bundle_directory = shutil.copytree(self.bundle_directory, self.settings.home / "copies" / version)
        manifest = read_manifest(bundle_directory).model_copy(
            update={"version": version, "log_position": self.loaded_position}
        )
        finalize_bundle(bundle_directory, manifest)
        now = datetime.now(UTC)
        self.registry.publish_bundle(version, bundle_directory)
        self.registry.save_run(
            Run(version=version, started_at=now, finished_at=now, outcome="promoted", manifest=manifest)
        )
        return version

    def __post_init__(self):
        self.store.load_snapshot(*COMMUNITY)
        self.loaded_position = self.store.read_head()
        self.registry.promote_unless_pinned(self.add_model())

    def create_replica_settings(self, home):
        """Return settings for a service that shares only the database and the models."""
        return Settings(
            home=home,
            database_url=self.settings.database_url or f"sqlite:///{self.settings.home / 'kithrec.db'}",
            models_url=self.settings.models_url or str(self.settings.home / "models"),
        )


@contextmanager
def open_deployment(settings, trained_bundle):
    with Store.open(settings) as store:
        yield Deployment(settings, store, Registry.open(settings), trained_bundle)


@pytest.fixture(scope="session")
def trained_bundle(tmp_path_factory, worker_id):
    """The bundle of a real training, which all of pytest's workers share."""
    base_directory = tmp_path_factory.getbasetemp()
    settings = Settings(home=(base_directory if worker_id == "master" else base_directory.parent) / "trained")
    registry = Registry.open(settings)
    with FileLock(f"{settings.home}.lock"):
        if not registry.get_active_version():
            with Store.open(settings) as store:
                store.load_snapshot(*COMMUNITY)
            run_successfully(settings, "train")
        return registry.fetch_bundle(registry.get_active_version())


@pytest.fixture
def deployment(settings, trained_bundle):
    with open_deployment(settings, trained_bundle) as deployment:
        yield deployment


@contextmanager
def read_concurrently(*servers, interval_seconds=0.02):
    """Request feeds during the block and assert that each is a full page. Yield the growing list of pages."""
    pages, stop_event = [], Event()

    def read_feeds(server):
        for user_id in cycle(USERS):
            response = server.get(f"/users/{encode_path_segment(user_id)}/recommendations", params={"explain": True})
            assert response.status_code == 200, response.text
            assert len(response.json()["items"]) == 10
            pages.append(response.json())
            if stop_event.wait(interval_seconds):
                return

    with ThreadPoolExecutor(len(servers)) as executor:
        readers = [executor.submit(read_feeds, server) for server in servers]
        try:
            yield pages
        finally:
            stop_event.set()
    for reader in readers:
        reader.result()


def get_served_version(server):
    return server.get_page(USERS[0])["model_version"]


def wait_for_model(server, version):
    wait_until(lambda: get_served_version(server) == version)


def get_metric(server, name, **labels):
    families = text_string_to_metric_families(server.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return next((sample.value for sample in samples if (sample.name, sample.labels) == (name, labels)), None)
