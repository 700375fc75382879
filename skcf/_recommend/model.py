"""A fitted recommender: the chance of picking each item up, any rating model, and the catalogue."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from skcf._base.model import Model
from skcf._compose.members import Member
from skcf._data.queries import Answers, Detail, Queries
from skcf._input.ids import Ids
from skcf._input.layout import Layout
from skcf._input.names import ITEM, USER
from skcf._kernels.scoring import Cases
from skcf._recommend.cold_start import Affinity, NewItems
from skcf._recommend.interest import Interest, is_liked
from skcf._recommend.rules import RuleReader
from skcf._utils.checks import check_option, require
from skcf._utils.parallel import Workers

RANKINGS = ("interest", "rating")
_TRUST_SLOPE = 1.5  # On five stars, a best rating of 3 is trusted in full, and 1 not at all.


class RankingModel(Model):
    layout: Layout  # names the columns in a table of filters
    interest: Interest
    member: Member | None  # the rating model; None without ratings
    rank_by: str
    affinity: Affinity | None = None  # for ids with no events; None without features

    def __post_init__(self) -> None:
        check_option("rank_by", self.rank_by, RANKINGS)
        require(self.interest.events.ratings.shape == self.ratings.shape, "events of these ids")
        if self.member is not None:
            self.member.check(self.ratings)
        if self.affinity is not None:
            require(len(self.affinity.vectors) == len(self.ratings.items), "vectors of these items")

    def prepared(self) -> Self:
        self.interest.prepared()
        return super().prepared()

    @cached_property
    def cut(self) -> float:
        """Halfway between the lowest liked rating and the next one down."""
        ratings, values = self.ratings, self.ratings.values
        liked = is_liked(values, self.interest.threshold, ratings)
        lowest_liked = values.min(where=liked, initial=ratings.high)
        return lowest_liked / 2 + values.max(where=~liked, initial=ratings.low) / 2

    @cached_property
    def new_items(self) -> NewItems:
        """The items that have features but no events."""
        return NewItems.of(self.affinity, self.ratings.items, self.features[ITEM])

    @cached_property
    def catalogue(self) -> np.ndarray:
        """The raw id of each item that has events or features, by code."""
        rated, new = self.ratings.items, self.new_items.ids
        return np.concatenate([rated, new]) if len(new) else rated

    @cached_property
    def rule_reader(self) -> RuleReader:
        return RuleReader(self.catalogue, self.interest.log.item_counts)

    def is_stranger(self, users: Ids) -> np.ndarray:
        """Whether it has neither events nor features of each of these users."""
        is_new = users.codes_in(self.ratings.users) < 0
        features = self.features[USER]
        return is_new if features is None else is_new & (users.codes_in(features.ids) < 0)

    def item_codes(self, items: Ids) -> np.ndarray:
        """The items' places in the catalogue, or −1."""
        codes = items.codes_in(self.ratings.items)
        return with_further_codes(codes, items, self.new_items.ids, len(self.ratings.items))

    def known_item_codes(self, items: Ids) -> np.ndarray:
        """The items' places in the catalogue. An item outside it is an error."""
        codes = self.item_codes(items)
        if codes.min(initial=0) < 0:
            item = items.raw[codes < 0][:1].tolist()[0]
            raise ValueError(
                f"The item {item!r} has no events or features in this model. Ask about `items_`."
            )
        return codes

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        """The rating model's answer. Where it gives no spread, the user's own stands in."""
        assert self.member is not None
        answers = self.member.answer(queries, workers, detail)
        if detail == "mean" or answers.spread is not None:
            return answers
        spread = self.ratings.user_deviations[queries.users] * self.ratings.stars.unit
        return answers._replace(spread=spread)

    def are_liked(self, values: np.ndarray) -> np.ndarray:
        """Whether each of someone's ratings counts as a like."""
        if self.ratings.are_all_equal:
            return np.ones(len(values), bool)
        threshold = self.interest.threshold
        return values > self.cut if threshold is None else values >= threshold

    def trust(self, best_ratings: Any) -> Any:
        """How far the history of someone with this best rating is heeded, from 0 to 1.

        Who has disliked everything so far wants no more of it, and is treated as a newcomer.
        """
        low = self.ratings.low
        if self.cut <= low or self.ratings.are_all_equal:
            return np.ones_like(best_ratings)
        return np.minimum(_TRUST_SLOPE * (best_ratings - low) / (self.cut - low), 1)

    @cached_property
    def _trusts(self) -> np.ndarray:
        """The `trust` in each user's history, from their highest rating."""
        return self.trust(np.maximum.reduceat(self.ratings.values, self.ratings.starts[:-1]))

    def cases(self, users: np.ndarray, moments: np.ndarray) -> Cases:
        """What each user's list starts from: their range of the log's events, empty for code −1."""
        starts = self.interest.log.starts
        firsts, stops = starts[np.maximum(users, 0)], starts[users + 1]
        return Cases(users, firsts, stops, moments, self._trusts[users])


def with_further_codes(
    codes: np.ndarray, items: Ids, further: np.ndarray, first: int
) -> np.ndarray:
    """The `codes` of some items, where those among the `further` ids count on from `first`."""
    if len(further) == 0:
        return codes
    places = items.codes_in(further)
    return np.where(places < 0, codes, first + places)
