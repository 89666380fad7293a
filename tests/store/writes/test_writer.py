import time
from functools import partial

import pytest

from kithrec.community.changes import Untrusted
from kithrec.community.ids import hash_id
from kithrec.store import tables
from kithrec.store.errors import InvalidRow
from kithrec.store.queries.statistics import DAY
from kithrec.store.records import RATINGS, TRUST
from kithrec.store.records.items import Item
from kithrec.store.records.ratings import Rating
from kithrec.store.records.users import User
from kithrec.store.writes.removals import RETENTION_SECONDS
from kithrec.store.writes.results import Written
from kithrec.store.writes.writer import Writer
from tests.store.contents import Contents, dump_tables
from tests.stores import erase_user, put_blocks, put_items, put_ratings, put_trust, put_users, read_items

UNUSUAL_IDS = [
    "007",
    "7",
    " a",
    "a ",
    "A",
    "a/b+c&d%2F",
    "?",
    "$1",
    "{rows}",
    "'\"\\",
    "null",
    "é",
    "e\u0301",
    "😀" * 256,
]


def delete_row(store, kind, first, second):
    with store.writing() as writer:
        return writer.delete_rows(kind, [[first], [second]])


def read_rating(store):
    [rating] = store.read_user_record("ana").lists["ratings"]
    return rating.rating, rating.timestamp


@pytest.mark.parametrize("one_list", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((5, 100), (1, 200), (1, 200)),
        ((5, 200), (1, 100), (5, 200)),
        ((5, 100), (1, 100), (1, 100)),
        ((5, 100), (5, 200), (5, 200)),
        ((None, 100), (0, 100), (0, 100)),
        ((0, 100), (None, 100), (None, 100)),
    ],
)
def test_the_greater_timestamp_wins_then_the_later_arrival(empty_store, first, second, expected, one_list):
    rows = [Rating("ana", "x", *first), Rating("ana", "x", *second)]
    for part in [rows] if one_list else [rows[:1], rows[1:]]:
        put_ratings(empty_store, part)
    assert read_rating(empty_store) == expected


@pytest.mark.parametrize("value", [4.1, None, 0])
def test_an_undated_rating_gets_the_time_of_arrival_and_its_repeat_changes_nothing(empty_store, value):
    put_ratings(empty_store, [Rating("ana", "x", value)])
    stored, head = read_rating(empty_store), empty_store.read_head()
    assert stored == (value, pytest.approx(time.time(), abs=60))
    assert put_ratings(empty_store, [Rating("ana", "x", value)]) == Written(1, 0, 0)
    assert (read_rating(empty_store), empty_store.read_head()) == (stored, head)
    put_ratings(empty_store, [Rating("ana", "x", 2)])
    assert read_rating(empty_store)[0] == 2


def test_an_undated_file_never_undoes_a_posted_rating(empty_store):
    for value in (3, 4):
        with empty_store.writing() as writer:
            writer.import_columns(RATINGS, [["ana"], ["x"], [value], [None]])
        assert read_rating(empty_store) == (value, None)
    put_ratings(empty_store, [Rating("ana", "x", 1)])
    with empty_store.writing() as writer:
        assert writer.import_columns(RATINGS, [["ana"], ["x"], [4], [None]]).changed == 0


def test_a_timestamp_over_a_day_ahead_rejects_the_whole_list(empty_store):
    with pytest.raises(InvalidRow) as error:
        put_ratings(empty_store, [Rating("ana", "x"), Rating("ana", "y", 5, time.time() + DAY + 600)])
    assert (error.value.row, error.value.field) == (1, "timestamp")
    assert not empty_store.read_user_record("ana").known
    assert put_ratings(empty_store, [Rating("ana", "y", 5, time.time() + DAY - 600)]).changed == 1


def test_a_failure_after_some_writes_stores_none_of_them(empty_store):
    head = empty_store.read_head()
    with pytest.raises(ZeroDivisionError), empty_store.writing() as writer:
        writer.put_rows(TRUST, [("ana", "bo")])
        raise ZeroDivisionError
    assert (empty_store.read_head(), empty_store.read_user_record("ana").lists["trusts"]) == (head, [])


def test_a_list_of_ten_thousand_rows_is_stored_in_order(empty_store):
    items = [str(number * 7919 % 10_000) for number in range(10_000)]
    assert put_ratings(empty_store, [Rating("ana", item) for item in items]) == Written(10_000, 0, 10_000)
    assert [rating.item_id for rating in empty_store.read_user_record("ana").lists["ratings"]] == items


