"""A fitted recommender: from items in order of interest to each user's top ones."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from skcf._base.model import Model
from skcf._compose.members import Member
from skcf._data.choice import Choice
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.sparse import lengths
from skcf._data.visitor import Answerer, Visitor
from skcf._input.ids import Ids
from skcf._input.layout import Layout
from skcf._recommend.events import Histories
from skcf._recommend.interest import Interest, is_liked
from skcf._recommend.newcomers import Affinity, NewItems, lifts
from skcf._recommend.ranker import CONTEXTS
from skcf._recommend.signals import BATCH, SHORTLIST, Profiles
from skcf._utils.checks import check_option, require
from skcf._utils.parallel import ONE_THREAD, Workers

RANKINGS = ("interest", "rating")
_SECONDS_PER_PAIR = 6e-7
_TRUST_SLOPE = 1.5  # On five stars, a best rating of 3 is trusted in full, and 1 not at all.


class Visit(NamedTuple):
    """What someone who is not in the model has picked up, and has rated."""

    history: Histories
    visitor: Visitor


class Audience(NamedTuple):
    """Those who get a list: their raw ids, their codes, and the moments that the lists are for."""

    ids: np.ndarray
    codes: np.ndarray
    moments: np.ndarray | None
    visit: Visit | None = None  # for an audience of one unknown user

    def of(self, rows: np.ndarray) -> "Audience":
        moments = None if self.moments is None else self.moments[rows]
        return Audience(self.ids[rows], self.codes[rows], moments, self.visit)


class Lists(NamedTuple):
    """One entry for each listed item, in order of the audience's row and then of rank."""

    rows: np.ndarray
    items: np.ndarray
    ranks: np.ndarray
    scores: np.ndarray
    predictions: np.ndarray

    @classmethod
    def top(
        cls,
        rows: np.ndarray,
        items: np.ndarray,
        scores: np.ndarray,
        predictions: np.ndarray,
        n: int,
    ) -> "Lists":
        """From a row of items for each user. Ties keep their order, and −∞ is never listed."""
        best = np.argsort(-scores, kind="stable")[:, :n]
        users, ranks = np.nonzero(np.take_along_axis(scores, best, axis=1) > -np.inf)
        cells = users, best[users, ranks]
        return cls(rows[users], items[cells], ranks + 1, scores[cells], predictions[cells])

    @classmethod
    def joined(cls, parts: list["Lists"]) -> "Lists":
        if not parts:
            return cls(*np.empty((3, 0), np.int64), *np.empty((2, 0)))
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return cls(*(column[order] for column in columns))


class Batch(NamedTuple):
    rows: np.ndarray
    audience: Audience
    choice: Choice
    size: int  # of the items to consider for each user


