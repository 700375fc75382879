"""What a live site asks of a `Recommender`, besides the lists of the users that it knows."""

from typing import Any

import numpy as np
import pandas as pd

from skcf._base.estimator import RatingEstimator
from skcf._base.settings import rating_range_of
from skcf._base.similar import most_similar
from skcf._compose.native import is_native
from skcf._recommend.explain import Reason, give_reason
from skcf._recommend.lists import table_of_lists
from skcf._recommend.model import RankingModel
from skcf._recommend.related import catalogue_code, likely_users, similar_items
from skcf._recommend.request import read_request
from skcf._recommend.visitors import read_visit
from skcf._utils.checks import check_count, check_flag


class Serving(RatingEstimator[RankingModel]):
    estimator: Any

    def recommend_for(
        self,
        items: Any,
        ratings: Any = None,
        n: int = 10,
        candidates: Any = None,
        exclude_seen: bool = True,
        *,
        exclude: Any = None,
        at: Any = None,
    ) -> pd.DataFrame:
        """List the best items for a visitor or a basket, without changing the model.

        An skcf rating model solves the visitor as `partial_fit` would. Any other regressor is
        asked about the ten known users who are most like the visitor.

        Parameters
        ----------
        items : id or list of ids
            What they have picked up or rated, oldest first. Items that the model does not know say
            nothing. With none, the list is that of an unknown user.
        ratings : list of numbers, optional
            One for each item, if the model has ratings. Without them, each item counts as liked,
            and `rating` is what an unknown user would give.
        n : int, default=10
            The longest list.
        candidates, exclude : list of item ids, optional
            The items to choose from, and those to leave out, as in `recommend`.
        exclude_seen : bool, default=True
            Leave out their own `items`.
        at : time, optional
            The moment that the list is for. By default, the latest time held.

        Returns
        -------
        DataFrame
            `item`, `rank` (from 1), `score` and, if the model has ratings, the predicted `rating`.
        """
        model, n = self._state.model, check_count("n", n)
        filters = candidates, exclude, check_flag("exclude_seen", exclude_seen), at
        request = read_visit(model, items, ratings, self._rating_range(), *filters)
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
        users, scores, ratings = likely_users(
            model, catalogue_code(model, item), n, *filters, self._workers()
        )
        columns = {"user": users, "rank": np.arange(1, len(users) + 1), "score": scores}
        rating = {} if model.member is None else {"rating": ratings}
        return pd.DataFrame(columns | rating, copy=False)

    def similar_items(self, item: Any, n: int = 10) -> pd.DataFrame:
        """List the items that go with this one: those that the same people pick up.

        Parameters
        ----------
        item : int or str
            An item that has events, or `item_features`.
        n : int, default=10
            The most rows to return.

        Returns
        -------
        DataFrame
            `item` and `similarity`, from 0 to 1, most similar first.
        """
        model, n = self._state.model, check_count("n", n)
        found = similar_items(model, catalogue_code(model, item), n)
        return most_similar(model.catalogue, *found, n)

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
        self, items: Any, item: Any, ratings: Any = None, n: int = 3, *, at: Any = None
    ) -> Reason:
        """Say why an item suits a visitor. See `recommend_for` and `explain` for the parameters."""
        model, n = self._state.model, check_count("n", n)
        request = read_visit(model, items, ratings, self._rating_range(), at=at)
        return give_reason(request, model, item, n, self._workers())

    def _rating_range(self) -> tuple[float, float] | None:
        """That of the rating model, if it is one of skcf's own."""
        return rating_range_of(self.estimator) if is_native(self.estimator) else None
