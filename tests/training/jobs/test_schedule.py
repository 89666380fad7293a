"""The scheduler's decisions at simulated times. tests/faults runs it as a process."""

import os
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.community.snapshot import LogPosition
from kithrec.errors import KithrecError
from kithrec.settings import Settings
from kithrec.store.registry.records import Run
from kithrec.training.jobs import retention, schedule
from kithrec.training.jobs.schedule import Scheduler, get_next_due_time
from kithrec.training.pipeline import NothingToLearnError
from tests.bundles import publish_fake_bundle
from tests.databases import environment
from tests.stores import erase_user
from tests.trainings import put_random_like

NOW = datetime.now(UTC)
MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)


@pytest.fixture
def settings(tmp_path):
    """SQLite alone: no decision depends on the kind of database."""
    return Settings(home=tmp_path)


@pytest.fixture
def create_scheduler(settings, store, registry, builder, monkeypatch):
    def run_trainer(preset, stop):
        return CliRunner().invoke(main, ["train", "--if-changed"], env=environment(settings)).exit_code

    monkeypatch.setattr(schedule, "run_trainer", run_trainer)
    return lambda cron="0 3 * * *": Scheduler(settings.model_copy(update={"schedule": cron}), store, registry, Event())


def train_first_model(scheduler, store):
    put_random_like(store)
    scheduler.step(NOW)
    scheduler.step(NOW)
    return scheduler


def test_the_schedule_is_in_utc_and_sunday_is_zero():
    saturday_in_tokyo = datetime.fromisoformat("2027-01-02T11:00+09:00")
    assert get_next_due_time("0 3 * * *", saturday_in_tokyo) == datetime(2027, 1, 2, 3, tzinfo=UTC)
    assert get_next_due_time("0 3 * * 0", saturday_in_tokyo) == datetime(2027, 1, 3, 3, tzinfo=UTC)


@pytest.mark.parametrize("expression", ["nightly", "0 25 * * *", "0 3 31 2 *"])
def test_an_invalid_schedule_error_names_the_setting(expression):
    with pytest.raises(KithrecError, match="KITHREC_SCHEDULE"):
        get_next_due_time(expression, NOW)


def test_the_first_model_is_trained_once_there_is_data_and_the_writes_pause(create_scheduler, store, registry, builder):
    scheduler = create_scheduler()
    for _ in range(3):
        scheduler.step(NOW)
        put_random_like(store)
    assert builder.calls == 0
    scheduler.step(NOW)
    scheduler.step(NOW)
    assert (builder.calls, registry.get_next_run_time()) == (1, get_next_due_time("0 3 * * *", NOW))


def test_continuous_writes_do_not_postpone_the_first_model(create_scheduler, store, registry):
    scheduler = create_scheduler()
    for minutes in range(6):
        put_random_like(store)
        scheduler.step(NOW + minutes * MINUTE)
    assert registry.get_active_version()


def test_data_with_nothing_to_learn_is_tried_once(create_scheduler, store, builder):
    builder.error = NothingToLearnError("no likes")
    scheduler = train_first_model(create_scheduler(), store)
    scheduler.step(NOW)
    assert builder.calls == 1


def test_a_scheduled_run_is_skipped_when_nothing_changed(create_scheduler, store, registry, builder):
    train_first_model(create_scheduler(), store).step(NOW + DAY)
    assert (builder.calls, registry.get_next_run_time()) == (1, get_next_due_time("0 3 * * *", NOW + DAY))


def test_runs_missed_during_downtime_are_caught_up_once(create_scheduler, store, builder):
    train_first_model(create_scheduler(), store)
    for _ in range(2):
        put_random_like(store)
        create_scheduler().step(NOW + 3 * DAY)
        assert builder.calls == 2


def test_a_run_stays_due_while_another_trainer_holds_the_lock(create_scheduler, store, builder):
    scheduler = train_first_model(create_scheduler(), store)
    put_random_like(store)
    with store.lock_trainer():
        scheduler.step(NOW + DAY)
    assert builder.calls == 1
    scheduler.step(NOW + DAY + MINUTE)
    assert builder.calls == 2


def test_failures_are_retried_at_growing_intervals(create_scheduler, store, builder):
    builder.error = MemoryError()
    scheduler = train_first_model(create_scheduler(f"0 3 1 {(NOW.month + 5) % 12 + 1} *"), store)
    calls = []
    for minutes in (4, 6, 6, 15, 17, 17):
        scheduler.step(NOW + minutes * MINUTE)
        calls.append(builder.calls)
    assert calls == [1, 2, 2, 2, 3, 3]


def test_a_trainer_that_dies_before_it_can_record_anything_is_recorded(create_scheduler, store, registry, monkeypatch):
    monkeypatch.setattr(schedule, "run_trainer", lambda *_: -9)
    train_first_model(create_scheduler(), store)
    [run] = registry.list_runs()
    assert (run.outcome, "status -9" in run.cause) == ("failed", True)


def test_an_abandoned_run_is_recorded_as_failed(create_scheduler, store, registry):
    registry.save_run(Run(version="v1", started_at=NOW))
    with store.lock_trainer():
        create_scheduler().step(NOW)
    assert registry.get_run("v1").outcome == "running"
    create_scheduler().step(NOW)
    assert registry.get_run("v1").outcome == "failed"


def test_a_corrupt_model_is_replaced_before_the_next_scheduled_run(
    create_scheduler, settings, store, registry, builder
):
    train_first_model(create_scheduler(), store)
    (settings.home / "models" / "bundles" / registry.get_active_version() / "manifest.json").write_text("")
    train_first_model(create_scheduler(), store)
    registry.verify_bundle(registry.get_active_version())


def test_an_erased_user_leaves_the_models_between_runs_and_even_if_training_fails(
    create_scheduler, store, registry, builder, monkeypatch
):
    train_first_model(create_scheduler(), store)
    erase_user(store, "ana")
    builder.error = MemoryError()
    monkeypatch.setattr(retention, "REPLACE_AFTER", timedelta(0))
    create_scheduler().step(NOW)
    assert (builder.calls, len(registry.list_bundle_versions())) == (2, 1)
    monkeypatch.setattr(retention, "WITHDRAW_AFTER", timedelta(0))
    create_scheduler().step(NOW)
    assert (registry.get_active_version(), registry.list_bundle_versions()) == (None, [])


def test_another_stores_model_counts_as_no_model(create_scheduler, store, registry, builder, tmp_path, caplog):
    publish_fake_bundle(registry, tmp_path, "10000101T000000Z", log_position=LogPosition(1, 1))
    registry.save_run(registry.list_runs()[0].model_copy(update={"store_id": store.store_id + 1}))
    train_first_model(create_scheduler(), store)
    assert (builder.calls, builder.active, len(registry.list_bundle_versions())) == (1, None, 2)
    assert "trained on another store" in caplog.text


def test_lists_of_rejected_rows_are_deleted_after_a_week(create_scheduler, settings):
    (directory := settings.home / "rejected").mkdir()
    for days_old in (6, 8):
        (path := directory / f"ratings-{days_old}Z.csv").touch()
        os.utime(path, (0, (NOW - days_old * DAY).timestamp()))
    create_scheduler().step(NOW)
    assert [path.name for path in directory.iterdir()] == ["ratings-6Z.csv"]
