"""Kernel ridge regression of each user's residuals on unit vectors of the items they rated."""

from typing import Any, NamedTuple

import numpy as np

from skcf._kernels.als import dot
from skcf._kernels.compile import inlined_step, kernel, step
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.simd import LANES, aligned_zeros, load, load_columns, padded, store, zero

MOST_RATINGS = 1024  # of one user; a longer row is thinned evenly
SHARPNESS = 7 / 16
RIDGE = 1.0
CG_STEPS = 10


class Work(NamedTuple):
    entries: np.ndarray  # those of the row that are used
    items: np.ndarray
    row_starts: np.ndarray  # of their vectors
    tile: np.ndarray  # LANES of those vectors, by coordinate
    gram: np.ndarray
    vectors: np.ndarray  # for conjugate gradients


def new_work(rows: Rows, width: int) -> Work:
    n = padded(min(int(np.diff(rows.starts).max()), MOST_RATINGS))
    entries, items, row_starts = np.zeros((3, n), np.int64)
    space = aligned_zeros(width * LANES), aligned_zeros(n * n), aligned_zeros(5, n)
    return Work(entries, items, row_starts, *space)


@inlined_step
def covariance(cosine: Any) -> Any:
    """Close to exp(7·(cosine − 1)), far cheaper, and still positive definite."""
    value = cosine * np.float32(SHARPNESS) + np.float32(1 - SHARPNESS)
    value = value * value
    value = value * value
    value = value * value
    return value * value


@step
def fill_gram(vectors: np.ndarray, n: int, stride: int, work: Work) -> None:
    width, tile = vectors.shape[1], work.tile
    for start in range(0, n, LANES):
        for k in range(0, width, 4):
            a, b, c, d = load_columns(vectors, work.row_starts[start:], k)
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
    """Solve (K + RIDGE / weight)·dual = residual for each row. Zeroed `duals` are beside entries.

    Both sides are scaled by the weights' roots, so that light ratings do not slow CG down.
    """
    for row in range(len(residuals.starts) - 1):
        rated, targets = row_of(residuals, row)
        n = min(len(rated), MOST_RATINGS)
        stride, space = (n + LANES - 1) // LANES * LANES, work.vectors
        x, rest, direction = space[0, :stride], space[1, :stride], space[2, :stride]
        change, roots = space[3, :stride], space[4, :stride]
        for i in range(stride):
            work.entries[i] = entry = min(i, n - 1) * len(rated) // n
            work.items[i], work.row_starts[i] = rated[entry], rated[entry] * vectors.shape[1]
            roots[i] = root_weights[residuals.starts[row] + entry] if len(root_weights) else 1
            rest[i] = direction[i] = roots[i] * targets[entry] * (i < n)
            x[i] = change[i] = 0
        fill_gram(vectors, n, stride, work)
        for i in range(min(n, len(root_weights))):
            for j in range(n):
                work.gram[i * stride + j] *= roots[i] * roots[j]
        norm = dot(rest, rest)
        least_norm = np.float32(1e-5) * norm + np.float32(1e-20)
        for _ in range(CG_STEPS):
            if norm <= least_norm:
                break
            for i in range(n):
                change[i] = dot(direction, work.gram[i * stride :]) + RIDGE * direction[i]
            length = norm / dot(direction, change)
            for at in range(0, stride, LANES):
                store(x, at, load(x, at) + load(direction, at) * length)
                store(rest, at, load(rest, at) - load(change, at) * length)
            norm, previous = dot(rest, rest), norm
            for at in range(0, stride, LANES):
                store(direction, at, load(rest, at) + load(direction, at) * (norm / previous))
        for i in range(n):
            duals[residuals.starts[row] + work.entries[i]] = roots[i] * x[i]


@kernel(writes="out")
def predict_residuals(
    duals: Rows, vectors: np.ndarray, users: np.ndarray, items: np.ndarray, out: np.ndarray
) -> None:
    """Fill in `out` for the pairs whose ids are both known."""
    for query in range(len(out)):
        if min(users[query], items[query]) >= 0:
            (rated, weights), asked = row_of(duals, users[query]), vectors[items[query]]
            n, result = min(len(rated), MOST_RATINGS), 0.0
            for i in range(n):
                entry = i if n == len(rated) else i * len(rated) // n
                result += weights[entry] * covariance(dot(asked, vectors[rated[entry]]))
            out[query] = result
