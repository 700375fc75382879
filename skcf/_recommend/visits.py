"""A visitor's items and ratings, as the lists and the rating model need them."""

import warnings
from typing import Any

import numpy as np

from skcf._base.cold_start import ColdStartWarning
from skcf._data.choice import is_by_user
from skcf._data.visitor import Visitor, unused_id
from skcf._input.ids import Ids
from skcf._input.target import read_target
from skcf._kernels.rows import Rows
from skcf._recommend.events import Histories, added_strengths
from skcf._recommend.ranking import RankingModel, Visit
from skcf._recommend.requests import Request, read_request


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
    if any(map(is_by_user, (items, candidates, exclude))):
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
    stand_in = unused_id(model.ratings.users)
    request = read_request(model, stand_in, candidates, exclude, exclude_seen, at)
    visit = _visit(model, codes.view(np.uint32), values, request.audience.moments)
    return request._replace(audience=request.audience._replace(visit=visit))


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


def _visit(
    model: RankingModel, codes: np.ndarray, values: np.ndarray | None, moments: np.ndarray | None
) -> Visit:
    """Each mention is one typical event, just now. Of a repeated item, the last rating counts."""
    items, from_end, counts = np.unique(codes[::-1], return_index=True, return_counts=True)
    nobody = np.empty(0, np.int32)
    if values is None:
        visitor, liked = Visitor(model.ratings, items[:0], np.empty(0), nobody), counts > 0
    else:
        visitor = Visitor(model.ratings, items, values[::-1][from_end], nobody)
        threshold = model.interest.threshold
        liked = visitor.values > model.cut if threshold is None else visitor.values >= threshold
    events = times = None
    if moments is not None:
        strengths = added_strengths(codes, np.ones(len(codes)))
        events = Rows(np.array([0, len(codes)]), codes, strengths)
        times = moments.repeat(len(codes))
    row = Rows(np.array([0, len(items)]), items, np.sqrt(counts, dtype=np.float32))
    known = model.interest.histories
    likes = None if known.liked is None else liked
    return Visit(Histories(row, likes, events, times, known.has_counts), visitor)
