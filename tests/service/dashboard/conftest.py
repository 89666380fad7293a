import shutil
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect, sync_playwright

from kithrec.community.generate import generate_community
from kithrec.settings import Settings
from kithrec.store.records.items import Item
from kithrec.store.records.ratings import Rating
from kithrec.store.registry import Registry
from kithrec.store.registry.records import Run, SchedulerState
from kithrec.store.store import Store
from kithrec.training.jobs.run import train
from tests.bundles import publish_fake_bundle
from tests.servers import run_server
from tests.service.dashboard.sample_data import (
    FAILURE_CAUSE,
    ITEM_IDS,
    RATER_ID,
    READ_KEY,
    TRUSTEE_ID,
    TRUSTER_ID,
    create_title,
)
from tests.stores import put_items, put_ratings, put_trust

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """A trained service, with user and item ids that contain markup, and a rejected and a failed training."""
    settings = Settings(home=tmp_path_factory.mktemp("deployment"), read_key=READ_KEY)
    snapshot, titles = generate_community(user_count=150, item_count=200, rating_count=3000, edge_count=700)
    rated_at = float(snapshot.ratings.times[-1]) - 30 * 86_400  # too old to trend, so only trust ranks these high
    with Store.open(settings) as store:
        store.load_snapshot(snapshot, titles)
        put_items(store, [Item(item, create_title(item)) for item in ITEM_IDS])
        put_ratings(store, [Rating(TRUSTEE_ID, item, 5, rated_at) for item in ITEM_IDS])
        values = zip(ITEM_IDS, (1, 0, None), strict=True)
        put_ratings(store, [Rating(RATER_ID, item, value, rated_at) for item, value in values])
        put_trust(store, [(TRUSTER_ID, TRUSTEE_ID)])
    train(settings, report_progress=lambda _: None)
    registry, now = Registry.open(settings), datetime.now(UTC)
    publish_fake_bundle(registry, tmp_path_factory.mktemp("bundles"), "20200101T030000Z", "rejected")
    registry.save_run(
        Run(version="99990101T030000Z", started_at=now, finished_at=now, outcome="failed", cause=FAILURE_CAUSE)
    )
    registry.save_scheduler_state(SchedulerState(last_due=now, next_run=now + timedelta(hours=9)))
    with run_server(settings) as server:
        server.settings = settings
        yield server


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)


@pytest.fixture
def page(browser):
    """A tab that fails the test on a script error, a Content-Security-Policy violation or an external request."""
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.on("console", lambda line: "Failed to load resource" in line.text or errors.append(line.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or errors.append(request.url))
        yield page
    assert not errors
