"""Build, transpose and cut up compressed rows.

An *entry* is a position in the `columns` and `values` of `Rows`, and a *cell* is a (row, column).
"""

import numpy as np

from skcf._input.ids import Ids
from skcf._kernels.lists import find_previous, mark_held
from skcf._kernels.rows import (
    Rows,
    add_counts,
    append_entries,
    append_transposed,
    residual_sums,
    sort_by_counting,
)
from skcf._utils.parallel import blocks, blocks_of_rows


def last_of_each_cell(rows: Ids, columns: Ids, values: np.ndarray) -> Rows:
    """A matrix of these values. Of several in one cell, the last is kept."""
    matrix = _sort_into_cells(rows, columns, values)
    is_last = _is_last_in_cell(matrix)
    return matrix if is_last.all() else _without_repeats(matrix, is_last)


def latest_of_each_cell(rows: Ids, columns: Ids, times: np.ndarray | None) -> Rows:
    """A matrix of positions in the input: each cell's with the latest time, and then the last."""
    # The positions are sorted as floats, so that the kernels are not compiled again for integers.
    matrix = _sort_into_cells(rows, columns, np.arange(len(rows.codes), dtype=np.float64))
    positions = matrix.values.astype(np.int64)
    matrix = matrix._replace(values=positions)
    is_last = _is_last_in_cell(matrix)
    if is_last.all():
        return matrix
    if times is not None:  # Sort each repeated cell's entries by time, so that the latest is last.
        is_first = np.append(True, is_last[:-1])
        repeats = np.flatnonzero(~(is_first & is_last))
        cell_numbers = np.cumsum(is_first[repeats])
        by_cell_and_time = np.lexsort((times[positions[repeats]], cell_numbers))
        positions[repeats] = positions[repeats[by_cell_and_time]]
    return _without_repeats(matrix, is_last)


def _without_repeats(rows: Rows, is_last: np.ndarray) -> Rows:
    """Like `kept`, but it indexes only the repeats, which saves a sixth of a fit's peak memory."""
    n_dropped = np.flatnonzero(~is_last).searchsorted(rows.starts)
    return Rows(rows.starts - n_dropped, rows.columns[is_last], rows.values[is_last])


def _sort_into_cells(rows: Ids, columns: Ids, values: np.ndarray) -> Rows:
    """Two counting sorts: by column, then by row. The values in one cell keep their order."""
    row_of_value, column_of_value = rows.codes.view(np.uint32), columns.codes.view(np.uint32)
    by_column = _unfilled_rows(count_codes(columns.codes, len(columns.vocabulary)), values.dtype)
    filling = by_column._replace(starts=by_column.starts.copy())
    for block in blocks(len(values)):
        append_entries(column_of_value[block], row_of_value[block], values[block], filling)
    return transposed(by_column, len(rows.vocabulary))


def _is_last_in_cell(rows: Rows) -> np.ndarray:
    """For each entry of sorted rows, none of them empty, whether the next is in another cell."""
    is_last = np.append(rows.columns[:-1] != rows.columns[1:], True)
    is_last[rows.starts[1:] - 1] = True
    return is_last


def transposed(rows: Rows, n_columns: int) -> Rows:
    """The transpose, with sorted rows. Unlike SciPy's, it works in blocks, so Ctrl-C stops it."""
    result = _unfilled_rows(count_codes(rows.columns, n_columns), rows.values.dtype)
    filling = result._replace(starts=result.starts.copy())
    for block in blocks_of_rows(rows.starts):
        append_transposed(slice_rows(rows, block), block.start, filling)
    return result


def _unfilled_rows(counts: np.ndarray, dtype: np.dtype) -> Rows:
    """Room for rows of these lengths."""
    starts = starts_of(counts)
    rows = Rows(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], dtype))
    # Touch the memory in blocks, so that Ctrl-C never waits for all of its page faults.
    # One block's worth is quick, so the first is left out, and a small matrix is not touched.
    for block in blocks(starts[-1])[1:]:
        rows.columns[block] = rows.values[block] = 0
    return rows


def lengths(rows: Rows) -> np.ndarray:
    """The number of entries in each row."""
    return rows.starts[1:] - rows.starts[:-1]


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where rows of these lengths start, and then where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def pair_keys(rows: np.ndarray, columns: np.ndarray | int) -> np.ndarray:
    """One int64 for each cell. Keys sort by row, then column, and are negative if either is."""
    return rows.astype(np.int64) << 32 | columns


