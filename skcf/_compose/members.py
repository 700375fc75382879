"""How a blend or a recommender fits, updates and asks the estimators inside it."""

import copy
import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skcf._base.cold_start import inner_call
from skcf._base.estimator import RatingEstimator, splits_in_order
from skcf._base.forgetting import cleaned
from skcf._compose.nesting import needs_times, with_features
from skcf._compose.stand_ins import through_stand_ins
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._data.training import GivenRows, TrainingSet, Update
from skcf._data.visitor import Answerer, Visitor
from skcf._features.table import SideFeatures
from skcf._input.layout import Layout
from skcf._utils.parallel import ONE_THREAD, Workers


class Member(Protocol):
    """The two copies are fitted estimators. The member itself never changes."""

    def _fitted_copy(self, data: TrainingSet, workers: Workers) -> Any: ...

    def _updated_copy(self, update: Update, workers: Workers) -> Any: ...

    def _answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers: ...

    def _for_visitor(self, visitor: Visitor) -> Answerer: ...


def as_member(estimator: Any, layout: Layout) -> Member:
    return estimator if is_native(estimator) else Foreign(estimator, layout)


def is_native(estimator: Any) -> bool:
    """Whether it can work on codes. That would bypass a subclass's own `fit` or `predict`."""
    kind: type = type(estimator)
    return _is_native(kind)


@functools.lru_cache
def _is_native(kind: type) -> bool:
    return issubclass(kind, RatingEstimator) and not any(
        vars(cls).keys() & {"fit", "partial_fit", "predict", "predict_components"}
        for cls in kind.__mro__
        if not cls.__module__.startswith("skcf.")
    )


class Foreign(NamedTuple):
    """Any other regressor, which is given tables of raw ids."""

    estimator: Any
    layout: Layout

    def _fitted_copy(self, data: TrainingSet, workers: Workers) -> Any:
        estimator = with_features(clone(self.estimator), data.features)
        return self._teach(estimator, "fit", data.rows, data.ratings, workers)

    def _updated_copy(self, update: Update, workers: Workers) -> Any:
        if update.removal is not None:  # Only a new fit is sure to hold nothing of those ratings.
            blank = self._replace(
                estimator=cleaned(self.estimator, self.layout, update.removal.erased)
            )
            data = TrainingSet(update.merged, self.layout, features=update.features)
            return blank._fitted_copy(data, workers)
        assert update.new is not None
        updated = copy.deepcopy(self.estimator)
        with inner_call(update.features):
            return self._teach(updated, "partial_fit", update.rows, update.new, workers)

    def _answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        estimator = self.estimator
        if isinstance(estimator, FrozenEstimator) and is_native(estimator.estimator):
            return estimator.estimator._answer(queries._replace(times=None), workers, detail)
        pairs, components = self.layout.frame(queries.user_ids.raw, queries.item_ids.raw), None
        with _calling(workers, queries.features):
            if detail == "components" and hasattr(estimator, "predict_components"):
                table = pd.DataFrame(estimator.predict_components(pairs))
                components = {str(name): self._finite(column) for name, column in table.items()}
            return Answers(self._finite(estimator.predict(pairs)), components=components)

    def _for_visitor(self, visitor: Visitor) -> Answerer:
        if isinstance(self.estimator, FrozenEstimator) and is_native(self.estimator.estimator):
            return self.estimator.estimator._for_visitor(visitor)
        return through_stand_ins(
            lambda queries, detail: self._answer(queries, ONE_THREAD, detail), visitor
        )

    def _teach(
        self, learner: Any, method: str, rows: GivenRows | None, ratings: Ratings, workers: Workers
    ) -> Any:
        order: Any = slice(None)
        if rows is None:  # The matrix is sorted by user, and a search may not shuffle its folds.
            rows = GivenRows(ratings.user_ids(), ratings.item_ids(), ratings.values, ratings.times)
            rows = rows._replace(weights=ratings.weights)
            order = ratings.shuffled(np.random.default_rng(0), splits_in_order(self.estimator))
        times = (
            rows.times[order] if rows.times is not None and needs_times(self.estimator) else None
        )
        pairs = self.layout.frame(rows.users.raw[order], rows.items.raw[order], times)
        name = None if rows.weights is None else _weight_parameter(learner, method)
        weights = {name: rows.weights[order].copy()} if name and rows.weights is not None else {}
        # A member gets the weights that it can take, whether or not it has asked for them.
        routing = config_context(enable_metadata_routing=False) if weights else nullcontext()
        with _calling(workers), routing:
            getattr(learner, method)(pairs, rows.values[order].copy(), **weights)
        return learner

    def _finite(self, predictions: Any) -> np.ndarray:
        predictions = np.ravel(np.asarray(predictions, dtype=np.float64))
        if not np.isfinite(predictions).all():
            raise ValueError(f"{type(self.estimator).__name__} predicted NaN or infinity.")
        return predictions


def _weight_parameter(estimator: Any, method: str) -> str | None:
    """The name under which this method takes weights, if it does."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        name = _weight_parameter(last, method)
        return name and f"{step}__{name}"
    parameters = inspect.signature(getattr(estimator, method)).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    # Searches and target transformers hand their keywords on.
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return _weight_parameter(inner, method) if takes_any and hasattr(inner, method) else None


@contextmanager
def _calling(workers: Workers, features: SideFeatures | None = None) -> Iterator[None]:
    with inner_call(features), workers.as_default():
        yield
