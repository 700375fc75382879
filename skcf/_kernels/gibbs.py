"""Draw factor rows given their ratings. The symbols are those of docs/algorithms.md.

Factor rows are float32 and padded to whole vectors. Random draws are passed in, and passing
zeros gives conditional means.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import kernel, step
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.simd import (
    LANES,
    aligned_zeros,
    load,
    padded,
    store,
    store_transposed,
    total,
    zero,
)


class Design(NamedTuple):
    """The other side, as the rows being sampled see it."""

    factors: np.ndarray
    root_precision: np.ndarray  # √τ of each of its rows
    n_used: int  # coordinates before the padding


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
    tile: np.ndarray  # LANES × LANES
    squares: np.ndarray
    terms: np.ndarray  # 2 × coordinates


def new_work(rows: Rows, width: int) -> Work:
    length = padded(int((rows.starts[1:] - rows.starts[:-1]).max()))
    space = aligned_zeros((width + 1) * length + LANES * LANES + 3 * width)
    errors, tile, terms = width * length, (width + 1) * length, len(space) - 3 * width
    per_coordinate = space[terms:].reshape(3, width)
    return Work(
        space[:errors], space[errors:tile], space[tile:terms], per_coordinate[0], per_coordinate[1:]
    )


@step
def gather(rated: np.ndarray, targets: np.ndarray, design: Design, work: Work) -> int:
    """Copy the weighted factors of a row's ratings, transposed; return the padded length."""
    width, last = design.factors.shape[1], len(rated) - 1
    length = (last // LANES + 1) * LANES
    for k in range(0, width, LANES):
        store(work.squares, k, zero())
    for start in range(0, length, LANES):
        count = min(LANES, len(rated) - start)
        store(work.errors, start, zero())
        for lane in range(count):
            entry = np.uint64(start + lane)
            work.errors[entry] = targets[entry] * design.root_precision[rated[entry]]
        for lane in range(count, LANES):
            store(work.tile, lane * LANES, zero())
        for k in range(0, width, LANES):
            squares = load(work.squares, k)
            for lane in range(count):
                j = rated[np.uint64(start + lane)]
                weighted = load(design.factors, j * width + k) * design.root_precision[j]
                store(work.tile, lane * LANES, weighted)
                squares += weighted * weighted
            store(work.squares, k, squares)
            store_transposed(work.columns, k * length + start, length, work.tile)
    return length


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
    """Draw each row of `own`, one coordinate at a time, against that row's own residuals."""
    columns, errors, gain, offset = work.columns, work.errors, work.terms[0], work.terms[1]
    two = np.float32(2)
    for row in range(len(own)):
        x, (rated, targets) = own[row], row_of(rows, row)
        length = gather(rated, targets, design, work)
        for start in range(0, length, LANES):
            even, odd = load(errors, start), zero()
            for k in range(0, design.n_used, 2):
                even -= load(columns, k * length + start) * x[k]
                odd -= load(columns, (k + 1) * length + start) * x[k + 1]
            store(errors, start, even + odd)

        noise, relaxation = given.noise_precision[row], np.float32(given.relaxation)
        mean, normal = given.prior_mean[row], given.normal[row]
        for _ in range(n_passes):
            for k in range(len(x)):  # All that does not have to wait for earlier coordinates.
                prior = given.prior_precision[k]
                variance = 1 / (prior + noise * work.squares[k]) if prior > 0 else np.float32(0)
                gain[k] = noise * variance * relaxation
                pull = prior * variance * relaxation * (mean[k] - x[k])
                offset[k] = pull + np.sqrt(variance * relaxation * (two - relaxation)) * normal[k]
            change, changed = np.float32(0), 0
            for k in range(design.n_used):
                products = zero()
                for start in range(0, length, LANES):
                    error = load(errors, start) - load(columns, changed + start) * change
                    store(errors, start, error)
                    products += error * load(columns, k * length + start)
                change, changed = gain[k] * total(products) + offset[k], k * length
                x[k] += change
            squares = zero()
            for start in range(0, length, LANES):
                error = load(errors, start) - load(columns, changed + start) * change
                store(errors, start, error)
                squares += error * error
            squared_errors[row] = total(squares)
