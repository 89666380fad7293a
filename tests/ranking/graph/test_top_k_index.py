import numpy as np
import pytest

from kithrec.ranking.graph.top_k_index import DEPTH, MAX_DIRTY, DirtyIndexLog, Subset, TopK


@pytest.mark.parametrize("size", [40, DEPTH + 200, 6000])
@pytest.mark.parametrize("min_count", [0, 1])
def test_incremental_updates_give_the_order_of_a_full_sort(size, min_count):
    random, dirty_log = np.random.default_rng(size), DirtyIndexLog()
    counts, ties = random.integers(0, 6, (size, 2), np.int32), random.permutation(size)
    in_subset = random.random(size) < 0.9
    top_lists = {
        True: TopK(dirty_log, 1, min_count, Subset(np.flatnonzero(in_subset).astype(np.int32).repeat(2), in_subset)),
        False: TopK(dirty_log, 1),
    }
    for step in range(300):
        indices = random.integers(size, size=MAX_DIRTY + 1 if step == 200 else random.integers(60), dtype=np.int32)
        counts[indices, 1] = random.integers(
            0, 3 if step < 150 else 9, len(indices)
        )  # first the top counts fall, then others rise
        if step == 250:
            dirty_log.invalidate_all()
        else:
            dirty_log.add_indices(indices)
        uses_subset = bool(random.integers(2))
        order = np.lexsort((ties, counts[:, 1]))[::-1]
        qualifies = in_subset & (counts[:, 1] >= min_count) if uses_subset else counts[:, 1] >= 1
        assert top_lists[uses_subset].get_indices(counts, ties).tolist() == order[qualifies[order]][:DEPTH].tolist()