def test_ids_are_compared_exactly(empty_store):
    put_ratings(empty_store, [Rating(id_, id_, 1, 1) for id_ in UNUSUAL_IDS])
    put_items(empty_store, [Item(id_, id_, [id_]) for id_ in UNUSUAL_IDS])
    assert list(Contents.from_snapshot(empty_store.read_snapshot()).ratings) == [(id_, id_) for id_ in UNUSUAL_IDS]
    assert empty_store.read_titles([*UNUSUAL_IDS, "absent"]) == {id_: id_ for id_ in UNUSUAL_IDS}
    assert empty_store.find_users("a") == ["a ", "a/b+c&d%2F"]


def test_self_edges_are_skipped_and_repeats_are_accepted(empty_store):
    for put in (partial(put_trust, empty_store), partial(put_blocks, empty_store)):
        assert put([("ana", "ana"), ("ana", "bo"), ("ana", "bo")]) == Written(2, 1, 1)
        assert put([("ana", "bo")]) == Written(1, 0, 0)
    assert [delete_row(empty_store, TRUST, "ana", "bo") for _ in range(2)] == [1, 0]
    assert empty_store.read_user_record("ana").lists["blocks"] == ["bo"]


def test_absent_fields_keep_their_value(empty_store):
    put_items(empty_store, [Item("x", "Title", ["a", "b", "a"]), Item("x", hidden=True)])
    put_items(empty_store, [Item("x", categories=["c"])])
    assert read_items(empty_store, ["x"]) == {"x": Item("x", "Title", ["c"], True)}
    assert put_items(empty_store, [Item("x"), Item("x", hidden=True)]).changed == 0
    put_users(empty_store, [User("ana", private=True)])
    put_users(empty_store, [User("ana", ignored=True)])
    record = empty_store.read_user_record("ana")
    assert (record.settings.private, record.settings.ignored) == (True, True)


def write_rows_naming(store, user):
    put_ratings(store, [Rating(user, "x", 5, 1), Rating("bo", "x", 4, 1), Rating(user, "y", 5, 1)])
    delete_row(store, RATINGS, user, "y")
    put_users(store, [User(user, private=True)])
    for put in (partial(put_trust, store), partial(put_blocks, store)):
        put([(user, "bo"), ("cy", user), ("bo", "cy")])


@pytest.mark.parametrize("user", ["zelda", 'zelda "é" \\%_'])
def test_erasure_leaves_no_trace_in_any_table_or_the_log(empty_store, user):
    write_rows_naming(empty_store, user)
    assert "zelda" in dump_tables(empty_store)
    erase_user(empty_store, user)
    assert "zelda" not in dump_tables(empty_store)
    assert Contents.from_snapshot(empty_store.read_snapshot()) == Contents(
        {("bo", "x"): (4, 1)}, {("bo", "cy"): ()}, {("bo", "cy"): ()}
    )


def test_rows_naming_an_erased_user_are_skipped_until_the_user_is_posted(empty_store):
    before = empty_store.read_head()
    erase_user(empty_store, "ana")
    erased = empty_store.read_head()
    erase_user(empty_store, "ana")
    assert empty_store.read_head() == erased
    assert put_ratings(empty_store, [Rating("ana", "x"), Rating("bo", "ana")]) == Written(1, 1, 1)
    assert (
        put_trust(empty_store, [("ana", "bo"), ("bo", "ana")])
        == put_blocks(empty_store, [("ana", "bo"), ("bo", "ana")])
        == Written(0, 2, 0)
    )
    assert put_trust(empty_store, [(str(number), "ana") for number in range(200)]).skipped == 200
    assert empty_store.read_user_record("ana").erased

    put_users(empty_store, [User("ana")])
    assert put_trust(empty_store, [("ana", "bo")]) == Written(1, 0, 1)
    assert not empty_store.read_user_record("ana").erased
    empty_store.trim_log(empty_store.read_head())
    assert empty_store.read_snapshot().erasures == {hash_id("ana")}
    assert empty_store.find_first_erasure(before.position, time.time() + 60) == pytest.approx(time.time(), abs=60)
    assert empty_store.find_first_erasure(erased.position, time.time() + 60) is None
    assert empty_store.find_first_erasure(erased.position, 0) is not None


