"""`from_matrix`: from a user × item matrix to a table of ratings."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from skcf._input.ids import Ids
from skcf._input.names import is_id_name, kind_of_name
from skcf._input.table import Table
from skcf._utils.checks import check_option
from skcf.datasets._values import TOTAL, is_unrated, to_numbers


def from_matrix(
    matrix: Any, unrated: Any = None, rows: Literal["user", "item"] = "user"
) -> pd.DataFrame:
    """Turn a wide table or a matrix into a table with one row for each rating.

    Parameters
    ----------
    matrix : DataFrame, 2-D array or SciPy sparse matrix
        A table's labels become the ids. If it has no index of its own, a first column of text,
        or one named like an id, labels the rows. Otherwise the ids count from 0.
    unrated : number, str or list of them, optional
        Values that mean no rating, such as 0 or 99. Empty, NaN, False and unstored cells
        always do.
    rows : {"user", "item"}, default="user"
        What each row stands for.

    Returns
    -------
    ratings : pandas.DataFrame
        Columns ``user``, ``item`` and ``rating``, as from `read_ratings`. A cell that a sparse
        matrix stores twice gives two rows. Margins, such as a crosstab's ``All``, give none.

    Examples
    --------
    >>> from skcf.datasets import from_matrix
    >>> from_matrix([[5, 0], [0, 3]], unrated=0)
       user  item  rating
    0     0     0     5.0
    1     1     1     3.0
    """
    user_axis = 0 if check_option("rows", rows, ["user", "item"]) == "user" else 1
    cells, labels = _cells_and_labels(matrix)
    if sparse.issparse(cells):
        stored = sparse.coo_array(cells)  # Going through CSR would add repeated cells up.
        order = np.lexsort((stored.col, stored.row))
        places = tuple(axis[order] for axis in stored.coords)
        values = stored.data[order]
    else:
        places = np.nonzero(pd.notna(cells))
        values = cells[places]
    # `places` has the row and the column of each value. As the index, it lets errors name a cell.
    column = pd.Series(values, pd.MultiIndex.from_arrays(places), name="rating").infer_objects()
    is_kept = ~is_unrated(column, "")
    if unrated is not None:
        is_kept &= ~is_unrated(column, unrated)
    if column.dtype == bool:
        is_kept &= column.to_numpy()
    elif column.dtype == object:  # Flags among other kinds of value.
        is_kept &= np.array([value is not False for value in values], bool)
        column = column.mask([value is True for value in values], 1)
    ids = {}
    for role, axis in ("user", user_axis), ("item", 1 - user_axis):
        ids[role] = Ids.of(labels[axis], role).raw[places[axis][is_kept]]
    ratings = to_numbers(column[is_kept], None, "If that means no rating, set unrated.")
    return pd.DataFrame(ids | {"rating": ratings})


def _without_margins(matrix: pd.DataFrame) -> pd.DataFrame:
    """The table without a last row or column of totals or means."""
    if matrix.empty:
        return matrix
    if _names_margin(matrix.index[-1]) and _names_margin(matrix.columns[-1]):
        return matrix.iloc[:-1, :-1]
    # Alone, the label may be a title, so the numbers must bear it out.
    if _names_margin(matrix.columns[-1]) and _ends_with_summary(matrix):
        return matrix.iloc[:, :-1]
    if _names_margin(matrix.index[-1]) and _ends_with_summary(matrix.T):
        return matrix.iloc[:-1]
    return matrix


def _names_margin(label: object) -> bool:
    return label == "All" or TOTAL.fullmatch(str(label)) is not None


def _ends_with_summary(matrix: pd.DataFrame) -> bool:
    """Whether the last column is the sum or the mean of the others, to one decimal."""
    numbers = matrix.apply(pd.to_numeric, errors="coerce").astype(float)
    others, last = numbers.iloc[:, :-1], numbers.iloc[:, -1]
    summaries = others.sum(axis=1), others.mean(axis=1)
    return any(np.allclose(last, summary, atol=0.05, equal_nan=True) for summary in summaries)


def _cells_and_labels(matrix: Any) -> tuple[Any, list[Any]]:
    """The cells as a dense or sparse array, and the ids of its rows and of its columns."""
    if sparse.issparse(matrix):
        return matrix, [np.arange(n) for n in matrix.shape]
    if isinstance(matrix, np.ma.MaskedArray):
        is_flags = matrix.dtype == bool
        matrix = matrix.filled(False) if is_flags else np.ma.filled(matrix.astype(float), np.nan)
    if not isinstance(matrix, pd.DataFrame):
        table = Table(matrix)
        matrix = pd.DataFrame({label: table.column(n) for n, label in enumerate(table.labels)})
    if _first_column_labels_rows(matrix):
        matrix = matrix.iloc[:, 1:].set_axis(matrix.iloc[:, 0])
    if matrix.columns.nlevels > 1 and matrix.columns.get_level_values(0).nunique() == 1:
        matrix = matrix.droplevel(0, axis=1)  # As pivot_table leaves it.
    matrix = _without_margins(matrix)
    is_sparse = all(getattr(dtype, "fill_value", None) == 0 for dtype in matrix.dtypes)
    cells = matrix.sparse.to_coo() if is_sparse else matrix.to_numpy()
    return cells, [matrix.index, matrix.columns]


def _first_column_labels_rows(matrix: pd.DataFrame) -> bool:
    """Whether a table has its rows' ids in the first column, and not in its index."""
    has_index = matrix.index.name is not None or not isinstance(matrix.index, pd.RangeIndex)
    if has_index or matrix.shape[1] == 0:
        return False
    name, first = matrix.columns[0], matrix.iloc[:, 0]
    if kind_of_name(name) in ("user", "item", "title", "row number"):
        return True
    is_only_id = is_id_name(name) and not is_id_name(matrix.columns[-1])
    is_text = first.notna().all() and pd.to_numeric(first, errors="coerce").isna().all()
    return first.is_unique and (is_only_id or (is_text and isinstance(name, str)))
