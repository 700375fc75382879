"""Products of sparse float32 rows with tables of items: the loops that learn those tables."""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import kernel
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import NO_KEY, descending_key, keep_smallest
from skcf._kernels.simd import LANES, load, store, zero

STRIP = 4 * LANES  # Dense tables are padded to this: as many sums as stay in registers.


class Tally(NamedTuple):
    """Work space for one row of a sparse product."""

    sums: np.ndarray  # by column; zero before and after each row
    touched: np.ndarray  # the columns whose sums are not zero, and one spare place
    keys: np.ndarray  # as long as `touched`


@kernel(writes="tally out")
def largest_sums(rows: Rows, table: Rows, skipped: Rows, tally: Tally, out: np.ndarray) -> None:
    """Descending keys, in no order, for the largest entries in each row of `rows @ table`.

    No value may be negative. Each row's `skipped` columns are left out, and `NO_KEY` pads it.
    """
    sums, touched, keys = tally
    for row in range(len(out)):
        sources, weights = row_of(rows, row)
        n_touched = np.uint64(0)
        for source in range(len(sources)):
            columns, values = row_of(table, sources[source])
            weight = weights[source]
            for entry in range(len(columns)):
                column = columns[entry]
                term = weight * values[entry]
                before = sums[column]
                # To spare a branch, every column is written down, and only a new one is counted.
                touched[n_touched] = column
                n_touched += np.uint64((before == 0) & (term > 0))
                sums[column] = before + term
        for column in row_of(skipped, row)[0]:
            sums[column] = 0
        count = 0
        for column in touched[:n_touched]:
            keys[count] = descending_key(sums[column], column)
            count += int(sums[column] > 0)
            sums[column] = 0
        count = keep_smallest(keys, count, out.shape[1])
        for place in range(out.shape[1]):
            out[row, place] = keys[place] if place < count else NO_KEY


@kernel(writes="out")
def add_product(rows: Rows, table: Rows, out: np.ndarray) -> None:
    """Add `rows @ table` to a dense array."""
    for row in range(len(out)):
        sources, weights = row_of(rows, row)
        sums = out[row]
        for source in range(len(sources)):
            columns, values = row_of(table, sources[source])
            weight = weights[source]
            for entry in range(len(columns)):
                sums[columns[entry]] += weight * values[entry]


@kernel(writes="out")
def sum_vectors(rows: Rows, vectors: np.ndarray, out: np.ndarray) -> None:
    """`rows @ vectors`, where the width of `vectors` is a multiple of `STRIP`."""
    width = vectors.shape[1]
    for row in range(len(out)):
        columns, weights = row_of(rows, row)
        for k in range(0, width, STRIP):
            a = b = c = d = zero()
            for entry in range(len(columns)):
                start = columns[entry] * width + k
                weight = weights[entry]
                a += load(vectors, start) * weight
                b += load(vectors, start + LANES) * weight
                c += load(vectors, start + 2 * LANES) * weight
                d += load(vectors, start + 3 * LANES) * weight
            place = row * width + k
            for sums in (a, b, c, d):
                store(out, place, sums)
                place += LANES


@kernel(writes="fitted weights")
def regress_in_turn(
    by_item: Rows, neighbors: np.ndarray, ridge: float, fitted: np.ndarray, weights: np.ndarray
) -> None:
    """Turn cosines into weights: each neighbour gets what the closer ones left unexplained.

    Each row of `weights` starts as one item's cosines with its `neighbors`, padded with zeros. This
    is one pass of coordinate descent on a non-negative ridge regression of the item on them. The
    rows of `by_item` have norm 1. `fitted` holds the fit so far by user, and is zero between items.
    """
    for row in range(len(weights)):
        for place in range(weights.shape[1]):
            if weights[row, place] == 0:  # Only padding is left.
                break
            users, values = row_of(by_item, neighbors[row, place])
            explained = np.float32(0)
            for entry in range(len(users)):
                explained += values[entry] * fitted[users[entry]]
            weight = np.float32(max(weights[row, place] - explained, 0) / (1 + ridge))
            weights[row, place] = weight
            if weight > 0:
                for entry in range(len(users)):
                    fitted[users[entry]] += weight * values[entry]
        for place in range(weights.shape[1]):
            if weights[row, place] > 0:
                for user in row_of(by_item, neighbors[row, place])[0]:
                    fitted[user] = 0


@kernel(writes="sums")
def add_up_with_decay(kept: np.ndarray, sums: np.ndarray) -> None:
    """Turn terms into running sums in place. Each keeps the share `kept` of the sum before it."""
    for entry in range(1, len(sums)):
        sums[entry] += kept[entry] * sums[entry - 1]
