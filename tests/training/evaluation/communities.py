"""Small snapshots with known expected results."""

import numpy as np

from kithrec.community.snapshot import Edges, Items, LogPosition, Ratings, Snapshot, Users

DAY = 86_400
CLUSTER_COUNT, CLUSTER_ITEM_COUNT, CLUSTER_USER_COUNT, RATINGS_PER_USER = 4, 15, 24, 11


def create_snapshot(ratings, trust=(), blocks=(), private=(), ignored=()):
    """Ratings are (user, item), with a value and then a day if they have one. Row n has the id "u<n>" or "i<n>"."""
    table = np.array([(*rating, np.nan, np.nan)[:4] for rating in ratings], np.float64).reshape(-1, 4)
    users, items = table[:, 0].astype(np.int32), table[:, 1].astype(np.int32)
    trust, blocks = (Edges(*np.array(pairs, np.int32).reshape(-1, 2).T.copy()) for pairs in (trust, blocks))
    user_indices = np.arange(np.concatenate([users, trust.sources, trust.targets]).max(initial=-1) + 1)
    item_indices = np.arange(items.max(initial=-1) + 1)
    return Snapshot(
        Users([f"u{row}" for row in user_indices], np.isin(user_indices, private), np.isin(user_indices, ignored)),
        Items([f"i{row}" for row in item_indices], item_indices < 0, item_indices < 0, [()] * len(item_indices)),
        Ratings(users, items, table[:, 2].astype(np.float32), table[:, 3] * DAY, np.arange(len(table)) + 1),
        trust,
        blocks,
        LogPosition(len(table), 0),
    )


def create_clustered_snapshot():
    """Four clusters.

    Each user rates 11 of their cluster's 15 items, daily from 1970-01-02, and trusts 3 of its users.
    """
    rng, ratings, trust = np.random.default_rng(0), [], []
    for user in range(CLUSTER_COUNT * CLUSTER_USER_COUNT):
        cluster = user // CLUSTER_USER_COUNT
        rated_items = cluster * CLUSTER_ITEM_COUNT + rng.permutation(CLUSTER_ITEM_COUNT)[:RATINGS_PER_USER]
        ratings += [(user, item, 5, day) for day, item in enumerate(rated_items, 1)]
        trust += [(user, cluster * CLUSTER_USER_COUNT + (user + step) % CLUSTER_USER_COUNT) for step in (1, 2, 5)]
    return create_snapshot(ratings, trust)
