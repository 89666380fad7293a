"""CML and LRML, the metric-learning baselines, which embed users and items in one unit ball."""

import torch
from torch import Tensor

from kithrec.training.evaluation.baselines.loop import (
    NEGATIVES,
    Baseline,
    Batch,
    Settings,
    compute_dot_products,
    create_embedding,
    gather_rows,
)
from kithrec.training.evaluation.split import Split

IMPOSTOR_DRAWS = 10  # CML's U
MEMORY_SLICES = 20  # LRML's N


class UnitBallModel(Baseline):
    def __init__(self, split: Split, settings: Settings, device: str) -> None:
        super().__init__(split, settings, device)
        self.users = create_embedding(split.user_count, settings["size"])
        self.items = create_embedding(split.item_count, settings["size"])

    def encode_users(self, block: slice) -> Tensor:
        return self.users[block]

    def project_parameters(self) -> None:
        for points in self.users, self.items:
            points.div_(points.norm(dim=1, keepdim=True).clamp(min=1))


class CML(UnitBallModel):
    """Hsieh et al., WWW 2017: a hinge on the nearest impostor, weighted by the item's estimated rank."""

    def score_items(self, users: Tensor, items: Tensor) -> Tensor:
        return -compute_squared_distances(users, gather_rows(self.items, items))

    def compute_loss(self, batch: Batch) -> Tensor:
        users, items = gather_rows(self.users, batch.users), self.append_negatives(batch, IMPOSTOR_DRAWS)
        with torch.no_grad():
            scores = self.score_items(users, items)
            impostors = (self.settings["margin"] + scores[:, 1:] > scores[:, :1]).sum(1)
            weights = (len(self.items) * impostors // IMPOSTOR_DRAWS).log1p()
            nearest = items[:, 1:].gather(1, scores[:, 1:].argmax(1, keepdim=True))
        points = gather_rows(self.items, torch.cat([items[:, :1], nearest], dim=1))
        own, other = compute_squared_distances(users, points).unbind(1)
        hinge = (self.settings["margin"] + own - other).relu()
        return (weights * hinge).mean() + self.settings["covariance"] * compute_covariance_penalty(
            torch.cat([users, points[:, 0]])
        )


class LRML(UnitBallModel):
    """Tay, Tuan and Hui, WWW 2018: ‖p + r − q‖², where attention on p ⊙ q reads r from a memory."""

    def __init__(self, split: Split, settings: Settings, device: str) -> None:
        super().__init__(split, settings, device)
        self.keys = create_embedding(int(settings["size"]), MEMORY_SLICES)
        self.memory = create_embedding(MEMORY_SLICES, settings["size"])

    def compute_relation(self, users: Tensor, points: Tensor) -> Tensor:
        return ((users * points) @ self.keys).softmax(-1) @ self.memory

    def score_items(self, users: Tensor, items: Tensor) -> Tensor:
        points = gather_rows(self.items, items)
        return -self.compute_relation(users[:, None], points).add_(users[:, None]).sub_(points).square_().sum(-1)

    def compute_loss(self, batch: Batch) -> Tensor:
        """As in the paper, negatives are measured with the rated item's relation vector."""
        users = gather_rows(self.users, batch.users)
        points = gather_rows(self.items, self.append_negatives(batch, NEGATIVES))
        distances = compute_squared_distances(users + self.compute_relation(users, points[:, 0]), points)
        hinge = (self.settings["margin"] + distances[:, :1] - distances[:, 1:]).relu().mean()
        # The memory is not constrained to the unit ball, and large relation vectors would dominate the distance.
        return hinge + self.settings["penalty"] * (self.keys.square().sum() + self.memory.square().sum())


def compute_squared_distances(users: Tensor, points: Tensor) -> Tensor:
    """[B, d] with [n, d] or [B, n, d] gives [B, n]."""
    return users.square().sum(-1, keepdim=True) - 2 * compute_dot_products(users, points) + points.square().sum(-1)


def compute_covariance_penalty(points: Tensor) -> Tensor:
    """CML's covariance regulariser: the squares of the covariance matrix, less its diagonal."""
    centred = points - points.mean(0)
    squares = (centred.T @ centred / len(points)).square()
    return squares.sum() - squares.diagonal().sum()
