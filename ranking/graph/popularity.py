"""Each item's number of interactions and likes, and its time-decayed likes.

Trends use forward decay (Cormode et al. 2009): a later like weighs more, and a read divides by the weight of now. So
the passing of time changes no stored count.
"""

from typing import NamedTuple

import numpy as np

from kithrec.community.arrays import Doubles, Flags, Indices, Longs
from kithrec.community.compiled import kernel
from kithrec.ranking.graph.adjacency import AdjacencyList, get_all
from kithrec.ranking.graph.capacity import grow_array
from kithrec.ranking.graph.clock import LAST_HOUR, Clock, Hours, allocate_hours, to_hour
from kithrec.ranking.graph.entries import Entries, is_positive
from kithrec.ranking.graph.top_k_index import DirtyIndexLog, TopK

HALF_LIVES = (1, 4, 16, 64)  # days; the ranking model learns which of them suit a community
INTERACTIONS, LIKES, TRENDS = range(3)  # columns of the counts; TRENDS starts the weighted likes for each half-life
TRENDING = TRENDS + 1  # the column by which an item is said to be trending
MIN_TRENDING_LIKES = 1.01  # decayed likes that a trending candidate needs: more than one user can give
HORIZON_HOURS = 24 * 11 * max(HALF_LIVES)  # older likes may count as nothing
PERIOD_HOURS = 24 * 256  # after this much clock time the weights start again, to stay within a float's range

# By clock time. With 12 significant bits, a sum does not depend on the order in which recent likes came and went.
_MANTISSAS, _EXPONENTS = np.frexp(2 ** (np.arange(-HORIZON_HOURS, PERIOD_HOURS)[:, None] / 24 / np.array(HALF_LIVES)))
_WEIGHTS = np.ldexp(np.round(_MANTISSAS * 2**12), _EXPONENTS - 12)


class Decay(NamedTuple):
    """How an hour maps to a like's weights."""

    weights: Doubles  # [clock time - origin, HALF_LIVES]
    origin: int
    elapsed: Hours  # the clock time of each hour up to `now`
    now: int


