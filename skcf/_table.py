"""The user's X and y: find the columns, and take them out one at a time, untouched."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d, validate_data

from skcf._checks import require
from skcf._columns import Column, find_column, find_id_columns, usual_columns
from skcf._ids import Ids

MOST_COLUMNS = 10_000


class Table:
    """Any 2-D input. Converting it whole would turn large or zero-padded ids into floats."""

    def __init__(self, X: Any) -> None:
        kind = type(X).__name__
        if sparse.issparse(X):
            raise TypeError(
                "X must be a table of (user, item) pairs, not a sparse matrix. With "
                "`m = X.tocoo()`, use `np.column_stack([m.row, m.col])` and `m.data`."
            )
        if isinstance(X, np.ndarray) and X.dtype.names:
            X = pd.DataFrame(X)
        if not isinstance(X, pd.DataFrame):
            X = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(X, pd.DataFrame | nw.DataFrame):
            labels = list(X.columns)
        else:
            labels = []
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
        if len(X.shape) == 0:
            raise TypeError(
                f"X must be a table, an array or a list of pairs, not a {kind}. "
                "Call .collect() on a lazy table, and pandas.DataFrame on a dict."
            )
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
        self.labels: list[Any] = labels or list(range(self.width))

    def column(self, position: int) -> Any:
        """A NumPy or pandas array."""
        if isinstance(self.data, np.ndarray):
            return self.data[:, position]
        if isinstance(self.data, pd.DataFrame):
            series = self.data[self.labels[position]] if self.names else None
            if not isinstance(series, pd.Series):  # by position, which is slower
                series = self.data.iloc[:, position]
            return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
        return self.data[:, position].to_numpy()


@dataclass(frozen=True)
class Layout:
    """Where the ids were in the table given to `fit`."""

    names: tuple[str, ...] | None
    width: int
    user: int
    item: int
    time: int | None
    by_name: bool
    was_given: bool

    def __post_init__(self) -> None:
        require(self.width <= MOST_COLUMNS, "a table of ordinary width")
        positions = [self.user, self.item, self.time or 0]
        require(all(0 <= position < self.width for position in positions), "columns in the table")
        require(len(self.names) == self.width if self.names else not self.by_name, "column names")

    @classmethod
    def find(
        cls,
        table: Table,
        user_col: Column | None = None,
        item_col: Column | None = None,
        time_col: Column | None = None,
    ) -> "Layout":
        if table.width > MOST_COLUMNS:
            raise ValueError(
                f"X has {table.width:,} columns, and the limit is {MOST_COLUMNS:,}. It should have "
                "one row for each rating; turn a user × item matrix into that with DataFrame.stack."
            )
        if table.width < 2:
            raise ValueError(
                f"X has {table.width} feature(s) (shape={table.data.shape}) while a minimum of 2 "
                "is required: a user column and an item column."
            )
        labels = table.labels
        time = None if time_col is None else find_column(labels, "time", time_col)
        user, item = find_id_columns(labels, user_col, item_col, [] if time is None else [time])
        if time in (user, item):
            raise ValueError(f"time_col={time_col!r} is one of the id columns.")
        was_given = user_col is not None or item_col is not None
        is_usual = bool(usual_columns(labels, "user") or usual_columns(labels, "item"))
        by_name = table.names is not None and (was_given or is_usual)
        return cls(table.names, table.width, user, item, time, by_name, was_given)

    def ids(self, table: Table, fitted: BaseEstimator | None = None) -> tuple[Ids, Ids]:
        """The table's users and items. Pass the `fitted` estimator for any later table."""
        user, item = self._locate(table, fitted) if fitted is not None else (self.user, self.item)
        return Ids.read(table.column(user), "user"), Ids.read(table.column(item), "item")

    def times(self, table: Table) -> Any:
        """The time column, or None if there is none."""
        if self.time is None:
            return None
        if self.names and table.names:
            name = self.names[self.time]
            position = find_column(table.names, "time", name if name in table.names else None)
            return None if position is None else table.column(position)
        return table.column(self.time) if table.width == self.width else None

    @property
    def id_names(self) -> tuple[str, str]:
        return (self.names[self.user], self.names[self.item]) if self.names else ("user", "item")

    def refers_to(self, column: Column, position: int | None) -> bool:
        """Whether a name or a position means this column."""
        if position is None:
            return False
        return column in (position, position - self.width, self.names and self.names[position])

    def frame(self, users: np.ndarray, items: np.ndarray, times: Any = None) -> pd.DataFrame:
        """A table for an inner estimator: user, item and any time, under their own names."""
        columns = dict(zip(self.id_names, (users, items), strict=True))
        if times is not None:
            columns["time" if self.names is None else self.names[self.time or 0]] = times
        return pd.DataFrame(columns, copy=False)

    def sample(self, users: np.ndarray, items: np.ndarray) -> pd.DataFrame:
        """Pairs in a table as wide as the one given to `fit`."""
        columns = dict.fromkeys(range(self.width), 0) | {self.user: users, self.item: items}
        return pd.DataFrame(columns).set_axis(self.names or range(self.width), axis=1)

    def _locate(self, table: Table, fitted: BaseEstimator) -> tuple[int, int]:
        if table.names == self.names and table.width == self.width:
            return self.user, self.item
        if table.names is None and table.width == self.width and (self.user, self.item) == (0, 1):
            return 0, 1
        if table.names and self.by_name:
            wanted = self.id_names
            if all(table.names.count(name) == 1 for name in wanted):
                return table.names.index(wanted[0]), table.names.index(wanted[1])
        if table.names and not self.was_given:
            users, items = usual_columns(table.names, "user"), usual_columns(table.names, "item")
            if len(users) == len(items) == 1:
                return users[0], items[0]
        validate_data(fitted, nw.to_native(table.data, pass_through=True), **_NAMES_AND_WIDTH)
        return self.user, self.item