def rows_of_keys(keys: np.ndarray, n_rows: int) -> Rows:
    """The distinct cells among some `pair_keys`, sorted, and each with the value 1."""
    keys = np.unique(keys)
    starts = keys.searchsorted(pair_keys(np.arange(n_rows + 1), 0))
    return Rows(starts, keys.astype(np.uint32), np.ones(len(keys), np.float32))


def stable_order(codes: np.ndarray) -> np.ndarray:
    """A stable `np.argsort` of codes, by way of `np.sort`, which is many times faster."""
    keys = np.sort(pair_keys(codes, np.arange(len(codes))))
    return keys & 0xFFFFFFFF  # The low 32 bits hold the position.


def grouped(ids: Ids) -> tuple[np.ndarray, np.ndarray]:
    """Group a column by id: where each group starts, and the positions, rising within each."""
    starts = starts_of(count_codes(ids.codes, len(ids.vocabulary)))
    order = np.empty(len(ids.codes), np.int64)
    sort_by_counting(ids.codes.view(np.uint32), starts.copy(), order)
    return starts, order


def kept(rows: Rows, is_kept: np.ndarray) -> Rows:
    """Every row, with only the marked entries."""
    (entries,) = is_kept.nonzero()
    return Rows(entries.searchsorted(rows.starts), rows.columns[entries], rows.values[entries])


def row_codes(starts: np.ndarray) -> np.ndarray:
    """The row that each entry is in."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.uint32), np.diff(starts))


def row_entries(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts of a matrix of only these `rows`, and its entries' positions in the whole."""
    return entries_between(starts[rows], starts[rows + 1])


def entries_between(firsts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join each `range(first, stop)` end to end. Returns where each starts, and the result."""
    counts = stops - firsts
    starts = starts_of(counts)
    return starts, np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], counts)


def find_cells(
    starts: np.ndarray, held: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The entries at which cells are, or would be inserted, and whether each is there.

    The matrix has these `starts` and the sorted columns `held`. Only the cells' rows are read.
    """
    distinct_rows, part_rows = np.unique(rows, return_inverse=True)
    part_starts, entries = row_entries(starts, distinct_rows)
    held_keys = pair_keys(row_codes(part_starts), held[entries])
    held_keys = np.append(held_keys, 2**62)  # A search that runs off the end finds this.
    wanted_keys = pair_keys(part_rows, columns)
    found = np.searchsorted(held_keys, wanted_keys)
    places_in_row = found - part_starts[part_rows]
    return starts[rows] + places_in_row, held_keys[found] == wanted_keys


def holds_entries(held: Rows, wanted: Rows) -> np.ndarray:
    """Whether each entry of `wanted` is in the same row of `held`. Neither need be sorted."""
    n_columns = int(max(held.columns.max(initial=0), wanted.columns.max(initial=0))) + 1
    is_held = np.empty(len(wanted.columns), bool)
    last_row = np.full(n_columns, -1, np.int32)
    mark_held(held.starts, held.columns, wanted.starts, wanted.columns, last_row, is_held)
    return is_held


def previous_entries(starts: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each entry, the one before it that has the same row and column, or −1."""
    previous = np.empty(len(columns), np.int32)
    last_entry = np.full(int(columns.max(initial=0)) + 1, -1, np.int32)
    find_previous(starts, columns, last_entry, previous)
    return previous


def select_rows(rows: Rows, wanted: np.ndarray) -> Rows:
    starts, entries = row_entries(rows.starts, wanted)
    return Rows(starts, rows.columns[entries], rows.values[entries])


def slice_rows(rows: Rows, chunk: slice) -> Rows:
    """Consecutive rows, for a kernel. Only `starts` is cut, so it need not begin at 0."""
    return rows._replace(starts=rows.starts[chunk.start : chunk.stop + 1])


def count_codes(codes: np.ndarray, n_codes: int) -> np.ndarray:
    counts = np.zeros(n_codes, np.int64)
    add_counts(codes.view(np.uint32), counts)
    return counts


def residuals_by_row(
    rows: Rows, row_offsets: np.ndarray, column_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sum, and sum of squares, of float64 values less the offsets."""
    sums, squares = np.empty((2, len(row_offsets)))
    residual_sums(rows, row_offsets, column_offsets, sums, squares)
    return sums, squares
