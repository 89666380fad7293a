"""Live writes against imports of an older or a newer snapshot."""

import time
from contextlib import contextmanager

import pytest

from kithrec.store.records import BLOCKS, ITEMS, RATINGS, TRUST, USERS
from kithrec.store.records.items import Item
from kithrec.store.records.ratings import Rating
from kithrec.store.records.users import User
from kithrec.store.writes.results import Removed, Written
from kithrec.store.writes.writer import Writer
from tests.store.contents import Contents
from tests.stores import erase_user, put_blocks, put_ratings, put_trust, put_users, read_items

NOW = int(time.time())
BEFORE, AFTER, HOUR = NOW - 3600, NOW + 3600, 3600
KEYS = [["ana"], ["bo"]]
PAIRS = {
    "ratings": (RATINGS, [*KEYS, [5], [1000]], lambda store: put_ratings(store, [Rating("ana", "bo", 5)])),
    "trust": (TRUST, KEYS, lambda store: put_trust(store, [("ana", "bo")])),
    "blocks": (BLOCKS, KEYS, lambda store: put_blocks(store, [("ana", "bo")])),
}


def import_rows(writer, kind, rows, snapshot_time):
    return writer.import_columns(kind, list(zip(*rows, strict=True)), snapshot_time)


@contextmanager
def write_at(store, now):
    with store.database.writing() as (session, head, _):
        yield (writer := Writer(session, head, now))
        writer.write_log()


def import_rating(store, value, timestamp, snapshot_time, now=NOW):
    with write_at(store, now) as writer:
        return writer.import_columns(RATINGS, [*KEYS, [value], [timestamp]], snapshot_time)


def post_rating(store, value, timestamp=None):
    with write_at(store, NOW) as writer:
        writer.put_rows(RATINGS, [Rating("ana", "bo", value, timestamp)])


def get_values(store):
    return [rating.rating for rating in store.read_user_record("ana").lists["ratings"]]


@pytest.mark.parametrize("was_stored", [False, True])
@pytest.mark.parametrize("name", PAIRS)
def test_a_deletion_overrules_only_an_older_snapshot(empty_store, name, was_stored):
    kind, columns, put_live = PAIRS[name]
    if was_stored:
        put_live(empty_store)
    with empty_store.writing() as writer:
        writer.delete_rows(kind, KEYS)
    for commit in (False, True):
        with empty_store.writing(commit=commit) as writer:
            assert writer.import_columns(kind, columns, BEFORE) == Written(1, 0, 0, 1)
    assert Contents.from_snapshot(empty_store.read_snapshot()) == Contents()
    with empty_store.writing() as writer:
        assert writer.import_columns(kind, columns, AFTER) == Written(1, 0, 1, 0)
    assert empty_store.read_user_record("ana").removals == []


def test_repeating_a_deletion_of_rows_that_were_never_stored_succeeds(empty_store):
    for keys in ([["ana"] * 3, ["x", "y", "z"]], [["ana"], ["z"]]):
        with empty_store.writing() as writer:
            assert writer.delete_rows(RATINGS, keys) == 0


@pytest.mark.parametrize("name", PAIRS)
def test_a_repeated_live_write_overrules_a_removal_by_an_older_snapshot(empty_store, name):
    kind, columns, put_live = PAIRS[name]
    with empty_store.writing() as writer:
        writer.import_columns(kind, columns, BEFORE)
    assert put_live(empty_store).changed == 0
    with empty_store.writing() as writer:
        assert writer.remove_absent(kind, KEYS, BEFORE) == Removed(0, 1, 0)
        assert writer.remove_absent(kind, KEYS, AFTER) == Removed(1, 0, 0)
        assert writer.import_columns(kind, columns, BEFORE).changed == 1


def test_an_import_does_not_overrule_an_older_file(empty_store):
    post_rating(empty_store, 1, 1000)
    import_rating(empty_store, 2, 1000, AFTER)
    assert import_rating(empty_store, 3, 1000, BEFORE) == Written(1, 0, 1, 0)
    with empty_store.writing() as writer:
        writer.put_rows(ITEMS, [Item("x", "live")])
        import_rows(writer, ITEMS, [Item("x", "wrong")], AFTER)
        assert import_rows(writer, ITEMS, [Item("x", "corrected")], BEFORE) == Written(1, 0, 1, 0)


