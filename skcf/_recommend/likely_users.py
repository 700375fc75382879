"""The users who are likely to want an item."""

from typing import Any

import numpy as np

from skcf._data.choice import Choice
from skcf._data.moments import just_after
from skcf._data.sparse import residuals_by_row
from skcf._input.ids import Ids
from skcf._kernels.scoring import SHORTLIST
from skcf._recommend.lists import top_items
from skcf._recommend.model import RankingModel
from skcf._recommend.request import Request
from skcf._recommend.similar import most_similar_items
from skcf._utils.parallel import Workers

_ACTIVITY_HALF_LIFE = 0.1  # as a share of all visits with any item
_USERS_SCORED = 1000  # or five times the length of the list


def likely_users(
    model: RankingModel,
    item: int,
    n: int,
    candidates: Any,
    exclude: Any,
    exclude_seen: bool,
    workers: Workers,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their raw ids, scores and predicted ratings, the best first."""
    ratings = model.ratings
    is_allowed = np.full(len(ratings.users), candidates is None)
    for given, verdict in (candidates, True), (exclude, False):
        if given is not None:
            codes = Ids.of(given, "user").codes_in(ratings.users)
            is_allowed[codes[codes >= 0]] = verdict
    if exclude_seen:
        is_allowed[ratings.user_codes(np.flatnonzero(ratings.item_codes == item))] = False
    users, activity = np.flatnonzero(is_allowed).astype(np.int32), _activity(model)
    if model.rank_by == "interest" and len(users) > (size := max(_USERS_SCORED, 5 * n)):
        promise = activity * _closeness(model, item)
        users = np.sort(users[np.argsort(-promise[users], kind="stable")[:size]])

    cases = model.cases(users, np.full(len(users), model.interest.trends.now))
    choice = Choice(exclude_seen, np.arange(len(model.catalogue)) == item)
    request = Request(ratings.users[users], cases, choice, unknown_items=ratings.items[:0])
    lists = top_items(request, model, 1, workers)
    users = users[lists.rows]
    scores = lists.scores * (activity[users] if model.rank_by == "interest" else 1)
    best = np.argsort(-scores, kind="stable")[:n]
    return ratings.users[users[best]], scores[best], lists.predictions[best]


def _activity(model: RankingModel) -> np.ndarray:
    """How many items each user has or, given times, has picked up lately. The mean is 1."""
    log, trends = model.interest.log, model.interest.trends
    counts: np.ndarray = log.user_counts
    if log.times is not None:
        ticks = np.empty(len(trends.times))
        events = np.flatnonzero(log.is_item_visit)
        ticks[np.argsort(log.times[events])] = trends.clock(just_after(trends.times))
        lately = np.exp2((ticks / len(ticks) - 1) / _ACTIVITY_HALF_LIFE)
        counts = np.bincount(log.users[events], lately, log.n_users)
    return counts / counts.mean()


def _closeness(model: RankingModel, item: int) -> np.ndarray:
    """The mean similarity of each user's items to this one: a rough but cheap order of users."""
    ratings, similarities = model.ratings, np.full(len(model.ratings.items), 1e-3)
    nearest = most_similar_items(model, np.array([item]), SHORTLIST)
    similarities[nearest.columns] += nearest.values**2
    similarities[item : item + 1] = 1
    zeros, rows = np.zeros(len(ratings.users)), ratings.by_user(np.zeros(len(ratings)))
    return residuals_by_row(rows, zeros, -similarities)[0] / ratings.user_counts
