"""A member that is any other regressor, such as a Pipeline. It is given tables of raw ids.

Its *owner* is the blend or recommender that holds it, and that numbers the ids with *codes*.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skcf._base.cold_start import no_cold_start_warning
from skcf._base.forgetting import cleaned
from skcf._base.model import Fitted
from skcf._base.settings import splits_in_order
from skcf._compose.lending import with_lent_features
from skcf._compose.native import NativeMember, is_native
from skcf._compose.nesting import needs_times
from skcf._compose.stand_ins import through_stand_ins
from skcf._compose.weights import fit_with_weights
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._data.training import GivenRows, TrainingSet, Update
from skcf._data.visitor import Answerer, Visitor
from skcf._features.table import NO_FEATURES, SideFeatures
from skcf._input.layout import Layout
from skcf._utils.parallel import ONE_THREAD, Workers
from skcf._utils.records import LazyProperty, Record


class SklearnAdapter(Record):
    """It has the methods of a `NativeMember`, and turns the owner's codes back into ids."""

    estimator: Any  # fitted; nobody else has it, and it is copied before any change
    layout: Layout  # names the columns

    @classmethod
    def fit(cls, estimator: Any, data: TrainingSet, workers: Workers) -> "SklearnAdapter":
        # A clone would still share any FrozenEstimator with the user.
        learner = copy.deepcopy(clone(with_lent_features(estimator, data.features)))
        rows = data.rows or _rows_of(data.ratings, estimator)
        return cls(_trained(learner, "fit", rows, data.layout, workers), data.layout)

    def updated(self, update: Update, workers: Workers) -> "SklearnAdapter":
        if update.removal is not None:  # Only a new fit is sure to hold nothing of those ratings.
            blank = cleaned(self.estimator, self.layout, update.removal.erased)
            return SklearnAdapter.fit(blank, update.training_set, workers)
        assert update.new is not None
        learner = copy.deepcopy(self._lending(update.features))
        rows = update.rows or _rows_of(update.new, learner)
        learner = _trained(learner, "partial_fit", rows, self.layout, workers)
        return SklearnAdapter(learner, self.layout)

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        if (frozen := self._frozen_member) is not None:
            return frozen.answer(_recoded(queries, frozen), workers, detail)
        # Features matter only for unknown ids.
        features = queries.features if queries.has_unknown_ids else NO_FEATURES
        estimator = self._lending(features)
        # A blend hides known ids to learn how new ones fare. Those get a raw id that nobody has.
        asked = queries.under_aliases()
        pairs = self.layout.frame(asked.user_ids.raw, asked.item_ids.raw)
        components = None
        with _calling(workers):
            if detail == "components" and hasattr(estimator, "predict_components"):
                table = pd.DataFrame(estimator.predict_components(pairs))
                components = {str(name): self._finite(column) for name, column in table.items()}
            return Answers(self._finite(estimator.predict(pairs)), components=components)

    def for_visitor(self, visitor: Visitor) -> Answerer:
        """A function that answers for a user outside the model.

        Only a frozen skcf model can take such a user. For others, similar known users stand in.
        """
        if (frozen := self._frozen_member) is None:
            return through_stand_ins(lambda q, detail: self.answer(q, ONE_THREAD, detail), visitor)
        answer = frozen.for_visitor(visitor)
        return lambda queries, detail: answer(_recoded(queries, frozen), detail)

    def as_estimator(self, owner: Fitted[Any], workers: Workers) -> Any:
        """A copy of the fitted estimator, with the owner's present features."""
        return copy.deepcopy(self._lending(owner.model.features))

    def check(self, ratings: Ratings) -> None:
        """Nothing to require, as it is never given codes."""

    def sharing(self, ratings: Ratings) -> "SklearnAdapter":
        """Itself, as it holds none of the owner's arrays."""
        return self

    @LazyProperty
    def _lending(self) -> Callable[[SideFeatures], Any]:
        """A function from the owner's features to a copy whose inner skcf models hold them.

        Such lending takes ten times as long as one prediction, so the last results are kept.
        """
        return lru_cache(maxsize=2)(partial(with_lent_features, self.estimator))

    @LazyProperty
    def _frozen_member(self) -> NativeMember | None:
        """A frozen skcf model is asked directly, for its spreads and its own `for_visitor`."""
        if isinstance(self.estimator, FrozenEstimator) and is_native(self.estimator.estimator):
            return NativeMember(self.estimator.estimator, self.estimator.estimator._state.model)
        return None

    def _finite(self, predictions: Any) -> np.ndarray:
        predictions = np.ravel(np.asarray(predictions, dtype=np.float64))
        if not np.isfinite(predictions).all():
            raise ValueError(f"{type(self.estimator).__name__} predicted NaN or infinity.")
        return predictions


def _recoded(queries: Queries, frozen: NativeMember) -> Queries:
    """The same pairs, in the codes of a model that was fitted on other ratings."""
    asked = queries.under_aliases()
    recoded = Queries.encode(frozen.model.ratings, asked.user_ids, asked.item_ids)
    return recoded._replace(features=queries.features)


def _rows_of(ratings: Ratings, estimator: Any) -> GivenRows:
    """The matrix as rows: shuffled, as folds may be cut in order; by time for time series."""
    order = ratings.shuffled(np.random.default_rng(0), splits_in_order(estimator))
    ids = ratings.user_ids(), ratings.item_ids()
    return GivenRows(*ids, ratings.values, ratings.times, weights=ratings.weights).select(order)


def _trained(learner: Any, method: str, rows: GivenRows, layout: Layout, workers: Workers) -> Any:
    """The learner after `fit` or `partial_fit` on copies of the rows, which it may change."""
    times = rows.times if needs_times(learner) else None
    pairs = layout.frame(rows.users.raw, rows.items.raw, times)
    weights = None if rows.weights is None else rows.weights.copy()
    with _calling(workers):
        return fit_with_weights(learner, method, pairs, rows.values.copy(), weights)


@contextmanager
def _calling(workers: Workers) -> Iterator[None]:
    """Lend the member our `n_jobs`, and leave any warning of unknown ids to the owner."""
    with no_cold_start_warning(), workers.as_default():
        yield
