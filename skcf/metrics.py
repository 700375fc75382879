"""Judge top-N lists: as `scoring=` in a search, or as a report beside two charts."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.metadata_routing import MetadataRequest

from skcf._input.ids import look_up, take
from skcf._recommend.charts import chart_lists
from skcf._recommend.estimator import Recommender
from skcf._recommend.interest import Choice
from skcf._recommend.ranking import Lists, RankingModel
from skcf._recommend.scoring import METRICS, Truth, mean_score, read_truth
from skcf._utils.checks import check_count, check_flag, check_number, check_option

__all__ = ["evaluate_lists", "ranking_scorer"]


def evaluate_lists(
    model: Any,
    X: Any,
    y: Any = None,
    k: int | Sequence[int] = 10,
    threshold: float | None = None,
    per_user: bool = False,
) -> pd.DataFrame:
    """Judge a `Recommender`'s lists against held-out events, beside simple charts.

    The charts are of the items with the most users and, with times, of those that are trending.
    Every list is drawn from the whole catalogue, less what the user had in training, and such
    test pairs are left out. With times, it is for the moment of the user's first test row.

    Parameters
    ----------
    model : Recommender
        Fitted, or a fitted search over one.
    X : table, array or list of shape (n_events, n_columns)
        The held-out rows.
    y : array-like of shape (n_events,), optional
        Their ratings. With them only likes are relevant, and without them every row is.
    k : int or list of int, default=10
        The lengths of the lists.
    threshold : float, optional
        The lowest rating that counts as a like. By default, any above the training mean.
    per_user : bool, default=False
        Give each user's own figures, and not their means.

    Returns
    -------
    DataFrame
        A row for each group of `users` ("all", and any "known" or "new"), each `k`
        and each kind of `lists` ("model", "popular", "trending"). The columns are `n_users`; the
        means of `ndcg`, `precision`, `recall`, `map`, `mrr`, `hit_rate` and `novelty`;
        `coverage`; and each mean's standard error, such as `ndcg_se`. Novelty is −log₂ of the
        share of users who have a listed item, and coverage is the share of items in any list.
        With `per_user`, there is a row for each `user`, `k` and kind of `lists`.

    Examples
    --------
    >>> from skcf import Recommender
    >>> from skcf.metrics import evaluate_lists
    >>> model = Recommender().fit([(1, "a"), (1, "b"), (2, "a"), (3, "c"), (4, "c"), (5, "c")])
    >>> evaluate_lists(model, [(2, "b")], k=1).loc["known", 1]["recall"].to_dict()
    {'model': 1.0, 'popular': 0.0}
    """
    recommender = _recommender(model, "evaluate_lists")
    lengths = sorted({check_count("k", x) for x in (k if np.iterable(k) else [k])})
    if not lengths:
        raise ValueError("k must hold at least one length.")
    state, per_user = recommender._state_for(X), check_flag("per_user", per_user)
    truth = read_truth(recommender, state, X, y, _checked(threshold))
    ranking, audience = state.model, truth.audience
    made = {"model": ranking.top_items(audience, Choice(), lengths[-1], recommender._workers())}
    made |= chart_lists(ranking.interest, audience, lengths[-1])
    tables = {
        (length, name): _by_user(ranking, truth, lists, length)
        for length in lengths
        for name, lists in made.items()
    }
    if per_user:
        table = pd.concat(tables, names=["k", "lists"]).reset_index()
        return table.set_index("user").reset_index()
    rows = {
        (group, length, name): _summary(ranking, table, made[name], length, is_member)
        for group, is_member in _groups(audience.codes >= 0)
        for (length, name), table in tables.items()
    }
    report = pd.DataFrame(
        rows.values(), pd.MultiIndex.from_tuples(rows, names=["users", "k", "lists"])
    )
    return report.sort_index()


def _by_user(model: RankingModel, truth: Truth, lists: Lists, k: int) -> pd.DataFrame:
    ratings, audience, is_shown = model.ratings, truth.audience, lists.ranks <= k
    counts = take(ratings.item_counts, look_up(ratings.items, model.catalogue), 1)
    surprises = -np.log2(counts[lists.items[is_shown]] / len(ratings.users))
    novelty = pd.Series(surprises).groupby(lists.rows[is_shown]).mean()
    columns = {"known": audience.codes >= 0, "n_relevant": truth.n_relevant} | truth.scores(
        lists, k
    )
    return (
        pd.DataFrame(columns).assign(novelty=novelty).set_axis(pd.Index(audience.ids, name="user"))
    )


def _groups(is_known: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    yield "all", np.ones(len(is_known), bool)
    for name, is_member in ("known", is_known), ("new", ~is_known):
        if is_member.any():
            yield name, is_member


def _summary(
    model: RankingModel, by_user: pd.DataFrame, lists: Lists, k: int, is_member: np.ndarray
) -> dict[str, float]:
    figures = by_user.loc[is_member, [*METRICS, "novelty"]]
    listed = np.unique(lists.items[is_member[lists.rows] & (lists.ranks <= k)])
    coverage = len(listed) / len(model.catalogue)
    errors = figures.sem().add_suffix("_se")
    return {"n_users": len(figures), **figures.mean(), "coverage": coverage, **errors}


def ranking_scorer(
    metric: str = "ndcg", k: int = 10, threshold: float | None = None
) -> Callable[..., float]:
    """Make a scorer of a `Recommender`'s lists against held-out events or ratings.

    The lists are those of `evaluate_lists`. The score is the mean over users with a relevant test
    item that they did not have in training, or NaN if there are none. A user with no list scores 0.

    Parameters
    ----------
    metric : {"ndcg", "precision", "recall", "map", "mrr", "hit_rate"}, default="ndcg"
        Relevance is yes or no. Precision divides the hits by `k`, recall by the user's relevant
        items, and average precision by the smaller of the two. "mrr" is one over the rank of the
        first hit, and "hit_rate" is whether there is any.
    k : int, default=10
        The length of the lists.
    threshold : float, optional
        The lowest rating that counts as a like. By default, any above the training mean.

    Returns
    -------
    callable
        `scorer(recommender, X, y=None)`, from 0 to 1, where higher is better.

    Examples
    --------
    >>> from skcf import BaselineCF, Recommender
    >>> from skcf.metrics import ranking_scorer
    >>> model = Recommender(BaselineCF()).fit([(1, "a"), (1, "b"), (2, "a")], [2, 5, 2])
    >>> ranking_scorer("recall", k=1)(model, [(2, "b")], [5])
    1.0
    """
    check_option("metric", metric, METRICS)
    return _RankingScorer(metric, check_count("k", k), _checked(threshold))


@dataclass(frozen=True)
class _RankingScorer:
    metric: str
    k: int
    threshold: float | None

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        recommender = _recommender(estimator, "ranking_scorer")
        return mean_score(recommender, X, y, sample_weight, self.metric, self.k, self.threshold)

    def get_metadata_routing(self) -> MetadataRequest:
        """With metadata routing on, it asks for any `sample_weight`."""
        request = MetadataRequest(owner="ranking_scorer")
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """What scikit-learn asks of each scorer in a dict, with metadata routing off."""
        return True


def _checked(threshold: float | None) -> float | None:
    return None if threshold is None else check_number("threshold", threshold, -math.inf)


def _recommender(estimator: Any, caller: str) -> Recommender:
    recommender = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(recommender, Recommender):
        raise TypeError(
            f"{caller} scores lists, which {type(recommender).__name__} does not make. "
            "The outermost estimator must be Recommender(estimator)."
        )
    return recommender
