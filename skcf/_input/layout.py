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
from skcf._input.dates import CLOCK, DTYPE, parse_clocks
from skcf._input.ids import Ids
from skcf._input.names import Role, usual_columns
from skcf._input.samples import sample_columns
from skcf._input.table import Table
from skcf._input.time_column import date_column, is_event_time, time_candidates
from skcf._input.times import labelled, read_times
from skcf._utils.checks import require

_IGNORE_TIME = "To ignore time, give a Recommender time_col=False, or a BlendedCF time_col=None."


@dataclass(frozen=True)
class Layout:
    """The columns of the table given to `fit`, and the positions of its ids and times."""

    names: tuple[str, ...] | None
    width: int
    user: int
    item: int
    time: int | None
    by_name: bool  # The ids were found by name, so later tables may have another order.
    was_given: bool  # The caller set `user_col` or `item_col`.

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
        """Find the ids of a table. It has a time only if `time_col` is given."""
        if table.width < 2:
            raise ValueError(
                f"X has {table.width} feature(s) (shape={table.data.shape}) while a minimum of 2 "
                "is required: a user column and an item column."
            )
        labels = table.labels
        time = None if time_col is None else find_column(labels, "time", time_col)
        given: Given = {"user": user_col, "item": item_col, "time": False if time is None else time}
        found = find_columns(labels, given, table.first_values)
        was_given = user_col is not None or item_col is not None
        has_usual_name = bool(usual_columns(labels, "user") or usual_columns(labels, "item"))
        return cls(
            names=table.names,
            width=table.width,
            user=found["user"],
            item=found["item"],
            time=time,
            by_name=table.names is not None and (was_given or has_usual_name),
            was_given=was_given,
        )

    def ids(self, table: Table, fitted: BaseEstimator | None = None) -> tuple[Ids, Ids]:
        """The table's users and items. Pass the `fitted` estimator for any later table."""
        user, item = (self.user, self.item) if fitted is None else self._locate_ids(table, fitted)
        return Ids.read(table.id_column(user), "user"), Ids.read(table.id_column(item), "item")

    def ids_by_name(self, table: Table) -> tuple[Ids, Ids]:
        """The users and items of any table: under their names at fit, or else found afresh."""
        columns = self.id_names if set(self.id_names) <= set(table.names or ()) else ()
        return Layout.find(table, *columns).ids(table)

    def times(self, table: Table) -> Any:
        """The time column, or None if there is none."""
        position = self._locate_time(table)
        return None if position is None else time_values(table, position)

    def seconds(self, table: Table, held: np.ndarray | None) -> np.ndarray | None:
        """The table's times, if any. Numbers are read like the times `held` by a model."""
        try:
            column = self.times(table)
            return None if column is None else read_times(column, None if held is None else held[0])
        except ValueError as error:
            if held is not None:  # Too late to do without times.
                raise
            raise ValueError(f"{error} {_IGNORE_TIME}") from None

    @property
    def id_names(self) -> tuple[str, str]:
        return (self.names[self.user], self.names[self.item]) if self.names else ("user", "item")

    def refers_to(self, column: Column, position: int | None) -> bool:
        """Whether `column`, a name or a position from either end, means the one at `position`."""
        if position is None:
            return False
        if isinstance(column, str):
            return self.names is not None and column == self.names[position]
        return column in (position, position - self.width)

    def frame(self, users: np.ndarray, items: np.ndarray, times: Any = None) -> pd.DataFrame:
        """A table for an inner estimator: user, item and any time, under their own names."""
        names = self.of_frame(times is not None).names or ()
        columns = dict(zip(names, (users, items, times), strict=False))
        return pd.DataFrame(columns, copy=False)

    def of_frame(self, with_time: bool) -> "Layout":
        """The layout of the tables that `frame` makes."""
        if not with_time:
            return Layout(self.id_names, 2, user=0, item=1, time=None, by_name=True, was_given=True)
        time_name = self.names[self.time] if self.names and self.time is not None else "time"
        names = (*self.id_names, time_name)
        return Layout(names, 3, user=0, item=1, time=2, by_name=True, was_given=True)

    def sample(self, users: np.ndarray, items: np.ndarray) -> pd.DataFrame:
        """Pairs laid out like the table given to `fit`, with zeros in its other columns."""
        columns = dict.fromkeys(range(self.width), 0) | {self.user: users, self.item: items}
        return pd.DataFrame(columns).set_axis(self.names or range(self.width), axis=1)

    def _locate_ids(self, table: Table, fitted: BaseEstimator) -> tuple[int, int]:
        """The positions of the user and the item in a later table."""
        as_at_fit = self.user, self.item
        if table.names == self.names and table.width == self.width:
            return as_at_fit
        if table.names is None:
            # Plain pairs may leave out columns that were not needed to find the ids.
            was_pairs_and_time = self.width == 3 and self.time == 2
            if table.width == self.width and as_at_fit == (0, 1):
                return 0, 1
            if table.width == 2 and self.user < self.item and (self.by_name or was_pairs_and_time):
                return 0, 1
            if table.width == 2 and self.by_name and table.is_list:
                return self._order_of_pairs(table, fitted)
        elif (positions := self._locate_ids_by_name(table, table.names, fitted)) is not None:
            return positions
        # scikit-learn raises or warns, in its usual words, about other names or another width.
        X = nw.to_native(table.data, pass_through=True)
        validate_data(fitted, X, reset=False, skip_check_array=True)
        return as_at_fit

    def _locate_ids_by_name(
        self, table: Table, names: tuple[str, ...], fitted: Any
    ) -> tuple[int, int] | None:
        """The positions of the ids under their names at fit, else under usual names, else None."""
        # After a fit by position, a table of just `user` and `item` is beyond doubt too.
        is_named_pairs = self.was_given and self.names is None and table.width == 2
        user, item = self.id_names
        if (self.by_name or is_named_pairs) and names.count(user) == names.count(item) == 1:
            return names.index(user), names.index(item)
        users, items = usual_columns(names, "user"), usual_columns(names, "item")
        if self.was_given or len(users) != 1 or len(items) != 1:
            return None
        by_name, as_at_fit = (users[0], items[0]), (self.user, self.item)
        if self.names or table.width != self.width or by_name == as_at_fit:
            return by_name
        # The names contradict the order of a fit without names, so the ids must decide.
        if (better := _better_known(table, fitted, by_name, as_at_fit)) is None:
            raise ValueError(
                f"The model was fitted without column names, and the names {table.labels} do not "
                "follow its order. Pass an array in the order given to fit, "
                "or fit on a named table."
            )
        return better

    def _order_of_pairs(self, table: Table, fitted: Any) -> tuple[int, int]:
        """The positions of the ids in a list of pairs, for a model that had the item first."""
        better = _better_known(table, fitted, (0, 1), (1, 0))
        # If users and items share ids, a new user passes for a known item, so counts prove nothing.
        if better is None or pd.Series(fitted.users_).isin(fitted.items_).any():
            raise ValueError(
                "The item came before the user at fit, so these pairs could be in either order. "
                "Name the columns: for (user, item), "
                f"pandas.DataFrame(pairs, columns={list(self.id_names)})."
            )
        return better

    def _locate_time(self, table: Table) -> int | None:
        """The position of the time in the table given to `fit` or a later one, if it has one."""
        if self.time is None or table.width == 2:
            return None
        if table.names is None:
            return self.time if table.width == self.width else None
        if self.names is None:  # The position at fit holds, unless the new names contradict it.
            users, items = usual_columns(table.names, "user"), usual_columns(table.names, "item")
            is_in_order = users in ([], [self.user]) and items in ([], [self.item])
            if is_in_order and table.width == self.width:
                return self.time
            return usual_time_column(table)
        name = self.names[self.time]
        if name in table.names:
            return find_column(table.names, "time", name)
        # A column that was there at fit is known not to be the time.
        columns = sample_columns(table.names, table.first_values)
        new = [column for column in columns if column.name not in self.names]
        found = time_candidates(columns, new)
        labels = [column.name for column in found]
        if len(found) > 1 or (found and not usual_columns(labels, "time")):
            raise ValueError(
                f"X has times in {labels}, but lacks the column {name!r} that held them at fit. "
                f"Rename the right one to {name!r}, or drop them."
            )
        return found[0].position if found else None