@pytest.mark.parametrize(
    ("live_timestamp", "file_timestamp", "expected"),
    [(1000, 1000, 1), (1000, None, 1), (1000, 2000, 5), (None, 2000, 1), (None, NOW + 10, 5), (None, NOW + HOUR, 1)],
)
@pytest.mark.parametrize("is_repeat", [False, True])
def test_a_live_rating_loses_only_to_a_later_timestamp(
    empty_store, is_repeat, live_timestamp, file_timestamp, expected
):
    if is_repeat:
        import_rating(empty_store, 1, 1000, BEFORE)
    post_rating(empty_store, 1, live_timestamp)
    assert import_rating(empty_store, 5, file_timestamp, BEFORE).overruled == (expected == 1)
    assert get_values(empty_store) == [expected]


@pytest.mark.parametrize("was_imported", [False, True])
def test_a_corrected_future_rating_is_not_imported_again_after_its_date(empty_store, was_imported):
    if was_imported:
        import_rating(empty_store, 5, NOW + HOUR, BEFORE)
    post_rating(empty_store, 1)
    for snapshot_time, now in ((BEFORE, NOW), (BEFORE, NOW + 2 * HOUR), (NOW + 2 * HOUR, NOW + 2 * HOUR)):
        import_rating(empty_store, 5, NOW + HOUR, snapshot_time, now)
        assert get_values(empty_store) == [1]


def test_a_deleted_rating_returns_only_with_a_timestamp_after_the_deletion_and_its_own(empty_store):
    import_rating(empty_store, 5, NOW + HOUR, BEFORE)
    with write_at(empty_store, NOW) as writer:
        writer.delete_rows(RATINGS, KEYS)
    assert import_rating(empty_store, 5, NOW + HOUR, BEFORE, NOW + 2 * HOUR).overruled == 1
    assert import_rating(empty_store, 4, NOW + HOUR + 1, BEFORE, NOW + 2 * HOUR).changed == 1


def test_live_fields_overrule_an_older_snapshot_one_by_one(empty_store):
    with empty_store.writing() as writer:
        import_rows(writer, USERS, [User("ana", private=False)], BEFORE)
        writer.put_rows(USERS, [User("ana", private=False), User("bo", private=True)])
        writer.put_rows(ITEMS, [Item("x", hidden=True), Item("y", "live")])
        users = [User("ana", True, True), User("bo", False), User("cy", True)]
        assert import_rows(writer, USERS, users, BEFORE) == Written(3, 0, 1, 2)
        items = [Item("x", "file", ["a"], False), Item("y", "file", ["b"])]
        assert import_rows(writer, ITEMS, items, BEFORE) == Written(2, 0, 0, 2)
    assert read_items(empty_store, ["x", "y"]) == {
        "x": Item("x", "file", ["a"], True),
        "y": Item("y", "live", ["b"], False),
    }
    assert Contents.from_snapshot(empty_store.read_snapshot()).users == {
        ("ana",): (False, True),
        ("bo",): (True, False),
        ("cy",): (True, False),
    }
    with empty_store.writing() as writer:
        assert import_rows(writer, ITEMS, items, AFTER) == Written(2, 0, 2, 0)


def test_absence_lifts_no_flag_and_removes_no_newer_row(empty_store):
    with empty_store.writing() as writer:
        import_rows(writer, ITEMS, [Item("hidden", "title", ["a"], True), Item("old"), Item("live", "title")], BEFORE)
        import_rows(
            writer, USERS, [User("private", True), User("ignored", None, True), User("old"), User("live")], BEFORE
        )
        writer.put_rows(ITEMS, [Item("live")])
        writer.put_rows(USERS, [User("live")])
        assert writer.remove_absent(ITEMS, [["hidden", "old", "live"]], BEFORE) == Removed(1, 1, 1)
        assert writer.remove_absent(USERS, [["private", "ignored", "old", "live"]], BEFORE) == Removed(1, 1, 2)
    contents = Contents.from_snapshot(empty_store.read_snapshot())
    assert contents.items == {("hidden",): ([], True), ("live",): ([], False)}
    assert contents.users == {("private",): (True, False), ("ignored",): (False, True)}


def test_an_older_snapshot_does_not_restore_the_data_of_a_user_who_was_erased_and_came_back(empty_store):
    erase_user(empty_store, "ana")
    put_users(empty_store, [User("ana")])
    assert import_rating(empty_store, 5, 1000, BEFORE).skipped == 1
    assert import_rating(empty_store, 5, 1000, AFTER).changed == 1
