"""The paper's protocol: its filters, leave-one-out with a validation item, and 999 sampled negatives."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kithrec.community.arrays import Doubles, Flags, Indices, Longs
from kithrec.community.snapshot import Edges, Ratings, Snapshot
from kithrec.errors import KithrecError

MIN_COUNT = 2  # minimum ratings per user and per item, and the default minimum of trust edges per user
NEGATIVE_COUNT = 999


@dataclass(frozen=True)
class Split:
    """Every rating is one interaction, regardless of its value. Ids are dropped, and users are shuffled."""

    train_users: Indices  # the training ratings, oldest first
    train_items: Indices  # items are indexed by descending training popularity
    times: Doubles
    validation: Indices  # each user's second-to-last item
    test: Indices  # each user's last item
    trusters: Indices
    trustees: Indices

    @property
    def user_count(self) -> int:
        return len(self.test)

    @cached_property
    def item_count(self) -> int:
        return int(np.concatenate([self.train_items, self.validation, self.test]).max()) + 1

    @cached_property
    def training(self) -> sparse.csr_array:
        return build_indicator_matrix(self.train_users, self.train_items, (self.user_count, self.item_count))

    @cached_property
    def trust(self) -> sparse.csr_array:
        return build_indicator_matrix(self.trusters, self.trustees, (self.user_count, self.user_count))

    def add_to_training(self, *held_out: Indices) -> sparse.csr_array:
        """Return the training matrix plus each `held_out` array, which has one item per user."""
        return sum(
            (build_indicator_matrix(np.arange(self.user_count), items, self.training.shape) for items in held_out),
            self.training,
        )

    def sample_negatives(self, seed: int) -> Indices:
        """Sample 999 distinct unrated items per user. Shorter rows are padded with the test item."""
        rng, seen = np.random.default_rng(seed), self.add_to_training(self.validation, self.test)
        negatives = np.repeat(self.test[:, None], NEGATIVE_COUNT, axis=1)
        for user, rated_items in enumerate(np.split(seen.indices, seen.indptr[1:-1])):
            unrated_count = self.item_count - len(rated_items)
            offsets = rng.choice(unrated_count, min(NEGATIVE_COUNT, unrated_count), replace=False, shuffle=False)
            negatives[user, : len(offsets)] = offsets + np.searchsorted(
                rated_items - np.arange(len(rated_items)), offsets, side="right"
            )
        return negatives

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {column.name: getattr(self, column.name) for column in fields(self)}


def build_indicator_matrix(
    indices: Indices | Longs, columns: Indices | Longs, shape: tuple[int, int]
) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(indices), np.float32), (indices, columns)), shape=shape)


def split_leave_one_out(snapshot: Snapshot, min_edge_count: int = MIN_COUNT) -> Split:
    ratings, trust = _apply_filters(*_select_usable(snapshot), len(snapshot.users.ids), min_edge_count)
    if not len(ratings):
        raise KithrecError(
            f"Nothing to evaluate: no user is left with {MIN_COUNT} ratings of items that others rated too, and "
            f"{min_edge_count} trust edges. Import more data, or keep users who have no edges with --min-edges 0."
        )
    ratings, rng = ratings.sort_by_time(), np.random.default_rng(0)
    by_user = np.argsort(ratings.users, kind="stable")
    users, counts = np.unique(ratings.users, return_counts=True)
    shuffled = rng.permutation(len(users))
    test, validation = (by_user[counts.cumsum() - back][shuffled] for back in (1, 2))
    training = ratings[np.delete(np.arange(len(ratings)), np.concatenate([test, validation]))]
    if not len(training):
        raise KithrecError(f"Nothing to train on: every user has only the {MIN_COUNT} ratings that are held out.")
    items = rng.permutation(np.unique(ratings.items))
    rater_counts = np.bincount(training.items, minlength=len(snapshot.items.ids))
    user_indices = _invert_order(users[shuffled])
    item_indices = _invert_order(items[np.argsort(-rater_counts[items], kind="stable")])
    return Split(
        train_users=user_indices[training.users],
        train_items=item_indices[training.items],
        times=training.times,
        validation=item_indices[ratings.items[validation]],
        test=item_indices[ratings.items[test]],
        trusters=user_indices[trust.sources],
        trustees=user_indices[trust.targets],
    )


def _select_usable(snapshot: Snapshot) -> tuple[Ratings, Edges]:
    """Exclude ignored users, "seen" ratings, and the edges that serving does not follow."""
    ratings, trust, blocks, users = snapshot.ratings, snapshot.trust, snapshot.blocks, snapshot.users

    def encode_pairs(edges: Edges) -> Longs:
        low, high = np.sort([edges.sources, edges.targets], axis=0).astype(np.int64)
        return np.asarray(low * len(users.ids) + high)

    followed = ~np.isin(encode_pairs(trust), encode_pairs(blocks)) & ~users.private[trust.targets]
    return ratings[(ratings.values != 0) & ~users.ignored[ratings.users]], trust[followed]


def _apply_filters(ratings: Ratings, trust: Edges, users: int, min_edge_count: int) -> tuple[Ratings, Edges]:
    """Iterate to a fixed point, since removing a user can put an item or another user under a minimum."""
    while True:
        edges = np.bincount(np.concatenate([trust.sources, trust.targets]), minlength=users)
        is_kept: Flags = (np.bincount(ratings.users, minlength=users) >= MIN_COUNT) & (edges >= min_edge_count)
        kept_ratings = is_kept[ratings.users] & (np.bincount(ratings.items)[ratings.items] >= MIN_COUNT)
        kept_edges = is_kept[trust.sources] & is_kept[trust.targets]
        if kept_ratings.all() and kept_edges.all():
            return ratings, trust
        ratings, trust = ratings[kept_ratings], trust[kept_edges]


def _invert_order(order: Indices) -> Indices:
    indices = np.full(order.max() + 1, -1, np.int32)
    indices[order] = np.arange(len(order))
    return indices
