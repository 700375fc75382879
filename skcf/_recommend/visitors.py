"""The request of a visitor: someone who brings items and ratings, and may be a known user."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from skcf._base.cold_start import ColdStartWarning
from skcf._data.choice import Filters, is_by_user
from skcf._data.products import as_rows, largest
from skcf._data.queries import unused_id
from skcf._data.steering import UNSTEERED, Steering
from skcf._data.visitor import Visitor
from skcf._factorization.factors import USER
from skcf._input.ids import Ids
from skcf._input.target import read_target
from skcf._kernels.scoring import Cases
from skcf._kernels.signals import N_NEIGHBORS, VISIT_GAP, Histories
from skcf._recommend.log import EventLog
from skcf._recommend.model import RankingModel
from skcf._recommend.request import Request, make_request, read_moments

_NOBODY = np.full(1, -1, np.int32)


class Visit(NamedTuple):
    """What someone is doing now."""

    who: Ids  # one raw id
    user: np.ndarray  # its code, or −1
    items: np.ndarray  # the codes of those with events in the model, oldest first
    values: np.ndarray | None  # their ratings of those
    other_items: np.ndarray  # raw ids


def read_visit(
    model: RankingModel,
    items: Any,
    ratings: Any,
    rating_range: tuple[float, float] | None,
    user: Any,
) -> Visit:
    _require_flat(items)
    ids = Ids.of(items, "item")
    codes = ids.codes_in(model.ratings.items)
    values = _read_ratings(model, ratings, len(codes), rating_range)
    is_known = codes >= 0
    if len(codes) and not is_known.any():
        example = model.ratings.items[:1].tolist()[0]
        message = f"None of the visitor's items is among the model's, such as {example!r}."
        warnings.warn(message, ColdStartWarning, stacklevel=3)

    who, user_code = Ids.each(unused_id(model.ratings.users), "user"), _NOBODY
    if user is not None:
        who = Ids.of(user, "user")
        if len(who.codes) != 1:
            raise ValueError("user must be one id. For the lists of several, use recommend.")
        user_code = who.codes_in(model.ratings.users)
    return Visit(
        who=who,
        user=user_code,
        items=codes[is_known].view(np.uint32),
        values=values[is_known] if values is not None and is_known.any() else None,
        other_items=ids.raw[~is_known],
    )


def request_for(
    model: RankingModel,
    visit: Visit,
    candidates: Any = None,
    exclude: Any = None,
    exclude_seen: bool = True,
    at: Any = None,
    steering: Steering = UNSTEERED,
) -> Request:
    _require_flat(candidates)
    _require_flat(exclude)
    if exclude_seen and len(visit.other_items):  # They may still be candidates, or have features.
        exclude = [*Ids.of([] if exclude is None else exclude, "item").raw, *visit.other_items]
    filters = Filters.read(candidates, exclude, exclude_seen, model.layout, model.ratings.users)
    moments = read_moments(model, visit.who, visit.user, at)
    cases = model.cases(visit.user, moments)
    request = make_request(model, visit.who, cases, filters, steering)

    log, is_known = model.interest.log, visit.user[0] >= 0
    if is_known:
        events = _history_with_visit(log, cases, visit.items)
    else:
        events = _history_of_visitor(log, visit.items, moments[0])

    # The rating model need not solve a known user again, unless they bring new ratings.
    visitor = None
    if model.member is not None and (visit.values is not None or not is_known):
        visitor = _for_rating_model(model, visit)
    trust = 1.0 if len(visit.items) else cases.trusts[0]  # Items without ratings count as liked.
    if visitor is not None and len(visitor.items) and log.liked is not None:
        values = visitor.values[visitor.items.searchsorted(events.items)]
        events = events._replace(liked=model.are_liked(values))
        trust = model.trust(visitor.values.max())
    bounds = np.array([0, len(events.items)])
    cases = Cases(visit.user, bounds[:1], bounds[1:], moments, np.full(1, trust))
    return request._replace(cases=cases, history=events, visitor=visitor)


def _require_flat(given: Any) -> None:
    if given is not None and is_by_user(given):
        raise ValueError(
            "For a visitor, items, candidates and exclude are flat lists of item ids, not dicts or "
            "tables. Pass any ratings apart, as ratings=."
        )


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


def _history_of_visitor(log: EventLog, items: np.ndarray, moment: float) -> Histories:
    """Each item is one typical event. They lead up to the moment at the log's usual pace."""
    steps = np.arange(-len(items), 0, dtype=np.int32)
    if log.times is None:
        return _typical_events(items, steps, np.full(len(items), -np.inf))
    visit_numbers = np.zeros_like(steps) if log.usual_wait <= VISIT_GAP else steps
    return _typical_events(items, visit_numbers, moment + log.usual_wait * steps)


def _history_with_visit(log: EventLog, case: Cases, items: np.ndarray) -> Histories:
    """A known user's events, with these items as one more visit that ends at the moment."""
    own = Histories(*(column[case.firsts[0] : case.stops[0]] for column in log.histories))
    moment = case.moments[0]
    n_past = own.times.searchsorted(moment, "right")
    number = own.visit_numbers[n_past - 1] + 1 if n_past else own.visit_numbers[0]
    steps = np.arange(-len(items), 0)
    times = moment + min(log.usual_wait, VISIT_GAP) * steps
    visit = _typical_events(items, np.full(len(items), number, np.int32), times)
    past = Histories(*(column[:n_past] for column in own))
    later = Histories(*(column[n_past:] for column in own))
    later = later._replace(visit_numbers=later.visit_numbers + 1)
    return Histories(*map(np.concatenate, zip(past, visit, later, strict=True)))


def _typical_events(items: np.ndarray, visit_numbers: np.ndarray, times: np.ndarray) -> Histories:
    """One liked event of a typical quantity for each of the items."""
    ones = np.ones(len(items), np.float32)
    return Histories(
        items=items,
        visit_numbers=visit_numbers,
        n_visits=ones,
        quantities=ones,
        liked=np.ones(len(items), bool),
        times=times,
    )


def _for_rating_model(model: RankingModel, visit: Visit) -> Visitor:
    """Their ratings and the users who are most like them. Of a repeated item, the last counts."""
    log, ratings, items, values = model.interest.log, model.ratings, visit.items, visit.values
    if values is not None and visit.user[0] >= 0:
        held = ratings.rows_of(USER, visit.user)
        items, values = (
            np.append(held.columns, items),
            np.append(ratings.values[held.values], values),
        )
    items, from_end = np.unique(items[::-1], return_index=True)
    others, overlaps = largest(as_rows(items[None]), log.users_of, log.n_users, N_NEIGHBORS)
    peers = others[overlaps > 0].view(np.int32)
    if values is None:
        return Visitor(ratings, items[:0], np.empty(0), peers)
    return Visitor(ratings, items, values[::-1][from_end], peers)
