"""RML-DGATs: relational metric learning with dual graph attention networks (Wang, Liu, Wang and Fan, PAKDD 2020)."""

from collections import defaultdict
from dataclasses import dataclass
from threading import get_ident

import torch
from torch import Tensor, nn

from kithrec.community.arrays import Longs
from kithrec.model.attention import GAT
from kithrec.model.neighbourhoods import Neighbourhoods
from kithrec.model.presets import OTHER_DOMAIN, Hyperparameters

LOG_ODDS = 3.0  # score offset of the DGATs ablation, whose inner products are non-negative after σ


@dataclass(frozen=True)
class NodeEncoding:
    """Encoder outputs for a batch of users or items, on the source or the target side of a relation."""

    embedding: Tensor  # [..., d] the row of P or Q
    neighbourhood: Tensor  # [..., d] t_u^N, q_i^N or s_u^N
    point: Tensor  # [..., d] p_u or q_i
    relation_input: Tensor  # [..., H] this side's term in the relation MLP's first layer
    popularity_penalty: Tensor  # [...] added to the distance; 0 for a user and for the most popular target

    def __getitem__(self, selection: Tensor | slice | tuple[slice | None, ...]) -> NodeEncoding:
        return NodeEncoding(*(tensor[selection] for tensor in vars(self).values()))

    def split_groups(self, group_size: int) -> NodeEncoding:
        return NodeEncoding(*(tensor.unflatten(0, (-1, group_size)) for tensor in vars(self).values()))

    def split(self, count: int) -> tuple[NodeEncoding, NodeEncoding]:
        first, rest = zip(*(tensor.split([count, len(tensor) - count]) for tensor in vars(self).values()), strict=True)
        return NodeEncoding(*first), NodeEncoding(*rest)


class Embeddings(nn.Module):
    """P, Q and the unseen user's vector in one table. Gradients are taken for the looked-up rows only."""

    weight: Tensor

    def __init__(self, node_count: int, dimensions: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.empty(node_count, dimensions).normal_(std=0.01))
        self.weight[-1] = 0
        self._lookups: dict[int, list[tuple[Tensor, Tensor]]] = defaultdict(list)  # by thread id

    def forward(self, nodes: Longs) -> Tensor:
        """[n] → [n, d]"""
        indices = torch.as_tensor(nodes, device=self.weight.device)
        vectors = self.weight.index_select(0, indices)
        if torch.is_grad_enabled():
            self._lookups[get_ident()].append((indices, vectors.requires_grad_()))
        return vectors

    def pop_lookups(self) -> list[tuple[Tensor, Tensor]]:
        """Return and clear the nodes [n] and vectors [n, d] of each lookup by the calling thread."""
        return self._lookups.pop(get_ident(), [])

    def clip_to_unit_ball(self, nodes: Tensor) -> None:
        self.weight[nodes] = self.weight[nodes].renorm(2, 0, 1)


class Relation(nn.Module):
    """r = MLP([x, y]), shared by r_I and r_S. The first layer is split into `source` and `target`."""

    def __init__(self, hyperparameters: Hyperparameters) -> None:
        super().__init__()
        self.last_relu = hyperparameters.last_relu
        self.source = nn.Linear(hyperparameters.dimensions, hyperparameters.relation_size)
        self.target = nn.Linear(hyperparameters.dimensions, hyperparameters.relation_size, bias=False)
        self.output = nn.Linear(hyperparameters.relation_size, hyperparameters.dimensions)
        if hyperparameters.residual or not hyperparameters.relation:
            nn.init.zeros_(self.output.weight)
            nn.init.zeros_(self.output.bias)
        self.requires_grad_(hyperparameters.relation)

    def forward(self, source_projection: Tensor, target_projection: Tensor) -> Tensor:
        """[..., H], [..., H] → [..., d]"""
        relation: Tensor = self.output((source_projection + target_projection).relu())
        return relation.relu() if self.last_relu else relation


class Network(nn.Module):
    popularity_penalties: Tensor

    def __init__(self, user_count: int, item_count: int, hyperparameters: Hyperparameters) -> None:
        super().__init__()
        self.user_count, self.item_count, self.hyperparameters = user_count, item_count, hyperparameters
        self.embeddings = Embeddings(user_count + item_count + 1, hyperparameters.dimensions)
        self.register_buffer("popularity_penalties", torch.zeros(user_count + item_count + 1))
        self.user_level = GAT(hyperparameters, hyperparameters.item_attention)
        self.item_level = GAT(hyperparameters, hyperparameters.item_attention)
        self.friend_level = GAT(hyperparameters, hyperparameters.social_attention)
        self.relation = Relation(hyperparameters)

    def encode_users(self, liked: Neighbourhoods, trusted: Neighbourhoods, *, social: bool = False) -> NodeEncoding:
        """t_u^N = GAT_item-level(p_u, C(u)) and s_u^N = GAT_friend-level(p_u, N(u)).

        With `social`, s_u^N is primary.
        """
        embedding, item_aggregate = self._attend(self.item_level, liked)
        _, social_aggregate = self._attend(self.friend_level, trusted)
        primary, secondary = (social_aggregate, item_aggregate) if social else (item_aggregate, social_aggregate)
        point = self._compute_point(embedding, primary + OTHER_DOMAIN * secondary)
        return NodeEncoding(
            embedding,
            primary,
            point,
            self.relation.source(self._detach_if_softmax(primary)),
            point.new_zeros(len(point)),
        )

    def encode_targets(self, neighbourhoods: Neighbourhoods, *, social: bool = False) -> NodeEncoding:
        """q_i^N = GAT_user-level(q_i, N(i)) for items, or s_v^N = GAT_friend-level(p_v, N(v)) for trustees."""
        embedding, neighbourhood = self._attend(self.friend_level if social else self.user_level, neighbourhoods)
        penalty = self.popularity_penalties[
            torch.as_tensor(neighbourhoods.nodes[: len(neighbourhoods)], device=embedding.device)
        ]
        point = self._compute_point(embedding, neighbourhood)
        return NodeEncoding(
            embedding, neighbourhood, point, self.relation.target(self._detach_if_softmax(neighbourhood)), penalty
        )

    def compute_distance(self, user: NodeEncoding, target: NodeEncoding) -> Tensor:
        """s1(u, i) = ‖p_u + r_I − q_i‖², or s2(u, v) = ‖p_u + r_S − p_v‖². Inputs broadcast: [..., d] → [...]"""
        if self.hyperparameters.objective == "log":  # the DGATs ablation scores by inner product
            return LOG_ODDS - (user.neighbourhood * target.neighbourhood).sum(-1)
        difference: Tensor = user.point + self.relation(user.relation_input, target.relation_input) - target.point
        return difference.square().sum(-1) + target.popularity_penalty

    def _attend(self, gat: GAT, neighbourhoods: Neighbourhoods) -> tuple[Tensor, Tensor]:
        centres = self.embeddings(neighbourhoods.nodes[: len(neighbourhoods)])
        return centres, gat(centres, self.embeddings(neighbourhoods.nodes), neighbourhoods)

    def _detach_if_softmax(self, neighbourhood: Tensor) -> Tensor:
        """With the softmax objective, no gradient flows from the relation vector to the points."""
        return neighbourhood.detach() if self.hyperparameters.objective == "softmax" else neighbourhood

    def _compute_point(self, embedding: Tensor, aggregate: Tensor) -> Tensor:
        if not self.hyperparameters.residual:
            return embedding
        point = embedding + aggregate
        return point * torch.rsqrt(torch.linalg.vecdot(point, point) + 1e-12)[:, None]
