"""Top-N lists from any rating model."""

import math
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import MetaEstimatorMixin
from sklearn.utils.metaestimators import available_if

from skcf._base.cold_start import ColdStartWarning
from skcf._base.estimator import RatingEstimator
from skcf._base.members import as_member, is_native
from skcf._base.model import Fitted
from skcf._base.nesting import (
    check_regressor,
    given_column,
    inner_copy,
    needs_times,
    with_execution_of,
)
from skcf._data.columns import Column, require_time_column
from skcf._data.ids import Ids
from skcf._data.layout import Layout
from skcf._data.ratings import Ratings
from skcf._data.table import Table
from skcf._data.training import TrainingSet, Update
from skcf._recommend.interest import Interest
from skcf._recommend.ranking import RANKINGS, RankingModel
from skcf._utils.checks import check_count, check_flag, check_number, check_option
from skcf._utils.docs import with_shared_docs
from skcf._utils.parallel import Workers

_STALE_GROWTH = 1.05  # Past this, the links among popular items are learnt again.


def _estimator_can_update(recommender: "Recommender") -> bool:
    fitted = recommender.__sklearn_is_fitted__()
    return hasattr(recommender.estimator_ if fitted else recommender.estimator, "partial_fit")


@with_shared_docs
class Recommender(MetaEstimatorMixin, RatingEstimator[RankingModel]):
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
        return with_execution_of(self, self._state.model.estimator)

    @available_if(_estimator_can_update)
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add or change ratings, users and items. See `fit` for X and y."""
        return super().partial_fit(X, y)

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
        lists = state.model.top_items(user_ids, codes, catalogue, n, self._workers())
        return pd.DataFrame(lists, copy=False)

    def _find_layout(self, table: Table) -> Layout:
        """A column that we leave unset is the one that the rating model was given."""
        check_regressor("estimator", self.estimator)
        user, item, time = (
            given_column(self.estimator, name) if own is None else own
            for name, own in [
                ("user_col", self.user_col),
                ("item_col", self.item_col),
                ("time_col", None),
            ]
        )
        if time is None and needs_times(self.estimator):
            time = require_time_column(table.labels)
        return Layout.find(table, user, item, time)

    def _rating_range(self) -> tuple[float, float] | None:
        return self.estimator._rating_range() if is_native(self.estimator) else None

    def _needs_given_rows(self) -> bool:
        return not is_native(self.estimator)

    def _is_outgrown(self, state: Fitted[RankingModel], merged: Ratings) -> bool:
        return False  # The rating model and the interest each decide for themselves.

    def _learn(self, data: TrainingSet, workers: Workers) -> RankingModel:
        rank_by = check_option("rank_by", self.rank_by, RANKINGS)
        ratings, layout, threshold = (
            data.ratings,
            data.layout,
            self._checked_threshold(data.ratings),
        )
        fitted = as_member(inner_copy(self.estimator, layout), layout)._fitted_copy(data, workers)
        estimator = getattr(fitted, "best_estimator_", fitted)
        interest = Interest.learn(ratings, workers)
        return RankingModel(ratings, layout, interest, estimator, rank_by, threshold)

    def _update(
        self, state: Fitted[RankingModel], update: Update, workers: Workers
    ) -> RankingModel:
        model, merged = state.model, update.merged
        estimator = as_member(model.estimator, state.layout)._updated_copy(update, workers)
        if len(merged) > _STALE_GROWTH * model.interest.n_learnt:
            interest = Interest.learn(merged, workers)
        else:
            interest = model.interest.updated(merged, update.new, workers)
        return replace(model, ratings=merged, interest=interest, estimator=estimator)

    def _checked_threshold(self, ratings: Ratings) -> float | None:
        if self.threshold is None:
            return None
        threshold = check_number("threshold", self.threshold, -math.inf)
        if threshold > ratings.high:
            raise ValueError(f"threshold={threshold:g} is above every rating, so nothing is liked.")
        return threshold
