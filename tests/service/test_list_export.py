"""`kithrec recommend`."""

import csv
import gzip
import json

import pytest

from kithrec.errors import KithrecError
from kithrec.ranking.pages import Query
from kithrec.service.list_export import validate_query, write_lists
from kithrec.settings import Settings
from kithrec.store.records.ratings import Rating
from kithrec.store.records.users import User
from kithrec.store.store import Store
from tests.faults.deployments import COMMUNITY, USERS, run_kithrec
from tests.service.api_utils import ACTIVE_USER_ID, post_trust
from tests.stores import erase_user, put_ratings, put_users


@pytest.fixture
def settings(tmp_path):
    return Settings(home=tmp_path / "home")


def test_every_user_gets_the_list_that_the_api_gives(service, new_ids):
    post_trust(service, new_ids.ana, ACTIVE_USER_ID)
    result = run_kithrec(service.deployment.settings, "recommend", "--all", "-", "--limit", "5", "--explain")
    assert (result.returncode, "100%" in result.stderr) == (0, True), result.stderr
    lines = {line.pop("user_id"): line for line in map(json.loads, result.stdout.splitlines())}
    assert {new_ids.ana, *(USERS[row] for row in COMMUNITY.snapshot.ratings.users)} <= set(lines)
    for user, line in lines.items():
        assert line.items() <= service.get_page(user, limit=5, explain=True).items()


def test_csv_keeps_formulas_as_text(settings, tmp_path):
    with Store.open(settings) as store:
        put_ratings(store, [Rating("=ana", 'a,"b"\nc'), Rating("ben", "@SUM(1)")])
    warnings, path = [], tmp_path / "lists.csv.gz"
    assert write_lists(settings, path, None, (), Query(explain=True), warnings.append) == 2
    with gzip.open(path, "rt", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["user_id"], row["rank"], row["item_id"]) for row in rows] == [
        ("'=ana", "1", "'@SUM(1)"),
        ("ben", "1", 'a,"b"\nc'),
    ]
    assert (rows[0]["distance"], rows[0]["model_version"], type(json.loads(rows[0]["reasons"]))) == ("", "", list)
    assert "no model" in warnings[0]


def test_all_users_are_those_that_the_store_knows_and_does_not_ignore(settings, tmp_path):
    with Store.open(settings) as store:
        put_ratings(store, [Rating(user, "x") for user in ("rater", "ignored", "erased")])
        put_users(store, [User("registered"), User("private", private=True), User("ignored", ignored=True)])
        erase_user(store, "erased")
    write_lists(settings, path := tmp_path / "lists.jsonl", None, (), Query(), print)
    assert [json.loads(line)["user_id"] for line in path.read_text().splitlines()] == ["private", "rater", "registered"]


def test_a_missing_store_is_rejected_and_nothing_is_created(settings, tmp_path):
    with pytest.raises(KithrecError, match=str(settings.home)):
        write_lists(settings, tmp_path / "lists.jsonl", None, (), Query(), print)
    assert not list(tmp_path.iterdir())


def test_an_unknown_file_extension_is_rejected(settings, tmp_path):
    with pytest.raises(KithrecError, match="--format"):
        write_lists(settings, tmp_path / "lists.xlsx", None, (), Query(), print)


def test_flags_have_the_limits_of_the_api():
    with pytest.raises(KithrecError, match=r"--limit: .* 1000"):
        validate_query(limit=1001)


def test_either_all_or_user_is_required(settings):
    assert "either --all or --user" in run_kithrec(settings, "recommend", "-").stderr
