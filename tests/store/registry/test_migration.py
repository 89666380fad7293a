"""`kithrec migrate` on the registry of release 0.1.0, beside a database whose schema is already current."""

import json
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.errors import KithrecError
from kithrec.model.bundle import OutdatedFormatError, verify_bundle
from kithrec.model.manifest import QualityReport
from kithrec.settings import Settings
from kithrec.store.registry import Registry
from kithrec.store.registry.storage import RegistryStorage
from kithrec.store.store import Store
from kithrec.store.upgrade import upgrade_installation
from kithrec.training.jobs.run import train

ARCHIVE = Path(__file__).parents[2] / "released/0.1.0.tar.xz"
COLD_VERSION, WARM_VERSION = "20270106T063300Z", "20270106T063339Z"

on_directory_only = pytest.mark.parametrize("models_url", ["directory"], indirect=True)


class SimulatedKill(BaseException):
    """No handler in the product catches it."""


@pytest.fixture(scope="module")
def released_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory, [member for member in archive if member.name.startswith("sqlite/home/models")])
    return directory / "sqlite/home/models"


@pytest.fixture
def settings(models_url, tmp_path):
    return Settings(home=tmp_path / "home", models_url=models_url)


@pytest.fixture
def registry(settings, released_directory):
    """The released registry, after a rollback."""
    Store.open(settings).close()
    registry = Registry.open(settings)
    for name in ("bundles", "runs"):
        registry.storage.upload_directory(released_directory / name, name)
    for name in ("promoted.json", "plan.json"):
        registry.storage.write_file(name, (released_directory / name).read_bytes())
    registry.storage.write_file("held.json", json.dumps({"versions": [COLD_VERSION]}).encode())
    return registry


def run_migration(settings):
    messages = []
    upgrade_installation(settings, messages.append)
    return "\n".join(messages)


def read_tree(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@contextmanager
def kill_at_write(write_index):
    """Raise SimulatedKill instead of the write or deletion with `write_index`. Yield the names changed so far."""
    changed_names = []

    def intercept_method(method):
        def call_or_raise(storage, name, *arguments):
            if len(changed_names) == write_index:
                raise SimulatedKill
            changed_names.append(name)
            method(storage, name, *arguments)

        return call_or_raise

    with pytest.MonkeyPatch.context() as patch:
        for name in ("_write_stream", "delete_path"):
            patch.setattr(RegistryStorage, name, intercept_method(getattr(RegistryStorage, name)))
        yield changed_names


def assert_migrated(registry):
    registry.require_migrated_bundles()
    assert (registry.list_fallback_versions(), registry.is_version_pinned()) == ([COLD_VERSION], True)
    assert registry.get_next_run_time().isoformat() == "2027-01-07T03:00:00+00:00"
    manifests = [verify_bundle(registry.fetch_bundle(version)) for version in (WARM_VERSION, COLD_VERSION)]
    assert [run.manifest for run in registry.list_runs()] == manifests


def test_an_interrupted_migration_resumes_and_replaces_stale_cached_copies(registry, settings, released_directory):
    shutil.copytree(released_directory / "bundles", registry.cache.directory, dirs_exist_ok=True)
    file_count = len(registry.storage.list_files(f"bundles/{WARM_VERSION}"))
    with pytest.raises(SimulatedKill), kill_at_write(file_count * 3 // 2):
        run_migration(settings)
    assert f"Converted model {WARM_VERSION}" in run_migration(settings)
    assert_migrated(registry)
    with kill_at_write(0):
        assert "Converted" not in run_migration(settings)


@on_directory_only
def test_a_warm_started_model_does_not_claim_the_quality_of_its_predecessor(registry, settings):
    run_migration(settings)
    warm, cold = (run.manifest for run in registry.list_runs())
    assert cold.quality and cold.get_latest_report() == QualityReport(version=cold.version, quality=cold.quality)
    assert (warm.is_warm_start, warm.quality) == (True, {})
    assert warm.get_latest_report() == QualityReport(version=None, quality=cold.quality)


@on_directory_only
def test_a_migration_killed_in_any_phase_gives_the_same_files(registry, settings, models_url, tmp_path, monkeypatch):
    directory = Path(models_url)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    shutil.rmtree(directory / "bundles" / COLD_VERSION)  # halves the run time
    original_directory = shutil.copytree(directory, tmp_path / "original")
    with kill_at_write(None) as changed_names:
        run_migration(settings)
    expected_files = read_tree(directory)
    assert not any("item_blend" in path.parts or "migration" in path.parts for path in expected_files)

    # Every write of a JSON file, every deletion of a directory, and a sample of the other changes.
    write_indices = [
        index for index, name in enumerate(changed_names) if index % 50 == 25 or Path(name).suffix in (".json", "")
    ]
    for write_index in write_indices:
        shutil.rmtree(directory)
        shutil.copytree(original_directory, directory)
        with pytest.raises(SimulatedKill), kill_at_write(write_index):
            run_migration(settings)
        with pytest.raises(KithrecError, match="run `kithrec migrate`"):
            registry.prune_versions(0)
        run_migration(settings)
        assert read_tree(directory) == expected_files, changed_names[write_index]


@on_directory_only
@pytest.mark.parametrize("are_records_migrated", [False, True])
def test_commands_refuse_unmigrated_models_and_change_nothing(
    registry, settings, models_url, released_directory, are_records_migrated
):
    if are_records_migrated:
        run_migration(settings)
        shutil.rmtree(Path(models_url, "bundles"))
        shutil.copytree(released_directory / "bundles", Path(models_url, "bundles"))
    expected_files = read_tree(Path(models_url))
    with pytest.raises(KithrecError, match="run `kithrec migrate`"):
        train(settings)
    with pytest.raises(OutdatedFormatError):
        registry.delete_versions([COLD_VERSION])
    environment = {"KITHREC_HOME": str(settings.home), "KITHREC_MODELS_URL": models_url}
    for arguments in (["promote", WARM_VERSION], ["repair"]):
        result = CliRunner().invoke(main, ["models", *arguments], env=environment)
        assert (result.exit_code, "run `kithrec migrate`" in result.output) == (1, True)
    assert read_tree(Path(models_url)) == expected_files


@on_directory_only
def test_a_corrupt_bundle_is_left_unchanged_and_blocks_nothing(registry, settings, models_url):
    bundle_directory = Path(models_url, "bundles", WARM_VERSION)
    (bundle_directory / "network/items.npy").write_bytes(b"truncated")
    expected_files = read_tree(bundle_directory)
    assert f"model {WARM_VERSION} is damaged: network/items.npy does not match" in run_migration(settings)
    assert read_tree(bundle_directory) == expected_files
    registry.verify_bundle(COLD_VERSION)
    registry.require_migrated_bundles()


@on_directory_only
def test_the_migration_waits_for_the_trainer_lock_only_if_it_has_work(registry, settings):
    is_waiting = Event()
    with Store.open(settings) as store, ThreadPoolExecutor(1) as executor:
        with store.lock_trainer():
            future = executor.submit(
                upgrade_installation, settings, lambda line: "Waiting" in line and is_waiting.set()
            )
            assert is_waiting.wait(30)
            assert registry.list_outdated_bundles() == [WARM_VERSION, COLD_VERSION]
        future.result()
        with store.lock_trainer():
            assert "Waiting" not in run_migration(settings)
