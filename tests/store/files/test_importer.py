import csv
import gzip
import random
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.store.files import scratch
from kithrec.store.records import RATINGS
from kithrec.store.records.items import Item
from kithrec.store.records.ratings import Rating
from kithrec.store.records.users import User
from kithrec.store.writes.writer import Writer
from tests.databases import environment
from tests.store.contents import clear_store
from tests.stores import erase_user, put_items, put_ratings, put_trust, put_users, read_items

SHARED = Path(__file__).parents[4] / "shared"


def table(rows, header="user_id,item_id,rating,timestamp"):
    return header + "\n" + "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows)


def by_user(rows):
    return sorted(rows, key=lambda row: row[0])


def test_the_command_stores_the_good_rows_lists_the_rest_and_tells_by_its_status(desk, tmp_path):
    erase_user(desk.store, "gone")
    put_ratings(desk.store, [Rating("bo", "x", 5, 99)])
    rows = ["ana,x,1,5", "ana,x,2,6", "", "=bad,y,five,6", "bo,x,5,99", "gone,x,5,6", "cy,x,4,5,6", "cy,y", "cy,z,4,1"]
    words = ["import", "ratings", "-", "--rejects", tmp_path / "bad.csv"]
    result = CliRunner().invoke(main, words, table(zip(rows)), environment(desk.settings))
    counts = dict(re.findall(r"^  (\w+) +(\d+)", result.output, re.MULTILINE))
    assert counts == {"read": "8", "stored": "2", "merged": "2", "skipped": "1", "rejected": "3"}
    assert "Rating scale: 5 points" in result.output
    assert "Dislikes in the file: 1" in result.output
    assert result.exit_code == 3
    with (tmp_path / "bad.csv").open() as file:
        assert [(row["line"], row["cause"], row["user_id"]) for row in csv.DictReader(file)] == [
            ("5", "rating 'five' is not a number", "'=bad"),
            ("8", "the row has 5 columns where the table has 4", "cy"),
            ("9", "the row has 2 of the table's 4 columns", "cy"),
        ]


def test_a_file_gives_what_its_rows_would_one_by_one_and_repeating_it_changes_nothing(any_desk):
    pick = random.Random(0).choice
    rows = [(pick("abc"), pick(range(25)), pick([None, 1, 5]), pick([None, None, None, 1, 2])) for _ in range(200)]
    with any_desk.store.writing() as writer:
        for user, item, value, time in rows:
            writer.import_columns(RATINGS, [[user], [str(item)], [value], [time]])
    expected = by_user(any_desk.rows("ratings"))
    clear_store(any_desk.store)
    assert any_desk.load("ratings", table(rows)).stored == len(expected)
    assert any_desk.rows("ratings") == expected
    head = any_desk.store.read_head()
    assert any_desk.load("ratings", table(rows)).stored == 0
    assert any_desk.store.read_head() == head


def test_an_import_commits_in_batches_and_an_interrupted_one_finishes_when_run_again(any_desk, monkeypatch):
    rows, put = [(user, str(item), None, None) for item in (5, 3, 9, 1) for user in "ab"], Writer.import_columns

    batches = []

    def fail_halfway(writer, *arguments):
        written = put(writer, *arguments)
        batches.append(written)
        if len(batches) > 1:
            raise KeyboardInterrupt
        return written

    monkeypatch.setattr(scratch, "BATCH_ROWS", 3)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="3 of 8 rows were stored"):
        patch.setattr(Writer, "import_columns", fail_halfway)
        any_desk.load("ratings", table(rows))
    assert len(any_desk.rows("ratings")) == 3
    assert any_desk.load("ratings", table(rows)).stored == 5
    assert any_desk.rows("ratings") == by_user(rows)


def test_a_dry_run_reports_the_same_and_stores_nothing(any_desk):
    put_trust(any_desk.store, [("a", "b"), ("x", "y")])
    head, options = any_desk.store.read_head(), {"mutual": True, "replace": True}
    dry = any_desk.load("trust", "a,b\nb,c\nc,b\n", dry_run=True, **options)
    assert any_desk.store.read_head() == head
    assert "needs --force" in str(dry)
    real = any_desk.load("trust", "a,b\nb,c\nc,b\n", force=True, **options)
    assert {(report.stored, report.merged, report.reversed, report.removed) for report in (dry, real)} == {(2, 1, 1, 1)}
    assert sorted(any_desk.rows("trust")) == [("a", "b"), ("b", "a"), ("b", "c"), ("c", "b")]


def test_items_and_users_keep_what_a_file_leaves_empty_and_replace_drops_the_unlisted(desk):
    put_items(desk.store, [Item("1", "One", ["a"], True), Item("2", "Two")])
    put_users(desk.store, [User("ana", private=True), User("bo", ignored=True)])
    erase_user(desk.store, "cy")
    desk.load("items", "id,title,genres,hidden\n1,,b\n", replace=True, force=True)
    desk.load("users", "user_id,private,ignored\nana,,yes\ncy,no,no\n", replace=True, force=True)
    assert read_items(desk.store, ["1", "2"]) == {"1": Item("1", "One", ["b"], True)}
    assert desk.rows("users") == [("ana", True, True), ("bo", False, True)]
    assert desk.store.read_user_record("cy").erased


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("ratings", "data/filmtrust/ratings.txt"),
        ("ratings", "samples/movietweetings/ratings.dat"),
        ("trust", "data/lastfm/user_friends.dat"),
        ("trust", "data/lastfm/trust.csv.gz"),
        ("trust", "samples/recbole/filmtrust.net"),
        ("items", "data/lastfm/artists.dat"),
        ("items", "samples/movietweetings/movies.dat"),
    ],
)
def test_published_files_import_with_no_flags(desk, kind, name):
    if not (SHARED / name).exists():
        pytest.skip("the public data sets are not beside the checkout")
    data = (SHARED / name).read_bytes()
    ids = r"^\d+" if kind == "items" else r"^(\d+)\D+(\d+)"
    distinct = set(re.findall(ids, (gzip.decompress(data) if name.endswith(".gz") else data).decode(), re.MULTILINE))
    assert desk.load(kind, data).rejected == 0
    assert len(desk.rows(kind)) == len(distinct)
