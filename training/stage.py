"""One training stage on one snapshot: the graph, the network and the item-to-item weights."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kithrec.community.arrays import Flags, Indices, Longs
from kithrec.community.scale import RatingScale
from kithrec.community.snapshot import EntityTable, Snapshot
from kithrec.model.bundle import MANIFEST_FILE, load_arrays, save_arrays
from kithrec.ranking.artifacts.concealment import MEMBERS, MIN_LIKERS, Concealment, Mask, apply_mask
from kithrec.ranking.artifacts.learned_likes import LearnedLikes
from kithrec.ranking.artifacts.loading import GRAPH, LEARNED_LIKES, NEIGHBOURS, NETWORK
from kithrec.ranking.graph.entries import Entries, is_positive
from kithrec.ranking.graph.id_map import UNKNOWN, IdMap
from kithrec.ranking.graph.live_graph import LiveGraph, load_ids
from kithrec.ranking.graph.popularity import LIKES
from kithrec.training.holdout import HoldoutSplit
from kithrec.training.neighbours import train_neighbours
from kithrec.training.network.contract import MAX_INCREMENTAL_FRACTION, FitResult, Interactions, WarmStart
from kithrec.training.torch_process.client import fit_network

MIN_ITEM_LIKES = 2  # one like gives no co-occurrence; live features still retrieve such an item


@dataclass(frozen=True)
class TrainingConfig:
    preset: str
    seed: int
    scale: RatingScale
    report_progress: Callable[[str], None]

    def mark_likes(self, snapshot: Snapshot) -> Flags:
        """Mark the ratings that training uses: the likes of users who are not ignored."""
        return self.scale.is_like(snapshot.ratings.values) & ~snapshot.users.ignored[snapshot.ratings.users]


def train_stage(
    snapshot: Snapshot,
    output_directory: Path,
    config: TrainingConfig,
    previous_directory: Path | None,
    validation: HoldoutSplit | None = None,
    max_incremental_fraction: float = MAX_INCREMENTAL_FRACTION,
) -> FitResult:
    """Write a bundle without blends or manifest. The network is warm-started from `previous_directory`, if given."""
    concealed = _find_concealed(previous_directory, snapshot, config) if previous_directory else None
    graph, interactions = _build_training_data(snapshot, config)
    graph.save(output_directory / GRAPH)
    likes = interactions.like_starts, interactions.liked_items, interactions.item_count
    save_arrays(output_directory / LEARNED_LIKES, LearnedLikes.from_csr(*likes)._asdict())
    validation_likes = _select_validation_likes(validation, graph, interactions, config.scale) if validation else None
    start = None
    if previous_directory and concealed:
        start = WarmStart(
            previous_directory / NETWORK,
            *_map_to_previous_indices(previous_directory, concealed, graph, interactions),
            max_incremental_fraction,
        )
    del graph  # the fit needs the memory
    with ThreadPoolExecutor(1) as executor:
        neighbours = executor.submit(train_neighbours, *likes, config.seed)
        fit = fit_network(
            interactions,
            output_directory / NETWORK,
            preset=config.preset,
            seed=config.seed,
            validation=validation_likes,
            start=start,
            report_progress=config.report_progress,
        )
    save_arrays(output_directory / NEIGHBOURS, neighbours.result()._asdict())
    return fit


def reuse_stage(previous_directory: Path, snapshot: Snapshot, output_directory: Path, config: TrainingConfig) -> None:
    """Move the artifacts trained on part of `snapshot` to `output_directory`, and write the graph of all of it."""
    LiveGraph.rebuild(previous_directory / GRAPH, snapshot, config.scale.top).save(output_directory / GRAPH)
    for part in (NETWORK, NEIGHBOURS, LEARNED_LIKES):
        (previous_directory / part).rename(output_directory / part)


def _build_training_data(snapshot: Snapshot, config: TrainingConfig) -> tuple[LiveGraph, Interactions]:
    """Build the graph, with the model's users and items at the lowest indices and items by descending like count.

    A private user's like of a rare item is excluded, since the item's neighbours would reveal their other likes.
    """
    ratings, trust, ignored = snapshot.ratings[config.mark_likes(snapshot)], snapshot.trust, snapshot.users.ignored
    is_rare = np.bincount(ratings.items, minlength=len(snapshot.items.ids)) < MIN_LIKERS
    likes = np.bincount(
        ratings.items[~(snapshot.users.private[ratings.users] & is_rare[ratings.items])], minlength=len(is_rare)
    )
    in_model = np.zeros(len(ignored), bool)
    in_model[ratings.users] = in_model[trust.sources] = in_model[trust.targets] = True
    in_model &= ~ignored
    user_names = _sort_by_priority(snapshot.users, in_model.astype(np.int8))
    item_names = _sort_by_priority(snapshot.items, likes)
    graph = LiveGraph.from_snapshot(snapshot, user_names, item_names, config.scale.top)
    users, items = int(in_model.sum()), int(np.count_nonzero(likes >= MIN_ITEM_LIKES))

    def select_likes(likers: Indices, entries: Entries) -> Flags:
        protected = graph.users.private[likers] & (graph.popularity.counts[entries["index"], LIKES] < MIN_LIKERS)
        selected: Flags = is_positive(entries) & (entries["index"] < items) & ~protected
        return selected

    liked = graph.interactions.edges.forward.to_csr(users, select_likes)
    trusted = graph.social.trust.forward.to_csr(
        users, lambda _, edges: is_positive(edges) & ~graph.users.ignored[edges["index"]]
    )
    return graph, Interactions(users, items, *liked, *trusted)


def _sort_by_priority(table: EntityTable, priority: NDArray[np.integer]) -> IdMap:
    order = np.argsort(-priority, kind="stable")
    return IdMap.from_ids([table.ids[index] for index in order.tolist()], table.id_hashes[order])


def _select_validation_likes(
    split: HoldoutSplit, graph: LiveGraph, interactions: Interactions, scale: RatingScale
) -> tuple[Indices, Indices]:
    """Return the first held-out like of each user, where the model has both the user and the item."""
    holdout = split.holdout_ratings[scale.is_like(split.holdout_ratings.values)]
    holdout = holdout[np.unique(holdout.users, return_index=True)[1]]
    users = graph.users.ids.get_indices(split.train_snapshot.users.id_hashes[holdout.users])
    items = graph.items.ids.get_indices(split.train_snapshot.items.id_hashes[holdout.items])
    in_model = (users < interactions.user_count) & (items < interactions.item_count)
    return users[in_model], items[in_model]


def _find_concealed(previous_directory: Path, snapshot: Snapshot, config: TrainingConfig) -> Mask:
    """Return the embeddings that a warm start must not inherit. A stage without a manifest is of this same snapshot."""
    likes = LearnedLikes(**load_arrays(previous_directory / LEARNED_LIKES))
    if not (previous_directory / MANIFEST_FILE).exists():
        no_items = np.zeros(len(likes.liker_starts) - 1, bool)
        return Mask(no_items, no_items, np.zeros(len(likes.like_starts) - 1, bool))
    return Concealment(LiveGraph.rebuild(previous_directory / GRAPH, snapshot, config.scale.top), likes).get_mask(
        MEMBERS
    )


def _map_to_previous_indices(
    previous_directory: Path, concealed: Mask, graph: LiveGraph, interactions: Interactions
) -> tuple[Indices, Indices]:
    """Return each user's and each item's index in the previous network."""

    def find_indices(kind: str, keys: Longs, mask: Flags) -> Indices:
        indices = load_ids(previous_directory / GRAPH, kind).get_indices(keys)
        return np.where(apply_mask(indices, mask) < len(mask), indices, UNKNOWN)

    users = find_indices("users", graph.users.ids.id_hashes[: interactions.user_count], concealed.users)
    return users, find_indices("items", graph.items.ids.id_hashes[: interactions.item_count], concealed.items)