def _better_known(
    table: Table, fitted: Any, first: tuple[int, int], second: tuple[int, int]
) -> tuple[int, int] | None:
    """Of two choices of (user, item) columns, the one with more known ids. None for a tie."""

    def n_known(user: int, item: int) -> int:
        n_users = pd.Series(table.column(user)).isin(fitted.users_).sum()
        n_items = pd.Series(table.column(item)).isin(fitted.items_).sum()
        return n_users + n_items

    lead = n_known(*first) - n_known(*second)
    if lead == 0:
        return None
    return first if lead > 0 else second


def time_values(table: Table, position: int) -> Any:
    """A column of times as it is or, if it holds clock times, joined to their dates."""
    values = table.column(position)
    if values.dtype.kind in "iufM" or not CLOCK.match(str(values[0]).strip()):
        return values
    columns = sample_columns(table.labels, table.first_values)
    date = date_column(columns, columns[position])
    if date is None or not date.looks_like_dates:
        raise ValueError(
            f"The column {table.labels[position]!r} holds clock times, but no column has their "
            "dates. Put the dates in the column before it."
        )
    days = np.rint(read_times(table.column(date.position)) * 1e6).astype(DTYPE)
    return days + parse_clocks(labelled(values))


def usual_time_column(
    table: Table,
    features: Sequence[str] = (),
    user_col: Column | None = None,
    item_col: Column | None = None,
) -> int | None:
    """The position of the time, if any, for a Recommender or a splitter that was not told.

    A column that is named among the `features`, or given for an id, is not the time.
    """
    if table.width <= 2:
        return None
    labels = table.labels
    given: dict[Role, Column | None] = {"user": user_col, "item": item_col}
    ids = [find_column(labels, role, col) for role, col in given.items() if col is not None]
    columns = sample_columns(labels, table.first_values)
    spare = [col for col in columns if col.position not in ids and str(col.name) not in features]

    def is_time(position: int) -> bool:
        if columns[position].kind == "time":
            return True
        try:
            found = find_columns(labels, {**given, "time": position}, table.first_values)
        except ValueError:
            return False  # The dates cannot be judged without ids, and the caller asks for more.
        values = {role: table.column(at) for role, at in found.items()}
        return is_event_time(values, {role: labels[at] for role, at in found.items()})

    candidates = [column.position for column in time_candidates(columns, spare)]
    try:
        return only_one(labels, "time", list(filter(is_time, candidates)))
    except ValueError as error:
        raise ValueError(f"{error} {_IGNORE_TIME}") from None
