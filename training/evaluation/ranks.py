"""Ranks of the held-out items under a torch model."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from kithrec.community.arrays import Indices, Longs, split_range
from kithrec.training.evaluation.metrics import MAX_RANK, PRIMARY_METRIC, compute_metric
from kithrec.training.evaluation.split import NEGATIVE_COUNT, Split

USER_BATCH_SIZE = 512  # users scored at once
MIN_CHUNK_WIDTH, MAX_CHUNK_WIDTH = 64, 8192  # items scored at once for each of them, in the test

# Returns scores [users, n], higher is better, for shared items [n] or per-user items [users, n].
Scoring = Callable[[slice, Tensor], Tensor]
RowScoring = Callable[[Longs, Longs], Tensor]  # the same for arbitrary user indices [users], with per-user items


def mark_ranked_above(scores: Tensor, held_out: Tensor) -> Tensor:
    """Mark the items that rank above the held-out item, including ties and NaN on either side."""
    return ~(scores < held_out)


def rank_test_items(score: RowScoring, split: Split, negatives: Indices) -> Longs:
    """Rank each user's test item among their negatives and among all their unrated items: [2, users].

    Ranks are capped at MAX_RANK, so scoring stops for a user who reaches it. Items are scored in order of popularity,
    so most users stop after a few hundred, and exact ranks cost about a tenth of a full pass.
    """
    seen, negatives = split.add_to_training(split.validation), np.sort(negatives, axis=1)

    def get_unrated(users: Longs, span: slice) -> Longs:
        return np.where(seen[users, span].toarray(), split.test[users, None], np.arange(span.start, span.stop))

    @torch.no_grad()
    def count_ranked_above(
        ranks: Longs, width: int, get_candidates: Callable[[Longs, slice], Indices | Longs]
    ) -> Longs:
        """The test item serves as padding among the candidates."""
        span = slice(0, min(MIN_CHUNK_WIDTH, width))
        while span.start < width and len(undecided := np.flatnonzero(ranks < MAX_RANK)):
            for users in np.split(undecided, range(USER_BATCH_SIZE, len(undecided), USER_BATCH_SIZE)):
                items = np.column_stack([split.test[users], get_candidates(users, span)]).astype(np.int64)
                scores = score(users, items)
                ranks[users] += (
                    mark_ranked_above(scores, scores[:, :1]).numpy(force=True) & (items != items[:, :1])
                ).sum(1)
            span = slice(span.stop, min(span.stop + min(span.stop, MAX_CHUNK_WIDTH), width))
        return np.minimum(ranks, MAX_RANK)

    sampled = count_ranked_above(
        np.zeros(split.user_count, np.int64), NEGATIVE_COUNT, lambda users, span: negatives[users, span]
    )
    return np.stack(
        [sampled, count_ranked_above(np.where(sampled < MAX_RANK, 0, MAX_RANK), split.item_count, get_unrated)]
    )


class Validator:
    """NDCG@10 of the validation items, for early stopping. For speed, a batch of users shares its 999 negatives."""

    def __init__(self, split: Split, device: str) -> None:
        rng, known = np.random.default_rng(0), split.add_to_training(split.validation)
        self.batches: list[tuple[slice, list[Tensor]]] = []
        for block in split_range(split.user_count, USER_BATCH_SIZE):
            items = rng.choice(split.item_count, min(NEGATIVE_COUNT, split.item_count), replace=False)
            arrays = split.validation[block, None].astype(np.int64), items, known[block][:, items].toarray() == 0
            self.batches.append((block, [torch.as_tensor(array, device=device) for array in arrays]))

    @torch.no_grad()
    def __call__(self, score: Scoring) -> float:
        ranks = [
            (mark_ranked_above(score(block, items), score(block, held_out)) & unrated).sum(1)
            for block, (held_out, items, unrated) in self.batches
        ]
        return float(compute_metric(PRIMARY_METRIC, torch.cat(ranks).numpy(force=True)).mean())
