"""NeuMF (He et al., WWW 2017): GMF and an MLP are each trained alone with Adam, then joined and trained with SGD."""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, logsigmoid

from kithrec.training.evaluation.baselines.loop import (
    Baseline,
    Batch,
    Settings,
    compute_dot_products,
    compute_l2_penalty,
    create_embedding,
    gather_rows,
    train_baseline,
)
from kithrec.training.evaluation.ranks import Validator
from kithrec.training.evaluation.split import Split

NEGATIVES = 4
JOINT_RATE = 0.1  # on the mean loss of a large batch


class LogLoss(Baseline):
    def compute_loss(self, batch: Batch) -> Tensor:
        items = self.append_negatives(batch, NEGATIVES)
        logits = self.score_items(gather_rows(self.encode_users(batch.block), batch.owners), items)
        likelihood = logsigmoid(logits[:, 0]) + logsigmoid(-logits[:, 1:]).sum(1)
        return self.settings["penalty"] * self.compute_penalty(batch.users, items) - likelihood.mean()

    @abstractmethod
    def compute_penalty(self, users: Tensor, items: Tensor) -> Tensor: ...


class NeuMFBranch(LogLoss):
    """GMF or the MLP. Each has separate embeddings."""

    def __init__(self, split: Split, settings: Settings, device: str, size: int) -> None:
        super().__init__(split, settings, device)
        self.users, self.items = create_embedding(split.user_count, size), create_embedding(split.item_count, size)

    def encode_users(self, block: slice) -> Tensor:
        return self.users[block]

    def compute_penalty(self, users: Tensor, items: Tensor) -> Tensor:
        return compute_l2_penalty(self.users, users) + compute_l2_penalty(self.items, items)


class GMF(NeuMFBranch):
    """hᵀ (p_u ⊙ q_i)"""

    def __init__(self, split: Split, settings: Settings, device: str, factors: int) -> None:
        super().__init__(split, settings, device, factors)
        self.output = nn.Linear(factors, 1)
        nn.init.ones_(self.output.weight)  # plain matrix factorisation

    def score_items(self, users: Tensor, items: Tensor) -> Tensor:
        return compute_dot_products(users * self.output.weight, gather_rows(self.items, items)) + self.output.bias


class MLP(NeuMFBranch):
    """The paper's tower on [p_u, q_i], of 4, 2 and 1 times the predictive factors."""

    def __init__(self, split: Split, settings: Settings, device: str, factors: int) -> None:
        super().__init__(split, settings, device, 2 * factors)
        self.first = nn.Linear(4 * factors, 2 * factors)
        self.rest = nn.Sequential(nn.ReLU(True), nn.Linear(2 * factors, factors), nn.ReLU(), nn.Linear(factors, 1))

    def score_items(self, users: Tensor, items: Tensor) -> Tensor:
        for_users, for_items = self.first.weight.chunk(2, dim=1)
        hidden = linear(users, for_users, self.first.bias)[:, None] + linear(gather_rows(self.items, items), for_items)
        logits: Tensor = self.rest(hidden)
        return logits[..., 0]


class NeuMF(LogLoss):
    """The output weights are h = [α h_GMF, (1 − α) h_MLP] with α = 0.5, which is the mean of the halves' logits."""

    def __init__(self, split: Split, settings: Settings, device: str) -> None:
        super().__init__(split, settings, device)
        self.factors = int(settings["factors"])
        self.gmf, self.mlp = GMF(split, settings, device, self.factors), MLP(split, settings, device, self.factors)

    def encode_users(self, block: slice) -> Tensor:
        return torch.cat([self.gmf.encode_users(block), self.mlp.encode_users(block)], dim=1)

    def score_items(self, users: Tensor, items: Tensor) -> Tensor:
        for_gmf, for_mlp = users.tensor_split([self.factors], dim=1)
        return (self.gmf.score_items(for_gmf, items) + self.mlp.score_items(for_mlp, items)) / 2

    def compute_penalty(self, users: Tensor, items: Tensor) -> Tensor:
        return self.gmf.compute_penalty(users, items) + self.mlp.compute_penalty(users, items)

    def fit(self, validation: Validator) -> float:
        self.gmf.fit(validation)
        self.mlp.fit(validation)
        return train_baseline(self, validation, torch.optim.SGD(self.parameters(), JOINT_RATE))
