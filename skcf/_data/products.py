"""Sparse float32 rows, and their products with tables. No row's result depends on another's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skcf._data.sparse import kept, lengths, row_codes, starts_of, transposed
from skcf._kernels import products as kernels
from skcf._kernels.rows import Rows
from skcf._kernels.select import unpack_descending

# 2³² over the golden ratio and over the plastic number. Their multiples spread evenly.
_GOLDEN, _PLASTIC = 0x9E3779B9, 0xC13FA9A9


def with_values(rows: Rows, values: np.ndarray) -> Rows:
    return Rows(rows.starts, rows.columns, values.astype(np.float32, copy=False))


def scaled(rows: Rows, by_row: np.ndarray, by_column: np.ndarray) -> Rows:
    """The cells of `rows`, with each value replaced by `by_row[row] * by_column[column]`."""
    values = by_column.astype(np.float32)[rows.columns]
    values *= np.repeat(by_row.astype(np.float32), lengths(rows))
    return with_values(rows, values)


def as_rows(columns: np.ndarray, values: Any = 1) -> Rows:
    """Rows of equal length, from a 2-D array of columns and `values` that broadcast to it."""
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    cells = np.empty(columns.shape, np.float32)
    cells[...] = values
    return Rows(starts, columns.astype(np.uint32, copy=False).ravel(), cells.ravel())


def no_rows(n_rows: int) -> Rows:
    """So many rows, all empty."""
    return as_rows(np.empty((n_rows, 0), np.uint32))


def stacked(parts: Sequence[Rows]) -> Rows:
    """The rows of each part, one part under another."""
    return Rows(
        starts_of(np.concatenate([lengths(part) for part in parts])),
        np.concatenate([part.columns for part in parts]),
        np.concatenate([part.values for part in parts]),
    )


def hash_uniform(codes: np.ndarray, salt: np.ndarray | None = None) -> np.ndarray:
    """A fixed number from 0 to 1 for each code, and any salt, in place of a random draw."""
    mixed = codes.astype(np.uint32) * np.uint32(_GOLDEN)
    if salt is not None:  # The sum is linear in both, so a shift and a product scramble it.
        mixed += salt.astype(np.uint32) * np.uint32(_PLASTIC)
        mixed = (mixed ^ mixed >> 15) * np.uint32(_GOLDEN)
    return mixed / 2**32


def subsampled(rows: Rows, longest: int, *, alike: bool) -> Rows:
    """Keep each entry of a long row with the chance `longest / length`.

    If `alike`, all rows share one draw for each column, so they favour the same columns.
    """
    counts = lengths(rows)
    if counts.max() <= longest:
        return rows
    draws = hash_uniform(rows.columns, None if alike else row_codes(rows.starts))
    return kept(rows, draws * np.repeat(counts, counts) < longest)


def largest(
    rows: Rows, table: Rows, n_columns: int, size: int, skipped: Rows | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of the `size` largest entries in each row of `rows @ table`.

    They come largest first, padded with zeros. Each row's `skipped` columns are left out.
    """
    keys = np.empty((len(rows.starts) - 1, size), np.int64)
    tally = kernels.Tally(
        sums=np.zeros(n_columns, np.float32),
        touched=np.empty(n_columns + 1, np.uint32),
        keys=np.empty(n_columns + 1, np.int64),
    )
    kernels.largest_sums(rows, table, skipped or no_rows(len(keys)), tally, keys)
    keys.sort()
    return unpack_descending(keys)


def positive_rows(columns: np.ndarray, values: np.ndarray) -> Rows:
    """Rows from 2-D arrays of columns and values, without the entries that are not positive."""
    is_kept = values > 0
    starts = starts_of(is_kept.sum(axis=1))
    return Rows(starts, columns[is_kept], values[is_kept].astype(np.float32, copy=False))


def places_among(chosen: np.ndarray, n_columns: int) -> np.ndarray:
    """Each column's place in `chosen`, or `len(chosen)` if it is not there."""
    places = np.full(n_columns, len(chosen), np.uint32)
    places[chosen] = np.arange(len(chosen))
    return places


def among(rows: Rows, chosen: np.ndarray, n_columns: int) -> Rows:
    """Only the chosen columns, numbered by their places."""
    rows = rows._replace(columns=places_among(chosen, n_columns)[rows.columns])
    return kept(rows, rows.columns < len(chosen))


def to_dense(rows: Rows, n_columns: int) -> np.ndarray:
    """The rows as an array, in which a repeated column adds up."""
    identity = as_rows(np.arange(len(rows.starts) - 1)[:, None])
    return _dense_product(identity, rows, n_columns)


def gram_matrix(rows: Rows, n_columns: int) -> np.ndarray:
    """`rows.T @ rows`, as an array."""
    return _dense_product(transposed(rows, n_columns), rows, n_columns)


def _dense_product(rows: Rows, table: Rows, n_columns: int) -> np.ndarray:
    out = np.zeros((len(rows.starts) - 1, n_columns), np.float32)
    kernels.add_product(rows, table, out)
    return out
