"""A synthetic community of readers, generated from a seed, for the demo, the benchmark and tests.

Times are fractions of the community's lifetime: 0 is its start and 1 its end. Each user and item is in one cluster of
taste. A `bias` from 0 to 1 says how closely sampling follows clusters and weights; at 0 it is uniform.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kithrec.community.arrays import Doubles, Flags, Floats, Longs
from kithrec.community.generate_names import GENRES, generate_titles, generate_user_ids
from kithrec.community.snapshot import Edges, Items, LogPosition, Ratings, Snapshot, Users
from kithrec.errors import KithrecError

LIFETIME_DAYS = 730
DEFAULT_END_TIME = 1_735_689_600.0  # 2025-01-01 UTC
ANY_CLUSTER = -1
SECONDARY_CLUSTER_SHARE = 0.3  # of a user's ratings within their two clusters
RANDOM_RATING_SHARE = 0.2  # of a user's independent ratings, sampled from all clusters
RECENT_ITEM_SHARE = 0.4  # of a user's independent ratings, sampled from recent items, which produces trends
RECENT_ITEM_DAYS = 30
COPIED_RATING_SHARE = 0.25  # of all ratings, copied from a trustee in the same cluster
COPY_DELAY_DAYS = 10
RANDOM_TRUST_SHARE = 0.3  # of trust edges, sampled by weight from all clusters
RECIPROCAL_TRUST_SHARE = 0.25  # of trust edges, which also get the reverse edge


class GeneratedCommunity(NamedTuple):
    snapshot: Snapshot
    titles: Sequence[str]  # one for each of the snapshot's items


@dataclass(frozen=True)
class Population:
    """Users or items, in order of arrival."""

    clusters: Longs
    weights: Doubles  # a user's activity, or an item's popularity
    arrival_times: Doubles

    def __len__(self) -> int:
        return len(self.clusters)


class Pairs(NamedTuple):
    sources: Longs
    targets: Longs
    times: Doubles


def generate_community(
    user_count: int = 500,
    item_count: int = 800,
    rating_count: int = 12_000,
    edge_count: int = 3_000,
    seed: int = 0,
    dated: bool = True,
    end_time: float = DEFAULT_END_TIME,
) -> GeneratedCommunity:
    """The counts are exact. Ratings have 5 points, and span the LIFETIME_DAYS before `end_time`."""
    if min(user_count, item_count) < 1 or not (
        0 <= rating_count <= user_count * item_count / 2 and 0 <= edge_count <= user_count * (user_count - 1) / 2
    ):
        raise KithrecError("a community needs a user and an item, and at most half of all possible ratings and edges")
    rng = np.random.default_rng(seed)
    cluster_count = max(2, round(min(user_count, item_count) ** 0.5 / 2.5))
    # Most users arrive after the start, and a third of the items before it.
    users = _generate_population(rng, rng.uniform(-0.1, 0.99, user_count).clip(min=0), cluster_count, sigma=1.1)
    items = _generate_population(rng, np.linspace(-0.5, 1, item_count, endpoint=False), cluster_count, sigma=1.5)
    secondary_clusters = rng.integers(cluster_count, size=user_count)

    trust = _fill_pairs(None, edge_count, lambda count, bias: _sample_trust(rng, users, count, bias))

    def sample_ratings(count: int, bias: float) -> Pairs:
        return _sample_ratings(rng, users, secondary_clusters, items, count, bias)

    independent = _fill_pairs(None, round(rating_count * (1 - COPIED_RATING_SHARE)), sample_ratings)
    copied = _copy_ratings(rng, users, trust, independent, rating_count - len(independent.sources))
    rated = _fill_pairs(_merge_pairs(independent, copied), rating_count, sample_ratings)
    raters, rated_items, times = _take_pairs(rated, np.argsort(rated.times))
    item_clusters = items.clusters[rated_items]
    is_in_cluster = (item_clusters == users.clusters[raters]) | (item_clusters == secondary_clusters[raters])
    values = _sample_values(rng, items, rated_items, is_in_cluster)
    seconds = np.round(end_time - (1 - times) * LIFETIME_DAYS * 86_400) if dated else np.full(rating_count, np.nan)

    genres, categories = items.clusters % len(GENRES), [(genre,) for genre in GENRES]
    snapshot = Snapshot(
        users=Users(
            generate_user_ids(user_count, rng), private=np.zeros(user_count, bool), ignored=np.zeros(user_count, bool)
        ),
        items=Items(
            [f"book-{index + 1}" for index in range(item_count)],
            listed=np.ones(item_count, bool),
            hidden=np.zeros(item_count, bool),
            categories=[categories[genre] for genre in genres.tolist()],
        ),
        ratings=Ratings(
            raters.astype(np.int32), rated_items.astype(np.int32), values, seconds, np.arange(rating_count) + 1
        ),
        trust=Edges(trust.sources.astype(np.int32), trust.targets.astype(np.int32)),
        blocks=Edges.create_empty(),
        log_position=LogPosition(rating_count, 0),
    )
    return GeneratedCommunity(snapshot, generate_titles(genres, rng))


def _generate_population(
    rng: np.random.Generator, arrival_times: Doubles, cluster_count: int, sigma: float
) -> Population:
    """`sigma` is that of the log-normal weights."""
    size = len(arrival_times)
    return Population(rng.integers(cluster_count, size=size), rng.lognormal(0, sigma, size), np.sort(arrival_times))


def _sample_ranges(rng: np.random.Generator, weights: Doubles, starts: Longs, stops: Longs) -> Longs:
    """Sample one index by weight from each range. An empty range gives an adjacent index."""
    bounds = np.concatenate([[0], np.cumsum(weights)])
    indices = np.searchsorted(bounds, rng.uniform(bounds[starts], bounds[stops]), side="right") - 1
    return indices.clip(max=len(weights) - 1)


def _sample_members(
    rng: np.random.Generator, population: Population, bias: float, clusters: Longs, since: Doubles, until: Doubles
) -> Longs:
    """Sample a member of each of `clusters` that arrived between `since` and `until`, or -1 if there is none."""
    # Each member is listed under ANY_CLUSTER and under its own, so that a cluster and a period are one range of keys.
    indices = np.concatenate([np.arange(len(population)), np.argsort(population.clusters, kind="stable")])
    key_clusters, stride = np.concatenate([np.full(len(population), ANY_CLUSTER), np.sort(population.clusters)]), 4
    keys = key_clusters * stride + population.arrival_times[indices]
    starts = np.searchsorted(keys, clusters * stride + since.clip(min=-1))
    stops = np.searchsorted(keys, clusters * stride + until, side="right")
    sampled = indices[_sample_ranges(rng, population.weights[indices] ** bias, starts, stops)]
    return np.where(starts < stops, sampled, -1)


def _sample_active_users(rng: np.random.Generator, users: Population, count: int, bias: float) -> Longs:
    weights = (users.weights * (1 - users.arrival_times)) ** bias
    return np.repeat(np.arange(len(users)), rng.multinomial(count, weights / weights.sum()))


def _sample_trust(rng: np.random.Generator, users: Population, count: int, bias: float) -> Pairs:
    trusters, end_times = _sample_active_users(rng, users, count, bias / 2), np.ones(count)
    clusters = np.where(rng.random(count) < (1 - RANDOM_TRUST_SHARE) * bias, users.clusters[trusters], ANY_CLUSTER)
    trustees = _sample_members(rng, users, bias, clusters, -end_times, end_times)
    is_reciprocal = rng.random(count) < RECIPROCAL_TRUST_SHARE
    sources = np.concatenate([trusters, trustees[is_reciprocal]])
    targets = np.concatenate([trustees, trusters[is_reciprocal]])
    edges = Pairs(sources, targets, np.ones(len(sources)))
    return _take_pairs(edges, rng.permutation(np.flatnonzero(sources != targets)))


def _sample_ratings(
    rng: np.random.Generator, users: Population, secondary_clusters: Longs, items: Population, count: int, bias: float
) -> Pairs:
    raters = _sample_active_users(rng, users, count, bias)
    times = rng.uniform(users.arrival_times[raters], 1)
    clusters = np.where(rng.random(count) < SECONDARY_CLUSTER_SHARE, secondary_clusters[raters], users.clusters[raters])
    clusters[rng.random(count) > (1 - RANDOM_RATING_SHARE) * bias] = ANY_CLUSTER
    is_recent = rng.random(count) < RECENT_ITEM_SHARE
    max_ages = np.where(is_recent, rng.exponential(RECENT_ITEM_DAYS / LIFETIME_DAYS, count), np.inf)
    rated_items = _sample_members(rng, items, bias, clusters, times - max_ages, times)
    return _take_pairs(Pairs(raters, rated_items, times), rng.permutation(np.flatnonzero(rated_items >= 0)))


def _copy_ratings(rng: np.random.Generator, users: Population, trust: Pairs, originals: Pairs, count: int) -> Pairs:
    """Return up to `count` ratings that repeat one of `originals` by a trustee in the same cluster, after a delay."""
    rating_counts = np.bincount(originals.sources, minlength=len(users))
    is_same_cluster = users.clusters[trust.sources] == users.clusters[trust.targets]
    eligible = np.flatnonzero(is_same_cluster & (rating_counts[trust.targets] > 0))
    trusters, trustees, _ = _take_pairs(trust, rng.choice(eligible, count) if len(eligible) else eligible)
    offsets = np.cumsum(rating_counts)[trustees] - 1 - rng.integers(rating_counts[trustees])
    indices = np.argsort(originals.sources, kind="stable")[offsets]
    times = originals.times[indices] + rng.exponential(COPY_DELAY_DAYS / LIFETIME_DAYS, len(indices))
    copies = Pairs(trusters, originals.targets[indices], times)
    return _take_pairs(copies, np.flatnonzero((times > users.arrival_times[trusters]) & (times < 1)))


def _sample_values(rng: np.random.Generator, items: Population, rated_items: Longs, is_in_cluster: Flags) -> Floats:
    item_offsets = rng.normal(0.1 * np.log(items.weights), 0.4)
    values = rng.normal(np.where(is_in_cluster, 4.1, 2.8) + item_offsets[rated_items], 0.8)
    return np.round(values).clip(1, 5).astype(np.float32)


def _fill_pairs(pairs: Pairs | None, count: int, sample_pairs: Callable[[int, float], Pairs]) -> Pairs:
    """Sample until there are `count` distinct pairs. Each iteration lowers the bias, so that the loop terminates."""
    pairs, bias = pairs or sample_pairs(0, 1), 1.0
    while (missing_count := count - len(pairs.sources)) > 0:
        pairs = _merge_pairs(pairs, sample_pairs(missing_count + missing_count // 4 + 20, bias))
        bias *= 0.9
    return _take_pairs(pairs, np.arange(count))


def _merge_pairs(first: Pairs, second: Pairs) -> Pairs:
    """Concatenate, and keep each pair's first occurrence."""
    merged = Pairs(*(np.concatenate(columns) for columns in zip(first, second, strict=True)))
    return _take_pairs(merged, np.sort(np.unique(merged.sources << 32 | merged.targets, return_index=True)[1]))


def _take_pairs(pairs: Pairs, indices: Longs) -> Pairs:
    return Pairs(pairs.sources[indices], pairs.targets[indices], pairs.times[indices])
