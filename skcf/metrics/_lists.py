"""From a table of lists, made by any library, to a row of item codes for each judged user."""

import warnings
from collections.abc import Sized
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import UndefinedMetricWarning

from skcf._data.sparse import grouped, previous_entries
from skcf._input.ids import Ids
from skcf._input.layout import Layout
from skcf._input.names import usual_columns
from skcf._input.table import Table
from skcf.metrics._truth import Truth

_EXPECTED = "A table of lists has one row for each listed item: `user`, `item` and perhaps `rank`."
_RANK_NAMES = "rank", "ranking", "rnk", "position"


def read_lists(given: Any, layout: Layout) -> tuple[Ids, Ids, np.ndarray | None]:
    """The users, items and any ranks in a table, which may have the training `layout`'s names."""
    if isinstance(given, Sized) and len(given) == 0:
        return Ids.of([], "user"), Ids.of([], "item"), None
    table = Table(given)
    user, item = _id_columns(table, layout)
    users = Ids.read(table.id_column(user), "user")
    items = Ids.read(table.id_column(item), "item")
    other_columns = {
        name.strip().lower(): position
        for position, name in enumerate(table.names or ())
        if position not in (user, item)
    }
    for name in _RANK_NAMES:
        if name in other_columns:
            return users, items, _read_ranks(table.column(other_columns[name]), name)
    if "score" in other_columns:
        _refuse_rising_scores(table.column(other_columns["score"]), users)
    return users, items, None


def top_items(users: Ids, items: Ids, ranks: np.ndarray | None, truth: Truth, k: int) -> np.ndarray:
    """A row for each judged user: the codes of their first `k` items, padded with `empty_place`.

    `users`, `items` and `ranks` are the columns of a table with a row for each listed item. Without
    `ranks`, each user's best comes first. A code is a position in `truth.items`.
    """
    starts, order = _in_order_of_rank(users, ranks)
    listed = items.codes.view(np.uint32)[order]
    repeats = order[previous_entries(starts, listed) >= 0]
    if len(repeats):
        raise ValueError(
            f"The item {_id_in(items, repeats[0])!r} is twice in the list of the user "
            f"{_id_in(users, repeats[0])!r}. Each user has one list, of distinct items."
        )
    users.check_type(truth.users, "The test rows have")
    items.check_type(truth.items, "The test rows have")
    codes = Ids.each(items.vocabulary, "item").codes_in(truth.items)
    codes = np.where(codes < 0, truth.outside_item, codes).astype(np.uint32)

    # For each judged user, the number of their list, or −1 if they have none.
    rows = Ids.each(truth.users, "user").rows_in(Ids.each(users.vocabulary, "user"))
    if len(listed) and len(rows) and (rows < 0).all():
        message = (
            "None of the judged users has a list in this table, so it scores 0. If its ids are "
            "another library's row numbers, map them back to those of the test rows."
        )
        warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
    sizes = np.where(rows < 0, 0, starts[rows + 1] - starts[rows])
    places = np.arange(min(k, sizes.max(initial=0)))
    # A short list first runs on into the next, whose items the padding then replaces.
    top = codes[listed.take(starts[rows, None] + places, mode="clip")]
    top[places >= sizes[:, None]] = truth.empty_place
    return top


def require_table(given: Any) -> None:
    """Raise if something that is no model does not look like a table either."""
    if isinstance(given, list | tuple):
        is_table = len(given) == 0 or isinstance(given[0], list | tuple)
    else:
        is_table = hasattr(type(given), "columns") or np.ndim(given) == 2
        is_table |= isinstance(given, np.ndarray) and given.dtype.names is not None
    if not is_table:
        raise TypeError(
            f"Got a {type(given).__name__}, not a model or a table. To judge several, pass a dict "
            f"of them by name. {_EXPECTED} From each user's items in a dict or a Series, make one "
            'with pandas.Series(lists).explode().dropna().rename_axis("user")'
            '.reset_index(name="item").'
        )


def _id_columns(table: Table, layout: Layout) -> tuple[int, int]:
    """The positions of the users and the items. Only a table of plain pairs may have no names."""
    if table.names is None and table.width == 2:
        return 0, 1
    names = table.names or ()
    for user, item in ("user", "item"), layout.id_names:
        if user in names and item in names:
            return names.index(user), names.index(item)
    users, items = usual_columns(names, "user"), usual_columns(names, "item")
    if len(users) != 1 or len(items) != 1:
        raise ValueError(f"Cannot tell the users and items by their columns' names. {_EXPECTED}")
    return users[0], items[0]


def _read_ranks(column: Any, name: str) -> np.ndarray:
    """The column `name` as whole numbers."""
    ranks = _numbers(column, name)
    if ranks.dtype.kind == "f" and (is_fraction := ranks != ranks.round()).any():
        row = is_fraction.argmax()
        raise ValueError(
            f"The {name} in row {row} (counting from 0) is {ranks[row]:g}, not a whole number. "
            "Number each user's items from the best, with no ties."
        )
    return ranks


def _refuse_rising_scores(column: Any, users: Ids) -> None:
    """Without ranks, the rows' order is taken for that of the lists, unless scores belie it."""
    rises = _rows_where(np.greater, _numbers(column, "score"), *grouped(users))
    if len(rises):
        raise ValueError(
            f"There is no `rank` column, and the scores of the user {_id_in(users, rises[0])!r} "
            "are not in falling order. Add `rank`, with 1 for each user's best item."
        )


def _in_order_of_rank(users: Ids, ranks: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Where each user's list starts, and the row numbers in order of user, then any rank."""
    starts, order = grouped(users)
    if ranks is None or len(_rows_where(np.less_equal, ranks, starts, order)) == 0:
        return starts, order  # Most tables need no sort.
    by_rank = np.argsort(ranks)
    starts, by_user = grouped(Ids(users.vocabulary, users.codes[by_rank], "user"))
    order = by_rank[by_user]
    ties = _rows_where(np.equal, ranks, starts, order)
    if len(ties):
        raise ValueError(
            f"The rank {ranks[ties[0]]:g} is twice in the list of the user "
            f"{_id_in(users, ties[0])!r}. Each user has one list, whose ranks differ."
        )
    return starts, order


def _rows_where(
    compare: np.ufunc, values: np.ndarray, starts: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """The rows for which `compare(its value, the one above it in its list)` holds.

    `order` has the row numbers, list by list, and `starts` says where in it each list starts.
    """
    values = values[order]
    holds = compare(values[1:], values[:-1])
    holds[starts[1:-1] - 1] = False  # The top of a list has nothing above it.
    return order[1:][holds]


def _numbers(column: Any, name: str) -> np.ndarray:
    """A column as numbers. An error calls each of them a `name`."""
    column = np.asarray(column)
    numbers = column if column.dtype.kind in "iuf" else pd.to_numeric(column, errors="coerce")
    if (is_bad := pd.isna(numbers)).any():
        row = is_bad.argmax()
        raise ValueError(
            f"The {name} in row {row} (counting from 0) is {column[row]}, not a number. "
            "Correct it or, if that column does not order the lists, drop the column."
        )
    return numbers


def _id_in(ids: Ids, row: int) -> Any:
    """The raw id in a row, as a plain Python value."""
    return ids.vocabulary[[ids.codes[row]]].tolist()[0]
