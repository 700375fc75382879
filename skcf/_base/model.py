"""What an estimator holds once it is fitted."""

from dataclasses import field, replace
from typing import Generic, Self, TypeVar

import numpy as np

from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._features.table import NO_FEATURES, SideFeatures
from skcf._input.layout import Layout
from skcf._utils.checks import require
from skcf._utils.parallel import Workers
from skcf._utils.records import Record


class Model(Record):
    """Works on codes: positions in the sorted ids. Subclasses give `predict` or `answer`."""

    ratings: Ratings
    # Those given to its own estimator. An enclosing one sends its own with each query or update.
    features: SideFeatures = field(default=NO_FEATURES, kw_only=True)

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        """Clipped ratings, and any spreads or components that `detail` asks for."""
        return Answers(self.ratings.clip(self.predict(queries.users, queries.items, workers)))

    def predict(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """Ratings for pairs of codes, not yet clipped. The code of an unknown id is −1."""
        raise NotImplementedError

    def holding(self, features: SideFeatures) -> Self:
        """This model with these features, and its caches filled so that no query waits for them."""
        model = self if features == self.features else replace(self, features=features)
        return model.prepared()


AnyModel = TypeVar("AnyModel", bound=Model)


class Fitted(Record, Generic[AnyModel]):
    """All that an estimator has learnt.

    It never changes, and is replaced in one assignment. So a failed or interrupted call leaves
    the estimator as it was, and a call that reads it once sees one whole state.
    """

    layout: Layout
    model: AnyModel
    n_learnt: int  # the ratings behind the last full fit
    n_changed: int = 0  # the ratings added plus those removed since then

    def __post_init__(self) -> None:
        require(self.n_learnt > 0 and self.n_changed >= 0, "counts of ratings")

    def holding(self, features: SideFeatures) -> Self:
        """This state, with a model that holds these features."""
        return replace(self, model=self.model.holding(features))
