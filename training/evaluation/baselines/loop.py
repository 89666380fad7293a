"""The baselines' base class and their shared training loop."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from kithrec.community.arrays import split_range
from kithrec.training.evaluation.baselines.adjacency import AdjacencyLists
from kithrec.training.evaluation.ranks import Validator
from kithrec.training.evaluation.split import Split

STEP_COUNT = 12  # batches per epoch; Adam's step updates every row, so few large batches are fastest
NEGATIVES = 3  # per rating in a pairwise loss; more reduce gradient variance and cost time
EPOCHS_PER_ROUND = 3  # epochs between validations
MAX_ROUNDS = 60
PATIENCE = 8  # rounds without improvement before a decrease stops training; most models plateau at popularity first
PAIRS_PER_CHUNK = {"cpu": 2**15, "cuda": 2**21}  # sized for the CPU cache, and for few GPU kernel launches

Settings = Mapping[str, float]


class Batch(NamedTuple):
    """All training ratings of a contiguous block of users, so that each user is encoded once."""

    block: slice
    owners: Tensor  # [B], counted from the block's start
    items: Tensor  # [B]

    @property
    def users(self) -> Tensor:
        return self.owners + int(self.block.start)


class Baseline(nn.Module, ABC):
    def __init__(self, split: Split, settings: Settings, device: str) -> None:
        super().__init__()
        self.settings, self.device, self.rated = settings, device, AdjacencyLists(split.training, device)

    @abstractmethod
    def encode_users(self, block: slice) -> Tensor:
        """The users' vectors [users, d]."""

    @abstractmethod
    def score_items(self, users: Tensor, items: Tensor) -> Tensor:
        """Score users' vectors [B, d] against item rows, shared [n] or their own [B, n]. Higher is better: [B, n]."""

    @abstractmethod
    def compute_loss(self, batch: Batch) -> Tensor: ...

    def project_parameters(self) -> None:
        """Project the parameters onto their constraint set after a step."""

    def fit(self, validation: Validator) -> float:
        return train_baseline(self, validation, torch.optim.Adam(self.parameters(), self.settings["rate"], fused=True))

    def score(self, block: slice, items: Tensor) -> Tensor:
        return self.score_in_chunks(self.encode_users(block), items)

    def score_in_chunks(self, users: Tensor, items: Tensor) -> Tensor:
        parts = torch.split(items, PAIRS_PER_CHUNK[self.device] // len(users), dim=-1)
        return torch.cat([self.score_items(users, part) for part in parts], dim=1)

    def append_negatives(self, batch: Batch, count: int) -> Tensor:
        """Each rated item, then `count` that its user did not rate: [B, 1 + count]."""
        return torch.cat([batch.items[:, None], self.rated.sample_non_members(batch.users, count)], dim=1)


def train_baseline(model: Baseline, validation: Validator, optimiser: torch.optim.Optimizer) -> float:
    """Train with early stopping, restore the best weights, and return their validation NDCG@10."""
    users = model.rated.row_count
    batches = [Batch(block, *model.rated.get_pairs(block)) for block in split_range(users, -(-users // STEP_COUNT))]
    batches = [batch for batch in batches if len(batch.items)]
    best, best_round, best_state = validation(model.score), 0, deepcopy(model.state_dict())
    ndcg = best
    for round_ in range(1, MAX_ROUNDS + 1):
        for index in torch.cat([torch.randperm(len(batches)) for _ in range(EPOCHS_PER_ROUND)]).tolist():
            optimiser.zero_grad()
            torch.autograd.backward(model.compute_loss(batches[index]))
            optimiser.step()
            with torch.no_grad():
                model.project_parameters()
        previous_ndcg, ndcg = ndcg, validation(model.score)
        if ndcg > best:
            best, best_round, best_state = ndcg, round_, deepcopy(model.state_dict())
        elif round_ - best_round >= PATIENCE and ndcg <= previous_ndcg:
            break
    model.load_state_dict(best_state)
    return best


def create_embedding(rows: int, size: float, std: float = 0.01) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, int(size)) * std)


def gather_rows(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, with a backward pass that adds in place and does not sort."""
    return values.index_select(0, rows.flatten()).view(*rows.shape, *values.shape[1:])


def compute_dot_products(users: Tensor, items: Tensor) -> Tensor:
    """[B, d] with [n, d] or [B, n, d] gives [B, n]."""
    return users @ items.T if items.dim() == 2 else (users[:, None] * items).sum(-1)


def compute_l2_penalty(values: Tensor, rows: Tensor) -> Tensor:
    """The L2 penalty on the rows that a batch touches, for each of its ratings."""
    return gather_rows(values.square().sum(-1), rows).sum() / len(rows)
