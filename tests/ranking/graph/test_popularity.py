import random
from dataclasses import replace

import numpy as np
import pytest

from kithrec.community.changes import Rated, Unrated, UsersSet
from kithrec.ranking.graph.clock import HOUR
from kithrec.ranking.graph.popularity import HALF_LIVES, TRENDS, ItemPopularity
from kithrec.ranking.recommender import Recommender
from tests.communities import apply_ratings, create_untrained_recommender, recommend_item_ids, truncate_snapshot

DAY = 24 * HOUR
START = 20_000 * DAY


def get_trends(recommender, item_ids):
    """Return each item's decayed likes for each half-life."""
    graph = recommender.graph
    graph.refresh_popularity()
    return (
        graph.popularity.counts[[graph.items.ids.get_index(item) for item in item_ids], TRENDS:]
        / graph.popularity.current_weights
    )


def like_hourly(recommender, hours):
    for hour in hours:
        users = [f"regular{hour}-{k}" for k in range(5)]
        recommender.apply_change(Rated(users, ["filler"] * 5, [None] * 5, [START + hour * HOUR] * 5))
        recommender.graph.refresh_popularity()


def test_likes_halve_with_each_half_life_and_no_hour_causes_a_recount(monkeypatch):
    recommender = create_untrained_recommender()
    apply_ratings(recommender, "ana", "x", time=START)
    like_hourly(recommender, [0])
    monkeypatch.delattr(ItemPopularity, "_recount_all")
    like_hourly(recommender, range(1, 4 * 24 + 1))
    assert get_trends(recommender, ["x"])[0] == pytest.approx(0.5 ** (4 / np.array(HALF_LIVES)), rel=1e-3)


def test_a_gap_ages_likes_by_a_day_at_most():
    recommender = create_untrained_recommender()
    like_hourly(recommender, range(48))
    apply_ratings(recommender, "ana", "x", time=START + 47 * HOUR)
    like_hourly(recommender, [400 * 24])
    assert get_trends(recommender, ["x"])[0, 0] == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_trends_do_not_depend_on_the_order_of_changes(seed):
    generator, running, stored, ignored = random.Random(seed), create_untrained_recommender(), {}, {}
    users, items = [f"u{k}" for k in range(12)], [f"i{k}" for k in range(40)]
    for step in range(600):
        user, item, kind = generator.choice(users), generator.choice(items), generator.random()
        if kind < 0.8:
            stored[user, item] = generator.choice([None, None, 0]), START + (step / 4 + generator.gauss(0, 20)) * HOUR
            running.apply_change(Rated([user], [item], *([field] for field in stored[user, item])))
        elif kind < 0.95:
            stored.pop((user, item), None)
            running.apply_change(Unrated([user], [item]))
        else:
            ignored[user] = generator.random() < 0.3
            running.apply_change(UsersSet([user], [False], [ignored[user]]))
        if generator.random() < 0.5:
            running.graph.refresh_popularity()
        if step % 50 == 49:
            fresh = create_untrained_recommender()
            fresh.apply_change(UsersSet(list(ignored), [False] * len(ignored), list(ignored.values())))
            fresh.apply_change(Rated(*zip(*stored, strict=True), *zip(*stored.values(), strict=True)))
            assert get_trends(running, items).tolist() == get_trends(fresh, items).tolist()


@pytest.mark.parametrize(("dated", "like_count"), [(False, 1), (True, 5)])
def test_the_first_live_likes_after_an_import_leave_other_feeds_alone(bundle, community, dated, like_count):
    snapshot = truncate_snapshot(community, 15_000)
    now = snapshot.ratings.times.max() + 30 * DAY
    if not dated:
        snapshot = replace(snapshot, ratings=replace(snapshot.ratings, times=np.full(15_000, np.nan)))
    recommender, users = Recommender.from_snapshot(snapshot, bundle), community.users.ids[:100]
    before = [recommend_item_ids(recommender, user) for user in users]
    obscure = [snapshot.items.ids[index] for index in np.argsort(np.bincount(snapshot.ratings.items))[:like_count]]
    for number, item in enumerate(obscure):
        apply_ratings(recommender, f"stranger{number}", item, value=5, time=now)
    after = [recommend_item_ids(recommender, user) for user in users]
    assert sum(bool(set(obscure) & set(new) - set(old)) for old, new in zip(before, after, strict=True)) <= 1
    assert np.mean([len(set(old) & set(new)) for old, new in zip(before, after, strict=True)]) > 9
    reasons = [item["reasons"] for item in recommender.rank_items("stranger", obscure, explain=True)["items"]]
    assert [{"kind": "trending"}] not in reasons
