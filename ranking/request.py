"""A request's state as it passes through the pipeline, and the type of a stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Concatenate, NamedTuple

import numpy as np

from kithrec.community.arrays import NO_INDICES, Floats, Indices, Longs
from kithrec.model.inference import UserEncoding
from kithrec.ranking.artifacts.loading import ModelArtifacts
from kithrec.ranking.graph.category_index import CategoryIndex
from kithrec.ranking.graph.id_map import IdMap
from kithrec.ranking.graph.live_graph import LiveGraph
from kithrec.ranking.retrieval.accumulator import ScoreAccumulator
from kithrec.ranking.retrieval.candidate_filter import CandidateFilter
from kithrec.ranking.user_context import UserContext

BASE_COUNT = 11  # the sources' quotas are for a page of ten, and one more that tells whether a page follows


class CandidateSet(NamedTuple):
    indices: Indices
    distances: Floats  # NaN where the model lacks the user or the candidate
    features: Floats  # [features, candidates]

    def take(self, positions: Longs) -> CandidateSet:
        features = np.ascontiguousarray(self.features[:, positions])
        return CandidateSet(self.indices[positions], self.distances[positions], features)


@dataclass(slots=True)
class RankingRequest:
    graph: LiveGraph
    model: ModelArtifacts
    user: UserContext
    id_map: IdMap  # of the candidates: the graph's items or its users
    category_index: CategoryIndex | None = None
    excluded: Indices = field(default_factory=lambda: NO_INDICES)
    given: Indices = field(default_factory=lambda: NO_INDICES)  # candidates from the caller or a preparation stage
    min_count: int = BASE_COUNT  # of candidates, if so many pass the filter
    score_ceiling: float | None = None

    # The stages set these, in this order.
    encoding: UserEncoding | None = None
    extra_quota: int = 0  # added to every source's quota
    accumulator: ScoreAccumulator = field(init=False)
    filter: CandidateFilter = field(init=False)
    indices: Indices = field(init=False)  # of the candidates
    features: Floats = field(init=False)  # [features, candidates]
    distances: Floats = field(init=False)  # set with the distance feature
    scores: Floats = field(init=False)

    @property
    def candidates(self) -> CandidateSet:
        return CandidateSet(self.indices, self.distances, self.features)


type Batch = Sequence[RankingRequest]
type Stage[Result, **Arguments = []] = Callable[Concatenate[Batch, Arguments], list[Result]]


def per_request[Result, **Arguments](
    function: Callable[Concatenate[RankingRequest, Arguments], Result],
) -> Stage[Result, Arguments]:
    """Turn a function of one request into a stage, which takes a batch and returns a result for each request."""

    def run_stage(batch: Batch, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> list[Result]:
        return [function(request, *arguments, **options) for request in batch]

    return run_stage
