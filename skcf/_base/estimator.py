"""The path that all estimators share: table → ids → rating matrix → model → answers."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any, Generic, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skcf._base.cold_start import warn_if_mostly_unknown
from skcf._base.forgetting import cleaned, clear_memories, has_feature_settings, read_removal
from skcf._base.model import AnyModel, Fitted
from skcf._base.reading import Reader
from skcf._base.settings import feature_settings, rating_range_of, splits_in_order
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.staleness import is_fit_due
from skcf._data.training import TrainingSet, Update
from skcf._data.visitor import Answerer, Visitor
from skcf._features.sides import features_of_unknown
from skcf._input.columns import Column
from skcf._input.layout import Layout
from skcf._input.table import Table
from skcf._input.target import read_weights
from skcf._utils.blas import one_blas_thread
from skcf._utils.checks import check_execution
from skcf._utils.parallel import ONE_THREAD, Workers

# Kept outside the estimators, as a lock can be neither pickled nor cloned.
_WRITE_LOCKS: WeakKeyDictionary[BaseEstimator, RLock] = WeakKeyDictionary()


class RatingEstimator(RegressorMixin, BaseEstimator, Generic[AnyModel]):
    """A regressor on (user, item) pairs.

    Subclasses give `_learn`, and may give `_update` and `_solve_visitor`.
    """

    user_col: Column | None
    item_col: Column | None
    n_jobs: int | None
    verbose: int
    _fitted: Fitted[AnyModel]

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from ratings.

        Parameters
        ----------
        X : table, array or list of shape (n_ratings, n_columns)
            A user id and an item id in each row: integers or strings. Other columns are ignored.
        y : array-like of shape (n_ratings,)
            The ratings, on any scale. Of a repeated pair, the last row counts, or the latest if
            the estimator uses times.

        Returns
        -------
        self
        """
        return self._fit_table(X, y)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add or change ratings, users and items. On an unfitted estimator this is `fit`.

        Once the ratings have more than doubled since the last full fit, or a tenth of them have
        been replaced, it makes another. If it fails, the estimator stays as it was. Calls from
        several threads take turns.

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
        return self._add_table(X, y)

    def forget(self, users: Any = None, items: Any = None, pairs: Any = None) -> Self:
        """Remove ratings from the model, with any user or item that is left with none.

        `BaselineCF` and the neighbour estimators then equal a refit. The others solve again the
        rows that lose a rating; the rest keep what they learnt until the next `fit`. Ids and pairs
        that the model does not have are ignored. If it fails, the estimator stays as it was.

        Parameters
        ----------
        users, items : id or list of ids, optional
            All their ratings go, and any features of theirs.
        pairs : table, array or list of shape (n_pairs, n_columns), optional
            Single ratings, as (user, item) pairs or as rows of X.

        Returns
        -------
        self
        """
        with self._writing() as workers:
            state = self._state
            update = read_removal(self, state, users, items, pairs)
            assert update.removal is not None
            clear_memories(self)
            # Parameters are saved too, and may be tables of features or fitted estimators.
            settings = cleaned(self.get_params(deep=False), state.layout, update.removal.erased)
            draft = copy.copy(self).set_params(**settings)
            # An id may have features, here or in a member, even if it has no rating to remove.
            if update.n_changed or any(state.model.features) or has_feature_settings(self):
                draft._apply(update, workers)
            self.__dict__.update(draft.__dict__)  # In one step, which Ctrl-C cannot split.
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict ratings. An unknown user or item gets an estimate from what is known.

        Parameters
        ----------
        X : table, array or list of shape (n_pairs, n_columns)
            The (user, item) pairs. An estimator with a `time_col` also uses any times.

        Returns
        -------
        ndarray of shape (n_pairs,)
            Ratings inside the rating range.
        """
        return self._ask(self._state, X, "mean").mean

    @property
    def users_(self) -> np.ndarray:
        """The sorted raw ids of the users."""
        return _read_only(self._state.model.ratings.users)

    @property
    def items_(self) -> np.ndarray:
        """The sorted raw ids of the items."""
        return _read_only(self._state.model.ratings.items)

    @property
    def n_features_in_(self) -> int:
        """The number of columns given to `fit`."""
        return self._state.layout.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns given to `fit`, if they had any."""
        if (names := self._state.layout.names) is None:
            raise AttributeError("X had no column names at fit.")
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        tags.regressor_tags.poor_score = True  # Its test problem has features, not ids.
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    # What subclasses give or change.

    def _learn(self, data: TrainingSet, workers: Workers) -> AnyModel:
        """Check the parameters, and build a model from the ratings."""
        raise NotImplementedError

    def _update(self, model: AnyModel, update: Update, workers: Workers) -> AnyModel:
        """The model after `partial_fit` or `forget`. By default, it is learnt again."""
        return self._learn(update.training_set, workers)

    def _solve_visitor(self, model: AnyModel, visitor: Visitor) -> Answerer:
        """A function that answers for a visitor: a user who brings ratings but is not stored.

        By default it gives the answers for an unknown user, moved by the visitor's bias.
        """
        shift = visitor.bias() * model.ratings.stars.unit  # from a 1-5 scale to rating units

        def answer(queries: Queries, detail: Detail) -> Answers:
            ratings = model.predict(queries.users, queries.items, ONE_THREAD)
            return Answers(model.ratings.clip(ratings + shift))

        return answer

    # The steps.

    @property
    def _state(self) -> Fitted[AnyModel]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    @contextmanager
    def _writing(self) -> Iterator[Workers]:
        """Wait for any other writer, and yield the workers, which are this call's only threads."""
        with _WRITE_LOCKS.setdefault(self, RLock()), one_blas_thread():
            yield self._workers()

    def _workers(self, inherited: Workers | None = None) -> Workers:
        """The current `n_jobs` and `verbose`. Unset ones are those of any enclosing estimator."""
        check_execution(self.n_jobs, self.verbose)
        owner = inherited or Workers()
        return Workers(self.n_jobs or owner.n_jobs, self.verbose or owner.verbose)

    def _fit_table(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The body of `fit`, with or without weights."""
        with self._writing() as workers:
            table = Table(X)
            weights = read_weights(sample_weight, table.n_rows)
            time_col = getattr(self, "time_col", None)
            layout = Layout.find(table, self.user_col, self.item_col, time_col)
            reader = Reader(layout, rating_range_of(self), splits_in_order(self))
            data = reader.training_set(table, y, weights, feature_settings(self))
            data = data._replace(rows=None)  # They would take as much memory as the matrix.
            self._fit(data, workers)
        return self

    def _add_table(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The body of `partial_fit`, with or without weights."""
        with self._writing() as workers:
            if not self.__sklearn_is_fitted__():
                # Through `fit`, as a subclass may have its own, and that may take no weights.
                given = {} if sample_weight is None else {"sample_weight": sample_weight}
                return self.fit(X, y, **given)
            state = self._state
            table = Table(X)
            ids = state.layout.ids(table, self)
            weights = read_weights(sample_weight, table.n_rows)
            reader = Reader(state.layout, rating_range_of(self), splits_in_order(self))
            update = reader.update(state.model, table, ids, y, weights)
            self._apply(update._replace(rows=None), workers)
        return self

    def _fit(self, data: TrainingSet, workers: Workers) -> None:
        """Learn a model, and store it."""
        model = self._learn(data, workers).holding(data.features)
        self._fitted = Fitted(data.layout, model, n_learnt=len(data.ratings))

    def _apply(self, update: Update, workers: Workers) -> None:
        """Update and store the model. This decides when a full fit is due, for inner ones too."""
        state = self._state
        n_learnt = state.n_learnt
        n_changed = state.n_changed + update.n_changed
        # Equal ratings taught nothing, not even a scale.
        if is_fit_due(n_changed, n_learnt, len(update.merged)) or update.before.are_all_equal:
            update = update._replace(is_stale=True)
            n_learnt = len(update.merged)
            n_changed = 0
        model = self._update(state.model, update, workers).holding(update.features)
        self._fitted = Fitted(state.layout, model, n_learnt, n_changed)

    def _ask(
        self, state: Fitted[AnyModel], X: Any, detail: Detail, with_times: bool = True
    ) -> Answers:
        """The answers of a fitted state for the pairs in a table, in some `detail`."""
        table = Table(X)
        layout, model = state.layout, state.model
        ids = layout.ids(table, self)
        times = layout.seconds(table, model.ratings.times) if with_times else None
        queries = Queries.encode(model.ratings, *ids, times)
        if any(model.features):
            codes = queries.users, queries.items
            features = features_of_unknown(table, layout, ids, codes, model.features)
            queries = queries._replace(features=features)
        warn_if_mostly_unknown(queries)
        return model.answer(queries, self._workers(), detail)


class WeightedEstimator(RatingEstimator[AnyModel]):
    """An estimator whose model heeds the weights in its `Ratings`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from ratings.

        Parameters
        ----------
        X : table, array or list of shape (n_ratings, n_columns)
            A user id and an item id in each row: integers or strings. Other columns are ignored.
        y : array-like of shape (n_ratings,)
            The ratings, on any scale. Of a repeated pair, the last row counts, or the latest if
            the estimator uses times.
        sample_weight : array-like of shape (n_ratings,), optional
            How much each rating counts beside the others, in any unit. 0 leaves the row out.

        Returns
        -------
        self
        """
        return self._fit_table(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add or change ratings, users and items. On an unfitted estimator this is `fit`.

        Once the ratings have more than doubled since the last full fit, or a tenth of them have
        been replaced, it makes another. If it fails, the estimator stays as it was. Calls from
        several threads take turns.

        Parameters
        ----------
        X : table, array or list of shape (n_ratings, n_columns)
            The pairs that are new or have changed.
        y : array-like of shape (n_ratings,)
            Their ratings.
        sample_weight : array-like of shape (n_ratings,), optional
            In the unit of the earlier weights, which are 1 if none were given. 0 leaves the row
            out, so any earlier rating of its pair stays. By default, the typical weight.

        Returns
        -------
        self
        """
        return self._add_table(X, y, sample_weight)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.setflags(write=False)
    return view
