"""Spectral initialisation of the embeddings. Training refines this subspace, and rarely finds a better one."""

import numpy as np
import scipy.sparse

from kithrec.community.arrays import Floats, split_range
from kithrec.training.network.graph import Graph

POWER_ITERATIONS = 3  # more give a closer approximation of the singular vectors
OVERSAMPLING = 1.5  # basis vectors computed per component that is kept
# Exponents of the degree normalisation. Lower values favour popular nodes, higher values the long tail.
USER_POWER, TARGET_POWER = 0.45, 0.25
TRUST_WEIGHT = 0.4  # of a trust edge in either direction, relative to a like
COLUMN_CHUNK_SIZE, ROW_CHUNK_SIZE = 32, 1 << 14  # bound the temporary arrays, which would set the peak memory


def compute_spectral_embeddings(graph: Graph, dimensions: int, rng: np.random.Generator) -> Floats:
    """Return a randomised truncated SVD of the like and trust matrix, with rows of about unit norm: [nodes, d]"""
    trust = graph.trusted.matrix
    adjacency = (graph.liked.matrix + TRUST_WEIGHT * trust.maximum(trust.T)).tocsr()[: graph.user_count]
    user_degrees, target_degrees = (np.maximum(adjacency.sum(axis), 1) for axis in (1, 0))
    adjacency = (
        scipy.sparse.diags_array(user_degrees**-USER_POWER)
        @ adjacency
        @ scipy.sparse.diags_array(target_degrees**-TARGET_POWER)
    )
    adjacency = adjacency.astype(np.float32)
    basis = rng.standard_normal((graph.user_count, int(OVERSAMPLING * dimensions)), np.float32)
    for _ in range(POWER_ITERATIONS):
        for chunk in split_range(basis.shape[1], COLUMN_CHUNK_SIZE):
            basis[:, chunk] = adjacency @ (adjacency.T @ basis[:, chunk])
        _orthonormalise(basis)
    eigenvalues, eigenvectors = np.linalg.eigh(
        np.hstack(
            [
                basis.T @ (adjacency @ (adjacency.T @ basis[:, chunk]))
                for chunk in split_range(basis.shape[1], COLUMN_CHUNK_SIZE)
            ]
        )
    )
    components = np.flatnonzero(eigenvalues > 1e-4 * eigenvalues[-1])[-dimensions:]
    embeddings = np.zeros((adjacency.shape[1], dimensions), np.float32)
    for chunk in split_range(graph.user_count, ROW_CHUNK_SIZE):
        embeddings[chunk, : len(components)] = basis[chunk] @ eigenvectors[:, components]
    del basis
    item_adjacency = adjacency[:, graph.user_count :].T
    for chunk in split_range(len(components), COLUMN_CHUNK_SIZE):
        embeddings[graph.user_count :, chunk] = (
            item_adjacency @ embeddings[: graph.user_count, chunk] / np.sqrt(eigenvalues[components[chunk]])
        )
    for segment in embeddings[: graph.user_count], embeddings[graph.user_count : graph.unseen_user_node]:
        # a node that is poorly represented keeps a smaller norm
        lengths = np.einsum("nd,nd->n", segment, segment) ** 0.25
        segment /= np.maximum(lengths * lengths.sum() / max(len(segment), 1), 1e-6)[:, None]
    return embeddings


def _orthonormalise(vectors: Floats) -> None:
    """Orthonormalise the columns in place; QR would need two copies. Linearly dependent columns become zero."""
    blocks = [vectors[chunk] for chunk in split_range(len(vectors), ROW_CHUNK_SIZE)]
    doubles = (block.astype(np.float64) for block in blocks)  # the eigenvalues' range exceeds float32 precision
    eigenvalues, eigenvectors = np.linalg.eigh(sum(block.T @ block for block in doubles))
    eigenvectors /= np.sqrt(np.where(eigenvalues > 1e-10 * eigenvalues[-1], eigenvalues, np.inf))
    for block in blocks:
        block[:] = block @ eigenvectors.astype(np.float32)
