"""Sparse float32 rows, and their products with tables. No row's result depends on another's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from skcf._data.sparse import holds_entries, kept, lengths, row_codes, select_rows, starts_of
from skcf._kernels import products as kernels
from skcf._kernels.rows import Rows
from skcf._kernels.select import unpack_descending

_GOLDEN, _PLASTIC = 0x9E3779B9, 0xC13FA9A9  # Irrational shares of 2³², whose multiples spread well.


def padded_width(width: int) -> int:
    """The width that a dense table is padded to."""
    return -(-width // kernels.STRIP) * kernels.STRIP


def with_values(rows: Rows, values: np.ndarray) -> Rows:
    return Rows(rows.starts, rows.columns, values.astype(np.float32, copy=False))


def scaled(rows: Rows, by_row: np.ndarray, by_column: np.ndarray) -> Rows:
    """The same cells, each holding its row's number times its column's."""
    values = by_column.astype(np.float32)[rows.columns]
    values *= np.repeat(by_row.astype(np.float32), lengths(rows))
    return with_values(rows, values)


def as_rows(columns: np.ndarray, values: Any = 1) -> Rows:
    """Rows of equal length, from a 2-D array."""
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    cells = np.empty(columns.shape, np.float32)
    cells[...] = values
    return Rows(starts, columns.astype(np.uint32, copy=False).ravel(), cells.ravel())


def no_rows(n_rows: int) -> Rows:
    return as_rows(np.empty((n_rows, 0), np.uint32))


def identity(n_rows: int) -> Rows:
    return as_rows(np.arange(n_rows)[:, None])


def side_by_side(parts: Sequence[Rows]) -> Rows:
    """Each row holds its entries from all the parts."""
    order = np.arange(len(parts) * len(lengths(parts[0]))).reshape(len(parts), -1).T.ravel()
    rows = select_rows(stacked(parts), order)
    return rows._replace(starts=rows.starts[:: len(parts)])


def holds(rows: Rows, columns: np.ndarray) -> np.ndarray:
    """Whether each row has each of its row of `columns`."""
    return holds_entries(rows, as_rows(columns)).reshape(columns.shape)


def stacked(parts: Sequence[Rows]) -> Rows:
    starts = starts_of(np.concatenate([lengths(part) for part in parts]))
    columns, values = (np.concatenate([part[field] for part in parts]) for field in (1, 2))
    return Rows(starts, columns, values)


def transposed(rows: Rows, n_columns: int) -> Rows:
    shape = len(rows.starts) - 1, n_columns
    starts = rows.starts.astype(np.int32)  # Else SciPy would copy the columns to 64 bits.
    matrix = sparse.csr_array((rows.values, rows.columns.view(np.int32), starts), shape).tocsc()
    return Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)


def hash_uniform(codes: np.ndarray, salt: np.ndarray | None = None) -> np.ndarray:
    """A fixed number from 0 to 1 for each code, in place of a random draw."""
    mixed = codes.astype(np.uint32) * np.uint32(_GOLDEN)
    if salt is not None:
        mixed += salt.astype(np.uint32) * np.uint32(_PLASTIC)
        mixed = (mixed ^ mixed >> 15) * np.uint32(_GOLDEN)
    return mixed / 2**32


def subsampled(rows: Rows, longest: int, *, alike: bool) -> Rows:
    """Sample long rows down to about `longest`. If `alike`, they favour the same columns."""
    counts = lengths(rows)
    if counts.max() <= longest:
        return rows
    draws = hash_uniform(rows.columns, None if alike else row_codes(rows.starts))
    return kept(rows, draws * np.repeat(counts, counts) < longest)


def largest(
    rows: Rows, table: Rows, n_columns: int, size: int, skipped: Rows | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and sums of the largest entries of `rows @ table`, in order; then zeros."""
    keys = np.empty((len(rows.starts) - 1, size), np.int64)
    spare = np.empty(n_columns + 1, np.uint32), np.empty(n_columns + 1, np.int64)
    tally = kernels.Tally(np.zeros(n_columns, np.float32), *spare)
    kernels.largest_sums(rows, table, skipped or no_rows(len(keys)), tally, keys)
    keys.sort()
    return unpack_descending(keys)


def positive_rows(columns: np.ndarray, values: np.ndarray) -> Rows:
    is_kept = values > 0
    starts = starts_of(is_kept.sum(axis=1))
    return Rows(starts, columns[is_kept], values[is_kept].astype(np.float32, copy=False))


def places_among(chosen: np.ndarray, n_columns: int) -> np.ndarray:
    """Each column's place among the chosen ones, or else their number."""
    places = np.full(n_columns, len(chosen), np.uint32)
    places[chosen] = np.arange(len(chosen))
    return places


def among(rows: Rows, chosen: np.ndarray, n_columns: int) -> Rows:
    """Only the chosen columns, numbered by their places."""
    rows = rows._replace(columns=places_among(chosen, n_columns)[rows.columns])
    return kept(rows, rows.columns < len(chosen))


def to_dense(rows: Rows, n_columns: int) -> np.ndarray:
    """The rows as an array, in which a repeated column adds up."""
    return _product(identity(len(rows.starts) - 1), rows, n_columns)


def gram_matrix(rows: Rows, n_columns: int) -> np.ndarray:
    """`rows.T @ rows`, as an array."""
    return _product(transposed(rows, n_columns), rows, n_columns)


def _product(rows: Rows, table: Rows, n_columns: int) -> np.ndarray:
    out = np.zeros((len(rows.starts) - 1, n_columns), np.float32)
    kernels.add_product(rows, table, out)
    return out
