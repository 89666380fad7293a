"""`kithrec evaluate` as a user runs it."""

import json
import re
import signal
import subprocess

import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.settings import Settings
from kithrec.store.records.ratings import Rating
from kithrec.store.store import Store
from tests.servers import KITHREC_COMMAND, build_environment
from tests.stores import put_ratings, put_trust
from tests.training.evaluation.communities import (
    CLUSTER_COUNT,
    CLUSTER_USER_COUNT,
    RATINGS_PER_USER,
    create_clustered_snapshot,
)

FLAGS = ["evaluate", "-m", "popularity", "-m", "lrml", "-m", "bpr", "-m", "default", "--seeds", "2", "--tune", "2"]


def evaluate(home, *flags):
    return CliRunner().invoke(main, ["evaluate", *map(str, flags)], env={"KITHREC_HOME": str(home)})


def populate_store(home):
    settings, snapshot = Settings(home=home), create_clustered_snapshot()
    with Store.open(settings) as store:
        store.load_snapshot(snapshot, snapshot.items.ids)
    return settings


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """Stop a study after its first run, add a user to the store, and give the same command again."""
    settings = populate_store(tmp_path_factory.mktemp("home"))
    command, env = [*KITHREC_COMMAND, *FLAGS, "--jobs", "1"], build_environment(settings) | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as first:
        next(line for line in first.stdout if "seed" in line)
        first.send_signal(signal.SIGTERM)
        _, errors = first.communicate()
    assert first.returncode == 1 and "Traceback" not in errors
    output_directory = settings.home / "evaluation"
    finished = {path: path.stat().st_mtime_ns for path in output_directory.rglob("*-*-*.npz")}
    with Store.open(settings) as store:
        put_ratings(store, [Rating("late", f"i{item}") for item in range(5)])
        put_trust(store, [("late", "u0"), ("late", "u1")])
    second = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    return output_directory, finished, second.stdout


def test_an_interrupted_study_resumes_on_the_same_data_and_repeats_nothing(resumed):
    output_directory, finished, output = resumed
    assert re.search(r"Resuming.*Runs: [1-7] to do, [1-7] done before", output, re.DOTALL)
    assert len(finished) > 4
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())
    data = json.loads((output_directory / "report.json").read_text())["data"]
    assert (data["users"], data["ratings"]) == (
        CLUSTER_COUNT * CLUSTER_USER_COUNT,
        CLUSTER_COUNT * CLUSTER_USER_COUNT * RATINGS_PER_USER,
    )
    assert not list(output_directory.rglob("unfinished*"))


def test_the_terminal_the_json_and_the_page_give_the_same_figures(resumed):
    output_directory, _, output = resumed
    report = json.loads((output_directory / "report.json").read_text())
    page = (output_directory / "report.html").read_text("utf-8")
    assert list(report["models"]) == ["popularity", "BPR", "LRML", "default"]
    for row in report["models"].values():
        figure = row["whole"]["MRR@10"]
        assert f"{figure['mean']:.4f} ±{figure['margin']:.4f}" in output
        assert f"{figure['mean']:.4f} <small>±{figure['margin']:.4f}" in page


def test_each_baseline_runs_with_its_best_settings_on_validation_data(resumed):
    report = json.loads((resumed[0] / "report.json").read_text())
    assert list(report["tuning"]) == ["BPR", "LRML"]
    for baseline, trials in report["tuning"].items():
        assert len(trials) == 2
        assert report["models"][baseline]["settings"] == max(trials, key=lambda trial: trial["validation"])["settings"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Nothing to evaluate"),
        (["--since", "2020-01-01"], "needs ratings with dates"),
        (["--since", "2020-01-01", "--until", "2019-01-01"], "--until must come after"),
        (["--since", "2020-01-01", "--seeds", "2"], "--seeds does not go with --since"),
        (["--retrain-days", "7"], "--retrain-days needs --since"),
        (["--paper", "K=0"], "not K=0"),
        (["--paper", "gamma=nan"], "not gamma=nan"),
        (["--paper", "d=64"], "not d=64"),
        (["--output", f"{__file__}/below"], "stopped: [Errno 20]"),
    ],
)
def test_an_invalid_option_is_named_in_the_error(tmp_path, flags, message):
    Store.open(Settings(home=tmp_path)).close()
    result = evaluate(tmp_path, *flags)
    assert result.exit_code != 0
    assert message in result.output


@pytest.mark.parametrize(
    ("since", "message"), [("1970-01-02", "no likes before"), ("1971-01-01", "an earlier --since")]
)
def test_a_back_test_needs_ratings_on_both_sides_of_its_date(tmp_path, since, message):
    assert message in evaluate(populate_store(tmp_path).home, "--since", since).output


@pytest.mark.slow
def test_a_back_test_compares_four_systems_on_the_same_requests(tmp_path):
    settings, ratings = populate_store(tmp_path), create_clustered_snapshot().ratings
    # The incumbent lists the last day's item for the first cluster's users, and has no list for the others.
    future_likes = list(zip(ratings.users, ratings.items, strict=True))[RATINGS_PER_USER - 1 :: RATINGS_PER_USER][
        :CLUSTER_USER_COUNT
    ]
    lists = tmp_path / "lists.csv"
    lists.write_text("user_id,item_id\n" + "".join(f"u{user},i{item}\n" for user, item in future_likes))
    command = [*KITHREC_COMMAND, "evaluate", "--since", "1970-01-11", "--retrain-days", "1", "--against", lists]
    env = build_environment(settings) | {"OMP_NUM_THREADS": "1"}
    output = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    report = json.loads((tmp_path / "evaluation/backtest.json").read_text())
    hits = {name: row["HR@10"]["mean"] for name, row in report["systems"].items()}
    assert [period["requests"] for period in report["periods"]] == [CLUSTER_COUNT * CLUSTER_USER_COUNT] * 2
    assert min(hits["kithrec"], hits["kithrec without trust"]) > 0.9 > 0.4 > hits["trending"]
    assert hits["present system"] == pytest.approx(1 / 2 / CLUSTER_COUNT)
    assert report["covered"]["requests"] == 2 * CLUSTER_USER_COUNT
    assert report["covered"]["systems"]["present system"]["NDCG@10"]["mean"] == 0.5
    assert f"{hits['trending']:.4f}" in output
    assert "<svg" in (tmp_path / "evaluation/backtest.html").read_text("utf-8")
