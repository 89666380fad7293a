import shutil
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.settings import Settings
from tests.databases import environment
from tests.faults.deployments import (
    ONE_DATABASE,
    THOROUGH,
    USERS,
    get_metric,
    get_served_version,
    on_both_if_thorough,
    open_deployment,
    read_concurrently,
    run_successfully,
    wait_for_model,
)
from tests.s3 import run_s3_server
from tests.servers import run_server, wait_until
from tests.stores import put_trust

SWAP_COUNT = 20 if THOROUGH else 6
MEMORY_TOLERANCE_BYTES = 20 * 2**20  # the allocator keeps, or returns, about one freed model's memory


def list_mapped_versions(process, cache):
    """A model that is still referenced stays mapped, which reveals a leak however small the model is."""
    paths = (Path(region.path) for region in process.memory_maps())
    return {path.relative_to(cache).parts[0] for path in paths if path.is_relative_to(cache)}


@pytest.mark.skipif(not psutil.LINUX, reason="reads the process's memory map")
@on_both_if_thorough
def test_swapping_models_under_load_fails_no_request_and_keeps_memory_flat(deployment):
    with run_server(deployment.settings) as server, read_concurrently(server, server, interval_seconds=0.005):
        process, rss_samples = psutil.Process(server.process.pid), []
        for swap in range(SWAP_COUNT):
            version = deployment.add_model()
            put_trust(deployment.store, [(f"new-{swap}", USERS[0])])
            deployment.registry.promote_unless_pinned(version)
            deployment.registry.prune_versions(2)
            wait_for_model(server, version)
            assert server.get_page(f"new-{swap}")["source"] == "trust"
            rss_samples.append(process.memory_info().rss)
        wait_until(lambda: list_mapped_versions(process, deployment.settings.home / "cache") == {version})
    assert max(rss_samples[SWAP_COUNT // 2 :]) - max(rss_samples[: SWAP_COUNT // 2]) < MEMORY_TOLERANCE_BYTES


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-1])


def flip_last_bit(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


def corrupt_largest_file(deployment, version, corrupt_file):
    paths = (deployment.settings.home / "models" / "bundles" / version).rglob("*.npy")
    corrupt_file(max(paths, key=lambda path: path.stat().st_size))


@on_both_if_thorough
def test_a_corrupt_model_is_never_served_and_the_last_good_one_is(deployment):
    good_version = deployment.registry.get_active_version()
    with run_server(deployment.settings) as server, read_concurrently(server) as pages:
        for corrupt_file in (truncate_file, flip_last_bit):
            corrupt_version = deployment.add_model()
            corrupt_largest_file(deployment, corrupt_version, corrupt_file)
            deployment.registry.promote_unless_pinned(corrupt_version)
            wait_until(lambda corrupt_version=corrupt_version: corrupt_version in server.read_log())
        wait_until(lambda: get_metric(server, "kithrec_model_load_failed"))
    assert {page["model_version"] for page in pages} == {good_version}

    shutil.rmtree(deployment.settings.home / "cache")
    with run_server(deployment.settings) as server, read_concurrently(server):
        assert get_served_version(server) == good_version
        corrupt_largest_file(
            deployment, good_version, lambda path: path.write_bytes(b"")
        )  # would crash a process that mapped it
        run_successfully(deployment.settings, "train")
        wait_for_model(server, deployment.registry.list_runs()[0].version)
        wait_until(lambda: get_metric(server, "kithrec_model_load_failed") == 0)


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_loaded_model_survives_a_missing_volume_and_a_corrupt_record_but_not_its_deletion(deployment):
    version, models_directory = deployment.registry.get_active_version(), deployment.settings.home / "models"
    with run_server(deployment.settings) as server:
        moved_directory = models_directory.rename(models_directory.with_name("unmounted"))
        with read_concurrently(server) as pages:
            wait_until(lambda: len(pages) > 50)  # several polls of the registry
        assert {page["model_version"] for page in pages} == {version}
        wait_until(lambda: get_metric(server, "kithrec_registry_up") == 0)
        result = CliRunner().invoke(main, ["models", "list"], env=environment(deployment.settings))
        assert (result.exit_code, f"models are missing from {models_directory}" in result.output) == (1, True)
        moved_directory.rename(models_directory)

        (models_directory / "promoted.json").write_text("{")
        corrupt_result = CliRunner().invoke(main, ["models", "list"], env=environment(deployment.settings))
        assert (corrupt_result.exit_code, "promoted.json is corrupt" in corrupt_result.output) == (1, True)
        with read_concurrently(server) as pages:
            wait_until(lambda: len(pages) > 25)
        assert {page["model_version"] for page in pages} == {version}
        assert CliRunner().invoke(main, ["models", "repair"], env=environment(deployment.settings)).exit_code == 0

        deployment.registry.delete_versions([version])
        wait_for_model(server, None)


@pytest.mark.parametrize("settings", ONE_DATABASE, indirect=True)
@pytest.mark.slow
def test_replicas_follow_promote_and_rollback_through_s3_and_survive_its_outage(
    settings, trained_bundle, tmp_path, monkeypatch
):
    settings = Settings(home=settings.home, database_url=settings.database_url, models_url="s3://models/kithrec")
    with ExitStack() as stack:
        s3 = stack.enter_context(ExitStack())
        for name, value in s3.enter_context(run_s3_server(tmp_path)).items():
            monkeypatch.setenv(name, value)
        deployment = stack.enter_context(open_deployment(settings, trained_bundle))
        replicas = [
            stack.enter_context(run_server(deployment.create_replica_settings(tmp_path / name)))
            for name in ("one", "two")
        ]
        first_version, second_version = deployment.registry.get_active_version(), deployment.add_model()
        with read_concurrently(*replicas):
            for arguments, version in ((["promote", second_version], second_version), (["rollback"], first_version)):
                run_successfully(settings, "models", *arguments)
                for replica in replicas:
                    wait_for_model(replica, version)
            s3.close()
            wait_until(lambda: get_metric(replicas[0], "kithrec_registry_up") == 0)
            assert [get_served_version(replica) for replica in replicas] == [first_version, first_version]
