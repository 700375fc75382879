"""From a table of lists, made by any library, to a row of item codes for each judged user."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skcf._data.sparse import grouped, previous_entries
from skcf._input.ids import Ids
from skcf._input.layout import Layout
from skcf._input.names import usual_columns
from skcf._input.table import Table
from skcf.metrics._held_out import HeldOut

_EXPECTED = "A table of lists has one row for each listed item: `user`, `item` and perhaps `rank`."


class ListTable(NamedTuple):
    """A table of lists that has been checked."""

    users: np.ndarray  # sorted raw ids
    items: np.ndarray
    starts: np.ndarray  # of each user's part of `listed`
    listed: np.ndarray  # codes of `items`, by user and best first

    @classmethod
    def read(cls, given: Any, layout: Layout) -> "ListTable":
        """`layout` is that of the training rows, whose column names the lists may share."""
        if not _is_table(given):
            raise TypeError(f"Got a {type(given).__name__}, not a model or a table. {_EXPECTED}")
        if len(given) == 0:
            nothing = np.empty(0, np.int64)
            return cls(nothing, nothing, np.zeros(1, np.int64), nothing)
        table = Table(given)
        users, items = _read_ids(table, layout)
        starts, order = _best_first(table, users)
        listed = items.codes.view(np.uint32)[order]
        repeats = order[previous_entries(starts, listed) >= 0]
        if len(repeats):
            raise ValueError(
                f"The item {_id_in(items, repeats[0])!r} is twice in the list of the user "
                f"{_id_in(users, repeats[0])!r}. Each user has one list, of distinct items."
            )
        return cls(users.vocabulary, items.vocabulary, starts, listed)

    def top(self, held_out: HeldOut, k: int) -> np.ndarray:
        """Each judged user's first `k` items, in the codes of `held_out`. See `empty_place`."""
        users, items = Ids.each(self.users, "user"), Ids.each(self.items, "item")
        users.check_type(held_out.users, "The test rows have")
        items.check_type(held_out.items, "The test rows have")
        codes = items.codes_in(held_out.items)
        codes = np.where(codes < 0, outside_item(held_out), codes).astype(np.uint32)

        rows = Ids.each(held_out.users, "user").rows_in(users)
        starts = self.starts[rows]
        sizes = np.where(rows < 0, 0, self.starts[rows + 1] - starts)
        places = np.arange(min(k, sizes.max(initial=0)))
        listed = codes[self.listed.take(starts[:, None] + places, mode="clip")]
        listed[places >= sizes[:, None]] = empty_place(held_out)
        return listed


def outside_item(held_out: HeldOut) -> int:
    """The code of any listed item that is neither in the catalogue nor in the test rows."""
    return len(held_out.items)


def empty_place(held_out: HeldOut) -> int:
    """The code that pads a short list. It is the highest of all."""
    return len(held_out.items) + 1


def _is_table(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return len(given) == 0 or isinstance(given[0], list | tuple)
    return hasattr(given, "columns") or np.ndim(given) == 2


def _read_ids(table: Table, layout: Layout) -> tuple[Ids, Ids]:
    """Columns are told by their names. Only a table of plain pairs may have none."""
    names = table.names or ()
    has_own_names = set(layout.id_names) <= set(names)
    has_usual_names = len(usual_columns(names, "user")) == len(usual_columns(names, "item")) == 1
    if not (has_own_names or has_usual_names or (not names and table.width == 2)):
        raise ValueError(f"Cannot tell which of the columns {table.labels} is which. {_EXPECTED}")
    return layout.ids_by_name(table)


def _best_first(table: Table, users: Ids) -> tuple[np.ndarray, np.ndarray]:
    """Where each user's rows start, and the rows: by user, then by any `rank`, then as given."""
    starts, order = grouped(users)
    ranks = _numbers(table, "rank")
    if ranks is None:
        scores = _numbers(table, "score")
        if scores is not None and (row := _first_row(np.greater, scores, starts, order)) >= 0:
            raise ValueError(
                f"There is no `rank` column, and the scores of the user {_id_in(users, row)!r} are "
                "not in falling order. Add `rank`, with 1 for each user's best item."
            )
        return starts, order
    if _first_row(np.less_equal, ranks, starts, order) < 0:
        return starts, order

    by_rank = np.argsort(ranks)
    order = by_rank[grouped(Ids(users.vocabulary, users.codes[by_rank], "user"))[1]]
    if (row := _first_row(np.equal, ranks, starts, order)) >= 0:
        raise ValueError(
            f"The rank {ranks[row]:g} is twice in the list of the user {_id_in(users, row)!r}. "
            "Each user has one list, whose ranks differ."
        )
    return starts, order


def _first_row(compare: np.ufunc, values: np.ndarray, starts: np.ndarray, order: np.ndarray) -> int:
    """The first row for which `compare(its value, the one above it in its list)` holds, or −1."""
    values = values[order]
    holds = compare(values[1:], values[:-1])
    holds[starts[1:-1] - 1] = False  # The top of a list has nothing above it.
    return order[holds.argmax() + 1] if holds.any() else -1


def _numbers(table: Table, name: str) -> np.ndarray | None:
    """The column of this name, in any case of letters, or None if there is none."""
    names = [label.strip().lower() for label in table.names or ()]
    if name not in names:
        return None
    column = np.asarray(table.column(names.index(name)))
    numbers = column if column.dtype.kind in "iuf" else pd.to_numeric(column, errors="coerce")
    if (is_bad := pd.isna(numbers)).any():
        row = is_bad.argmax()
        raise ValueError(
            f"The {name} in row {row} (counting from 0) is {column[row]}, not a number. "
            "Drop or correct that row."
        )
    return numbers


def _id_in(ids: Ids, row: int) -> Any:
    """The raw id in a row, as a plain Python value."""
    return ids.vocabulary[[ids.codes[row]]].tolist()[0]
