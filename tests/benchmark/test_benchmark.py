import json
import shutil
import tempfile
import time
from collections import Counter
from csv import DictReader

import psutil
import psycopg
import pytest
from click.testing import CliRunner

from kithrec.benchmark import pauses
from kithrec.benchmark import results as names
from kithrec.benchmark.community import HEAVY_RATER, HEAVY_TRUSTER, POPULAR_ITEM, CommunitySize, write_community
from kithrec.benchmark.installation import Installation, create_temporary_database, find_free_port
from kithrec.benchmark.load_client import encode_request, generate_load
from kithrec.benchmark.report import format_text
from kithrec.benchmark.results import BenchmarkResult, CommandTiming, Pause, RouteMetrics, ServerMetrics
from kithrec.benchmark.targets import evaluate_targets
from kithrec.cli import main
from kithrec.errors import KithrecError
from kithrec.settings import Settings
from kithrec.store.store import Store
from tests.databases import fresh_settings, needs_postgres


def make_result(size, database, ratings, training, rate):
    def make_metrics(ratio):
        return RouteMetrics(rate * ratio, 1, 2, 3, 4, 5)

    return BenchmarkResult(
        size,
        database,
        {"ratings": ratings},
        commands={
            names.FIRST_TRAINING: CommandTiming(training, 1, 2000),
            names.NIGHTLY: CommandTiming(training / 2, 1, None),
        },
        reads={names.PLAIN: make_metrics(1), "explain": make_metrics(0.25)},
        writes={names.MIXED_BASELINE: make_metrics(0.5), names.MIXED: make_metrics(0.4)},
        serving=ServerMetrics(3, 400, 500),
        pauses={"hiding": Pause(5, 1, 30, 0), "erasing": Pause(rate / 3.2, 1, 30, 0)},
    )


RESULTS = [
    make_result("medium", "SQLite", 10**6, training=10, rate=1000),
    make_result("medium", "PostgreSQL", 10**6, training=10, rate=600),
    make_result("large", "SQLite", 10**7, training=130, rate=800),
]


@pytest.mark.parametrize(
    ("measure", "where", "value", "met"),
    [
        ("training memory", "large, SQLite", 2, True),
        ("nightly", "medium, SQLite", 0.5, False),
        ("memory that a second worker adds", "large, SQLite", 0.25, True),
        ("memory that a second worker adds", "medium, SQLite", 0.25, None),
        ("reads while", "medium, SQLite", 0.72, True),
        ("explain", "medium, SQLite", 4, True),
        ("longest pause in reads (erasing)", "medium, SQLite", 312.5, False),
        ("longest pause in reads (erasing)", "medium, PostgreSQL", 187.5, True),
        ("PostgreSQL", "medium", 0.6, False),
        ("ten times the data, training", "large ÷ medium, SQLite", 13, False),
        ("ten times the data, read", "large ÷ medium, SQLite", 0.8, True),
    ],
)
def test_each_target_is_the_ratio_that_it_names(measure, where, value, met):
    [target] = [
        candidate
        for candidate in evaluate_targets(RESULTS)
        if candidate.measure.startswith(measure) and candidate.where == where
    ]
    assert (target.value, target.met) == (pytest.approx(value), met)
    [line] = [line for line in format_text(RESULTS).splitlines() if line.startswith(measure) and f"  {where} " in line]
    assert f"{value:.{2 if value < 100 else 0}f}" in line
    assert line.endswith({True: "met", False: "MISSED", None: "at 10,000,000 ratings"}[met])


def test_an_interrupted_run_reports_its_partial_results():
    partial_result = BenchmarkResult(
        "large", "SQLite", {"ratings": 10**7}, commands={"import ratings": CommandTiming(41.5, 1, None)}
    )
    text = format_text([RESULTS[0], partial_result])
    assert "41.50" in text
    assert "nightly ÷ first training" in text


def test_the_files_have_the_stated_counts_and_the_newest_ratings_come_last(tmp_path):
    counts = CommunitySize(10_000).counts
    directory = write_community(CommunitySize(10_000), tmp_path / "files").directory
    old_ratings, new_ratings, trust = (
        list(DictReader((directory / f"{name}.csv").read_text().splitlines()))
        for name in ("ratings", "new-ratings", "trust")
    )
    assert (len(old_ratings), len(new_ratings), len(trust)) == (9900, 100, counts["trust_edges"])
    assert len({(row["user_id"], row["item_id"]) for row in old_ratings + new_ratings}) == counts["ratings"]
    assert max(int(row["timestamp"]) for row in old_ratings) <= min(int(row["timestamp"]) for row in new_ratings)
    assert Counter(row["user_id"] for row in old_ratings + new_ratings)[HEAVY_RATER] == counts["ratings_of_heavy_rater"]
    assert Counter(row["item_id"] for row in old_ratings + new_ratings)[POPULAR_ITEM] == counts["raters_of_hit"]
    assert Counter(row["truster_id"] for row in trust)[HEAVY_TRUSTER] == counts["edges_of_heavy_truster"]


