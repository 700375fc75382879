"""The leading singular vectors of a sparse matrix, in the layout that `dots_at` reads."""

from functools import partial

import numpy as np

from skcf._data.products import strips, transposed
from skcf._data.sparse import lengths, slice_rows
from skcf._kernels import products as kernels
from skcf._kernels.rows import Rows
from skcf._kernels.simd import aligned_zeros, padded
from skcf._utils.parallel import Run, results_of, sweep_chunks

_N_ROUNDS = 3
_BLOCK = 256
_BLOCKS_PER_TASK = 16
_SECONDS_PER_COORDINATE = 2e-10


def singular_vectors(by_row: Rows, n_columns: int, rank: int, run: Run) -> np.ndarray:
    """A row for each column, by subspace iteration.

    The stronger half of the directions start each row, and the others start its second half.
    """
    by_column, width = transposed(by_row, n_columns), strips(rank)
    vectors = aligned_zeros(padded(n_columns), width)  # `multiply` takes several rows at a time.
    images = aligned_zeros(len(lengths(by_row)), width)
    vectors[:n_columns, :rank] = (
        np.random.default_rng(0).random((n_columns, rank), np.float32) - 0.5
    )
    for _ in range(_N_ROUNDS):
        for rows, source, out in (by_row, vectors, images), (by_column, images, vectors):
            chunks = sweep_chunks((lengths(rows) + 1) * width * _SECONDS_PER_COORDINATE)
            run(partial(kernels.sum_vectors, slice_rows(rows, c), source, out[c]) for c in chunks)
        _orthonormalize(vectors, rank, run)
    return vectors[:n_columns]


def _orthonormalize(vectors: np.ndarray, rank: int, run: Run) -> None:
    blocks = [vectors[start : start + _BLOCK] for start in range(0, len(vectors), _BLOCK)]
    groups = [blocks[at : at + _BLOCKS_PER_TASK] for at in range(0, len(blocks), _BLOCKS_PER_TASK)]
    width = vectors.shape[1]

    def gram(group: list[np.ndarray]) -> np.ndarray:
        return np.array([_product(block.T, block) for block in group]).sum(axis=0, dtype=np.float64)

    def rotate(group: list[np.ndarray]) -> None:
        for block in group:
            block[:] = _product(block, rotation)

    grams = results_of([partial(gram, group) for group in groups], run)
    strengths, directions = np.linalg.eigh(np.sum(grams, axis=0))
    strongest = np.flatnonzero(strengths > 1e-6 * strengths[-1])[::-1][:rank]
    places, half = np.arange(len(strongest)), (rank + 1) // 2
    places[half:] += width // 2 - half
    rotation = aligned_zeros(width, width)
    rotation[:, places] = directions[:, strongest] / np.sqrt(strengths[strongest])
    run(partial(rotate, group) for group in groups)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    out = aligned_zeros(len(left), right.shape[1])
    kernels.multiply(left, right, out)
    return out
