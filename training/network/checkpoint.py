"""Initialising a fit, from scratch or from a checkpoint, and creating the checkpoint for the next fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kithrec.community.arrays import Indices, Longs
from kithrec.training.network.contract import MAX_INCREMENTAL_FRACTION
from kithrec.training.network.full_graph import split_chunks
from kithrec.training.network.graph import Graph
from kithrec.training.network.optimiser import Optimiser
from kithrec.training.network.popularity import PopularityPrior
from kithrec.training.network.spectral import compute_spectral_embeddings


@dataclass(frozen=True)
class TunedSettings:
    """The settings selected on validation data, which later fits inherit."""

    temperature: float
    prior: PopularityPrior
    epochs: int


@dataclass(frozen=True)
class PreviousFit:
    """A previous fit's checkpoint and embeddings, and each current user's and item's index in it, or -1."""

    load: Callable[[], Mapping[str, NDArray[Any]]]  # lazy, so that the arrays are freed after initialisation
    user_indices: Indices
    item_indices: Indices
    max_incremental_fraction: float = MAX_INCREMENTAL_FRACTION


@dataclass(frozen=True)
class InitialState:
    tuned: TunedSettings | None
    trained_counts: Longs  # [2, nodes] likes and trust edges per node that the weights were already trained on
    incremental_like_count: int = 0  # likes added since the spectral initialisation


def stack_degrees(graph: Graph) -> Longs:
    return np.stack([graph.liked.lengths, graph.trusted.lengths])


def create_checkpoint(
    optimiser: Optimiser, graph: Graph, tuned: TunedSettings, incremental_like_count: int
) -> dict[str, NDArray[Any]]:
    """Return the checkpoint arrays by file name. The embeddings are omitted, as the exported arrays contain them."""
    return {name: weight.numpy(force=True) for name, weight in optimiser.network.named_parameters()} | {
        "squares": optimiser.adagrad_sums.numpy(force=True),
        "lengths": stack_degrees(graph).astype(np.int32),
        "counts": np.array([graph.user_count, incremental_like_count]),
        "chosen": np.array([tuned.temperature, tuned.prior.popularity, tuned.prior.recency, tuned.epochs]),
    }


@torch.no_grad()
def initialise_weights(
    optimiser: Optimiser, graph: Graph, previous: PreviousFit | None, rng: np.random.Generator
) -> InitialState:
    """Initialise the weights. A checkpoint with other shapes is ignored; a stale one supplies only its settings."""
    network, lengths, tuned = optimiser.network, stack_degrees(graph), None
    shapes = {name: weight.shape for name, weight in network.named_parameters()} | {"chosen": (4,)}
    arrays = previous.load() if previous else {}
    if previous and all(np.shape(arrays.get(name, 0)) == shape for name, shape in shapes.items()):
        temperature, popularity, recency, epochs = arrays["chosen"].tolist()
        tuned = TunedSettings(temperature, PopularityPrior(popularity, recency), int(epochs))
        previous_user_count, incremental_like_count = arrays["counts"].tolist()
        previous_item_nodes = np.where(previous.item_indices < 0, -1, previous.item_indices + previous_user_count)
        previous_nodes = np.concatenate([previous.user_indices, previous_item_nodes, [len(arrays["squares"]) - 1]])
        trained_counts = np.minimum(arrays["lengths"][:, previous_nodes] * (previous_nodes >= 0), lengths)
        incremental_like_count += int((lengths - trained_counts)[0].sum())
        if trained_counts.any() and incremental_like_count <= previous.max_incremental_fraction * len(
            graph.liked.nodes
        ):
            _restore_weights(optimiser, graph, arrays, previous_nodes)
            return InitialState(tuned, trained_counts, incremental_like_count)
    if network.hyperparameters.residual and lengths.any():
        embeddings = optimiser.embeddings
        embeddings += torch.from_numpy(compute_spectral_embeddings(graph, embeddings.shape[1], rng)).to(
            embeddings.device
        )
    return InitialState(tuned, 0 * lengths)


def _restore_weights(
    optimiser: Optimiser, graph: Graph, arrays: Mapping[str, NDArray[Any]], previous_nodes: Longs
) -> None:
    for name, weight in optimiser.network.named_parameters():
        weight.copy_(torch.from_numpy(arrays[name]))
    is_known, vectors = previous_nodes >= 0, optimiser.embeddings.numpy(force=True)  # on a CPU, a view of the table
    noise, vectors[~is_known] = vectors[~is_known], 0
    for chunk in split_chunks(np.flatnonzero(is_known)):
        vectors[chunk] = arrays["embeddings"][previous_nodes[chunk]]
    # New users start at the mean of their liked items, then new items at the mean of their raters.
    for lists in graph.liked, graph.raters:
        new_nodes = np.flatnonzero(~is_known & (lists.lengths > 0))
        vectors[new_nodes] = lists.matrix[new_nodes] @ vectors / lists.lengths[new_nodes, None]
    vectors[~is_known] += noise
    optimiser.embeddings.copy_(torch.from_numpy(vectors))
    optimiser.adagrad_sums.copy_(torch.from_numpy(np.where(is_known, arrays["squares"][previous_nodes], 0)))
