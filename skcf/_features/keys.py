"""Which column or index of a table of features holds the ids."""

import re
from typing import Any, cast

import numpy as np
import pandas as pd

from skcf._features.table import Features
from skcf._input.names import Role, is_id_name, kind_of_name, usual_columns
from skcf._input.table import without_arrow_dictionary

_FEWEST_MATCHES = 5  # In a table of fewer rows, any small numbers are ids by chance.


def split_ids(frame: pd.DataFrame, role: str, id_name: str, name: str) -> tuple[Any, pd.DataFrame]:
    """The index or the column that holds the ids, found by name alone, and the other columns.

    First comes `id_name`, the name of the id column in X; then a usual name for the `role`; and
    then the index. `name` is what an error calls the table.
    """
    if frame.index.nlevels > 1:
        frame = frame.reset_index()
    labels = [str(label) for label in frame.columns]
    found = [at for at, label in enumerate(labels) if label == id_name]
    is_index_of_ids = frame.index.name == id_name or kind_of_name(frame.index.name) in (role, "id")
    if not found and not is_index_of_ids:
        usual = usual_columns(labels, cast(Role, role))
        # Among features, a title or a name is usually one of them.
        found = [at for at in usual if not labels[at].lower().endswith(("title", "name"))]
        found = found or [at for at, label in enumerate(labels) if label.lower() == "id"]
    if len(found) > 1:
        raise ValueError(
            f"The ids of {name} could be in any of {[labels[at] for at in found]}. Make the right "
            f"one the index, and name it {id_name!r}."
        )
    if not found:
        return frame.index, frame
    return frame.iloc[:, found[0]], frame.drop(columns=frame.columns[found[0]])


def check_key(
    keys: Any, frame: pd.DataFrame, rated: np.ndarray, like: Features | None, id_name: str
) -> None:
    """Refuse keys that may be row numbers, or match no rated id, if a column could be the ids.

    Row numbers, also sorted or filtered, match integer ids by chance, and describe the wrong ones.
    `keys` is the index or column that was taken for the ids, and `frame` has the other columns.
    `rated` are the raw ids in the ratings. `like` is what the model holds, for a table after `fit`.
    """
    is_unnamed = keys.name is None or kind_of_name(keys.name) == "row number"
    may_be_row_numbers = is_unnamed and keys.name != id_name and keys.dtype.kind in "iu"
    if like is not None and not may_be_row_numbers:
        return  # A later table may well have only new ids.
    n_matched = _count_rated(keys, rated)
    if n_matched > 0 and not may_be_row_numbers:
        return
    # About so many rated ids would be in a column that held the ids.
    n_expected = max(n_matched, _FEWEST_MATCHES) if n_matched else min(len(frame), len(rated))
    features = [] if like is None else [column.name for column in like.columns]
    for label, column in frame.items():
        if str(label) in features or not _is_like_ids(column, rated):
            continue
        # A column named as ids, or an extra one in a later table, may hold only new ids.
        may_be_new_ids = may_be_row_numbers and (is_id_name(label) or like is not None)
        if not may_be_new_ids and _count_rated(column, rated) < n_expected / 2:
            continue
        is_copy_of_keys = list(map(str, column)) == list(map(str, keys))
        if is_copy_of_keys or not _tells_rows_apart(column, frame):
            continue
        is_name_taken = isinstance(keys, pd.Series) and keys.name == id_name
        table = f"table.drop(columns={id_name!r})" if is_name_taken else "table"
        advice = f"If so, pass {table}.set_index({label!r}).rename_axis({id_name!r})."
        if may_be_row_numbers:
            advice += f" If they are in the index, pass table.rename_axis({id_name!r})."
        raise ValueError(f"The ids seem to be in the column {label!r}. {advice}")


def _tells_rows_apart(column: pd.Series, frame: pd.DataFrame) -> bool:
    """Whether nearly every distinct row has a value of its own, as with ids but not quantities."""
    rows = frame.head(1000).astype(str).drop_duplicates()  # As text, lists can be compared.
    return column.head(1000).astype(str).nunique() >= 0.9 * len(rows)


def _is_like_ids(column: pd.Series, rated: np.ndarray) -> bool:
    """Whether a column starts with text if the rated ids are text, and else a whole number."""
    first = None if isinstance(column.dtype, pd.SparseDtype) else column.array[0]
    if isinstance(rated[0], str):
        return isinstance(first, str)
    return re.fullmatch(r"-?\d+(\.0)?", str(first)) is not None


def _count_rated(values: pd.Series | pd.Index, rated: np.ndarray) -> int:
    """How many of the rated ids are among some values, whether as text or as numbers."""
    ids = pd.Series(without_arrow_dictionary(values))
    ids = ids.astype(str) if isinstance(rated[0], str) else pd.to_numeric(ids, errors="coerce")
    return pd.Index(rated).isin(ids.dropna()).sum()
