"""Converts the registry's bundles and records to the current model format, for `kithrec migrate`.

An object store cannot replace a directory atomically. So a converted bundle is first uploaded to STAGING_DIRECTORY,
then copied over the original, with the checksums file last. At any moment one of the two copies is valid, and an
interrupted migration resumes from that one.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from kithrec.errors import KithrecError
from kithrec.migrations.models.format_2 import convert_bundle, convert_record
from kithrec.model.bundle import CHECKSUMS_FILE, FORMAT, BundleError, OutdatedFormatError, verify_bundle
from kithrec.store.errors import TrainerBusy
from kithrec.store.registry.errors import InvalidRecordError
from kithrec.store.registry.registry import STAGING_DIRECTORY, Registry
from kithrec.store.registry.storage import RegistryStorage
from kithrec.store.store import LOCK_POLL_SECONDS, Store

Report = Callable[[str], None]


def migrate_registry(registry: Registry, store: Store, report: Report) -> None:
    """Idempotent. Corrupt bundles and records are reported and left in place."""
    if registry.list_outdated_bundles() or _list_outdated_records(registry) or registry.is_migration_incomplete():
        with _wait_for_trainer_lock(store, report):
            for version in registry.list_outdated_bundles():
                report(_migrate_bundle(registry, version))
            registry.storage.delete_path(STAGING_DIRECTORY)
            # Last, because services load no model until the version lists are converted.
            for name in (names := _list_outdated_records(registry)):
                if content := registry.storage.read_file(name):
                    registry.storage.write_file(name, convert_record(content))
            if names:
                report(f"Converted {len(names)} registry records to format {FORMAT}.")
    for name, record_type in registry.list_record_types().items():
        try:
            registry.read_record(name, record_type)
        except InvalidRecordError as error:
            report(f"Warning: {error}")


def _list_outdated_records(registry: Registry) -> list[str]:
    return list(filter(registry.is_file_outdated, registry.list_record_types()))


@contextmanager
def _wait_for_trainer_lock(store: Store, report: Report) -> Iterator[None]:
    with ExitStack() as stack:
        for attempt in count():
            with suppress(TrainerBusy):
                stack.enter_context(store.lock_trainer())
                break
            if attempt == 0:
                report("Waiting for a training to finish")
            time.sleep(LOCK_POLL_SECONDS)
        yield


def _migrate_bundle(registry: Registry, version: str) -> str:
    """Return a message that states the result."""
    storage, prefix, staging_prefix = registry.storage, f"bundles/{version}", f"{STAGING_DIRECTORY}/{version}"
    with registry.cache.create_temporary_directory() as directory:
        bundle_directory = directory / "staged" / version
        storage.download_directory(staging_prefix, bundle_directory)
        try:
            verify_bundle(bundle_directory)
        except BundleError:  # no interrupted migration has staged this bundle completely
            bundle_directory = directory / version
            storage.download_directory(prefix, bundle_directory)
            try:
                verify_bundle(bundle_directory)
            except BundleError as error:
                return f"Warning: {error}. It was not converted."
            except OutdatedFormatError:
                _convert_and_verify(bundle_directory, storage.get_url(prefix))
            storage.delete_path(staging_prefix)
            storage.upload_directory(bundle_directory, staging_prefix)
        _replace_bundle(storage, bundle_directory, prefix)
    storage.delete_path(staging_prefix)
    return f"Converted model {version} to format {FORMAT}."


def _convert_and_verify(bundle_directory: Path, url: str) -> None:
    try:
        convert_bundle(bundle_directory)
        verify_bundle(bundle_directory)
    except (BundleError, ValueError, LookupError, TypeError) as error:
        raise KithrecError(
            f"model {bundle_directory.name} cannot be converted: {error!r}. It is unchanged. To continue without it, "
            f"delete {url} and run `kithrec migrate` again"
        ) from error


def _replace_bundle(storage: RegistryStorage, bundle_directory: Path, prefix: str) -> None:
    checksums = (bundle_directory / CHECKSUMS_FILE).read_bytes()
    for name in storage.list_files(prefix):
        if not (bundle_directory / name).is_file():
            storage.delete_path(f"{prefix}/{name}")
    (bundle_directory / CHECKSUMS_FILE).unlink()
    storage.upload_directory(bundle_directory, prefix)
    storage.write_file(f"{prefix}/{CHECKSUMS_FILE}", checksums)
