import numpy as np
import scipy.sparse as sp

from kithrec.ranking.artifacts.neighbours import KIND_COUNT, REGRESSION
from kithrec.training import neighbours


def fit_regression(likes):
    rows = sp.csr_matrix(likes)
    learned = neighbours.train_neighbours(rows.indptr.astype(np.int64), rows.indices, likes.shape[1], seed=0)
    table = sp.csr_matrix((learned.weights["weight"], learned.weights["item"], learned.starts))
    return table[REGRESSION::KIND_COUNT].toarray()


def fit_dense_ease(likes):
    inverse = np.linalg.inv(likes.T @ likes + neighbours.RIDGE * np.eye(likes.shape[1]))
    return np.eye(len(inverse)) - inverse / np.diag(inverse)


def generate_clustered_likes(users):
    rng = np.random.default_rng(0)
    probabilities = np.where(rng.integers(3, size=(users, 1)) == np.arange(12) % 3, 0.7, 0.15)
    return 1.0 * (rng.random((users, 12)) < probabilities)


def test_a_small_catalogue_gets_the_weights_of_dense_ease():
    likes = generate_clustered_likes(300)
    assert np.allclose(fit_regression(likes), fit_dense_ease(likes), atol=3e-3)


def test_sampling_the_raters_of_popular_items_keeps_the_weights_close():
    likes = generate_clustered_likes(10 * neighbours.MAX_RATER_COUNT)
    assert np.corrcoef(fit_regression(likes).ravel(), fit_dense_ease(likes).ravel())[0, 1] > 0.9
