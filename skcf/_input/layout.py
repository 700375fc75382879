"""Where the ids and times are in the table given to `fit`, and in later ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skcf._input.columns import MOST_COLUMNS, Column, Given, find_column, find_columns, only_one
from skcf._input.contents import peeking
from skcf._input.dates import CLOCK, DTYPE, parse_clocks
from skcf._input.ids import Ids
from skcf._input.names import Role, kind_of_name, usual_columns
from skcf._input.table import Table
from skcf._input.time_column import date_column, is_event_time, time_candidates
from skcf._input.times import labelled, read_times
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

    def ids_by_name(self, table: Table) -> tuple[Ids, Ids]:
        """The users and items of any table: in columns named like ours, or else as usual."""
        columns = self.id_names if set(self.id_names) <= set(table.names or ()) else ()
        return Layout.find(table, *columns).ids(table)

    def times(self, table: Table) -> Any:
        """The time column, or None if there is none."""
        position = self._locate_time(table)
        return None if position is None else time_values(table, position)

    def seconds(self, table: Table, held: np.ndarray | None) -> np.ndarray | None:
        """The table's times, if any. Numbers are read like the times `held` by a model."""
        column = self.times(table)
        return None if column is None else read_times(column, None if held is None else held[0])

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

    def _locate_time(self, table: Table) -> int | None:
        if self.time is None or table.width == 2:
            return None
        by_position = self.time if table.width == self.width else None
        if table.names is None:
            return by_position
        if self.names is None:
            users, items = usual_columns(table.names, "user"), usual_columns(table.names, "item")
            is_in_order = users in ([], [self.user]) and items in ([], [self.item])
            if is_in_order and by_position is not None:
                return by_position
            return usual_time_column(table)
        name = self.names[self.time]
        if name in table.names:
            return find_column(table.names, "time", name)
        # A column that was there at fit is known not to be the time.
        new = [at for at, label in enumerate(table.names) if label not in self.names]
        found = time_candidates(table.names, peeking(table.first_values), new) if new else []
        labels = [table.names[at] for at in found]
        if len(found) > 1 or (found and not usual_columns(labels, "time")):
            raise ValueError(
                f"X has times in {labels}, but lacks the column {name!r} that held them at fit. "
                f"Rename the right one to {name!r}, or drop them."
            )
        return found[0] if found else None

    def _locate(self, table: Table, fitted: BaseEstimator) -> tuple[int, int]:
        if table.names == self.names and table.width == self.width:
            return self.user, self.item
        # Plain pairs suit a model whose only other column was the time.
        widths = self.width, 2 if (self.width, self.time) == (3, 2) else self.width
        if table.names is None and table.width in widths and (self.user, self.item) == (0, 1):
            return 0, 1
        if table.names is None and table.width == 2 and self.by_name and self.user < self.item:
            return 0, 1  # As with named ones, the other columns may be left out.
        if table.is_list and table.width == 2 and self.by_name:
            return _order_of_pairs(table, fitted, self.id_names)
        # After a fit by position, a table of just `user` and `item` is beyond doubt too.
        is_named_pairs = self.was_given and self.names is None and table.width == 2
        if table.names and (self.by_name or is_named_pairs):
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
        X = nw.to_native(table.data, pass_through=True)
        validate_data(fitted, X, reset=False, skip_check_array=True)
        return self.user, self.item


def _n_known(table: Table, fitted: Any, user: int, item: int) -> int:
    """How many ids the model knows, if the users and the items are in these columns."""
    n_users = pd.Series(table.column(user)).isin(fitted.users_).sum()
    n_items = pd.Series(table.column(item)).isin(fitted.items_).sum()
    return n_users + n_items


def _better_known(table: Table, fitted: Any, *readings: tuple[int, int]) -> tuple[int, int]:
    """Of two choices of user and item columns, the one in which the model knows more ids."""
    first, second = (_n_known(table, fitted, *reading) for reading in readings)
    if first == second:
        raise ValueError(
            f"The model was fitted without column names, and the names {table.labels} do not "
            "follow its order. Pass an array in the order given to fit, or fit on a named table."
        )
    return readings[0] if first > second else readings[1]


def _order_of_pairs(table: Table, fitted: Any, names: tuple[str, str]) -> tuple[int, int]:
    """The user's and the item's place in a list of pairs, for a model that had the item first."""
    user_first, item_first = _n_known(table, fitted, 0, 1), _n_known(table, fitted, 1, 0)
    # If users and items share ids, a new user passes for a known item, so counts prove nothing.
    if user_first == item_first or pd.Series(fitted.users_).isin(fitted.items_).any():
        raise ValueError(
            "The item came before the user at fit, so these pairs could be in either order. "
            f"Name the columns: for (user, item), pandas.DataFrame(pairs, columns={list(names)})."
        )
    return (0, 1) if user_first > item_first else (1, 0)


def time_values(table: Table, position: int) -> Any:
    """A column of times as it is or, if it holds clock times, joined to their dates."""
    column = table.column(position)
    if column.dtype.kind in "iufM" or not CLOCK.match(str(column[0]).strip()):
        return column
    contents = peeking(table.first_values)
    date = date_column(table.labels, contents, position)
    if date is None or not contents(date).are_dates:
        raise ValueError(
            f"The column {table.labels[position]!r} holds clock times, but no column has their "
            "dates. Put the dates in the column before it."
        )
    days = np.rint(read_times(table.column(date)) * 1e6).astype(DTYPE)
    return days + parse_clocks(labelled(column))


def usual_time_column(
    table: Table,
    features: Sequence[str] = (),
    user_col: Column | None = None,
    item_col: Column | None = None,
) -> int | None:
    """Position of the time, for a Recommender or a splitter that was not told. None if none.

    A column that is named among the `features`, or given for an id, is not the time.
    """
    if table.width <= 2:
        return None
    labels = table.labels
    given: dict[Role, Column | None] = {"user": user_col, "item": item_col}
    ids = [find_column(labels, role, x) for role, x in given.items() if x is not None]
    spare = [at for at, label in enumerate(labels) if at not in ids and str(label) not in features]

    def is_time(position: int) -> bool:
        if kind_of_name(labels[position]) == "time":
            return True
        try:
            found = find_columns(labels, {**given, "time": position}, table.first_values)
        except ValueError:
            return False  # The dates cannot be judged without ids, and the caller asks for more.
        columns = {role: table.column(at) for role, at in found.items()}
        return is_event_time(columns, {role: labels[at] for role, at in found.items()})

    candidates = time_candidates(labels, peeking(table.first_values), spare)
    try:
        position = only_one(labels, "time", list(filter(is_time, candidates)))
        if position is not None:
            read_times(time_values(table, position))
    except ValueError as error:
        raise ValueError(f"{error} A Recommender ignores time with time_col=False.") from None
    return position
