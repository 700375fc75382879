"""What goes with an item: other items, and the users who are likely to want it."""

from typing import Any

import numpy as np

from skcf._data.choice import Choice
from skcf._data.moments import just_after
from skcf._data.sparse import count_codes, residuals_by_row, select_rows
from skcf._input.ids import Ids
from skcf._kernels.scoring import SHORTLIST
from skcf._recommend.lists import top_items
from skcf._recommend.model import RankingModel
from skcf._recommend.request import Request
from skcf._utils.parallel import Workers

_ACTIVITY_HALF_LIFE = 0.1  # as a share of all visits with any item
_SHRINKAGE = 20
_USERS_SCORED = 1000  # or five times the length of the list


def catalogue_code(model: RankingModel, item: Any) -> int:
    (code,) = model.item_codes(Ids.of([item], "item"))
    if code < 0:
        raise ValueError(f"The item {item!r} has no events or features in this model.")
    return int(code)


def similar_items(model: RankingModel, item: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The codes of some items that have events, the `n` nearest among them, and the similarities.

    Shared users favour what everyone has, and vectors are coarse, so this is the mean of the
    cosines of both. An item with no events has only the vector that its features give.
    """
    log, tables = model.interest.log, model.interest.tables
    counts, places = log.item_counts, model.interest.scorer.model.tables.places
    if model.affinity is not None and item >= log.n_items:
        scales, codes = model.affinity.strengths, np.arange(log.n_items)
        own = model.new_items.vectors[item - log.n_items]
        similarities = _cosines(model.affinity.vectors * scales, own * scales)
    else:
        users = select_rows(log.users_of, np.array([item])).columns  # a sample, if many
        shared = count_codes(select_rows(log.short_rows, users).columns, log.n_items)
        shared[item] = 0
        codes = np.flatnonzero(shared)
        overlaps = (shared[codes] / len(users) * np.sqrt(counts[item] / counts[codes])).clip(0, 1)
        best = np.argsort(-overlaps, kind="stable")[: max(SHORTLIST, n)]
        codes, similarities = codes[best], overlaps[best]
        if len(tables.vectors) and places[item] < len(tables.common_items):
            vectors, has_vector = tables.vectors[0], places[codes] < len(tables.common_items)
            others = vectors[places[codes[has_vector]]]
            similarities[has_vector] += _cosines(others, vectors[places[item]])
            similarities[has_vector] /= 2
    similarities = similarities * counts[codes] / (counts[codes] + _SHRINKAGE)
    return codes[similarities > 0], similarities[similarities > 0]


def _cosines(vectors: np.ndarray, own: np.ndarray) -> np.ndarray:
    scales = np.sqrt(np.einsum("ik,ik->i", vectors, vectors) * np.square(own).sum())
    return (np.einsum("ik,k->i", vectors, own) / np.maximum(scales, 1e-30)).clip(0, 1)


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
    codes, found = similar_items(model, item, SHORTLIST)
    similarities[codes] += found**2
    similarities[item : item + 1] = 1
    zeros, rows = np.zeros(len(ratings.users)), ratings.by_user(np.zeros(len(ratings)))
    return residuals_by_row(rows, zeros, -similarities)[0] / ratings.user_counts
