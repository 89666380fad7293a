import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kithrec.community.top_k import select_top_k


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 29)), st.integers(0, 40), st.booleans())
def test_the_top_k_are_the_first_distinct_indices_of_a_full_sort(indices, count, has_tie_breakers):
    generator = np.random.default_rng(count)
    values, tie_breakers = generator.integers(0, 4, 30).astype(np.float32), generator.permutation(30)
    expected = sorted(
        set(indices), key=lambda index: (-values[index], -tie_breakers[index] if has_tie_breakers else index)
    )
    top = select_top_k(np.array(indices, np.int32), values, tie_breakers[: 30 * has_tie_breakers], count)
    assert top.tolist() == expected[:count]
