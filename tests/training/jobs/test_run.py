"""A training run, with a fake `build_model`. tests/faults uses the real one."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from itertools import count

import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.errors import KithrecError
from kithrec.store.errors import LogGap, TrainerBusy
from kithrec.store.registry.storage import RegistryStorage
from kithrec.training.jobs import retention
from kithrec.training.jobs.run import NothingChangedError, close_abandoned_runs, train
from kithrec.training.pipeline import NothingToLearnError
from tests.bundles import publish_fake_bundle
from tests.databases import environment
from tests.servers import wait_until
from tests.stores import erase_user
from tests.trainings import put_random_like


class SimulatedCrash(BaseException):
    pass


@contextmanager
def crash_after(write_count):
    """Make every registry write after the first `write_count` raise, including those in exception handlers."""
    write_counter = count()

    def wrap_write(method):
        def write(*arguments):
            if next(write_counter) >= write_count:
                raise SimulatedCrash
            method(*arguments)

        return write

    with pytest.MonkeyPatch.context() as patch:
        for name in ("_write_stream", "delete_path"):
            patch.setattr(RegistryStorage, name, wrap_write(getattr(RegistryStorage, name)))
        yield


def test_a_training_publishes_records_and_leaves_no_scratch_files(settings, store, registry, builder):
    (settings.home / "training" / "left-by-a-killed-run").mkdir(parents=True)
    put_random_like(store)
    run = train(settings)
    assert (run.outcome, run.manifest.log_position) == ("promoted", store.read_head())
    assert (registry.get_active_version(), registry.list_runs()) == (run.version, [run])
    assert not any((settings.home / "training").iterdir())


def test_a_rejected_model_is_recorded_and_the_command_still_succeeds(settings, store, registry, builder):
    put_random_like(store)
    first = train(settings)
    builder.passes = False
    result = CliRunner().invoke(main, ["train"], env=environment(settings))
    assert result.exit_code == 0
    assert all(
        arguments in result.output for arguments in ("was rejected", "clearly worse", "scale: binary", "popularity")
    )
    assert (builder.active, registry.get_active_version(), registry.list_runs()[0].outcome) == (
        first.version,
        first.version,
        "rejected",
    )


def test_after_a_rollback_new_models_wait_for_the_operator(settings, store, registry, builder):
    def run_cli(*arguments):
        result = CliRunner().invoke(main, arguments, env=environment(settings))
        assert result.exit_code == 0, result.output
        return result.output

    put_random_like(store)
    first, _ = train(settings), train(settings)
    assert first.version in run_cli("models", "rollback")
    third = train(settings)
    assert (third.outcome, registry.get_active_version()) == ("held", first.version)
    assert f"{first.version}  active  promoted" in run_cli("models", "list")
    run_cli("models", "promote", third.version)
    assert registry.get_active_version() == third.version
    assert train(settings).outcome == "promoted"


def test_with_nothing_to_learn_the_command_says_so_and_records_no_failure(settings, registry, builder):
    builder.error = NothingToLearnError("there are no likes")
    result = CliRunner().invoke(main, ["train"], env=environment(settings))
    assert (result.exit_code, registry.list_runs()) == (1, [])
    assert result.output.splitlines()[-1] == "Error: there are no likes"


def test_a_failure_is_recorded_with_its_cause(settings, store, registry, builder):
    put_random_like(store)
    first = train(settings)
    builder.error = OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(KithrecError, match="No space left"):
        train(settings)
    failed = registry.list_runs()[0]
    assert (failed.outcome, registry.get_active_version()) == ("failed", first.version)
    assert "No space left" in failed.cause


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_crash_before_any_registry_write_leaves_an_intact_model(settings, store, registry, builder):
    settings = settings.model_copy(update={"keep_models": 2})
    put_random_like(store)
    train(settings)
    for write_count in count():
        with crash_after(write_count), suppress(SimulatedCrash):
            train(settings)
            break
        for version in registry.list_fallback_versions():
            registry.verify_bundle(version)
        assert train(settings).version == registry.get_active_version()
        for version in registry.list_bundle_versions():
            registry.verify_bundle(version)
        assert all(run.outcome != "running" for run in registry.list_runs())
    assert write_count >= 8


def test_a_second_trainer_is_rejected(settings, store, registry, builder):
    with store.lock_trainer(), pytest.raises(TrainerBusy):
        train(settings)
    assert registry.list_runs() == []


def test_a_trainer_whose_lock_was_taken_over_publishes_nothing(settings, store, registry, builder):
    put_random_like(store)
    builder.on_call = lambda: close_abandoned_runs(registry)
    with pytest.raises(KithrecError, match="lock was lost"):
        train(settings)
    assert registry.list_bundle_versions() == []


def test_if_changed_trains_only_after_writes_or_corruption(settings, store, registry, builder):
    put_random_like(store)
    train(settings)
    with pytest.raises(NothingChangedError):
        train(settings, if_changed=True)
    put_random_like(store)
    second = train(settings, if_changed=True)
    (settings.home / "models" / "bundles" / second.version / "manifest.json").write_text("")
    assert train(settings, if_changed=True).outcome == "promoted"
    assert builder.active == registry.list_fallback_versions()[-1]


def test_the_log_is_trimmed_to_the_previous_model_and_old_models_are_pruned(settings, store, registry, builder):
    runs = []
    for _ in range(3):
        put_random_like(store)
        runs.append(train(settings.model_copy(update={"keep_models": 2})))
    assert registry.list_bundle_versions() == [runs[2].version, runs[1].version]
    assert len(store.read_changes(runs[1].manifest.log_position)[0]) == 1
    with pytest.raises(LogGap):
        store.read_changes(runs[0].manifest.log_position)


def test_a_recent_erasure_respects_the_pin_and_an_old_one_overrides_it(settings, store, registry, builder, monkeypatch):
    put_random_like(store)
    first, _ = train(settings), train(settings)
    registry.roll_back_version()
    copy = registry.fetch_bundle(first.version)
    erase_user(store, "ana")
    held = train(settings)
    assert registry.get_active_version() == first.version
    monkeypatch.setattr(retention, "REPLACE_AFTER", timedelta(0))
    forced = train(settings, if_changed=True)
    assert builder.active is None  # so the gate has nothing to compare with
    assert (registry.list_fallback_versions(), registry.is_version_pinned()) == ([forced.version], False)
    assert (registry.list_bundle_versions(), copy.exists()) == ([forced.version, held.version], False)


def test_training_waits_for_an_import_and_sees_all_of_it(settings, store, builder):
    messages = []
    with ThreadPoolExecutor(1) as pool:
        with store.lock_imports():
            put_random_like(store)
            training = pool.submit(train, settings, report_progress=messages.append)
            wait_until(lambda: "Waiting for an import to finish" in messages)
            put_random_like(store)
        assert training.result().manifest.log_position == store.read_head()


def test_an_import_that_starts_just_before_the_snapshot_is_waited_for(settings, store, builder):
    with ExitStack() as running_import:

        def interleave_import(message):
            if message == "Reading the store":
                running_import.enter_context(store.lock_imports())
                put_random_like(store)
            elif message == "Waiting for an import to finish":
                put_random_like(store)
                running_import.close()

        assert (
            train(settings, report_progress=interleave_import).manifest.log_position.position
            == store.read_head().position
            == 2
        )


def test_models_with_an_erased_user_expire_days_after_the_next_training(settings, store, registry, builder, tmp_path):
    for version, days_old in (("v1", 6), ("v2", 5), ("v3", 4), ("v4", 2), ("v5", 1)):  # an erasure between each two
        put_random_like(store)
        publish_fake_bundle(registry, tmp_path, version, days_old=days_old, log_position=store.read_head())
        erase_user(store, f"after {version}")
        with store.database.writing() as (session, head, now):
            erased_at = now - (days_old - 0.5) * 86_400
            session.execute(
                "UPDATE kithrec_erasure_times SET erased_at = ? WHERE position = ?", erased_at, head.position
            )
    assert retention.list_expired_versions(store, registry) == ["v2", "v1"]
    for version in ("v5", "v4", "v3"):
        (settings.home / "models" / "bundles" / version / "manifest.json").write_text("")
    assert retention.list_expired_versions(store, registry) == ["v1"]  # v2 is now the last usable model


def test_training_reports_missing_models_but_not_a_first_training(settings, store, builder):
    put_random_like(store)
    for expected in (False, True):
        messages = []
        assert train(settings, report_progress=messages.append).outcome == "promoted"
        assert any("models are missing" in message for message in messages) is expected
        shutil.rmtree(settings.home / "models")
