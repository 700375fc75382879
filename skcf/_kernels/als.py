"""Half a sweep of alternating least squares: one ridge regression for each row.

Factor rows are float32 and padded to whole vectors. `is_free` is 1 for the coordinates to solve
and 0 for the rest: the padding, and the constant that multiplies the other side's bias.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, kernel, step
from skcf._kernels.gram import Gram, add_summed_errors, fill_gram, outweighs_rounding
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.simd import LANES, load, prefetch, store, total, zero

CG_STEPS = 3
TILE = 128
_CACHED_BYTES = 2**21
_CONVERGED = 1e-12
_FLAT = 1e-6
_SINGULAR = 1e-11


class Ridge(NamedTuple):
    alphas: np.ndarray  # each row's penalty on its factors
    is_factor: np.ndarray
    bias_penalty: np.ndarray  # 0 in the other coordinates
    is_free: np.ndarray
    weights: np.ndarray  # beside the ratings


@step
def dot(left: np.ndarray, right: np.ndarray) -> float:
    products = zero()
    for k in range(0, len(left), LANES):
        products += load(left, k) * load(right, k)
    return total(products)


@inlined_step
def four_dots(
    x: np.ndarray, other: np.ndarray, a: int, b: int, c: int, d: int
) -> tuple[float, ...]:
    """Of x with the rows that start at these cells. Four at once keep the pipelines full."""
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
    """out += Σ weight·(target_share·target − x·v)·v, over the rows v of `other` that were rated."""
    width, last = len(x), len(columns) - 1
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        at_a, at_b = columns[np.uint64(a)] * width, columns[np.uint64(b)] * width
        at_c, at_d = columns[np.uint64(c)] * width, columns[np.uint64(d)] * width
        if other.nbytes > _CACHED_BYTES:
            for ahead in columns[a + 8 : a + 12]:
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
        if a + 3 > last:  # Past the end, the last rating stood in.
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
    """Σ weight·(x·v)², over the rows v of `other` that were rated."""
    width, result = len(x), 0.0
    n_quick = 0 if len(weights) else len(columns) // 4 * 4
    for n in range(0, n_quick, 4):
        at_a, at_b = columns[n] * width, columns[n + 1] * width
        a, b, c, d = four_dots(x, other, at_a, at_b, columns[n + 2] * width, columns[n + 3] * width)
        result += a * a + b * b + c * c + d * d
    for n in range(n_quick, len(columns)):
        fit = dot(x, other[columns[n]])
        result += fit * fit * (weights[n] if len(weights) else 1.0)
    return result


@kernel(writes="own work")
def gradient_step(
    rows: Rows,
    other: np.ndarray,
    ridge: Ridge,
    totals: np.ndarray,
    mean_squares: np.ndarray,
    own: np.ndarray,
    work: np.ndarray,
) -> None:
    """Move each row of `own` to the lowest point along its preconditioned gradient.

    A row's total weight, times the mean squares of `other`, stands in for its diagonal.
    """
    residual, direction = work[0], work[1]
    for row in range(len(own)):
        x, (columns, targets) = own[row], row_of(rows, row)
        weights = ridge.weights[rows.starts[row] : rows.starts[row + 1]]
        for k in range(0, len(x), LANES):
            store(residual, k, zero())
        add_errors(x, np.float32(1), columns, targets, weights, other, residual)
        gains = costs = zero()
        for k in range(0, len(x), LANES):
            penalty = load(ridge.is_factor, k) * ridge.alphas[row] + load(ridge.bias_penalty, k)
            slope = (load(residual, k) - penalty * load(x, k)) * load(ridge.is_free, k)
            part = slope / (load(mean_squares, k) * totals[row] + penalty + _CONVERGED)
            store(direction, k, part)
            gains += slope * part
            costs += penalty * part * part
        curvature = total(costs) + squared_fits(direction, columns, weights, other)
        length = total(gains) / curvature if curvature > 0 else 0.0
        for k in range(0, len(x), LANES):
            store(x, k, load(x, k) + load(direction, k) * length)


@inlined_step
def descent(
    x: np.ndarray,
    target_share: float,
    rated: tuple[np.ndarray, np.ndarray, np.ndarray],
    other: np.ndarray,
    ridge: Ridge,
    alpha: float,
    gram: Gram,
    is_summed: bool,
    out: np.ndarray,
) -> None:
    """The negative gradient at x; with a `target_share` of 0, its change along x."""
    for k in range(0, len(x), LANES):
        penalty = load(ridge.is_factor, k) * alpha + load(ridge.bias_penalty, k)
        store(out, k, zero() - penalty * load(x, k))
    if is_summed:
        add_summed_errors(gram, x, target_share, out)
    else:
        add_errors(x, target_share, *rated, other, out)
    for k in range(0, len(x), LANES):
        store(out, k, load(out, k) * load(ridge.is_free, k))


@kernel(writes="own work gram")
def conjugate_gradient(
    rows: Rows, other: np.ndarray, ridge: Ridge, own: np.ndarray, work: np.ndarray, gram: Gram
) -> None:
    """Move each row of `own` a few steps towards its solution."""
    residual, direction, change = work[0], work[1], work[2]
    for row in range(len(own)):
        x, (columns, targets), alpha = own[row], row_of(rows, row), ridge.alphas[row]
        weights = ridge.weights[rows.starts[row] : rows.starts[row + 1]]
        rated, is_summed = (columns, targets, weights), False
        if len(columns) >= gram.least_ratings and not len(ridge.weights):
            fill_gram(columns, targets, other, gram)
            is_summed = outweighs_rounding(alpha, gram)
        descent(x, np.float32(1), rated, other, ridge, alpha, gram, is_summed, residual)
        for k in range(0, len(x), LANES):
            store(direction, k, load(residual, k))
        norm = first_norm = dot(residual, residual)
        least_curvature = _CONVERGED
        for _ in range(CG_STEPS):
            if norm <= _CONVERGED * (first_norm + _CONVERGED):
                break
            descent(direction, np.float32(0), rated, other, ridge, alpha, gram, is_summed, change)
            curvature = -dot(direction, change)
            if curvature <= least_curvature * norm:
                break
            # A direction far flatter than an earlier one is rounding error, and has no safe length.
            least_curvature = max(least_curvature, _FLAT * curvature / norm)
            length = norm / curvature
            for k in range(0, len(x), LANES):
                store(x, k, load(x, k) + load(direction, k) * length)
                store(residual, k, load(residual, k) + load(change, k) * length)
            norm, previous = dot(residual, residual), norm
            for k in range(0, len(x), LANES):
                store(direction, k, load(residual, k) + load(direction, k) * (norm / previous))


@step
def inner(left: np.ndarray, right: np.ndarray, length: int) -> float:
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

    The target is the last row of `tile` and of `gram`, so factoring also substitutes forwards.
    """
    size = len(free)
    for row in range(len(own)):
        x, (columns, targets) = own[row], row_of(rows, row)
        weights = ridge.weights[rows.starts[row] : rows.starts[row + 1]]
        for k in range(size + 1):
            for m in range(k + 1):
                gram[k, m] = 0.0
        for k in range(size):
            gram[k, k] = ridge.is_factor[free[k]] * ridge.alphas[row] + ridge.bias_penalty[free[k]]
            x[free[k]] = 0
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
                    gram[k, m] += inner(tile[k], tile[m], length)

        for m in range(size):
            pivot = gram[m, m] - inner(gram[m], gram[m], m)
            # With no penalty and too few ratings, some coordinates are not needed: leave them 0.
            gram[m, m] = 1 / np.sqrt(pivot) if pivot > _SINGULAR * gram[m, m] else 0.0
            for k in range(m + 1, size + 1):
                gram[k, m] = (gram[k, m] - inner(gram[k], gram[m], m)) * gram[m, m]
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
