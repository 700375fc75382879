"""Scores for top-N lists. Use them as `scoring=`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skcf._data.ids import Ids
from skcf._data.ratings import Ratings
from skcf._data.table import Table
from skcf._data.target import read_target
from skcf._recommend.estimator import Recommender
from skcf._recommend.ranking import is_liked
from skcf._utils.checks import check_count, check_number, check_option

__all__ = ["ranking_scorer"]


def ranking_scorer(
    metric: str = "ndcg", k: int = 10, threshold: float | None = None
) -> Callable[[Any, Any, Any], float]:
    """Make a scorer of a `Recommender`'s lists against held-out ratings.

    Each list is drawn from the whole catalogue, less what the user rated in training. The score
    is the mean over users who liked a test item, and a user with no list scores 0.

    Parameters
    ----------
    metric : {"ndcg", "precision", "recall", "map"}, default="ndcg"
        Relevance is yes or no. Precision divides the hits by `k`, recall by the user's liked
        items, and average precision by the smaller of the two.
    k : int, default=10
        The length of the lists.
    threshold : float, optional
        The lowest rating that counts as a like. By default, any above the training mean.

    Returns
    -------
    callable
        `scorer(recommender, X, y)`, from 0 to 1, where higher is better.

    Examples
    --------
    >>> from skcf import BaselineCF, Recommender
    >>> from skcf.metrics import ranking_scorer
    >>> model = Recommender(BaselineCF()).fit([(1, "a"), (1, "b"), (2, "a")], [2, 5, 2])
    >>> ranking_scorer("recall", k=1)(model, [(2, "b")], [5])
    1.0
    """
    check_option("metric", metric, ("ndcg", "precision", "recall", "map"))
    if threshold is not None:
        check_number("threshold", threshold, -math.inf)
    return _RankingScorer(metric, check_count("k", k), threshold)


@dataclass(frozen=True)
class _RankingScorer:
    metric: str
    k: int
    threshold: float | None

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        recommender = getattr(estimator, "best_estimator_", estimator)
        if not isinstance(recommender, Recommender):
            raise TypeError(
                f"ranking_scorer scores lists, which {type(recommender).__name__} does not make. "
                "The outermost estimator must be Recommender(estimator)."
            )
        state, table = recommender._state, Table(X)
        test = Ratings.build(*state.layout.ids(table, recommender), read_target(y, table.n_rows))
        test.item_ids().check_type(recommender.items_)
        likes = np.flatnonzero(is_liked(test.values, self.threshold, state.model.ratings))
        if len(likes) == 0:
            raise ValueError("No test rating counts as a like. Lower the threshold.")
        liked = test.subset(likes)

        lists = recommender.recommend(liked.users, n=self.k)
        users = Ids.of(lists["user"], "user").codes_in(liked.users).astype(np.int64)
        items = Ids.of(lists["item"], "item").codes_in(liked.items)
        liked_cells = liked.user_ids().codes.astype(np.int64) << 32 | liked.item_codes
        is_hit = np.isin(users << 32 | items, liked_cells)
        ranks = lists["rank"].to_numpy()[is_hit]
        return float(np.mean(self._by_user(users[is_hit], ranks, liked.user_counts)))

    def _by_user(self, users: np.ndarray, ranks: np.ndarray, n_liked: np.ndarray) -> np.ndarray:
        """From the hits, which come in order of user and rank."""

        def total(gains: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(users, gains, len(n_liked))

        most_hits = np.minimum(n_liked, self.k)
        if self.metric == "ndcg":
            ideal = np.cumsum(1 / np.log2(np.arange(most_hits.max()) + 2))
            return total(1 / np.log2(ranks + 1)) / ideal[most_hits - 1]
        if self.metric == "map":
            hits_so_far = np.arange(1, len(users) + 1) - np.searchsorted(users, users)
            return total(hits_so_far / ranks) / most_hits
        return total() / (self.k if self.metric == "precision" else n_liked)
