"""Replaying the holdout through the serving code, to collect each request's candidates, features and labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kithrec.community.arrays import Flags, Indices, Longs
from kithrec.community.changes import Rated, Trusted
from kithrec.community.snapshot import Ratings, Snapshot
from kithrec.ranking.graph.id_map import IdMap
from kithrec.ranking.pipeline import Pipeline
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.request import CandidateSet, RankingRequest
from kithrec.training.holdout import HoldoutSplit

MAX_REQUEST_COUNT = 32_000  # bounds the time of a replay


class ReplayedRequest(NamedTuple):
    user: int  # index in the snapshot
    candidates: CandidateSet
    labels: Flags  # whether the user later liked, or trusted, each candidate
    relevant_count: int  # including those that retrieval missed
    log_position: int  # of the earliest relevant like


def replay_trust(recommender: Recommender, split: HoldoutSplit) -> Iterator[ReplayedRequest]:
    """Yield a request per hidden trust edge. Must precede `replay_ratings`, which restores the edges."""
    graph, ids = recommender.graph, split.train_snapshot.users.ids
    for truster, trustee in zip(split.hidden_edges.sources.tolist(), split.hidden_edges.targets.tolist(), strict=True):
        candidates = _find_candidates(recommender, recommender.trust_suggestions, graph.users.ids, ids[truster])
        yield ReplayedRequest(truster, candidates, candidates.indices == graph.users.ids.get_index(ids[trustee]), 1, 0)


def replay_ratings(recommender: Recommender, split: HoldoutSplit, since: float = -np.inf) -> Iterator[ReplayedRequest]:
    """Yield a request per user and round whose relevant likes, of already known items, all follow position `since`."""
    graph = recommender.graph
    snapshot = split.train_snapshot
    holdout = split.holdout_ratings
    edges = split.withheld_edges
    recommender.apply_change(
        Trusted(_get_ids(snapshot.users.ids, edges.sources), _get_ids(snapshot.users.ids, edges.targets))
    )
    users = graph.users.ids.get_indices(snapshot.users.id_hashes[holdout.users])
    items = graph.items.ids.get_indices(snapshot.items.id_hashes[holdout.items])
    is_like = recommender.scale.is_like(holdout.values) & ~graph.users.ignored[users]
    counts_later_likes, request_count = split.counts_later_likes[holdout.users], 0
    for round_number in np.unique(split.rounds):
        in_round = split.rounds == round_number
        relevant = np.flatnonzero(
            is_like & (in_round | (counts_later_likes & (split.rounds > round_number))) & graph.items.available[items]
        )
        for indices in _group_by_user(relevant, holdout)[: max(MAX_REQUEST_COUNT - request_count, 0)]:
            request_count, log_position = request_count + 1, int(holdout.positions[indices].min())
            if log_position > since:
                candidates = _find_candidates(
                    recommender, recommender.feed, graph.items.ids, snapshot.users.ids[holdout.users[indices[0]]]
                )
                labels = (candidates.indices == items[indices][:, None]).any(axis=0)
                yield ReplayedRequest(int(holdout.users[indices[0]]), candidates, labels, len(indices), log_position)
        recommender.apply_change(_to_change(snapshot, holdout[in_round]))


def _find_candidates(recommender: Recommender, pipeline: Pipeline, id_map: IdMap, user_id: str) -> CandidateSet:
    request = RankingRequest(recommender.graph, recommender.model, recommender.read_member(user_id), id_map)
    pipeline.compute_features([request])
    return request.candidates


def _group_by_user(indices: Longs, holdout: Ratings) -> list[Longs]:
    indices = indices[np.argsort(holdout.users[indices], kind="stable")]
    return np.split(indices, np.flatnonzero(np.diff(holdout.users[indices])) + 1) if len(indices) else []


def _to_change(snapshot: Snapshot, ratings: Ratings) -> Rated:
    users, items = _get_ids(snapshot.users.ids, ratings.users), _get_ids(snapshot.items.ids, ratings.items)
    return Rated(users, items, ratings.values.tolist(), ratings.times.tolist())


def _get_ids(ids: Sequence[str], indices: Indices) -> list[str]:
    return [ids[index] for index in indices.tolist()]
