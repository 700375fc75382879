"""The request of a visitor: someone who brings items and ratings, and may be a known user."""

import warnings
from typing import Any

import numpy as np

from skcf._base.cold_start import ColdStartWarning
from skcf._data.choice import Filters, is_by_user
from skcf._data.products import as_rows, largest
from skcf._data.queries import unused_id
from skcf._data.steering import UNSTEERED, Steering
from skcf._data.visitor import Visitor
from skcf._input.ids import Ids
from skcf._input.target import read_target
from skcf._kernels.scoring import Cases
from skcf._kernels.signals import N_NEIGHBORS, VISIT_GAP, Histories
from skcf._recommend.log import EventLog
from skcf._recommend.model import RankingModel
from skcf._recommend.request import Request, make_request, read_moments


def read_visitor(
    model: RankingModel,
    items: Any,
    ratings: Any,
    *,
    rating_range: tuple[float, float] | None,
    user: Any,
    at: Any,
    candidates: Any = None,
    exclude: Any = None,
    exclude_seen: bool = True,
    steering: Steering = UNSTEERED,
) -> Request:
    """The request that these arguments of `Recommender.recommend_for` make."""
    for given in items, candidates, exclude:
        if given is not None and is_by_user(given):
            raise ValueError(
                "For a visitor, items, candidates and exclude are flat lists of item ids, not "
                "dicts or tables. Pass any ratings apart, as ratings=."
            )
    ids = Ids.of(items, "item")
    codes = ids.codes_in(model.ratings.items)
    values = _read_ratings(model, ratings, len(codes), rating_range)
    has_events = codes >= 0
    if not has_events.all():
        if not has_events.any():
            example = model.ratings.items[:1].tolist()[0]
            message = f"None of the visitor's items is among the model's, such as {example!r}."
            warnings.warn(message, ColdStartWarning, stacklevel=3)
        if exclude_seen:  # Items with no events may still be candidates, or have features.
            excluded = Ids.of([] if exclude is None else exclude, "item")
            exclude = [*excluded.raw, *ids.raw[~has_events]]

    who, user_codes = _read_user(model, user)
    filters = Filters.read(candidates, exclude, exclude_seen, model.layout, model.ratings.users)
    case = model.cases(user_codes, read_moments(model, who, user_codes, at))
    request = make_request(model, who, case, filters, steering)
    values = values[has_events] if values is not None and has_events.any() else None
    return _with_visit(request, model, codes[has_events].view(np.uint32), values)


def _read_user(model: RankingModel, user: Any) -> tuple[Ids, np.ndarray]:
    """One raw id, which is made up for a nameless visitor; and an array of its code, or of −1."""
    if user is None:
        return Ids.each(unused_id(model.ratings.users), "user"), np.full(1, -1, np.int32)
    who = Ids.of(user, "user")
    if len(who.codes) != 1:
        raise ValueError("user must be one id. For the lists of several, use recommend.")
    return who, who.codes_in(model.ratings.users)


def _with_visit(
    request: Request, model: RankingModel, items: np.ndarray, values: np.ndarray | None
) -> Request:
    """One user's request, with these codes of items and any ratings added to their history."""
    log, case = model.interest.log, request.cases
    is_known = case.users[0] >= 0
    if is_known:
        events = _history_of_user(log, case, items)
    else:
        events = _history_of_stranger(log, items, case.moments[0])

    # The rating model need not solve a known user again, unless they bring new ratings.
    visitor = None
    if model.member is not None and (values is not None or not is_known):
        visitor = _for_rating_model(model, case.users, items, values)
    trust = 1.0 if len(items) else case.trusts[0]  # Items without ratings count as liked.
    if visitor is not None and len(visitor.items) and log.liked is not None:
        event_ratings = visitor.values[visitor.items.searchsorted(events.items)]
        events = events._replace(liked=model.are_liked(event_ratings))
        trust = model.trust(visitor.values.max())
    case = case._replace(
        firsts=np.array([0]), stops=np.array([len(events.items)]), trusts=np.array([trust])
    )
    return request._replace(cases=case, history=events, visitor=visitor)


def _read_ratings(
    model: RankingModel, given: Any, n_items: int, rating_range: tuple[float, float] | None
) -> np.ndarray | None:
    """The visitor's ratings, if any, clipped to the model's scale."""
    if given is None:
        return None
    if model.member is None:
        raise ValueError("This Recommender was fitted without y, so it cannot use ratings.")
    given = [given] if np.isscalar(given) else given
    if len(given) != n_items:
        raise ValueError(f"There are {n_items} items but {len(given)} ratings. Give one for each.")
    values = read_target(given, n_items, rating_range)
    held = model.ratings
    clipped = held.clip(values)
    # The training ratings need not have reached both ends of the scale.
    is_far = np.abs(values - clipped) > (held.high - held.low or np.inf)
    if is_far.any():
        raise ValueError(
            f"The rating {values[is_far][0]:g} is far outside the model's scale of {held.low:g} to "
            f"{held.high:g}. Give the visitor's ratings on that scale."
        )
    return clipped


def _history_of_stranger(log: EventLog, items: np.ndarray, moment: float) -> Histories:
    """An unknown user's events: one for each item, up to the moment at the log's usual pace."""
    steps = np.arange(-len(items), 0, dtype=np.int32)
    if log.times is None:
        return _typical_events(items, steps, np.full(len(items), -np.inf))
    # At a quick pace they make one visit, and at a slow one each is its own.
    visit_numbers = np.zeros_like(steps) if log.usual_wait <= VISIT_GAP else steps
    return _typical_events(items, visit_numbers, moment + log.usual_wait * steps)


def _history_of_user(log: EventLog, case: Cases, items: np.ndarray) -> Histories:
    """A known user's events, with these items as one more visit that ends at the moment."""
    own = Histories(*(column[case.firsts[0] : case.stops[0]] for column in log.histories))
    moment = case.moments[0]
    n_past = own.times.searchsorted(moment, "right")
    past = Histories(*(column[:n_past] for column in own))
    later = Histories(*(column[n_past:] for column in own))

    number = past.visit_numbers[-1] + 1 if n_past else later.visit_numbers[0]
    times = moment + min(log.usual_wait, VISIT_GAP) * np.arange(-len(items), 0)
    visit = _typical_events(items, np.full(len(items), number, np.int32), times)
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


def _for_rating_model(
    model: RankingModel, user: np.ndarray, items: np.ndarray, values: np.ndarray | None
) -> Visitor:
    """Their ratings and the users who are most like them. Of a repeated item, the last counts."""
    log, ratings = model.interest.log, model.ratings
    if values is not None and user[0] >= 0:
        own = slice(ratings.starts[user[0]], ratings.starts[user[0] + 1])
        items = np.append(ratings.item_codes[own], items)
        values = np.append(ratings.values[own], values)
    items, from_end = np.unique(items[::-1], return_index=True)
    others, overlaps = largest(as_rows(items[None]), log.users_of, log.n_users, N_NEIGHBORS)
    peers = others[overlaps > 0].view(np.int32)
    if values is None:
        return Visitor(ratings, items[:0], np.empty(0), peers)
    return Visitor(ratings, items, values[::-1][from_end], peers)
