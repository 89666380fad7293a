"""Checks of a file's ratings against the scale that they show, and against the store's."""

from dataclasses import dataclass

import numpy as np

from kithrec.community.arrays import Longs
from kithrec.community.scale import (
    MAX_OUTLIER_SHARE,
    RatingScale,
    count_value_classes,
    is_scale_confirmed,
    select_scale,
    summarize_counts,
)
from kithrec.errors import KithrecError
from kithrec.store.files.readers.raw_table import AmbiguousInputError
from kithrec.store.files.scratch import Scratch
from kithrec.store.scale.state import RatingLimit, read_scale_state
from kithrec.store.store import Store
from kithrec.store.tables import ratings

MIN_DISLIKE_COUNT = 5  # fewer are the majority by chance too often
MAX_ASYMMETRY = 3  # on a scale around zero, the highest value is at most this many times the lowest one's magnitude
STRAY_CAUSE = "is above the top of the rating scale"
FLAGS = "add --rating-scale TOP if they are ratings, or --column count=COLUMN if they are quantities or counts."


@dataclass(frozen=True)
class FileScale:
    scale: RatingScale
    is_certain: bool  # stated, or shown by enough users, so that it can be fixed in a store that has none
    is_signed: bool = False


def _count_ratings(scratch: Scratch, condition: str) -> int:
    return int(scratch.value(f"SELECT count(*) FROM numeric_ratings WHERE {condition}"))


def _summarize_ratings(scratch: Scratch) -> Longs:
    partitions = scratch.read_partitions("SELECT hash(user_id) AS hash, rating FROM numeric_ratings")
    totals = [
        summarize_counts(count_value_classes(np.unique(hashes, return_inverse=True)[1].astype(np.int32), values))
        for hashes, values in partitions
    ]
    return np.array(totals).sum(axis=0)


def infer_file_scale(scratch: Scratch) -> FileScale:
    """Return the scale of the view `numeric_ratings`. Raise if a negative value may be a code and not a rating."""
    [(lowest, highest, negative_share, distinct_count)] = scratch.rows("""
        SELECT min(rating), max(rating), avg((rating < 0)::INT), count(DISTINCT rating) FILTER (rating < 0)
        FROM numeric_ratings
    """)
    if distinct_count and _count_ratings(scratch, "rating > 0 AND rating <> 1"):
        is_code = distinct_count == 1 and lowest % 1 == 0 and lowest != -highest
        is_signed = negative_share >= MAX_OUTLIER_SHARE
        if is_code or (is_signed and highest > MAX_ASYMMETRY * -lowest):
            raise AmbiguousInputError(
                f"The ratings run from {lowest:g} to {highest:g}, so a value may be a code, as for an item that was "
                f"watched but not rated. Say what it means, as with --meaning {lowest:g}=seen (or dislike, like or "
                "skip). On a scale around zero, add --rating-scale 0."
            )
        if is_signed:
            return FileScale(RatingScale(0), is_certain=True, is_signed=True)
    totals = _summarize_ratings(scratch)
    return FileScale(scale := select_scale(totals), is_scale_confirmed(scale, totals))


def check_dislike_share(scratch: Scratch, scale: RatingScale) -> None:
    count = _count_ratings(scratch, "rating > 0")
    dislike_count = _count_ratings(scratch, f"rating > 0 AND rating < {scale.top / 2}")
    if dislike_count >= MIN_DISLIKE_COUNT and 2 * dislike_count > count:
        raise AmbiguousInputError(
            f"On a scale of {scale.top:g} points, {dislike_count:,} of {count:,} ratings would be dislikes. Check the "
            f"values, then {FLAGS}"
        )


