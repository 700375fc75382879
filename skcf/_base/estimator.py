"""The path that all estimators share: table → ids → rating matrix → model → answers."""

import copy
from dataclasses import replace
from threading import RLock
from typing import Any, Generic, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils import Tags

from skcf._base.cold_start import warn_if_mostly_unknown
from skcf._base.forgetting import cleaned, features_without, has_features, read_removal
from skcf._base.model import AnyModel, Fitted
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._data.training import GivenRows, Removal, TrainingSet, Update
from skcf._data.visitor import Answerer, Visitor
from skcf._features.table import NO_FEATURES, SideFeatures, either
from skcf._input.columns import Column
from skcf._input.ids import Ids
from skcf._input.layout import Layout
from skcf._input.table import Table
from skcf._input.target import read_target, read_weights
from skcf._input.times import read_times
from skcf._utils.checks import check_execution, check_rating_range
from skcf._utils.parallel import ONE_THREAD, Workers

# Kept outside the estimators, as a lock can be neither pickled nor cloned.
_WRITE_LOCKS: WeakKeyDictionary[BaseEstimator, RLock] = WeakKeyDictionary()


def splits_in_order(estimator: Any) -> bool:
    """Whether a splitter inside it takes later rows for later times."""
    return any(isinstance(value, TimeSeriesSplit) for value in estimator.get_params().values())


