"""The loss of one domain: L_I over items, or L_S over trustees. Training minimises L = L_I + γ L_S."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from kithrec.community.arrays import Floats, Longs
from kithrec.model.neighbourhoods import Neighbourhoods
from kithrec.model.network import Network, NodeEncoding

HARD_NEGATIVE_COUNT = 4  # per positive, in the relation loss of the softmax objective
RELATION_STRIDE = 8  # the relation MLP has few parameters, so its loss subsamples the positives at this stride
MASKED_DISTANCE = 1e4  # large enough that a masked pair contributes no loss


@dataclass(frozen=True)
class Batch:
    """C contexts (a user with a sampled part of their graph), P positives and N negatives.

    The softmax objective shares the negatives between all contexts; the others sample t negatives per context.
    """

    social: bool
    liked: Neighbourhoods  # C
    trusted: Neighbourhoods  # C
    targets: Neighbourhoods  # P + N
    owners: Longs  # [P] context index of each positive
    log_weights: Floats  # [N] logQ correction: minus the log of each negative's sampling probability
    hits: tuple[Longs, Longs]  # accidental hits: (context, negative) indices of negatives in the user's list
    uniform_draws: Floats  # [P] in [0, 1), for sampling hard negatives


def compute_domain_loss(network: Network, batch: Batch) -> Tensor:
    """Return the loss summed over the batch's positives."""
    hyperparameters, device = network.hyperparameters, network.popularity_penalties.device
    users = network.encode_users(batch.liked, batch.trusted, social=batch.social)
    positives, negatives = network.encode_targets(batch.targets, social=batch.social).split(len(batch.owners))
    owners, log_weights, uniform_draws, *hits = (
        torch.as_tensor(array, device=device)
        for array in (batch.owners, batch.log_weights, batch.uniform_draws, *batch.hits)
    )
    if hyperparameters.objective == "softmax":
        positive_scores, negative_scores = compute_logits(
            users, owners, positives, negatives, log_weights, hyperparameters.temperature
        )
        # Bypasses autograd, because the softmax sends no gradient to masked logits.
        negative_scores.data[hits[0], hits[1]] = -MASKED_DISTANCE
        loss = compute_softmax_loss(positive_scores, negative_scores, owners)
        if not hyperparameters.relation:
            return loss
        with torch.no_grad():
            subset = slice(None, None, RELATION_STRIDE)
            hard_negatives = sample_hard_negatives(negative_scores[owners[subset]], uniform_draws[subset])
        return loss + compute_relation_loss(
            network, users[owners[subset]], positives[subset], negatives[hard_negatives]
        )

    positive_scores = network.compute_distance(users[owners], positives)
    negative_scores = network.compute_distance(users[:, None], negatives.split_groups(hyperparameters.negatives))
    negative_scores = negative_scores.index_put((hits[0], hits[1]), negative_scores.new_tensor(MASKED_DISTANCE))[owners]
    if hyperparameters.objective == "log":
        return compute_log_loss(positive_scores, negative_scores)
    neighbourhood_loss = compute_neighbourhood_regulariser(users)[owners] + (
        0 if batch.social else compute_neighbourhood_regulariser(positives)
    )
    margin = hyperparameters.social_margin if batch.social else hyperparameters.item_margin
    return (
        compute_hinge_loss(positive_scores, negative_scores, margin)
        + hyperparameters.distance_weight * compute_distance_regulariser(positive_scores)
        + hyperparameters.neighbourhood_weight * neighbourhood_loss.sum()
    )


def compute_hinge_loss(positive_scores: Tensor, negative_scores: Tensor, margin: float) -> Tensor:
    """Σ [s(u, i) + τ − s(u, j)]₊: distances [P] and [P, t] → []"""
    return (positive_scores[:, None] + margin - negative_scores).relu().sum()


def compute_distance_regulariser(positive_scores: Tensor) -> Tensor:
    """Σ s(u, i): [P] → []"""
    return positive_scores.sum()


def compute_neighbourhood_regulariser(encoding: NodeEncoding) -> Tensor:
    """‖p_u − t_u^N‖², ‖q_i − q_i^N‖² or ‖p_u − s_u^N‖²: [n] → [n]"""
    return (encoding.embedding - encoding.neighbourhood).square().sum(-1)


def compute_log_loss(positive_scores: Tensor, negative_scores: Tensor) -> Tensor:
    """−Σ log sigmoid(−s(u, i)) − Σ log sigmoid(s(u, j)): distances [P] and [P, t] → []"""
    return softplus(positive_scores).sum() + softplus(-negative_scores).sum()


def compute_logits(
    users: NodeEncoding,
    owners: Tensor,
    positives: NodeEncoding,
    negatives: NodeEncoding,
    log_weights: Tensor,
    temperature: float,
) -> tuple[Tensor, Tensor]:
    """−s / T without r, up to a constant, for unit points: users [C], positives [P], negatives [N] → [P], [C, N]"""
    scaled = users.point * (2 / temperature)
    positive_scores = (
        torch.linalg.vecdot(scaled.index_select(0, owners), positives.point)
        - positives.popularity_penalty / temperature
    )
    return positive_scores, torch.addmm(
        log_weights - negatives.popularity_penalty / temperature, scaled, negatives.point.T
    )


def compute_softmax_loss(positive_scores: Tensor, negative_scores: Tensor, owners: Tensor) -> Tensor:
    """−Σ log softmax of each positive among its context's negatives: logits [P] and [C, N], owners [P] → []"""
    return softplus(negative_scores.logsumexp(-1).index_select(0, owners) - positive_scores).sum()


def sample_hard_negatives(negative_scores: Tensor, uniform_draws: Tensor) -> Tensor:
    """Sample from each row's softmax: logits [P, N], uniform_draws [P] → indices [P, HARD_NEGATIVE_COUNT]"""
    quantiles = (
        torch.arange(HARD_NEGATIVE_COUNT, device=negative_scores.device) + uniform_draws[:, None]
    ) / HARD_NEGATIVE_COUNT
    return torch.searchsorted(negative_scores.softmax(-1).cumsum(-1), quantiles).clamp(max=negative_scores.shape[1] - 1)


def compute_relation_loss(
    network: Network, users: NodeEncoding, positives: NodeEncoding, hard_negatives: NodeEncoding
) -> Tensor:
    """Softmax loss on r's contribution to each distance: users, positives [P], hard_negatives [P, k] → []

    The hard negatives were sampled by the distance without r, so that term cancels and r fits only the residual. r is
    divided by `relation_share` here, so the served distance receives that fraction of the fitted correction.
    """

    def compute_logit_offset(user: NodeEncoding, target: NodeEncoding) -> Tensor:
        relation = network.relation(user.relation_input, target.relation_input) / network.hyperparameters.relation_share
        difference = (user.point - target.point).detach()
        distance_offset: Tensor = torch.linalg.vecdot(relation, relation + 2 * difference)
        return -distance_offset / network.hyperparameters.temperature

    return softplus(
        compute_logit_offset(users[:, None], hard_negatives).logsumexp(-1) - compute_logit_offset(users, positives)
    ).sum()
