"""Runs a `RankingConfig` on a batch of requests: filter, evidence, sources, features, scorer, rerankers."""

import numpy as np

from kithrec.ranking.config import RankingConfig
from kithrec.ranking.request import BASE_COUNT, Batch
from kithrec.ranking.retrieval.accumulator import AccumulatorPool, remove_duplicates
from kithrec.ranking.retrieval.candidate_filter import create_filter
from kithrec.ranking.retrieval.evidence import assign_columns, list_columns
from kithrec.ranking.scoring.features import assign_rows, list_specs


class Pipeline:
    """Not thread-safe: successive batches reuse the pool's accumulators."""

    def __init__(self, config: RankingConfig, accumulators: AccumulatorPool) -> None:
        self.config, self._accumulators = config, accumulators
        self._evidence, self._features = assign_columns(config.evidence), assign_rows(config.features)
        self._column_count = len(list_columns(config.evidence))
        self._feature_count = len(list_specs(config.features))

    def score_batch(self, batch: Batch) -> None:
        """Set each request's `candidates` and `scores`."""
        self.compute_features(batch)
        for request, scores in zip(batch, self.config.scorer(batch), strict=True):
            request.scores = scores
        for rerank in self.config.rerankers:
            rerank(batch)

    def compute_features(self, batch: Batch) -> None:
        """Set each request's `candidates`."""
        for request in batch:
            request.extra_quota = max(request.min_count - BASE_COUNT, 0)
        for prepare in self.config.preparation:
            prepare(batch)
        self._apply_filter(batch)
        for evidence, first_column in self._evidence:
            evidence.accumulate(batch, first_column)
        self._retrieve_candidates(batch)
        for request in batch:
            request.features = np.empty((self._feature_count, len(request.indices)), np.float32)
        for group, rows in self._features:
            group.compute(batch, rows)

    def _apply_filter(self, batch: Batch) -> None:
        for position, rule in enumerate(self.config.filter(batch)):
            request = batch[position]
            request.accumulator = self._accumulators.get_accumulator(position, len(rule.allowed), self._column_count)
            request.filter = create_filter(rule, request.accumulator)

    def _retrieve_candidates(self, batch: Batch) -> None:
        proposals = [source.propose(batch, source.quota) for source in self.config.sources]
        for request, proposed in zip(batch, zip(*proposals, strict=True), strict=True):
            request.indices = remove_duplicates(np.concatenate(proposed), request.accumulator.slots)
        if self.config.fallback and (
            short := [request for request in batch if len(request.indices) < request.min_count]
        ):
            for request, added in zip(short, self.config.fallback(short), strict=True):
                request.indices = np.concatenate([request.indices, added])
