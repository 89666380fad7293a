"""Publishing, fetching, promoting and pruning model bundles."""

import shutil
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Self

from kithrec.errors import KithrecError
from kithrec.model.bundle import CHECKSUMS_FILE, BundleError, OutdatedFormatError, verify_bundle
from kithrec.settings import Settings
from kithrec.store.registry import ownership
from kithrec.store.registry.cache import BundleCache
from kithrec.store.registry.errors import MissingModelsError
from kithrec.store.registry.metadata import MAX_RUN_COUNT, PINNED_FILE, PROMOTED_FILE, RegistryMetadata
from kithrec.store.registry.records import Run, VersionList
from kithrec.store.registry.storage import RegistryStorage
from kithrec.store.store import Store

STAGING_DIRECTORY = "migration"  # exists only during `kithrec migrate`, or after an interrupted one


class Registry(RegistryMetadata):
    """Thread-safe. Any method may raise RegistryUnavailableError.

    With a `store`, fetching, downloading, verifying or promoting another store's model raises ForeignModelError, and
    rolling back and pruning skip it.
    """

    def __init__(self, storage: RegistryStorage, cache: BundleCache, store: Store | None) -> None:
        super().__init__(storage)
        self.cache, self._store = cache, store

    @classmethod
    def open(cls, settings: Settings, store: Store | None = None, fallback_cache: Path | None = None) -> Self:
        url = settings.models_url.get_secret_value() if settings.models_url else str(settings.home / "models")
        return cls(RegistryStorage(url), BundleCache(settings, fallback_cache), store)

    def require_present(self) -> None:
        """Raise MissingModelsError if the store has had an active model and the registry has no version list."""
        if self._store and self.storage.read_file(PROMOTED_FILE) is None and self._store.has_models():
            raise MissingModelsError(self.storage.url)

    def require_migrated_bundles(self) -> None:
        """Raise OutdatedFormatError if `kithrec migrate` has a bundle left to convert."""
        if self.is_migration_incomplete():
            raise OutdatedFormatError(f"the migration of {self.storage.url} is incomplete: run `kithrec migrate`")
        for version in self.list_outdated_bundles():
            with suppress(BundleError):  # a corrupt bundle cannot be converted
                self.verify_bundle(version)

    def is_migration_incomplete(self) -> bool:
        return bool(self.storage.list_files(STAGING_DIRECTORY))

    def list_outdated_bundles(self) -> list[str]:
        """Return the versions whose bundles are in an earlier release's format."""
        return [
            version
            for version in self.list_bundle_versions()
            if self.is_file_outdated(f"bundles/{version}/{CHECKSUMS_FILE}")
        ]

    def is_foreign(self, version: str) -> bool:
        """Whether the run or model `version` belongs to another store. An import in progress can change the result."""
        if self._store is None or ownership.is_run_of(self._store, run := self.get_run(version)):
            return False
        with self.cache.create_temporary_directory() as directory:
            for name in ownership.GRAPH_DIRECTORIES:
                self.storage.download_directory(f"bundles/{version}/{name}", directory / name)
            return ownership.has_foreign_data(self._store, run, directory)

    def find_own_active_version(self) -> str | None:
        """Return the first fallback version that belongs to the store."""
        return next((version for version in self.list_fallback_versions() if not self.is_foreign(version)), None)

    def list_own_runs(self, limit: int) -> list[Run]:
        """Return the store's latest runs, newest first."""
        runs = (self.get_run(version) for version in self.list_run_versions() if not self.is_foreign(version))
        return list(islice(filter(None, runs), limit))

    def list_bundle_versions(self) -> list[str]:
        """Return the versions that have bundle files, newest first."""
        return self.storage.list_children("bundles")[::-1]

    def publish_bundle(self, version: str, bundle_directory: Path) -> None:
        """Upload a finalized bundle. Nothing reads it until it is promoted."""
        self.storage.upload_directory(bundle_directory, f"bundles/{version}")

    def fetch_bundle(self, version: str) -> Path:
        """Return a verified local copy. Workers map the copy, so corruption of the original cannot affect them."""
        bundle_directory = self.cache.directory / version
        with self.cache.lock_directory():
            if not bundle_directory.exists():
                # On a machine that runs no service, nothing else prunes the cache.
                self.cache.delete_stale_copies(self.list_bundle_versions())
                return self.download_bundle(version, self.cache.directory)
        # Verified outside the lock, so that workers verify concurrently.
        if not _is_valid_bundle(bundle_directory):
            with self.cache.lock_directory():
                if not _is_valid_bundle(bundle_directory):
                    return self.download_bundle(version, self.cache.directory)
        self._require_ownership(version, bundle_directory)
        return bundle_directory

    def download_bundle(self, version: str, parent_directory: Path) -> Path:
        """Copy a bundle into a new subdirectory of `parent_directory`, bypassing the cache, and verify it."""
        bundle_directory = parent_directory / version
        shutil.rmtree(bundle_directory, ignore_errors=True)
        try:
            self.storage.download_directory(f"bundles/{version}", bundle_directory)
            verify_bundle(bundle_directory)
            self._require_ownership(version, bundle_directory)
        except KithrecError:
            shutil.rmtree(bundle_directory, ignore_errors=True)
            raise
        return bundle_directory

    def verify_bundle(self, version: str) -> None:
        """Raise BundleError unless the registry's own copy is valid."""
        with self.cache.create_temporary_directory() as directory:
            self.download_bundle(version, directory)

    def promote_version(self, version: str, cause: str = "promoted by the operator") -> None:
        """Make `version` active, and remove the pin of a rollback."""
        if version not in self.list_bundle_versions():
            raise KithrecError(f"no model {version!r} is kept; `kithrec models list` shows those that are")
        self.verify_bundle(version)
        run = self.get_run(version)
        self._prepend_version(version)
        self.storage.delete_path(PINNED_FILE)
        if run and run.outcome != "promoted":
            self.save_run(run.model_copy(update={"outcome": "promoted", "cause": cause}))

    def roll_back_version(self) -> str:
        """Activate the latest earlier version that is valid, pin it until the next `promote_version`, and return it."""
        versions, causes = self.list_fallback_versions(), ["there is no earlier model to go back to"]
        for index, version in enumerate(versions[1:], start=1):
            try:
                self.verify_bundle(version)
            except BundleError as error:
                causes.append(str(error))
            else:
                self.write_record(PINNED_FILE, VersionList(versions=versions[index:]))
                return version
        raise KithrecError("; ".join(causes))

    def delete_versions(self, versions: Collection[str]) -> None:
        """Delete bundles. If the active version is among them, the next fallback version becomes active."""
        self.require_migrated_bundles()
        self._unlist_versions(versions)
        for version in versions:
            self.storage.delete_path(f"bundles/{version}")
        self.prune_cache()

    def prune_versions(self, keep_count: int) -> None:
        """Keep the first `keep_count` fallback versions, and the newest `keep_count` bundles for manual promotion."""
        versions = self.list_bundle_versions()
        foreign = set(filter(self.is_foreign, versions))
        fallback = [version for version in self.list_fallback_versions() if version not in foreign]
        complete = [
            version
            for version in versions
            if version not in foreign and (run := self.get_run(version)) and run.manifest
        ]
        retained = {*fallback[:keep_count], *complete[:keep_count], *foreign}
        self.delete_versions([version for version in versions if version not in retained])
        for version in set(self.list_run_versions()[MAX_RUN_COUNT:]) - retained:
            self.delete_run(version)

    def prune_cache(self) -> None:
        """Delete this machine's copies of the bundles that the registry no longer has."""
        with self.cache.lock_directory():
            self.cache.delete_stale_copies(self.list_bundle_versions())

    def _require_ownership(self, version: str, bundle_directory: Path) -> None:
        if self._store and not ownership.is_in_change_log(self._store, bundle_directory):
            ownership.require_ownership(self._store, self.get_run(version), bundle_directory)


def _is_valid_bundle(bundle_directory: Path) -> bool:
    try:
        verify_bundle(bundle_directory)
    except BundleError, OutdatedFormatError:
        return False
    return True
