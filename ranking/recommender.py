"""The entry point of ranking: ids and queries go in, and pages come out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kithrec.community.arrays import NO_INDICES
from kithrec.community.changes import Change
from kithrec.community.ids import hash_ids
from kithrec.community.scale import RatingScale
from kithrec.community.snapshot import Snapshot
from kithrec.model.bundle import read_manifest
from kithrec.model.manifest import Manifest
from kithrec.ranking.artifacts.concealment import Concealment
from kithrec.ranking.artifacts.loading import GRAPH, ModelArtifacts
from kithrec.ranking.graph.id_map import IdMap
from kithrec.ranking.graph.live_graph import LiveGraph
from kithrec.ranking.graph.updates import apply_change
from kithrec.ranking.pages import Page, Query, RankedItem, Reason, SuggestedUser
from kithrec.ranking.paging import PageBuilder, Segment, build_pages, select_segment
from kithrec.ranking.pipeline import Pipeline
from kithrec.ranking.rankers.feed import create_feed_config, create_given_items_config
from kithrec.ranking.rankers.ranking_models import RankingModels
from kithrec.ranking.rankers.similar_items import create_similar_items_config
from kithrec.ranking.rankers.trust_suggestions import create_trust_suggestions_config
from kithrec.ranking.request import RankingRequest
from kithrec.ranking.retrieval.accumulator import AccumulatorPool
from kithrec.ranking.user_context import UserContext, add_trustees, create_visitor, read_member

BATCH_SIZE = 8  # feeds to rank together. More gain little, and each keeps an accumulator of the catalogue's size


class Recommender:
    """Not thread-safe: build it in any thread, then use it from one."""

    def __init__(
        self,
        graph: LiveGraph,
        model: ModelArtifacts,
        ranking_models: RankingModels,
        manifest: Manifest | None = None,
        blend: bool = True,
    ) -> None:
        """Without `blend`, the distance alone orders the items that have one."""
        self.graph, self.model, self.ranking_models, self.manifest = graph, model, ranking_models, manifest
        self._concealment = Concealment(graph, model.likes)
        feed, accumulators = create_feed_config(ranking_models.items, by_distance=not blend), AccumulatorPool()
        self.feed = Pipeline(feed, accumulators)
        self.given_items = Pipeline(create_given_items_config(feed), accumulators)
        self.similar_items = Pipeline(create_similar_items_config(feed), accumulators)
        self.trust_suggestions = Pipeline(create_trust_suggestions_config(ranking_models.users), accumulators)

    @classmethod
    def from_bundle(cls, directory: Path, *, blend: bool = True, scale: float | None = None) -> Recommender:
        """Start from the graph as it stood at training, which is at the manifest's `log_position`."""
        return cls._load_model(LiveGraph.load(directory / GRAPH, scale), directory, blend)

    @classmethod
    def from_snapshot(
        cls, snapshot: Snapshot, directory: Path | None, *, blend: bool = True, scale: float | None = None
    ) -> Recommender:
        """Start from stored data, with the bundle in `directory` if there is one."""
        if directory is not None:
            return cls._load_model(LiveGraph.rebuild(directory / GRAPH, snapshot, scale), directory, blend)
        graph = LiveGraph.from_snapshot(snapshot, IdMap.from_ids([]), IdMap.from_ids([]), scale)
        return cls(graph, ModelArtifacts(), RankingModels(), None, blend)

    @classmethod
    def _load_model(cls, graph: LiveGraph, directory: Path, blend: bool) -> Recommender:
        return cls(
            graph, ModelArtifacts.load(directory), RankingModels.load(directory), read_manifest(directory), blend
        )

    @property
    def scale(self) -> RatingScale:
        return self.graph.interactions.scale

    def apply_change(self, change: Change) -> None:
        apply_change(self.graph, change)

    def read_member(self, user_id: str) -> UserContext:
        self.graph.refresh_popularity()
        return read_member(self.graph, self._concealment, self.graph.users.ids.get_index(user_id))

    def recommend(self, user_id: str, query: Query, also_trusting: Sequence[str] = ()) -> Page:
        user = self.read_member(user_id)
        if also_trusting:
            user = add_trustees(self.graph, user, self.graph.users.ids.find_ids(also_trusting))
        return self._rank_pages(self.feed, [(user, query)])[0]

    def recommend_batch(self, queries: Sequence[tuple[str, Query]]) -> list[Page]:
        """Return a feed for each pair of a user id and a query."""
        return self._rank_pages(self.feed, [(self.read_member(user_id), query) for user_id, query in queries])

    def recommend_to_visitor(self, item_ids: Sequence[str], trustee_ids: Sequence[str], query: Query) -> Page:
        return self._rank_pages(self.feed, [(self._create_visitor(item_ids, trustee_ids), query)])[0]

    def find_similar_items(self, item_id: str, query: Query) -> Page:
        """An unknown item gets the popular list."""
        visitor = self._create_visitor([item_id], ())
        return self._rank_pages(self.similar_items if len(visitor.liked_items) else self.feed, [(visitor, query)])[0]

    def rank_items(self, user_id: str, item_ids: Sequence[str], explain: bool = False) -> Page:
        """Order the items that are not hidden. Unknown ones come last, as they were given."""
        user, items, distinct_ids = self.read_member(user_id), self.graph.items, list(dict.fromkeys(item_ids))
        indices = items.ids.get_indices(hash_ids(distinct_ids))
        request = RankingRequest(self.graph, self.model, user, items.ids, given=indices[items.available[indices]])
        self.given_items.score_batch([request])
        page = self._format_page(self.given_items, [select_segment(request, len(request.given))], explain, None)
        lowest_score = page["items"][-1]["score"] - 1 if page["items"] else 0.0
        for position in np.flatnonzero(~(items.available[indices] | items.hidden[indices])).tolist():
            page["items"].append({"item_id": distinct_ids[position], "score": lowest_score, "distance": None})
            if explain:
                page["items"][-1]["reasons"] = []
        return page

    def suggest_trust(
        self, user_id: str, limit: int, exclude: Sequence[str] = (), explain: bool = False
    ) -> list[SuggestedUser]:
        user, ids = self.read_member(user_id), self.graph.users.ids
        request = RankingRequest(self.graph, self.model, user, ids, excluded=ids.find_ids(exclude))
        build_pages(self.trust_suggestions, [builder := PageBuilder(request, None, limit)])
        users: list[SuggestedUser] = [
            {"user_id": suggested_id, "score": score}
            for segment in builder.segments
            for suggested_id, score in zip(ids.get_ids(segment.indices), segment.scores.tolist(), strict=True)
        ]
        if explain:
            for suggested, reasons in zip(
                users, _explain_segments(self.trust_suggestions, builder.segments), strict=True
            ):
                suggested["reasons"] = reasons
        return users

    def _create_visitor(self, item_ids: Sequence[str], trustee_ids: Sequence[str]) -> UserContext:
        graph = self.graph
        graph.refresh_popularity()
        return create_visitor(
            graph, self._concealment, graph.items.ids.find_ids(item_ids), graph.users.ids.find_ids(trustee_ids)
        )

    def _rank_pages(self, pipeline: Pipeline, queries: Sequence[tuple[UserContext, Query]]) -> list[Page]:
        builders = [self._start_page(user, query) for user, query in queries]
        build_pages(pipeline, builders)
        return [
            self._format_page(pipeline, builder.segments, query.explain, builder.get_next_cursor())
            for builder, (_, query) in zip(builders, queries, strict=True)
        ]

    def _start_page(self, user: UserContext, query: Query) -> PageBuilder:
        graph, items = self.graph, self.graph.items
        excluded = items.ids.find_ids(query.exclude) if query.exclude else NO_INDICES
        index = graph.get_category_index(items.category_ids.find_ids(query.categories)) if query.categories else None
        request = RankingRequest(graph, self.model, user, items.ids, index, excluded, NO_INDICES)
        return PageBuilder(request, query.cursor, query.limit)

    def _format_page(self, pipeline: Pipeline, segments: Sequence[Segment], explain: bool, cursor: str | None) -> Page:
        items: list[RankedItem] = [
            {"item_id": item_id, "score": score, "distance": distance if distance == distance else None}
            for request, positions, indices, scores in segments
            for item_id, score, distance in zip(
                request.id_map.get_ids(indices),
                scores.tolist(),
                request.distances[positions].tolist(),
                strict=True,
            )
        ]
        if explain:
            for item, reasons in zip(items, _explain_segments(pipeline, segments), strict=True):
                item["reasons"] = reasons
        return {
            "items": items,
            "source": segments[0].request.user.personalisation_level,
            "model_version": self.manifest.version if self.manifest else None,
            "stale": False,
            "next_cursor": cursor,
        }


def _explain_segments(pipeline: Pipeline, segments: Sequence[Segment]) -> list[list[Reason]]:
    return [
        reasons
        for request, positions, _, _ in segments
        for reasons in pipeline.config.explainer(request, request.candidates.take(positions))
    ]