@pytest.mark.slow
def test_a_run_times_real_commands_and_every_route_and_does_not_use_kithrec_home(tmp_path, monkeypatch):
    """To save time there is one training, of one epoch, and the pauses are measured on a copy of its home."""

    def run_with_short_training(installation, *arguments, run=Installation.run_command, **options):
        if arguments == ("train",):
            return run(installation, module=pauses.SHORT_TRAINING_MODULE)
        return run(installation, *arguments, **options)

    def copy_trained_home(installation, community):
        shutil.copytree(community.directory / "SQLite", installation.home, dirs_exist_ok=True)

    monkeypatch.setattr(Installation, "run_command", run_with_short_training)
    monkeypatch.setattr(pauses, "import_and_train", copy_trained_home)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    json_path = tmp_path / "results.json"
    parts = [f"--only={part}" for part in ("commands", "reads", "writes", "workers", "pauses")]
    arguments = ["benchmark", "--size", "tiny", "--seconds", "0.01", "--no-warm-up", f"--json={json_path}", *parts]
    invocation = CliRunner().invoke(
        main, arguments, env={"KITHREC_HOME": str(tmp_path / "mine"), "TMPDIR": str(tmp_path)}
    )
    assert invocation.exit_code == 0, invocation.output
    [measured] = json.loads(json_path.read_bytes())["results"]
    assert {"erasing that trustee", "hiding 100 of those items", "importing 1,000 ratings"} < measured["pauses"].keys()
    assert measured["start_seconds"][names.RESTART] > 0
    assert measured["commands"][names.FIRST_TRAINING]["peak_mb"] > 100
    assert measured["serving"]["two_workers_mb"] > measured["serving"]["one_worker_mb"] > 0
    assert {"heavy truster", "similar to the hit"} < measured["reads"].keys()
    assert {"DELETE /blocks", "DELETE /users"} < measured["writes"].keys()
    assert all(
        rate["requests"] > 0 for rate in (measured["reads"] | measured["other_reads"] | measured["writes"]).values()
    )
    assert {"schedule, until it has a plan", "export blocks"} < measured["commands"].keys()
    assert not [path for path in tmp_path.iterdir() if path.name.startswith(("mine", "kithrec"))]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("home")).run_server() as server:
        yield server


def test_a_failed_command_or_request_is_an_error_and_not_a_timing(server, tmp_path):
    with pytest.raises(KithrecError, match="No such command"):
        Installation(tmp_path).run_command("frobnicate")
    with pytest.raises(KithrecError, match="GET /nowhere got 404"):
        generate_load(server, lambda: encode_request("GET", "/nowhere"), 0.01)


def test_a_suspended_server_is_measured_as_a_pause(server):
    def suspend_server():
        processes = [parent := psutil.Process(server.pid), *parent.children(recursive=True)]
        for process in processes:
            process.suspend()
        time.sleep(0.6)
        for process in processes:
            process.resume()

    pause = pauses.measure_pause(server, lambda: [encode_request("GET", "/users/ana/recommendations")], suspend_server)
    assert pause.longest_read_ms > 300
    assert pause.change_seconds >= 0.6
    assert pause.stale_read_count == 0


@needs_postgres
def test_postgres_is_timed_in_a_database_of_its_own_that_is_dropped_even_after_a_failure(tmp_path):
    with fresh_settings("postgresql", tmp_path) as settings:
        server_url = settings.database_url.get_secret_value()
        with pytest.raises(ZeroDivisionError), create_temporary_database(server_url) as url:
            with Store.open(Settings(home=tmp_path, database_url=url)) as store:
                name = store.database.engine.url.database
            raise ZeroDivisionError
        with psycopg.connect(server_url) as connection:
            assert not connection.execute("SELECT 1 FROM pg_tables WHERE tablename LIKE 'kithrec%'").fetchall()
            assert not connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchall()


@pytest.mark.parametrize("url", ["hunter2", "postgresql://ana:hunter2@127.0.0.1:{port}/x"])
def test_an_invalid_postgres_url_is_reported_without_its_password(url):
    with (
        pytest.raises(KithrecError, match="--postgres") as exception_info,
        create_temporary_database(url.format(port=find_free_port())),
    ):
        pass
    assert "hunter2" not in str(exception_info.value)
