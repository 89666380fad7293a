"""What a source is, and the sources that serve items and users alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kithrec.community.arrays import Flags, Floats, Indices
from kithrec.community.compiled import kernel
from kithrec.community.top_k import insert_top_k
from kithrec.ranking.request import RankingRequest, Stage, per_request
from kithrec.ranking.retrieval.accumulator import NEXT_SLOT, VECTOR_WIDTH, pad_column_count
from kithrec.ranking.retrieval.evidence import Evidence, list_columns
from kithrec.ranking.scoring.ranking_model import order_weights


@dataclass(frozen=True)
class Source:
    """Proposes up to `quota` + `request.extra_quota` candidates that pass the request's filter."""

    propose: Stage[Indices, [int]]  # takes the quota
    quota: int = 0  # for a page of ten. More find more good candidates, and cost time in proportion


def create_evidence_source(all_evidence: Sequence[Evidence], *selections: tuple[Mapping[str, float], int]) -> Source:
    """Propose the best by each selection: a weighted sum of named columns, and a quota.

    The weights need only put the best candidates among those proposed. All selections share one pass.
    """
    columns = list_columns(all_evidence)
    matrix = np.zeros((len(selections), pad_column_count(len(columns))), np.float32)
    for row, (weights, _) in zip(matrix, selections, strict=True):
        row[: len(columns)] = order_weights(columns, weights)
    quotas = tuple(quota for _, quota in selections)

    def propose_best(request: RankingRequest, _quota: int) -> Indices:
        (allowed, restriction, _, first_slot), (_, indices, sums, counters, _) = request.filter, request.accumulator
        slots = first_slot, counters.item(NEXT_SLOT)
        return _select_best(indices, sums, slots, (allowed, restriction), matrix, quotas, request.extra_quota)

    return Source(per_request(propose_best))


@per_request
def propose_given(request: RankingRequest, quota: int) -> Indices:
    return request.filter.select_first(request.given, quota + request.extra_quota)


@per_request
def propose_all_given(request: RankingRequest, _quota: int) -> Indices:
    """The one source that ignores the filter, for ordering candidates that the caller chose."""
    return request.given


@kernel
def _select_best(
    indices: Indices,
    sums: Floats,
    slots: tuple[int, int],
    masks: tuple[Flags, Flags],
    weights: Floats,
    quotas: tuple[int, ...],
    extra_quota: int,
) -> Indices:
    """For each row of `weights`, return the indices in the range of `slots` with the highest positive weighted sums."""
    (allowed, restriction), width = masks, sums.shape[1]
    indices, cells = indices[slots[0] : slots[1]], sums[slots[0] : slots[1]].reshape(-1)
    selected, count = np.empty(sum(quotas) + len(quotas) * extra_quota, np.int32), 0
    totals, no_tie_breakers = np.empty(len(indices), np.float32), np.empty(0, np.int64)
    for row, quota in enumerate(quotas):
        totals[:] = 0
        for first_column in range(0, weights.shape[1], VECTOR_WIDTH):
            block = weights[row, first_column : first_column + VECTOR_WIDTH].copy()
            for position in range(len(totals)):
                total, offset = np.float32(0), np.uint64(position * width + first_column)
                for column in range(VECTOR_WIDTH):
                    total += block[column] * cells[offset + np.uint64(column)]
                totals[position] += total
        top, size, threshold = selected[count : count + quota + extra_quota], 0, np.float32(0)
        for position in range(len(totals)):
            if totals[position] > threshold and restriction[indices[position]] and allowed[indices[position]]:
                size = insert_top_k(top, size, totals, no_tie_breakers, position)
                if size == len(top):
                    threshold = totals[top[-1]]
        for rank in range(size):
            top[rank] = indices[top[rank]]
        count += size
    return selected[:count]
