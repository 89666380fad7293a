"""Reads and writes the registry's records: the run history, the version lists and the scheduler's state."""

from collections.abc import Collection
from datetime import datetime

from kithrec.model.bundle import FORMAT
from kithrec.store.registry.records import Record, Run, SchedulerState, VersionList, parse_format, parse_record
from kithrec.store.registry.storage import RegistryStorage

MAX_RUN_COUNT = 100
PROMOTED_FILE, PINNED_FILE, SCHEDULER_FILE = "promoted.json", "held.json", "plan.json"


class RegistryMetadata:
    """The part of `Registry` that reads no bundle."""

    def __init__(self, storage: RegistryStorage) -> None:
        self.storage = storage

    def get_active_version(self) -> str | None:
        return next(iter(self.list_fallback_versions()), None)

    def list_fallback_versions(self) -> list[str]:
        """Return the active version, then the previously active ones: the order in which to try loading them."""
        record = self.read_record(PINNED_FILE, VersionList) or self.read_record(PROMOTED_FILE, VersionList)
        return record.versions if record else []

    def is_model_withdrawn(self) -> bool:
        """Whether the last model was deleted deliberately. An unmounted volume has no active version either."""
        return self.read_record(PROMOTED_FILE, VersionList) == VersionList(versions=[])

    def is_version_pinned(self) -> bool:
        """Whether a rollback blocks automatic promotion."""
        return self.read_record(PINNED_FILE, VersionList) is not None

    def promote_unless_pinned(self, version: str) -> bool:
        """Make the published `version` active unless a rollback pins another, and return whether it is active."""
        if not self.is_version_pinned():
            self._prepend_version(version)
        return not self.is_version_pinned()

    def list_run_versions(self) -> list[str]:
        """Return the versions that have a run record, newest first."""
        names = reversed(self.storage.list_children("runs"))
        return [name.removesuffix(".json") for name in names if name.endswith(".json")]

    def list_runs(self, limit: int = MAX_RUN_COUNT) -> list[Run]:
        """Return the latest training runs, newest first."""
        return [run for version in self.list_run_versions()[:limit] if (run := self.get_run(version))]

    def get_run(self, version: str) -> Run | None:
        return self.read_record(f"runs/{version}.json", Run)

    def save_run(self, run: Run) -> None:
        self.write_record(f"runs/{run.version}.json", run)

    def delete_run(self, version: str) -> None:
        self.storage.delete_path(f"runs/{version}.json")

    def get_scheduler_state(self) -> SchedulerState | None:
        return self.read_record(SCHEDULER_FILE, SchedulerState)

    def save_scheduler_state(self, state: SchedulerState) -> None:
        self.write_record(SCHEDULER_FILE, state)

    def get_next_run_time(self) -> datetime | None:
        """Return None if no scheduler has ever run, and a past time if it is training or has stopped."""
        return state.next_run if (state := self.get_scheduler_state()) else None

    def list_record_types(self) -> dict[str, type[Record]]:
        """Return the type of each possible record by file name, with the runs first and the version lists last."""
        run_types = {f"runs/{version}.json": Run for version in self.list_run_versions()}
        return {**run_types, SCHEDULER_FILE: SchedulerState, PROMOTED_FILE: VersionList, PINNED_FILE: VersionList}

    def is_file_outdated(self, name: str) -> bool:
        """Whether the record or checksums file `name` exists and is in an earlier release's format."""
        format_version = parse_format(self.storage.read_file(name) or b"")
        return format_version is not None and format_version < FORMAT

    def read_record[T: Record](self, name: str, record_type: type[T]) -> T | None:
        """Return None only if the file does not exist. Raise InvalidRecordError if it is invalid."""
        content = self.storage.read_file(name)
        return None if content is None else parse_record(content, record_type, self.storage.get_url(name))

    def write_record(self, name: str, record: Record) -> None:
        self.storage.write_file(name, record.model_dump_json(indent=1).encode())

    def _prepend_version(self, version: str) -> None:
        self.read_record(PROMOTED_FILE, VersionList)  # an invalid list must not be overwritten, even under a pin
        other_versions = [other for other in self.list_fallback_versions() if other != version]
        self.write_record(PROMOTED_FILE, VersionList(versions=[version, *other_versions]))

    def _unlist_versions(self, versions: Collection[str]) -> None:
        records = {name: self.read_record(name, VersionList) for name in (PROMOTED_FILE, PINNED_FILE)}
        for name, record in records.items():
            if record and set(record.versions) & set(versions):
                remaining_versions = [version for version in record.versions if version not in versions]
                if remaining_versions or name == PROMOTED_FILE:
                    self.write_record(name, VersionList(versions=remaining_versions))
                else:
                    self.storage.delete_path(name)
