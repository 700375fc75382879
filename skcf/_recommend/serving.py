"""What a live site asks of a `Recommender`, besides the lists of the users that it knows."""

from typing import Any

import numpy as np
import pandas as pd

from skcf._base.estimator import RatingEstimator
from skcf._base.settings import rating_range_of
from skcf._compose.native import is_native
from skcf._data.steering import Steering
from skcf._input.ids import Ids
from skcf._recommend.explain import Reason, give_reason
from skcf._recommend.likely_users import likely_users
from skcf._recommend.lists import table_of_lists
from skcf._recommend.model import RankingModel
from skcf._recommend.request import read_request
from skcf._recommend.similar import table_of_similar_items
from skcf._recommend.visitors import read_visit, request_for
from skcf._utils.checks import check_count, check_flag
from skcf._utils.docs import with_shared_docs


class Serving(RatingEstimator[RankingModel]):
    estimator: Any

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
        model, n = self._state.model, check_count("n", n)
        visit = read_visit(model, items, ratings, self._rating_range(), user)
        exclude_seen = check_flag("exclude_seen", exclude_seen)
        steering = Steering.read(boost, groups, max_per_group, novelty)
        request = request_for(model, visit, candidates, exclude, exclude_seen, at, steering)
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
        model, n = self._state.model, check_count("n", n)
        filters = candidates, exclude, check_flag("exclude_seen", exclude_seen)
        (code,) = model.known_item_codes(Ids.of([item], "item"))
        users, scores, ratings = likely_users(model, code, n, *filters, self._workers())
        columns = {"user": users, "rank": np.arange(1, len(users) + 1), "score": scores}
        rating = {} if model.member is None else {"rating": ratings}
        return pd.DataFrame(columns | rating, copy=False)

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
        model, n = self._state.model, check_count("n", n)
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
        model, n = self._state.model, check_count("n", n)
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
        model, n = self._state.model, check_count("n", n)
        visit = read_visit(model, items, ratings, self._rating_range(), user)
        request = request_for(model, visit, at=at)
        return give_reason(request, model, item, n, self._workers())

    def _rating_range(self) -> tuple[float, float] | None:
        """That of the rating model, if it is one of skcf's own."""
        return rating_range_of(self.estimator) if is_native(self.estimator) else None