def check_scale(scratch: Scratch, store: Store, flag_top: float | None) -> RatingScale | None:
    """Reject stray ratings in `checked`, or raise if the file is on another scale. Return a scale to fix, if any."""
    scratch.db.execute("""
        CREATE VIEW numeric_ratings AS SELECT rowid AS row_index, user_id, item_id, rating_value AS rating FROM checked
        WHERE cause IS NULL AND skip IS NULL AND rating_value IS NOT NULL
    """)
    exported_top = scratch.value("SELECT max(rating_scale_value) FROM checked WHERE cause IS NULL")
    stated_top = exported_top if flag_top is None else flag_top
    is_stated = stated_top is not None
    own = FileScale(RatingScale(max(stated_top, 0)), is_certain=True) if is_stated else infer_file_scale(scratch)
    with store.database.reading() as session:
        state = read_scale_state(session)
        has_ignored_users = bool(session.execute("SELECT 1 FROM kithrec_users WHERE ignored LIMIT 1"))
    is_configured = store.configured_top is not None
    stored = state.scale if store.configured_top is None else RatingScale(store.configured_top)
    is_fixed = is_configured or state.is_fixed
    # A 1 occurs on every scale, so a few of them do not make the store binary.
    has_values = state.totals is None or state.totals[0, 0] >= (MIN_DISLIKE_COUNT if stored.top == 1 else 1)
    file_decides = not is_fixed and (flag_top is not None or not has_values or stored == own.scale)
    scale = own.scale if file_decides else stored

    if scale != own.scale and (is_stated or (own.is_signed and scale.top > 1)):
        raise KithrecError(
            f"The file's scale ({own.scale}) is not the store's ({scale}). Nothing was stored. Convert the ratings, "
            f"or {'set KITHREC_RATING_SCALE=TOP' if is_configured else 'run `kithrec scale TOP`'}."
        )
    if not (is_stated or is_configured) and (file_decides or scale != own.scale):
        check_dislike_share(scratch, scale)
        if own.is_certain and own.scale.top and not 0 < scale.top <= own.scale.top:
            raise AmbiguousInputError(
                f"The ratings show another scale ({own.scale}) than the store's ({scale}). Convert them, run "
                f"`kithrec scale TOP`, or add --rating-scale {scale.top:g} if they are on the store's scale."
            )
    # An export keeps its outliers, and values above an inferred top of 1 are counts.
    keeps_outliers = file_decides and flag_top is None and (is_stated or scale.top == 1)
    if scale.top and not keeps_outliers and _count_ratings(scratch, f"rating > {scale.top}"):
        _reject_strays(
            scratch, store, RatingLimit(scale.top, is_configured), is_inferred=file_decides and not is_stated
        )
    is_decided = is_stated or own.is_signed or (file_decides and own.is_certain and not has_ignored_users)
    return own.scale if is_decided and not is_fixed else None


def _reject_strays(scratch: Scratch, store: Store, limit: RatingLimit, *, is_inferred: bool) -> None:
    """Reject the ratings above `limit` if they are few. One that is stored already stays valid, as a repeat."""
    with store.database.reading() as session:
        columns = (ratings.c.user_id, ratings.c.item_id, ratings.c.rating)
        scratch.copy_from(session, "stored_strays", columns, f"rating > {limit.max_value}")
    strays = f"""
        FROM numeric_ratings ANTI JOIN stored_strays USING (user_id, item_id, rating) WHERE rating > {limit.max_value}
    """
    [(stray_count, highest)] = scratch.rows(f"SELECT count(*), max(rating) {strays}")
    count = _count_ratings(scratch, "rating > 0")
    # As in `select_scale`, each user has the same weight, so that one account cannot stop an import.
    [(weight, stray_user_count, user_count)] = scratch.rows(f"""
        SELECT coalesce(sum(strays / ratings), 0), count(strays), count(*)
        FROM (SELECT user_id, count(*) AS ratings FROM numeric_ratings WHERE rating > 0 GROUP BY user_id)
        LEFT JOIN (SELECT user_id, count(*) AS strays {strays} GROUP BY user_id) USING (user_id)
    """)
    is_single_outlier = stray_count == 1 < count or (stray_user_count == 1 and user_count >= 3)
    if weight <= MAX_OUTLIER_SHARE * user_count or (is_single_outlier and not is_inferred):
        scratch.db.execute(f"""
            UPDATE checked SET rating = rating_value,
                cause = printf('rating ''%g'' {STRAY_CAUSE}, {limit.max_value:g}', rating_value)
            WHERE rowid IN (SELECT row_index {strays})
        """)
    elif not is_inferred:
        raise KithrecError(
            f"Nothing was stored: {stray_count:,} of {count:,} ratings are on another scale. The highest "
            f"{limit.describe_violation(highest)}"
        )
