"""The stored rating scale. While it is provisional, counts by user follow every write, and decide its top."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import orjson

from kithrec.community.arrays import Longs
from kithrec.community.scale import (
    VALUE_CLASSES,
    RatingScale,
    count_value_classes,
    is_scale_confirmed,
    select_scale,
    summarize_counts,
)
from kithrec.store import tables
from kithrec.store.backends import statements
from kithrec.store.backends.database import Columns, Session

PIN_SECONDS = 600  # renewed by each batch; after a killed import, the scale follows the stored ratings again
UserValues = tuple[Sequence[str], Sequence[float | None]]  # the user id and the value of each rating


@dataclass
class ScaleState:
    scale: RatingScale
    totals: Longs | None  # `summarize_counts` of the users who are not ignored; None once the scale is fixed
    pinned_until: float | None = None

    @property
    def is_fixed(self) -> bool:
        return self.totals is None


def read_scale_state(session: Session) -> ScaleState:
    for top, totals, pinned_until in session.execute(
        "SELECT top, totals, pinned_until FROM kithrec_scale WHERE id = 0"
    ):
        return ScaleState(RatingScale(top), None if totals is None else np.array(orjson.loads(totals)), pinned_until)
    return ScaleState(RatingScale(0), summarize_counts(decode_counts([])))


def decode_counts(encoded_rows: Sequence[str]) -> Longs:
    return np.array(orjson.loads(f"[{','.join(encoded_rows)}]"), np.int64).reshape(-1, len(VALUE_CLASSES))


@dataclass(frozen=True)
class RatingLimit:
    """The greatest value that a write may have, and the error message for a greater one."""

    max_value: float
    is_configured: bool

    def describe_violation(self, value: float) -> str:
        remedy = "set KITHREC_RATING_SCALE=TOP" if self.is_configured else "run `kithrec scale TOP`"
        return (
            f"is {value:g}, above the rating scale's top of {self.max_value:g}. "
            f"To change the scale, {remedy}; a TOP of 0 accepts any value."
        )

    def find_violation(self, session: Session, columns: Columns) -> int | None:
        """Return the index of the first invalid row, given user ids, item ids and values.

        A row that is stored already is valid: a retry must succeed although the scale was fixed in between.
        """
        rows = {index: row for index, row in enumerate(zip(*columns, strict=True)) if (row[2] or 0) > self.max_value}
        keys = statements.transpose_rows([row[:2] for row in rows.values()], 2)
        stored = set(statements.select_rows(session, tables.ratings, keys, "user_id, item_id, rating"))
        return next((index for index, row in rows.items() if row not in stored), None)


def get_rating_limit(state: ScaleState, configured_top: float | None) -> RatingLimit:
    if configured_top is not None:
        return RatingLimit(configured_top or math.inf, is_configured=True)
    return RatingLimit(state.scale.top if state.is_fixed and state.scale.top else math.inf, is_configured=False)


class ScaleTracker:
    """The scale within one write transaction. An update takes time in proportion to its arguments."""

    def __init__(self, session: Session, now: float) -> None:
        self._session, self._now = session, now
        self._unlogged_scale: RatingScale | None = None

    @cached_property
    def state(self) -> ScaleState:
        return read_scale_state(self._session)

    def pop_changed_scale(self) -> RatingScale | None:
        """Return the scale if its top changed since the last call."""
        scale, self._unlogged_scale = self._unlogged_scale, None
        return scale

    def count_ratings(self, added: UserValues, removed: UserValues) -> None:
        if not (any(added[1]) or any(removed[1])) or self.state.totals is None:
            return
        user_ids = list({*added[0], *removed[0]})
        indices = {user_id: index for index, user_id in enumerate(user_ids)}
        before = self._read_counts(user_ids)
        after = before.copy()
        for sign, (ids, values) in ((1, added), (-1, removed)):
            users = np.fromiter(map(indices.__getitem__, ids), np.int32, len(ids))
            after += sign * count_value_classes(users, np.array(values, np.float64), len(user_ids))
        rows = [(id_, orjson.dumps(counts).decode()) for id_, counts in zip(user_ids, after.tolist(), strict=True)]
        statements.write_rows(self._session, tables.scale_counts, rows)
        counted = ~np.array(self._read_ignored(user_ids))
        self._update(self.state.totals + summarize_counts(after[counted]) - summarize_counts(before[counted]))

    def count_users(self, added_ids: Sequence[str], removed_ids: Sequence[str]) -> None:
        """Start or stop counting all of some users' ratings."""
        if (added_ids or removed_ids) and self.state.totals is not None:
            added, removed = (summarize_counts(self._read_counts(ids)) for ids in (added_ids, removed_ids))
            self._update(self.state.totals + added - removed)

    def subtract_users(self, user_ids: Sequence[str]) -> None:
        """Stop counting users who are about to be erased."""
        flags = zip(user_ids, self._read_ignored(user_ids), strict=True)
        self.count_users([], [user_id for user_id, ignored in flags if not ignored])

    def fix_scale(self, scale: RatingScale) -> None:
        self._save(ScaleState(scale, None))

    def pin_scale(self, totals: Longs) -> None:
        """Hold the scale that `totals` show during an import, so that no part of the file decides it."""
        scale = select_scale(totals)
        if self.state.is_fixed:
            return
        outlier_count = totals[0, list(VALUE_CLASSES).index(f"above_{scale.top:g}")] if scale.top else 0
        if is_scale_confirmed(scale, totals) and not outlier_count:
            self.fix_scale(scale)
        else:  # outliers must be stored before the scale is fixed, or an interrupted import could not be repeated
            self._save(ScaleState(scale, self.state.totals, self._now + PIN_SECONDS))

    def renew_pin(self) -> None:
        if self.state.pinned_until is not None and self.state.pinned_until > self._now:
            self._save(ScaleState(self.state.scale, self.state.totals, self._now + PIN_SECONDS))

    def unpin_scale(self) -> None:
        if self.state.totals is not None:
            self.state.pinned_until = None
            self._update(self.state.totals)

    def _update(self, totals: Longs) -> None:
        if self.state.pinned_until is not None and self.state.pinned_until > self._now:
            self._save(ScaleState(self.state.scale, totals, self.state.pinned_until))
        else:
            scale = select_scale(totals)
            self._save(ScaleState(scale, None if is_scale_confirmed(scale, totals) else totals))

    def _save(self, state: ScaleState) -> None:
        if state.scale != self.state.scale:
            self._unlogged_scale = state.scale
        if state.is_fixed:
            self._session.execute("DELETE FROM kithrec_scale_counts")
        totals = None if state.totals is None else orjson.dumps(state.totals.tolist()).decode()
        statements.write_rows(self._session, tables.scale, [(0, state.scale.top, totals, state.pinned_until)])
        self.state = state

    def _read_counts(self, user_ids: Sequence[str]) -> Longs:
        stored = dict[str, str](statements.select_rows(self._session, tables.scale_counts, [user_ids]))
        zeros = str([0] * len(VALUE_CLASSES))
        return decode_counts([stored.get(user_id, zeros) for user_id in user_ids])

    def _read_ignored(self, user_ids: Sequence[str]) -> list[bool]:
        stored = dict[str, bool](statements.select_rows(self._session, tables.users, [user_ids], "user_id, ignored"))
        return [bool(stored.get(user_id)) for user_id in user_ids]
