import os
import subprocess
import sys
from datetime import date

import pytest

from kithrec.community.generate import generate_community
from kithrec.store.errors import TrainerBusy
from kithrec.store.queries.statistics import DAY, Day
from kithrec.store.records.items import Item
from kithrec.store.records.ratings import Rating
from kithrec.store.records.users import User
from kithrec.store.store import IMPORT_LOCK
from tests.databases import environment
from tests.servers import wait_until
from tests.store.contents import Contents
from tests.stores import erase_user, put_blocks, put_items, put_ratings, put_trust, put_users

HOLD_LOCK_SCRIPT = """
import time
from kithrec.settings import Settings
from kithrec.store.records import TRUST
from kithrec.store.store import Store

store = Store.open(Settings())
with store.lock_trainer():
    with store.writing() as writer:
        writer.put_rows(TRUST, [("ana", "bo")])
    with store.writing() as writer:
        writer.put_rows(TRUST, [("ana", "cy")])
        print(flush=True)
        time.sleep(60)
"""


@pytest.mark.parametrize("dated", [True, False])
def test_a_loaded_community_is_read_back_with_each_users_order(empty_store, dated):
    snapshot, titles = generate_community(user_count=40, item_count=60, rating_count=500, edge_count=100, dated=dated)
    empty_store.load_snapshot(snapshot, titles)
    given, stored = Contents.from_snapshot(snapshot), Contents.from_snapshot(empty_store.read_snapshot())
    assert stored == given
    assert sorted(stored.ratings, key=lambda pair: pair[0]) == sorted(given.ratings, key=lambda pair: pair[0])
    assert empty_store.read_titles(snapshot.items.ids) == dict(zip(snapshot.items.ids, titles, strict=True))


def test_positions_tell_which_ratings_arrived_after_a_log_position(empty_store):
    put_ratings(empty_store, [Rating("ana", "x", 1, 1), Rating("ana", "y", 1, 1)])
    log_position = empty_store.read_head()
    put_ratings(empty_store, [Rating("ana", "x", 2, 2)])
    ratings = empty_store.read_snapshot().ratings
    assert ratings.values.tolist() == [1, 2]
    assert (ratings.positions > log_position.position).tolist() == [False, True]


def test_statistics_count_every_id_that_a_row_names(empty_store):
    put_ratings(empty_store, [Rating("a", "x", 5, 0), Rating("a", "y", 5, DAY), Rating("b", "y", None, 2 * DAY - 1)])
    put_trust(empty_store, [("a", "c")])
    put_blocks(empty_store, [("d", "a")])
    put_users(empty_store, [User("e", private=True)])
    put_items(empty_store, [Item("z", hidden=True)])
    erase_user(empty_store, "f")
    assert vars(empty_store.read_statistics()) == {
        **{"users": 5, "items": 3, "ratings": 3, "trust_edges": 1, "blocks": 1},
        **{"private_users": 1, "ignored_users": 0, "erased_users": 1, "hidden_items": 1, "values": {5: 2}},
        "growth": [Day(date(1970, 1, 1), 1, 1), Day(date(1970, 1, 2), 2, 1)],
    }
    assert empty_store.find_users("", limit=4) == ["a", "b", "c", "d"]
    assert empty_store.read_user_record("c").lists["trusted_by"] == ["a"]


def test_a_killed_process_keeps_its_acknowledged_write_and_frees_its_locks(store, settings):
    env = os.environ | environment(settings)
    with subprocess.Popen([sys.executable, "-c", HOLD_LOCK_SCRIPT], env=env, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            with pytest.raises(TrainerBusy), store.lock_trainer():
                pass
        finally:
            process.kill()
    put_trust(store, [("ana", "di")])
    assert store.read_user_record("ana").lists["trusts"] == ["bo", "di"]
    wait_until(lambda: not store.database.is_locked("trainer"))  # PostgreSQL detects the closed connection late
    for _ in range(2):
        with store.lock_trainer():
            assert store.database.is_locked("trainer")


def test_is_importing_is_true_while_the_import_lock_is_held(empty_store):
    with empty_store.database.try_lock(IMPORT_LOCK):
        assert empty_store.is_importing()
    assert not empty_store.is_importing()
