import math
import random
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest

from kithrec.community.changes import Trusted
from kithrec.community.scale import infer_scale
from kithrec.community.snapshot import LogPosition
from kithrec.store import records, tables
from kithrec.store.backends.statements import transpose_rows
from kithrec.store.change_log import entries, log
from kithrec.store.errors import LogGap
from kithrec.store.records import BLOCKS, RATINGS, TRUST
from kithrec.store.records.items import Item
from kithrec.store.records.ratings import Rating
from kithrec.store.records.users import User
from kithrec.store.store import Store
from tests.store.contents import Contents
from tests.stores import erase_user, put_ratings, put_trust

USERS, ITEMS = "abcde", "awxyz"


def write_random_rows(store, rng):
    choose, row_range = rng.choice, range(rng.randint(1, 5))
    pairs, flags = [(choose(USERS), choose(USERS)) for _ in row_range], [None, False, True]
    ratings = [
        Rating(choose(USERS), choose(ITEMS), choose([None, 0, 1, 5, 9]), choose([None, 10, 20])) for _ in row_range
    ]
    pair_columns = transpose_rows([pair for pair in dict.fromkeys(pairs) if pair[0] != pair[1]], 2)
    with store.writing() as writer:
        choose(
            [
                lambda: writer.put_rows(RATINGS, ratings),
                lambda: writer.put_rows(RATINGS, ratings),
                lambda: writer.import_columns(
                    RATINGS, [*zip(*{row[:2]: row for row in ratings}.values(), strict=True)]
                ),
                lambda: writer.put_rows(TRUST, pairs),
                lambda: writer.put_rows(BLOCKS, pairs),
                lambda: writer.put_rows(
                    records.ITEMS,
                    [Item(choose(ITEMS), None, choose([None, [], ["p"]]), choose(flags)) for _ in row_range],
                ),
                lambda: writer.put_rows(
                    records.USERS, [User(choose(USERS), choose(flags), choose(flags)) for _ in row_range]
                ),
                lambda: writer.delete_rows(
                    RATINGS, [[choose(USERS) for _ in row_range], [choose(ITEMS) for _ in row_range]]
                ),
                lambda: writer.delete_rows(choose([TRUST, BLOCKS]), list(zip(*pairs, strict=True))),
                lambda: writer.remove_absent(
                    choose([records.USERS, records.ITEMS]), [[choose(USERS + ITEMS)]], math.inf
                ),
                lambda: writer.remove_absent(choose(list(tables.REMOVAL_TABLES)), pair_columns, choose([0, math.inf])),
                lambda: writer.import_columns(TRUST, [*pair_columns], choose([0, math.inf])),
                lambda: writer.erase_users([choose(USERS)]),
            ]
        )()


def replay_log(store, contents, log_position, limit_rows=1000):
    while True:
        changes, end = store.read_changes(log_position, limit_rows)
        if end == log_position:
            return log_position
        for change in changes:
            contents.apply_change(change)
        log_position = end


@pytest.mark.parametrize("seed", range(4))
def test_any_snapshot_plus_the_later_changes_equals_the_latest_snapshot(empty_store, seed):
    rng, earlier_states = random.Random(seed), []
    for _ in range(15):
        snapshot = empty_store.read_snapshot()
        current = Contents.from_snapshot(snapshot)
        counted = snapshot.ratings[~snapshot.users.ignored[snapshot.ratings.users]]
        assert current.scale == infer_scale(counted.users, counted.values)
        for contents, log_position in earlier_states:
            contents = deepcopy(contents)
            assert replay_log(empty_store, contents, log_position, rng.choice([1, 7, 1000])) == snapshot.log_position
            assert contents.list_in_order() == current.list_in_order()
        earlier_states = [*earlier_states[-3:], (current, snapshot.log_position)]
        for _ in range(6):
            write_random_rows(empty_store, rng)


