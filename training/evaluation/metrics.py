"""Ranking metrics of held-out items, with confidence intervals and significance tests.

A rank is the number of other items that score at least as high, so 0 is first and ties are pessimistic.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import stats

from kithrec.community.arrays import Doubles, Longs
from kithrec.training.metrics import compute_gains

CUTOFFS = (5, 10, 20)
MAX_RANK = max(CUTOFFS)
GAINS: dict[str, Callable[[Longs], Doubles]] = {
    "HR": lambda ranks: np.ones(ranks.shape),
    "MRR": lambda ranks: 1 / (ranks + 1.0),
    "NDCG": lambda ranks: compute_gains(ranks, np.inf),
}
METRICS = [f"{gain}@{cutoff}" for cutoff in CUTOFFS for gain in GAINS]
PRIMARY_METRIC = "NDCG@10"
CONFIDENCE = 0.95


def compute_metric(metric: str, ranks: Longs) -> Doubles:
    """Score each rank by a metric such as "NDCG@10"."""
    gain, cutoff = metric.split("@")
    return np.where(ranks < int(cutoff), GAINS[gain](ranks), 0.0)


def compute_margin(values: Doubles) -> float | None:
    """Return the half-width of Student's 95% confidence interval of the mean, or None for fewer than 2 values."""
    if len(values) < 2:
        return None
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values)))


def compute_paired_p_value(values: Doubles, other_values: Doubles) -> float | None:
    """Return the two-sided p-value of a paired t-test, or None if the differences have no variance."""
    if len(values) < 2 or not np.ptp(values - other_values):
        return None
    return float(stats.ttest_rel(values, other_values).pvalue)


def compare_with_best(values: Doubles, competitors: Mapping[str, Doubles]) -> dict[str, Any]:
    """Return the relative gain of `values` over the best competitor on the same cases, with its p-value."""
    if not competitors:
        return {}
    best = max(competitors, key=lambda name: competitors[name].mean())
    gain = float(values.mean() / competitors[best].mean() - 1) if competitors[best].any() else None
    return {"versus": best, "gain": gain, "p": compute_paired_p_value(values, competitors[best])}
