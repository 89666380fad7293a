"""Validation of the distance alone on held-out likes, and selection of the popularity prior."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from kithrec.community.arrays import Longs
from kithrec.model.network import NodeEncoding
from kithrec.training.metrics import CUTOFF, compute_gains
from kithrec.training.network.contract import ValidationLikes
from kithrec.training.network.full_graph import FullGraphModel, encode_in_chunks, split_chunks
from kithrec.training.network.popularity import PopularityPenalty, PopularityPrior

MAX_VALIDATION_LIKES = 6000  # more reduce the variance of the selection, and each costs a pass over the head items
MIN_HEAD_SIZE, HEAD_FRACTION = 16_000, 0.2  # only the most liked items are ranked, since others rarely reach a list
# (penalty multiplier, candidate count): popular items, then the nearest others
CANDIDATE_COUNTS = ((2.0, 50), (0.6, 80))
SAMPLED_LIKES, SAMPLED_ITEMS = 1500, 199  # for objectives whose points alone retrieve poor candidates

# The priors' popularity weights, as multiples of the temperature. The first is the default without validation data.
TEMPERATURE_MULTIPLES, RECENCIES = (0.85, 1.0, 0.7, 1.25, 0.55, 1.6, 0.4, 2.2, 3.0), (0.5, 0.0, 1.0)
MIN_TEMPERATURE, MAX_TEMPERATURE = 0.27, 0.8


@dataclass(frozen=True)
class ValidationScore:
    ndcg: float  # at 10
    full_ndcg: float  # without a cutoff; it has lower variance, so model selection uses it
    prior: PopularityPrior


def list_priors(temperature: float) -> list[PopularityPrior]:
    return [
        PopularityPrior(temperature * multiple, recency) for recency in RECENCIES for multiple in TEMPERATURE_MULTIPLES
    ]


def update_temperature(temperature: float, prior: PopularityPrior) -> float:
    """Return the geometric mean of `temperature` and the prior's popularity weight, clipped.

    In training, the popularity weight equals the temperature. If validation selects a much higher weight, the softmax
    is too sharp.
    """
    return min(max(math.sqrt(temperature * prior.popularity), MIN_TEMPERATURE), MAX_TEMPERATURE)


@torch.no_grad()
def evaluate_priors(
    model: FullGraphModel, validation: ValidationLikes, popularity: PopularityPenalty, priors: list[PopularityPrior]
) -> ValidationScore:
    """Return the score of the best of `priors`. Each held-out like is one query, and ties rank it last."""
    graph = model.graph
    hyperparameters = model.network.hyperparameters
    device = model.network.popularity_penalties.device
    rng, is_softmax = np.random.default_rng(0), hyperparameters.objective == "softmax"
    sample = rng.permutation(len(validation[0]))[: MAX_VALIDATION_LIKES if is_softmax else SAMPLED_LIKES]
    user_indices, liked = (column[sample].astype(np.int64) for column in validation)
    head_size = max(MIN_HEAD_SIZE, int(HEAD_FRACTION * graph.item_count)) if is_softmax else graph.item_count
    head_items = np.argsort(-graph.raters.lengths[graph.user_count : graph.unseen_user_node], kind="stable")[:head_size]
    head_indices = np.full(graph.item_count + 1, -1)
    head_indices[head_items] = np.arange(len(head_items))
    liked = head_indices[np.clip(liked, -1, graph.item_count)]
    user_indices, relevant = user_indices[liked >= 0], torch.as_tensor(liked[liked >= 0], device=device)

    penalties = [
        torch.as_tensor(popularity.compute_penalties(prior)[head_items + graph.user_count], device=device)
        for prior in priors
    ]
    users, items = encode_in_chunks(model.encode_users, user_indices), encode_in_chunks(model.encode_items, head_items)
    if is_softmax:
        penalty = torch.as_tensor(
            popularity.compute_penalties(PopularityPrior(hyperparameters.temperature))[head_items + graph.user_count],
            device=device,
        )
        candidates = _retrieve_candidates(
            model, user_indices, users, replace(items, popularity_penalty=penalty), head_indices
        )
    else:
        sampled = torch.as_tensor(rng.integers(len(head_items), size=(len(user_indices), SAMPLED_ITEMS)), device=device)
        candidates = torch.cat([relevant[:, None], sampled], 1)
    is_retrieved = (candidates == relevant[:, None]).any(1)
    candidates, relevant = candidates[is_retrieved], relevant[is_retrieved, None]
    base_distances = model.compute_pair_distances(
        users[is_retrieved], replace(items, popularity_penalty=0 * items.popularity_penalty), candidates
    )
    is_relevant = candidates == relevant

    def score_prior(prior: PopularityPrior, penalty: Tensor) -> ValidationScore:
        distances = (base_distances + penalty[candidates]).masked_fill(candidates < 0, torch.inf)
        ranks = (~(distances > distances.gather(1, is_relevant.byte().argmax(1, keepdim=True))) & ~is_relevant).sum(1)
        ndcg, full_ndcg = (compute_gains(ranks.numpy(force=True), cutoff).sum() for cutoff in (CUTOFF, math.inf))
        return ValidationScore(float(ndcg) / len(sample), float(full_ndcg) / len(sample), prior)

    return max(map(score_prior, priors, penalties, strict=True), key=lambda score: score.full_ndcg)


def _retrieve_candidates(
    model: FullGraphModel, user_indices: Longs, users: NodeEncoding, items: NodeEncoding, head_indices: Longs
) -> Tensor:
    """Return each user's nearest non-liked items by the distance without r: [users, n], padded with -1."""
    graph, candidates = model.graph, []
    for chunk in split_chunks(np.arange(len(user_indices)), max((1 << 22) // len(items.point), 64)):
        distances = (-2 * users.point[chunk]) @ items.point.T
        lengths = graph.liked.lengths[user_indices[chunk]]
        owners, _, liked = graph.liked.read_windows(user_indices[chunk], lengths, lengths)
        seen = head_indices[liked - graph.user_count]
        distances[owners[seen >= 0], seen[seen >= 0]] = torch.inf
        parts = []
        for multiple, count in CANDIDATE_COUNTS:
            nearest = (distances + multiple * items.popularity_penalty).topk(
                min(count, len(items.point)), largest=False, sorted=False
            )
            distances.scatter_(1, nearest.indices, torch.inf)
            parts.append(nearest.indices.masked_fill(nearest.values.isinf(), -1))
        candidates.append(torch.cat(parts, 1))
    return torch.cat(candidates)
