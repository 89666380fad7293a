"""A trained network as serving uses it: memory-mapped, without torch, for one user at a time."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from kithrec.community.arrays import Floats, Indices
from kithrec.model import kernels
from kithrec.model.bundle import load_arrays
from kithrec.model.index import Index
from kithrec.model.presets import OTHER_DOMAIN

ITEMS, USERS = 0, 1


class UserEncoding(NamedTuple):
    state: Floats  # as `model.kernels` describes
    attention: Floats  # the friend-level attention to each trusted user; 0 for one who was left out


class InferenceModel:
    """Not thread-safe: searches share a buffer. An index past the model's has no distance, and a cosine of 0."""

    def __init__(self, directory: Path) -> None:
        arrays = self.arrays = load_arrays(directory)
        self._weights = kernels.EncoderWeights(*(arrays[name] for name in kernels.EncoderWeights._fields))
        self._last_layer = arrays["last_layer"]
        self._residual, self._last_relu = arrays["form"].tolist()
        self._targets = arrays["items"], arrays["trustees"]
        self._means = arrays["items_mean"], arrays["trustees_mean"]
        self._indexes = Index(directory / "items.faiss"), Index(directory / "trustees.faiss")
        self._similar = Index(directory / "similar.faiss")
        self._dimensions = self._last_layer.shape[1]
        self.user_points: Floats = arrays.pop("user_points")  # for those who read the bundle; no request needs them
        self.item_points: Floats = arrays["items"][:, : self._dimensions]
        self.user_count, self.item_count = len(self.user_points), len(self.item_points)

    def encode_user(self, user: int, liked_items: Indices, trustees: Indices) -> UserEncoding | None:
        """Encode a user (-1 if new) from their lists, oldest first. Return None if the model knows none of it."""
        state = np.empty((2, self._dimensions + len(self._last_layer) - 1), np.float32)
        attention = np.zeros(len(trustees), np.float32)
        form = self.user_count, self._residual, OTHER_DOMAIN
        is_encoded = kernels.encode_user(user, (liked_items, trustees), self._weights, form, state, attention)
        return UserEncoding(state, attention) if is_encoded else None

    def compute_item_distances(self, encoding: UserEncoding, items: Indices) -> Floats:
        """s1(u, i) = ‖p_u + r_I − q_i‖², or NaN."""
        return kernels.compute_distances(
            encoding.state[ITEMS], items, self._targets[ITEMS], self._last_layer, self._last_relu
        )

    def compute_user_distances(self, encoding: UserEncoding, users: Indices) -> Floats:
        """s2(u, v) = ‖p_u + r_S − p_v‖², or NaN."""
        return kernels.compute_distances(
            encoding.state[USERS], users, self._targets[USERS], self._last_layer, self._last_relu
        )

    def compute_cosines(self, item: int, others: Indices) -> Floats:
        return kernels.compute_cosines(item, others, self._targets[ITEMS], self._dimensions)

    def search_items(self, encoding: UserEncoding, count: int) -> Indices:
        """The prefilter: `count` items, or all if there are fewer, roughly nearest first."""
        return self._search_index(ITEMS, encoding, count)

    def search_users(self, encoding: UserEncoding, count: int) -> Indices:
        return self._search_index(USERS, encoding, count)

    def search_similar_items(self, item: int, count: int) -> Indices:
        """Return the items whose points are nearest to this one's, whatever their popularity."""
        self._similar.query[: self._dimensions] = self.item_points[item]
        return self._similar.search(count)

    def _search_index(self, domain: int, encoding: UserEncoding, count: int) -> Indices:
        index = self._indexes[domain]
        kernels.translate_point(
            encoding.state[domain], self._means[domain], self._last_layer, self._last_relu, index.query
        )
        return index.search(count)
