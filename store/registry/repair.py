"""Rebuilds corrupt registry records from the bundles and the other records, for `kithrec models repair`."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import PurePosixPath

from kithrec.model.bundle import BundleError, verify_bundle
from kithrec.store.registry.errors import CorruptRecordError
from kithrec.store.registry.metadata import PINNED_FILE, PROMOTED_FILE
from kithrec.store.registry.records import Outcome, Record, Run, VersionList
from kithrec.store.registry.registry import Registry

BACKUP_DIRECTORY = "corrupt"


def repair_records(registry: Registry) -> Iterator[str]:
    """Back up and rebuild each corrupt record, and yield a message for it. The caller must hold the trainer lock."""
    registry.require_migrated_bundles()
    for name, record_type in registry.list_record_types().items():
        with suppress(CorruptRecordError):
            registry.read_record(name, record_type)
            continue
        registry.storage.write_file(f"{BACKUP_DIRECTORY}/{name}", registry.storage.read_file(name) or b"")
        record: Record | None = None  # the scheduler recreates its own state
        if record_type is Run:
            record = _rebuild_run(registry, PurePosixPath(name).stem)
        elif name == PROMOTED_FILE:
            record = _rebuild_promoted_list(registry)
        elif name == PINNED_FILE:
            record = _rebuild_pinned_list(registry)
        if record:
            registry.write_record(name, record)
        else:
            registry.storage.delete_path(name)
        yield f"{'Rebuilt' if record else 'Deleted'} {name}. The corrupt file is now {BACKUP_DIRECTORY}/{name}."


def _rebuild_run(registry: Registry, version: str) -> Run | None:
    """Return None if the run has no valid bundle."""
    with registry.cache.create_temporary_directory() as directory:
        registry.storage.download_directory(f"bundles/{version}", directory)
        try:
            manifest = verify_bundle(directory)
        except BundleError:
            return None
    was_active = manifest.gate_result.passed
    with suppress(CorruptRecordError):
        if promoted := registry.read_record(PROMOTED_FILE, VersionList):
            was_active = version in promoted.versions
    outcome: Outcome = "promoted" if was_active else "held" if manifest.gate_result.passed else "rejected"
    return Run(
        version=version,
        started_at=manifest.created_at - timedelta(seconds=manifest.duration_seconds),
        finished_at=manifest.created_at,
        outcome=outcome,
        cause="rebuilt from the model's manifest",
        manifest=manifest,
    )


def _rebuild_promoted_list(registry: Registry) -> VersionList:
    runs = map(registry.get_run, registry.list_bundle_versions())
    return VersionList(versions=[run.version for run in runs if run and run.outcome == "promoted"])


def _rebuild_pinned_list(registry: Registry) -> VersionList | None:
    """Assume one rollback, so that the model which the operator rolled back does not become active again."""
    promoted = registry.read_record(PROMOTED_FILE, VersionList)
    return VersionList(versions=promoted.versions[1:] or promoted.versions) if promoted and promoted.versions else None
