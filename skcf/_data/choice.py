"""Which items may be listed for whom: `candidates` and `exclude`, from raw ids to codes."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from skcf._data.sparse import holds_entries, pair_keys, rows_of_keys, select_rows
from skcf._input.ids import Ids
from skcf._input.layout import Layout
from skcf._input.names import usual_columns
from skcf._input.table import Table
from skcf._kernels.rows import Rows
from skcf._utils.checks import naming


class Choice(NamedTuple):
    """Which items may be listed. The rows are one for each user who is asked about."""

    exclude_seen: bool = True
    allowed: np.ndarray | None = None  # by item, whether anyone may get it
    candidates: Rows | None = None  # the only items that each user may get
    excluded: Rows | None = None  # the items that each may not

    @property
    def is_filtered(self) -> bool:
        return any(part is not None for part in (self.allowed, self.candidates, self.excluded))

    def of(self, rows: np.ndarray) -> "Choice":
        """The choice for only these rows' users."""
        candidates = None if self.candidates is None else select_rows(self.candidates, rows)
        excluded = None if self.excluded is None else select_rows(self.excluded, rows)
        return self._replace(candidates=candidates, excluded=excluded)

    def allows(self, items: Rows) -> np.ndarray:
        """Whether each entry passes the filters. What the users have seen plays no part."""
        is_allowed = np.ones(len(items.columns), bool)
        if self.allowed is not None:
            is_allowed &= self.allowed[items.columns]
        if self.candidates is not None:
            is_allowed &= holds_entries(self.candidates, items)
        if self.excluded is not None:
            is_allowed &= ~holds_entries(self.excluded, items)
        return is_allowed


class GivenItems(NamedTuple):
    """Raw item ids for everyone, or each with a user."""

    users: Ids | None
    items: Ids


class Filters(NamedTuple):
    """The arguments of `recommend` that rule items out, with their raw ids."""

    candidates: GivenItems | None
    exclude: GivenItems | None
    exclude_seen: bool

    @classmethod
    def read(
        cls, candidates: Any, exclude: Any, exclude_seen: bool, layout: Layout, users: np.ndarray
    ) -> "Filters":
        """The training data's `layout` names the columns of a table, and `users` are its ids."""
        with naming("candidates"):
            wanted = None if candidates is None else _read_items(candidates, layout, users)
        with naming("exclude"):
            unwanted = None if exclude is None else _read_items(exclude, layout, users)
        return cls(wanted, unwanted, exclude_seen)

    def choice(self, asked: Ids, encode: Callable[[Ids], np.ndarray], n_items: int) -> Choice:
        """These filters in codes, for the users `asked` about. `encode` gives −1 if unknown."""
        allowed = candidates = excluded = None
        if self.candidates is not None:
            items = encode(self.candidates.items)
            if self.candidates.users is None:
                allowed = _mask(items, n_items)
            else:
                candidates = _by_user(asked, self.candidates.users, items)
        if self.exclude is not None:
            items = encode(self.exclude.items)
            if self.exclude.users is None:
                is_kept = ~_mask(items, n_items)
                allowed = is_kept if allowed is None else allowed & is_kept
            else:
                excluded = _by_user(asked, self.exclude.users, items)
        return Choice(self.exclude_seen, allowed, candidates, excluded)


def is_by_user(given: Any) -> bool:
    """Whether `candidates` or `exclude` gives each user their own items."""
    return isinstance(given, Mapping) or _is_table(given)


def _read_items(given: Any, layout: Layout, known_users: np.ndarray) -> GivenItems:
    """From a list of items for everyone, or a dict or a table of pairs."""
    if isinstance(given, Mapping):
        lists = [
            [x] if isinstance(x, str) or not np.iterable(x) else list(x) for x in given.values()
        ]
        keys, items = Ids.of(given, "user"), Ids.of(chain.from_iterable(lists), "item")
        users = Ids(keys.vocabulary, np.repeat(keys.codes, [len(x) for x in lists]), "user")
    elif _is_table(given):
        if len(given) == 0:
            return _read_items({}, layout, known_users)
        users, items = layout.ids_by_name(_table_of_pairs(given, layout))
    else:
        return GivenItems(None, Ids.of(given, "item"))
    users.check_type(known_users)
    return GivenItems(users, items)


def _table_of_pairs(given: Any, layout: Layout) -> Table:
    """A table of pairs. It refuses what could be each user's list, or a catalogue of items."""
    advice = "For each user's own items, pass a dict of lists by user."
    if isinstance(given, list | tuple) and isinstance(given[0], list):
        raise ValueError(f"A list of lists is ambiguous. {advice} For (user, item), pass tuples.")
    table = Table(given)
    user_name = layout.id_names[0]
    is_like_training = layout.names is None and table.width == layout.width
    if table.names is None and table.width != 2 and not is_like_training:
        raise ValueError(f"These rows of {table.width} are not (user, item) pairs. {advice}")
    if table.names and user_name not in table.names and not usual_columns(table.names, "user"):
        raise ValueError(
            f"A table must hold (user, item) pairs, but none of {list(table.names)} is named as "
            "the user. For the same items for everyone, pass just their column. For pairs, name "
            f"the users' column {user_name!r}."
        )
    return table


def _is_table(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return len(given) > 0 and isinstance(given[0], list | tuple)
    return len(getattr(given, "shape", ())) == 2


def _mask(items: np.ndarray, n_items: int) -> np.ndarray:
    mask = np.zeros(n_items, bool)
    mask[items[items >= 0]] = True
    return mask


def _by_user(asked: Ids, owners: Ids, items: np.ndarray) -> Rows:
    """A row of distinct items for each user in `asked`. `owners` has the user of each item."""
    keys = pair_keys(owners.rows_in(asked), items)  # Negative if either is unknown.
    return rows_of_keys(keys[keys >= 0], len(asked.codes))
