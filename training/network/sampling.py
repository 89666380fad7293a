"""An epoch's batches: for each segment of targets, a context and negative samples."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kithrec.community.arrays import Doubles, Flags, Floats, Longs
from kithrec.model.losses import Batch
from kithrec.model.neighbourhoods import UNDATED, Neighbourhoods, get_age_roles
from kithrec.model.presets import Hyperparameters
from kithrec.training.network.graph import AdjacencyLists, Graph, build_neighbourhoods
from kithrec.training.network.segments import Segments, sample_segments

MIN_STEP_COUNT, MIN_BATCH_SIZE = 16, 128  # small data sets get smaller batches, and so more steps
LONG_EPOCH_CONTEXTS = 500_000  # a longer epoch is truncated, by at most half, for earlier stopping
COLD_START_LIKE_LIMIT = 6  # half of the unseen-user contexts are truncated to fewer likes than this
NEGATIVE_SAMPLING_EXPONENT = 0.75  # applied to popularity
HIT_SEARCH_DEPTH = 256  # list entries searched for accidental hits among the shared negatives


class Sampler:
    """Samples one epoch from reshuffled lists. `trained_counts` are the likes and edges that the previous fit saw."""

    def __init__(
        self, graph: Graph, trained_counts: Longs, hyperparameters: Hyperparameters, rng: np.random.Generator
    ) -> None:
        self.hyperparameters, self.rng, self.trained_counts = hyperparameters, rng, trained_counts
        # Lists with new entries are not shuffled, so that those entries stay last.
        extended = (trained_counts > 0) & (trained_counts < [graph.liked.lengths, graph.trusted.lengths])
        self.undated = (rng.random(graph.unseen_user_node + 1) < hyperparameters.shuffled) & ~extended[0]
        self.graph = replace(
            graph,
            liked=graph.liked.shuffle(self.undated, rng),
            trusted=graph.trusted.shuffle(~extended[1], rng),
            raters=graph.raters.shuffle(graph.raters.lengths > hyperparameters.raters, rng),
        )
        self.cumulative_weights = [
            np.cumsum(lists.in_degrees**NEGATIVE_SAMPLING_EXPONENT) for lists in (graph.liked, graph.trusted)
        ]

    def generate_steps(self, rank: int = 0, world_size: int = 1) -> Iterator[list[Batch]]:
        """Yield this rank's shard of each step: a batch of likes and, at regular intervals, one of trust edges."""
        hyperparameters = self.hyperparameters
        likes = sample_segments(self.graph.liked.lengths, self.trained_counts[0], hyperparameters, self.rng)
        likes = likes[: max(LONG_EPOCH_CONTEXTS, len(likes) // 2)]
        edges = sample_segments(self.graph.trusted.lengths, self.trained_counts[1], hyperparameters, self.rng)
        max_edge_count = (
            max(hyperparameters.social_share * max(len(likes), len(edges)), MIN_BATCH_SIZE)
            if hyperparameters.social_weight
            else 0
        )
        edges = edges[: int(min(len(edges), max_edge_count))]
        batch_size = min(max(len(likes) // MIN_STEP_COUNT, MIN_BATCH_SIZE), hyperparameters.batch)
        domains = [
            (social, segments, math.ceil(len(segments) / batch_size))
            for social, segments in ((False, likes), (True, edges))
        ]
        step_count = max(count for *_, count in domains)
        self.rng = self.rng.spawn(world_size)[rank]
        for step in range(step_count):
            shards = [
                (social, segments.get_shard(step * count // step_count * world_size + rank, count * world_size))
                for social, segments, count in domains
                if step * count // step_count < (step + 1) * count // step_count
            ]
            yield [self._build_batch(segments, social) for social, segments in shards if segments]

    def _build_batch(self, segments: Segments, social: bool) -> Batch:
        graph, hyperparameters = self.graph, self.hyperparameters
        lists, other_lists = (graph.trusted, graph.liked) if social else (graph.liked, graph.trusted)
        owners, _, positives = lists.read_windows(segments.users, segments.starts + segments.sizes, segments.sizes)
        centres = np.where(
            self.rng.random(len(segments)) < hyperparameters.own_dropout, graph.unseen_user_node, segments.users
        )
        other_domain_context = self._sample_neighbourhoods(
            other_lists, segments.users, centres, hyperparameters.neighbours
        )
        if hyperparameters.mask_targets:
            context = self._build_preceding_neighbourhoods(
                lists, segments, centres, self.undated[segments.users] | social
            )
        else:
            context = self._sample_neighbourhoods(lists, segments.users, centres, hyperparameters.neighbours)

        if hyperparameters.objective == "softmax":
            negatives, log_weights = sample_shared_negatives(
                self.cumulative_weights[social], hyperparameters.negatives, self.rng
            )
            hits = _find_accidental_hits(lists, segments, negatives)
        else:
            negatives, hits = self._sample_uniform_negatives(lists, segments.users, social)
            log_weights = np.zeros(len(negatives), np.float32)

        nodes = np.concatenate([positives, negatives])
        masked = (
            np.concatenate([segments.users[owners], np.full_like(negatives, -1)])
            if hyperparameters.mask_targets
            else None
        )
        target_lists, limit = (
            (graph.trusted, hyperparameters.neighbours) if social else (graph.raters, hyperparameters.raters)
        )
        liked, trusted = (other_domain_context, context) if social else (context, other_domain_context)
        targets = self._sample_neighbourhoods(target_lists, nodes, nodes, limit, masked)
        uniform_draws = self.rng.random(len(owners), np.float32)
        return Batch(social, liked, trusted, targets, owners, log_weights, hits, uniform_draws)

    def _sample_neighbourhoods(
        self, lists: AdjacencyLists, indices: Longs, centres: Longs, limit: int, masked: Longs | None = None
    ) -> Neighbourhoods:
        """Return up to `limit` consecutive members from a random offset in each list."""
        lengths = lists.lengths[indices]
        owners, _, nodes = lists.read_windows(indices, self.rng.integers(lengths + 1), np.minimum(lengths, limit))
        if masked is not None:
            is_kept = nodes != masked[owners]
            owners, nodes = owners[is_kept], nodes[is_kept]
        return build_neighbourhoods(centres, owners, np.full_like(nodes, UNDATED), nodes)

    def _build_preceding_neighbourhoods(
        self, lists: AdjacencyLists, segments: Segments, centres: Longs, undated: Flags
    ) -> Neighbourhoods:
        """Return the entries before each segment or, where `undated`, any entries outside it."""
        limit = self.hyperparameters.neighbours
        sizes = np.minimum(np.where(undated, lists.lengths[segments.users] - segments.sizes, segments.starts), limit)
        truncated_sizes = self.rng.integers(2 * COLD_START_LIKE_LIMIT, size=len(segments))
        sizes = np.where(
            (centres != segments.users) & (truncated_sizes < COLD_START_LIKE_LIMIT),
            np.minimum(sizes, truncated_sizes),
            sizes,
        )
        owners, ages, nodes = lists.read_windows(segments.users, segments.starts, sizes)
        roles = np.where(undated[owners], UNDATED, get_age_roles(np.arange(limit))[ages])
        return build_neighbourhoods(centres, owners, roles, nodes)

    def _sample_uniform_negatives(
        self, lists: AdjacencyLists, users: Longs, social: bool
    ) -> tuple[Longs, tuple[Longs, Longs]]:
        """Return negatives and their accidental hits. Hits are not resampled, since a list may contain every node."""
        low, high = (0, self.graph.user_count) if social else (self.graph.user_count, self.graph.unseen_user_node)
        users = users.repeat(self.hyperparameters.negatives)
        negatives = self.rng.integers(low, high, len(users))
        hits = np.flatnonzero((lists.matrix[users, negatives] > 0) | (users == negatives))
        return negatives, np.divmod(hits, self.hyperparameters.negatives)


def sample_shared_negatives(cumulative_weights: Doubles, count: int, rng: np.random.Generator) -> tuple[Longs, Floats]:
    """Sample distinct nodes systematically. Return them with their logQ corrections."""
    step = cumulative_weights[-1] / count
    negatives = np.unique(np.searchsorted(cumulative_weights[:-1], (np.arange(count) + rng.random()) * step, "right"))
    weights = cumulative_weights[negatives] - np.where(negatives > 0, cumulative_weights[negatives - 1], 0)
    return negatives, -np.log(np.minimum(weights / step, 1)).astype(np.float32)


def _find_accidental_hits(lists: AdjacencyLists, segments: Segments, negatives: Longs) -> tuple[Longs, Longs]:
    window_sizes = np.minimum(lists.lengths[segments.users], HIT_SEARCH_DEPTH)
    owners, _, nodes = lists.read_windows(segments.users, segments.starts + segments.sizes, window_sizes)
    negative_numbers = np.zeros(len(lists.lengths), np.int32)
    negative_numbers[negatives] = np.arange(1, len(negatives) + 1)
    hit_entries = np.flatnonzero(negative_numbers[nodes])
    return owners[hit_entries], negative_numbers[nodes[hit_entries]].astype(np.int64) - 1
