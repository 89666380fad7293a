"""Which of two ratings of one item by one user is kept.

The greater timestamp wins, then the later arrival, and an imported rating with none is older than all. There are two
exceptions: a rating dated in the future loses to a later correction, and an import loses to a newer live write.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

# A timestamp within this many seconds of the database's time means "now". Less mistakes clock skew for a wrong date;
# more lets a wrong date win for longer.
MAX_CLOCK_SKEW = 300
MAX_SECONDS_AHEAD = 86_400  # a later timestamp is invalid; allows for time zones, and bounds how long a wrong date wins


class RatingVersion(NamedTuple):
    """The columns of `tables.ratings` between the key and `position`. Times are epoch seconds."""

    rating: float | None
    rated_at: float | None
    written_at: float | None = None
    repeated_at: float | None = None  # the last undated live write of the same value, which leaves `rated_at` as it is
    corrected_timestamp: float | None = None  # the greatest future `rated_at` that lost to a correction

    @property
    def sort_time(self) -> float:
        return -math.inf if self.rated_at is None else self.rated_at

    @property
    def is_undated_write(self) -> bool:
        return self.written_at is not None and self.rated_at == self.written_at


def max_time(*times: float | None) -> float | None:
    return max((time for time in times if time is not None), default=None)


def is_dated_after(timestamp: float | None, earlier_time: float | None, now: float) -> bool:
    """Tell whether `timestamp` is after `earlier_time` and not in the future."""
    return timestamp is not None and (earlier_time or 0) < timestamp <= now + MAX_CLOCK_SKEW


def _was_corrected(version: RatingVersion, stored: RatingVersion | None, now: float) -> bool:
    """Tell whether `version` is a retry or a re-import of a future rating that `stored` corrected."""
    corrected = stored.corrected_timestamp if stored else None
    return corrected is not None and (
        version.rated_at == corrected or now + MAX_CLOCK_SKEW < version.sort_time < corrected
    )


def _is_correction(later: RatingVersion, earlier: RatingVersion, now: float) -> bool:
    """Tell whether `later` wins although its timestamp is the smaller one."""
    if later.sort_time >= earlier.sort_time:
        return False
    arrival = earlier.written_at or now
    was_future = earlier.sort_time > arrival + MAX_CLOCK_SKEW
    return later.is_undated_write or (was_future and is_dated_after(later.rated_at, arrival - MAX_CLOCK_SKEW, now))


def _select_winner(earlier: RatingVersion, later: RatingVersion, now: float) -> RatingVersion:
    corrected = max_time(earlier.corrected_timestamp, later.corrected_timestamp)
    if _is_correction(later, earlier, now):
        return later._replace(corrected_timestamp=max_time(corrected, earlier.rated_at))
    wins = later.sort_time >= earlier.sort_time and not _was_corrected(later, earlier, now)
    return (later if wins else earlier)._replace(corrected_timestamp=corrected)


def resolve_live(stored: RatingVersion | None, versions: Sequence[RatingVersion], now: float) -> RatingVersion:
    """Return what to store after one transaction's `versions`, which are in order of arrival."""
    # They are reduced before they meet `stored`, so that a retry of the list has the same winner.
    winner = None
    for version in versions:
        if not _was_corrected(version, stored, now):
            winner = _select_winner(winner, version, now) if winner else version
    if stored is None:
        return winner or versions[-1]
    if winner is None:
        return stored._replace(written_at=now)
    result = _select_winner(stored, winner, now)._replace(written_at=now)
    if winner.is_undated_write and winner.rating == stored.rating and stored.sort_time <= now:
        return result._replace(rated_at=stored.rated_at, repeated_at=now)
    return result


def resolve_import(
    stored: RatingVersion, version: RatingVersion, snapshot_time: float, now: float
) -> tuple[RatingVersion, bool]:
    """Return what to store after an imported `version`, and whether a live write since `snapshot_time` overruled it."""
    if stored.written_at is None or stored.written_at < snapshot_time:
        return _select_winner(stored, version, now), False
    if is_dated_after(version.rated_at, max_time(stored.rated_at, stored.repeated_at), now):
        result = _select_winner(stored, version, now)
    elif version.sort_time > now + MAX_CLOCK_SKEW:  # it must still lose when it is imported again after its date
        result = stored._replace(corrected_timestamp=max_time(stored.corrected_timestamp, version.rated_at))
    else:
        result = stored
    return result, result.rating != version.rating
