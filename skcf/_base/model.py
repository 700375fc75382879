"""What an estimator holds once it is fitted."""

from typing import Generic, TypeVar

import numpy as np

from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._features.table import NO_FEATURES, SideFeatures
from skcf._input.layout import Layout
from skcf._utils.parallel import Workers
from skcf._utils.records import Record


class Model(Record):
    """Works on the codes of its ratings. Subclasses give `predict`, or all of `answer`."""

    ratings: Ratings

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        return Answers(self.ratings.clip(self.predict(queries.users, queries.items, workers)))

    def predict(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """Ratings, not yet clipped."""
        raise NotImplementedError


AnyModel = TypeVar("AnyModel", bound=Model)


class Fitted(Record, Generic[AnyModel]):
    """All that an estimator has learnt.

    It never changes, and is replaced in one assignment. So a failed or interrupted call leaves
    the estimator as it was, and a call that reads it once sees one whole state.
    """

    layout: Layout
    model: AnyModel
    n_learnt: int  # the ratings behind the last full fit
    features: SideFeatures = NO_FEATURES
