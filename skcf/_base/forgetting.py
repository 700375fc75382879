"""What `forget` is asked to remove, and the places besides the ratings where an id can be."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skcf._base.model import Fitted
from skcf._data.training import ErasedIds, Removal
from skcf._features.reading import as_frame, names_columns, split_ids
from skcf._features.table import ROLES, Features, SideFeatures
from skcf._input.ids import Ids, look_up
from skcf._input.layout import Layout
from skcf._input.table import Table

_FEATURE_SETTINGS = tuple(f"{role}_features" for role in ROLES)


def read_removal(fitted: Any, state: Fitted[Any], users: Any, items: Any, pairs: Any) -> Removal:
    if users is None and items is None and pairs is None:
        raise ValueError("forget needs users, items or pairs, but all three are None.")
    ratings, found, named = state.model.ratings, [np.empty(0, np.int64)], []
    for side, given in enumerate((users, items)):
        ids = Ids.of([] if given is None else given, ROLES[side])
        codes = np.unique(ids.codes_in(ratings.vocabularies[side]))
        named.append(ids.vocabulary)
        if len(codes := codes[codes >= 0]):
            found.append(ratings.rows_of(side, codes).values)
    if pairs is not None and (listed := _read_pairs(fitted, state.layout, pairs)):
        found.append(ratings.entries_of(*listed))
    entries = np.unique(np.concatenate(found))
    users = Ids(ratings.users, ratings.user_codes(entries), "user")
    items = Ids(ratings.items, ratings.item_codes[entries].view(np.int32), "item")
    erased_users = np.union1d(named[0], _emptied(users, ratings.user_counts))
    # An item of a catalogue does not leave it with its last rater.
    if (described := state.features[1]) and described.in_x:
        named[1] = np.union1d(named[1], _emptied(items, ratings.item_counts))
    return Removal((users, items), (erased_users, named[1]))


def _emptied(removed: Ids, counts: np.ndarray) -> np.ndarray:
    return removed.vocabulary[np.bincount(removed.codes, minlength=len(counts)) == counts]


def _read_pairs(fitted: Any, layout: Layout, pairs: Any) -> tuple[Ids, Ids] | None:
    if np.iterable(pairs) and not hasattr(pairs, "shape"):
        pairs = list(pairs)
    if hasattr(pairs, "__len__") and len(pairs) == 0:
        return None
    table = Table(pairs)
    if table.names is None and table.width == 2 < layout.width:
        return Ids.read(table.column(0), "user"), Ids.read(table.column(1), "item")
    return layout.ids(table, fitted)


def has_features(estimator: Any) -> bool:
    params = estimator.get_params().items()
    return any(path.endswith(_FEATURE_SETTINGS) and value is not None for path, value in params)


def features_without(features: SideFeatures, erased: ErasedIds) -> SideFeatures:
    users, items = (
        held and _without(held, ids) for held, ids in zip(features, erased, strict=True)
    )
    return users, items


def _without(features: Features, ids: np.ndarray) -> Features | None:
    if len(ids) == 0:
        return features
    rows = np.flatnonzero(look_up(ids, features.ids) < 0)
    return features.take(rows) if len(rows) else None


def cleaned(value: Any, layout: Layout, erased: ErasedIds, name: str = "") -> Any:
    """A parameter, or a dict of them, without fitted estimators or the features of some ids."""
    if isinstance(value, FrozenEstimator):
        raise ValueError(
            "A FrozenEstimator inside this model cannot be fitted again, so it cannot forget, and "
            "nothing was removed. Make the model inside it forget, or fit that without these "
            "ratings. Then fit this one without them."
        )
    if hasattr(value, "get_params") and not isinstance(value, type):
        return clone(value).set_params(**cleaned(value.get_params(deep=False), layout, erased))
    if type(value) is dict:
        return {key: cleaned(entry, layout, erased, str(key)) for key, entry in value.items()}
    if type(value) in (list, tuple):
        return type(value)(cleaned(entry, layout, erased, name) for entry in value)
    if (setting := name.rpartition("__")[2]) not in _FEATURE_SETTINGS:
        return value
    side = _FEATURE_SETTINGS.index(setting)
    if isinstance(value, Features):
        return _without(value, erased[side])
    if not hasattr(value, "shape") or names_columns(value) or len(erased[side]) == 0:
        return value
    frame = as_frame(value, setting)
    keys = split_ids(frame, ROLES[side], layout.id_names[side], setting)[0]
    is_kept = look_up(erased[side], Ids.of(keys, ROLES[side]).raw) < 0
    if is_kept.all():
        return value
    return _without_unused_labels(frame[is_kept].copy()) if is_kept.any() else None


def _without_unused_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas keeps the categories and index levels of rows that are gone."""
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.remove_unused_categories()
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    levels = [x.remove_unused_categories() if x.dtype == "category" else x for x in levels]
    return frame.set_index(levels)
