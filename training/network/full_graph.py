"""Inference in torch on the full graph, as in serving: the latest neighbours, without sampling or masking."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kithrec.community.arrays import Indices, Longs
from kithrec.model.network import Network, NodeEncoding
from kithrec.training.network.graph import Graph, build_latest_neighbourhoods

CHUNK_SIZE = 4096  # centres encoded per forward pass
PAIRS_PER_CHUNK = 1 << 12  # (user, target) pairs per forward pass, sized to fit the CPU cache


class FullGraphModel:
    """Caches `item_encodings`, so create a new instance after the weights change."""

    def __init__(self, network: Network, graph: Graph) -> None:
        self.network, self.graph = network, graph

    @torch.no_grad()
    def encode_users(self, indices: Indices | Longs, *, social: bool = False) -> NodeEncoding:
        nodes, limit = indices.astype(np.int64), self.network.hyperparameters.neighbours
        liked = build_latest_neighbourhoods(self.graph.liked, nodes, limit, dated=True)
        trusted = build_latest_neighbourhoods(self.graph.trusted, nodes, limit)
        return self.network.encode_users(liked, trusted, social=social)

    @torch.no_grad()
    def encode_items(self, indices: Longs) -> NodeEncoding:
        return self.network.encode_targets(
            build_latest_neighbourhoods(
                self.graph.raters, indices + self.graph.user_count, self.network.hyperparameters.raters
            )
        )

    @torch.no_grad()
    def encode_trustees(self, indices: Longs) -> NodeEncoding:
        neighbourhoods = build_latest_neighbourhoods(
            self.graph.trusted, indices, self.network.hyperparameters.neighbours
        )
        return self.network.encode_targets(neighbourhoods, social=True)

    @cached_property
    def item_encodings(self) -> NodeEncoding:
        return encode_in_chunks(self.encode_items, np.arange(self.graph.item_count))

    def compute_distances(self, indices: Indices | Longs, items: Tensor | None = None) -> Tensor:
        """Return s1(u, i) from each user to every item [B, item_count], or to the user's row of `items` [B, n]."""
        if items is None:
            items = torch.arange(self.graph.item_count, device=self.network.popularity_penalties.device).expand(
                len(indices), -1
            )
        return self.compute_pair_distances(
            encode_in_chunks(self.encode_users, indices.astype(np.int64)), self.item_encodings, items
        )

    @torch.no_grad()
    def compute_pair_distances(self, users: NodeEncoding, targets: NodeEncoding, target_indices: Tensor) -> Tensor:
        """users [B], targets [n], target_indices [B, k] → distances [B, k]"""
        distances = users.point.new_empty(target_indices.shape)
        chunk_size = max(
            (PAIRS_PER_CHUNK if distances.is_cpu else 512 * PAIRS_PER_CHUNK) // max(target_indices.shape[1], 1), 1
        )
        for offset in range(0, len(target_indices), chunk_size):
            chunk = slice(offset, offset + chunk_size)
            distances[chunk] = self.network.compute_distance(users[chunk, None], targets[target_indices[chunk]])
        return distances


def split_chunks(indices: Longs, chunk_size: int = CHUNK_SIZE) -> list[Longs]:
    """Split `indices` into chunks of at most `chunk_size`. Empty input gives one empty chunk."""
    return np.array_split(indices, len(indices) // chunk_size + 1)


def encode_in_chunks(encode: Callable[[Longs], NodeEncoding], indices: Longs) -> NodeEncoding:
    encodings = [vars(encode(chunk)).values() for chunk in split_chunks(indices)]
    return NodeEncoding(*(torch.cat(tensors) for tensors in zip(*encodings, strict=True)))
