"""Build, transpose and cut up compressed rows."""

from collections.abc import Iterable
from functools import partial
from itertools import pairwise

import numpy as np

from skcf._input.ids import Ids
from skcf._kernels.lists import find_previous, mark_held
from skcf._kernels.rows import Rows, add_counts, append_entries, residual_sums, sort_by_counting
from skcf._utils.parallel import Workers, blocks, blocks_of_rows

_ENTRIES_PER_THREAD = 2**17
_LONG_STRETCH = 200

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns and values


def last_of_each_cell(entries: Entries, shape: tuple[int, int], workers: Workers) -> Rows:
    """Sort entries by row, then column. Of those in one cell, the last is kept."""
    rows = _sort_into_cells(entries, shape, workers)
    return _keep(rows, _is_last_in_cell(rows))


def latest_of_each_cell(
    cells: tuple[np.ndarray, np.ndarray],
    times: np.ndarray | None,
    shape: tuple[int, int],
    workers: Workers,
) -> Rows:
    """The same, but the last of the latest is kept, and the values are positions in `cells`."""
    rows = _sort_into_cells((*cells, np.arange(len(cells[0]), dtype=np.float64)), shape, workers)
    positions, is_last = rows.values.astype(np.int64), _is_last_in_cell(rows)
    if times is not None and not is_last.all():
        cell_of = np.cumsum(is_last) - is_last
        repeats = np.flatnonzero(~is_last | ~np.append(True, is_last[:-1]))
        order = np.lexsort((times[positions[repeats]], cell_of[repeats]))
        positions[repeats] = positions[repeats[order]]
    return _keep(rows._replace(values=positions), is_last)


def _sort_into_cells(entries: Entries, shape: tuple[int, int], workers: Workers) -> Rows:
    rows, columns, values = entries[0].view(np.uint32), entries[1].view(np.uint32), entries[2]
    swapped = ((columns[block], rows[block], values[block]) for block in blocks(len(rows)))
    by_column = _sort_into_rows(swapped, count_codes(columns, shape[1]), workers)
    return transpose(by_column, shape[0], workers)


def _is_last_in_cell(rows: Rows) -> np.ndarray:
    is_last = np.append(rows.columns[:-1] != rows.columns[1:], True)
    is_last[rows.starts[1:] - 1] = True
    return is_last


def _keep(rows: Rows, is_kept: np.ndarray) -> Rows:
    if is_kept.all():
        return rows
    n_dropped = np.searchsorted(np.flatnonzero(~is_kept), rows.starts)
    return Rows(rows.starts - n_dropped, rows.columns[is_kept], rows.values[is_kept])


def transpose(rows: Rows, n_columns: int, workers: Workers) -> Rows:
    def swapped(part: slice) -> Entries:
        starts, columns, values = part_of(rows, part)
        return columns, row_codes(starts) + np.uint32(part.start), values

    counts = count_codes(rows.columns, n_columns)
    return _sort_into_rows(map(swapped, blocks_of_rows(rows.starts)), counts, workers)


def _sort_into_rows(batches: Iterable[Entries], counts: np.ndarray, workers: Workers) -> Rows:
    """A counting sort, in which entries keep their order within each row."""
    starts = starts_of(counts)
    result = Rows(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1]))
    # Touch the memory in blocks, so that Ctrl-C never waits for all of its page faults.
    for block in blocks(starts[-1])[1:]:
        result.columns[block] = result.values[block] = 0
    free, n_parts = starts.copy(), min(workers.count, starts[-1] // _ENTRIES_PER_THREAD + 1)
    with workers.threads() as run:
        for batch in batches:
            parts = list(zip(*(np.array_split(array, n_parts) for array in batch), strict=True))
            tasks = [partial(append_entries, *parts[0], result._replace(starts=free))]
            for earlier, part in pairwise(parts):  # Each thread fills in after the one before it.
                free = free + count_codes(earlier[0], len(free))
                tasks.append(partial(append_entries, *part, result._replace(starts=free)))
            run(tasks)
    return result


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
    """A stable `np.argsort`, by way of `np.sort`, which is many times faster."""
    return np.sort(pair_keys(codes, np.arange(len(codes)))) & 0xFFFFFFFF


def grouped(ids: Ids) -> tuple[np.ndarray, np.ndarray]:
    """Where each id's rows start, and the row numbers by id. Each id's keep their order."""
    starts = starts_of(count_codes(ids.codes, len(ids.vocabulary)))
    order = np.empty(len(ids.codes), np.int64)
    sort_by_counting(ids.codes.view(np.uint32), starts.copy(), order)
    return starts, order


def kept(rows: Rows, is_kept: np.ndarray) -> Rows:
    """The same rows, with only the marked entries."""
    (entries,) = is_kept.nonzero()
    return Rows(entries.searchsorted(rows.starts), rows.columns[entries], rows.values[entries])


def row_codes(starts: np.ndarray) -> np.ndarray:
    """The row that each entry is in."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.uint32), np.diff(starts))


def row_entries(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts of some rows once set side by side, and where their entries now are."""
    return entries_between(starts[rows], starts[rows + 1])


def row_entries_or_none(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`row_entries`, where the row −1 of an unknown id is empty."""
    return entries_between(starts[np.maximum(rows, 0)], starts[rows + 1])


def entries_between(firsts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts of some ranges once set side by side, and all the numbers in those ranges."""
    counts = stops - firsts
    starts = starts_of(counts)
    return starts, np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], counts)


def find_cells(
    starts: np.ndarray, held: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where cells are, or would go, among the `held` columns; and which of them are there."""
    distinct, ranks = np.unique(rows, return_inverse=True)
    near_starts, near = row_entries(starts, distinct)
    keys = np.append(pair_keys(row_codes(near_starts), held[near]), 2**62)
    wanted = pair_keys(ranks, columns)
    found = np.searchsorted(keys, wanted)
    return starts[rows] + found - near_starts[ranks], keys[found] == wanted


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
    find_previous(starts, columns, np.full(int(columns.max(initial=0)) + 1, -1, np.int32), previous)
    return previous


def inserted(array: np.ndarray, places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`np.insert` for rising places. It copies whole stretches if those are long."""
    if len(places) * _LONG_STRETCH > len(array):
        return np.insert(array, places, values)
    cuts, firsts = np.unique(places, return_index=True)
    pairs = zip(np.split(values, firsts), np.split(array, cuts), strict=True)
    return np.concatenate([part for pair in pairs for part in pair])


def select_rows(rows: Rows, wanted: np.ndarray) -> Rows:
    starts, entries = row_entries(rows.starts, wanted)
    return Rows(starts, rows.columns[entries], rows.values[entries])


def part_of(rows: Rows, chunk: slice) -> Rows:
    """A run of rows, with only its own entries."""
    starts = slice_rows(rows, chunk).starts
    entries = slice(starts[0], starts[-1])
    return Rows(starts - starts[0], rows.columns[entries], rows.values[entries])


def slice_rows(rows: Rows, chunk: slice) -> Rows:
    """A run of rows for a kernel, which still counts its entries from the start of them all."""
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
