"""Half a sweep of alternating least squares: one ridge regression for each row.

Each solver moves the rows of `own` in place, with the rows of `other` held fixed. Both hold float32
factors, padded to whole SIMD vectors. A row of `own` is called x, and a row that it rated v.
A row is [factors, its bias and a constant 1 for the other side's bias, padding], and x minimizes
½ Σ weight·(target − x·v)² + ½ Σ penalty·x².
"""

from typing import Any, NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, kernel, step
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.simd import LANES, load, prefetch, store, total, zero

TILE = 128  # ratings that `cholesky` transposes at a time, few enough to stay in the cache
_CG_STEPS = 3  # Enough, as each row starts from its last solution.
_CACHED_BYTES = 2**21  # Factors that outgrow the level 2 cache are prefetched.
_AHEAD = 16  # ratings; far enough to hide the wait for main memory
_TINY = 1e-12  # A squared norm or a curvature this small counts as 0.
_FLAT = 1e-6  # a ratio of curvatures: about ten times float32's rounding error
_SINGULAR = 1e-11  # A pivot below this share of its diagonal entry is rounding error.


class Ridge(NamedTuple):
    """The penalties of the regressions, and the weights of their ratings."""

    alphas: np.ndarray  # by row: the penalty on its factors
    is_factor: np.ndarray  # by coordinate: 1 or 0
    bias_penalty: np.ndarray  # by coordinate: 0 for all but the bias
    is_free: np.ndarray  # by coordinate: 0 for the padding, and for the constant 1
    weights: np.ndarray  # by rating; empty if all are 1


@step
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """The dot product of a padded float32 row with as much of `right`."""
    products = zero()
    for k in range(0, len(left), LANES):
        products += load(left, k) * load(right, k)
    return total(products)


@inlined_step
def penalties(ridge: Ridge, row: int, k: int) -> Any:
    """A row's penalties on the vector of coordinates from k on."""
    return load(ridge.is_factor, k) * ridge.alphas[row] + load(ridge.bias_penalty, k)


@inlined_step
def four_dots(
    x: np.ndarray, other: np.ndarray, a: int, b: int, c: int, d: int
) -> tuple[float, ...]:
    """The dot products of x with the rows of `other` that start at these flat positions.

    The processor overlaps four independent sums, where one would wait for each addition.
    """
    dot_a = dot_b = dot_c = dot_d = zero()
    for k in range(0, len(x), LANES):
        part = load(x, k)
        dot_a += part * load(other, a + k)
        dot_b += part * load(other, b + k)
        dot_c += part * load(other, c + k)
        dot_d += part * load(other, d + k)
    return total(dot_a), total(dot_b), total(dot_c), total(dot_d)


@step
def add_errors(
    x: np.ndarray,
    target_share: float,
    columns: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    other: np.ndarray,
    out: np.ndarray,
) -> None:
    """out += Σ weight·(target_share·target − x·v)·v, over the rated rows v, four at a time.

    Unsigned positions spare Numba its test for negative ones.
    """
    width, last = len(x), len(columns) - 1
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        at_a, at_b = columns[np.uint64(a)] * width, columns[np.uint64(b)] * width
        at_c, at_d = columns[np.uint64(c)] * width, columns[np.uint64(d)] * width
        if other.nbytes > _CACHED_BYTES:
            for ahead in columns[a + _AHEAD : a + _AHEAD + 4]:
                for k in range(0, width, LANES):
                    prefetch(other, ahead * width + k)
        fit_a, fit_b, fit_c, fit_d = four_dots(x, other, at_a, at_b, at_c, at_d)
        error_a = target_share * np.float32(targets[np.uint64(a)]) - fit_a
        error_b = target_share * np.float32(targets[np.uint64(b)]) - fit_b
        error_c = target_share * np.float32(targets[np.uint64(c)]) - fit_c
        error_d = target_share * np.float32(targets[np.uint64(d)]) - fit_d
        if len(weights):
            error_a *= np.float32(weights[np.uint64(a)])
            error_b *= np.float32(weights[np.uint64(b)])
            error_c *= np.float32(weights[np.uint64(c)])
            error_d *= np.float32(weights[np.uint64(d)])
        if a + 3 > last:  # Past the end, the last rating stood in, and must not count again.
            error_b *= np.float32(b > a)
            error_c *= np.float32(c > b)
            error_d *= np.float32(d > c)
        for k in range(0, width, LANES):
            first = load(other, at_a + k) * error_a + load(other, at_b + k) * error_b
            second = load(out, k) + load(other, at_c + k) * error_c
            store(out, k, first + (second + load(other, at_d + k) * error_d))


