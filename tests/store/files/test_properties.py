"""Seeded properties that hold for every kind of record."""

import csv
import io
import random
from datetime import UTC, datetime

import pytest

from kithrec.store.files.export import export_file
from kithrec.store.files.kinds import KINDS
from kithrec.store.records import BLOCKS, ITEMS, RATINGS, TRUST, USERS
from kithrec.store.records.items import Item
from kithrec.store.records.users import User
from kithrec.store.scale.state import read_scale_state
from tests.store.contents import clear_store

# Pieces of text that resemble a header, a comment, a title, a wrapper, a list or another type of value.
FRAGMENTS = [
    *(field.name for kind in KINDS.values() for field in kind.fields if field.holds == "id"),
    *"#%,;|\"'\\=012é😀",
    *("%%MatrixMarket", "sym", "::", "\\N", "1.0", "1E+5", "-1", "true", "view", "NULL", "NaN", "None"),
    *(" ", "\t", "\n", "\r\n", "\ufeff", '="a"', "ObjectId(ab)", '["a"]', '{"$oid":"a"}', "Ratings of 2024"),
]
SCALES = [[None, -1, 0, 7, 10], [1, 1, 1, 2, 3], [-9.5, 0.1, 4], [None, 0.5, 4.5, 5], [None]]
TIMES = [[None], [45000, 20240314, 1.5], [None, 1710412200.123456, 1e9]]


def fill_store(store, generator):
    def draw_text():
        return "".join(generator.choices(FRAGMENTS, k=generator.choice([1, 1, 2, 4])))

    def draw_pairs():
        return list(dict.fromkeys((draw_text(), draw_text()) for _ in range(generator.choice([1, 3, 30]))))

    pairs = draw_pairs()
    values, times = (generator.choices(generator.choice(options), k=len(pairs)) for options in (SCALES, TIMES))
    with store.writing() as writer:
        writer.import_columns(RATINGS, [*zip(*pairs, strict=True), values, times])
        writer.put_rows(TRUST, [("truster_id", "trustee_id"), *draw_pairs()])
        writer.delete_rows(TRUST, list(zip(*draw_pairs(), strict=True)))
        writer.put_rows(BLOCKS, [*draw_pairs(), ("blocker_id", "blocked_id"), *draw_pairs()])
        writer.put_rows(ITEMS, [Item(a, b, [a, b], len(a) % 2 == 0) for a, b in [("item_id", "title"), *draw_pairs()]])
        writer.put_rows(USERS, [User(a, len(a) % 2 == 0, len(b) % 2 == 0) for a, b in draw_pairs()])


def read_state(desk):
    with desk.store.database.reading() as session:
        scale, users = read_scale_state(session).scale, session.execute("SELECT user_id FROM kithrec_users")
        unfollows = session.execute("SELECT truster_id, trustee_id FROM kithrec_removed_trust")
    titles = desk.store.read_titles([row[0] for row in desk.rows("items")])
    rows = {kind: sorted(unfollows if kind == "unfollows" else desk.rows(kind), key=repr) for kind in KINDS}
    return scale, sorted(users), titles, rows


@pytest.mark.parametrize(("seed", "ending"), list(enumerate([".csv", ".tsv", ".json", ".jsonl", ".parquet"])))
def test_what_export_writes_import_reads_back_equal(desk, tmp_path, seed, ending):
    fill_store(desk.store, random.Random(seed))
    expected = read_state(desk)
    for name, kind in KINDS.items():
        export_file(desk.settings, kind, tmp_path / f"{name}{ending}")
    clear_store(desk.store)
    for name in reversed(KINDS):
        assert desk.load(name, (tmp_path / f"{name}{ending}").read_bytes()).rejected == 0
    assert read_state(desk) == expected


MOMENT = datetime(2024, 3, 14, 15, 30, tzinfo=UTC)
TABLES = {
    "ratings": [["user_id", "item_id", "rating", "timestamp"], ["zoë", "007", 4.5, MOMENT], ["a b", "7", 2, MOMENT]],
    "events": [["user_id", "item_id", "event_type", "date"], ["zoë", "007", "buy", MOMENT], ["a", "7", "read", MOMENT]],
    "trust": [["truster_id", "trustee_id"], ["zoë", "a;b"], ["a,b", "zoë"]],
    "blocks": [["blocker_id", "blocked_id"], ["zoë", "007"], ["a|b", "zoë"]],
    "items": [["item_id", "title", "categories"], ["007", 'Café; "Noir", 2', "A|B"], ["7", "Two\nlines", "C"]],
    "users": [["user_id", "private", "ignored"], ["zoë", "true", "false"], ["007", "false", "true"]],
}
SEPARATORS, ENCODINGS, LINE_ENDINGS = ";\t|", ["utf-16", "cp1252", "utf-8-sig"], ["\r\n", "\r", "\n"]
DATE_FORMATS = ["%d/%m/%Y %H:%M", "%a %b %d %H:%M:%S %z %Y", "%Y-%m-%d %H:%M:%S %z %Z"]


def format_table(rows, separator, encoding, line_ending, date_format):
    text = io.StringIO()
    rows = ([cell.strftime(date_format) if cell is MOMENT else cell for cell in row] for row in rows)
    csv.writer(text, delimiter=separator, lineterminator=line_ending).writerows(rows)
    return text.getvalue().encode(encoding)


@pytest.mark.parametrize("kind", TABLES)
def test_separator_encoding_line_ending_and_date_spelling_change_nothing(desk, kind):
    assert desk.load(kind, format_table(TABLES[kind], ",", "utf-8", "\n", "%Y-%m-%dT%H:%M:%SZ")).stored == 2
    expected, generator = read_state(desk), random.Random(kind)
    dialects = (generator.sample(options, 3) for options in (SEPARATORS, ENCODINGS, LINE_ENDINGS, DATE_FORMATS))
    for dialect in zip(*dialects, strict=True):
        clear_store(desk.store)
        assert desk.load(kind, format_table(TABLES[kind], *dialect)).rejected == 0
        assert read_state(desk) == expected, dialect
