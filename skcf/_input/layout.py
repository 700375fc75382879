"""Where the ids and times are in the table given to `fit`, and in later ones."""

import warnings
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skcf._input.columns import MOST_COLUMNS, Column, Given, find_column, find_columns
from skcf._input.ids import Ids
from skcf._input.names import usual_columns
from skcf._input.table import Table
from skcf._input.times import read_times
from skcf._utils.checks import require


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
        if table.width < 2:
            raise ValueError(
                f"X has {table.width} feature(s) (shape={table.data.shape}) while a minimum of 2 "
                "is required: a user column and an item column."
            )
        labels = table.labels
        time = None if time_col is None else find_column(labels, "time", time_col)
        given: Given = {"user": user_col, "item": item_col, "time": False if time is None else time}
        found = find_columns(labels, given, table.first_values)
        user, item = found["user"], found["item"]
        was_given = user_col is not None or item_col is not None
        is_usual = bool(usual_columns(labels, "user") or usual_columns(labels, "item"))
        by_name = table.names is not None and (was_given or is_usual)
        return cls(table.names, table.width, user, item, time, by_name, was_given)

    def ids(self, table: Table, fitted: BaseEstimator | None = None) -> tuple[Ids, Ids]:
        """The table's users and items. Pass the `fitted` estimator for any later table."""
        user, item = self._locate(table, fitted) if fitted is not None else (self.user, self.item)
        return Ids.read(table.id_column(user), "user"), Ids.read(table.id_column(item), "item")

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
        names = self.of_frame(times is not None).names or ()
        columns = dict(zip(names, (users, items, times), strict=False))
        return pd.DataFrame(columns, copy=False)

    def of_frame(self, with_time: bool) -> "Layout":
        """The layout of that table."""
        time = self.names[self.time] if self.names and self.time is not None else "time"
        names = (*self.id_names, time)[: 2 + with_time]
        return Layout(names, len(names), 0, 1, 2 if with_time else None, True, True)

    def sample(self, users: np.ndarray, items: np.ndarray) -> pd.DataFrame:
        """Pairs in a table as wide as the one given to `fit`."""
        columns = dict.fromkeys(range(self.width), 0) | {self.user: users, self.item: items}
        return pd.DataFrame(columns).set_axis(self.names or range(self.width), axis=1)

    def _locate(self, table: Table, fitted: BaseEstimator) -> tuple[int, int]:
        if table.names == self.names and table.width == self.width:
            return self.user, self.item
        # Plain pairs suit a model whose only other column was the time.
        widths = self.width, 2 if (self.width, self.time) == (3, 2) else self.width
        if table.names is None and table.width in widths and (self.user, self.item) == (0, 1):
            return 0, 1
        if table.names is None and table.width == 2 and self.by_name and self.user < self.item:
            return 0, 1  # As with named ones, the other columns may be left out.
        if table.names and self.by_name:
            wanted = self.id_names
            if all(table.names.count(name) == 1 for name in wanted):
                return table.names.index(wanted[0]), table.names.index(wanted[1])
        if table.names and not self.was_given:
            users, items = usual_columns(table.names, "user"), usual_columns(table.names, "item")
            if len(users) == len(items) == 1:
                by_name, by_position = (users[0], items[0]), (self.user, self.item)
                if self.names is None and table.width == self.width and by_name != by_position:
                    return _better_known(table, fitted, by_name, by_position)
                return by_name
        validate_data(fitted, nw.to_native(table.data, pass_through=True), **_NAMES_AND_WIDTH)
        return self.user, self.item


_NAMES_AND_WIDTH = {"reset": False, "skip_check_array": True}


def _better_known(table: Table, fitted: Any, *readings: tuple[int, int]) -> tuple[int, int]:
    """Of two choices of user and item columns, the one in which the model knows more ids."""
    first, second = (
        pd.Series(table.column(user)).isin(fitted.users_).sum()
        + pd.Series(table.column(item)).isin(fitted.items_).sum()
        for user, item in readings
    )
    if first == second:
        raise ValueError(
            f"The model was fitted without column names, and the names {table.labels} do not "
            "follow its order. Pass an array in the order given to fit, or fit on a named table."
        )
    return readings[0] if first > second else readings[1]


def usual_time_column(table: Table, features: list[str]) -> int | None:
    """Nobody asked for this column, so one that cannot be used is no reason to stop."""
    try:
        position = find_column(table.labels, "time") if table.width > 2 else None
        if position is not None and str(table.labels[position]) in features:
            return None  # such as an item's date of release
        if position is not None:
            read_times(table.column(position))
    except ValueError as error:
        message = f"The lists will ignore time. {error} To silence this, set time_col=False."
        warnings.warn(message, stacklevel=5)
        return None
    return position
