"""FISM (Kabbur, Ning and Karypis, KDD 2013), in its squared-error form, FISMrmse."""

import torch
from torch import Tensor

from kithrec.training.evaluation.baselines.loop import (
    Baseline,
    Batch,
    Settings,
    compute_dot_products,
    compute_l2_penalty,
    create_embedding,
    gather_rows,
)
from kithrec.training.evaluation.split import Split

ZEROS = 4  # ρ: sampled zeros for each rating


class FISM(Baseline):
    """r_ui = b_u + b_i + n^−α Σ_j p_j · q_i, over the n items other than i that the user rated."""

    def __init__(self, split: Split, settings: Settings, device: str) -> None:
        super().__init__(split, settings, device)
        self.sources = create_embedding(split.item_count, settings["size"])
        self.targets = create_embedding(split.item_count, settings["size"])
        self.user_bias = create_embedding(split.user_count, 1, std=0)
        self.item_bias = create_embedding(split.item_count, 1, std=0)

    def encode_users(self, block: slice) -> Tensor:
        owners, items = self.rated.get_pairs(block)
        return self._normalise(
            self._sum_by_user(block, owners, gather_rows(self.sources, items)), self.rated.sizes[block]
        )

    def score_items(self, users: Tensor, items: Tensor) -> Tensor:
        """Leaves out b_u, which changes no user's order."""
        return (
            compute_dot_products(users, gather_rows(self.targets, items)) + gather_rows(self.item_bias, items)[..., 0]
        )

    def compute_loss(self, batch: Batch) -> Tensor:
        own, sizes = gather_rows(self.sources, batch.items), self.rated.sizes[batch.users]
        sums = gather_rows(self._sum_by_user(batch.block, batch.owners, own), batch.owners)
        items, user_bias = self.append_negatives(batch, ZEROS), gather_rows(self.user_bias, batch.users)
        ones = self.score_items(self._normalise(sums - own, sizes - 1), items[:, :1]) + user_bias
        zeros = self.score_items(self._normalise(sums, sizes), items[:, 1:]) + user_bias
        norms = compute_l2_penalty(self.sources, batch.items) + compute_l2_penalty(self.user_bias, batch.users)
        norms = norms + compute_l2_penalty(self.targets, items) + compute_l2_penalty(self.item_bias, items)
        return torch.cat([ones - 1, zeros], dim=1).square().sum(1).mean() + self.settings["penalty"] * norms

    def _sum_by_user(self, block: slice, owners: Tensor, sources: Tensor) -> Tensor:
        return sources.new_zeros(block.stop - block.start, sources.shape[1]).index_add(0, owners, sources)

    def _normalise(self, sums: Tensor, counts: Tensor) -> Tensor:
        return sums * counts.clamp(min=1)[:, None].pow(-float(self.settings["alpha"]))
