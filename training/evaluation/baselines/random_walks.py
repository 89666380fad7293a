"""CUNE's semantic friends: walks among users who rate alike, a skip-gram embedding, and the nearest by cosine."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize

from kithrec.training.evaluation.baselines.adjacency import AdjacencyLists, sample_below
from kithrec.training.evaluation.baselines.loop import gather_rows
from kithrec.training.evaluation.ranks import USER_BATCH_SIZE
from kithrec.training.evaluation.split import Split, build_indicator_matrix

WALKS, LENGTH, WINDOW, SIZE, FRIENDS = 20, 10, 5, 20, 50  # T, L, the window, the embedding's size and K
NEGATIVE_COUNT = 5  # skip-gram's negatives for each pair
PASSES, STEP_COUNT, RATE = 3, 60, 0.05


def find_semantic_friends(split: Split, device: str) -> sparse.csr_array:
    walks = sample_walks(split, device)
    walkers = walks[: len(walks) // WALKS, 0]
    if len(walkers) < 2:
        return sparse.csr_array((split.user_count, split.user_count), dtype=np.float32)
    points = normalize(fit_skip_gram(walks, split.user_count)[walkers])
    count = min(FRIENDS, len(walkers) - 1)
    nearest = torch.cat(
        [(part @ points.T).topk(count + 1).indices[:, 1:] for part in torch.split(points, USER_BATCH_SIZE)]
    )
    users, friends = walkers.repeat_interleave(count), walkers[nearest.flatten()]
    return build_indicator_matrix(
        users.numpy(force=True), friends.numpy(force=True), (split.user_count, split.user_count)
    )


def sample_walks(split: Split, device: str) -> Tensor:
    """Walks [n, LENGTH] that step to another user in proportion to the items that both rated.

    That network is nearly dense, so a step goes through an item instead, drawn by its number of other raters.
    """
    rated, raters = AdjacencyLists(split.training, device), AdjacencyLists(split.training.T.tocsr(), device)
    others = raters.sizes - 1
    before = torch.nn.functional.pad(others[rated.members].cumsum(0), (1, 0))
    first, choices = before[rated.starts[:-1]], before[rated.starts].diff()
    steps = [choices.nonzero()[:, 0].repeat(WALKS)]
    while len(steps) < LENGTH:
        current_users = steps[-1]
        items = rated.members[
            torch.searchsorted(before, first[current_users] + sample_below(choices[current_users]), right=True) - 1
        ]
        drawn = raters.members[raters.starts[items] + sample_below(others[items])]
        steps.append(drawn.where(drawn != current_users, raters.members[raters.starts[items] + others[items]]))
    return torch.stack(steps, dim=1)


def fit_skip_gram(walks: Tensor, users: int) -> Tensor:
    """Embed users [users, SIZE] by negative sampling. Another walk of the batch serves as each walk's noise."""
    centres, contexts = (torch.randn(users, SIZE, device=walks.device).mul(0.1).requires_grad_() for _ in range(2))
    optimiser = torch.optim.Adam([centres, contexts], RATE, fused=True)
    positions = torch.arange(LENGTH, device=walks.device)
    distances = (positions[:, None] - positions).abs()
    window = (distances > 0) & (distances <= WINDOW)
    for _ in range(PASSES):
        for batch in walks[torch.randperm(len(walks), device=walks.device)].chunk(STEP_COUNT):
            centre, context = gather_rows(centres, batch), gather_rows(contexts, batch).mT
            likelihood = logsigmoid(centre @ context) + NEGATIVE_COUNT * logsigmoid(-centre @ context.roll(1, dims=0))
            optimiser.zero_grad()
            torch.autograd.backward(-(likelihood * window).mean())
            optimiser.step()
    return centres.detach()
