"""A fitted recommender: from a shortlist by interest to each user's top items."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from skcf._base.inner import predict_with_spread
from skcf._data.layout import Layout
from skcf._data.ratings import Ratings
from skcf._data.sparse import residuals_by_row
from skcf._kernels.interest import Catalogue
from skcf._recommend.interest import Interest
from skcf._utils.checks import check_option
from skcf._utils.parallel import Workers

RANKINGS = ("interest", "rating")
_SHORTLIST = 300
_SECONDS_PER_PAIR = 5e-7
_DEVIATION_SHRINKAGE = 10


def is_liked(values: np.ndarray, threshold: float | None, training: Ratings) -> np.ndarray:
    return values > training.values.mean() if threshold is None else values >= threshold


class Request(NamedTuple):
    model: "RankingModel"
    layout: Layout
    catalogue: Catalogue
    n: int
    shortlist: int


@dataclass(eq=False)
class RankingModel:
    interest: Interest
    estimator: Any
    rank_by: str
    threshold: float | None

    @property
    def ratings(self) -> Ratings:
        return self.interest.ratings

    def __post_init__(self) -> None:
        check_option("rank_by", self.rank_by, RANKINGS)
        ratings, values = self.ratings, self.ratings.values
        liked = is_liked(values, self.threshold, ratings)
        lowest_liked = values.min(where=liked, initial=ratings.high)
        self.cut = lowest_liked / 2 + values.max(where=~liked, initial=ratings.low) / 2

        stars, counts = ratings.by_user(ratings.stars.of(values)), ratings.user_counts
        means = np.add.reduceat(stars.values, stars.starts[:-1]) / counts
        squares = np.append(residuals_by_row(stars, means, np.zeros(len(ratings.items)))[1], 0)
        squares += _DEVIATION_SHRINKAGE * stars.values.var()
        variances = squares / (np.append(counts - 1, 0) + _DEVIATION_SHRINKAGE)
        self.deviations = np.sqrt(variances) * ratings.stars.size  # The last is for unknown users.

    def top_items(
        self,
        users: np.ndarray,
        codes: np.ndarray,
        layout: Layout,
        catalogue: Catalogue,
        n: int,
        workers: Workers,
    ) -> dict[str, np.ndarray]:
        """The columns of all the users' lists."""
        shortlist = len(catalogue.items)
        if self.rank_by == "interest":
            shortlist = min(shortlist, max(_SHORTLIST, 3 * n))
        if shortlist == 0 or len(users) == 0:
            columns = users[:0], self.ratings.items[:0], np.empty(0, np.int64), *np.empty((2, 0))
            return dict(zip(_COLUMNS, columns, strict=True))
        request = Request(self, layout, catalogue, min(n, shortlist), shortlist)
        # The chunk's length bounds its memory too.
        costs = np.full(len(users), max(shortlist, _SHORTLIST) * _SECONDS_PER_PAIR)
        chunks = [(users[chunk], codes[chunk]) for chunk in workers.split(costs)]
        lists = zip(*workers.map(_lists, request, chunks, "recommend"), strict=True)
        return dict(zip(_COLUMNS, map(np.concatenate, lists), strict=True))


_COLUMNS = "user", "item", "rank", "score", "rating"


def _lists(request: Request, chunk: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, ...]:
    (model, layout, catalogue, n, shortlist), (users, codes) = request, chunk
    items, interest = model.interest.shortlist(codes, catalogue, shortlist)
    scores, predictions = np.full((2, *items.shape), -np.inf)

    def rate(wanted: np.ndarray) -> None:
        rows, columns = cells = np.nonzero(wanted & (interest > 0) & (scores == -np.inf))
        if len(rows) == 0:
            return
        pairs = layout.frame(users[rows], model.ratings.items[items[rows, columns]])
        predicted, spread = predict_with_spread(model.estimator, pairs)
        scores[cells] = predictions[cells] = predicted
        if model.rank_by == "interest":
            spread = model.deviations[codes[rows]] if spread is None else spread
            margin = np.divide(predicted - model.cut, spread, 0 * spread, where=spread > 0)
            scores[cells] = interest[cells] * ndtr(margin)

    if model.rank_by == "interest":
        rate(np.arange(shortlist) < 2 * n)
        # A score is at most the interest, so most of the rest cannot make the list.
        rate(interest >= np.partition(scores[:, : 2 * n], -n)[:, [-n]])
    else:
        rate(np.ones(shortlist, bool))

    best = np.argsort(-scores, kind="stable")[:, :n]  # Ties keep the order of interest.
    rows, ranks = np.nonzero(np.take_along_axis(scores, best, axis=1) > -np.inf)
    cells = rows, best[rows, ranks]
    item_ids = model.ratings.items[items[cells]]
    return users[rows], item_ids, ranks + 1, scores[cells], predictions[cells]
