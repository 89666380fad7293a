"""NDCG with binary relevance. Ranks are zero-based."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from kithrec.community.arrays import Doubles, Longs

CUTOFF = 10


def compute_gains(ranks: Longs, cutoff: float = CUTOFF) -> Doubles:
    """Return the discounted gain of a relevant item at each rank, which is the NDCG if it is the only one."""
    return np.where(ranks < cutoff, 1 / np.log2(ranks + 2.0), 0.0)


GAINS = compute_gains(np.arange(CUTOFF))
IDEAL_DCG = np.cumsum(np.append(0, GAINS))  # indexed by the number of relevant items, up to CUTOFF


def compute_ndcg(ranked_items: Sequence[Hashable], relevant_items: Collection[Hashable]) -> float:
    """Return NDCG@10 of distinct `ranked_items`. `relevant_items` must not be empty."""
    ranks = [rank for rank, item in enumerate(ranked_items[:CUTOFF]) if item in relevant_items]
    return float(GAINS[ranks].sum() / IDEAL_DCG[min(len(relevant_items), CUTOFF)])