class RatingEstimator(RegressorMixin, BaseEstimator, Generic[AnyModel]):
    """A regressor on (user, item) pairs. Subclasses give `_learn`, and may give `_update`."""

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

        Once the ratings have more than doubled since the last full fit, it makes another, as
        what was learnt from so few would hold the model back. If it fails, the estimator stays
        as it was. Calls from several threads take turns.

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
        with self._write_lock(), self._workers().bounding_blas():
            state, workers = self._state, self._workers()
            removal = read_removal(self, state, users, items, pairs)
            draft = self._cleaned_copy(removal)
            if len(removal.pairs[0].codes) or has_features(self):
                update = Update.removing(state.model.ratings, removal, self._rating_range())
                features = features_without(state.features, removal.erased)
                draft._add(update._replace(features=features), workers)
            self.__dict__.update(draft.__dict__)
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
        raise NotImplementedError

    def _update(self, state: Fitted[AnyModel], update: Update, workers: Workers) -> AnyModel:
        """By default, learn again: right for models that only summarize the ratings."""
        return self._learn(TrainingSet(update.merged, state.layout), workers)

    def _solve_visitor(self, model: AnyModel, visitor: Visitor) -> Answerer:
        """By default, the answers for an unknown user, moved by the visitor's bias."""
        shift = visitor.bias() * model.ratings.stars.size

        def answer(queries: Queries, detail: Detail) -> Answers:
            ratings = model.predict(queries.users, queries.items, ONE_THREAD)
            return Answers(model.ratings.clip(ratings + shift))

        return answer

    def _is_outgrown(self, state: Fitted[AnyModel], merged: Ratings) -> bool:
        # Equal ratings taught nothing, not even a scale.
        is_near = state.n_learnt / 2 <= len(merged) <= 2 * state.n_learnt
        return not is_near or state.model.ratings.are_all_equal

    def _find_layout(self, table: Table) -> Layout:
        return Layout.find(table, self.user_col, self.item_col, getattr(self, "time_col", None))

    def _rating_range(self) -> tuple[float, float] | None:
        return check_rating_range(getattr(self, "rating_range", None))

    def _needs_given_rows(self) -> bool:
        return False

    def _read_target(self, y: Any, n_rows: int, weights: Any, held: Ratings | None) -> np.ndarray:
        earlier = np.empty(0) if held is None else held.values
        return read_target(y, n_rows, self._rating_range(), earlier, weights)

    def _missing_time(self) -> float:
        """For rows that are added without times to a model that has them."""
        raise ValueError("The model was fitted with times, so new ratings need times too.")

    def _predicts_with_times(self) -> bool:
        return hasattr(self, "time_col")

    def _read_features(
        self, layout: Layout, table: Table, ids: tuple[Ids, Ids], is_update: bool
    ) -> SideFeatures:
        return NO_FEATURES

    def _own_features(self, data: TrainingSet) -> SideFeatures:
        """Those that were set on a member itself."""
        return NO_FEATURES

    def _described(self, state: Fitted[AnyModel], table: Table, queries: Queries) -> Queries:
        return queries

    # As a member of a blend or a recommender, whose ratings it shares.

    def _fitted_copy(self, data: TrainingSet, workers: Workers) -> Self:
        fitted, ratings = copy.copy(self), self._view_of(data.ratings)
        layout = data.layout.of_frame(with_time=getattr(self, "time_col", None) is not None)
        own = self._own_features(data)
        data = data._replace(ratings=ratings, layout=layout, features=either(own, data.features))
        fitted._fit(data, self._workers(workers))
        fitted._fitted = replace(fitted._fitted, features=own)
        return fitted

    def _updated_copy(self, update: Update, workers: Workers) -> Self:
        held, own, removal = self._state.model.ratings, self._state.features, update.removal
        updated = copy.copy(self) if removal is None else self._cleaned_copy(removal)
        own = own if removal is None else features_without(own, removal.erased)
        features = either(own, update.features)
        if held.values is update.before.values:
            update = update._replace(before=held, merged=self._view_of(update.merged))
        # A search's best estimator was fitted on a table, so it has a matrix of its own.
        elif update.new is not None:
            update = Update.of(held, self._view_of(update.new), self._rating_range(), update.rows)
        elif removal is not None:
            update = Update.removing(held, removal, self._rating_range())
        updated._add(update._replace(features=features), self._workers(workers))
        updated._fitted = replace(updated._fitted, features=own)
        return updated

    def _cleaned_copy(self, removal: Removal) -> Self:
        """Parameters are saved too, and may be tables of features or fitted estimators."""
        settings = cleaned(self.get_params(deep=False), self._state.layout, removal.erased)
        return copy.copy(self).set_params(**settings)

    def _view_of(self, ratings: Ratings) -> Ratings:
        """The owner's arrays, on this estimator's range and without weights that it ignores."""
        shared = ratings if isinstance(self, WeightedEstimator) else ratings.without_weights
        return shared.within(self._rating_range())

    def _answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        model, own = self._state.model, self._state.features
        queries = queries._replace(features=either(own, queries.features))
        return model.answer(queries.in_codes_of(model.ratings), self._workers(workers), detail)

    def _for_visitor(self, visitor: Visitor) -> Answerer:
        model, own = self._state.model, self._state.features
        visitor = visitor.in_codes_of(model.ratings)
        if len(visitor.items) == 0:
            return lambda queries, detail: self._answer(queries, ONE_THREAD, detail)
        solved = self._solve_visitor(model, visitor)

        def answer(queries: Queries, detail: Detail) -> Answers:
            queries = queries._replace(features=either(own, queries.features))
            return solved(queries.in_codes_of(model.ratings), detail)

        return answer

    # The steps.

    @property
    def _state(self) -> Fitted[AnyModel]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    def _write_lock(self) -> RLock:
        return _WRITE_LOCKS.setdefault(self, RLock())

    def _workers(self, inherited: Workers | None = None) -> Workers:
        """Read at each call. A member takes what it leaves unset from its owner."""
        check_execution(self.n_jobs, self.verbose)
        owner = inherited or Workers()
        return Workers(self.n_jobs or owner.n_jobs, self.verbose or owner.verbose)

    def _fit_table(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._write_lock(), self._workers().bounding_blas():
            table = Table(X)
            weights = read_weights(sample_weight, table.n_rows)
            self._fit(self._read(self._find_layout(table), table, y, weights), self._workers())
        return self

    def _add_table(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._write_lock(), self._workers().bounding_blas():
            if not self.__sklearn_is_fitted__():
                return (
                    self.fit(X, y)
                    if sample_weight is None
                    else self._fit_table(X, y, sample_weight)
                )
            held, table = self._state.model.ratings, Table(X)
            weights = read_weights(sample_weight, table.n_rows)
            new = self._read(self._state.layout, table, y, weights, held)
            update = Update.of(held, new.ratings, self._rating_range(), new.rows)
            self._add(update._replace(features=new.features), self._workers())
        return self

    def _read(
        self, layout: Layout, table: Table, y: Any, weights: Any, held: Ratings | None = None
    ) -> TrainingSet:
        users, items = layout.ids(table, None if held is None else self)
        values, column = self._read_target(y, table.n_rows, weights, held), layout.times(table)
        seconds = None if column is None else read_times(column)
        if column is None and layout.time is not None:
            seconds = np.full(table.n_rows, self._missing_time())
        rows = GivenRows(users, items, values, column, seconds, weights, y is not None)
        rows = rows.without_zero_weights()
        if len(rows.values) < table.n_rows:
            table = table.select(np.flatnonzero(weights))
        features = self._read_features(layout, table, (rows.users, rows.items), held is not None)
        times = rows.seconds
        if times is None and splits_in_order(self):
            # The matrix would forget the rows' order.
            latest = 0 if held is None or held.times is None else held.times.max()
            times = latest + np.arange(1.0, len(rows.values) + 1)
        given = rows.users, rows.items, rows.values, self._rating_range(), times
        ratings = Ratings.build(*given, self._workers(), rows.weights)
        return TrainingSet(
            ratings, layout, rows if self._needs_given_rows() else None, features=features
        )

    def _fit(self, data: TrainingSet, workers: Workers) -> None:
        model = self._learn(data, workers).prepared()
        self._fitted = Fitted(data.layout, model, len(data.ratings), data.features)

    def _add(self, update: Update, workers: Workers) -> None:
        state = self._state
        if self._is_outgrown(state, update.merged):
            data = TrainingSet(update.merged, state.layout, is_refit=True, features=update.features)
            self._fit(data, workers)
        else:
            model = self._update(state, update, workers).prepared()
            self._fitted = Fitted(state.layout, model, state.n_learnt, update.features)

    def _ask(self, state: Fitted[AnyModel], X: Any, detail: Detail) -> Answers:
        table = Table(X)
        ids = state.layout.ids(table, self)
        column = state.layout.times(table) if self._predicts_with_times() else None
        times = None if column is None else read_times(column)
        queries = self._described(state, table, Queries.encode(state.model.ratings, *ids, times))
        warn_if_mostly_unknown(queries)
        return state.model.answer(queries, self._workers(), detail)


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

        Once the ratings have more than doubled since the last full fit, it makes another. If it
        fails, the estimator stays as it was. Calls from several threads take turns.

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
