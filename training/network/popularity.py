"""The popularity penalty that is added to each distance: β · (maximum log popularity − log popularity)."""

from dataclasses import dataclass

import numpy as np

from kithrec.community.arrays import Doubles, Floats
from kithrec.training.network.graph import Graph, expand_lengths


@dataclass(frozen=True)
class PopularityPrior:
    popularity: float  # β, the weight of the penalty
    recency: float = 0.0  # exponent of a like's power-law decay in the number of later likes by the same user


class PopularityPenalty:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._log_ratios: dict[float, Doubles] = {}

    def compute_penalties(self, prior: PopularityPrior) -> Floats:
        """Return each node's penalty [nodes].

        Popularity is the truster count of a user, and the like count of an item.
        """
        if prior.recency not in self._log_ratios:
            self._log_ratios[prior.recency] = self._compute_log_ratios(prior.recency)
        return (prior.popularity * self._log_ratios[prior.recency]).astype(np.float32)

    def _compute_log_ratios(self, recency: float) -> Doubles:
        graph = self.graph
        users, positions = expand_lengths(graph.liked.lengths)
        weights = (graph.liked.lengths[users] - positions + 1.0) ** -recency
        weights *= len(weights) / max(weights.sum(), 1e-9)
        log_counts = np.log(
            np.bincount(graph.liked.nodes, weights, graph.unseen_user_node + 1) + graph.trusted.in_degrees + 0.5
        )
        for segment in log_counts[: graph.user_count], log_counts[graph.user_count :]:
            segment[:] = segment.max(initial=0) - segment
        return log_counts
