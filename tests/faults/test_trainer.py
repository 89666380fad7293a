import json
import re
import resource
import signal
import subprocess
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count, islice
from pathlib import Path

import psutil
import pytest

from kithrec.store.registry.records import SchedulerState
from tests.faults.deployments import (
    THOROUGH,
    USERS,
    get_metric,
    get_served_version,
    on_both_if_thorough,
    read_concurrently,
    run_kithrec,
    run_successfully,
    wait_for_model,
)
from tests.servers import KITHREC_COMMAND, build_environment, run_server, wait_until
from tests.stores import put_trust

PAST_TIME = datetime(2020, 1, 1, tzinfo=UTC)


@contextmanager
def start_command(settings, *arguments, **variables):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        [*KITHREC_COMMAND, *arguments], env=build_environment(settings, **variables), **options
    ) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for descendant in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                    descendant.kill()


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def kill_training_at_stage(settings, stage_count):
    """Kill a training after it prints `stage_count` stages. Return the last one, or None if it finished first."""
    with start_command(settings, "train", "--fresh") as trainer:
        stages = (line for line in trainer.stdout if "epoch" not in line or "epoch 1 " in line)
        lines = list(islice(stages, stage_count))
        if not lines[-1].startswith("["):
            assert trainer.wait() == 0, "".join(lines)
            return None
        children = psutil.Process(trainer.pid).children(recursive=True)
        trainer.kill()
        wait_until(lambda: all(map(has_exited, children)))
        return lines[-1]


def train_on_a_full_disk(deployment, max_file_bytes=4096):
    process = run_kithrec(
        deployment.settings,
        "train",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)),
    )
    assert (process.returncode, "Traceback" in process.stderr) == (1, False), process.stderr
    run = deployment.registry.list_runs()[0]
    assert (run.outcome, run.cause in process.stderr) == ("failed", True)
    return process.stdout


def assert_next_run_succeeds(deployment, server):
    run_successfully(deployment.settings, "train")
    latest_run, *earlier_runs = deployment.registry.list_runs()
    assert latest_run.outcome == "promoted"
    wait_for_model(server, latest_run.version)
    assert all(run.outcome != "running" for run in earlier_runs)
    assert not any((deployment.settings.home / "training").iterdir())
    for version in deployment.registry.list_bundle_versions():
        deployment.registry.verify_bundle(version)


@on_both_if_thorough
def test_a_killed_trainer_or_a_full_disk_leaves_the_last_good_model_serving(deployment):
    with run_server(deployment.settings) as server, read_concurrently(server, interval_seconds=0.05):
        for stage_count in count(1) if THOROUGH else [3]:
            good_version = deployment.registry.get_active_version()
            if not (stage := kill_training_at_stage(deployment.settings, stage_count)):
                break
            print("killed at", stage, end="")
            if "Publishing" not in stage and "Tidying" not in stage:  # from there on, the new model may be active
                assert deployment.registry.get_active_version() == good_version
            deployment.registry.verify_bundle(deployment.registry.get_active_version())
            wait_for_model(server, deployment.registry.get_active_version())
            if THOROUGH:
                assert_next_run_succeeds(deployment, server)

        good_version = deployment.registry.get_active_version()
        train_on_a_full_disk(deployment)  # fails as it copies the active model
        wait_until(lambda: get_metric(server, "kithrec_last_training_outcome", outcome="failed"))
        assert get_served_version(server) == good_version
        assert_next_run_succeeds(deployment, server)


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_disk_that_fills_in_mid_training_gives_a_clear_error_and_no_model(deployment):
    deployment.registry.delete_versions(deployment.registry.list_bundle_versions())
    assert "epoch" in train_on_a_full_disk(deployment, max_file_bytes=100_000)  # fits the graph, not the network
    assert deployment.registry.list_bundle_versions() == []


def is_sigterm_pending(process):
    pending = re.search(r"ShdPnd:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return int(pending, 16) >> (signal.SIGTERM - 1) & 1


def wait_for_trainer(scheduler, deployment):
    wait_until(lambda: deployment.registry.list_runs(1)[0].outcome == "running", 60)
    return psutil.Process(scheduler.pid).children()[0]


@on_both_if_thorough
def test_the_scheduler_records_a_killed_trainer_and_stops_gracefully(deployment):
    good_version = deployment.registry.get_active_version()
    put_trust(deployment.store, [("new", USERS[0])])
    deployment.registry.save_scheduler_state(SchedulerState(last_due=PAST_TIME, next_run=PAST_TIME))

    with start_command(deployment.settings, "schedule") as scheduler:
        wait_for_trainer(scheduler, deployment).kill()
        wait_until(lambda: deployment.registry.list_runs(1)[0].outcome == "failed")
        assert "killed" in deployment.registry.list_runs(1)[0].cause

    with start_command(deployment.settings, "schedule") as scheduler:  # the run is still due
        trainer = wait_for_trainer(scheduler, deployment)
        process_tree = [trainer, *trainer.children(recursive=True)]
        trainer.suspend()
        second_trainer = run_kithrec(deployment.settings, "train")
        assert (second_trainer.returncode, "Another training" in second_trainer.stderr) == (75, True)
        scheduler.terminate()
        wait_until(lambda: is_sigterm_pending(trainer))  # or the short training may finish before the signal
        trainer.resume()
        messages = [json.loads(line)["message"] for line in scheduler.stdout]
        assert (scheduler.wait(), messages[-1]) == (0, "stopped")
        wait_until(lambda: all(map(has_exited, process_tree)))
    assert (deployment.registry.get_active_version(), deployment.registry.list_runs(1)[0].cause) == (
        good_version,
        "the trainer was asked to stop",
    )
