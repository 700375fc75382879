"""The arguments of `recommend`, from raw ids and times to codes."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skcf._base.cold_start import ColdStartWarning
from skcf._data.choice import Choice, Filters
from skcf._data.moments import is_last_event, just_after, not_before_the_log, read_at
from skcf._input.ids import Ids
from skcf._recommend.ranking import Audience, RankingModel
from skcf._recommend.unknown import UnknownCandidates
from skcf._utils.parallel import Workers


class Request(NamedTuple):
    audience: Audience
    choice: Choice
    unknown: UnknownCandidates | None

    def lists(self, model: RankingModel, n: int, workers: Workers) -> dict[str, np.ndarray]:
        """The columns of the table of lists."""
        lists, ids = model.top_items(self.audience, self.choice, n, workers), model.catalogue
        if self.unknown is not None:
            lists = self.unknown.appended_to(lists, model, self.audience, n, workers)
            ids = np.concatenate([ids, self.unknown.ids])
        users = {} if self.audience.visit else {"user": self.audience.ids[lists.rows]}
        columns = {"item": ids[lists.items], "rank": lists.ranks, "score": lists.scores}
        return users | columns | ({} if model.member is None else {"rating": lists.predictions})


def read_request(
    model: RankingModel, users: Any, candidates: Any, exclude: Any, exclude_seen: bool, at: Any
) -> Request:
    known = model.ratings.users
    filters = Filters.read(candidates, exclude, exclude_seen, model.layout, known)
    if users is not None:
        asked = Ids.of(users, "user")
        asked = Ids(asked.vocabulary, pd.unique(asked.codes), "user")
    elif filters.candidates is not None and filters.candidates.users is not None:
        asked = Ids.each(filters.candidates.users.vocabulary, "user")
    else:
        asked = Ids.each(known, "user")
    codes = asked.codes_in(known)
    audience = Audience(asked.raw, codes, _read_moments(model, asked, codes, at))
    return make_request(model, asked, audience, filters)


def make_request(model: RankingModel, asked: Ids, audience: Audience, filters: Filters) -> Request:
    """The request of an `audience`, whose raw ids are those `asked` about."""
    choice = filters.choice(asked, model.item_codes, len(model.catalogue))
    if filters.candidates is None:
        return Request(audience, choice, None)
    offered = Ids.each(filters.candidates.items.vocabulary, "item")
    is_known = model.item_codes(offered) >= 0
    if is_known.all():
        return Request(audience, choice, None)
    if not is_known.any():
        example = model.ratings.items[:1].tolist()[0]
        message = f"None of the candidates is among the model's items, such as {example!r}."
        warnings.warn(message, ColdStartWarning, stacklevel=4)
    unknown = offered.vocabulary[~is_known]
    among_unknown = filters.choice(asked, lambda items: items.codes_in(unknown), len(unknown))
    return Request(audience, choice, UnknownCandidates(unknown, among_unknown))


def _read_moments(model: RankingModel, asked: Ids, codes: np.ndarray, at: Any) -> np.ndarray | None:
    """The moment of each user's list. `codes` are those of the users who are `asked` about."""
    trends, histories = model.interest.signals.trends, model.interest.histories
    if trends is None or histories.events is None or histories.times is None:
        if at is not None:
            raise ValueError(
                "at= needs a model that was fitted with times. Add a time column to X, and set "
                "time_col if it has no usual name."
            )
        return None
    if is_last_event(at):
        last_events = histories.events.starts[codes + 1] - 1
        moments = np.where(codes >= 0, histories.times[last_events], np.nan)
        moments = not_before_the_log(moments, trends.times[0])
    else:  # A time that the caller names includes the events at it, as the default does.
        moments = just_after(read_at(at, asked, near=trends.now))
    return np.where(np.isnan(moments), trends.now, moments)
