"""What `forget` is asked to remove, and the places besides the ratings where an id can be."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skcf._base.model import Fitted
from skcf._base.settings import FEATURE_SETTINGS, is_estimator, rating_range_of, settings_in
from skcf._data.ratings import Ratings
from skcf._data.training import ErasedIds, Removal, Update
from skcf._features.forgetting import table_without
from skcf._features.reading import names_columns
from skcf._features.table import Features, SideFeatures
from skcf._input.ids import Ids, look_up
from skcf._input.layout import Layout
from skcf._input.names import ITEM, ROLES, USER
from skcf._input.table import Table
from skcf._utils.memory import clear_memory


def read_removal(estimator: Any, state: Fitted[Any], users: Any, items: Any, pairs: Any) -> Update:
    """The update that the arguments of `forget` ask of a fitted estimator."""
    if users is None and items is None and pairs is None:
        raise ValueError("forget needs users, items or pairs, but all three are None.")
    if any(isinstance(value, FrozenEstimator) for _, value in settings_in(estimator)):
        raise ValueError(
            "A FrozenEstimator inside this model cannot be fitted again, so it cannot forget, and "
            "nothing was removed. Make the model inside it forget, or fit that without these "
            "ratings. Then fit this one without them."
        )
    ratings, features = state.model.ratings, state.model.features
    named_users = Ids.of([] if users is None else users, "user")
    named_items = Ids.of([] if items is None else items, "item")
    named_pairs = _read_pairs(estimator, state.layout, [] if pairs is None else pairs)
    entries = _entries_of(ratings, named_users, named_items, named_pairs)
    if len(entries) == len(ratings):
        raise ValueError(
            "These are all the ratings that the model has, and it cannot be empty, so nothing "
            "was removed. Discard the model, or replace it with sklearn.base.clone(model)."
        )

    losing_users = Ids(ratings.users, ratings.user_codes(entries), "user")
    losing_items = Ids(ratings.items, ratings.item_codes[entries].view(np.int32), "item")
    erased_users = np.union1d(named_users.vocabulary, _emptied(losing_users, ratings.user_counts))
    erased_items = named_items.vocabulary
    # An item leaves with its last rating only if its features came with the ratings, as columns
    # of X. In a catalogue, it stays.
    item_features = features[ITEM]
    if item_features is not None and item_features.in_x:
        erased_items = np.union1d(erased_items, _emptied(losing_items, ratings.item_counts))
    removal = Removal(pairs=(losing_users, losing_items), erased=(erased_users, erased_items))
    return Update(
        before=ratings,
        merged=ratings.without(entries).within(rating_range_of(estimator), "The other ratings"),
        layout=state.layout,
        n_changed=len(entries),
        removal=removal,
        features=features_without(features, removal.erased),
    )


def _entries_of(
    ratings: Ratings, users: Ids, items: Ids, pairs: tuple[Ids, Ids] | None
) -> np.ndarray:
    """The sorted positions of all ratings of these users, of these items, and of these pairs."""
    found = [np.empty(0, np.int64) if pairs is None else ratings.entries_of(*pairs)]
    for side, ids in enumerate([users, items]):
        codes = np.unique(ids.codes_in(ratings.vocabularies[side]))
        if len(known := codes[codes >= 0]):
            found.append(ratings.rows_of(side, known).values)  # These values are positions.
    return np.unique(np.concatenate(found))


def _emptied(removed: Ids, counts: np.ndarray) -> np.ndarray:
    """The raw ids that lose all of their `counts` ratings."""
    return removed.vocabulary[np.bincount(removed.codes, minlength=len(counts)) == counts]


def _read_pairs(estimator: Any, layout: Layout, pairs: Any) -> tuple[Ids, Ids] | None:
    """The users and items of plain pairs, or of rows of X; None if there are no rows."""
    if np.iterable(pairs) and not hasattr(pairs, "shape"):
        pairs = list(pairs)
    if hasattr(pairs, "__len__") and len(pairs) == 0:
        return None
    table = Table(pairs)
    if table.names is not None or table.width != 2:
        return layout.ids(table, estimator)
    # A wrong guess would remove other people's ratings. A list is no row of a named table.
    may_be_rows_of_x = layout.width == 2 and not (table.is_list and layout.names)
    if may_be_rows_of_x and layout.item < layout.user:
        raise ValueError(
            "The item came before the user at fit, so these pairs could be in either order, and "
            "nothing was removed. Name the columns: for (user, item), pass "
            f"pandas.DataFrame(pairs, columns={list(layout.id_names)})."
        )
    return Ids.read(table.column(0), "user"), Ids.read(table.column(1), "item")


def has_feature_settings(estimator: Any) -> bool:
    """Whether it, or any estimator inside it, was given `user_features` or `item_features`."""
    settings = settings_in(estimator)
    return any(name in FEATURE_SETTINGS and value is not None for name, value in settings)


def clear_memories(estimator: Any) -> None:
    """Delete the fits that blends at any depth have kept on disk, as those hold ratings."""
    for _, part in settings_in(estimator):
        if hasattr(part, "forget"):  # Another library's `memory` may mean anything.
            clear_memory(getattr(part, "memory", None))


def features_without(features: SideFeatures, erased: ErasedIds) -> SideFeatures:
    """The users' and the items' features without the erased ids. An emptied side is None."""
    return _without(features[USER], erased[USER]), _without(features[ITEM], erased[ITEM])


def _without(features: Features | None, ids: np.ndarray) -> Features | None:
    if features is None or len(ids) == 0:
        return features
    rows = np.flatnonzero(look_up(ids, features.ids) < 0)
    return features.take(rows) if len(rows) else None


def cleaned(value: Any, layout: Layout, erased: ErasedIds, name: str = "") -> Any:
    """A parameter, or a dict of them, with no trace of the erased ids at any depth.

    Estimators become unfitted clones, and tables of features lose those ids' rows. `name` is that
    of the parameter, or its path in a search's grid.
    """
    if is_estimator(value):
        return clone(value).set_params(**cleaned(value.get_params(deep=False), layout, erased))
    if type(value) is dict:
        return {key: cleaned(entry, layout, erased, str(key)) for key, entry in value.items()}
    if type(value) in (list, tuple):
        return type(value)(cleaned(entry, layout, erased, name) for entry in value)
    setting = name.rpartition("__")[2]
    if setting not in FEATURE_SETTINGS:
        return value
    side = FEATURE_SETTINGS.index(setting)
    if isinstance(value, Features):
        return _without(value, erased[side])
    if not hasattr(value, "shape") or names_columns(value):  # It is no table, so it has no ids.
        return value
    return table_without(value, ROLES[side], layout.id_names[side], erased[side])
