"""Draw factor rows given their ratings. The symbols are those of docs/algorithms.md.

Factor rows are float32 and padded to whole vectors. Random draws are passed in, and passing
zeros gives conditional means.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, kernel, step
from skcf._kernels.rows import EQUAL_WEIGHTS, Rows, row_of
from skcf._kernels.simd import (
    LANES,
    aligned_zeros,
    load,
    load_columns,
    padded,
    prefetch,
    store,
    total,
    zero,
)

_CACHED_BYTES = 2**19


class Design(NamedTuple):
    """The other side, as the rows being sampled see it."""

    factors: np.ndarray
    root_precision: np.ndarray  # √τ of each of its rows
    n_used: int  # coordinates before the padding
    root_weights: np.ndarray = EQUAL_WEIGHTS  # beside the ratings


class Conditional(NamedTuple):
    """What is given for each row being sampled."""

    prior_mean: np.ndarray
    prior_precision: np.ndarray  # λ of each coordinate; 0 for those that stay fixed
    noise_precision: np.ndarray
    normal: np.ndarray
    relaxation: float  # 1 is a plain Gibbs step; above 1, draws overshoot the mean


class Work(NamedTuple):
    columns: np.ndarray  # coordinates × the longest row
    errors: np.ndarray
    roots: np.ndarray  # LANES of each
    row_starts: np.ndarray


def new_work(rows: Rows, width: int) -> Work:
    length = padded(int((rows.starts[1:] - rows.starts[:-1]).max())) + LANES
    space, end = aligned_zeros((width + 1) * length + LANES), width * length
    return Work(space[:end], space[end:-LANES], space[-LANES:], np.zeros(LANES, np.int64))


@step
def gather(
    rated: np.ndarray,
    targets: np.ndarray,
    root_weights: np.ndarray,
    x: np.ndarray,
    design: Design,
    work: Work,
) -> int:
    """Lay out the weighted factors of a row's ratings by coordinate, and its weighted errors.

    Return the distance between two coordinates' columns.
    """
    factors, width = design.factors, design.factors.shape[1]
    stride = ((len(rated) + LANES - 1) // LANES | 1) * LANES  # Odd, to spread over the cache.
    for start in range(0, len(rated), LANES):
        count = min(LANES, len(rated) - start)
        store(work.errors, start, zero())
        store(work.roots, 0, zero())  # Spare lanes keep an earlier row, with no weight.
        for lane in range(count):
            j = rated[np.uint64(start + lane)]
            work.row_starts[lane], work.roots[lane] = j * width, design.root_precision[j]
            work.errors[np.uint64(start + lane)] = targets[np.uint64(start + lane)]
        for lane in range(min(count, len(root_weights))):
            work.roots[lane] *= root_weights[np.uint64(start + lane)]
        if factors.nbytes > _CACHED_BYTES:
            for j in rated[start + LANES : start + 2 * LANES]:
                for k in range(0, width, LANES):
                    prefetch(factors, j * width + k)
        roots, even, odd = load(work.roots, 0), load(work.errors, start), zero()
        for k in range(0, design.n_used, 4):
            a, b, c, d = load_columns(factors, work.row_starts, k)
            even, odd = even - a * x[k] - c * x[k + 2], odd - b * x[k + 1] - d * x[k + 3]
            store(work.columns, k * stride + start, a * roots)
            store(work.columns, (k + 1) * stride + start, b * roots)
            store(work.columns, (k + 2) * stride + start, c * roots)
            store(work.columns, (k + 3) * stride + start, d * roots)
        store(work.errors, start, (even + odd) * roots)
    return stride


@inlined_step
def draw_change(
    x: float, moment: float, square: float, given: Conditional, row: int, k: int
) -> float:
    """An over-relaxed draw of one coordinate, less its present value."""
    prior, noise = given.prior_precision[k], given.noise_precision[row]
    relaxation = np.float32(given.relaxation)
    gain = relaxation / (prior + noise * square) if prior > 0 else np.float32(0)
    pull = gain * prior * (given.prior_mean[row, k] - x)
    jitter = np.sqrt(gain * (np.float32(2) - relaxation)) * given.normal[row, k]
    return gain * noise * moment + (pull + jitter)


@kernel(writes="own squared_errors work")
def sample_rows(
    rows: Rows,
    design: Design,
    given: Conditional,
    n_passes: int,
    own: np.ndarray,
    squared_errors: np.ndarray,
    work: Work,
) -> None:
    """Draw each row of `own`, one coordinate at a time, against that row's own residuals.

    One pass over the residuals serves two coordinates, and applies the last two's changes.
    """
    columns, errors = work.columns, work.errors
    for row in range(len(own)):
        x, (rated, targets) = own[row], row_of(rows, row)
        root_weights = design.root_weights[rows.starts[row] : rows.starts[row + 1]]
        stride = gather(rated, targets, root_weights, x, design, work)
        first, second, changed = np.float32(0), np.float32(0), 0
        for _ in range(n_passes):
            for k in range(0, design.n_used, 2):
                ae = be = aa = ab = bb = zero()
                for at in range(0, len(rated), LANES):
                    error = load(errors, at) - load(columns, changed + at) * first
                    error -= load(columns, changed + stride + at) * second
                    store(errors, at, error)
                    a, b = load(columns, k * stride + at), load(columns, (k + 1) * stride + at)
                    ae, be = ae + a * error, be + b * error
                    aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
                first, changed = draw_change(x[k], total(ae), total(aa), given, row, k), k * stride
                moment = total(be) - total(ab) * first
                second = draw_change(x[k + 1], moment, total(bb), given, row, k + 1)
                x[k] += first
                x[k + 1] += second
        squares = zero()
        for at in range(0, len(rated), LANES):
            error = load(errors, at) - load(columns, changed + at) * first
            error -= load(columns, changed + stride + at) * second
            squares += error * error
        squared_errors[row] = total(squares)
