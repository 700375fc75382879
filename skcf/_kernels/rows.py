"""Sparse rows of ratings, and the passes over them that every model needs."""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, kernel, step
from skcf._kernels.simd import LANES, load, prefetch, store, zero


class Rows(NamedTuple):
    """A sparse matrix in compressed rows (CSR). Rows of ratings are sorted by column."""

    starts: np.ndarray  # int64: where each row's entries start, and then where the last row's end
    columns: np.ndarray  # uint32, which spares Numba its test for negative positions
    values: np.ndarray


# An empty array of weights means all ones. Unlike None, it needs no second compilation of a kernel.
EQUAL_WEIGHTS = np.empty(0)


@step
def row_of(rows: Rows, row: int) -> tuple[np.ndarray, np.ndarray]:
    """One row's columns and values."""
    start, stop = rows.starts[row], rows.starts[row + 1]
    return rows.columns[start:stop], rows.values[start:stop]


@kernel(writes="counts")
def add_counts(codes: np.ndarray, counts: np.ndarray) -> None:
    for code in codes:
        counts[code] += 1


@kernel(writes="sums")
def add_values(codes: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for entry in range(len(codes)):
        sums[codes[entry]] += values[entry]


@kernel(writes="free order")
def sort_by_counting(codes: np.ndarray, free: np.ndarray, order: np.ndarray) -> None:
    """The positions in order of their codes. `free` starts as each code's first place."""
    for position in range(len(codes)):
        order[np.uint64(free[codes[position]])] = position
        free[codes[position]] += 1


@inlined_step
def _append(filling: Rows, row: int, column: int, value: float) -> None:
    """Add an entry to a row. While rows are being filled, `starts` has their next free places."""
    place = np.uint64(filling.starts[row])
    filling.starts[row] += 1
    filling.columns[place] = column
    filling.values[place] = value
    # Too many rows are open at once for the processor to foresee their next cache lines.
    prefetch(filling.columns, place + np.uint64(16))
    prefetch(filling.values, place + np.uint64(8))


@kernel(writes="filling")
def append_entries(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, filling: Rows
) -> None:
    """Add each entry to its row, as in a stable counting sort."""
    for entry in range(len(rows)):
        _append(filling, rows[entry], columns[entry], values[entry])


@kernel(writes="filling")
def append_transposed(rows: Rows, first_row: int, filling: Rows) -> None:
    """Add some rows, numbered from `first_row`, to the transpose of the whole matrix."""
    for row in range(len(rows.starts) - 1):
        for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            _append(filling, rows.columns[entry], first_row + row, rows.values[entry])


@kernel(writes="filling")
def append_columns(rows: Rows, places: np.ndarray, filling: Rows) -> None:
    """Transpose some columns: each goes to the row `places[column]`, or nowhere if that is −1.

    The values of `filling` are the entries' positions in `rows`.
    """
    for row in range(len(rows.starts) - 1):
        for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            place = places[rows.columns[entry]]
            if place >= 0:
                _append(filling, place, row, entry)


@kernel(writes="out")
def scale_by_user(
    rows: Rows, is_by_user: bool, means: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """Each value less its user's mean, times their factor. Users are the rows, or the columns."""
    for row in range(len(rows.starts) - 1):
        for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            user = np.uint32(row) if is_by_user else rows.columns[entry]
            out[entry] = (rows.values[entry] - means[user]) * factors[user]


@kernel(writes="out")
def sum_rated(rows: Rows, vectors: np.ndarray, out: np.ndarray) -> None:
    """For each row, the sum of its columns' float32 `vectors`, padded to a multiple of `LANES`."""
    width = vectors.shape[1]
    for row in range(len(out)):
        columns = row_of(rows, row)[0]
        for k in range(0, width, LANES):
            sums = zero()
            for column in columns:
                sums += load(vectors, column * width + k)
            store(out, row * width + k, sums)


@kernel(writes="sums squares")
def residual_sums(
    rows: Rows,
    row_offsets: np.ndarray,
    column_offsets: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """For each row, the sum and the sum of squares of its values less both offsets."""
    for row in range(len(sums)):
        columns, values = row_of(rows, row)
        row_sum = row_squares = 0.0
        for entry in range(len(columns)):
            residual = values[entry] - row_offsets[row] - column_offsets[columns[entry]]
            row_sum += residual
            row_squares += residual * residual
        sums[row], squares[row] = row_sum, row_squares


@kernel(writes="row_biases column_sums")
def solve_row_biases(
    rows: Rows,
    row_sums: np.ndarray,
    divisors: np.ndarray,
    column_biases: np.ndarray,
    row_biases: np.ndarray,
    column_sums: np.ndarray,
) -> None:
    """Give each row the bias that its columns' biases leave, and add it to those columns' sums.

    The values of `rows` are the ratings' weights, or `EQUAL_WEIGHTS`. `row_sums` are the weighted
    sums of the centred ratings, and `divisors` the rows' total weights plus the shrinkage.
    """
    for row in range(len(row_biases)):
        columns, weights = row_of(rows, row)
        explained = 0.0
        if len(weights):
            for entry in range(len(columns)):
                explained += weights[entry] * column_biases[columns[entry]]
        else:
            for entry in range(len(columns)):
                explained += column_biases[columns[entry]]
        bias = (row_sums[row] - explained) / divisors[row]
        row_biases[row] = bias
        for entry in range(len(columns)):
            column_sums[columns[entry]] += bias * weights[entry] if len(weights) else bias
