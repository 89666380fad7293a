"""The one order of a list, which `limit` and `cursor` only cut.

More candidates could change the order, so their number must not depend on the page. A list is ranked in tiers at fixed
positions instead, each from its own candidates, without the items of the tiers before it.
"""

from bisect import bisect_right
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from kithrec.community.arrays import Floats, Indices, Longs
from kithrec.community.top_k import rank_positions
from kithrec.ranking.cursor import SHORT_HASH, decode_cursor, encode_cursor, pack_indices, unpack_indices
from kithrec.ranking.pages import MAX_DEPTH
from kithrec.ranking.pipeline import Pipeline
from kithrec.ranking.request import RankingRequest

# Short tiers make a short page cheap, and long ones a long page.
TIER_BOUNDS = (0, 10, 20, 50, *range(100, MAX_DEPTH + 1, 100))


class Segment(NamedTuple):
    """A page's part of one tier."""

    request: RankingRequest
    positions: Longs  # among the request's candidates, best first
    indices: Indices
    scores: Floats


def select_segment(request: RankingRequest, count: int) -> Segment:
    positions = rank_positions(request.scores, request.indices, request.id_map.id_hashes, count).astype(np.int64)
    return Segment(request, positions, request.indices[positions], request.scores[positions])


class PageBuilder:
    """Collects the `limit` positions that follow `cursor`, a tier at a time."""

    def __init__(self, request: RankingRequest, cursor: str | None, limit: int) -> None:
        self.segments: list[Segment] = []
        self._served, self._has_more = decode_cursor(cursor) if cursor else b"", True
        self._request, self._excluded = request, request.excluded
        self._page_end = min(self._position + limit, MAX_DEPTH)

    @property
    def _position(self) -> int:
        return len(self._served) // SHORT_HASH.itemsize

    @property
    def is_complete(self) -> bool:
        return self._position >= self._page_end or not self._has_more

    def get_next_cursor(self) -> str | None:
        return encode_cursor(self._served) if self._has_more else None

    def start_tier(self) -> RankingRequest:
        """Return the request for the tier that holds the next position."""
        tier = bisect_right(TIER_BOUNDS, self._position)
        self._tier_start, self._tier_end = TIER_BOUNDS[tier - 1], TIER_BOUNDS[tier]
        if self.segments:
            self._request = copy(self._request)
            self._request.score_ceiling = float(self.segments[-1].scores[-1])
        request = self._request
        request.min_count = self._tier_end - self._tier_start + 1  # one more tells whether more follow
        if earlier := self._served[: self._tier_start * SHORT_HASH.itemsize]:
            request.excluded = np.concatenate([self._excluded, unpack_indices(earlier, request.id_map)])
        return request

    def finish_tier(self) -> None:
        """Take the page's part of the tier, once its request is scored."""
        request = self._request
        if served_in_tier := self._served[self._tier_start * SHORT_HASH.itemsize :]:
            unserved = np.flatnonzero(~np.isin(request.indices, unpack_indices(served_in_tier, request.id_map)))
            request.indices, request.distances, request.features = request.candidates.take(unserved)
            request.scores = request.scores[unserved]
        self.segments.append(segment := select_segment(request, min(self._tier_end, self._page_end) - self._position))
        self._served += pack_indices(segment.indices, request.id_map)
        self._has_more = len(segment.indices) < len(request.indices)


def build_pages(pipeline: Pipeline, builders: Sequence[PageBuilder]) -> None:
    """Rank the pages' first tiers as one batch, then their second tiers, and so on."""
    while builders := [builder for builder in builders if not builder.is_complete]:
        pipeline.score_batch([builder.start_tier() for builder in builders])
        for builder in builders:
            builder.finish_tier()
