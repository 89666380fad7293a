import numpy as np
import pytest

from kithrec.community.ids import hash_ids
from kithrec.ranking.graph.id_map import UNKNOWN, IdMap


@pytest.mark.parametrize("count", [0, 1, 2, 5000])
def test_ids_and_indices_map_to_each_other_whenever_they_were_added(count):
    initial, added = [f"é {number}" for number in range(count)], ["new", "新"]
    id_map = IdMap.from_ids(initial)
    id_map.add_ids(added)
    assert id_map.get_indices(hash_ids([*initial, *added, "unknown"])).tolist() == [*range(count + 2), UNKNOWN]
    assert id_map.get_ids(np.arange(count + 2, dtype=np.int32)[::-1].copy()) == [*initial, *added][::-1]
