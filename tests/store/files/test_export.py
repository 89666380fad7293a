import csv
import io
from itertools import pairwise

import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.store.files.export import export_file
from kithrec.store.files.formulas import guard
from kithrec.store.files.kinds import KINDS
from kithrec.store.records import RATINGS
from kithrec.store.records.items import Item
from kithrec.store.records.ratings import Rating
from kithrec.store.records.users import User
from tests.databases import environment
from tests.store.contents import clear_store
from tests.stores import erase_user, put_blocks, put_items, put_ratings, put_trust, put_users, read_items

FORMULAS = ["=1+1", "+44", "-x", "@at", "\tx", " =a", "'=a", "''=a"]
TEXTS = [
    *FORMULAS,
    "007",
    "'",
    " ",
    "\u00a0",
    " a ",
    "# a",
    "#N/A",
    "\\N",
    "NULL",
    'a,"b";c|d',
    "a\r\nb",
    "\n",
    "[]",
    "😀",
    "user_id",
]


def fill(store, times):
    pairs = list(pairwise(TEXTS))
    put_ratings(
        store, [Rating(a, b, [None, 0, 0.1, -1][n % 4], times[n % len(times)]) for n, (a, b) in enumerate(pairs)]
    )
    with store.writing() as writer:
        writer.import_columns(RATINGS, [["007"] * 3, ["z", "a", "m"], [5, 4, None], [None] * 3])
    put_trust(store, [*pairs, (" ", "\n")])
    put_blocks(store, pairs[::2])
    put_items(store, [Item("bare"), *(Item(a, b, [a, b], len(a) == 2) for a, b in pairs)])
    put_users(store, [User(text, n % 2 == 0, n % 3 == 0) for n, text in enumerate(TEXTS)])
    erase_user(store, "gone")


def state(store):
    records = [vars(store.read_user_record(user)) for user in [*store.read_snapshot().users.ids, "gone"]]
    for record in records:
        record["lists"]["trusted_by"].sort()
    return records, read_items(store, [*TEXTS, "bare"])


def move(source, target, folder, ending):
    for name, kind in KINDS.items():
        export_file(source.settings, kind, folder / f"{name}{ending}")
    if source is target:
        clear_store(source.store)
    for name in KINDS:
        assert target.load(name, (folder / f"{name}{ending}").read_bytes()).rejected == 0


def test_an_export_from_sqlite_imports_equal_into_either_database(desk, any_desk, tmp_path):
    fill(desk.store, [None, 1710412200.123456, 1e9])
    put_trust(any_desk.store, [("gone", "007")])
    move(desk, any_desk, tmp_path, ".csv")
    assert state(any_desk.store) == state(desk.store)
    before = state(any_desk.store)
    move(any_desk, any_desk, tmp_path, ".csv")
    assert state(any_desk.store) == before


@pytest.mark.parametrize("ending", [".tsv.gz", ".parquet"])
def test_erasures_and_the_order_of_rows_survive_other_formats(desk, tmp_path, ending):
    fill(desk.store, [45000, 45000.5])  # as bare numbers, these would pass for a spreadsheet's days
    before = state(desk.store)
    move(desk, desk, tmp_path, ending)
    assert state(desk.store) == before


@pytest.mark.parametrize("ending", [".csv", ".json", ".jsonl", ".parquet"])
def test_an_empty_table_reads_back_empty(desk, tmp_path, ending):
    assert export_file(desk.settings, KINDS["ratings"], path := tmp_path / f"ratings{ending}") == 0
    assert desk.load("ratings", path.read_bytes()).read == 0


def test_an_old_export_does_not_erase_a_user_who_has_returned(desk, tmp_path):
    erase_user(desk.store, "ana")
    export_file(desk.settings, KINDS["users"], path := tmp_path / "users.csv")
    assert "ana" not in path.read_text()
    put_users(desk.store, [User("ana")])
    desk.load("users", path.read_bytes())
    assert desk.store.read_user_record("ana").known


def test_text_that_looks_like_a_formula_is_written_as_text(desk):
    put_items(desk.store, [Item(text, text) for text in FORMULAS])
    result = CliRunner().invoke(main, ["export", "items", "-"], env=environment(desk.settings))
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert list(rows[0]) == ["item_id", "title", "categories", "hidden"]
    assert {row["item_id"] for row in rows} == {row["title"] for row in rows} == {f"'{text}" for text in FORMULAS}
    assert [guard(text) for text in [*FORMULAS, "a=b"]] == [*(f"'{text}" for text in FORMULAS), "a=b"]