class ItemPopularity:
    """Counts the interactions of users who are not ignored. Call `refresh_counts` after changes and before reading."""

    def __init__(self) -> None:
        self.counts: Doubles = np.zeros((0, TRENDS + len(HALF_LIVES)))
        self.clock, self.dirty_items = Clock(), DirtyIndexLog()
        self.most_liked, self.trending = TopK(self.dirty_items, LIKES), TopK(self.dirty_items, TRENDING)
        self.needs_recount = True  # set it when interactions change without `count_interactions`
        self._set_decay(Decay(_WEIGHTS, -HORIZON_HOURS, allocate_hours(), 0))
        self._changed_users: set[int] = set()
        self._first_changed_hour = LAST_HOUR

    def ensure_capacity(self, user_count: int, item_count: int) -> None:
        self.clock.ensure_capacity(user_count)
        self.counts = grow_array(self.counts, item_count)

    def count_interactions(self, users: Indices, interactions: Entries, ignored: Flags, sign: int) -> Indices:
        """Count interactions that were added (`sign` 1) or removed (-1). Return the items whose counts changed."""
        counted = interactions.compress(~ignored[users])
        first_hour = _add_counts(self.counts, self._decay, self.clock.like_counts, counted, sign)
        self._first_changed_hour = min(self._first_changed_hour, first_hour)
        self._changed_users.update(users.tolist())
        self.dirty_items.add_indices(items := counted["index"].copy())
        return items

    def refresh_counts(self, interactions: AdjacencyList, ignored: Flags) -> None:
        """Move the clock, and weigh again the likes whose clock time changed."""
        if not (self.needs_recount or self._changed_users):
            return
        clock, old, needs_recount = self.clock, self._decay, self.needs_recount
        ignored = ignored[: min(len(interactions.spans) - 1, len(clock.latest_hours))]
        users = np.fromiter(self._changed_users, np.int32)
        if needs_recount:
            users, self._first_changed_hour = np.arange(len(ignored), dtype=np.int32), 0
            self._recount_all(interactions, ignored)  # the clock needs its counts by hour
        now = clock.find_now(users, interactions, ignored)
        last_unchanged = clock.advance_to(now, self._first_changed_hour)
        self._changed_users, self._first_changed_hour, self.needs_recount = set(), LAST_HOUR, False
        if last_unchanged == now == old.now and not needs_recount:
            return

        new = Decay(
            _WEIGHTS, int(clock.elapsed[now]) // PERIOD_HOURS * PERIOD_HOURS - HORIZON_HOURS, clock.elapsed, now
        )
        needs_recount |= new.origin != old.origin
        if not needs_recount:
            later_users = np.flatnonzero(clock.latest_hours > last_unchanged)
            self.dirty_items.add_indices(
                _reweigh_likes(self.counts, old, new, last_unchanged, later_users, interactions)
            )
        old.elapsed[last_unchanged : now + 1] = clock.elapsed[last_unchanged : now + 1]
        self._set_decay(new._replace(elapsed=old.elapsed))  # a copy, as the counts are weighted until the next refresh
        if needs_recount:
            self._recount_all(interactions, ignored)

    def _set_decay(self, decay: Decay) -> None:
        self._decay = decay
        self.current_weights: Doubles = _WEIGHTS[decay.elapsed[decay.now] - decay.origin]  # of a like of this hour
        self.trending_cutoff = float(MIN_TRENDING_LIKES * self.current_weights[TRENDING - TRENDS])

    def _recount_all(self, interactions: AdjacencyList, ignored: Flags) -> None:
        like_counts = self.clock.like_counts
        self.counts[:] = like_counts[like_counts.nonzero()] = 0
        _add_all_counts(self.counts, self._decay, like_counts, interactions, ignored)
        self.dirty_items.invalidate_all()


@kernel
def _add_weights(counts: Doubles, decay: Decay, item: int, hour: int, sign: int) -> None:
    """A like that is dated after now weighs as one of now."""
    row = decay.elapsed[min(hour, decay.now)] - decay.origin
    for k in range(len(HALF_LIVES) if row >= 0 else 0):
        counts[item, TRENDS + k] += sign * decay.weights[row, k]


@kernel
def _add_counts(counts: Doubles, decay: Decay, like_counts: Hours, interactions: Entries, sign: int) -> int:
    """Return the earliest hour whose `like_counts` changed."""
    first_hour = LAST_HOUR
    for interaction in interactions:
        item, hour = interaction["index"], to_hour(interaction["time"])
        counts[item, INTERACTIONS] += sign
        if is_positive(interaction):
            counts[item, LIKES] += sign
            if hour:
                _add_weights(counts, decay, item, hour, sign)
                like_counts[hour] += sign
                first_hour = min(first_hour, hour)
    return first_hour


@kernel
def _add_all_counts(
    counts: Doubles, decay: Decay, like_counts: Hours, interactions: AdjacencyList, ignored: Flags
) -> None:
    for user in range(len(ignored)):
        if not ignored[user]:
            _add_counts(counts, decay, like_counts, get_all(interactions, user), 1)


@kernel
def _reweigh_likes(
    counts: Doubles, old: Decay, new: Decay, after_hour: int, users: Longs, interactions: AdjacencyList
) -> Indices:
    """Move these users' likes after `after_hour` from the `old` weights to the `new`. Return their items."""
    items = [np.int32(0) for _ in range(0)]
    for user in users:
        for interaction in get_all(interactions, user)[::-1]:
            item, hour = interaction["index"], to_hour(interaction["time"])
            if hour <= after_hour:
                break
            if is_positive(interaction):
                _add_weights(counts, old, item, hour, -1)
                _add_weights(counts, new, item, hour, 1)
                items.append(item)
    return np.array(items, np.int32)
