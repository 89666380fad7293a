"""The clock by which likes age. It takes its time from the data, and stands still while nothing is liked.

An hour of clock time passes only if enough likes came before it. So a gap between an import and the first live like
erases no trend, and a quiet community's trends reach further back.
"""

import mmap

import numpy as np
from numpy.typing import NDArray

from kithrec.community.arrays import Flags, Indices
from kithrec.community.compiled import kernel
from kithrec.ranking.graph.adjacency import AdjacencyList, get_all
from kithrec.ranking.graph.capacity import grow_array
from kithrec.ranking.graph.entries import is_positive

Hours = NDArray[np.int32]

HOUR = 3600
LAST_HOUR = 24 * 366 * 200  # hours count from 1970, and later times count as this one
QUORUM = 5  # "now" is the latest hour since which this many users have liked something, so no outlier date moves it
LIKES_PER_HOUR = 2  # what an hour costs. More gives a trend more evidence, and makes it slower in a quiet community
MAX_CREDIT = 24 * LIKES_PER_HOUR  # likes cover a day ahead at most, which dates without a time of day need


def allocate_hours() -> Hours:
    """Return a zero for each hour, and one more. Unlike the heap, a mapping takes memory only for the pages in use."""
    return np.frombuffer(mmap.mmap(-1, 4 * (LAST_HOUR + 2), flags=mmap.MAP_PRIVATE), np.int32)


class Clock:
    def __init__(self) -> None:
        self.now = 0  # in hours since 1970; 0 if no like has a date
        # By hour since 1970: the likes in it, and at its start the clock time and the likes that are not yet spent.
        self.like_counts, self.elapsed, self._credit = (allocate_hours() for _ in range(3))
        self.latest_hours = np.zeros(0, np.int32)  # by user: the hour of their latest like, or 0 if it has no date
        self._user_counts = allocate_hours()  # by that hour; the last cell is the greatest so far

    def ensure_capacity(self, user_count: int) -> None:
        self.latest_hours = grow_array(self.latest_hours, user_count)

    def find_now(self, changed_users: Indices, interactions: AdjacencyList, ignored: Flags) -> int:
        """Read these users' latest likes again, and return the hour that `now` should be."""
        return _find_now(self._user_counts, self.latest_hours, changed_users, interactions, ignored)

    def advance_to(self, now: int, first_changed_hour: int) -> int:
        """Move to `now`, after changes to `like_counts`. Return the last hour up to which no clock time changed."""
        first, last_unchanged, self.now = min(first_changed_hour, self.now), min(now, self.now), now
        if first >= now:
            return last_unchanged
        return min(last_unchanged, _compute_elapsed(self.like_counts, self.elapsed, self._credit, first, now))


@kernel
def to_hour(time: float) -> int:
    return int(min(max(time / HOUR, 0), LAST_HOUR))


@kernel
def _compute_elapsed(like_counts: Hours, elapsed: Hours, credit: Hours, first: int, now: int) -> int:
    """Fill `elapsed` and `credit` from `first` to `now`. Return the last hour up to which `elapsed` kept its values."""
    last_unchanged = now
    for hour in range(first, now):
        available = min(credit[hour] + like_counts[hour], MAX_CREDIT)
        ticks = int(available >= LIKES_PER_HOUR)
        if elapsed[hour + 1] != elapsed[hour] + ticks:
            last_unchanged = min(last_unchanged, hour)
        elapsed[hour + 1], credit[hour + 1] = elapsed[hour] + ticks, available - ticks * LIKES_PER_HOUR
    return last_unchanged


@kernel
def _find_now(
    user_counts: Hours, latest_hours: Hours, users: Indices, interactions: AdjacencyList, ignored: Flags
) -> int:
    """With fewer than QUORUM users, the earliest of them decides."""
    for user in users:
        user_counts[latest_hours[user]] -= 1
        latest_hours[user] = 0
        for interaction in get_all(interactions, user)[::-1]:
            if is_positive(interaction):
                latest_hours[user] = 0 if ignored[user] else to_hour(interaction["time"])
                break
        user_counts[latest_hours[user]] += 1
        user_counts[-1] = max(user_counts[-1], latest_hours[user])
    now, user_count = 0, 0
    for hour in range(user_counts[-1], 0, -1):
        if user_counts[hour]:
            now, user_count = hour, user_count + user_counts[hour]
            if user_count >= QUORUM:
                break
    return now
