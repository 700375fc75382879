"""Products of sparse float32 rows with tables of items: all the loops behind the lists."""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import kernel
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import keep_smallest
from skcf._kernels.simd import LANES, load, prefetch, store, total, zero

STRIP = 4 * LANES  # Dense tables are padded to this: as many sums as stay in registers.
LARGEST_BITS = 0x7FFFFFFF
NO_KEY = LARGEST_BITS << 32  # Column 0 with a sum of 0, which sorts last.


class Tally(NamedTuple):
    """Sums by column, which remember the columns that they touched. Kernels leave them zero."""

    sums: np.ndarray
    touched: np.ndarray
    keys: np.ndarray


@kernel(writes="tally out")
def largest_sums(
    rows: Rows, table: Rows, skipped: Rows, allowed: np.ndarray, tally: Tally, out: np.ndarray
) -> None:
    """Keys for the largest entries in each row of `rows @ table`, whose terms are not negative.

    A smaller key means a larger sum, then an earlier column. An empty `allowed` allows all.
    """
    sums, touched, keys = tally
    for row in range(len(out)):
        sources, weights = row_of(rows, row)
        n_touched = np.uint64(0)
        for source in range(len(sources)):
            (columns, values), weight = row_of(table, sources[source]), weights[source]
            for entry in range(len(columns)):
                column, term = columns[entry], weight * values[entry]
                before, touched[n_touched] = sums[column], column
                n_touched += np.uint64((before == 0) & (term > 0))
                sums[column] = before + term
        for column in row_of(skipped, row)[0]:
            sums[column] = 0
        count = 0
        for column in touched[:n_touched]:
            bits = np.int64(np.float32(sums[column]).view(np.int32))
            keys[count] = (LARGEST_BITS - bits) << 32 | np.int64(column)
            count += int((bits > 0) & (len(allowed) == 0 or allowed[column]))
            sums[column] = 0
        count = keep_smallest(keys, count, out.shape[1])
        for place in range(out.shape[1]):
            out[row, place] = keys[place] if place < count else NO_KEY


@kernel(writes="sums out")
def sums_at(rows: Rows, table: Rows, wanted: np.ndarray, sums: np.ndarray, out: np.ndarray) -> None:
    """The wanted columns of each row of `rows @ table`. `sums` is work space."""
    for row in range(len(out)):
        for column in wanted[row]:
            sums[column] = 0
        sources, weights = row_of(rows, row)
        for source in range(len(sources)):
            (columns, values), weight = row_of(table, sources[source]), weights[source]
            for entry in range(len(columns)):
                sums[columns[entry]] += weight * values[entry]
        for place in range(out.shape[1]):
            out[row, place] = sums[wanted[row, place]]


@kernel(writes="out")
def sum_vectors(rows: Rows, vectors: np.ndarray, out: np.ndarray) -> None:
    """`rows @ vectors`."""
    width = vectors.shape[1]
    for row in range(len(out)):
        columns, weights = row_of(rows, row)
        for k in range(0, width, STRIP):
            a = b = c = d = zero()
            for entry in range(len(columns)):
                start, weight = columns[entry] * width + k, weights[entry]
                a += load(vectors, start) * weight
                b += load(vectors, start + LANES) * weight
                c += load(vectors, start + 2 * LANES) * weight
                d += load(vectors, start + 3 * LANES) * weight
            place = row * width + k
            for sums in (a, b, c, d):
                store(out, place, sums)
                place += LANES


@kernel(writes="out")
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """`left @ right`, four rows at a time. BLAS's rounding could follow its thread count."""
    width, last = right.shape[1], len(left) - 1
    for row in range(0, len(left), 4):
        # Past the end, the last row is worked out again.
        rows = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
        for k in range(0, width, LANES):
            a = b = c = d = zero()
            for inner in range(len(right)):
                part = load(right, inner * width + k)
                a, b = a + part * left[rows[0], inner], b + part * left[rows[1], inner]
                c, d = c + part * left[rows[2], inner], d + part * left[rows[3], inner]
            store(out, rows[0] * width + k, a)
            store(out, rows[1] * width + k, b)
            store(out, rows[2] * width + k, c)
            store(out, rows[3] * width + k, d)


@kernel(writes="out")
def dots_at(profiles: np.ndarray, vectors: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
    """Each row's profile times its wanted vectors: over their first half, and over their second."""
    width, n_wanted = vectors.shape[1], wanted.shape[1]
    for row in range(len(wanted)):
        for place in range(n_wanted):
            start, coming = wanted[row, place] * width, wanted[row, min(place + 4, n_wanted - 1)]
            for half in range(2):
                sums = zero()
                for k in range(half * width // 2, (half + 1) * width // 2, LANES):
                    prefetch(vectors, coming * width + k)
                    sums += load(vectors, start + k) * load(profiles, row * width + k)
                out[half, row, place] = total(sums)


@kernel(writes="fitted weights")
def regress_in_turn(
    by_item: Rows, neighbors: np.ndarray, ridge: float, fitted: np.ndarray, weights: np.ndarray
) -> None:
    """Turn cosines into weights: each neighbour gets what the closer ones left unexplained.

    This is one pass of coordinate descent on a non-negative ridge regression. The rows of
    `by_item` have length 1, and `fitted`, by user, starts and ends as zeros.
    """
    for row in range(len(weights)):
        for place in range(weights.shape[1]):
            if weights[row, place] == 0:
                break
            users, values = row_of(by_item, neighbors[row, place])
            explained = np.float32(0)
            for entry in range(len(users)):
                explained += values[entry] * fitted[users[entry]]
            weight = np.float32(max(weights[row, place] - explained, 0) / (1 + ridge))
            weights[row, place] = weight
            for entry in range(len(users) * (weight > 0)):
                fitted[users[entry]] += weight * values[entry]
        for place in range(weights.shape[1]):
            if weights[row, place] > 0:
                for user in row_of(by_item, neighbors[row, place])[0]:
                    fitted[user] = 0


@kernel(writes="sums")
def add_up_with_decay(kept: np.ndarray, sums: np.ndarray) -> None:
    """Running sums, of which each step keeps the given share."""
    for entry in range(1, len(sums)):
        sums[entry] += kept[entry] * sums[entry - 1]
