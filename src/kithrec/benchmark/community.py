"""A generated community with high-degree users and items, written as CSV files to import."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from kithrec.community.arrays import Longs
from kithrec.community.generate import generate_community
from kithrec.community.generate_names import GENRES

NEW_RATING_RATIO = 0.01  # the ratings that are imported after the first training
HEAVY_RATER, HEAVY_TRUSTER, POPULAR_ITEM = "heavy.rater", "heavy.truster", "the-hit"
TYPICAL_DEGREE = 20  # the heavy rater's trust edges, and the heavy truster's ratings
RARE_CATEGORY = "signed copies"
RARE_ITEM_COUNT = 50
PRIVATE_USER_RATIO = 0.01  # the users who are private and block another user
MIN_RATING_COUNT = 5  # of a sampled user, so that every timed list is personalised
SAMPLE_SIZE = 50_000


@dataclass(frozen=True)
class CommunitySize:
    """Every count is derived from `ratings`, so each size is exactly a tenth of the next."""

    ratings: int

    @property
    def counts(self) -> dict[str, int]:
        users, items = self.ratings // 8, self.ratings // 10
        return {
            "users": users,
            "items": items,
            "ratings": self.ratings,
            "trust_edges": self.ratings * 3 // 10,
            "ratings_of_heavy_rater": min(10_000, items // 2),
            "edges_of_heavy_truster": min(5_000, users // 2),
            "raters_of_hit": min(100_000, users * 4 // 5),
        }


@dataclass(frozen=True)
class Community:
    directory: Path  # contains new-ratings.csv and one file for each record kind
    users: Sequence[str]  # a shuffled sample, without the heavy users
    items: Sequence[str]  # sampled in proportion to their rating counts
    categories: Sequence[str]
    all_users: Sequence[str]  # except the heavy rater and the heavy truster
    all_items: Sequence[str]  # except POPULAR_ITEM


def write_community(size: CommunitySize, directory: Path) -> Community:
    users, items, ratings, edges, heavy_rating_count, heavy_edge_count, rater_count = size.counts.values()
    generator = np.random.default_rng(0)
    rater_index, truster_index, item_index = users - 2, users - 1, items - 1

    def sample_star_edges(hub: int, node_count: int, edge_count: int) -> Longs:
        return np.stack([np.full(edge_count, hub), generator.choice(node_count, edge_count, replace=False)])

    extra_ratings = np.hstack(
        [
            sample_star_edges(rater_index, item_index, heavy_rating_count),
            sample_star_edges(truster_index, item_index, TYPICAL_DEGREE),
            sample_star_edges(item_index, rater_index, rater_count)[::-1],
        ]
    )
    extra_edges = np.hstack(
        [
            sample_star_edges(truster_index, rater_index, heavy_edge_count),
            sample_star_edges(rater_index, rater_index, TYPICAL_DEGREE),
        ]
    )
    snapshot, titles = generate_community(
        users - 2, items - 1, ratings - extra_ratings.shape[1], edges - extra_edges.shape[1]
    )
    rated, trust = snapshot.ratings, snapshot.trust
    user_ids = pa.array([*snapshot.users.ids, HEAVY_RATER, HEAVY_TRUSTER])
    item_ids = pa.array([*snapshot.items.ids, POPULAR_ITEM])
    extra_times = generator.choice(rated.times, heavy_rating_count + TYPICAL_DEGREE)
    # Old timestamps, or this one item would dominate the validation data.
    popular_item_times = generator.choice(rated.times[: len(rated) // 2], rater_count)
    all_ratings = pa.table(
        {
            "user_id": user_ids.take(np.r_[rated.users, extra_ratings[0]]),
            "item_id": item_ids.take(np.r_[rated.items, extra_ratings[1]]),
            "rating": np.r_[rated.values, np.full(extra_ratings.shape[1], 5)],
            "timestamp": np.r_[rated.times, extra_times, popular_item_times].astype(np.int64),
        }
    ).sort_by("timestamp")
    old_count = round(ratings * (1 - NEW_RATING_RATIO))
    categories = [item_categories[0] for item_categories in snapshot.items.categories]
    for index in generator.choice(item_index, RARE_ITEM_COUNT, replace=False):
        categories[index] = RARE_CATEGORY
    private_indices = np.random.default_rng(1).choice(rater_index, round(PRIVATE_USER_RATIO * users), replace=False)
    tables = {
        "ratings": all_ratings[:old_count],
        "new-ratings": all_ratings[old_count:],
        "trust": {
            "truster_id": user_ids.take(np.r_[trust.sources, extra_edges[0]]),
            "trustee_id": user_ids.take(np.r_[trust.targets, extra_edges[1]]),
        },
        "items": {"item_id": snapshot.items.ids, "title": titles, "categories": categories},
        "users": {"user_id": user_ids.take(private_indices), "private": np.ones(len(private_indices), bool)},
        "blocks": {
            "blocker_id": user_ids.take(private_indices),
            "blocked_id": user_ids.take(np.roll(private_indices, 1)),
        },
    }
    directory.mkdir(parents=True, exist_ok=True)
    for name, columns in tables.items():
        csv.write_csv(pa.table(columns), directory / f"{name}.csv")
    user_indices = generator.permutation(np.flatnonzero(np.bincount(rated.users) >= MIN_RATING_COUNT))[:SAMPLE_SIZE]
    item_indices = generator.choice(rated.items, SAMPLE_SIZE)
    samples = user_ids.take(user_indices).to_pylist(), item_ids.take(item_indices).to_pylist()
    return Community(directory, *samples, list(GENRES), snapshot.users.ids, snapshot.items.ids)
