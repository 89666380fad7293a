"""BPR (Rendle et al., UAI 2009), and two models that add a middle rank of items from the user's friends."""

from abc import abstractmethod

import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import logsigmoid

from kithrec.training.evaluation.baselines.adjacency import AdjacencyLists
from kithrec.training.evaluation.baselines.loop import (
    NEGATIVES,
    Baseline,
    Batch,
    Settings,
    compute_dot_products,
    compute_l2_penalty,
    create_embedding,
    gather_rows,
)
from kithrec.training.evaluation.baselines.random_walks import find_semantic_friends
from kithrec.training.evaluation.split import Split

CUNE_SCALE = 2.0  # s, which divides the score difference between a semantic friend's item and other items


class BPR(Baseline):
    """x_ui = p_u · q_i + b_i, trained on ln σ(x_ui − x_uj) with uniform negatives."""

    def __init__(self, split: Split, settings: Settings, device: str) -> None:
        super().__init__(split, settings, device)
        self.users = create_embedding(split.user_count, settings["size"])
        self.items = create_embedding(split.item_count, settings["size"])
        self.bias = create_embedding(split.item_count, 1, std=0)

    def encode_users(self, block: slice) -> Tensor:
        return self.users[block]

    def score_items(self, users: Tensor, items: Tensor) -> Tensor:
        return compute_dot_products(users, gather_rows(self.items, items)) + gather_rows(self.bias, items)[..., 0]

    def compute_loss(self, batch: Batch) -> Tensor:
        scores, penalty = self.compute_scores_and_penalty(batch, self.append_negatives(batch, NEGATIVES))
        return penalty - logsigmoid(scores[:, :1] - scores[:, 1:]).mean()

    def compute_scores_and_penalty(self, batch: Batch, items: Tensor) -> tuple[Tensor, Tensor]:
        """Each of the last NEGATIVES items forms its own triple, so their penalties are averaged."""
        users, items_and_bias = self.encode_users(batch.block), self.items.square().sum(1) + self.bias[:, 0].square()
        used = gather_rows(items_and_bias, items)
        norms = (
            compute_l2_penalty(users, batch.owners) + used[:, :-NEGATIVES].sum(1).mean() + used[:, -NEGATIVES:].mean()
        )
        return self.score_items(gather_rows(users, batch.owners), items), self.settings["penalty"] * norms


class SocialRanking(BPR):
    """Ranks a user's item i above a friend's item k, and k above any other j. Without a k, the loss is BPR's."""

    def __init__(self, split: Split, settings: Settings, device: str, friends: sparse.csr_array) -> None:
        super().__init__(split, settings, device)
        votes = (friends @ split.training).sorted_indices()
        self.social = AdjacencyLists(votes - votes * split.training, device)
        self.own_or_social = AdjacencyLists(votes + split.training, device)

    @abstractmethod
    def get_scales(self, votes: Tensor) -> tuple[Tensor | float, float]:
        """Return the divisors of x_ui − x_uk and x_uk − x_uj, given the number of friends who rated k."""

    def compute_loss(self, batch: Batch) -> Tensor:
        if not len(self.social.members):
            return super().compute_loss(batch)
        positions = self.social.sample_position(batch.users)
        others = self.own_or_social.sample_non_members(batch.users, NEGATIVES)
        has_social = self.social.sizes[batch.users] > 0
        middle = self.social.members[positions].where(has_social, batch.items)
        scores, penalty = self.compute_scores_and_penalty(batch, torch.column_stack([batch.items, middle, others]))
        own, social, other = scores.tensor_split([1, 2], dim=1)
        upper, lower = self.get_scales(self.social.values[positions, None])
        ranked = logsigmoid((own - social) / upper) + logsigmoid((social - other) / lower)
        return penalty - ranked.where(has_social[:, None], logsigmoid(own - other)).mean()


class SBPR(SocialRanking):
    """Zhao, McAuley and King, CIKM 2014: the more trusted users rated k, the closer it is to the user's own items."""

    def __init__(self, split: Split, settings: Settings, device: str) -> None:
        super().__init__(split, settings, device, split.trust)

    def get_scales(self, votes: Tensor) -> tuple[Tensor | float, float]:
        return 1 + votes, 1.0


class CuneBPR(SocialRanking):
    """Zhang et al., SDM 2017: friends are found by embedding who rates alike. Trust edges play no part."""

    def __init__(self, split: Split, settings: Settings, device: str) -> None:
        super().__init__(split, settings, device, find_semantic_friends(split, device))

    def get_scales(self, votes: Tensor) -> tuple[Tensor | float, float]:
        return 1.0, CUNE_SCALE
