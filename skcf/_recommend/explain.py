"""Why an item is in someone's list, told from their own items and the trend alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skcf._data.choice import Choice
from skcf._data.sparse import lengths, row_codes, select_rows
from skcf._input.ids import Ids, look_up, take
from skcf._kernels.scoring import NEW_ITEM, NOTHING, PRODUCT_SCALE, SHORTLIST, Cases
from skcf._kernels.signals import Histories
from skcf._recommend.cold_start import TASTE_SHRINKAGE
from skcf._recommend.interest import Interest
from skcf._recommend.lists import Rater
from skcf._recommend.log import EventLog
from skcf._recommend.model import RankingModel
from skcf._recommend.request import Request
from skcf._recommend.scorer import Scorer
from skcf._recommend.signal import DenseTable, Neighbors, Product, Signal, SparseTable, Vectors
from skcf._recommend.trends import LATELY, PEOPLE
from skcf._utils.parallel import Workers

_LEAST_SHARE = 0.1  # of the strongest item's weight, for an item to be a reason
_POPULAR_SHARE = 0.1  # of the items, as `Reason` says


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
        sentences = []
        if self.n_times:
            how_often = {1: "once", 2: "twice"}.get(self.n_times, f"{self.n_times:,} times")
            sentences.append(f"You have had it {how_often} before.")
        items = self.because["item"]
        if "liked" not in self.because:
            verb = "chose"
        elif self.because["liked"].any():
            verb = "liked"
            items = items[self.because["liked"]]
        else:
            verb = "rated"
        labels = [str(x if names is None else names.get(x, x)) for x in items.tolist()]
        if labels:
            *others, last = labels
            listed = f"{', '.join(others)} and {last}" if others else last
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
    """Explain a raw item id to the one user of the request, by up to `n` of their own items."""
    ids = Ids.of([item], "item")
    (code,) = model.item_codes(ids)
    own = request.own_items(model).columns
    has_events = 0 <= code < len(model.ratings.items)
    if has_events:
        weights = _weights(model.interest, request.events(model), request.cases, own, code)
    else:
        weights = _weights_by_features(model, own, code)
    weights[own == code] = 0  # `n_times` says that they had the item itself.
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
            request = request._replace(unknown_items=ids.raw)
            asked = len(model.catalogue)  # the code of the first unknown item
        means, _ = Rater(request, model, workers).rate(np.zeros(1, np.int32), np.array([asked]))
        rating = float(means[0])
    return Reason(
        item=ids.raw.tolist()[0],
        because=pd.DataFrame(because, copy=False),
        trend=_trend(model.interest, code, request.cases.moments[0]) if has_events else None,
        rating=rating,
        n_times=_count_visits(request, model, code),
    )


def _ratings_of(request: Request, model: RankingModel, items: np.ndarray) -> np.ndarray | None:
    """The user's ratings of some items, with NaN for an unrated one; None if they rated nothing."""
    if request.visitor is not None:
        rated, values = request.visitor.items, request.visitor.values
    else:
        ratings, user = model.ratings, request.cases.users[0]
        own = slice(ratings.starts[max(user, 0)], ratings.starts[user + 1])  # empty for −1
        rated, values = ratings.item_codes[own], ratings.values[own]
    return take(values, look_up(rated, items), np.nan) if len(rated) else None