class RankingModel(Model):
    layout: Layout  # names the columns in a table of filters
    interest: Interest
    member: Member | None  # the rating model; None without ratings
    rank_by: str
    affinity: Affinity | None = None  # with features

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
        ratings, values = self.ratings, self.ratings.values
        liked = is_liked(values, self.interest.threshold, ratings)
        lowest_liked = values.min(where=liked, initial=ratings.high)
        return lowest_liked / 2 + values.max(where=~liked, initial=ratings.low) / 2

    @cached_property
    def new_items(self) -> NewItems | None:
        if self.affinity is None:
            return None
        return NewItems.of(self.affinity, self.ratings.items, self.features[1])

    @cached_property
    def catalogue(self) -> np.ndarray:
        """The raw id of each item that can be listed, by code."""
        rated = self.ratings.items
        return rated if self.new_items is None else np.concatenate([rated, self.new_items.ids])

    def item_codes(self, items: Ids) -> np.ndarray:
        """Their places in the catalogue, or −1."""
        codes, new = items.codes_in(self.ratings.items), self.new_items
        if new is None or len(new.ids) == 0:
            return codes
        places = items.codes_in(new.ids)
        return np.where(places < 0, codes, new.first_code + places)

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        """The rating model's answer. Where it gives no spread, the user's own stands in."""
        assert self.member is not None
        answers = self.member.answer(queries, workers, detail)
        if detail == "mean" or answers.spread is not None:
            return answers
        spread = self.ratings.user_deviations[queries.users] * self.ratings.stars.unit
        return answers._replace(spread=spread)

    def histories(self, audience: Audience) -> Histories:
        return (
            audience.visit.history if audience.visit else self.interest.histories.of(audience.codes)
        )

    def profiles(self, audience: Audience, exclude_seen: bool) -> Profiles:
        histories, signals = self.histories(audience), self.interest.signals
        profiles = signals.profiles(histories, audience.codes, audience.moments, exclude_seen)
        if "liked" in profiles.views:
            likes_none = (lengths(profiles.views["liked"]) == 0) & (lengths(histories.items) > 0)
            for row in np.flatnonzero(likes_none).tolist():
                self._distrust(profiles.contexts[row], self.own_ratings(audience, row).max())
        return profiles

    def own_ratings(self, audience: Audience, row: int) -> np.ndarray:
        """Beside the items of that user's history."""
        if audience.visit is not None:
            return audience.visit.visitor.values
        ratings, user = self.ratings, audience.codes[row]
        return ratings.values[ratings.starts[user] : ratings.starts[user + 1]]

    def _distrust(self, context: np.ndarray, best_rating: float) -> None:
        """Who has disliked everything so far wants no more of it, and is treated as a newcomer."""
        low = self.ratings.low
        trust = min(_TRUST_SLOPE * (best_rating - low) / (self.cut - low), 1)
        context *= trust
        context[CONTEXTS.index("no history")] += 1 - trust

    def answerer(self, audience: Audience, profiles: Profiles | None, workers: Workers) -> Answerer:
        """The rating model's answers for these users. A visitor is solved here, once."""
        if audience.visit is None:
            return lambda queries, detail: self.answer(queries, workers, detail)
        peers = (profiles or self.profiles(audience, True)).neighbors.columns.view(np.int32)
        visitor = audience.visit.visitor._replace(peers=peers)
        assert self.member is not None
        solved = self.member.for_visitor(visitor)

        def answer(queries: Queries, detail: Detail) -> Answers:
            if (answers := solved(queries, detail)).spread is not None:
                return answers
            spread = visitor.deviation() * self.ratings.stars.unit
            return answers._replace(spread=np.full(len(answers.mean), spread))

        return answer

    def top_items(self, audience: Audience, choice: Choice, n: int, workers: Workers) -> Lists:
        n_items = len(self.catalogue)
        size = max(SHORTLIST, 3 * n) if self.rank_by == "interest" else n_items
        size = min(size, n_items if choice.allowed is None else max(choice.allowed.sum(), 1))
        sizes = np.full(len(audience.codes), size)
        if choice.candidates is not None:
            sizes = np.maximum(lengths(choice.candidates), 1)
        # A batch is as wide as its widest row, so users with many candidates go together.
        order = np.argsort(sizes, kind="stable")
        cells = np.maximum(sizes[order], SHORTLIST)

        def batches(chunk: slice) -> list[Batch]:
            numbers = np.cumsum(cells[chunk]) // (BATCH * SHORTLIST)
            parts = np.split(order[chunk], np.flatnonzero(np.diff(numbers)) + 1)
            return [Batch(r, audience.of(r), choice.of(r), int(sizes[r[-1]])) for r in parts]

        chunks = [batches(chunk) for chunk in workers.split(cells * _SECONDS_PER_PAIR)]
        request = (self, n, workers) if len(chunks) == 1 else (self.prepared(), n, ONE_THREAD)
        found = workers.map(_lists, request, chunks, "recommend")
        return Lists.joined([part for parts in found for part in parts])

    def _top_of_batch(self, batch: Batch, n: int, workers: Workers) -> Lists:
        audience = batch.audience
        profiles = self.profiles(audience, batch.choice.exclude_seen)
        items, interest = self._ranked(profiles, batch)
        n = min(n, items.shape[1])
        if self.member is None:
            scores = predictions = np.where(interest > 0, interest, -np.inf)[:, :n]
        else:
            answer = self.answerer(audience, profiles, workers)
            scores, predictions = self._rated(audience, items, interest, n, answer)
        return Lists.top(batch.rows, items, scores, predictions, n)

    def _ranked(self, profiles: Profiles, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Items in order of interest. Features add new items, and give new users tastes."""
        affinity, new, choice = self.affinity, self.new_items, batch.choice
        if affinity is None or new is None:
            return self.interest.ranked(profiles, choice, batch.size)
        items, interest = self.interest.ranked(profiles, new.left_out_of(choice), batch.size)
        tastes, is_new = affinity.of_users(batch.audience.ids, profiles.views[""], self.features[0])
        interest[is_new] *= lifts(tastes[is_new], affinity.vectors[items[is_new]])
        more = new.ranked(tastes, choice, batch.size)
        items, interest = np.hstack([items, more[0]]), np.hstack([interest, more[1]])
        order = np.argsort(-interest, axis=1, kind="stable")
        return np.take_along_axis(items, order, 1), np.take_along_axis(interest, order, 1)

    def _rated(
        self, audience: Audience, items: np.ndarray, interest: np.ndarray, n: int, answer: Answerer
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scores and predicted ratings of the items that could make the top `n`."""
        scores, predictions = np.full((2, *items.shape), -np.inf)

        def rate(wanted: np.ndarray) -> None:
            cells = np.nonzero(wanted & (interest > 0) & (scores == -np.inf))
            if len(rows := cells[0]) == 0:
                return
            asked = items[cells].view(np.int32)
            ids = Ids(audience.ids, rows, "user"), Ids(self.catalogue, asked, "item")
            codes = audience.codes[rows], np.where(asked < len(self.ratings.items), asked, -1)
            queries = Queries(self.ratings, *codes, *ids, features=self.features)
            predicted, spread, *_ = answer(queries, "spread")
            scores[cells] = predictions[cells] = predicted
            if self.rank_by == "interest" and spread is not None:
                margin = np.divide(predicted - self.cut, spread, 0 * spread, where=spread > 0)
                scores[cells] = interest[cells] * ndtr(margin)

        if self.rank_by == "interest":
            # For one user, the fixed cost of a second round outweighs a few more predictions.
            first = 2 * n + 4 * (len(items) == 1)
            rate(np.arange(items.shape[1]) < first)
            # A score is at most the interest, so most of the rest cannot make the list.
            rate(interest >= np.partition(scores[:, :first], -n)[:, [-n]])
        else:
            rate(np.ones(items.shape[1], bool))
        return scores, predictions


def _lists(request: tuple[RankingModel, int, Workers], batches: list[Batch]) -> list[Lists]:
    model, n, workers = request
    return [model._top_of_batch(batch, n, workers) for batch in batches]
