"""Top-N lists, from events alone or with any rating model."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from skcf._base.estimator import RatingEstimator, WeightedEstimator
from skcf._base.reading import Reader
from skcf._base.settings import FEATURE_SETTINGS, feature_settings, rating_range_of, splits_in_order
from skcf._base.side_features import SideFeatureEstimator
from skcf._compose.members import fit_best_member
from skcf._compose.native import is_native
from skcf._compose.nesting import (
    check_regressor,
    given_column,
    given_features,
    inner_copy,
    needs_times,
)
from skcf._data.ratings import Ratings
from skcf._data.steering import Steering
from skcf._data.training import GivenRows, TrainingSet, Update
from skcf._factorization.bayesian.estimator import BayesianFactorization
from skcf._features.reading import find_in_x, names_columns
from skcf._features.sides import with_columns_of
from skcf._input.columns import Column, require_time_column
from skcf._input.layout import Layout, usual_time_column
from skcf._input.names import ITEM, ROLES
from skcf._input.table import Table
from skcf._input.target import read_weights, refuse_returns
from skcf._recommend.cold_start import Affinity
from skcf._recommend.events import Events
from skcf._recommend.explain import Reason, give_reason
from skcf._recommend.interest import Interest
from skcf._recommend.judged import JudgedModel
from skcf._recommend.likely_users import table_of_likely_users
from skcf._recommend.lists import table_of_lists
from skcf._recommend.model import RANKINGS, RankingModel
from skcf._recommend.request import read_request
from skcf._recommend.signals import check_families, require_a_family
from skcf._recommend.similar import table_of_similar_items
from skcf._recommend.visitors import read_visitor
from skcf._utils.checks import check_count, check_flag, check_number, check_option
from skcf._utils.docs import with_shared_docs
from skcf._utils.parallel import Workers
from skcf.metrics import ranking_scorer


def _can_update(recommender: "Recommender") -> bool:
    """Whether `partial_fit` exists: only if any rating model has one."""
    estimator = recommender.estimator
    if recommender.__sklearn_is_fitted__():
        member = recommender._state.model.member
        estimator = None if member is None else member.estimator
    return estimator is None or hasattr(estimator, "partial_fit")


def _has_ratings(recommender: "Recommender") -> bool:
    """Raise if the model was fitted without ratings, so that `predict` does not exist."""
    if recommender.__sklearn_is_fitted__() and recommender._state.model.member is None:
        raise AttributeError("This Recommender was fitted without y, so it predicts no ratings.")
    return True


@with_shared_docs
class Recommender(
    MetaEstimatorMixin, SideFeatureEstimator[RankingModel], WeightedEstimator[RankingModel]
):
    """Make top-N lists from clicks, purchases, plays or ratings.

    A user's interest in an item is learnt from who picked up what and, given times, from trends
    and from what follows what. It adapts to the data at `fit`, and has nothing to tune. With
    ratings, the score also counts the chance of liking the item::

        interest × Φ((prediction − cut) / σ)

    `cut` lies just under the lowest liked rating, and σ is the rating model's own spread, or else
    the user's.

    Parameters
    ----------
    estimator : regressor, optional
        Anything that predicts a rating from a user and an item alone: an skcf estimator, a
        Pipeline, or a search, whose best estimator is kept. A copy of it is fitted, which
        gets `n_jobs` and `verbose` if it leaves its own unset. By default, a
        `BayesianFactorization` if `fit` is given ratings, and otherwise none.
    rank_by : {"interest", "rating"}, default="interest"
        "interest" scores each user's 200 most promising items (or `3 * n`) as above. "rating"
        predicts every item and sorts by that, with interest breaking ties.
    threshold : float, optional
        The lowest rating that counts as a like. By default, any above the training mean.
    signals : list of str, optional
        The families of signals to use, from "slim", "ease", "user_knn", "svd", "sequence",
        "repeat" and "trend". By default, all. Any that the data does not allow are left out.
        Fewer are faster, and one alone is a baseline.
    {features}
    {columns}
    time_col : str, int or False, optional
        The column of dates or Unix times. By default, any with a usual name (`time`, `timestamp`,
        `date`, ...), or else the only column of dates. With False, the lists ignore time.
    {execution}

    Examples
    --------
    >>> from skcf import Recommender
    >>> from skcf.datasets import make_ratings
    >>> X, y = make_ratings(random_state=0)
    >>> list(Recommender().fit(X).recommend([3, 14], n=2).columns)
    ['user', 'item', 'rank', 'score']
    >>> top = Recommender().fit(X, y).recommend([3, 14], n=2)
    >>> list(top.columns), list(top["rank"])
    (['user', 'item', 'rank', 'score', 'rating'], [1, 2, 1, 2])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        rank_by: str = "interest",
        threshold: float | None = None,
        signals: Sequence[str] | None = None,
        item_features: Any = None,
        user_features: Any = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
        time_col: Column | Literal[False] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.rank_by = rank_by
        self.threshold = threshold
        self.signals = signals
        self.item_features = item_features
        self.user_features = user_features
        self.user_col = user_col
        self.item_col = item_col
        self.time_col = time_col
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn what users pick up and, given ratings, what they like.

        Parameters
        ----------
        X : table, array or list of shape (n_events, n_columns)
            A user id, an item id and any time in each row. Repeated events all count.
        y : array-like of shape (n_events,), optional
            The ratings. Of a repeated pair, the rating model gets the latest, or else the last.
        sample_weight : array-like of shape (n_events,), optional
            Each row's quantity or, in a log with no times and one row for each pair, its count of
            visits. 0 leaves the row out. A rating model that takes `sample_weight` gets these too.

        Returns
        -------
        self
        """
        with self._writing() as workers:
            table = Table(X)
            weights = _read_weights(table, y, sample_weight)
            reader = self._reader(self._find_layout(table))
            are_rated = y is not None or self.estimator is not None
            values = y if are_rated else np.ones(table.n_rows)
            data = reader.training_set(table, values, weights, self._feature_settings())
            assert data.rows is not None
            self._fit(data._replace(rows=data.rows._replace(are_rated=are_rated)), workers)
        return self

    @available_if(_can_update)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add events, users and items, or change ratings. See `fit` for the parameters.

        Rows without times count as happening at the latest time held.
        """
        with self._writing() as workers:
            if not self.__sklearn_is_fitted__():
                return self.fit(X, y, sample_weight)
            layout, model = self._state.layout, self._state.model
            table = Table(X)
            if model.member is None and y is not None:
                raise ValueError("The model was fitted without y. To use ratings, call fit again.")
            values = np.ones(table.n_rows) if model.member is None else y
            ids = layout.ids(table, self)
            latest = self._default_time(model.ratings)
            weights = _read_weights(table, y, sample_weight)
            update = self._reader(layout).update(model, table, ids, values, weights, latest)
            self._apply(update, workers)
        return self

    @available_if(_has_ratings)
    def predict(self, X: Any) -> np.ndarray:
        """Predict ratings with the rating model, from the user and the item alone."""
        return self._ask(self._state, X, "mean", with_times=False).mean

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """NDCG@10 of the lists, as `skcf.metrics.ranking_scorer()` gives it.

        Parameters
        ----------
        X : table, array or list of shape (n_events, n_columns)
            Held-out rows, with their times if the model uses times.
        y : array-like of shape (n_events,), optional
            Their ratings. With them, only those above the training mean are relevant, or above
            their own if training had none. `threshold` plays no part, so that a search over it
            compares like with like.
        sample_weight : array-like of shape (n_events,), optional
            Rows with the weight 0 are left out, and all others count alike.

        Returns
        -------
        float
        """
        return ranking_scorer()(self, X, y, sample_weight)

    @with_shared_docs
    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        candidates: Any = None,
        exclude_seen: bool = True,
        *,
        exclude: Any = None,
        at: Any = None,
        boost: Any = None,
        groups: Any = None,
        max_per_group: int = 1,
        novelty: float = 0,
    ) -> pd.DataFrame:
        """List each user's best items.

        Parameters
        ----------
        users : id or list of ids, optional
            By default, every known user, or every user who has `candidates` of their own. An
            unknown user gets popular or trending items, tilted by any `user_features`.
        n : int, default=10
            The longest list. A user with fewer items left gets a shorter or an empty one.
        candidates : list of item ids, dict or table, optional
            The items to choose from: one list for all, a dict of lists by user, or a table of
            (user, item) pairs. A user who is not in the dict or the table has none. Items with
            no events and no `item_features` come last, with the lowest score.
        exclude_seen : bool, default=True
            Leave out the items that the user already has.
        exclude : list of item ids, dict or table, optional
            Further items to leave out, given like `candidates`.
        at : time, Series or dict of times by user, or "last_event", optional
            The moment that the lists are for. No trend is read from after it. By default, the
            latest time held. With "last_event", each list is for just after the user's own last
            event, and other users' events with that same time stamp count as later.
        {steering}

        Returns
        -------
        DataFrame
            `user`, `item`, `rank` (from 1), `score` and, with ratings, the predicted `rating`.
            Users keep the order given, and each has one list.
        """
        model = self._state.model
        n = check_count("n", n)
        exclude_seen = check_flag("exclude_seen", exclude_seen)
        steering = Steering.read(boost, groups, max_per_group, novelty)
        request = read_request(model, users, candidates, exclude, exclude_seen, at, steering)
        return table_of_lists(request, model, n, self._workers())

    @with_shared_docs
    def recommend_for(
        self,
        items: Any,
        ratings: Any = None,
        n: int = 10,
        candidates: Any = None,
        exclude_seen: bool = True,
        *,
        exclude: Any = None,
        user: Any = None,
        at: Any = None,
        boost: Any = None,
        groups: Any = None,
        max_per_group: int = 1,
        novelty: float = 0,
    ) -> pd.DataFrame:
        """List the best items for a visitor or a basket, without changing the model.

        An skcf rating model solves the visitor as `partial_fit` would. Any other regressor is
        asked about the ten known users who are most like the visitor.

        Parameters
        ----------
        items : id or list of ids
            What they have picked up or rated, oldest first. Items that the model does not know say
            nothing. With none, the list is that of the `user`, or of an unknown one.
        ratings : list of numbers, optional
            One for each item, if the model has ratings. Without them, each item counts as liked,
            and `rating` is what the `user`, or an unknown one, would give.
        n : int, default=10
            The longest list.
        candidates, exclude : list of item ids, optional
            The items to choose from, and those to leave out, as in `recommend`.
        exclude_seen : bool, default=True
            Leave out their `items`, and all that the `user` has had before.
        user : id, optional
            Who they are. The `items` then follow that user's history, as their present visit. An
            unknown user has no history.
        at : time, optional
            The moment that the list is for. By default, the latest time held.
        {steering}

        Returns
        -------
        DataFrame
            `item`, `rank` (from 1), `score` and, if the model has ratings, the predicted `rating`.
        """
        model = self._state.model
        n = check_count("n", n)
        request = read_visitor(
            model,
            items,
            ratings,
            rating_range=self._rating_range(),
            user=user,
            at=at,
            candidates=candidates,
            exclude=exclude,
            exclude_seen=check_flag("exclude_seen", exclude_seen),
            steering=Steering.read(boost, groups, max_per_group, novelty),
        )
        return table_of_lists(request, model, n, self._workers())

    def recommend_users(
        self,
        item: Any,
        n: int = 10,
        candidates: Any = None,
        exclude_seen: bool = True,
        *,
        exclude: Any = None,
    ) -> pd.DataFrame:
        """List the users who are most likely to pick an item up and, with ratings, to like it.

        Parameters
        ----------
        item : int or str
            An item that has events, or `item_features`.
        n : int, default=10
            The longest list.
        candidates, exclude : list of user ids, optional
            The users to choose from, and those to leave out. Unknown users are never listed.
        exclude_seen : bool, default=True
            Leave out the users who already have it.

        Returns
        -------
        DataFrame
            `user`, `rank` (from 1), `score` and, with ratings, the predicted `rating`. The score
            is that of the item in the user's own list, times how active they are. With
            `rank_by="rating"`, it is the predicted rating.
        """
        model = self._state.model
        n = check_count("n", n)
        exclude_seen = check_flag("exclude_seen", exclude_seen)
        workers = self._workers()
        return table_of_likely_users(model, item, n, candidates, exclude, exclude_seen, workers)

    def similar_items(
        self, item: Any, n: int = 10, candidates: Any = None, *, exclude: Any = None
    ) -> pd.DataFrame:
        """List the items that go with this one: those that the same people pick up.

        Parameters
        ----------
        item : id or list of ids
            Items that have events, or `item_features`.
        n : int, default=10
            The most rows for each. Only items that have events are listed and, if this one
            has events too, only those that share a user with it.
        candidates, exclude : list of item ids, optional
            The items to choose from, and those to leave out.

        Returns
        -------
        DataFrame
            `item` and `similarity`, from 0 to 1, most similar first. For a list of items, a first
            column `query` says whose row it is. They keep the order given, and each comes once.
        """
        model = self._state.model
        n = check_count("n", n)
        return table_of_similar_items(model, item, n, candidates, exclude, self._workers())

    @property
    def item_vectors_(self) -> np.ndarray:
        """A read-only float32 row for each of `items_`, for a vector index.

        Rows have length 1, so their dot products are cosines, which are high for items that the
        same people pick up. An item that the main patterns say nothing of has a row of zeros.
        """
        return self._state.model.interest.item_vectors

    def explain(self, user: Any, item: Any, n: int = 3, *, at: Any = None) -> Reason:
        """Say why an item suits a user, from their own items and the trend alone.

        Parameters
        ----------
        user, item : int or str
            Raw ids. For an unknown user, only the trend can speak.
        n : int, default=3
            The most of their items to name.
        at : time, optional
            As in `recommend`.

        Returns
        -------
        Reason
            Print it for a sentence that is safe to show to that user.
        """
        model = self._state.model
        n = check_count("n", n)
        request = read_request(model, [user], at=at)
        return give_reason(request, model, item, n, self._workers())

    def explain_for(
        self,
        items: Any,
        item: Any,
        ratings: Any = None,
        n: int = 3,
        *,
        user: Any = None,
        at: Any = None,
    ) -> Reason:
        """Say why an item suits a visitor. See `recommend_for` and `explain` for the parameters."""
        model = self._state.model
        n = check_count("n", n)
        request = read_visitor(
            model, items, ratings, rating_range=self._rating_range(), user=user, at=at
        )
        return give_reason(request, model, item, n, self._workers())

    @property
    def estimator_(self) -> Any:
        """A copy of the fitted rating model, if there were ratings."""
        _has_ratings(self)
        state = self._state
        assert state.model.member is not None
        return state.model.member.as_estimator(state, self._workers())

    @property
    def signal_weights_(self) -> pd.DataFrame:
        """The ranker's weights: a row for each signal, and a column for each kind of situation."""
        return self._state.model.interest.ranker.to_frame()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.estimator is not None
        return tags

    def _find_layout(self, table: Table) -> Layout:
        """The user, item and time columns. One that is not set here is the rating model's."""
        estimator = self._rating_model()
        check_regressor("estimator", estimator)
        own = {"user": self.user_col, "item": self.item_col, "time": self.time_col}
        user, item, time = (
            given_column(estimator, f"{role}_col") if x is None or x is False else x
            for role, x in own.items()
        )
        if time is None and (self.time_col is None or needs_times(estimator)):
            time = usual_time_column(table, self._feature_labels(table), user, item)
        if needs_times(estimator):
            time = require_time_column(table.labels, time)
        return Layout.find(table, user, item, time)

    def _feature_settings(self) -> tuple[Any, Any]:
        """The users' and the items' features. Any that are not set here are the rating model's."""
        # `given_features` returns the path of the parameter, and then its value.
        users, items = (
            given_features(self._rating_model(), f"{role}_features")[1] if own is None else own
            for role, own in zip(ROLES, feature_settings(self), strict=True)
        )
        return users, items

    def _feature_labels(self, table: Table) -> list[str]:
        """The columns of X that hold features, and so are not the time."""
        labels: list[str] = []
        for role, setting in zip(ROLES, self._feature_settings(), strict=True):
            if names_columns(setting):
                labels += find_in_x(setting, table.labels, role)
        return labels

    def _list_model(self, X: Any) -> JudgedModel:
        """This model for `skcf.metrics`, with the ids in X described by any of its columns."""
        state = self._state
        if any(features and features.in_x for features in state.model.features):
            table = Table(X)
            ids = state.layout.ids(table, self)
            state = state.holding(with_columns_of(table, state.layout, ids, state.model.features))
        return JudgedModel(self, state.layout, state.model, self._workers())

    def _template(self, layout: Layout) -> Any:
        """An unfitted rating model, less any features that we read and pass on with the data."""
        template = inner_copy(self._rating_model(), layout)
        for name in FEATURE_SETTINGS:
            if getattr(self, name) is None and (path := given_features(template, name)[0]):
                template.set_params(**{path: None})
        return template

    def _rating_model(self) -> Any:
        return BayesianFactorization(random_state=0) if self.estimator is None else self.estimator

    def _rating_range(self) -> tuple[float, float] | None:
        """The `rating_range` of the rating model, if it is one of skcf's own."""
        return rating_range_of(self.estimator) if is_native(self.estimator) else None

    def _reader(self, layout: Layout) -> Reader:
        # Another library's regressor has no rating_range to admit unusual ratings.
        refuses_typos = isinstance(self.estimator, RatingEstimator | None)
        return Reader(layout, self._rating_range(), splits_in_order(self), refuses_typos)

    def _default_time(self, held: Ratings) -> float | None:
        """The time of rows that come without one; None if the rating model needs true ones."""
        if held.times is None or needs_times(self._rating_model()):
            return None
        return held.times.max()

    def _learn(self, data: TrainingSet, workers: Workers) -> RankingModel:
        ratings, layout, rows = data.ratings, data.layout, data.rows
        assert rows is not None
        rank_by = check_option("rank_by", self.rank_by, RANKINGS)
        if not rows.are_rated and (rank_by == "rating" or self.threshold is not None):
            raise ValueError('threshold and rank_by="rating" need ratings. Pass them as y.')
        threshold = self._checked_threshold(ratings)
        families = check_families(self.signals)
        member = fit_best_member(self._template(layout), data, workers) if rows.are_rated else None
        events = _events(ratings, rows, with_times=self.time_col is not False)
        interest = Interest.learn(events, threshold, families, workers)
        require_a_family(families, interest.log)
        affinity = Affinity.learn(ratings, data.features) if any(data.features) else None
        return RankingModel(ratings, layout, interest, member, rank_by, affinity)

    def _update(self, model: RankingModel, update: Update, workers: Workers) -> RankingModel:
        """The rating model is fitted again if `update.is_stale`. Lists have limits of their own."""
        merged = update.merged
        member = model.member and model.member.updated(update, workers)
        if update.new is None or update.rows is None:  # It comes from `forget`.
            events = model.interest.events.without(update.before.entries_of(*update.pairs), merged)
            n_changed = len(model.interest.events) - len(events)
        else:
            new = _events(update.new, update.rows, with_times=True)
            events = model.interest.events.merged(new, merged)
            n_changed = len(new)
        interest = model.interest.updated(events, n_changed, update.touched(ITEM), workers)
        affinity = model.affinity
        has_new_tables = interest.n_changed_since_tables == 0
        if affinity is not None and has_new_tables:
            affinity = Affinity.learn(merged, update.features)
        elif affinity is not None:
            affinity = affinity.updated(update)
        return replace(model, ratings=merged, interest=interest, member=member, affinity=affinity)

    def _checked_threshold(self, ratings: Ratings) -> float | None:
        if self.threshold is None:
            return None
        threshold = check_number("threshold", self.threshold, -math.inf)
        if threshold > ratings.high:
            raise ValueError(f"threshold={threshold:g} is above every rating, so nothing is liked.")
        return threshold


def _read_weights(table: Table, y: Any, sample_weight: Any) -> np.ndarray | None:
    """The rows' weights. A bare log must hold no returns, which would count as purchases."""
    if y is None and sample_weight is None:
        refuse_returns(table)
    return read_weights(sample_weight, table.n_rows)


def _events(ratings: Ratings, rows: GivenRows, with_times: bool) -> Events:
    times = rows.seconds if with_times else None
    return Events.build(ratings, rows.users.codes, rows.items.codes, rows.weights, times)
