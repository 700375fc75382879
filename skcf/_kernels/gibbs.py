"""Gibbs-sample one side's factor rows x, given their ratings and the other side's rows q.

    rating j ~ Normal(x·q_j, 1 / (noise_precision·τ_j·weight))
    x[k]     ~ Normal(prior_mean[k], 1 / λ[k])

Factor rows are float32 and padded to whole SIMD vectors. Random draws are passed in, and passing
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

_CACHED_BYTES = 2**19  # Factors that crowd the level 2 cache are prefetched.


class Design(NamedTuple):
    """The other side, as the rows being sampled see it."""

    factors: np.ndarray
    root_precision: np.ndarray  # √τ_j, by row of `factors`
    n_used: int  # coordinates before the padding
    root_weights: np.ndarray = EQUAL_WEIGHTS  # by rating; empty if all are 1


class Conditional(NamedTuple):
    """What is given for each row being sampled."""

    prior_mean: np.ndarray
    prior_precision: np.ndarray  # λ of each coordinate; 0 for those that stay fixed
    noise_precision: np.ndarray  # by row
    normal: np.ndarray  # standard normal draws, by row and coordinate
    relaxation: float  # 1 is a plain Gibbs step; above 1, draws overshoot the mean

    def of_rows(self, part: slice) -> "Conditional":
        mean, noise, normal = self.prior_mean[part], self.noise_precision[part], self.normal[part]
        return Conditional(mean, self.prior_precision, noise, normal, self.relaxation)


class Work(NamedTuple):
    """Space for one row's regression. Each rating in it is multiplied by its root precision."""

    columns: np.ndarray  # the rated factors, transposed: coordinates × ratings, flat
    errors: np.ndarray  # by rating
    roots: np.ndarray  # the root precisions of the LANES ratings that are being gathered
    row_starts: np.ndarray  # and where their factors start


def new_work(rows: Rows, width: int) -> Work:
    """Space for the longest of these rows."""
    longest = int((rows.starts[1:] - rows.starts[:-1]).max())
    length = padded(longest) + LANES  # `gather` may add a vector to the stride.
    space = aligned_zeros((width + 1) * length + LANES)
    end = width * length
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
    """Put the factors that row x `rated`, and its errors, in `work`. Return the columns' stride."""
    factors, width = design.factors, design.factors.shape[1]
    n_vectors = (len(rated) + LANES - 1) // LANES
    stride = (n_vectors | 1) * LANES  # An odd number of vectors spreads columns over the cache.
    for start in range(0, len(rated), LANES):
        count = min(LANES, len(rated) - start)
        store(work.errors, start, zero())
        store(work.roots, 0, zero())  # Spare lanes keep an earlier row, with no weight.
        for lane in range(count):
            j = rated[np.uint64(start + lane)]
            work.row_starts[lane] = j * width
            work.roots[lane] = design.root_precision[j]
            work.errors[np.uint64(start + lane)] = targets[np.uint64(start + lane)]
        for lane in range(min(count, len(root_weights))):  # None, if all weights are 1.
            work.roots[lane] *= root_weights[np.uint64(start + lane)]
        if factors.nbytes > _CACHED_BYTES:
            for j in rated[start + LANES : start + 2 * LANES]:
                for k in range(0, width, LANES):
                    prefetch(factors, j * width + k)
        roots = load(work.roots, 0)
        even, odd = load(work.errors, start), zero()  # Two sums, which the CPU adds at once.
        for k in range(0, design.n_used, 4):
            a, b, c, d = load_columns(factors, work.row_starts, k)
            even = even - a * x[k] - c * x[k + 2]
            odd = odd - b * x[k + 1] - d * x[k + 3]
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
    """An over-relaxed draw (Adler 1981) of coordinate k, less its present value x.

    `moment` is the product of that coordinate's column with the errors, and `square` with itself.
    """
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

    One pass over the residuals applies the changes in the last two coordinates, and sums what is
    needed to draw the next two. One coordinate in a pass would make a fit an eighth slower.
    Each coordinate is drawn `n_passes` times. `squared_errors` gets each row's Σ τ_j·weight·error².
    """
    columns, errors = work.columns, work.errors
    for row in range(len(own)):
        x = own[row]
        rated, targets = row_of(rows, row)
        root_weights = design.root_weights[rows.starts[row] : rows.starts[row + 1]]
        stride = gather(rated, targets, root_weights, x, design, work)
        change_a = change_b = np.float32(0)  # not yet taken from the errors
        changed = 0  # where the columns of those two coordinates start
        for _ in range(n_passes):
            for k in range(0, design.n_used, 2):
                ae = be = aa = ab = bb = zero()  # products of the columns a and b, and the errors
                for at in range(0, len(rated), LANES):
                    error = load(errors, at) - load(columns, changed + at) * change_a
                    error -= load(columns, changed + stride + at) * change_b
                    store(errors, at, error)
                    a, b = load(columns, k * stride + at), load(columns, (k + 1) * stride + at)
                    ae, be = ae + a * error, be + b * error
                    aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
                change_a = draw_change(x[k], total(ae), total(aa), given, row, k)
                moment = total(be) - total(ab) * change_a
                change_b = draw_change(x[k + 1], moment, total(bb), given, row, k + 1)
                x[k] += change_a
                x[k + 1] += change_b
                changed = k * stride
        squares = zero()
        for at in range(0, len(rated), LANES):
            error = load(errors, at) - load(columns, changed + at) * change_a
            error -= load(columns, changed + stride + at) * change_b
            squares += error * error
        squared_errors[row] = total(squares)
