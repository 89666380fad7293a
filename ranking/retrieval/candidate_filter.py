"""The one set of allowed candidates, which every source obeys."""

from typing import NamedTuple

import numpy as np

from kithrec.community.arrays import Flags, Indices
from kithrec.community.compiled import kernel
from kithrec.ranking.retrieval.accumulator import ScoreAccumulator, reset_accumulator

NO_FLAGS = np.zeros(0, bool)


class FilterRule(NamedTuple):
    """What a filter stage returns. A candidate must be set in both masks, and not be excluded."""

    allowed: Flags
    restriction: Flags
    excluded: Indices


class CandidateFilter(NamedTuple):
    allowed: Flags
    restriction: Flags
    slots: Indices  # the accumulator's, in which the excluded indices come first
    first_open_slot: int

    def select_first(self, indices: Indices, count: int, skipped: Flags = NO_FLAGS) -> Indices:
        """Return the first `count` of `indices` that pass, and are not set in `skipped` if that is given."""
        return _select_first(indices, count, skipped, *self)

    def list_remaining(self, selected: Indices) -> Indices:
        """Return every index that passes and is not in `selected`. This scans all of them."""
        remaining = self.allowed & self.restriction
        remaining[selected] = False
        return self.select_first(indices := np.flatnonzero(remaining).astype(np.int32), len(indices))


def create_filter(rule: FilterRule, accumulator: ScoreAccumulator) -> CandidateFilter:
    """This also resets the accumulator."""
    first_open_slot = reset_accumulator(accumulator, rule.excluded)
    return CandidateFilter(rule.allowed, rule.restriction, accumulator.slots, first_open_slot)


@kernel
def _select_first(
    indices: Indices,
    count: int,
    skipped: Flags,
    allowed: Flags,
    restriction: Flags,
    slots: Indices,
    first_open_slot: int,
) -> Indices:
    selected, size = np.empty(min(count, len(indices)), np.int32), 0
    for index in indices:
        if size == len(selected):
            break
        if (
            allowed[index]
            and restriction[index]
            and not 0 < slots[index] < first_open_slot
            and not (len(skipped) and skipped[index])
        ):
            selected[size] = index
            size += 1
    return selected[:size]
