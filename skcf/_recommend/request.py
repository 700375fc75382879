"""What lists are asked for: the arguments of `recommend`, from raw ids and times to codes."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skcf._base.cold_start import SIZEABLE_BATCH, ColdStartWarning
from skcf._data.choice import Choice, Filters
from skcf._data.moments import is_last_event, just_after, not_before_the_log, read_at
from skcf._data.sparse import entries_between, pair_keys, row_codes, rows_of_keys
from skcf._data.steering import UNSTEERED, Steering
from skcf._data.visitor import Visitor
from skcf._input.ids import Ids
from skcf._kernels.rows import Rows
from skcf._kernels.scoring import Cases
from skcf._kernels.signals import Histories
from skcf._recommend.model import RankingModel, with_further_codes
from skcf._recommend.rules import NO_RULES, Rules


class Request(NamedTuple):
    """A list for each of some users. Or for one visitor, who brings their own history."""

    users: np.ndarray  # raw ids
    cases: Cases  # for each list: its range of events, and its moment
    choice: Choice  # the filters, among the catalogue, and then the `unknown_items`
    unknown_items: np.ndarray  # the raw ids of candidates that the model knows nothing about
    rules: Rules = NO_RULES  # for the same items as the `choice`
    history: Histories | None = None  # a visitor's events
    visitor: Visitor | None = None  # their ratings, if the model has any

    def of(self, rows: np.ndarray) -> "Request":
        """The request of some of the users."""
        users, cases, choice = self.users[rows], self.cases.of(rows), self.choice.of(rows)
        return self._replace(users=users, cases=cases, choice=choice)

    def events(self, model: RankingModel) -> Histories:
        """The events that the `cases` point into."""
        return model.interest.log.histories if self.history is None else self.history

    def own_items(self, model: RankingModel) -> Rows:
        """The distinct items of each user's history, in order of code."""
        starts, entries = entries_between(self.cases.firsts, self.cases.stops)
        keys = pair_keys(row_codes(starts), self.events(model).items[entries])
        return rows_of_keys(keys, len(self.users))

    def item_ids(self, model: RankingModel) -> np.ndarray:
        """The raw id of each item that can be listed, by code."""
        if len(self.unknown_items) == 0:
            return model.catalogue
        return np.concatenate([model.catalogue, self.unknown_items])


def read_request(
    model: RankingModel,
    users: Any,
    candidates: Any = None,
    exclude: Any = None,
    exclude_seen: bool = True,
    at: Any = None,
    steering: Steering = UNSTEERED,
) -> Request:
    """The request that these arguments of `Recommender.recommend` make."""
    known = model.ratings.users
    filters = Filters.read(candidates, exclude, exclude_seen, model.layout, known)
    if users is not None:
        asked = Ids.of(users, "user")
        if len(asked.vocabulary) < len(asked.codes):  # A repeated user gets one list.
            asked = Ids(asked.vocabulary, pd.unique(asked.codes), "user")
    elif filters.candidates is not None and filters.candidates.users is not None:
        asked = Ids.each(filters.candidates.users.vocabulary, "user")
    else:
        asked = Ids.each(known, "user")
    codes = asked.codes_in(known)
    if len(codes) >= SIZEABLE_BATCH and codes.max() < 0 and model.is_stranger(asked).all():
        message = f"None of these users is among the model's users, such as {known.item(0)!r}."
        warnings.warn(message, ColdStartWarning, stacklevel=3)  # the caller of `recommend`
    cases = model.cases(codes, read_moments(model, asked, codes, at))
    return make_request(model, asked, cases, filters, steering)


def make_request(
    model: RankingModel, asked: Ids, cases: Cases, filters: Filters, steering: Steering
) -> Request:
    """The request for these `cases`, whose users have the raw ids `asked`."""
    n_known = len(model.catalogue)
    unknown = model.catalogue[:0]
    if filters.candidates is not None:
        offered = filters.candidates.items.vocabulary
        unknown = offered[model.item_codes(Ids.each(offered, "item")) < 0]
        if 0 < len(unknown) == len(offered):
            example = model.ratings.items[:1].tolist()[0]
            message = f"None of the candidates is among the model's items, such as {example!r}."
            warnings.warn(message, ColdStartWarning, stacklevel=4)

    def encode(items: Ids) -> np.ndarray:
        return with_further_codes(model.item_codes(items), items, unknown, n_known)

    choice = filters.choice(asked, encode, n_known + len(unknown))
    rules = model.rule_reader.read(steering)
    if len(unknown):
        rules = rules.with_unknown(unknown)
    return Request(asked.raw, cases, choice, unknown, rules)


def read_moments(model: RankingModel, asked: Ids, codes: np.ndarray, at: Any) -> np.ndarray:
    """The moment of each user's list. `codes` are those of the users who are `asked` about."""
    log, trends = model.interest.log, model.interest.trends
    if at is None:
        return np.full(len(codes), trends.now)
    if log.times is None:
        raise ValueError(
            "at= needs a model that was fitted with times. Add a time column to X, and set "
            "time_col if it has no usual name."
        )
    if is_last_event(at):  # NaN marks a user who has no moment of their own.
        moments = np.where(codes >= 0, log.times[log.starts[codes + 1] - 1], np.nan)
        moments = not_before_the_log(moments, trends.times[0])
    else:  # A time that the caller names includes the events at it, as the default does.
        moments = just_after(read_at(at, asked, near=trends.now))
    return np.where(np.isnan(moments), trends.now, moments)
