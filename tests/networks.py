"""Small graphs and networks for the tests of the model and its training."""

from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from multiprocessing import get_context

import numpy as np

from kithrec.training.network.contract import Interactions


def to_indices(values):
    return np.array(values, np.int32)


def create_interactions(items, likes, trust=None):
    """`likes` and `trust` hold a list of indices per user."""

    def to_csr(lists):
        return np.cumsum([0, *map(len, lists)]), to_indices(list(chain(*lists)))

    return Interactions(len(likes), items, *to_csr(likes), *to_csr(trust or [[] for _ in likes]))


def get_user_lists(data, user):
    return (
        data.liked_items[data.like_starts[user] : data.like_starts[user + 1]],
        data.trusted_users[data.trust_starts[user] : data.trust_starts[user + 1]],
    )


CLUSTER_COUNT = 6


def generate_clustered_interactions(users=240, items=120, likes=8, seed=0):
    """Users like and trust only within their cluster, index % CLUSTER_COUNT. One like per user is held out."""
    rng = np.random.default_rng(seed)
    liked = [
        rng.permutation(np.arange(user % CLUSTER_COUNT, items, CLUSTER_COUNT))[: likes + 1] for user in range(users)
    ]
    peers = [np.setdiff1d(np.arange(user % CLUSTER_COUNT, users, CLUSTER_COUNT), user) for user in range(users)]
    data = create_interactions(items, [row[:-1] for row in liked], [rng.permutation(row)[:4] for row in peers])
    return data, (to_indices(range(users)), to_indices([row[-1] for row in liked]))


def compute_cluster_precision(distances, users, data):
    """Return the fraction of each user's 5 nearest non-liked items in their cluster.

    Chance is under 1 / CLUSTER_COUNT.
    """
    distances = np.asarray(distances).copy()
    for row, user in zip(distances, users, strict=True):
        row[get_user_lists(data, user)[0]] = np.inf
    return np.mean(distances.argsort(1)[:, :5] % CLUSTER_COUNT == np.array(users)[:, None] % CLUSTER_COUNT)


def call_without_torch(function, *arguments):
    """Call in a new process, because a FAISS search can crash one that has loaded torch."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