def _count_visits(request: Request, model: RankingModel, item: int) -> int:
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
    weight = held.weights[own[0]]
    if weight.is_integer() and held.trust_in_counts == 1:  # The weights count the visits.
        return n_mentions + int(weight)
    return n_mentions + int(held.row_counts[own[0]])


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
    if len(places) == 0 or len(own) == 0:  # The item may not have appeared by the moment.
        return np.zeros(len(own))

    cosines = _cosines(interest.log, own, item, cases.users[0])
    # Signals × own items: an item's weight in the history, times its table entry for this one.
    terms = views * [_table_entries(scorer, signal, own, item, cosines) for signal in signals]
    # What the history adds to each signal. A trend gets nothing from it.
    rises = np.where(terms.any(axis=1), values[:, places[0]], 0)
    n_new = int(np.count_nonzero(kinds[:SHORTLIST] == NEW_ITEM))
    centred = values[:, places[0]] - values[:, : max(n_new, 1)].mean(axis=1)
    # The score is quadratic in the signals, so its gradient halfway up splits its rise exactly.
    new_weights, own_weights = scored.contexts[0] @ interest.ranker.weights
    slopes = own_weights if item in own else new_weights
    parts = rises * _gradient(signals, slopes, centred - rises / 2)

    weights = np.zeros(len(own))
    for number in np.flatnonzero(terms.sum(axis=1)):
        shares = terms[number] / terms[number].sum()
        if isinstance(signals[number].source, Vectors):  # Even unrelated items have some cosine.
            shares *= cosines > 0
        weights += parts[number] * shares
    return weights


def _gradient(signals: Sequence[Signal], slopes: np.ndarray, centred: np.ndarray) -> np.ndarray:
    """How an item's log-odds change with each signal, both directly and through products.

    `slopes` are the ranker's weights, and `centred` the signals less their means on the shortlist.
    """
    names = [signal.name for signal in signals]
    gradient = slopes.astype(np.float64)
    for signal, slope in zip(signals, slopes, strict=True):
        if isinstance(signal.source, Product):
            first, second = names.index(signal.source.first), names.index(signal.source.second)
            gradient[first] += slope * PRODUCT_SCALE * centred[second]
            gradient[second] += slope * PRODUCT_SCALE * centred[first]
    return gradient


def _table_entries(
    scorer: Scorer, signal: Signal, own: np.ndarray, item: int, cosines: np.ndarray
) -> np.ndarray:
    """What each of the `own` items says for this one in the signal's table."""
    tables = scorer.model.tables
    offset = scorer.offsets.get(signal.source, 0)
    places, place = tables.places[own], tables.places[item]
    entries = np.zeros(len(own))
    match signal.source:
        case SparseTable():
            rows = select_rows(tables.sparse, offset + own.astype(np.int64))
            is_item = rows.columns == item
            entries[row_codes(rows.starts)[is_item]] = rows.values[is_item]
        case DenseTable() if place < tables.dense.shape[1]:
            is_head = places < tables.dense.shape[1]
            entries[is_head] = tables.dense[offset, places[is_head], place]
        case Vectors() if place < tables.vectors.shape[1]:
            vectors = tables.vectors[offset]
            has_vector = places < len(vectors)
            entries[has_vector] = np.einsum("ik,k->i", vectors[places[has_vector]], vectors[place])
        case Neighbors():  # It is no sum over the user's items, so their closeness stands in.
            entries = cosines
    return entries


def _cosines(log: EventLog, own: np.ndarray, item: int, user: int) -> np.ndarray:
    """The cosine between the item's users, less this `user`, and those of each `own` item.

    Where an own item has many users, a sample of them stands in.
    """
    has_item = np.zeros(log.n_users + 1, bool)  # The last is for an unknown user, −1.
    has_item[select_rows(log.by_item, np.array([item])).columns] = True
    has_item[user] = False
    users = select_rows(log.short_columns, own.astype(np.int64))
    n_shared = np.bincount(row_codes(users.starts), has_item[users.columns], len(own))
    shares = n_shared / np.maximum(lengths(users), 1)
    return shares * np.sqrt(log.item_counts[own] / log.item_counts[item])


def _weights_by_features(model: RankingModel, own: np.ndarray, item: int) -> np.ndarray:
    """For an item with no events: what each `own` item adds to the factor on its popularity.

    That factor is about 1 plus their shrunk mean dot product with it, so these are like log-odds.
    """
    if item < 0 or model.affinity is None:
        return np.zeros(len(own))
    vector = model.new_items.vectors[item - model.new_items.first_code]
    return model.affinity.vectors[own] @ vector / (len(own) + TASTE_SHRINKAGE)


def _trend(interest: Interest, item: int, moment: float) -> str | None:
    """Whether the item is "trending" or else "popular" at the moment; None if it is neither."""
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
