"""Ranking the feeds that are requested in one turn of the event loop as one batch, which keeps each stage in cache."""

import asyncio
from itertools import batched, groupby
from operator import attrgetter
from typing import NamedTuple

from kithrec.ranking.pages import Page, Query
from kithrec.ranking.recommender import BATCH_SIZE, Recommender


class PendingFeed(NamedTuple):
    recommender: Recommender
    user_id: str
    query: Query
    result: asyncio.Future[Page]


class FeedBatcher:
    def __init__(self) -> None:
        self._pending: list[PendingFeed] = []

    async def recommend(self, recommender: Recommender, user_id: str, query: Query) -> Page:
        if query.cursor:  # an invalid one would fail its whole batch
            return recommender.recommend(user_id, query)
        loop = asyncio.get_running_loop()
        if not self._pending:
            loop.call_soon(self.flush)
        self._pending.append(feed := PendingFeed(recommender, user_id, query, loop.create_future()))
        return await feed.result

    def flush(self) -> None:
        """Rank the pending feeds whose requests have not been cancelled."""
        pending, self._pending = [feed for feed in self._pending if not feed.result.done()], []
        for recommender, feeds in groupby(pending, attrgetter("recommender")):
            for batch in batched(feeds, BATCH_SIZE, strict=False):
                try:
                    pages = recommender.recommend_batch([(feed.user_id, feed.query) for feed in batch])
                except Exception as error:
                    for feed in batch:
                        feed.result.set_exception(error)
                else:
                    for feed, page in zip(batch, pages, strict=True):
                        feed.result.set_result(page)