def test_a_consumer_reads_every_change_of_eight_concurrent_writers(store, settings):
    def write(seed):
        rng = random.Random(seed)
        with Store.open(settings) as own_store:
            for _ in range(15):
                write_random_rows(own_store if seed % 2 else store, rng)

    contents, log_position = Contents(), store.read_head()
    with ThreadPoolExecutor(8) as pool:
        for writer in [pool.submit(write, seed) for seed in range(8)]:
            snapshot = store.read_snapshot()
            writer.result()
            log_position = replay_log(store, contents, log_position)
    latest, earlier_contents = Contents.from_snapshot(store.read_snapshot()), Contents.from_snapshot(snapshot)
    replay_log(store, earlier_contents, snapshot.log_position)
    assert contents.list_in_order() == earlier_contents.list_in_order() == latest.list_in_order()


def test_the_log_holds_only_what_took_effect(empty_store):
    put_trust(empty_store, [("a", "b")])
    log_position = empty_store.read_head()
    with empty_store.writing() as writer:
        writer.put_rows(TRUST, [("a", "b"), ("a", "a"), ("a", "c")])
    assert empty_store.read_changes(log_position) == ([Trusted(["a"], ["c"])], empty_store.read_head())
    assert (writer.start, writer.changes, writer.log_position) == (
        log_position,
        *empty_store.read_changes(log_position),
    )


def test_a_limit_ends_at_the_change_that_reaches_it(empty_store):
    log_position = empty_store.read_head()
    for user in "abc":
        put_trust(empty_store, [(user, "x"), (user, "y")])
    assert [len(empty_store.read_changes(log_position, limit)[0]) for limit in (1, 2, 3, 100)] == [1, 1, 2, 3]


def test_a_trimmed_log_is_readable_only_from_the_trim_position(empty_store):
    log_positions = []
    for user in "abcde":
        put_trust(empty_store, [(user, "x")])
        log_positions.append(empty_store.read_head())
    log.trim_entries(empty_store.database, log_positions[3], rows_per_transaction=1)
    assert empty_store.read_changes(log_positions[3]) == ([Trusted(["e"], ["x"])], log_positions[4])
    with pytest.raises(LogGap):
        empty_store.read_changes(log_positions[2])


def test_a_position_of_another_log_is_a_gap_and_trims_nothing(empty_store):
    start = empty_store.read_head()
    put_trust(empty_store, [("a", "b")])
    head = empty_store.read_head()
    for foreign_position in (LogPosition(head.position, head.token + 1), LogPosition(head.position + 5, head.token)):
        with pytest.raises(LogGap):
            empty_store.read_changes(foreign_position)
        empty_store.trim_log(foreign_position)
    assert empty_store.read_changes(start) == ([Trusted(["a"], ["b"])], head)


@pytest.mark.parametrize("seed", range(3))
def test_erasure_finds_every_entry_that_names_the_user(empty_store, monkeypatch, seed):
    monkeypatch.setattr(log, "MAX_ENTRY_ROWS", 2)
    rng, log_positions = random.Random(seed), []
    for _ in range(60):
        write_random_rows(empty_store, rng)
        log_positions.append(empty_store.read_head())
    log.trim_entries(empty_store.database, log_positions[10], rows_per_transaction=3)
    for user_id in USERS:
        erase_user(empty_store, user_id)
        assert not any(
            user_id in entries.get_user_ids(change) for change in empty_store.read_changes(log_positions[10])[0]
        )


def test_erasure_reads_only_the_entries_that_name_the_user(empty_store, monkeypatch):
    put_trust(empty_store, [(f"user-{number}", "x") for number in range(3 * log.MAX_ENTRY_ROWS)])
    decoded_sizes, filter_rows = [], entries.exclude_users

    def record_size(change, user_ids):
        decoded_sizes.append(entries.count_rows(change))
        return filter_rows(change, user_ids)

    monkeypatch.setattr(entries, "exclude_users", record_size)
    erase_user(empty_store, "user-1500")
    assert decoded_sizes == [log.MAX_ENTRY_ROWS]


def test_trimming_drops_the_references_to_dropped_entries(empty_store):
    for value in (1, 2):
        put_ratings(empty_store, [Rating("a", "x", value)])
    assert empty_store.database.run_query("SELECT user_id FROM kithrec_log_references") == [("a",)]
    empty_store.trim_log(empty_store.read_head())
    assert empty_store.database.run_query("SELECT user_id FROM kithrec_log_references") == []
