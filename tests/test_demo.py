import json
import os
import signal
import socket
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from kithrec.benchmark.installation import Installation, find_free_port
from kithrec.cli import main
from kithrec.demo import run_demo
from kithrec.settings import Settings
from kithrec.store.records.ratings import Rating
from kithrec.store.registry import Registry
from tests.databases import environment
from tests.servers import KITHREC_COMMAND
from tests.stores import put_ratings


@contextmanager
def start_demo(home_directory):
    """Yield the demo's output. Every KITHREC_* variable names something that it must not use."""
    variables = {
        "HOME": str(home_directory),
        "KITHREC_HOME": str(home_directory / "mine"),
        "KITHREC_DATABASE_URL": f"sqlite:///{home_directory}/mine.db",
        "KITHREC_MODELS_URL": str(home_directory / "my-models"),
        "KITHREC_API_KEY": "my-key",
        "KITHREC_KEEP_MODELS": "not a number",
    }
    command = [*KITHREC_COMMAND, "demo", "--port", str(find_free_port())]
    with subprocess.Popen(
        command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            output = ""
            while "Ctrl-C" not in output:
                line = process.stdout.readline()
                assert line, output
                output += line
            yield output
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


def run_printed_commands(output):
    commands = [line for line in output.splitlines() if line.startswith("  curl ")]
    no_proxy_environment = os.environ | {"no_proxy": "127.0.0.1"}
    return [json.loads(subprocess.check_output(command, shell=True, env=no_proxy_environment)) for command in commands]


@pytest.fixture(scope="module")
def two_starts(tmp_path_factory):
    home_directory, starts = (
        tmp_path_factory.mktemp("user") / "demo",
        [],
    )  # the name that the benchmark gives the demo's HOME
    home_directory.mkdir()
    for _ in range(2):
        with start_demo(home_directory) as output:
            starts.append(run_printed_commands(output))
    return home_directory, starts


def test_the_printed_commands_work_and_a_trust_edge_changes_the_next_answer_at_every_start(two_starts):
    for reader, before, posted, after in two_starts[1]:
        assert (reader["source"], before["source"], after["source"]) == ("personal", "popular", "trust")
        assert all(item["reasons"] for item in reader["items"])
        assert posted["accepted"] == 1
        assert [item["item_id"] for item in before["items"]] != [item["item_id"] for item in after["items"]]


def test_a_second_start_does_not_train_again(two_starts):
    first, second = (responses[0]["model_version"] for responses in two_starts[1])
    assert first == second is not None


def test_the_users_own_home_database_and_models_are_not_used(two_starts):
    names = {path.name for path in two_starts[0].iterdir()}
    assert ".kithrec-demo" in names
    assert not names & {"mine", "mine.db", "my-models", ".kithrec"}


def test_the_benchmark_times_the_demo_until_it_is_ready(two_starts):
    assert Installation(two_starts[0].parent).time_demo().seconds > 0


def test_a_port_in_use_is_reported_before_any_work(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = CliRunner().invoke(main, ["demo", "--port", port], env={"HOME": str(tmp_path)})
    assert result.exit_code == 1
    assert f"port {port}" in result.output
    assert "--port" in result.output
    assert not list(tmp_path.iterdir())


def test_the_demo_migrates_the_home_of_an_earlier_release(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / "released/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path)
    home = (tmp_path / "sqlite/home").move(tmp_path / ".kithrec-demo")
    (home / "loaded").touch()
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    for name in ("serve", "_print_guide_when_ready"):
        monkeypatch.setattr(f"kithrec.demo.{name}", lambda *arguments, **options: None)
    run_demo(find_free_port(), reset=False, report_progress=print)
    assert [run.outcome for run in Registry.open(Settings(home=home)).list_runs()] == ["promoted", "promoted"]


def test_load_fills_the_configured_store(settings, store):
    result = CliRunner().invoke(main, ["demo", "--load"], env=environment(settings))
    assert result.exit_code == 0, result.output
    assert f"{store.read_statistics().ratings:,} ratings" in result.output
    assert store.read_titles(["book-1"])


def test_load_refuses_a_store_that_holds_data(settings, store):
    put_ratings(store, [Rating("ana", "a")])
    head = store.read_head()
    result = CliRunner().invoke(main, ["demo", "--load"], env=environment(settings))
    assert result.exit_code == 1
    assert "already holds data" in result.output
    assert store.read_head() == head
