"""The users who are likely to want an item."""

from typing import Any

import numpy as np
import pandas as pd

from skcf._data.choice import Choice
from skcf._data.moments import just_after
from skcf._input.ids import Ids
from skcf._kernels.scoring import SHORTLIST
from skcf._recommend.lists import top_items
from skcf._recommend.model import RankingModel
from skcf._recommend.request import Request
from skcf._recommend.similar import most_similar_items
from skcf._utils.parallel import Workers

_ACTIVITY_HALF_LIFE = 0.1  # as a share of all visits with any item, like that of the slow trend
_USERS_SCORED = 1000  # or five times the length of the list. Each takes as long as a whole list.


def table_of_likely_users(
    model: RankingModel,
    item: Any,
    n: int,
    candidates: Any,
    exclude: Any,
    exclude_seen: bool,
    workers: Workers,
) -> pd.DataFrame:
    """The result of `Recommender.recommend_users`."""
    ratings = model.ratings
    (code,) = model.known_item_codes(Ids.of([item], "item"))
    is_allowed = np.full(len(ratings.users), candidates is None)
    for given, verdict in (candidates, True), (exclude, False):
        if given is not None:
            codes = Ids.of(given, "user").codes_in(ratings.users)
            is_allowed[codes[codes >= 0]] = verdict
    if exclude_seen:
        is_allowed[ratings.user_codes(np.flatnonzero(ratings.item_codes == code))] = False
    users = np.flatnonzero(is_allowed).astype(np.int32)

    activity = _activity(model)
    n_scored = max(_USERS_SCORED, 5 * n)
    if model.rank_by == "interest" and len(users) > n_scored:
        rough_scores = (activity * _closeness(model, code))[users]
        users = np.sort(users[np.argsort(-rough_scores, kind="stable")[:n_scored]])

    # Each user gets a list whose only candidate is this item.
    cases = model.cases(users, np.full(len(users), model.interest.trends.now))
    choice = Choice(exclude_seen, allowed=np.arange(len(model.catalogue)) == code)
    request = Request(ratings.users[users], cases, choice, unknown_items=ratings.items[:0])
    lists = top_items(request, model, 1, workers)
    users = users[lists.rows]
    scores = lists.scores * activity[users] if model.rank_by == "interest" else lists.scores
    best = np.argsort(-scores, kind="stable")[:n]
    ranks = np.arange(1, len(best) + 1)
    columns = {"user": ratings.users[users[best]], "rank": ranks, "score": scores[best]}
    if model.member is not None:
        columns["rating"] = lists.predictions[best]
    return pd.DataFrame(columns, copy=False)


def _activity(model: RankingModel) -> np.ndarray:
    """How many items each user has or, given times, has picked up lately. The mean is 1."""
    log, trends = model.interest.log, model.interest.trends
    counts: np.ndarray = log.user_counts
    if log.times is not None:
        # The clock counts visits with an item, so `ticks / len(ticks)` runs up to 1 at the present.
        ticks = trends.clock(just_after(trends.times))
        lately = np.exp2((ticks / len(ticks) - 1) / _ACTIVITY_HALF_LIFE)
        counts = np.bincount(trends.users, lately, log.n_users)
    return counts / counts.mean()


def _closeness(model: RankingModel, item: int) -> np.ndarray:
    """The mean similarity of each user's items to this one: a rough but cheap order of users."""
    ratings = model.ratings
    similarities = np.full(len(ratings.items), 1e-3)  # Without a similar item, activity decides.
    nearest = most_similar_items(model, np.array([item]), SHORTLIST)
    similarities[nearest.columns] += nearest.values**2
    if item < len(similarities):  # It has events.
        similarities[item] = 1
    sums = np.add.reduceat(similarities[ratings.item_codes], ratings.starts[:-1])
    return sums / ratings.user_counts
