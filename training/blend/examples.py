"""The blend's training examples: replayed requests, packed into flat arrays."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kithrec.community.arrays import Doubles, Flags, Floats, Longs
from kithrec.community.compiled import kernel
from kithrec.ranking.scoring.ranking_model import RankingModel, compute_forward_pass
from kithrec.training.blend.replay import ReplayedRequest
from kithrec.training.metrics import CUTOFF, GAINS, IDEAL_DCG


@dataclass(frozen=True)
class Examples:
    """A request with no relevant candidate stores no candidates, since it has no gradient and an NDCG of 0."""

    users: Longs
    log_positions: Longs
    ideal_dcg: Doubles
    candidate_offsets: Longs  # [requests + 1]
    labels: Flags
    distances: Floats
    features: Floats  # each request's [features, candidates], flattened and concatenated

    @classmethod
    def from_requests(cls, requests: Iterable[ReplayedRequest]) -> Examples:
        metadata, arrays = [(0, 0, 0, 0)], []
        for request in requests:
            size = len(request.labels) if request.labels.any() else 0
            metadata.append((request.user, request.log_position, min(request.relevant_count, CUTOFF), size))
            if size:
                arrays.append((request.labels, request.candidates.distances, request.candidates.features.ravel()))
        users, log_positions, relevant_counts, sizes = np.array(metadata).T
        empty_arrays = (np.zeros(0, bool), np.zeros(0, np.float32), np.zeros(0, np.float32))
        columns = map(np.concatenate, zip(empty_arrays, *arrays, strict=True))
        return cls(users[1:], log_positions[1:], IDEAL_DCG[relevant_counts[1:]], np.cumsum(sizes), *columns)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def trainable_requests(self) -> Longs:
        """The indices of the requests with a relevant candidate."""
        return np.flatnonzero(np.diff(self.candidate_offsets))

    def compute_ndcg(self, blend: RankingModel, requests: Longs | None = None) -> Doubles:
        """Return NDCG@10 of each of `requests`, by default all."""
        requests = np.arange(len(self)) if requests is None else requests
        return (
            _compute_dcg(blend, self.features, self.candidate_offsets, self.labels, requests) / self.ideal_dcg[requests]
        )


@kernel
def get_request_features(features: Floats, candidate_offsets: Longs, request: int) -> Floats:
    """Return one request's feature matrix: [features, candidates]."""
    feature_count = len(features) // candidate_offsets[-1]
    return features[
        candidate_offsets[request] * feature_count : candidate_offsets[request + 1] * feature_count
    ].reshape(feature_count, -1)


@kernel
def _compute_dcg(
    blend: RankingModel, features: Floats, candidate_offsets: Longs, labels: Flags, requests: Longs
) -> Doubles:
    dcg = np.zeros(len(requests))
    for k, request in enumerate(requests):
        if candidate_offsets[request] == candidate_offsets[request + 1]:
            continue
        scores = compute_forward_pass(*blend[:4], get_request_features(features, candidate_offsets, request))
        for candidate in range(len(scores)):
            if labels[candidate_offsets[request] + candidate]:
                rank, tie_count = 0, 0
                for score in scores:
                    rank += score > scores[candidate]
                    tie_count += score == scores[candidate]
                # the expected gain under random tie-breaking
                for tied_rank in range(rank, min(rank + tie_count, CUTOFF)):
                    dcg[k] += GAINS[tied_rank] / tie_count
    return dcg
