"""The users' and the items' features together: as set at `fit`, and as later tables add to them.

Each pair is the users' and then the items', and a `side` is a position in it. A `layout` says which
columns X had at `fit`, a later table is one given after that, and `held` is what the model has.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skcf._features.reading import find_in_x, names_columns, read_from_x, read_table
from skcf._features.table import Features, SideFeatures
from skcf._input.ids import Ids
from skcf._input.layout import Layout
from skcf._input.names import ITEM, ROLES, USER
from skcf._input.table import Table


def read_features(
    settings: tuple[Any, Any], layout: Layout, table: Table, ids: tuple[Ids, Ids]
) -> SideFeatures:
    """Read the `settings` `user_features` and `item_features`: tables, or names of X's columns."""

    def read(side: int) -> Features | None:
        setting, role = settings[side], ROLES[side]
        if not names_columns(setting):
            return read_table_setting(setting, side, layout, ids[side].vocabulary)
        wanted = find_in_x(setting, table.labels, role)
        for position in layout.user, layout.item:
            if (label := str(table.labels[position])) in wanted:
                raise ValueError(f"{role}_features includes the id column {label!r}.")
        return read_from_x(table, table.labels, wanted, ids[side])

    return read(USER), read(ITEM)


def read_table_setting(
    setting: Any, side: int, layout: Layout, rated: np.ndarray
) -> Features | None:
    """One side's features from a table. Column names are refused: a blend's member has no X."""
    if setting is None or isinstance(setting, Features):
        return setting
    if not names_columns(setting):
        return read_table(setting, ROLES[side], layout.id_names[side], rated)
    if len(setting) == 0:
        return None
    raise ValueError(
        f"A member has {ROLES[side]}_features={setting!r}, but members are given only the "
        "ids. Set it on the outermost estimator instead."
    )


def with_columns_of(
    table: Table, layout: Layout, ids: tuple[Ids, Ids], held: SideFeatures
) -> SideFeatures:
    """The features held, updated from a later X if they came from its columns."""

    def updated(side: int) -> Features | None:
        own = held[side]
        new = _from_later_table(table, layout, ids[side], own)
        return own.updated(new, ROLES[side]) if own and new else own

    return updated(USER), updated(ITEM)


def features_of_unknown(
    table: Table,
    layout: Layout,
    ids: tuple[Ids, Ids],
    codes: tuple[np.ndarray, np.ndarray],
    held: SideFeatures,
) -> SideFeatures:
    """Features for the ids in a later X that are new (code −1): from its columns, else as held."""

    def described(side: int) -> Features | None:
        own = held[side]
        if own is None or (codes[side] >= 0).all():
            return own
        unknown_rows = np.flatnonzero(codes[side] < 0)
        return _from_later_table(table, layout, ids[side], own, unknown_rows) or own

    return described(USER), described(ITEM)


def _from_later_table(
    table: Table, layout: Layout, ids: Ids, held: Features | None, rows: np.ndarray | None = None
) -> Features | None:
    """What some rows of X say about their ids; None if X has none of the features' columns."""
    if held is None or not held.in_x:
        return None
    new = read_from_x(table, _labels(table, layout), held.in_x, ids, held, rows)
    # A row that is all gaps, as a join leaves it, must not erase what is held for its id.
    return None if new is None else new.without_blanking(held, ids.role)


def _labels(table: Table, layout: Layout) -> Sequence[Any]:
    """A later table's columns, under the labels that they had at `fit`."""
    if table.names and layout.names:
        return table.labels
    if table.width != layout.width:  # Without names, only positions can be compared.
        return ()
    return layout.names or range(layout.width)