def test_bulk_erasure_counts_new_erasures_and_skips_a_user_revived_since_the_snapshot(empty_store):
    put_users(empty_store, [User("ana"), User("bo"), User("cy")])
    erase_user(empty_store, "bo")
    erase_user(empty_store, "cy")
    put_users(empty_store, [User("cy")])
    with empty_store.writing() as writer:
        assert writer.erase_users(["ana", "bo", "cy", "di"], writer.now - 60) == Written(4, 0, 2, 1)
    assert [empty_store.read_user_record(user_id).erased for user_id in ("ana", "bo", "cy", "di")] == [
        True,
        True,
        False,
        True,
    ]


SECONDS_AHEAD = 3 * 3600


@pytest.mark.parametrize("one_list", [False, True])
@pytest.mark.parametrize("value", [1, 5])
@pytest.mark.parametrize("is_dated", [False, True])
def test_a_future_rating_loses_to_a_later_correction_and_retries_change_nothing(empty_store, is_dated, value, one_list):
    now = int(time.time())
    rows = [Rating("ana", "x", 5, now + SECONDS_AHEAD), Rating("ana", "x", value, now if is_dated else None)]
    for part in [rows] if one_list else [rows[:1], rows[1:]]:
        put_ratings(empty_store, part)
    assert read_rating(empty_store) == (value, pytest.approx(now, abs=60))
    assert [put_ratings(empty_store, retry).changed for retry in (rows, rows[:1], rows[1:])] == [0, 0, 0]


def test_a_future_rating_beats_an_earlier_arrival_and_an_old_date(empty_store):
    now = int(time.time())
    rows = [Rating("ana", "x", 1), Rating("ana", "x", 5, now + SECONDS_AHEAD)]
    for part in (rows, rows, [Rating("ana", "x", 2, now - DAY)], [Rating("ana", "x", 3, now + SECONDS_AHEAD - 1)]):
        put_ratings(empty_store, part)
        assert read_rating(empty_store) == (5, now + SECONDS_AHEAD)


def test_the_greater_timestamp_wins_within_the_clock_skew(empty_store):
    now = int(time.time())
    put_ratings(empty_store, [Rating("ana", "x", 5, now + 20)])
    assert put_ratings(empty_store, [Rating("ana", "x", 1, now + 10)]).changed == 0


def test_a_removed_edge_is_remembered_until_it_is_stored_again_and_makes_no_user(empty_store):
    log_position = empty_store.read_head()
    for _ in range(2):
        delete_row(empty_store, TRUST, "ana", "bo")
    assert empty_store.read_changes(log_position)[0] == [Untrusted(["ana"], ["bo"])]
    snapshot = empty_store.read_snapshot()
    assert (list(Contents.from_snapshot(snapshot).removed_trust), snapshot.unknown_user_count) == ([("ana", "bo")], 2)
    assert (
        empty_store.read_statistics().users,
        empty_store.find_users(""),
        empty_store.read_user_record("ana").known,
    ) == (0, [], False)
    put_trust(empty_store, [("ana", "bo")])
    assert (len(empty_store.read_snapshot().removed_trust), empty_store.read_user_record("ana").removals) == (0, [])


def test_removals_are_shown_to_their_user_and_erased_with_them(empty_store):
    for kind in tables.REMOVAL_TABLES:
        delete_row(empty_store, kind, "zelda", "bo")
        delete_row(empty_store, kind, "cy", "zelda" if kind is not RATINGS else "x")
    assert sorted(removal[:2] for removal in empty_store.read_user_record("zelda").removals) == [
        ("blocks", "bo"),
        ("ratings", "bo"),
        ("trusted_by", "cy"),
        ("trusts", "bo"),
    ]
    erase_user(empty_store, "zelda")
    for kind in tables.REMOVAL_TABLES:
        delete_row(empty_store, kind, "zelda", "bo")
    assert "zelda" not in dump_tables(empty_store)


def test_removals_of_ratings_and_blocks_expire(empty_store):
    with empty_store.database.writing() as (session, head, now):
        writer = Writer(session, head, now - RETENTION_SECONDS - 1)
        for kind in tables.REMOVAL_TABLES:
            writer.delete_rows(kind, [["ana"], ["bo"]])
        writer.write_log()
    for kind in tables.REMOVAL_TABLES:
        delete_row(empty_store, kind, "cy", "di")
    assert [removal.kind for removal in empty_store.read_user_record("ana").removals] == ["trusts"]
