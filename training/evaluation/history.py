"""The rating history by day: the data available at the start of each day, and the likes that followed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from kithrec.community.arrays import Indices, Longs
from kithrec.community.changes import Rated
from kithrec.community.snapshot import LogPosition, Snapshot
from kithrec.training.evaluation.split import build_indicator_matrix
from kithrec.training.metrics import CUTOFF

DAY = 86_400
MAX_HALF_LIVES = 100  # older likes all weigh the same, so that popularity breaks ties


@dataclass(frozen=True)
class Day:
    start: float
    first_index: int  # number of ratings before this day
    end_index: int  # number of ratings before the next day
    relevant_items: dict[int, set[int]]  # each user's likes on this day, of items that somebody had rated before it

    @property
    def date(self) -> str:
        return datetime.fromtimestamp(self.start, UTC).date().isoformat()


class History:
    """Undated ratings are known from the start."""

    def __init__(self, snapshot: Snapshot, scale: float | None) -> None:
        ratings = snapshot.ratings[~snapshot.users.ignored[snapshot.ratings.users]].sort_by_time()
        self.ratings = replace(ratings, positions=np.arange(len(ratings)) + 1)
        self.scale = replace(snapshot, ratings=ratings).get_scale(scale)
        self.liked, self.times = self.scale.is_like(ratings.values), np.fmax(ratings.times, -np.inf)
        # The store has no timestamps for listing or hiding an item, so the replay omits both flags.
        no_item = np.zeros(len(snapshot.items.ids), np.bool_)
        self.snapshot = replace(snapshot, items=replace(snapshot.items, listed=no_item, hidden=no_item))
        self._first_rating_indices = np.full(len(no_item), len(ratings))
        np.minimum.at(self._first_rating_indices, ratings.items, np.arange(len(ratings)))
        self._by_user = build_indicator_matrix(
            ratings.users, np.arange(len(ratings)), (len(snapshot.users.ids), len(ratings))
        )

    def iterate_days(self, since: float, until: float) -> Iterator[Day]:
        """Yield the days on which something was rated."""
        first, last = np.searchsorted(self.times, [since, until])
        day_numbers, offsets = np.unique((self.times[first:last] - since) // DAY, return_index=True)
        for day_number, (first_index, end_index) in zip(
            day_numbers.tolist(), pairwise([*(first + offsets).tolist(), last]), strict=True
        ):
            today = np.arange(first_index, end_index)
            likes = self.ratings[
                today[self.liked[today] & (self._first_rating_indices[self.ratings.items[today]] < first_index)]
            ]
            relevant_items: dict[int, set[int]] = {}
            for user, item in zip(likes.users.tolist(), likes.items.tolist(), strict=True):
                relevant_items.setdefault(user, set()).add(item)
            yield Day(since + day_number * DAY, first_index, int(end_index), relevant_items)

    def get_snapshot_before(self, day: Day, trust: bool) -> Snapshot:
        edges = self.snapshot.trust[np.full(len(self.snapshot.trust), trust)]
        return replace(
            self.snapshot,
            ratings=self.ratings[np.arange(day.first_index)],
            trust=edges,
            log_position=LogPosition(day.first_index, 0),
        )

    def get_day_changes(self, day: Day) -> Rated:
        ratings = self.ratings[np.arange(day.first_index, day.end_index)]
        users = self.snapshot.users
        items = self.snapshot.items
        return Rated(
            [users.ids[index] for index in ratings.users],
            [items.ids[index] for index in ratings.items],
            [None if np.isnan(value) else value for value in ratings.values.tolist()],
            ratings.times.tolist(),
        )

    def filter_unrated(self, items: Longs | Indices, user: int, day: Day) -> list[int]:
        """Return the first `CUTOFF` of `items` that `user` had not rated before `day`."""
        rating_indices = self._by_user.indices[self._by_user.indptr[user] : self._by_user.indptr[user + 1]]
        rated = set(self.ratings.items[rating_indices[rating_indices < day.first_index]].tolist())
        return [item for item in items[: CUTOFF + len(rated)].tolist() if item not in rated][:CUTOFF]

    def list_trending(self, days: Sequence[Day], half_life: float) -> list[list[int]]:
        """Return a list per request of `days`, ranked by like counts that decay with `half_life`, in days."""
        lists = []
        for day in (day for day in days if day.relevant_items):
            halvings = np.minimum((day.start - self.times[: day.first_index]) / (half_life * DAY), MAX_HALF_LIVES)
            trend_scores = np.bincount(
                self.ratings.items[: day.first_index], self.liked[: day.first_index] * 0.5**halvings
            )
            ranked_items = np.argsort(-trend_scores, kind="stable")[: np.count_nonzero(trend_scores)]
            lists += [self.filter_unrated(ranked_items, user, day) for user in day.relevant_items]
        return lists
