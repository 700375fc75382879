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
    native = nw.from_native(value, eager_only=True, pass_through=True)
    return isinstance(value, pd.Series) or isinstance(native, nw.DataFrame)


def to_plain(table: Any) -> tuple[Any, ...]:
    """Sparse columns go together, as there may be thousands."""
    frame = as_frame(table)
    is_sparse = np.array([isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes], bool)
    levels = [_pack(frame.index.get_level_values(n)) for n in range(frame.index.nlevels)]
    dense = [_pack(column) for _, column in frame.loc[:, ~is_sparse].items()]
    matrix = sparse_matrix(frame.loc[:, is_sparse]) if is_sparse.any() else None
    cells = None if matrix is None else (matrix.data, matrix.indices, matrix.indptr)
    return (
        _pack(frame.columns),
        list(frame.index.names),
        levels,
        is_sparse.view(np.uint8),
        dense,
        cells,
    )


def from_plain(plain: tuple[Any, ...]) -> pd.DataFrame:
    labels, names, levels, is_sparse, dense, cells = plain
    keys = [pd.Index(_unpack(*level), name=name) for level, name in zip(levels, names, strict=True)]
    places = np.flatnonzero(is_sparse == 0), np.flatnonzero(is_sparse)
    columns = {at: _unpack(*column) for at, column in zip(places[0], dense, strict=True)}
    if cells is not None:
        matrix = sparse.csr_array(cells, (len(keys[0]), len(places[1])))
        matrix.check_format()
        columns |= pd.DataFrame.sparse.from_spmatrix(matrix, columns=places[1]).items()
    frame = pd.DataFrame(dict(sorted(columns.items())))
    index = keys[0] if len(keys) == 1 else pd.MultiIndex.from_arrays(keys)
    return frame.set_axis(index).set_axis(pd.Index(_unpack(*labels)), axis=1)


def _pack(values: Any) -> tuple[str, Any]:
    column = pd.Series(values.array, dtype=values.dtype)
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "category", (
            _pack(dtype.categories),
            column.cat.codes.to_numpy(),
            bool(dtype.ordered),
        )
    if isinstance(dtype, np.dtype) and dtype.kind in "iufbmM":
        array = column.to_numpy()
        return "numpy", (
            dtype.str,
            array if dtype.kind in "iuf" else array.view(f"i{dtype.itemsize}"),
        )
    cells, is_filled = column.to_numpy(object), column.notna().to_numpy()
    forms = {
        (c.dtype.kind, c.shape) if isinstance(c, np.ndarray) else None for c in cells[is_filled]
    }
    if len(forms) == 1 and (form := forms.pop()) and form[0] in "iuf":
        return "embeddings", (np.stack(list(cells[is_filled])), is_filled.view(np.uint8))
    listed = [[*cell.items()] if isinstance(cell, dict) else None for cell in cells]
    pairs = zip(np.where(is_filled, cells, None), listed, strict=True)
    text = json.dumps(
        [c if items is None else {"dict": items} for c, items in pairs], default=_as_json
    )
    name = "object" if isinstance(dtype, pd.ArrowDtype | pd.IntervalDtype) else str(dtype)
    return "cells", (name, np.frombuffer(text.encode(), np.uint8))


def _as_json(cell: Any) -> Any:
    if isinstance(cell, date | np.datetime64 | pd.Period):
        moment = cell.to_timestamp() if isinstance(cell, pd.Period) else pd.Timestamp(cell)
        return {"time": moment.isoformat()}
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, np.ndarray | np.generic):
        return cell.tolist()
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    return float(cell) if isinstance(cell, Decimal) else None if cell is pd.NA else str(cell)


def _from_json(node: dict[str, Any]) -> Any:
    return pd.Timestamp(node["time"]) if "time" in node else dict(node["dict"])


def _unpack(kind: str, parts: tuple[Any, ...]) -> pd.Series:
    if kind == "category":
        return pd.Series(pd.Categorical.from_codes(parts[1], _unpack(*parts[0]), parts[2]))
    if kind == "numpy":
        return pd.Series(parts[1].view(parts[0]))
    if kind == "embeddings":
        rows = pd.Series(list(parts[0]), np.flatnonzero(parts[1]), object)
        return rows.reindex(range(len(parts[1])))
    cells = pd.Series(json.loads(parts[1].tobytes(), object_hook=_from_json), dtype=object)
    return cells.astype(parts[0])
