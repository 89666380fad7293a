"""ChangeLogConsumer and GroupCommitter on the test's own event loop, which controls the order of events."""

import asyncio
import gc
import threading
import weakref
from contextlib import closing

import pytest

from kithrec.ranking.pages import Query
from kithrec.service.sync import change_log_consumer, group_commit, loading
from kithrec.service.sync.change_log_consumer import ChangeLogConsumer
from kithrec.service.sync.group_commit import GroupCommitter
from kithrec.store.errors import InvalidRow, StoreUnavailable
from kithrec.store.records import RATINGS, TRUST
from kithrec.store.records.ratings import Rating
from kithrec.store.store import IMPORT_LOCK
from tests.stores import erase_user, put_ratings


def write_rating_rows(writer, rows):
    return writer.put_rows(RATINGS, rows)


def write_trust_rows(writer, rows):
    return writer.put_rows(TRUST, rows)


@pytest.fixture
def consumer(store, settings, monkeypatch):
    monkeypatch.setattr(change_log_consumer, "REPLAY_BATCH_ROWS", 2)
    with closing(ChangeLogConsumer(store, settings)) as consumer:
        yield consumer


def run_scenario(consumer, scenario):
    async def load_and_run():
        await consumer.load_model(None)
        return await scenario()

    return asyncio.run(load_and_run())


def write_ratings(store, count):
    for index in range(count):
        put_ratings(store, [Rating("ben", f"book-{index}")])


async def count_items(consumer):
    """Return the number of items in the next list, and whether it is stale."""
    recommender, is_stale = await consumer.get_recommender()
    return len(recommender.recommend("ana", Query(1000))["items"]), is_stale


@pytest.mark.parametrize("cause", ["trimmed", "long", "neither"])
def test_a_backlog_is_applied_or_else_reloaded_before_the_next_read(consumer, store, monkeypatch, cause):
    async def scenario():
        initial = consumer.state
        write_ratings(store, 9)
        if cause == "trimmed":
            store.trim_log(store.read_head())
        if cause == "long":
            monkeypatch.setattr(loading, "MAX_REPLAY_ROWS", 5)
        assert await asyncio.gather(count_items(consumer), count_items(consumer)) == [(9, False)] * 2
        assert (consumer.state is initial, consumer.lag) == (cause == "neither", 0)

    run_scenario(consumer, scenario)


def test_reads_do_not_wait_for_a_running_import_that_is_far_ahead_but_do_for_a_finished_one(
    consumer, store, monkeypatch
):
    async def scenario():
        monkeypatch.setattr(change_log_consumer, "MAX_REPLAY_ROWS", 5)
        write_ratings(store, 40)
        with store.database.try_lock(IMPORT_LOCK):
            count, stale = await count_items(consumer)
        assert (count < 40, stale) == (True, True)
        assert await count_items(consumer) == (40, False)

    run_scenario(consumer, scenario)


def test_a_change_that_cannot_be_applied_causes_a_reload_from_a_snapshot(consumer, store):
    async def scenario():
        consumer.state.recommender.apply_change = lambda _: 1 / 0
        write_ratings(store, 1)
        assert await count_items(consumer) == (1, False)

    run_scenario(consumer, scenario)


def test_a_replaced_recommender_is_freed_even_if_the_garbage_collector_has_frozen_it(consumer, store):
    async def scenario():
        write_ratings(store, 3)
        await count_items(consumer)
        old_graph = weakref.ref(consumer.state.recommender.graph)
        gc.freeze()
        await consumer.load_model(None)
        gc.collect()
        gc.unfreeze()
        assert old_graph() is None

    run_scenario(consumer, scenario)


def test_only_requests_that_had_already_arrived_share_a_log_head_query(consumer, store):
    async def scenario():
        async def refresh_head():
            return consumer.head.refresh()

        for _ in range(2):
            assert await asyncio.gather(refresh_head(), refresh_head(), refresh_head()) == [True, False, False]

    run_scenario(consumer, scenario)


def test_concurrent_writes_share_a_commit_but_have_their_own_errors_and_counts(consumer, store):
    committer = GroupCommitter(store, consumer)

    async def submit_behind_blocked_write(*ratings):
        started, unblocked = threading.Event(), threading.Event()

        def block_writer(*_):
            started.set()
            unblocked.wait()

        blocked_write = asyncio.create_task(committer.submit(block_writer, ()))
        await asyncio.to_thread(started.wait)
        submissions = (committer.submit(write_rating_rows, [rating]) for rating in ratings)
        outcomes = asyncio.gather(*submissions, return_exceptions=True)
        await asyncio.sleep(0)
        unblocked.set()
        await blocked_write
        return await outcomes

    async def scenario():
        erase_user(store, "gone")
        await consumer.get_recommender()
        initial = store.read_head()
        assert await submit_behind_blocked_write(Rating("ben", "a"), Rating("ben", "b")) == [0, 0]
        assert [change.item_ids for change in store.read_changes(initial)[0]] == [["a", "b"]]
        assert await submit_behind_blocked_write(Rating("ben", "c"), Rating("gone", "c")) == [0, 1]
        first, error, last = await submit_behind_blocked_write(
            *(Rating("ben", *row) for row in ("d", ("x", 5, 1e12), "e"))
        )
        assert (first, type(error), error.row, last) == (0, InvalidRow, 0, 0)
        assert [rating.item_id for rating in store.read_user_record("ben").lists["ratings"]] == list("abcde")
        assert consumer.state.log_position == store.read_head(), "its own writes are applied without being read back"

    run_scenario(consumer, scenario)


def test_a_commit_is_delayed_for_more_writes_only_while_reads_continue(consumer, store, monkeypatch):
    monkeypatch.setattr(group_commit, "MAX_COMMIT_DELAY_SECONDS", 1000)
    monkeypatch.setattr(group_commit, "READ_IDLE_SECONDS", 0.2)
    committer = GroupCommitter(store, consumer)

    def submit_rating(item_id):
        return asyncio.create_task(committer.submit(write_rating_rows, [Rating("ben", item_id)]))

    async def scenario():
        await submit_rating("first")
        initial, submissions = store.read_head(), []
        for item_id in "abcde":
            await count_items(consumer)
            submissions.append(submit_rating(item_id))
            await asyncio.sleep(0)
        await asyncio.gather(*submissions)
        assert [change.item_ids for change in store.read_changes(initial)[0]] == [list("abcd"), ["e"]]

    run_scenario(consumer, scenario)


def test_writes_queued_behind_a_blocked_one_time_out_and_are_never_stored(consumer, store, monkeypatch):
    monkeypatch.setattr(group_commit, "WRITE_TIMEOUT_SECONDS", 0)
    committer, unblocked = GroupCommitter(store, consumer), threading.Event()

    async def scenario():
        submissions = (
            committer.submit(lambda *_: unblocked.wait() and None, ()),
            committer.submit(write_trust_rows, [("ana", "ben")]),
        )
        outcomes = asyncio.gather(*submissions, return_exceptions=True)
        await asyncio.sleep(0.01)
        await committer.expire_writes()
        assert list(map(type, await outcomes)) == [StoreUnavailable] * 2
        unblocked.set()
        await committer.submit(write_trust_rows, [("ana", "cy")])
        assert store.read_user_record("ana").lists["trusts"] == ["cy"]

    run_scenario(consumer, scenario)
