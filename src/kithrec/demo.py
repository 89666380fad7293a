"""The demo: a generated community, trained and served from its own home directory."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Thread

import numpy as np

from kithrec.community.generate import GeneratedCommunity, generate_community
from kithrec.community.snapshot import Snapshot
from kithrec.errors import KithrecError
from kithrec.model.bundle import BundleError
from kithrec.service.ops.probe import is_ready
from kithrec.service.server import create_listener, serve
from kithrec.settings import Settings
from kithrec.store.registry import Registry
from kithrec.store.store import Store
from kithrec.store.upgrade import upgrade_installation

ProgressCallback = Callable[[str], None]

HOST = "127.0.0.1"
GUIDE = """
The demo is ready. Open the dashboard at {url}, or try these in another terminal.

A reader's list, with reasons:
  curl '{url}/users/{reader}/recommendations?limit=3&explain=true'

A newcomer gets what is popular:
  curl '{url}/users/{newcomer}/recommendations?limit=3'

They trust the reader, and the very next answer changes, with no retraining:
  curl {url}/trust -H 'Content-Type: application/json' -d '{{"truster_id": "{newcomer}", "trustee_id": "{reader}"}}'
  curl '{url}/users/{newcomer}/recommendations?limit=3&explain=true'

Every route is described at {url}/docs. Press Ctrl-C to stop."""


def run_demo(port: int, reset: bool, report_progress: ProgressCallback) -> None:
    create_listener(HOST, port).close()  # fail before the training if the port is in use
    for name in [name for name in os.environ if name.upper().startswith("KITHREC_")]:
        del os.environ[name]
    settings = Settings(home=Path.home() / ".kithrec-demo")
    marker_path = settings.home / "loaded"
    if reset or not marker_path.exists():
        shutil.rmtree(settings.home, ignore_errors=True)
    else:  # `kithrec migrate` would not find the demo's home
        upgrade_installation(settings, lambda message: None)
    community = _generate_community()
    with Store.open(settings) as store:
        if not marker_path.exists():
            _store_community(community, store, report_progress)
            marker_path.touch()
        # Each start uses a new id, because the previous one may have a trust edge by now.
        candidate_ids = (f"newcomer{number or ''}" for number in count())
        newcomer = next(
            id_ for id_ in candidate_ids if not (record := store.read_user_record(id_)).known and not record.erased
        )
        has_model = _has_model(Registry.open(settings, store))
    if not has_model:
        from kithrec.training.jobs.run import train

        train(settings, report_progress=report_progress)
    report_progress("Starting the service")
    guide = GUIDE.format(
        url=f"http://{HOST}:{port}", reader=_find_most_trusted_user(community.snapshot), newcomer=newcomer
    )
    Thread(target=_print_guide_when_ready, args=(port, guide, report_progress), daemon=True).start()
    serve(settings, HOST, port, keyless=True, quiet=True)


def load_community(settings: Settings, report_progress: ProgressCallback) -> None:
    with Store.open(settings) as store:
        statistics = store.read_statistics()
        if statistics.users or statistics.items:
            raise KithrecError(f"the database {store.database.name} already holds data, so the demo was not loaded")
        _store_community(_generate_community(), store, report_progress)
    report_progress("Done. A running `kithrec schedule` now trains a model; without one, run `kithrec train`.")


def _generate_community() -> GeneratedCommunity:
    return generate_community(
        user_count=1000, item_count=1500, rating_count=25_000, edge_count=6000, end_time=time.time()
    )


def _store_community(community: GeneratedCommunity, store: Store, report_progress: ProgressCallback) -> None:
    snapshot = community.snapshot
    report_progress(
        f"Storing {len(snapshot.users.ids):,} invented readers, {len(snapshot.items.ids):,} books, "
        f"{len(snapshot.ratings):,} ratings and {len(snapshot.trust):,} trust edges in {store.database.name}"
    )
    store.load_snapshot(*community)


def _has_model(registry: Registry) -> bool:
    with suppress(BundleError):
        return (version := registry.get_active_version()) is not None and registry.fetch_bundle(version).exists()
    return False


def _find_most_trusted_user(snapshot: Snapshot) -> str:
    return snapshot.users.ids[int(np.bincount(snapshot.trust.targets).argmax())]


def _print_guide_when_ready(port: int, guide: str, report_progress: ProgressCallback) -> None:
    while not is_ready(HOST, port):
        time.sleep(0.1)
    report_progress(guide)
