"""What a model is asked, and what it answers."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from skcf._data.ratings import Ratings
from skcf._features.table import NO_FEATURES, SideFeatures
from skcf._input.ids import Ids

# How much to answer. Each level includes those before it.
Detail = Literal["mean", "spread", "components"]


class Queries(NamedTuple):
    """Pairs, as codes in `ratings`. The ids are for estimators that have other codes, or none."""

    ratings: Ratings
    users: np.ndarray
    items: np.ndarray
    user_ids: Ids
    item_ids: Ids
    times: np.ndarray | None = None
    features: SideFeatures = NO_FEATURES

    @classmethod
    def encode(
        cls, ratings: Ratings, user_ids: Ids, item_ids: Ids, times: np.ndarray | None = None
    ) -> "Queries":
        codes = user_ids.codes_in(ratings.users), item_ids.codes_in(ratings.items)
        return cls(ratings, *codes, user_ids, item_ids, times)

    def in_codes_of(self, ratings: Ratings) -> "Queries":
        if ratings.users is self.ratings.users and ratings.items is self.ratings.items:
            return self
        encoded = Queries.encode(ratings, self.user_ids, self.item_ids, self.times)
        return encoded._replace(features=self.features)

    def select(self, rows: slice | np.ndarray) -> "Queries":
        users, items = (replace(x, codes=x.codes[rows]) for x in (self.user_ids, self.item_ids))
        times = None if self.times is None else self.times[rows]
        codes = self.users[rows], self.items[rows]
        return Queries(self.ratings, *codes, users, items, times, self.features)


class Answers(NamedTuple):
    """Predictions, in rating units. A model leaves out what it does not know."""

    mean: np.ndarray
    spread: np.ndarray | None = None  # the deviation of ratings around the mean
    components: dict[str, np.ndarray] | None = None  # predictors that a blend weighs one by one
    evidence: np.ndarray | None = None  # columns that say how much stands behind them
