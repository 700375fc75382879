"""Why an item is in someone's list, told from their own items and the trend alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skcf._data.choice import Choice
from skcf._data.sparse import lengths, row_codes, select_rows
from skcf._input.ids import Ids, look_up, take
from skcf._kernels.scoring import NEW_ITEM, NOTHING, PRODUCT_SCALE, SHORTLIST
from skcf._kernels.signals import Histories
from skcf._recommend.interest import Interest
from skcf._recommend.lists import Rater
from skcf._recommend.log import EventLog
from skcf._recommend.model import RankingModel
from skcf._recommend.request import Request
from skcf._recommend.scorer import Cases, Scorer
from skcf._recommend.signal import DenseTable, Neighbors, Product, Signal, SparseTable, Vectors
from skcf._recommend.trends import LATELY, PEOPLE
from skcf._utils.parallel import Workers

_LEAST_SHARE = 0.1  # of the strongest item's weight, for an item to be a reason
_POPULAR_SHARE = 0.1  # of the items


@dataclass(frozen=True, eq=False, repr=False)
class Reason:
    """Why an item suits someone. It holds nothing about any other user, so they may see it.

    Attributes
    ----------
    item : int or str
        The item that is explained.
    because : DataFrame
        Their other items that speak for it most, the strongest first: the `item`, its `weight`
        (about what it adds to the log-odds of picking this one up) and, if they rated it, their
        `rating` and whether that counts as `liked`. It may be empty.
    trend : {"trending", "popular"} or None
        "trending" if it is lately picked up far more than it used to be. Otherwise "popular" if it
        is among the tenth of the items with the most users.
    rating : float or None
        The predicted rating, if the model has ratings.
    n_times : int
        On how many visits they have had this very item. Without times, that is its rows, or any
        counts that were given as `sample_weight`.
    """

    item: Any
    because: pd.DataFrame
    trend: str | None
    rating: float | None
    n_times: int = 0

    def __repr__(self) -> str:
        return self.to_string()

    def to_string(self, names: Mapping[Any, Any] | pd.Series | None = None) -> str:
        """Put it in a sentence or three, as plain text.

        Parameters
        ----------
        names : dict or Series, optional
            What to call the items, such as titles by id.
        """
        items, verb, sentences = self.because["item"], "chose", []
        if self.n_times:
            how_often = {1: "once", 2: "twice"}.get(self.n_times, f"{self.n_times:,} times")
            sentences.append(f"You have had it {how_often} before.")
        if "liked" in self.because:
            liked = self.because["liked"]
            items, verb = (items[liked], "liked") if liked.any() else (items, "rated")
        if labels := [str(x if names is None else names.get(x, x)) for x in items.tolist()]:
            listed = " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
            opening = "You also" if self.n_times else "Because you"
            sentences.append(f"{opening} {verb} {listed}.")
        if self.trend:
            sentences.append(f"It is {self.trend}.")
        sentences = sentences or ["Nothing that you have chosen points to it."]
        if self.rating is not None:
            sentences.append(f"You may rate it about {float(f'{self.rating:.2g}'):g}.")
        return " ".join(sentences)


def give_reason(
    request: Request, model: RankingModel, item: Any, n: int, workers: Workers
) -> Reason:
    """For a request of one user."""
    ids, cases, events = Ids.of([item], "item"), request.cases, request.events(model)
    (code,) = model.item_codes(ids)
    own = cases.distinct_items(events).columns
    has_events = 0 <= code < len(model.ratings.items)
    if has_events:
        weights = _weights(model.interest, events, cases, own, code)
    else:
        weights = _weights_by_features(model, own, code)
    weights[own == code] = 0  # A repeat is told apart.
    best = np.argsort(-weights, kind="stable")[:n]
    best = best[weights[best] > _LEAST_SHARE * weights.max(initial=0)]
    because = {"item": model.ratings.items[own[best]], "weight": weights[best]}

    rating = None
    if model.member is not None:
        values = _ratings_of(request, model, own[best])
        if values is not None:
            because |= {"rating": values, "liked": model.are_liked(values)}
        asked = code
        if code < 0:
            request, asked = request._replace(unknown_items=ids.raw), len(model.catalogue)
        means, _ = Rater(request, model, workers).rate(np.zeros(1, np.int32), np.array([asked]))
        rating = float(means[0])
    return Reason(
        item=ids.raw.tolist()[0],
        because=pd.DataFrame(because, copy=False),
        trend=_trend(model.interest, code, cases.moments[0]) if has_events else None,
        rating=rating,
        n_times=_n_times(request, model, code),
    )


def _ratings_of(request: Request, model: RankingModel, items: np.ndarray) -> np.ndarray | None:
    """The user's ratings of some items, with NaN for an unrated one; None if they rated nothing."""
    if request.visitor is not None:
        rated, values = request.visitor.items, request.visitor.values
    else:
        ratings, user = model.ratings, request.cases.users[0]
        own = slice(ratings.starts[max(user, 0)], ratings.starts[user + 1])
        rated, values = ratings.item_codes[own], ratings.values[own]
    return take(values, look_up(rated, items), np.nan) if len(rated) else None


def _n_times(request: Request, model: RankingModel, item: int) -> int:
    """On how many visits the user had the item by the moment. A visitor's mentions all count."""
    held, events = model.interest.events, model.interest.log.histories
    case = model.cases(request.cases.users, request.cases.moments)
    own = np.arange(case.firsts[0], case.stops[0])
    own = own[events.items[own] == item]
    n_mentions = 0
    if request.history is not None:  # That is any events in the log, and then the cart.
        n_mentions = int(np.count_nonzero(request.history.items == item)) - len(own)
    own = own[events.times[own] <= case.moments[0]]
    if held.times is not None or len(own) == 0:
        return n_mentions + len(np.unique(events.visit_numbers[own]))
    # Without times, the pair is one event, at the same place in the log as among the held events.
    weight, n_rows = held.weights[own[0]], held.row_counts[own[0]]
    return n_mentions + int(weight if weight.is_integer() and held.trust_in_counts == 1 else n_rows)


