"""The truncated SVD, by subspace iteration (Halko, Martinsson and Tropp 2011).

It iterates in float32. A fit holds BLAS to one thread, so the rounding does not follow `n_jobs`.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from skcf._data.sparse import lengths, slice_rows, transposed
from skcf._kernels import products as kernels
from skcf._kernels.rows import Rows
from skcf._kernels.simd import aligned_zeros, padded
from skcf._utils.parallel import Run, results_of, run_in_turn, sweep_chunks

# Both are about ten times the rounding error of float32.
_NEGLIGIBLE = 1e-6  # as a share of the largest eigenvalue
_SHORTEST_ROW = 1e-6  # the length under which a row is only rounding error
_BLOCK = 1024  # rows: few enough to stay in the cache, and to be summed in float32
_SECONDS_PER_COORDINATE = 2e-10  # a rough cost, which only shapes the threads' chunks


def sparse_singular_vectors(
    rows: Rows, n_columns: int, rank: int, n_rounds: int, run: Run
) -> np.ndarray:
    """Up to `rank` leading right singular vectors of float32 rows, as columns, strongest first."""
    columns = transposed(rows, n_columns)
    width = math.ceil(rank / kernels.STRIP) * kernels.STRIP
    images = aligned_zeros(len(lengths(rows)), width)

    def multiply(left: Rows, right: np.ndarray, out: np.ndarray) -> None:
        chunks = sweep_chunks((lengths(left) + 1) * width * _SECONDS_PER_COORDINATE)
        run(partial(kernels.sum_vectors, slice_rows(left, at), right, out[at]) for at in chunks)

    def apply_gram(vectors: np.ndarray) -> None:
        multiply(rows, vectors, out=images)
        multiply(columns, images, out=vectors)

    start = aligned_zeros(n_columns, width)
    start[:, :rank] = np.random.default_rng(0).random((n_columns, rank), np.float32) - 0.5
    return subspace_iteration(apply_gram, start, n_rounds, run)


def dense_svd(matrix: np.ndarray, rank: int, n_rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `rank` leading singular values of a float32 array, and its right vectors, as columns.

    It starts from the array's first `rank` columns, so it finds no more vectors than those span.
    """

    def apply_gram(vectors: np.ndarray) -> None:
        vectors[:] = matrix.T @ (matrix @ vectors)

    start = aligned_zeros(matrix.shape[1], padded(rank))
    start[:, :rank] = np.eye(matrix.shape[1], rank)
    basis = subspace_iteration(apply_gram, start, n_rounds, run_in_turn)
    # The exact SVD within that basis (Rayleigh–Ritz) gives the values, and sharpens the vectors.
    images = np.einsum("ij,jk->ik", matrix, basis).astype(np.float64)
    rotation = whitening(np.einsum("ij,ik->jk", images, images))
    values = 1 / np.linalg.norm(rotation, axis=0)  # Whitening divided each unit column by these.
    return values, np.einsum("ij,jk->ik", basis, rotation * values)


def subspace_iteration(
    apply_gram: Callable[[np.ndarray], None], vectors: np.ndarray, n_rounds: int, run: Run
) -> np.ndarray:
    """The leading right singular vectors of a matrix A, as columns, strongest first.

    `apply_gram(vectors)` must overwrite them with `Aᵀ @ A @ vectors`. They are the starting guess,
    in float32 and `padded` with columns of zeros, and the result is a view of them. It leaves out
    vectors whose singular values are under about 3% of the largest, which rounding would hide.
    """
    # Whitening sees the singular values to the fourth power, and 3% is `_NEGLIGIBLE ** (1 / 4)`.
    for _ in range(n_rounds):
        apply_gram(vectors)
        n_found = _orthonormalize(vectors, run)
    return vectors[:, :n_found]


def whitening(gram: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """The map that makes the columns of X orthonormal, strongest first, given `Xᵀ @ X`.

    It drops directions whose sum of squares is negligible beside the largest, or beside `floor`.
    """
    eigenvalues, directions = np.linalg.eigh(gram)  # weakest first
    is_kept = eigenvalues > _NEGLIGIBLE * max(eigenvalues.max(initial=0), floor)
    return (directions[:, is_kept] / np.sqrt(eigenvalues[is_kept]))[:, ::-1]


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1 in place, and return them. Mere rounding errors stay short."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors /= np.maximum(norms, _SHORTEST_ROW)[:, None]
    return vectors


def _orthonormalize(vectors: np.ndarray, run: Run) -> int:
    """Whiten the columns in place, and return how many are independent. The rest become zeros."""
    blocks = [vectors[start : start + _BLOCK] for start in range(0, len(vectors), _BLOCK)]
    grams = results_of([partial(np.matmul, block.T, block) for block in blocks], run)
    to_orthonormal = whitening(sum(grams, start=np.zeros(grams[0].shape)))
    width, n_found = to_orthonormal.shape
    rotation = np.zeros((width, width), np.float32)
    rotation[:, :n_found] = to_orthonormal

    def rotate(block: np.ndarray) -> None:
        block[:] = block @ rotation

    run(partial(rotate, block) for block in blocks)
    return n_found
