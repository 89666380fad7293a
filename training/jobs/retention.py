"""Retention between trainings: of models, of the change log, and of erased users' data in both."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import filterfalse, islice
from pathlib import Path

from kithrec.model.bundle import BundleError
from kithrec.store.registry import Registry
from kithrec.store.store import Store

REJECTED_ROWS_PERIOD = timedelta(days=7)
ROLLBACK_PERIOD = timedelta(days=3)  # retention of a model with an erased user, after a training that excludes them
# Deadlines from the erasure, for when no training succeeds or a rollback pins the active model.
REPLACE_AFTER = timedelta(days=21)  # any sound model then replaces the active one, despite the gate or a pin
WITHDRAW_AFTER = timedelta(days=28)  # the active model is then deleted, and the service runs without one


def must_replace(store: Store, registry: Registry) -> bool:
    active = registry.find_own_active_version()
    return active is not None and _get_erasure_age(store, registry, active) > REPLACE_AFTER


def list_expired_versions(store: Store, registry: Registry) -> list[str]:
    """Return the versions that must be deleted because they may contain an erased user."""
    active, versions = registry.find_own_active_version(), registry.list_bundle_versions()
    ages = {version: _get_erasure_age(store, registry, version) for version in versions}
    overdue = {
        version for version in versions if ages[version] > (WITHDRAW_AFTER if version == active else REPLACE_AFTER)
    }
    superseded = _find_superseded(registry, ages) - {active}
    return [version for version in versions if version in overdue | superseded and not registry.is_foreign(version)]


def _find_superseded(registry: Registry, erasure_ages: dict[str, timedelta]) -> set[str]:
    """Return the models with a user who was erased before a successful training that is past ROLLBACK_PERIOD."""
    now = datetime.now(UTC)
    start_times = (
        run.started_at
        for run in registry.list_runs()
        if run.outcome in ("promoted", "held")
        and now - (run.finished_at or now) > ROLLBACK_PERIOD
        and not registry.is_foreign(run.version)
    )
    if not any(erasure_ages.values()) or (started := next(start_times, None)) is None:
        return set()
    superseded = {version for version, age in erasure_ages.items() if age > now - started}
    if superseded and (usable := _find_first_usable(registry)):
        return superseded - {usable}
    return set()


def _find_first_usable(registry: Registry) -> str | None:
    """Return the model that a service would load."""
    for version in registry.list_fallback_versions():
        with suppress(BundleError):
            registry.verify_bundle(version)
            return version
    return None


def prune_models(store: Store, registry: Registry, keep_count: int) -> None:
    """The caller must hold the trainer lock, since a model that is being published looks like an orphan."""
    registry.delete_versions(list_expired_versions(store, registry))
    registry.prune_versions(keep_count)


def prune_rejected_rows(home: Path) -> None:
    """Delete the files in which imports listed rejected rows by default. Those of release 0.1.0 hold ids."""
    cutoff = (datetime.now(UTC) - REJECTED_ROWS_PERIOD).timestamp()
    for path in (home / "rejected").glob("*Z.csv"):
        with suppress(OSError):
            if path.stat().st_mtime < cutoff:
                path.unlink()


def trim_log(store: Store, registry: Registry, keep_count: int) -> None:
    """Keep the log since the previous model, for lagging workers and fast rollback.

    A pinned old model does not count.
    """
    recent = [run.manifest for run in registry.list_own_runs(keep_count) if run.manifest]
    fallback_versions = list(islice(filterfalse(registry.is_foreign, registry.list_fallback_versions()), 2))
    needed = [manifest for manifest in recent if manifest.version in fallback_versions]
    if len(recent) > 1:
        store.trim_log((needed if len(needed) == 2 else recent)[-1].log_position)


def _get_erasure_age(store: Store, registry: Registry, version: str) -> timedelta:
    """Return the time since the earliest erasure of a user whom the model may contain."""
    run = registry.get_run(version)
    position, started = (
        (run.manifest.log_position.position, run.started_at.timestamp()) if run and run.manifest else (0, 0.0)
    )
    erased = store.find_first_erasure(position, started)
    return timedelta(0) if erased is None else datetime.now(UTC) - datetime.fromtimestamp(erased, UTC)
