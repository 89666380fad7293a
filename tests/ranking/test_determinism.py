"""What a recommender keeps from earlier requests never shows in an answer."""

import random

import pytest

from kithrec.community.changes import Blocked, ItemsSet, Rated, Trusted, Unrated, UsersSet
from kithrec.ranking.pages import Query
from kithrec.ranking.recommender import Recommender

NEW = [f"new-{k}" for k in range(40)]  # with so little known of them, many tie
CATEGORIES = ([], ["a"], ["a", "b"], ["b", "a"], ["wide"], ["wide", "a"])


@pytest.mark.parametrize("seed", range(3))
def test_a_recommender_that_was_asked_along_the_way_answers_exactly_as_one_that_was_not(bundle, community, seed):
    generator, users, wide = random.Random(seed), community.users.ids[:30], community.items.ids[:1000]
    now = community.ratings.times.max()
    changes = [
        ItemsSet(wide, [["wide"]] * len(wide), [False] * len(wide)),
        ItemsSet(NEW, [["a"], ["b"]] * 20, [False] * 40),
        Rated(["fan"] * 40, NEW, [5] * 40, [now] * 40),
    ]

    def create_change():
        (user, other), item = generator.sample(users, 2), generator.choice(generator.choice([NEW, wide]))
        return generator.choice(
            [
                Rated([user], [item], [generator.choice([0, 1, 5])], [now + generator.randrange(7200)]),
                Unrated(["fan"], [item]),
                generator.choice([Trusted, Trusted, Blocked])([user], [other]),
                ItemsSet([item], [generator.choice(CATEGORIES)], [generator.random() < 0.2]),
                UsersSet([user], [False], [generator.random() < 0.5]),
            ]
        )

    def get_responses(recommender, user, queries):
        lists = [
            (recommender.recommend(user, query), recommender.find_similar_items(NEW[0], query)) for query in queries
        ]
        return lists, recommender.suggest_trust(user, 10, explain=True)

    queries = [Query(categories=categories, explain=True) for categories in CATEGORIES]
    running = Recommender.from_bundle(bundle)
    for first in changes:
        running.apply_change(first)
    for _ in range(10):
        for _ in range(10):
            changes.append(create_change())
            running.apply_change(changes[-1])
            get_responses(running, generator.choice(users), generator.sample(queries, 2))
        fresh, user = Recommender.from_bundle(bundle), generator.choice(users)
        for change in changes:
            fresh.apply_change(change)
        assert get_responses(running, user, queries) == get_responses(fresh, user, queries)
