"""Erasing ids from a table of features as the caller gave it, so that no trace of them stays."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from skcf._features.columns import sparse_matrix
from skcf._features.keys import split_ids
from skcf._features.reading import as_frame
from skcf._input.ids import Ids, look_up


def table_without(table: Any, role: str, id_name: str, erased_ids: np.ndarray) -> Any:
    """A pandas, polars or Arrow table without the rows of some sorted raw ids, as a pandas table.

    It is the same object if it has none of them, and None if no row or no feature is left.
    `role` is "user" or "item", and `id_name` is the name of that id column in X.
    """
    if len(erased_ids) == 0:
        return table
    name = f"{role}_features"
    frame = as_frame(table, name)
    keys, _ = split_ids(frame, role, id_name, name)
    is_kept = look_up(erased_ids, Ids.of(keys, role).raw) < 0
    if is_kept.all():
        return table
    if not is_kept.any():
        return None
    # A sparse column is a tag, so its name goes with the last id that has it.
    frame = frame.loc[:, ~_is_emptied(frame, is_kept)]
    # Rebuild the table part by part, and by position, as labels may repeat.
    columns = {at: _kept(column, is_kept) for at, (_, column) in enumerate(frame.items())}
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    index = [pd.Index(_kept(level, is_kept), name=level.name) for level in levels]
    kept = pd.DataFrame(columns, pd.RangeIndex(is_kept.sum())).set_index(index)
    kept.columns = pd.Index(frame.columns.tolist())
    _, features = split_ids(kept, role, id_name, name)
    return kept if len(features.columns) else None


def _is_emptied(frame: pd.DataFrame, is_kept: np.ndarray) -> np.ndarray:
    """For each column, whether it is sparse and all of its entries are in rows that go."""
    is_emptied = np.zeros(frame.shape[1], bool)
    is_sparse = np.array([isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes], bool)
    if is_sparse.any():
        has_tag = sparse_matrix(frame.loc[:, is_sparse]) != 0
        is_emptied[is_sparse] = (has_tag.sum(axis=0) > 0) & (has_tag[is_kept].sum(axis=0) == 0)
    return is_emptied


def _kept(values: pd.Series | pd.Index, is_kept: np.ndarray) -> pd.Series:
    """A copy of the kept values. A plain selection would still hold the others' categories."""
    dtype = values.dtype
    if isinstance(dtype, pd.ArrowDtype) and ("dictionary" in str(dtype) or "view" in str(dtype)):
        # At any depth, a selection from these Arrow types shares the buffer of all values.
        cells = values.array.__arrow_array__().to_pylist()
        return pd.Series(list(compress(cells, is_kept)), dtype=dtype)
    kept = values.array.take(np.flatnonzero(is_kept))
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Series(kept.remove_unused_categories())
    return pd.Series(kept, dtype=dtype)
