import asyncio

from kithrec.ranking.pages import CursorError, Query
from kithrec.ranking.recommender import BATCH_SIZE
from kithrec.service.sync.feed_batcher import FeedBatcher
from tests.communities import create_untrained_recommender


def test_concurrent_feeds_get_their_own_pages_despite_an_invalid_or_cancelled_one():
    user_ids = [f"user{k}" for k in range(BATCH_SIZE + 3)]
    recommender = create_untrained_recommender([(user_id, f"item of {user_id}") for user_id in user_ids])
    queries = [(user_id, Query(limit)) for limit, user_id in enumerate(user_ids, 1)]

    async def request_feeds():
        batcher = FeedBatcher()
        cancelled, *tasks = (
            asyncio.create_task(batcher.recommend(recommender, *pair), eager_start=True)
            for pair in [queries[0], ("user0", Query(cursor="!")), *queries]
        )
        cancelled.cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    error, *pages = asyncio.run(request_feeds())
    assert isinstance(error, CursorError)
    assert pages == [recommender.recommend(*pair) for pair in queries]
