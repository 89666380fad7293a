"""The reused buffer in which a request adds up its evidence for each candidate."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kithrec.community.arrays import Floats, Indices
from kithrec.community.compiled import kernel, leaf_kernel

VECTOR_WIDTH = 8  # columns are allocated in multiples of this, which fill a vector register
NEXT_SLOT, TRACED_SLOTS, TRACE_LENGTH = range(3)  # the counters

# What a liked item, or a user, contributed to a candidate
CONTRIBUTION = np.dtype(
    [("candidate", np.int32), ("is_user", np.int32), ("contributor", np.int32), ("weight", np.float32)]
)
NO_TRACE = np.zeros(0, CONTRIBUTION)


class ScoreAccumulator(NamedTuple):
    """Each index that is touched gets the next slot, from 1, so the sums stay in the cache. Slot 0 stays zero."""

    slots: Indices  # by index; 0 until it is touched
    indices: Indices  # by slot
    sums: Floats  # [slots, columns]
    counters: Indices
    trace: NDArray[Any]  # if not empty, receives the contributions to the excluded indices


def pad_column_count(column_count: int) -> int:
    """Round up to a multiple of VECTOR_WIDTH."""
    return -(-column_count // VECTOR_WIDTH) * VECTOR_WIDTH


class AccumulatorPool:
    """Holds an accumulator for each position in a batch."""

    def __init__(self) -> None:
        self._accumulators: dict[int, ScoreAccumulator] = {}

    def get_accumulator(self, position: int, index_count: int, column_count: int) -> ScoreAccumulator:
        accumulator = self._accumulators.get(position)
        if accumulator is None or len(accumulator.slots) < index_count or accumulator.sums.shape[1] < column_count:
            if accumulator is not None:  # items and users share it, so it never shrinks
                index_count = max(index_count, len(accumulator.slots))
                column_count = max(column_count, accumulator.sums.shape[1])
            sums = np.zeros((index_count + 2, pad_column_count(column_count)), np.float32)
            slots, indices = np.zeros(index_count, np.int32), np.zeros(index_count + 2, np.int32)
            accumulator = ScoreAccumulator(slots, indices, sums, np.array([1, 0, 0], np.int32), NO_TRACE)
            self._accumulators[position] = accumulator
        return accumulator


@leaf_kernel
def assign_slot(slots: Indices, indices: Indices, next_slot: int, index: int) -> tuple[Any, int]:
    """Return the index's slot and the next free one, without a branch that the processor could not predict."""
    offset = np.uint32(index)  # unsigned, so that indexing need not allow for counting from the end
    is_new = slots[offset] == 0
    slot = np.uint32(slots[offset] + is_new * next_slot)
    slots[offset], indices[np.uint32(next_slot)] = slot, index
    return slot, next_slot + is_new


@leaf_kernel
def reset_accumulator(accumulator: ScoreAccumulator, excluded: Indices) -> int:
    """Clear the accumulator, and give its first slots to `excluded`, in order. Return the first slot after those."""
    slots, indices, sums, counters, trace = accumulator
    for slot in range(1, counters[NEXT_SLOT]):
        slots[np.uint32(indices[slot])] = 0
    sums.reshape(-1)[: counters[NEXT_SLOT] * sums.shape[1]] = 0
    next_slot = 1
    for index in excluded:
        next_slot = assign_slot(slots, indices, next_slot, index)[1]
    counters[NEXT_SLOT], counters[TRACED_SLOTS], counters[TRACE_LENGTH] = next_slot, next_slot if len(trace) else 0, 0
    return next_slot


@leaf_kernel
def record_contribution(
    accumulator: ScoreAccumulator, candidate: int, is_user: bool, contributor: int, weight: np.float32
) -> None:
    """Call this for a candidate whose slot is below the TRACED_SLOTS counter."""
    entry = accumulator.trace[accumulator.counters[TRACE_LENGTH]]
    entry["candidate"], entry["is_user"], entry["contributor"], entry["weight"] = (
        candidate,
        is_user,
        contributor,
        weight,
    )
    accumulator.counters[TRACE_LENGTH] += 1


@kernel
def remove_duplicates(indices: Indices, slots: Indices) -> Indices:
    """Keep each index's first occurrence. `slots` serves as the set of those seen, and is restored."""
    distinct, count = np.empty(len(indices), np.int32), 0
    for index in indices:
        if slots[index] >= 0:
            slots[index], distinct[count] = ~slots[index], index
            count += 1
    for index in distinct[:count]:
        slots[index] = ~slots[index]
    return distinct[:count]
