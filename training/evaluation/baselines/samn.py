"""SAMN (Chen, Zhang, Liu and Ma, WSDM 2019): attention over each friend's aspects, then over the friends."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from kithrec.training.evaluation.baselines.adjacency import AdjacencyLists
from kithrec.training.evaluation.baselines.bpr import BPR
from kithrec.training.evaluation.baselines.loop import Settings, create_embedding, gather_rows
from kithrec.training.evaluation.split import Split

MEMORY_SLICES, ATTENTION_SIZE = 8, 16


class SAMN(BPR):
    def __init__(self, split: Split, settings: Settings, device: str) -> None:
        super().__init__(split, settings, device)
        size = int(settings["size"])
        self.trusted = AdjacencyLists(split.trust, device)
        self.keys = create_embedding(size, MEMORY_SLICES, std=0.1)
        self.memory = nn.Parameter(torch.ones(MEMORY_SLICES, size))
        self.attention = nn.Sequential(
            nn.Linear(size, ATTENTION_SIZE), nn.ReLU(), nn.Linear(ATTENTION_SIZE, 1, bias=False)
        )

    def encode_users(self, block: slice) -> Tensor:
        """U_u = u + Σ_l β_l f_l, where f_l is friend l's vector filtered by the memory slices that the pair selects."""
        users, (owners, trustees) = self.users[block], self.trusted.get_pairs(block)
        friends = gather_rows(self.users, trustees)
        joint = gather_rows(normalize(users), owners) * normalize(friends)
        filtered = ((joint @ self.keys).softmax(-1) @ self.memory) * friends
        logits = self.attention(filtered)[:, 0]
        max_logits = logits.new_zeros(len(users)).scatter_reduce(0, owners, logits.detach(), "amax", include_self=False)
        weights = (logits - max_logits[owners]).exp()
        weights = weights / gather_rows(weights.new_zeros(len(users)).index_add(0, owners, weights), owners)
        return users.index_add(0, owners, weights[:, None] * filtered)
