"""The leading singular vectors of who rated what."""

from functools import partial

import numpy as np

from skcf._data.sparse import slice_rows
from skcf._data.svd import subspace_iteration
from skcf._kernels.rows import Rows, sum_rated
from skcf._kernels.simd import aligned_zeros, padded
from skcf._utils.parallel import Run, sweep_chunks

_SECONDS_PER_COORDINATE = 3e-10  # of one rating; a rough cost, to cut the work into chunks


def sum_over_rated(rows: Rows, vectors: np.ndarray, run: Run) -> np.ndarray:
    """For each row, the sum of the vectors of what it rated."""
    counts, width = np.diff(rows.starts), vectors.shape[1]
    source = aligned_zeros(len(vectors), padded(width))
    source[:, :width] = vectors
    sums = aligned_zeros(len(counts), padded(width))
    chunks = sweep_chunks((counts + 1) * width * _SECONDS_PER_COORDINATE)
    run(partial(sum_rated, slice_rows(rows, part), source, sums[part]) for part in chunks)
    return sums[:, :width]


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` without BLAS, whose rounding can depend on its number of threads."""
    return np.einsum("ij,jk->ik", left, right)


def leading_directions(
    rows: Rows, columns: Rows, rank: int, n_rounds: int, random: np.random.Generator, run: Run
) -> np.ndarray:
    """Vectors whose sums over what each row rated place it in the main patterns of rating.

    They are the singular vectors of the 0/1 matrix scaled by count^-½ on both sides, times that
    scale. The matrix is never built, as its values would double the memory of its cells.
    """
    row_scale, column_scale = (np.diff(side.starts)[:, None] ** -0.5 for side in (rows, columns))

    def apply_gram(vectors: np.ndarray) -> None:
        places = sum_over_rated(rows, vectors * column_scale, run) * row_scale**2
        vectors[:] = sum_over_rated(columns, places, run) * column_scale

    start = aligned_zeros(len(column_scale), padded(rank))
    start[:, :rank] = random.standard_normal((len(column_scale), rank))
    return subspace_iteration(apply_gram, start, n_rounds, run) * column_scale
