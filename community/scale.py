"""The rating scale, which decides what counts as a dislike, and its inference from ratings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from kithrec.community.arrays import Doubles, Flags, Floats, Indices, Longs

MAX_OUTLIER_SHARE = 0.05  # this share of values may be outliers without changing the scale
MIN_VALUE_COUNTS = {1: 50, 5: 50, 10: 20, 100: 10}  # by top; fewer values cannot distinguish a scale from counts
MAX_LOW_SHARE = 0.7  # users mostly rate what they like, so integers with a greater share of low values are counts
MIN_POSITIVE_VALUE = float(np.finfo(np.float32).tiny)
MIN_CONFIRMING_USERS = 20  # fewer fix a wrong scale more often; more leave invalid values unchecked for longer
USER_WEIGHT = 2**20  # the total weight of one user's values; an integer, so that subtracting a user is exact

# The classes of values that inference counts. The store keeps counts in this order, so a change needs a migration.
VALUE_CLASSES: dict[str, Callable[[Floats | Doubles], Flags]] = {
    "positive": lambda values: values > 0,
    "fractional": lambda values: (values > 0) & (values % 1 != 0),
    "above_1": lambda values: values > 1,
    "above_5": lambda values: values > 5,
    "above_10": lambda values: values > 10,
    "above_100": lambda values: values > 100,
    "low_on_5": lambda values: (values > 0) & (values < 2.5),
    "low_on_10": lambda values: (values > 0) & (values < 5),
    "low_on_100": lambda values: (values > 0) & (values < 50),
    # A 1 or a low value occurs on every scale and in counts, so it confirms nothing.
    "confirms_1": lambda values: (values < 1) & (values != 0),
    "confirms_5": lambda values: (values >= 3.5) & (values <= 5),
    "confirms_10": lambda values: (values >= 7) & (values <= 10),
    "confirms_100": lambda values: (values >= 70) & (values <= 100),
}


@dataclass(frozen=True)
class RatingScale:
    top: float  # 0 where the values are no scale, such as play counts

    @property
    def like_threshold(self) -> float:
        return max(self.top / 2, MIN_POSITIVE_VALUE)

    def is_like(self, values: Floats) -> Flags:
        """Return which of `values` are likes. NaN, a rating with no value, is one."""
        return ~(values < self.like_threshold)

    def count_dislikes(self, counts: Mapping[float, int]) -> int:
        """A rating of 0 only says that the item was seen."""
        return sum(count for value, count in counts.items() if value != 0 and value < self.like_threshold)

    def __str__(self) -> str:
        if not self.top:
            return "none: every positive value is a like"
        name = "binary" if self.top == 1 else f"{self.top:g} points"
        return f"{name}: a rating under {self.like_threshold:g} is a dislike"


def count_value_classes(users: Indices, values: Floats | Doubles, user_count: int = 0) -> Longs:
    """Return `[users, VALUE_CLASSES]` counts of ratings, given each rating's user index and value."""
    user_count = max(user_count, int(users.max(initial=-1)) + 1)
    return np.column_stack(
        [np.bincount(users[predicate(values)], minlength=user_count) for predicate in VALUE_CLASSES.values()]
    )


def summarize_counts(counts: Longs) -> Longs:
    """Return `[3, VALUE_CLASSES]` totals of ratings, users and weight. Those of disjoint sets of users add up."""
    weights = counts * USER_WEIGHT // np.maximum(counts[:, :1], 1)
    return np.stack([counts.sum(axis=0), np.count_nonzero(counts, axis=0), weights.sum(axis=0)])


def select_scale(totals: Longs) -> RatingScale:
    """Return the smallest scale that covers the values in `totals`, or `RatingScale(0)` if they are counts."""
    ratings, users, weights = (dict(zip(VALUE_CLASSES, row, strict=True)) for row in totals.tolist())

    def is_negligible(name: str, min_rating_count: int = 5) -> bool:
        is_single_outlier = ratings[name] == 1 or (users[name] == 1 and users["positive"] >= 3)
        has_other_ratings = ratings["positive"] - ratings[name] + 1 >= min_rating_count
        return bool(
            weights[name] <= MAX_OUTLIER_SHARE * weights["positive"] or (is_single_outlier and has_other_ratings)
        )

    if not ratings["positive"]:
        return RatingScale(0)
    if is_negligible("above_1", MIN_VALUE_COUNTS[1]):
        return RatingScale(1)
    for top in (5, 10, 100):
        if is_negligible(f"above_{top}"):
            is_low = (
                ratings["positive"] >= MIN_VALUE_COUNTS[top]
                and weights[f"low_on_{top}"] > MAX_LOW_SHARE * weights["positive"]
            )
            return RatingScale(0 if is_low and is_negligible("fractional") else top)
    return RatingScale(0)


def is_scale_confirmed(scale: RatingScale, totals: Longs) -> bool:
    """Tell whether `MIN_CONFIRMING_USERS` users gave a value that is characteristic of the inferred `scale`."""
    user_counts = dict(zip(VALUE_CLASSES, totals[1].tolist(), strict=True))
    confirming_count = user_counts[f"confirms_{scale.top:g}" if scale.top else "above_100"]
    # A negative value is legal on every scale, so it confirms a binary one only beside positive values.
    return bool(min(confirming_count, user_counts["positive"]) >= MIN_CONFIRMING_USERS)


def infer_scale(users: Indices, values: Floats) -> RatingScale:
    """Return the scale that ratings show, given each one's user index and value. Each user has the same weight."""
    return select_scale(summarize_counts(count_value_classes(users, values)))


def count_values(values: Floats) -> dict[float, int]:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))