def _weights(
    interest: Interest, events: Histories, cases: Cases, own: np.ndarray, item: int
) -> np.ndarray:
    """What each of the user's `own` items adds to the log-odds of this one.

    A personal signal is a sum over the user's items, so its part of the score is shared out by
    their terms in it.
    """
    scorer, signals = interest.scorer, interest.ranker.signals
    choice = Choice(exclude_seen=item not in own, allowed=np.arange(scorer.n_items) == item)
    scored, views = scorer.signals_and_views(events, cases, choice, own)
    kinds, values = scored.kinds[0], scored.values[0].astype(np.float64)
    places = np.flatnonzero((scored.items[0] == item) & (kinds != NOTHING))
    weights = np.zeros(len(own))
    if len(places) == 0 or len(own) == 0:  # The item may not have appeared by the moment.
        return weights

    slopes = scored.contexts[0] @ interest.ranker.weights[int(item in own)]
    n_new = int(np.count_nonzero(kinds[:SHORTLIST] == NEW_ITEM))
    means = values[:, : max(n_new, 1)].mean(axis=1)
    at_item = values[:, places[0]]
    cosines = _cosines(interest.log, own, item, cases.users[0])
    links = [_links(scorer, signal, own, item, cosines) for signal in signals]
    terms = views * np.array(links)
    # Signals multiply each other, so each one's part is taken with the others halfway up. The parts
    # then add up to what they all give together.
    halves = np.where(terms.any(axis=1), at_item / 2, 0)
    for number in np.flatnonzero(terms.sum(axis=1)):
        step = halves * (np.arange(len(signals)) == number)
        part = _score(signals, slopes, at_item - halves + step, means)
        part -= _score(signals, slopes, at_item - halves - step, means)
        shares = terms[number] / terms[number].sum()
        if isinstance(signals[number].source, Vectors):  # No two of them are quite unrelated.
            shares *= cosines > 0
        weights += part * shares
    return weights


def _score(
    signals: Sequence[Signal], slopes: np.ndarray, values: np.ndarray, means: np.ndarray
) -> float:
    """The log-odds of an item with these values, from which the products are worked out again."""
    centred = dict(zip((signal.name for signal in signals), values - means, strict=True))
    score = 0.0
    for signal, slope, value in zip(signals, slopes, values, strict=True):
        if isinstance(signal.source, Product):
            value = centred[signal.source.first] * centred[signal.source.second] * PRODUCT_SCALE
        score += slope * value
    return score


def _links(
    scorer: Scorer, signal: Signal, own: np.ndarray, item: int, cosines: np.ndarray
) -> np.ndarray:
    """What each of the `own` items says for this one in the signal's table."""
    tables, first_row = scorer.model.tables, scorer.first_rows.get(signal.source, 0)
    places, place = tables.places[own], tables.places[item]
    links = np.zeros(len(own))
    match signal.source:
        case SparseTable():
            rows = select_rows(tables.sparse, first_row + own.astype(np.int64))
            is_item = rows.columns == item
            links[row_codes(rows.starts)[is_item]] = rows.values[is_item]
        case DenseTable() if place < tables.n_head:
            is_head = places < tables.n_head
            links[is_head] = tables.dense[first_row + places[is_head], place]
        case Vectors() if place < tables.n_vectors:
            has_vector = places < tables.n_vectors
            vectors = tables.vectors[first_row + places[has_vector]]
            links[has_vector] = np.einsum("ik,k->i", vectors, tables.vectors[first_row + place])
        case Neighbors():  # It is no sum over the user's items, so their closeness stands in.
            links = cosines
    return links


def _cosines(log: EventLog, own: np.ndarray, item: int, user: int) -> np.ndarray:
    """Between the other users of the item and those of each of the `own` items, from a sample."""
    has_item = np.zeros(log.n_users + 1, bool)
    has_item[select_rows(log.by_item, np.array([item])).columns] = True
    has_item[user] = False
    users = select_rows(log.short_columns, own.astype(np.int64))
    n_shared = np.bincount(row_codes(users.starts), has_item[users.columns], len(own))
    shares = n_shared / np.maximum(lengths(users), 1)
    return shares * np.sqrt(log.item_counts[own] / log.item_counts[item])


def _weights_by_features(model: RankingModel, own: np.ndarray, item: int) -> np.ndarray:
    """For an item with no events: what each of the user's items adds to its lift."""
    if item < 0 or model.affinity is None:
        return np.zeros(len(own))
    vector = model.new_items.vectors[item - model.new_items.first_code]
    return model.affinity.vectors[own] @ vector / max(len(own), 1)


def _trend(interest: Interest, item: int, moment: float) -> str | None:
    trends = interest.trends
    tick = int(trends.clock(np.array(moment)))
    counts = trends.counts(np.arange(interest.log.n_items, dtype=np.uint32), tick)
    people = counts[:, trends.sources.index(PEOPLE)]
    if people[item] == 0:
        return None
    if interest.log.times is not None:
        lately = counts[:, trends.sources.index(LATELY)]
        # What the item would have lately if it had kept its share of all visits.
        steady = lately.sum() * trends.n_visits(item, tick) / tick
        if lately[item] > 1.5 * steady + 2 * np.sqrt(steady) + 2:  # well beyond chance
            return "trending"
    is_popular = np.mean(people[people > 0] >= people[item]) <= _POPULAR_SHARE
    return "popular" if is_popular else None
