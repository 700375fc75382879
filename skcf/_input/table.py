"""The user's X, whose columns are taken out one at a time, untouched."""

import copy
import sys
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skcf._input.columns import SAMPLE_ROWS, USE_FROM_MATRIX

_NO_TABLE = (
    "X must be a pandas, polars or Arrow table, an array or a list of pairs, not a {}. "
    "Call .collect() on a lazy table, and pandas.DataFrame on a dict."
)


def without_arrow_dictionary(values: Any) -> Any:
    """The values, decoded if they are an Arrow dictionary or view, which NumPy and pandas misread.

    NumPy would fill in a dictionary's nulls, and pandas has no type for a `string_view`.
    """
    array = values
    if isinstance(getattr(values, "dtype", None), pd.ArrowDtype):
        array = getattr(values, "array", values).__arrow_array__()
    arrow_type = getattr(array, "type", None)
    if hasattr(arrow_type, "index_type"):  # a dictionary
        if str(array.type.value_type) == "string_view":
            return np.array(array.to_pylist(), object)  # Arrow cannot decode this one.
        return array.cast(array.type.value_type).to_numpy(zero_copy_only=False)
    if str(arrow_type) == "string_view":
        return array.cast("large_string").to_numpy(zero_copy_only=False)
    return values


def _as_frame(X: Any) -> Any:
    """A table from another library as one whose names we can read. All else stays as it is."""
    X = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(X, nw.DataFrame) or not hasattr(type(X), "columns"):
        return X
    if hasattr(X, "compute"):  # Dask
        return X.compute()
    if hasattr(X, "__arrow_c_stream__"):  # such as a RecordBatch
        return nw.from_arrow(X, backend="pyarrow")
    raise TypeError(_NO_TABLE.format(type(X).__name__))


def _objects(rows: list[Any] | tuple[Any, ...]) -> np.ndarray:
    """`np.array(rows, object)`, which is slow to find the shape of a long list of tuples."""
    if set(map(type, rows)) <= {tuple, list} and len(widths := set(map(len, rows))) == 1:
        shape = len(rows), widths.pop()
        return np.fromiter(chain.from_iterable(rows), object, shape[0] * shape[1]).reshape(shape)
    return np.array(rows, dtype=object)


class Table:
    """Any 2-D input. Converting it whole would turn large or zero-padded ids into floats.

    `names` is None unless the columns have text for names. `labels` is always there for messages
    and searches, with positions if there is nothing else.
    """

    def __init__(self, X: Any) -> None:
        kind = type(X).__name__
        if sparse.issparse(X):
            raise TypeError(f"X must be a table, not a sparse matrix. {USE_FROM_MATRIX}")
        if isinstance(X, np.ndarray) and X.dtype.names:
            X = pd.DataFrame(X)
        if not isinstance(X, pd.DataFrame | np.ndarray | list | tuple):
            X = _as_frame(X)
        self.is_list = isinstance(X, list | tuple)
        if isinstance(X, pd.DataFrame | nw.DataFrame):
            labels = list(X.columns)
        else:
            labels = []
            X = _objects(X) if self.is_list else np.asarray(X)
        if len(X.shape) == 0:
            raise TypeError(_NO_TABLE.format(kind))
        if X.shape[0] == 0:
            raise ValueError("X has no rows (0 samples); at least one (user, item) pair is needed.")
        if len(X.shape) != 2:
            raise ValueError(
                f"X must have one (user, item) pair in each row, but its shape is {X.shape}. "
                "Reshape your data: a single pair is [(user, item)]."
            )
        if isinstance(X, np.ndarray) and X.dtype.kind == "c":
            raise ValueError("Complex data not supported: ids must be integers or strings.")
        self.data = X
        self.n_rows, self.width = X.shape
        is_named = any(isinstance(label, str) for label in labels)
        self.names: tuple[str, ...] | None = tuple(map(str, labels)) if is_named else None
        if not is_named and isinstance(X, pd.DataFrame) and X.columns.name:
            labels = [f"{X.columns.name} {label}" for label in labels]  # A pivot's, not positions.
        self.labels: list[Any] = labels or list(range(self.width))

    def column(self, position: int) -> Any:
        """A column as a NumPy or pandas array."""
        if isinstance(self.data, np.ndarray):
            return self.data[:, position]
        if isinstance(self.data, pd.DataFrame):
            series = self.data[self.labels[position]] if self.names else None
            if not isinstance(series, pd.Series):  # by position, which is slower
                series = self.data.iloc[:, position]
            if isinstance(series.dtype, np.dtype):
                return series.to_numpy()
            return without_arrow_dictionary(series.array)
        series = self.data[:, position]
        decoded = without_arrow_dictionary(series.to_native())
        return decoded if isinstance(decoded, np.ndarray) else series.to_numpy()

    def select(self, rows: np.ndarray) -> "Table":
        """The table with only the rows at these positions."""
        part = copy.copy(self)
        part.data = self.data.iloc[rows] if isinstance(self.data, pd.DataFrame) else self.data[rows]
        part.n_rows = len(rows)
        return part

    def id_column(self, position: int) -> Any:
        """A column for `Ids.read`. Text stays in Arrow, to spare a Python string for each row."""
        if isinstance(self.data, nw.DataFrame) and "pyarrow" in sys.modules:
            series = self.data[:, position]
            if series.dtype == nw.String:
                return pd.array(series.to_arrow().cast("large_string"), "string[pyarrow]")
        return self.column(position)

    def first_values(self, position: int) -> Any:
        """The values of a column that guesses about it look at."""
        if isinstance(self.data, nw.DataFrame):
            return self.data[:SAMPLE_ROWS, position].to_list()
        return self.column(position)[:SAMPLE_ROWS]
