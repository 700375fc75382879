"""Top-N lists from any rating model."""

import math
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import MetaEstimatorMixin
from sklearn.utils.metaestimators import available_if

from skcf._base.estimator import ColdStartWarning, Fitted, PairRegressor
from skcf._base.inner import check_regressor, given_column, inner_copy, splitters_of, updated_copy
from skcf._data.columns import Column, require_time_column
from skcf._data.ids import Ids
from skcf._data.layout import Layout
from skcf._data.ratings import Ratings
from skcf._data.table import Table
from skcf._data.target import read_target
from skcf._recommend.interest import Interest
from skcf._recommend.ranking import RANKINGS, RankingModel
from skcf._utils.checks import check_count, check_flag, check_number, check_option
from skcf._utils.docs import with_shared_docs

_STALE_GROWTH = 1.05  # Past this, the links among popular items are learnt again.


def _estimator_can_update(recommender: "Recommender") -> bool:
    fitted = recommender.__sklearn_is_fitted__()
    return hasattr(recommender.estimator_ if fitted else recommender.estimator, "partial_fit")


@with_shared_docs
class Recommender(MetaEstimatorMixin, PairRegressor[RankingModel]):
    """Make top-N lists with a rating model.

    Sorting by predicted rating makes poor lists, because it ignores what a user would pick up at
    all. The default score is therefore::

        interest × Φ((prediction − cut) / σ)

    Interest is learnt from who rated what. The second factor is the chance of liking the item:
    `cut` lies just under the lowest liked rating, and σ is the model's own spread, or else the
    user's.

    Parameters
    ----------
    estimator : regressor
        Anything that predicts a rating from a user and an item alone: an skcf estimator, a
        Pipeline, or a search, whose best estimator is kept. A copy of it is fitted, which
        gets `n_jobs` and `verbose` if it leaves its own unset.
    rank_by : {"interest", "rating"}, default="interest"
        "interest" scores each user's 300 most interesting items (or `3 * n`) as above. "rating"
        predicts every item and sorts by that, with interest breaking ties.
    threshold : float, optional
        The lowest rating that counts as a like. By default, any above the training mean.
    {columns}
    {execution}

    Examples
    --------
    >>> from skcf import Recommender, UVFactorization
    >>> from skcf.datasets import make_ratings
    >>> X, y = make_ratings(random_state=0)
    >>> top = Recommender(UVFactorization(random_state=0)).fit(X, y).recommend([3, 14], n=2)
    >>> list(top.columns), list(top["rank"])
    (['user', 'item', 'rank', 'score', 'rating'], [1, 2, 1, 2])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        rank_by: str = "interest",
        threshold: float | None = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.rank_by = rank_by
        self.threshold = threshold
        self.user_col = user_col
        self.item_col = item_col
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def estimator_(self) -> Any:
        """The fitted rating model."""
        return self._state.model.estimator

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the rating model, and learn what users are interested in.

        Parameters
        ----------
        X : table, array or list of shape (n_ratings, n_columns)
            A user id and an item id in each row.
        y : array-like of shape (n_ratings,)
            The ratings.

        Returns
        -------
        self
        """
        check_regressor("estimator", self.estimator)
        rank_by, workers = check_option("rank_by", self.rank_by, RANKINGS), self._workers
        table = Table(X)
        columns = self._column("user_col"), self._column("item_col"), self._time_column(table)
        layout = Layout.find(table, *columns)
        ratings, pairs, values = self._read(layout, table, y, is_first=True)
        threshold = self._checked_threshold(ratings)
        estimator = inner_copy(self.estimator, layout, self.verbose, n_jobs=self.n_jobs)
        estimator.fit(pairs, values)
        estimator = getattr(estimator, "best_estimator_", estimator)
        model = RankingModel(Interest.learn(ratings, workers), estimator, rank_by, threshold)
        self._fitted = Fitted(layout, model, len(ratings))
        return self

    @available_if(_estimator_can_update)
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add or change ratings, users and items. If it fails, the recommender stays as it was.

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
        state, model = self._state, self._state.model
        new, pairs, values = self._read(state.layout, Table(X), y, is_first=False)
        merged, n_learnt = model.ratings.merged(new, None), state.n_learnt
        estimator = updated_copy(model.estimator, pairs, values)
        if len(merged) > _STALE_GROWTH * n_learnt:
            interest, n_learnt = Interest.learn(merged, self._workers), len(merged)
        else:
            interest = model.interest.updated(merged, new, self._workers)
        model = replace(model, interest=interest, estimator=estimator)
        self._fitted = Fitted(state.layout, model, n_learnt)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict ratings with the rating model, from the user and the item alone.

        Parameters
        ----------
        X : table, array or list of shape (n_pairs, n_columns)
            The (user, item) pairs.

        Returns
        -------
        ndarray of shape (n_pairs,)
        """
        state = self._state
        users, items = state.layout.ids(Table(X), self)
        users.check_type(self.users_)
        items.check_type(self.items_)
        return state.model.estimator.predict(state.layout.frame(users.raw, items.raw))

    def recommend(
        self, users: Any = None, n: int = 10, candidates: Any = None, exclude_seen: bool = True
    ) -> pd.DataFrame:
        """List each user's best items.

        Parameters
        ----------
        users : id or list of ids, optional
            By default, every known user. An unknown user gets popular, well-rated items.
        n : int, default=10
            The longest list. A user with fewer items left gets a shorter or an empty one.
        candidates : list of item ids, optional
            The items to choose from; by default all. Items that have no rating yet are not listed.
        exclude_seen : bool, default=True
            Leave out the items that the user has rated.

        Returns
        -------
        DataFrame
            `user`, `item`, `rank` (from 1), `score` and the predicted `rating`. Users keep the
            order given, and each has one list. Ties go to the item of more interest, then the
            more popular one, then the smaller id.
        """
        state, n = self._state, check_count("n", n)
        ratings, interest = state.model.ratings, state.model.interest
        if users is None:
            user_ids, codes = ratings.users, np.arange(len(ratings.users), dtype=np.int32)
        else:
            asked = Ids.of(users, "user")
            distinct = Ids(asked.vocabulary, pd.unique(asked.codes), "user")
            user_ids, codes = distinct.raw, distinct.codes_in(ratings.users)
        allowed = None if candidates is None else Ids.of(candidates, "item").codes_in(ratings.items)
        if allowed is not None and len(allowed) and allowed.max() < 0:
            example = ratings.items[:1].tolist()[0]
            message = f"None of the candidates is among the model's items, such as {example!r}."
            warnings.warn(message, ColdStartWarning, stacklevel=2)
        catalogue = interest.catalogue(allowed, check_flag("exclude_seen", exclude_seen))
        lists = state.model.top_items(user_ids, codes, state.layout, catalogue, n, self._workers)
        return pd.DataFrame(lists, copy=False)

    def _column(self, role: str) -> Column | None:
        """Our own setting, or else the one that the rating model was given."""
        own = getattr(self, role)
        return given_column(self.estimator, role) if own is None else own

    def _time_column(self, table: Table) -> Column | None:
        """The column of times, if the rating model or a splitter inside it uses them."""
        given = given_column(self.estimator, "time_col")
        if given is None and any(
            hasattr(cv, "time_col") for cv in splitters_of(self.estimator).values()
        ):
            return require_time_column(table.labels)
        return given

    def _checked_threshold(self, ratings: Ratings) -> float | None:
        if self.threshold is None:
            return None
        threshold = check_number("threshold", self.threshold, -math.inf)
        if threshold > ratings.high:
            raise ValueError(f"threshold={threshold:g} is above every rating, so nothing is liked.")
        return threshold

    def _read(
        self, layout: Layout, table: Table, y: Any, is_first: bool
    ) -> tuple[Ratings, pd.DataFrame, np.ndarray]:
        """The rating matrix, and the rows as the rating model takes them."""
        users, items = layout.ids(table, None if is_first else self)
        values = read_target(y, table.n_rows)
        pairs = layout.frame(users.raw, items.raw, layout.times(table))
        return Ratings.build(users, items, values, workers=self._workers), pairs, values
