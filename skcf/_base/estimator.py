"""The path that all estimators share: table → ids → rating matrix → model → clipped prediction."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skcf._data.columns import Column
from skcf._data.ids import Ids
from skcf._data.layout import Layout
from skcf._data.ratings import Ratings
from skcf._data.table import Table
from skcf._data.target import read_target
from skcf._data.times import read_times
from skcf._utils.checks import check_execution, check_rating_range
from skcf._utils.parallel import Workers

_SIZEABLE_BATCH = 50
_is_inner_call = ContextVar("is_inner_call", default=False)


class ColdStartWarning(UserWarning):
    """The model has never seen most of a batch of pairs, or any of a list of candidates."""


@contextmanager
def inner_call() -> Iterator[None]:
    """Keep a wrapped estimator from warning about pairs that the user did not choose."""
    token = _is_inner_call.set(True)
    try:
        yield
    finally:
        _is_inner_call.reset(token)


class HasRatings(Protocol):
    @property
    def ratings(self) -> Ratings: ...


Model = TypeVar("Model", bound=HasRatings)


@dataclass(frozen=True, eq=False)
class Fitted(Generic[Model]):
    """All that an estimator has learnt.

    It never changes, and is replaced in one assignment. So a failed or interrupted call leaves
    the estimator as it was, and threads can share it.
    """

    layout: Layout
    model: Model
    n_learnt: int  # the ratings behind the last full fit


class PairRegressor(RegressorMixin, BaseEstimator, Generic[Model]):
    """A regressor on (user, item) pairs, whose fitted attributes are views of one `Fitted`."""

    user_col: Column | None
    item_col: Column | None
    n_jobs: int | None
    verbose: int
    _fitted: Fitted[Model]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        tags.regressor_tags.poor_score = True  # Its test problem has features, not ids.
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def _state(self) -> Fitted[Model]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    @property
    def _workers(self) -> Workers:
        check_execution(self.n_jobs, self.verbose)
        return Workers(self.n_jobs, self.verbose)

    @property
    def users_(self) -> np.ndarray:
        """The sorted raw ids of the users."""
        return _frozen(self._state.model.ratings.users)

    @property
    def items_(self) -> np.ndarray:
        """The sorted raw ids of the items."""
        return _frozen(self._state.model.ratings.items)

    @property
    def n_features_in_(self) -> int:
        """The number of columns given to `fit`."""
        return self._state.layout.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns given to `fit`, if they had any."""
        if self._state.layout.names is None:
            raise AttributeError("X had no column names at fit.")
        return np.array(self._state.layout.names, dtype=object)


class RatingEstimator(PairRegressor[Model]):
    """Subclasses give `_learn`, and a model with `predict(user_codes, item_codes, workers)`."""

    rating_range: tuple[float, float] | None

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from ratings.

        Parameters
        ----------
        X : table, array or list of shape (n_ratings, n_columns)
            A user id and an item id in each row: integers or strings. Other columns are ignored.
        y : array-like of shape (n_ratings,)
            The ratings, on any scale. Of a repeated pair, the last row counts.

        Returns
        -------
        self
        """
        table, workers = Table(X), self._workers
        layout = Layout.find(table, self.user_col, self.item_col, getattr(self, "time_col", None))
        ratings = self._read_ratings(layout, table, y, is_first=True)
        self._fitted = Fitted(layout, self._learn(ratings, layout, workers), len(ratings))
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add or change ratings, users and items. On an unfitted estimator this is `fit`.

        Once the ratings have more than doubled since the last full fit, it makes another, as
        what was learnt from so few would hold the model back. If it fails, the estimator stays
        as it was.

        Parameters
        ----------
        X : table, array or list of shape (n_ratings, n_columns)
            The pairs that are new or have changed.
        y : array-like of shape (n_ratings,)
            Their ratings.

        Returns
        -------
        self
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        state = self._state
        new = self._read_ratings(state.layout, Table(X), y, is_first=False)
        merged = state.model.ratings.merged(new, check_rating_range(self.rating_range))
        # Equal ratings taught nothing, not even a scale.
        if len(merged) > 2 * state.n_learnt or state.model.ratings.are_all_equal:
            model = self._learn(merged, state.layout, self._workers)
            self._fitted = Fitted(state.layout, model, len(merged))
        else:
            self._fitted = replace(state, model=self._update(state, merged, new, self._workers))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict ratings. An unknown user or item gets an estimate from what is known.

        Parameters
        ----------
        X : table, array or list of shape (n_pairs, n_columns)
            The (user, item) pairs.

        Returns
        -------
        ndarray of shape (n_pairs,)
            Ratings inside the rating range.
        """
        model, users, items = self._encode(X)
        return model.ratings.clip(model.predict(users, items, self._workers))  # type: ignore[attr-defined]

    def _learn(self, ratings: Ratings, layout: Layout, workers: Workers) -> Model:
        raise NotImplementedError

    def _update(
        self, state: Fitted[Model], merged: Ratings, new: Ratings, workers: Workers
    ) -> Model:
        """By default, learn again: right for models that only summarize the ratings."""
        return self._learn(merged, state.layout, workers)

    def _read_ratings(self, layout: Layout, table: Table, y: Any, is_first: bool) -> Ratings:
        rating_range = check_rating_range(self.rating_range)
        users, items = layout.ids(table, None if is_first else self)
        values = read_target(y, table.n_rows, rating_range)
        times = layout.times(table)
        if times is None and layout.time is not None:
            raise ValueError("The model was fitted with time_col, so new ratings need times too.")
        seconds = None if times is None else read_times(times)
        return Ratings.build(users, items, values, rating_range, seconds, self._workers)

    def _encode(self, X: Any) -> tuple[Model, np.ndarray, np.ndarray]:
        """The model, and the codes of the pairs in it."""
        state = self._state
        return state.model, *self._look_up(state.model.ratings, *state.layout.ids(Table(X), self))

    @staticmethod
    def _look_up(ratings: Ratings, user_ids: Ids, item_ids: Ids) -> tuple[np.ndarray, np.ndarray]:
        users, items = user_ids.codes_in(ratings.users), item_ids.codes_in(ratings.items)
        if len(users) >= _SIZEABLE_BATCH and not _is_inner_call.get():
            _warn_if_mostly_unknown(users, items)
        return users, items


def _warn_if_mostly_unknown(users: np.ndarray, items: np.ndarray) -> None:
    if (share := np.mean((users < 0) | (items < 0))) > 0.5:
        warnings.warn(
            f"{share:.0%} of these pairs have a user or an item that the model has not seen, so "
            "they get only a fallback. The usual causes are an unshuffled cv on sorted data "
            "(use skcf.model_selection.PerUserKFold) and a test period with new users.",
            ColdStartWarning,
            stacklevel=5,
        )


def _frozen(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.setflags(write=False)
    return view
