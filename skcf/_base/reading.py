"""From the arguments of `fit` and `partial_fit` to a `TrainingSet` or an `Update`."""

from typing import Any, NamedTuple

import numpy as np

from skcf._base.model import Model
from skcf._data.ratings import Ratings
from skcf._data.training import GivenRows, TrainingSet, Update
from skcf._features.sides import read_features, with_columns_of
from skcf._input.ids import Ids, refuse_guests
from skcf._input.layout import Layout
from skcf._input.table import Table
from skcf._input.target import read_target


class Reader(NamedTuple):
    """How an estimator wants its ratings read."""

    layout: Layout
    rating_range: tuple[float, float] | None
    keeps_order: bool  # whether rows without times are numbered, for a splitter that needs that
    refuses_typos: bool = True  # whether a rating far outside the others' scale is an error

    def training_set(
        self, table: Table, y: Any, weights: np.ndarray | None, feature_settings: tuple[Any, Any]
    ) -> TrainingSet:
        """What `fit` learns from. The settings are `user_features` and `item_features`."""
        rows, table = self._rows(table, self.layout.ids(table), y, weights, held=None)
        features = read_features(feature_settings, self.layout, table, (rows.users, rows.items))
        return TrainingSet(self._matrix(rows), self.layout, rows, features=features)

    def update(
        self,
        model: Model,
        table: Table,
        ids: tuple[Ids, Ids],
        y: Any,
        weights: np.ndarray | None,
        default_time: float | None = None,
    ) -> Update:
        """The model's ratings with those in a later table, whose `ids` have been found.

        If the model has times and the table has none, the rows get any `default_time`.
        """
        held = model.ratings
        rows, table = self._rows(table, ids, y, weights, held)
        if rows.seconds is None and self.layout.time is not None:
            if default_time is None:
                raise ValueError("The model was fitted with times, so new ratings need times too.")
            rows = rows._replace(seconds=np.full(len(rows.values), default_time))
        features = with_columns_of(table, self.layout, (rows.users, rows.items), model.features)
        last_number = held.times.max() if self.keeps_order and held.times is not None else 0
        merge = held.merged(self._matrix(rows, last_number))
        merged = merge.ratings.within(self.rating_range, "Earlier ratings")
        return Update(
            before=held,
            merged=merged,
            layout=self.layout,
            n_changed=merge.n_changed,
            new=merged.subset(merge.entries),
            rows=rows,
            features=features,
        )

    def _rows(
        self,
        table: Table,
        ids: tuple[Ids, Ids],
        y: Any,
        weights: np.ndarray | None,
        held: Ratings | None,
    ) -> tuple[GivenRows, Table]:
        """The rows whose weight is not 0, both as read and as a table.

        Their ratings and times are checked against any ratings that the model has `held` so far.
        """
        earlier = np.empty(0) if held is None else held.values
        typo_reference = earlier if self.refuses_typos else None
        values = read_target(y, table.n_rows, self.rating_range, typo_reference, weights)
        seconds = self.layout.seconds(table, None if held is None else held.times)
        rows = GivenRows(*ids, values, self.layout.times(table), seconds, weights)
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            rows, table = rows.select(kept), table.select(kept)
        # A user id such as "NULL" marks a missing id, and must not pool several people's rows.
        refuse_guests(rows.users, None if held is None else held.users)
        return rows, table

    def _matrix(self, rows: GivenRows, last_number: float = 0) -> Ratings:
        """The rows as a matrix. To keep their order, numbers after `last_number` serve as times."""
        times = rows.seconds
        if times is None and self.keeps_order:
            times = last_number + np.arange(1.0, len(rows.values) + 1)
        return Ratings.build(
            rows.users,
            rows.items,
            rows.values,
            rating_range=self.rating_range,
            times=times,
            weights=rows.weights,
        )
