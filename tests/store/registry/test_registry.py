import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from kithrec.errors import KithrecError
from kithrec.model.bundle import BundleError, load_arrays, verify_bundle
from kithrec.settings import Settings
from kithrec.store.registry import Registry
from kithrec.store.registry import registry as registry_module
from kithrec.store.registry.errors import RegistryUnavailableError
from tests.bundles import publish_fake_bundle, write_fake_bundle


@pytest.fixture
def registry(models_url, tmp_path):
    return Registry.open(Settings(home=tmp_path / "home", models_url=models_url))


@pytest.fixture
def replica(models_url, tmp_path):
    return Registry.open(Settings(home=tmp_path / "replica", models_url=models_url))


@pytest.fixture
def three_versions(registry, tmp_path):
    for version in ("v1", "v2", "v3"):
        publish_fake_bundle(registry, tmp_path, version)


@pytest.mark.parametrize(
    ("cache_target", "expected_directory"),
    [("volume", "home"), ("/proc", "fallback"), ("absent", "fallback")],  # not even root creates files in /proc
)
def test_the_fallback_cache_is_used_only_if_the_homes_cache_is_unwritable(tmp_path, cache_target, expected_directory):
    for name in ("home", "volume"):
        (tmp_path / name).mkdir()
    (tmp_path / "home" / "cache").symlink_to(tmp_path / cache_target)
    registry = Registry.open(Settings(home=tmp_path / "home"), fallback_cache=tmp_path / "fallback")
    publish_fake_bundle(registry, tmp_path, "v1")
    assert registry.fetch_bundle("v1").is_relative_to(tmp_path / expected_directory)


def test_an_empty_registry_has_nothing(registry):
    assert (
        registry.get_active_version(),
        registry.list_runs(),
        registry.list_bundle_versions(),
        registry.get_next_run_time(),
    ) == (None, [], [], None)
    with pytest.raises(KithrecError, match="no earlier model"):
        registry.roll_back_version()


def test_a_published_model_is_not_active_until_it_is_promoted(registry, replica, tmp_path):
    write_fake_bundle(tmp_path / "v1", "v1")
    registry.publish_bundle("v1", tmp_path / "v1")
    assert replica.get_active_version() is None
    assert registry.promote_unless_pinned("v1")
    assert verify_bundle(replica.fetch_bundle(replica.get_active_version())).version == "v1"


def test_workers_that_fetch_at_once_share_one_copy(replica, three_versions):
    with ThreadPoolExecutor(4) as pool:
        inodes = set(pool.map(lambda _: (replica.fetch_bundle("v3") / "manifest.json").stat().st_ino, range(8)))
    assert len(inodes) == 1


def test_a_rollback_pins_the_version_until_the_operator_promotes(registry, replica, three_versions, tmp_path):
    assert registry.roll_back_version() == "v2"
    publish_fake_bundle(registry, tmp_path, "v4", outcome="held")
    assert not registry.promote_unless_pinned("v4")
    assert (replica.get_active_version(), replica.is_version_pinned()) == ("v2", True)
    registry.promote_version("v4")
    assert (replica.list_fallback_versions(), replica.is_version_pinned(), replica.get_run("v4").outcome) == (
        ["v4", "v2", "v1"],
        False,
        "promoted",
    )


def test_a_rollback_wins_against_a_trainer_that_has_already_checked_for_a_pin(
    registry, replica, three_versions, monkeypatch
):
    prepend_version = registry._prepend_version
    monkeypatch.setattr(
        registry, "_prepend_version", lambda version: (replica.roll_back_version(), prepend_version(version))
    )
    assert not registry.promote_unless_pinned("v4")
    assert replica.get_active_version() == "v2"


def test_a_rollback_skips_rejected_and_corrupt_models(registry, three_versions, tmp_path):
    publish_fake_bundle(registry, tmp_path, "v4", outcome="rejected")
    publish_fake_bundle(registry, tmp_path, "v5")
    registry.storage.write_file("bundles/v3/network/points.npy", b"cut short")
    assert registry.roll_back_version() == "v2"


@pytest.mark.parametrize("version", ["v9", "../runs", ""])
def test_only_a_kept_model_can_be_promoted(registry, three_versions, version):
    with pytest.raises(KithrecError, match="no model"):
        registry.promote_version(version)
    assert registry.get_active_version() == "v3"


def test_a_corrupt_model_is_neither_fetched_nor_promoted(registry, three_versions):
    registry.fetch_bundle("v1")
    for version in ("v1", "v2"):
        registry.storage.delete_path(f"bundles/{version}/network/points.npy")
    with pytest.raises(BundleError, match="v2 is damaged"):
        registry.fetch_bundle("v2")
    with pytest.raises(BundleError, match="v1 is damaged"):
        registry.promote_version("v1")
    assert load_arrays(registry.fetch_bundle("v1") / "network")["points"][-1] == 4095


def test_a_corrupt_local_copy_is_fetched_again(registry, three_versions):
    (registry.fetch_bundle("v3") / "network" / "points.npy").write_bytes(b"")
    assert verify_bundle(registry.fetch_bundle("v3")).version == "v3"


def test_pruning_keeps_an_old_active_model_and_reaches_replicas(registry, replica, three_versions, tmp_path):
    local_copy = replica.fetch_bundle("v3")
    registry.roll_back_version()
    for version in ("v4", "v5", "v6"):
        publish_fake_bundle(registry, tmp_path, version, outcome="held")
    registry.prune_versions(2)
    replica.prune_cache()
    assert (registry.list_bundle_versions(), registry.get_active_version(), local_copy.exists()) == (
        ["v6", "v5", "v2", "v1"],
        "v2",
        False,
    )


def test_pruning_deletes_partially_published_models_and_old_history(registry, three_versions, tmp_path, monkeypatch):
    monkeypatch.setattr(registry_module, "MAX_RUN_COUNT", 1)
    registry.storage.write_file("bundles/v4/network/points.npy", b"half")
    registry.prune_versions(2)
    assert (
        registry.list_bundle_versions()
        == [run.version for run in registry.list_runs(10)]
        == registry.list_fallback_versions()
        == ["v3", "v2"]
    )


def test_a_missing_version_list_is_distinguished_from_an_emptied_one(registry, three_versions):
    registry.storage.delete_path("promoted.json")
    assert (registry.list_fallback_versions(), registry.is_model_withdrawn()) == ([], False)
    registry.promote_version("v3")
    registry.delete_versions(["v1", "v2", "v3"])
    assert (registry.list_fallback_versions(), registry.is_model_withdrawn()) == ([], True)
    assert registry.list_bundle_versions() == []


def test_an_unreachable_object_store_raises_instead_of_appearing_empty(tmp_path, monkeypatch):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed_socket.getsockname()[1]}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "operator")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with pytest.raises(RegistryUnavailableError, match="Could not connect") as exception_info:
            Registry.open(Settings(home=tmp_path, models_url="s3://models/down")).get_active_version()
    assert "hunter2" not in str(exception_info.value)


def test_fetching_a_new_model_deletes_the_local_copies_of_removed_ones(registry, replica, three_versions):
    local_copy = replica.fetch_bundle("v1")
    registry.delete_versions(["v1"])
    replica.fetch_bundle("v3")
    assert not local_copy.exists()
