"""Each archive here holds what a release stored and answered; `create_fixture.py` makes one. Never regenerate one."""

import json
import sqlite3
import subprocess
import tarfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from kithrec.model.bundle import verify_bundle
from kithrec.store.registry import Registry
from tests.faults.deployments import run_successfully, wait_for_model
from tests.faults.postgres import find_postgres_program
from tests.servers import run_server

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def release_directory(request, settings, tmp_path):
    """Restore a release's home and database into `settings`, migrate them, and return the extracted directory."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path)
    directory = tmp_path / ("postgresql" if settings.database_url else "sqlite")
    (directory / "home/models/runs").copy_into(directory)
    (directory / "home").move(settings.home)
    # Retention deletes the models that predate an erasure once it is 21 days old.
    reset_erasure_times = f"UPDATE public.kithrec_erasure_times SET erased_at = {time.time()}"
    if settings.database_url:
        options = ["--set=ON_ERROR_STOP=1", f"--file={directory / 'dump.sql'}", f"--command={reset_erasure_times}"]
        subprocess.run([find_postgres_program("psql"), *options, settings.database_url.get_secret_value()], check=True)
    else:
        with closing(sqlite3.connect(settings.home / "kithrec.db", autocommit=True)) as connection:
            connection.execute(reset_erasure_times.replace("public.", ""))
    run_successfully(settings, "migrate")
    return directory


def index_list_entries(responses):
    """Return the distance of each item and suggested user in the responses, by path and id."""
    return {
        (path, entry.get("item_id") or entry["user_id"]): entry.get("distance")
        for path, response in responses.items()
        for entry in response.get("items") or response.get("users") or ()
    }


def assert_same_data_and_model(responses, expected_responses):
    """Ranking has changed since the release, so lists need only mostly agree. Another model's distances would not."""
    for path, expected in expected_responses.items():
        exact_fields = expected.keys() - {"items", "users", "next_cursor"}
        assert {name: responses[path][name] for name in exact_fields} == {name: expected[name] for name in exact_fields}
    entries, expected_entries = index_list_entries(responses), index_list_entries(expected_responses)
    common = entries.keys() & expected_entries.keys()
    assert len(common) > 0.75 * len(expected_entries)
    distances = [(entries[key], expected_entries[key]) for key in common if expected_entries[key] is not None]
    assert sum(actual == pytest.approx(expected, abs=1e-3) for actual, expected in distances) > 0.7 * len(distances)


def count_values(node):
    """Count the scalar values in parsed JSON, whatever the names and nesting of its fields."""
    if isinstance(node, dict | list):
        return sum(map(count_values, node.values() if isinstance(node, dict) else node), Counter())
    return Counter([node])


def parse_json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_a_released_store_opens_serves_and_retrains(settings, release_directory, tmp_path):
    for expected_export in (release_directory / "exports").iterdir():
        run_successfully(settings, "export", expected_export.stem, tmp_path / expected_export.name)
        assert parse_json_lines(tmp_path / expected_export.name) == parse_json_lines(expected_export)

    registry = Registry.open(settings)
    active_version, previous_version = registry.list_fallback_versions()
    runs = registry.list_runs()
    assert [(run.version, run.outcome) for run in runs] == [
        (active_version, "promoted"),
        (previous_version, "promoted"),
    ]
    assert [run.manifest for run in runs] == [verify_bundle(registry.fetch_bundle(run.version)) for run in runs]
    for run in runs:
        released_run = json.loads((release_directory / "runs" / f"{run.version}.json").read_text())
        assert count_values(released_run) <= count_values(run.model_dump(mode="json"))
    assert registry.get_next_run_time()

    expected_responses = json.loads((release_directory / "responses.json").read_text())
    with run_server(settings) as server:
        assert_same_data_and_model(
            {path: server.request_json("GET", path) for path in expected_responses}, expected_responses
        )

        run_successfully(settings, "models", "rollback")
        wait_for_model(server, previous_version)
        run_successfully(settings, "models", "promote", active_version)

        run_successfully(settings, "train")
        [run] = registry.list_runs(1)
        assert (run.outcome, run.manifest.is_warm_start) == ("promoted", True)
        wait_for_model(server, run.version)
        page = server.get_page("new-10")
        assert (page["source"], len(page["items"])) == ("personal", 10)
        assert server.request_json("GET", "/users/user-16")["erased"]
