"""The leading singular vectors of a sparse matrix, in the layout that `dots_at` reads."""

import numpy as np

from skcf._data.products import strips
from skcf._data.svd import sparse_singular_vectors
from skcf._kernels.rows import Rows
from skcf._kernels.simd import aligned_zeros
from skcf._utils.parallel import Run

_N_ROUNDS = 3


def singular_vectors(by_row: Rows, n_columns: int, rank: int, run: Run) -> np.ndarray:
    """A padded row for each column of the matrix, with its place along `rank` singular vectors.

    The stronger half of the directions start each row, and the others start its second half.
    """
    found = sparse_singular_vectors(by_row, n_columns, rank, _N_ROUNDS, run)
    n_strong = (rank + 1) // 2
    strong, weak = found[:, :n_strong], found[:, n_strong:]
    halves = aligned_zeros(n_columns, 2, strips(rank) // 2)
    halves[:, 0, : strong.shape[1]] = strong
    halves[:, 1, : weak.shape[1]] = weak
    return halves.reshape(n_columns, -1)
