"""Kernel ridge regression of each user's residuals on unit vectors of the items they rated."""

from typing import Any, NamedTuple

import numpy as np

from skcf._kernels.als import dot
from skcf._kernels.compile import inlined_step, kernel, step
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.simd import LANES, aligned_zeros, load, load_columns, padded, store, zero

MOST_RATINGS = 1024  # A user costs the square of this, so longer rows are subsampled evenly.
RIDGE = 1.0  # The noise is taken to vary as much as the process does.
CG_STEPS = 10  # With that ridge, conjugate gradients soon come close enough.


class Work(NamedTuple):
    """Space for one user at a time, as kernels cannot allocate."""

    entries: np.ndarray  # the positions in the user's row that are used
    items: np.ndarray  # the items at those
    vector_starts: np.ndarray  # where their vectors start, in the flattened array
    tile: np.ndarray  # LANES of those vectors, transposed
    gram: np.ndarray  # flattened
    cg: np.ndarray  # five vectors for conjugate gradients


def new_work(rows: Rows, width: int) -> Work:
    """Enough space for the longest of these rows, with item vectors of this width."""
    n = padded(min(int(np.diff(rows.starts).max()), MOST_RATINGS))
    entries, items, vector_starts = np.zeros((3, n), np.int64)
    tile, gram, cg = aligned_zeros(width * LANES), aligned_zeros(n * n), aligned_zeros(5, n)
    return Work(entries, items, vector_starts, tile, gram, cg)


@inlined_step
def covariance(cosine: Any) -> Any:
    """(1 + 7·(cosine − 1) / 16)¹⁶: close to exp(7·(cosine − 1)), cheaper, and positive definite."""
    value = cosine * np.float32(7 / 16) + np.float32(1 - 7 / 16)
    value = value * value
    value = value * value
    value = value * value
    return value * value


@step
def fill_gram(vectors: np.ndarray, n: int, stride: int, work: Work) -> None:
    """Fill `work.gram`, whose rows are `stride` apart, for the first `n` of `work.items`.

    It takes four rows by LANES columns at a time, so that their sums stay in registers. That
    halves the time of `solve_duals`, against a dot product for each cell. The last steps reach
    past `n`, so `work` must have valid items up to `stride`.
    """
    width, tile = vectors.shape[1], work.tile
    for start in range(0, n, LANES):
        for k in range(0, width, 4):
            a, b, c, d = load_columns(vectors, work.vector_starts[start:], k)
            store(tile, k * LANES, a)
            store(tile, (k + 1) * LANES, b)
            store(tile, (k + 2) * LANES, c)
            store(tile, (k + 3) * LANES, d)
        for i in range(0, n, 4):
            at = work.items[i:]
            va, vb, vc, vd = vectors[at[0]], vectors[at[1]], vectors[at[2]], vectors[at[3]]
            a = b = c = d = zero()
            for k in range(width):
                part = load(tile, k * LANES)
                a, b, c, d = a + part * va[k], b + part * vb[k], c + part * vc[k], d + part * vd[k]
            store(work.gram, i * stride + start, covariance(a))
            store(work.gram, (i + 1) * stride + start, covariance(b))
            store(work.gram, (i + 2) * stride + start, covariance(c))
            store(work.gram, (i + 3) * stride + start, covariance(d))


@kernel(writes="work duals")
def solve_duals(
    residuals: Rows, root_weights: np.ndarray, vectors: np.ndarray, work: Work, duals: np.ndarray
) -> None:
    """Solve (K + RIDGE / weight)·dual = residual for each row, by conjugate gradients.

    `duals` starts as zeros, one for each residual. K has the covariances of the row's items.
    `root_weights` are the square roots of the sample weights, or empty for equal ones. Both sides
    are scaled by them, so that tiny weights do not slow the solver down.
    """
    is_weighted = len(root_weights) > 0
    for row in range(len(residuals.starts) - 1):
        rated, targets = row_of(residuals, row)
        first = residuals.starts[row]
        n = min(len(rated), MOST_RATINGS)
        stride = (n + LANES - 1) // LANES * LANES
        cg = work.cg
        x, remainder, direction = cg[0, :stride], cg[1, :stride], cg[2, :stride]
        product, roots = cg[3, :stride], cg[4, :stride]
        for i in range(stride):
            entry = min(i, n - 1) * len(rated) // n  # The padding repeats the last entry.
            work.entries[i] = entry
            work.items[i] = rated[entry]
            work.vector_starts[i] = rated[entry] * vectors.shape[1]
            roots[i] = root_weights[first + entry] if is_weighted else 1
            remainder[i] = direction[i] = roots[i] * targets[entry] if i < n else 0
            x[i] = product[i] = 0
        fill_gram(vectors, n, stride, work)
        if is_weighted:
            for i in range(n):
                for j in range(n):
                    work.gram[i * stride + j] *= roots[i] * roots[j]

        squared_norm = dot(remainder, remainder)
        tolerance = np.float32(1e-5) * squared_norm + np.float32(1e-20)  # Never divide by 0.
        for _ in range(CG_STEPS):
            if squared_norm <= tolerance:
                break
            for i in range(n):
                product[i] = dot(direction, work.gram[i * stride :]) + RIDGE * direction[i]
            length = squared_norm / dot(direction, product)
            for at in range(0, stride, LANES):
                store(x, at, load(x, at) + load(direction, at) * length)
                store(remainder, at, load(remainder, at) - load(product, at) * length)
            previous = squared_norm
            squared_norm = dot(remainder, remainder)
            momentum = squared_norm / previous
            for at in range(0, stride, LANES):
                store(direction, at, load(remainder, at) + load(direction, at) * momentum)
        for i in range(n):
            duals[first + work.entries[i]] = roots[i] * x[i]


@kernel(writes="out")
def predict_residuals(
    duals: Rows, vectors: np.ndarray, users: np.ndarray, items: np.ndarray, out: np.ndarray
) -> None:
    """Write Σ dual·covariance over the user's items to `out`, for pairs of two known ids."""
    for query in range(len(out)):
        if users[query] < 0 or items[query] < 0:
            continue
        rated, weights = row_of(duals, users[query])
        asked = vectors[items[query]]
        n = min(len(rated), MOST_RATINGS)
        total = 0.0
        for i in range(n):
            entry = i if n == len(rated) else i * len(rated) // n  # as `solve_duals` subsamples
            total += weights[entry] * covariance(dot(asked, vectors[rated[entry]]))
        out[query] = total
