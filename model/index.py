"""The FAISS prefilters: approximate Euclidean search among items, among trustees, and among items' plain points.

The nearest x to p has the greatest p·x − ‖x‖²/2. FAISS is asked for that inner product, because one look-up table
then serves every cell that a search visits.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from kithrec.community.arrays import Floats, Indices, split_range
from kithrec.model.bundle import load_arrays, save_arrays

MAX_FLAT_SIZE = 1000  # up to this many points, an exact scan is as quick as a quantised one
SAMPLES_PER_CELL = 30  # k-means training points per cell
POPULARITY_SCALE = 3.0  # weights popularity more in k-means, so that a search skips the long tail
PROBES_PER_RESULT, MIN_PROBE_COUNT = 0.4, 12  # cells per search; more raise recall, at 0.3 µs each
CHUNK_SIZE = 1 << 16  # points per chunk, which bounds the temporary arrays
RESERVOIR_IMPLEMENTATION = 11  # the fast-scan implementation that suits one query with many results


@contextmanager
def _use_one_thread() -> Iterator[None]:
    """BLAS rounds differently for each thread count, which can move a point to another k-means cell."""
    thread_count = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(thread_count)


@_use_one_thread()
def build_indexes(directory: Path) -> None:
    """Index q − b with its popularity penalty, so that a search from p_u + a(u) accounts for r ≈ a(u) + b."""
    arrays = load_arrays(directory)
    last_layer, users = arrays["last_layer"], arrays["typical_halves"]
    d = last_layer.shape[1]
    for name in "items", "trustees":
        targets = arrays[name]
        mean = targets.sum(0) / np.float32(max(len(targets), 1))
        # b(i) linearises the MLP in the target's input, weighting each hidden unit by its activation rate over users.
        activation_rates = (users + mean[d:-1] > 0).sum(0, np.float32) / max(len(users), 1)
        vectors = _pad_for_norm(targets[:, :d])
        for chunk in split_range(len(targets), CHUNK_SIZE):
            hidden = (targets[chunk, d:-1] - mean[d:-1]) * activation_rates
            vectors[chunk, :d] -= np.einsum("nh,hd->nd", hidden, last_layer[:-1])  # `@` would use NumPy's BLAS threads
        _write_index(vectors, targets[:, -1], directory / f"{name}.faiss")
        save_arrays(directory, {f"{name}_mean": mean})
    vectors = _pad_for_norm(arrays["items"][:, :d])
    _write_index(vectors, np.zeros(len(vectors), np.float32), directory / "similar.faiss")


def _pad_for_norm(points: Floats) -> Floats:
    """Codes cover two coordinates each, and the last pair holds the norm alone."""
    return np.pad(points, ((0, 0), (0, 2)))


def _write_index(vectors: Floats, popularity_penalties: Floats, path: Path) -> None:
    vectors[:, -1] = -(np.einsum("nd,nd->n", vectors, vectors) + popularity_penalties) / 2
    path.write_bytes(_build_quantised_index(vectors) if len(vectors) > MAX_FLAT_SIZE else _build_flat_index(vectors))


def _build_quantised_index(vectors: Floats) -> bytes:
    """Build an IVF index of 4-bit product codes, trained mostly on popular points, which most searches return."""
    (count, width), cell_count = vectors.shape, math.isqrt(len(vectors))
    draws = vectors[:, -1] / (vectors[:, -1].std() + 1e-3) + np.random.default_rng(0).gumbel(size=count)
    sample = np.argsort(-draws)[: SAMPLES_PER_CELL * cell_count]
    scales = np.append(np.ones(width - 1), POPULARITY_SCALE).astype(np.float32)
    kmeans = faiss.Kmeans(width, cell_count, niter=8, min_points_per_centroid=1)
    kmeans.train(vectors[sample] * scales)
    assert kmeans.centroids is not None
    assignments = np.concatenate(
        [kmeans.assign(vectors[chunk] * scales)[1] for chunk in split_range(count, CHUNK_SIZE)]
    )
    centroids = kmeans.centroids / scales

    coarse = faiss.IndexFlatIP(width)
    coarse.add(centroids)
    index = faiss.IndexIVFPQ(coarse, width, cell_count, width // 2, 4, faiss.METRIC_INNER_PRODUCT)
    index.pq.cp.niter, index.pq.cp.min_points_per_centroid = 10, 1
    index.pq.train(vectors[sample] - centroids[assignments[sample]])
    index.is_trained = True
    index.add_core(count, faiss.swig_ptr(vectors), None, faiss.swig_ptr(assignments))
    packed = faiss.IndexIVFPQFastScan(index)
    packed.implem = RESERVOIR_IMPLEMENTATION
    return _serialise_index(packed)


def _build_flat_index(vectors: Floats) -> bytes:
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return _serialise_index(index)


def _serialise_index(index: faiss.Index) -> bytes:
    return faiss.serialize_index(index).tobytes()


class Index:
    """Write a point into `query`, then call `search`.

    Buffers are reused, since FAISS's wrapper costs as much as a scan.
    """

    def __init__(self, path: Path) -> None:
        self._index: Any = faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
        self._size: int = self._index.ntotal
        self._cell_count: int = faiss.extract_index_ivf(self._index).nlist if self._size > MAX_FLAT_SIZE else 0
        self._probe_count = 0
        self.query = np.zeros(self._index.d, np.float32)
        self.query[-1] = 1
        self._scores, self._indices = np.empty(self._size + 1, np.float32), np.empty(self._size + 1, np.int64)
        self._pointers = faiss.swig_ptr(self.query), faiss.swig_ptr(self._scores), faiss.swig_ptr(self._indices)

    def search(self, count: int) -> Indices:
        """Return the indices of the `count` points nearest to `query`, approximately in order."""
        count = min(int(count), self._size)
        if count <= 0:
            return np.empty(0, np.int32)
        query, scores, indices = self._pointers
        cell_count = max(int(count * PROBES_PER_RESULT), MIN_PROBE_COUNT)
        while True:
            # an nprobe above the cell count corrupts FAISS's lookup table
            cell_count = min(cell_count, self._cell_count)
            if cell_count != self._probe_count:
                self._index.nprobe = self._probe_count = cell_count
            self._index.search_c(1, query, count, scores, indices)
            if self._indices[count - 1] >= 0:
                return self._indices[:count].astype(np.int32)
            if cell_count == self._cell_count:
                return self._indices[:count][self._indices[:count] >= 0].astype(np.int32)
            cell_count *= 4