@step
def squared_fits(
    x: np.ndarray, columns: np.ndarray, weights: np.ndarray, other: np.ndarray
) -> float:
    """Σ weight·(x·v)², over the rated rows v."""
    width, result = len(x), 0.0
    n_in_fours = 0 if len(weights) else len(columns) // 4 * 4
    for n in range(0, n_in_fours, 4):
        at_a, at_b = columns[n] * width, columns[n + 1] * width
        at_c, at_d = columns[n + 2] * width, columns[n + 3] * width
        a, b, c, d = four_dots(x, other, at_a, at_b, at_c, at_d)
        result += a * a + b * b + c * c + d * d
    for n in range(n_in_fours, len(columns)):
        fit = dot(x, other[columns[n]])
        result += fit * fit * (weights[n] if len(weights) else 1.0)
    return result


@inlined_step
def negative_gradient(
    x: np.ndarray,
    target_share: float,
    rows: Rows,
    row: int,
    other: np.ndarray,
    ridge: Ridge,
    out: np.ndarray,
) -> None:
    """With a `target_share` of 1, the negative gradient of a row's objective at x.

    With 0 it is −Hessian·x, which is how that gradient changes along the direction x.
    """
    columns, targets = row_of(rows, row)
    weights = ridge.weights[rows.starts[row] : rows.starts[row + 1]]
    for k in range(0, len(x), LANES):
        store(out, k, zero() - penalties(ridge, row, k) * load(x, k))
    add_errors(x, np.float32(target_share), columns, targets, weights, other, out)
    for k in range(0, len(x), LANES):
        store(out, k, load(out, k) * load(ridge.is_free, k))


@kernel(writes="own work")
def gradient_step(
    rows: Rows,
    other: np.ndarray,
    ridge: Ridge,
    own: np.ndarray,
    work: np.ndarray,
    totals: np.ndarray,
    mean_squares: np.ndarray,
) -> None:
    """Move each row of `own` to the lowest point along its preconditioned gradient.

    The preconditioner estimates the Hessian's diagonal: the penalty, plus the row's total weight
    (`totals`) times the mean square of that coordinate of `other` (`mean_squares`).
    """
    residual, direction = work[0], work[1]
    for row in range(len(own)):
        x = own[row]
        negative_gradient(x, 1.0, rows, row, other, ridge, residual)
        penalty_curvature = zero()
        for k in range(0, len(x), LANES):
            penalty = penalties(ridge, row, k)
            part = load(residual, k) / (load(mean_squares, k) * totals[row] + penalty + _TINY)
            store(direction, k, part)
            penalty_curvature += penalty * part * part
        columns = row_of(rows, row)[0]
        weights = ridge.weights[rows.starts[row] : rows.starts[row + 1]]
        curvature = total(penalty_curvature) + squared_fits(direction, columns, weights, other)
        length = dot(residual, direction) / curvature if curvature > 0 else 0.0
        for k in range(0, len(x), LANES):
            store(x, k, load(x, k) + load(direction, k) * length)


