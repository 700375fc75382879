"""The part of the template for estimators that take `item_features` and `user_features`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from skcf._base.cold_start import owner_features
from skcf._base.estimator import RatingEstimator
from skcf._base.model import AnyModel, Fitted
from skcf._data.queries import Queries
from skcf._data.training import TrainingSet
from skcf._features.reading import find_in_x, names_columns, read_from_x, read_table
from skcf._features.table import ROLES, Features, SideFeatures
from skcf._input.ids import Ids
from skcf._input.layout import Layout
from skcf._input.table import Table


class DescribedEstimator(RatingEstimator[AnyModel]):
    """Features are held beside the model, and reach it with each training set and query.

    So a member of a blend holds none of its owner's. One that is wrapped in a Pipeline or a search
    is fitted with the owner's `Features` as its setting.
    """

    item_features: Any
    user_features: Any

    def add_features(self, items: Any = None, users: Any = None) -> Self:
        """Describe more items or users, such as this week's new films, with no refit.

        Parameters
        ----------
        items, users : table, optional
            A row for each id, with the features that `fit` had. The ids are in the index, or in a
            column with a usual name. A row replaces any earlier one for its id. For an id that
            already has ratings, that matters only from the next full fit that `partial_fit` makes.

        Returns
        -------
        self
        """
        with self._write_lock():
            state, sides = self._state, []
            for side, (role, table) in enumerate(zip(ROLES, (users, items), strict=True)):
                held = state.features[side]
                if table is not None and held is None:
                    raise ValueError(
                        f"This {type(self).__name__} was fitted without {role}_features, so it "
                        f"cannot know what they mean. Set {role}_features on it, and fit again."
                    )
                if held is not None and table is not None and getattr(table, "shape", [1])[0]:
                    new = read_table(table, role, state.layout.id_names[side], held.ids, held)
                    held = held.updated(new, role)
                sides.append(held)
            self._fitted = self._state_with(state, (sides[0], sides[1]))
        return self

    def _state_with(self, state: Fitted[AnyModel], features: SideFeatures) -> Fitted[AnyModel]:
        return replace(state, features=features)

    def _state_for(self, X: Any) -> Fitted[AnyModel]:
        """The state as it would be if the ids in X had been described by its columns."""
        state = self._state
        if not any(held and held.in_x for held in state.features):
            return state
        ids = state.layout.ids(table := Table(X), self)
        return self._state_with(state, self._with_those_in(state, table, ids, (None, None)))

    def _feature_settings(self) -> tuple[Any, Any]:
        return self.user_features, self.item_features

    def _read_features(
        self, layout: Layout, table: Table, ids: tuple[Ids, Ids], is_update: bool
    ) -> SideFeatures:
        if is_update:
            return self._with_those_in(self._state, table, ids, (None, None))
        sides: list[Features | None] = []
        for side, (role, setting) in enumerate(zip(ROLES, self._feature_settings(), strict=True)):
            if names_columns(setting):
                wanted = find_in_x(setting, table.labels, role)
                if taken := {str(table.labels[at]) for at in (layout.user, layout.item)} & {
                    *wanted
                }:
                    raise ValueError(f"{role}_features includes the id column {taken.pop()!r}.")
                sides.append(read_from_x(table, table.labels, wanted, ids[side]))
            else:
                sides.append(_from_table(setting, side, layout, ids[side].vocabulary))
        return sides[0], sides[1]

    def _own_features(self, data: TrainingSet) -> SideFeatures:
        (users, items), ratings = self._feature_settings(), data.ratings
        return (
            _from_table(users, 0, data.layout, ratings.users),
            _from_table(items, 1, data.layout, ratings.items),
        )

    def _described(self, state: Fitted[AnyModel], table: Table, queries: Queries) -> Queries:
        ids = queries.user_ids, queries.item_ids
        unknown = np.flatnonzero(queries.users < 0), np.flatnonzero(queries.items < 0)
        return queries._replace(features=self._with_those_in(state, table, ids, unknown))

    def _with_those_in(
        self, state: Fitted[AnyModel], table: Table, ids: tuple[Ids, Ids], rows: tuple[Any, Any]
    ) -> SideFeatures:
        """The features held, and any in a later X. With `rows`, only for the ids in those."""
        sides, layout = [], state.layout
        for side, held in enumerate(state.features):
            if isinstance(self._feature_settings()[side], Features):
                held = owner_features()[side] or held
            elif held and held.in_x and (rows[side] is None or len(rows[side])):
                labels: Any = table.labels
                if not (table.names and layout.names):  # Then only positions can be compared.
                    labels = layout.names or range(layout.width)
                    labels = labels if table.width == layout.width else ()
                new = read_from_x(table, labels, held.in_x, ids[side], held, rows[side])
                if new is not None:
                    new = new.without_blanking(held, ROLES[side])
                    held = held.updated(new, ROLES[side]) if rows[side] is None else new
            sides.append(held)
        return sides[0], sides[1]


def described_members(members: Sequence[tuple[str, Any]], data: TrainingSet) -> list[list[str]]:
    """The names of those that will have features of the users, and of the items."""
    settings = {n: m._feature_settings() for n, m in members if isinstance(m, DescribedEstimator)}
    return [
        [name for name, own in settings.items() if inherited or own[side] is not None]
        for side, inherited in enumerate(data.features)
    ]


def _from_table(setting: Any, side: int, layout: Layout, rated: np.ndarray) -> Features | None:
    if setting is None or isinstance(setting, Features):
        return setting
    if names_columns(setting):
        if len(setting) == 0:
            return None
        raise ValueError(
            f"A member has {ROLES[side]}_features={setting!r}, but members are given only the "
            "ids. Set it on the outermost estimator instead."
        )
    return read_table(setting, ROLES[side], layout.id_names[side], rated)
