"""The request of a visitor: someone who is not in the model, and brings items and ratings."""

import warnings
from typing import Any

import numpy as np

from skcf._base.cold_start import ColdStartWarning
from skcf._data.choice import Filters, is_by_user
from skcf._data.products import as_rows, largest
from skcf._data.visitor import Visitor, unused_id
from skcf._input.ids import Ids
from skcf._input.target import read_target
from skcf._kernels.signals import N_NEIGHBORS, Histories
from skcf._recommend.log import VISIT_GAP, EventLog
from skcf._recommend.model import RankingModel
from skcf._recommend.request import Request, make_request, read_moments
from skcf._recommend.scorer import Cases

_NOBODY = np.full(1, -1, np.int32)


def read_visit(
    model: RankingModel,
    items: Any,
    ratings: Any,
    rating_range: tuple[float, float] | None,
    candidates: Any = None,
    exclude: Any = None,
    exclude_seen: bool = True,
    at: Any = None,
) -> Request:
    if any(is_by_user(given) for given in (items, candidates, exclude) if given is not None):
        raise ValueError(
            "For a visitor, items, candidates and exclude are flat lists of item ids, not dicts or "
            "tables. Pass any ratings apart, as ratings=."
        )
    ids = Ids.of(items, "item")
    codes = ids.codes_in(model.ratings.items)
    values = _read_ratings(model, ratings, len(codes), rating_range)
    is_known = codes >= 0
    if not is_known.all():
        if not is_known.any():
            example = model.ratings.items[:1].tolist()[0]
            message = f"None of the visitor's items is among the model's, such as {example!r}."
            warnings.warn(message, ColdStartWarning, stacklevel=3)
        if exclude_seen:  # They may still be candidates, or have features.
            exclude = [*Ids.of([] if exclude is None else exclude, "item").raw, *ids.raw[~is_known]]
        codes, values = codes[is_known], None if values is None else values[is_known]
    codes = codes.view(np.uint32)

    visitor, liked, trust = None, np.ones(len(codes), bool), 1.0
    if model.member is not None:
        visitor = _for_rating_model(model, codes, values)
    if visitor is not None and len(visitor.items) and model.interest.log.liked is not None:
        liked = model.are_liked(visitor.values)[visitor.items.searchsorted(codes)]
        trust = model.trust(visitor.values.max())

    asked = Ids.each(unused_id(model.ratings.users), "user")
    moments = read_moments(model, asked, _NOBODY, at)
    events = _history(model.interest.log, codes, liked, moments[0])
    bounds = np.array([0, len(codes)])
    cases = Cases(_NOBODY, bounds[:1], bounds[1:], moments, np.full(1, trust))
    filters = Filters.read(candidates, exclude, exclude_seen, model.layout, model.ratings.users)
    return make_request(model, asked, cases, filters)._replace(history=events, visitor=visitor)


def _read_ratings(
    model: RankingModel, given: Any, n_items: int, rating_range: tuple[float, float] | None
) -> np.ndarray | None:
    if given is None:
        return None
    if model.member is None:
        raise ValueError("This Recommender was fitted without y, so it cannot use ratings.")
    given = [given] if np.isscalar(given) else given
    if len(given) != n_items:
        raise ValueError(f"There are {n_items} items but {len(given)} ratings. Give one for each.")
    values, held = read_target(given, n_items, rating_range), model.ratings
    clipped = held.clip(values)
    # The training ratings need not have reached both ends of the scale.
    if (is_far := np.abs(values - clipped) > (held.high - held.low or np.inf)).any():
        raise ValueError(
            f"The rating {values[is_far][0]:g} is far outside the model's scale of {held.low:g} to "
            f"{held.high:g}. Give the visitor's ratings on that scale."
        )
    return clipped


def _history(log: EventLog, items: np.ndarray, liked: np.ndarray, moment: float) -> Histories:
    """Each item is one typical event. They lead up to the moment at the log's usual pace."""
    steps, ones = np.arange(-len(items), 0, dtype=np.int32), np.ones(len(items), np.float32)
    is_one_visit = log.times is not None and log.usual_wait <= VISIT_GAP
    return Histories(
        items=items,
        visit_numbers=0 * steps if is_one_visit else steps,
        n_visits=ones,
        quantities=ones,
        liked=liked,
        times=moment + log.usual_wait * steps,
    )


def _for_rating_model(model: RankingModel, codes: np.ndarray, values: np.ndarray | None) -> Visitor:
    """Their ratings and the users who are most like them. Of a repeated item, the last counts."""
    log = model.interest.log
    items, from_end = np.unique(codes[::-1], return_index=True)
    others, overlaps = largest(as_rows(items[None]), log.users_of, log.n_users, N_NEIGHBORS)
    peers = others[overlaps > 0].view(np.int32)
    if values is None:
        return Visitor(model.ratings, items[:0], np.empty(0), peers)
    return Visitor(model.ratings, items, values[::-1][from_end], peers)