@kernel(writes="own work")
def conjugate_gradient(
    rows: Rows, other: np.ndarray, ridge: Ridge, own: np.ndarray, work: np.ndarray
) -> None:
    """Move each row of `own` a few conjugate-gradient steps towards its solution."""
    residual, direction, change = work[0], work[1], work[2]
    for row in range(len(own)):
        x = own[row]
        negative_gradient(x, 1.0, rows, row, other, ridge, residual)
        for k in range(0, len(x), LANES):
            store(direction, k, load(residual, k))
        norm = first_norm = dot(residual, residual)  # squared
        least_curvature = _TINY
        for _ in range(_CG_STEPS):
            if norm <= _TINY * (first_norm + _TINY):
                break
            negative_gradient(direction, 0.0, rows, row, other, ridge, change)
            curvature = -dot(direction, change)
            if curvature <= least_curvature * norm:
                break
            # A direction far flatter than an earlier one is rounding error, and has no safe length.
            least_curvature = max(least_curvature, _FLAT * curvature / norm)
            length = norm / curvature
            for k in range(0, len(x), LANES):
                store(x, k, load(x, k) + load(direction, k) * length)
                store(residual, k, load(residual, k) + load(change, k) * length)
            previous_norm = norm
            norm = dot(residual, residual)
            for k in range(0, len(x), LANES):
                store(direction, k, load(residual, k) + load(direction, k) * (norm / previous_norm))


@step
def dot64(left: np.ndarray, right: np.ndarray, length: int) -> float:
    """The dot product of the first `length` entries of two float64 rows."""
    result = 0.0
    for k in range(length):
        result += left[k] * right[k]
    return result


@kernel(writes="own gram tile")
def cholesky(
    rows: Rows,
    other: np.ndarray,
    ridge: Ridge,
    free: np.ndarray,
    own: np.ndarray,
    gram: np.ndarray,
    tile: np.ndarray,
) -> None:
    """Solve each row of `own` exactly, in float64, for the coordinates listed in `free`.

    `gram` is room for the normal equations, and `tile` for TILE rated rows, transposed. The targets
    are an extra last row of each, so the factorization also does the forward substitution.
    """
    size = len(free)
    for row in range(len(own)):
        x = own[row]
        columns, targets = row_of(rows, row)
        weights = ridge.weights[rows.starts[row] : rows.starts[row + 1]]

        # Sum the lower triangle of the normal equations.
        for k in range(size + 1):
            for m in range(k + 1):
                gram[k, m] = 0.0
        for k in range(size):
            gram[k, k] = ridge.is_factor[free[k]] * ridge.alphas[row] + ridge.bias_penalty[free[k]]
            x[free[k]] = 0  # So x·v is what the fixed coordinates explain.
        for start in range(0, len(columns), TILE):
            length = min(TILE, len(columns) - start)
            for entry in range(length):
                v = other[columns[start + entry]]
                root = np.sqrt(weights[start + entry]) if len(weights) else 1.0
                tile[size, entry] = root * (targets[start + entry] - dot(x, v))
                for k in range(size):
                    tile[k, entry] = root * v[free[k]]
            for k in range(size + 1):
                for m in range(k + 1):
                    gram[k, m] += dot64(tile[k], tile[m], length)

        # Factor it in place, with reciprocals on the diagonal.
        for m in range(size):
            pivot = gram[m, m] - dot64(gram[m], gram[m], m)
            # With no penalty and too few ratings, some coordinates are not needed: leave them 0.
            gram[m, m] = 1 / np.sqrt(pivot) if pivot > _SINGULAR * gram[m, m] else 0.0
            for k in range(m + 1, size + 1):
                gram[k, m] = (gram[k, m] - dot64(gram[k], gram[m], m)) * gram[m, m]

        # Substitute backwards.
        solution = gram[size]
        for k in range(size - 1, -1, -1):
            x[free[k]] = value = solution[k] * gram[k, k]
            for m in range(k):
                solution[m] -= gram[k, m] * value


@kernel(writes="out")
def pair_products(
    user_rows: np.ndarray,
    item_rows: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    out: np.ndarray,
) -> None:
    """The dot product of each pair's rows."""
    for pair in range(len(out)):
        out[pair] = dot(user_rows[users[pair]], item_rows[items[pair]])