_NAMES_AND_WIDTH = {"reset": False, "skip_check_array": True}


def read_target(y: Any, n_rows: int, rating_range: tuple[float, float] | None = None) -> np.ndarray:
    """The ratings as finite float64."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    given = np.asarray(y)
    if given.ndim != 1 or given.dtype.kind == "c":
        given = column_or_1d(given, warn=True)
    if len(given) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(given)} ratings."
        )
    if given.dtype.kind in "mM":
        raise ValueError(f"y must hold ratings, but it holds times ({given.dtype}).")
    numbers = given if given.dtype.kind in "biuf" else pd.to_numeric(given, errors="coerce")
    ratings = np.asarray(numbers, dtype=np.float64)
    if not (is_finite := np.isfinite(ratings)).all():
        row = int(is_finite.argmin())
        found = "missing (NaN)" if pd.isna(given[row]) else repr(given[row : row + 1].tolist()[0])
        raise ValueError(
            f"The rating in row {row} (counting from 0) is {found}, not a finite number. "
            "Drop or correct that row."
        )
    if rating_range is not None:
        low, high = np.array(rating_range, given.dtype if given.dtype.kind == "f" else np.float64)
        is_outside = (ratings < low) | (ratings > high)
        if is_outside.any():
            row = int(is_outside.argmax())
            raise ValueError(
                f"The rating in row {row} (counting from 0) is {ratings[row]:g}, outside "
                f"rating_range={rating_range}. Correct the row or widen the range."
            )
        ratings = np.clip(ratings, *rating_range)  # float32's 0.3 is a little over 0.3.
    return ratings


def read_times(column: Any) -> np.ndarray:
    """Datetimes or Unix seconds, as float64 seconds."""
    times = pd.Series(column).infer_objects()
    if pd.api.types.infer_dtype(times) in ("date", "datetime", "datetime64"):
        times = (pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    if times.dtype.kind not in "iuf":
        raise ValueError(
            f"Times must be datetimes or Unix seconds, but they look like {times.iloc[0]!r}. "
            "Convert text with pandas.to_datetime."
        )
    seconds = times.to_numpy(dtype=np.float64, na_value=np.nan)
    if not (is_finite := np.isfinite(seconds)).all():
        raise ValueError(f"The time in row {is_finite.argmin()} (counting from 0) is missing.")
    return seconds
