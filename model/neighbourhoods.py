"""A GAT's input: a list of member nodes per centre. Nodes are users, then items, then the unseen user."""

from dataclasses import dataclass

import numpy as np

from kithrec.community.arrays import Longs

# Attention has a learned bias per role: the centre, a member of unknown age, and logarithmic age buckets.
CENTRE, UNDATED, NEWEST, ROLE_COUNT = 0, 1, 2, 18


def get_age_roles(ages: Longs) -> Longs:
    """Return the role of each age. A member's age is the number of later members in its list."""
    buckets: Longs = np.rint(2 * np.log2(1 + ages)).astype(np.int64)
    return np.minimum(NEWEST + buckets, ROLE_COUNT - 1)


@dataclass(frozen=True)
class Neighbourhoods:
    nodes: Longs  # [n] the C centres, then each distinct member once
    starts: Longs  # [C + 1] offset of each centre's edges; the first edge is a self-loop
    members: Longs  # [E] indices into `nodes`
    roles: Longs  # [E]

    def __len__(self) -> int:
        return len(self.starts) - 1
