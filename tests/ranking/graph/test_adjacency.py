import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kithrec.ranking.graph.adjacency import Adjacency
from kithrec.ranking.graph.entries import create_entries

TIMES_BY_PAIR = st.dictionaries(st.tuples(st.integers(0, 3), st.integers(0, 7)), st.integers(0, 3))
STEP = st.tuples(st.booleans(), TIMES_BY_PAIR)


def create_indices(*values):
    return np.array(values, np.int32)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(STEP, max_size=20))
def test_both_directions_list_the_edges_by_time_then_arrival(steps):
    edges, expected = Adjacency.from_entries(create_indices(), create_entries(create_indices())), {}
    edges.ensure_capacity(4, 8)
    for put, batch in steps:
        sources, targets = (create_indices(*(pair[end] for pair in batch)) for end in (0, 1))
        assert edges.has_edges(sources, targets).tolist() == [pair in expected for pair in batch]
        existing = [(*pair, expected.pop(pair)) for pair in batch if pair in expected]
        if put:
            expected |= batch
            removed_sources, entries = edges.put_edges(sources, create_entries(targets, times=list(batch.values())))
        else:
            removed_sources, entries = edges.remove_edges(sources, targets)
        assert list(zip(removed_sources, entries["index"], entries["time"], strict=True)) == existing
    ordered = sorted(expected, key=expected.get)
    for node in range(4):
        assert edges.forward.get_list(node)["index"].tolist() == [
            target for source, target in ordered if source == node
        ]
    for node in range(8):
        assert edges.backward.get_list(node)["index"].tolist() == [
            source for source, target in ordered if target == node
        ]


def test_edges_outgrow_their_first_pool():
    edges, count = Adjacency.from_entries(create_indices(0), create_entries(create_indices(0))), 5000
    edges.ensure_capacity(count, count)
    edges.put_edges(np.ones(count, np.int32), create_entries(np.arange(count, dtype=np.int32)))
    assert edges.forward.get_list(1)["index"].tolist() == list(range(count))
    assert edges.backward.get_list(0)["index"].tolist() == [0, 1]
