"""How a blend or a recommender fits, updates and asks the estimators inside it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skcf._base.cold_start import inner_call
from skcf._base.estimator import RatingEstimator, splits_in_order
from skcf._base.nesting import needs_times
from skcf._data.layout import Layout
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._data.training import GivenRows, TrainingSet, Update
from skcf._utils.parallel import Workers


class Member(Protocol):
    """The two copies are fitted estimators. The member itself never changes."""

    def _fitted_copy(self, data: TrainingSet, workers: Workers) -> Any: ...

    def _updated_copy(self, update: Update, workers: Workers) -> Any: ...

    def _answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers: ...


def as_member(estimator: Any, layout: Layout) -> Member:
    return estimator if is_native(estimator) else Foreign(estimator, layout)


def is_native(estimator: Any) -> bool:
    """Whether it can work on codes. That would bypass a subclass's own `fit` or `predict`."""
    return isinstance(estimator, RatingEstimator) and not any(
        vars(cls).keys() & {"fit", "partial_fit", "predict", "predict_components"}
        for cls in type(estimator).__mro__
        if not cls.__module__.startswith("skcf.")
    )


class Foreign(NamedTuple):
    """Any other regressor, which is given tables of raw ids."""

    estimator: Any
    layout: Layout

    def _fitted_copy(self, data: TrainingSet, workers: Workers) -> Any:
        with _calling(workers):
            return clone(self.estimator).fit(*self._table(data.rows, data.ratings))

    def _updated_copy(self, update: Update, workers: Workers) -> Any:
        updated = copy.deepcopy(self.estimator)
        with _calling(workers):
            updated.partial_fit(*self._table(update.rows, update.new))
        return updated

    def _answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        estimator = self.estimator
        if isinstance(estimator, FrozenEstimator) and is_native(estimator.estimator):
            return estimator.estimator._answer(queries._replace(times=None), workers, detail)
        pairs, components = self.layout.frame(queries.user_ids.raw, queries.item_ids.raw), None
        with _calling(workers):
            if detail == "components" and hasattr(estimator, "predict_components"):
                table = pd.DataFrame(estimator.predict_components(pairs))
                components = {str(name): self._finite(column) for name, column in table.items()}
            return Answers(self._finite(estimator.predict(pairs)), components=components)

    def _table(self, rows: GivenRows | None, ratings: Ratings) -> tuple[pd.DataFrame, np.ndarray]:
        order: Any = slice(None)
        if rows is None:  # The matrix is sorted by user, and a search may not shuffle its folds.
            rows = GivenRows(ratings.user_ids(), ratings.item_ids(), ratings.values, ratings.times)
            order = ratings.shuffled(np.random.default_rng(0), splits_in_order(self.estimator))
        times = (
            rows.times[order] if rows.times is not None and needs_times(self.estimator) else None
        )
        pairs = self.layout.frame(rows.users.raw[order], rows.items.raw[order], times)
        return pairs, rows.values[order].copy()

    def _finite(self, predictions: Any) -> np.ndarray:
        predictions = np.ravel(np.asarray(predictions, dtype=np.float64))
        if not np.isfinite(predictions).all():
            raise ValueError(f"{type(self.estimator).__name__} predicted NaN or infinity.")
        return predictions


@contextmanager
def _calling(workers: Workers) -> Iterator[None]:
    with inner_call(), workers.as_default():
        yield
