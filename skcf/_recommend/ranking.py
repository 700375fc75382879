"""A fitted recommender: from a shortlist by interest to each user's top items."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from skcf._base.members import as_member
from skcf._base.model import Model
from skcf._data.ids import Ids
from skcf._data.layout import Layout
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._kernels.interest import Catalogue
from skcf._recommend.interest import Interest
from skcf._utils.checks import check_option, require
from skcf._utils.parallel import ONE_THREAD, Workers

RANKINGS = ("interest", "rating")
_SHORTLIST = 300
_SECONDS_PER_PAIR = 5e-7


def is_liked(values: np.ndarray, threshold: float | None, training: Ratings) -> np.ndarray:
    return values > training.values.mean() if threshold is None else values >= threshold


class Request(NamedTuple):
    model: "RankingModel"
    workers: Workers
    catalogue: Catalogue
    n: int
    shortlist: int


class RankingModel(Model):
    layout: Layout  # names the columns for a foreign estimator
    interest: Interest
    estimator: Any
    rank_by: str
    threshold: float | None

    def __post_init__(self) -> None:
        check_option("rank_by", self.rank_by, RANKINGS)
        require(self.interest.ratings.shape == self.ratings.shape, "links among these items")

    @cached_property
    def cut(self) -> float:
        ratings, values = self.ratings, self.ratings.values
        liked = is_liked(values, self.threshold, ratings)
        lowest_liked = values.min(where=liked, initial=ratings.high)
        return lowest_liked / 2 + values.max(where=~liked, initial=ratings.low) / 2

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        """The rating model's answer. Where it gives no spread, the user's own stands in."""
        answers = as_member(self.estimator, self.layout)._answer(queries, workers, detail)
        if detail == "mean" or answers.spread is not None:
            return answers
        spread = self.ratings.user_deviations[queries.users] * self.ratings.stars.size
        return answers._replace(spread=spread)

    def top_items(
        self,
        users: np.ndarray,
        codes: np.ndarray,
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
        # The chunk's length bounds its memory too.
        costs = np.full(len(users), max(shortlist, _SHORTLIST) * _SECONDS_PER_PAIR)
        chunks = [(users[chunk], codes[chunk]) for chunk in workers.split(costs)]
        inner = workers if len(chunks) == 1 else ONE_THREAD
        request = Request(self, inner, catalogue, min(n, shortlist), shortlist)
        lists = zip(*workers.map(_lists, request, chunks, "recommend"), strict=True)
        return dict(zip(_COLUMNS, map(np.concatenate, lists), strict=True))


_COLUMNS = "user", "item", "rank", "score", "rating"


def _lists(request: Request, chunk: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, ...]:
    (model, workers, catalogue, n, shortlist), (users, codes) = request, chunk
    items, interest = model.interest.shortlist(codes, catalogue, shortlist)
    scores, predictions = np.full((2, *items.shape), -np.inf)

    def rate(wanted: np.ndarray) -> None:
        cells = np.nonzero(wanted & (interest > 0) & (scores == -np.inf))
        if len(rows := cells[0]) == 0:
            return
        asked = items[cells].view(np.int32)
        ids = Ids(users, rows, "user"), Ids(model.ratings.items, asked, "item")
        queries = Queries(model.ratings, codes[rows], asked, *ids)
        predicted, spread, *_ = model.answer(queries, workers, "spread")
        scores[cells] = predictions[cells] = predicted
        if model.rank_by == "interest" and spread is not None:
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
