"""Tables that are parameters, such as `item_features`, to and from tuples of plain arrays."""

import json
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skcf._features.columns import sparse_matrix
from skcf._features.reading import as_frame


def is_table(value: Any) -> bool:
    """Whether it is a pandas Series, or a data frame of any library."""
    native = nw.from_native(value, eager_only=True, pass_through=True)
    return isinstance(value, pd.Series) or isinstance(native, nw.DataFrame)


def to_plain(table: Any) -> tuple[Any, ...]:
    """A table as nested tuples of arrays and strings, which `from_plain` reads."""
    frame = as_frame(table)
    labels = _pack(frame.columns)
    levels = [_pack(frame.index.get_level_values(n)) for n in range(frame.index.nlevels)]
    is_sparse = np.array([isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes], bool)
    dense = [_pack(column) for _, column in frame.loc[:, ~is_sparse].items()]
    csr = None
    if is_sparse.any():  # Sparse columns go together, as there may be thousands.
        matrix = sparse_matrix(frame.loc[:, is_sparse])
        csr = matrix.data, matrix.indices, matrix.indptr
    return labels, list(frame.index.names), levels, is_sparse.view(np.uint8), dense, csr


def from_plain(plain: tuple[Any, ...]) -> pd.DataFrame:
    """The table that `to_plain` was given, as a pandas one."""
    labels, names, levels, is_sparse, dense, csr = plain
    keys = [pd.Index(_unpack(*level), name=name) for level, name in zip(levels, names, strict=True)]
    index = keys[0] if len(keys) == 1 else pd.MultiIndex.from_arrays(keys)
    dense_positions = np.flatnonzero(is_sparse == 0)
    columns = {at: _unpack(*column) for at, column in zip(dense_positions, dense, strict=True)}
    if csr is not None:
        sparse_positions = np.flatnonzero(is_sparse)
        matrix = sparse.csr_array(csr, shape=(len(index), len(sparse_positions)))
        matrix.check_format()
        columns |= pd.DataFrame.sparse.from_spmatrix(matrix, columns=sparse_positions).items()
    frame = pd.DataFrame(dict(sorted(columns.items())))
    return frame.set_axis(index).set_axis(pd.Index(_unpack(*labels)), axis=1)


def _pack(values: Any) -> tuple[str, Any]:
    """A column or an index, as the name of an encoding and its parts."""
    column = pd.Series(values.array, dtype=values.dtype)
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        return "category", (_pack(dtype.categories), codes, bool(dtype.ordered))
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return "numpy", (dtype.str, column.to_numpy())
    if isinstance(dtype, np.dtype) and dtype.kind in "bmM":  # Files hold only arrays of numbers.
        return "numpy", (dtype.str, column.to_numpy().view(f"i{dtype.itemsize}"))
    cells = column.to_numpy(object)
    is_filled = column.notna().to_numpy()
    if _are_embeddings(cells[is_filled]):
        return "embeddings", (np.stack(list(cells[is_filled])), is_filled.view(np.uint8))
    # A dict goes as its pairs, as JSON would turn its keys into strings.
    listed = [
        {"dict": list(cell.items())} if isinstance(cell, dict) else cell
        for cell in np.where(is_filled, cells, None)
    ]
    text = json.dumps(listed, default=_as_json)
    # pandas cannot always rebuild these two from their names.
    name = "object" if isinstance(dtype, pd.ArrowDtype | pd.IntervalDtype) else str(dtype)
    return "cells", (name, np.frombuffer(text.encode(), np.uint8))


def _unpack(encoding: str, parts: tuple[Any, ...]) -> pd.Series:
    """The column that `_pack` was given."""
    if encoding == "category":
        categories, codes, is_ordered = parts
        return pd.Series(pd.Categorical.from_codes(codes, _unpack(*categories), is_ordered))
    if encoding == "embeddings":
        vectors, is_filled = parts
        rows = pd.Series(list(vectors), index=np.flatnonzero(is_filled), dtype=object)
        return rows.reindex(range(len(is_filled)))
    dtype, array = parts
    if encoding == "numpy":
        return pd.Series(array.view(dtype))
    cells = json.loads(array.tobytes(), object_hook=_from_json)
    return pd.Series(cells, dtype=object).astype(dtype)


def _are_embeddings(cells: np.ndarray) -> bool:
    """Whether they are all arrays of one shape, and of one kind of number."""
    if not all(isinstance(cell, np.ndarray) and cell.dtype.kind in "iuf" for cell in cells):
        return False
    return len({(cell.dtype.kind, cell.shape) for cell in cells}) == 1


def _as_json(cell: Any) -> Any:
    """The nearest thing that JSON can hold, for a cell that it cannot."""
    if isinstance(cell, date | np.datetime64 | pd.Period):
        moment = cell.to_timestamp() if isinstance(cell, pd.Period) else pd.Timestamp(cell)
        return {"time": moment.isoformat()}
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, np.ndarray | np.generic):
        return cell.tolist()
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    if isinstance(cell, Decimal):
        return float(cell)
    return None if cell is pd.NA else str(cell)


def _from_json(node: dict[str, Any]) -> Any:
    return pd.Timestamp(node["time"]) if "time" in node else dict(node["dict"])
