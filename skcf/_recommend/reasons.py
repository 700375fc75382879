"""Why an item is in someone's list, told from their own items and the trend alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skcf._data.products import no_rows
from skcf._data.queries import Queries
from skcf._input.ids import Ids
from skcf._kernels.rows import Rows
from skcf._recommend.ranking import Audience, RankingModel
from skcf._recommend.signals import SHORTLIST, Profiles
from skcf._recommend.tables import HEAD_SIZE
from skcf._recommend.unknown import rate_unknown
from skcf._utils.parallel import Workers, blocks

_LEAST_SHARE = 0.1  # of the strongest item's weight, for an item to be a reason
_POPULAR_SHARE = 0.1  # of the items
_TREND = "trend, 2.5%"


@dataclass(frozen=True, eq=False, repr=False)
class Reason:
    """Why an item suits someone. It holds nothing about any other user, so they may see it.

    Attributes
    ----------
    item : int or str
        The item that is explained.
    because : DataFrame
        Their own items that speak for it most, the strongest first: the `item`, its `weight` (about
        what it adds to the log-odds of picking this one up) and, if they rated it, their `rating`
        and whether that counts as `liked`. It may be empty.
    trend : {"trending", "popular"} or None
        "trending" if it is lately picked up far more than it used to be. Otherwise "popular" if it
        is among the tenth of the items with the most users.
    rating : float or None
        The predicted rating, if the model has ratings.
    """

    item: Any
    because: pd.DataFrame
    trend: str | None
    rating: float | None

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
        if "liked" in self.because:
            liked = self.because["liked"]
            items, verb = (items[liked], "liked") if liked.any() else (items, "rated")
        if labels := [str(x if names is None else names.get(x, x)) for x in items.tolist()]:
            listed = " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
            sentences.append(f"Because you {verb} {listed}.")
        if self.trend:
            sentences.append(f"It is {self.trend}.")
        sentences = sentences or ["Nothing that you have chosen points to it."]
        if self.rating is not None:
            sentences.append(f"You may rate it about {float(f'{self.rating:.2g}'):g}.")
        return " ".join(sentences)


def give_reason(
    model: RankingModel, audience: Audience, item: Any, n: int, workers: Workers
) -> Reason:
    """For an audience of one."""
    ids, history = Ids.of([item], "item"), model.histories(audience)
    (code,), own = model.item_codes(ids), history.items.columns
    is_rated = 0 <= code < len(model.ratings.items)
    profiles = model.profiles(audience, exclude_seen=not (own == code).any())
    if is_rated:
        weights = _weights(model, profiles, code)
    else:
        weights = _weights_by_features(model, own, code)
    best = np.argsort(-weights, kind="stable")[:n]
    best = best[weights[best] > _LEAST_SHARE * weights.max(initial=0)]
    because = {"item": model.ratings.items[own[best]], "weight": weights[best]}
    rating = None
    if model.member is not None:
        if len(values := model.own_ratings(audience, 0)):
            liked = np.ones(len(own), bool) if history.liked is None else history.liked
            because |= {"rating": values[best], "liked": liked[best]}
        users = Ids(audience.ids, np.zeros(1, np.int32), "user")
        codes = audience.codes, np.array([code if is_rated else -1], np.int32)
        query = Queries(model.ratings, *codes, users, ids, features=model.features)
        if code < 0:
            rating = float(rate_unknown(model, audience, query, workers)[0])
        else:
            rating = float(model.answerer(audience, profiles, workers)(query, "mean").mean[0])
    trend = _trend(model, code, audience.moments) if is_rated else None
    return Reason(ids.raw.tolist()[0], pd.DataFrame(because, copy=False), trend, rating)


def _weights(model: RankingModel, profiles: Profiles, item: int) -> np.ndarray:
    """Most personal signals are sums over the user's items, which share their part of the score.

    The others, such as those from similar users, are shared by how close each item is to this one.
    """
    interest, signals, own = model.interest, model.interest.signals, profiles.views[""].columns
    shortlist, is_shortlisted = signals.shortlist(profiles, SHORTLIST, profiles.seen)
    items = np.hstack([shortlist, np.full((1, 1), item, np.uint32)])
    values = signals.of(profiles, items, is_shortlisted)
    ranker = interest.ranker if profiles.exclude_seen else interest.repeat_ranker or interest.ranker
    parts: dict[str, float] = {}
    slopes = profiles.contexts[0] @ ranker.extended(tuple(values)).weights
    for (name, value), slope in zip(values.items(), slopes, strict=True):
        signal = name.partition(" × ")[0].removesuffix(", squared")
        parts[signal] = parts.get(signal, 0) + float(slope * value[0, -1])
    if len(own) == 0:
        return np.zeros(0)
    found = []
    for block in blocks(len(own), cost=HEAD_SIZE):
        asked = np.full((len(own[block]), 1), item, np.uint32)
        unlisted = np.zeros(asked.shape, bool)
        found.append(signals.personal(_apart(profiles, own[block]), asked, unlisted))
    terms = np.hstack([np.array(list(part.values()), np.float64)[..., 0] for part in found])
    names = list(found[0])
    closeness = terms[names.index("fine taste")].clip(0) + terms[names.index("links")]
    terms[~terms.any(axis=1)] = closeness
    wholes, sums = np.array([parts[name] for name in names]), terms.sum(axis=1)
    return np.divide(wholes, sums, 0 * sums, where=sums != 0) @ terms


def _apart(profiles: Profiles, items: np.ndarray) -> Profiles:
    """One user's profile as a row for each of a run of their items."""

    def split(view: Rows) -> Rows:
        order = np.argsort(view.columns, kind="stable")
        columns = view.columns[order]
        starts = np.searchsorted(columns, np.append(items, items[-1] + 1))
        entries = slice(starts[0], starts[-1])
        return Rows(starts - starts[0], columns[entries], view.values[order][entries])

    views = {name: split(view) for name, view in profiles.views.items()}
    return profiles._replace(views=views, neighbors=no_rows(len(items)))


def _weights_by_features(model: RankingModel, own: np.ndarray, item: int) -> np.ndarray:
    """For an item with no events: what each of the user's items adds to its lift."""
    if item < 0 or model.affinity is None or model.new_items is None:
        return np.zeros(len(own))
    vector = model.new_items.vectors[item - model.new_items.first_code]
    return model.affinity.vectors[own] @ vector / max(len(own), 1)


def _trend(model: RankingModel, item: int, moments: np.ndarray | None) -> str | None:
    signals = model.interest.signals
    if signals.trends is not None and moments is not None:
        found = signals.trends.signals(np.array([[item]]), moments)
        lately, ever = (np.expm1(found[name][0, 0]) for name in (_TREND, "popularity"))
        # What a steady rate would leave of its decayed count.
        half_lives = signals.trends.clock(moments)[0] / signals.trends.half_lives[_TREND]
        decay = max(half_lives * np.log(2), 1e-9)
        steady = ever * -np.expm1(-decay) / decay
        if lately > 1.5 * steady + 2 * np.sqrt(steady) + 2:
            return "trending"
    is_popular = np.mean(signals.counts >= signals.counts[item]) <= _POPULAR_SHARE
    return "popular" if is_popular else None
