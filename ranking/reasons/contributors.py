"""The trusted users and the likes that gave an item the most evidence."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kithrec.community.arrays import Indices
from kithrec.community.compiled import kernel
from kithrec.ranking.graph.id_map import UNKNOWN
from kithrec.ranking.request import RankingRequest
from kithrec.ranking.retrieval.accumulator import CONTRIBUTION, TRACE_LENGTH
from kithrec.ranking.retrieval.candidate_filter import create_filter
from kithrec.ranking.retrieval.evidence import Evidence, assign_columns
from kithrec.ranking.retrieval.filters import filter_items

MAX_NAMED = 3  # users or items in one reason


def find_contributors(
    request: RankingRequest, all_evidence: Sequence[Evidence], items: Indices
) -> list[list[list[str]]]:
    """Return the ids of each item's strongest likes, and then those of each item's strongest voters."""
    traced, trace = copy(request), np.empty(sum(evidence.max_contributions for evidence in all_evidence), CONTRIBUTION)
    traced.encoding, traced.excluded = None, items  # contributions to excluded items are recorded
    accumulator = traced.accumulator = request.accumulator._replace(trace=trace)
    traced.filter = create_filter(filter_items([traced])[0], accumulator)
    for evidence, first_column in assign_columns(all_evidence):
        evidence.accumulate([traced], first_column)
    strongest = _find_strongest(
        trace[: accumulator.counters[TRACE_LENGTH]], accumulator.slots, traced.filter.first_open_slot, items
    )
    contributor_ids = []
    for id_map, indices in zip((request.graph.items.ids, request.graph.users.ids), strongest, strict=True):
        ids = iter(id_map.get_ids(indices[indices != UNKNOWN]))
        contributor_ids.append([[next(ids) for index in row if index != UNKNOWN] for row in indices.tolist()])
    return contributor_ids


@kernel
def _find_strongest(trace: NDArray[Any], slots: Indices, slot_count: int, items: Indices) -> Indices:
    """Add up what each contributor gave each item. Return [is_user, items, MAX_NAMED] indices, padded with UNKNOWN."""
    positions = np.full(slot_count, UNKNOWN, np.int32)
    for position, item in enumerate(items):
        positions[slots[item]] = position
    # The contributors of one kind to one item form a linked list through the trace.
    heads, successors = np.full((2, len(items)), UNKNOWN, np.int32), np.empty(len(trace), np.int32)
    for offset, entry in enumerate(trace):
        is_user, position = entry["is_user"], positions[slots[entry["candidate"]]]
        if position == UNKNOWN or (not is_user and entry["contributor"] == entry["candidate"]):
            continue
        match = heads[is_user, position]
        while match != UNKNOWN and trace[match]["contributor"] != entry["contributor"]:
            match = successors[match]
        if match == UNKNOWN:
            heads[is_user, position], successors[offset] = offset, heads[is_user, position]
        else:
            trace[match]["weight"] += entry["weight"]

    strongest = np.full((2, len(items), MAX_NAMED), UNKNOWN, np.int32)
    for is_user, position, rank in np.ndindex(strongest.shape):
        best, offset = UNKNOWN, int(heads[is_user, position])
        while offset != UNKNOWN:
            if trace[offset]["weight"] > 0 and (best == UNKNOWN or trace[offset]["weight"] >= trace[best]["weight"]):
                best = offset
            offset = int(successors[offset])
        if best != UNKNOWN:
            strongest[is_user, position, rank], trace[best]["weight"] = trace[best]["contributor"], 0
    return strongest
