"""What a model learns from, at `fit` and at `partial_fit`."""

from typing import Any, NamedTuple

import numpy as np

from skcf._data.features.table import NO_FEATURES, SideFeatures
from skcf._data.ids import Ids
from skcf._data.layout import Layout
from skcf._data.ratings import Ratings


class GivenRows(NamedTuple):
    """The user's rows in their own order, repeats included."""

    users: Ids
    items: Ids
    values: np.ndarray
    times: Any  # the column, untouched; or None
    seconds: np.ndarray | None = None  # the same times, as they were read
    weights: np.ndarray | None = None
    are_rated: bool = True  # if not, the values are ones

    def without_zero_weights(self) -> "GivenRows":
        if self.weights is None or self.weights.all():
            return self
        rows = np.flatnonzero(self.weights)
        columns = {name: getattr(self, name) for name in ("values", "times", "seconds", "weights")}
        kept = {name: column[rows] for name, column in columns.items() if column is not None}
        return self._replace(users=self.users.select(rows), items=self.items.select(rows), **kept)


class TrainingSet(NamedTuple):
    ratings: Ratings
    layout: Layout
    rows: GivenRows | None = None  # only for an estimator that asks for them
    is_refit: bool = False  # a full fit that `partial_fit` makes
    features: SideFeatures = NO_FEATURES


class Update(NamedTuple):
    before: Ratings
    merged: Ratings
    new: Ratings  # the pairs that were given, as they stand in `merged`
    rows: GivenRows | None = None
    features: SideFeatures = NO_FEATURES  # of old and new ids

    @classmethod
    def of(
        cls,
        before: Ratings,
        new: Ratings,
        rating_range: tuple[float, float] | None,
        rows: GivenRows | None = None,
    ) -> "Update":
        merged, entries = before.merged(new)
        merged = merged.within(rating_range, "Earlier ratings")
        return cls(before, merged, merged.subset(entries), rows)
