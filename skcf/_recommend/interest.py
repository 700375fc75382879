"""How likely a user is to pick each item up: signals, put together by a learnt ranker."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import log_expit

from skcf._data.choice import Choice
from skcf._data.products import as_rows, largest_in, positive_rows, side_by_side
from skcf._data.ratings import Ratings
from skcf._data.staleness import changed_share
from skcf._input.ids import look_up
from skcf._recommend.events import Events, Histories
from skcf._recommend.ranker import Ranker
from skcf._recommend.signals import SHORTLIST, Profiles, Signals
from skcf._recommend.tables import Matrix, Tables
from skcf._recommend.training import learn_rankers
from skcf._recommend.trends import Trends
from skcf._utils.checks import require
from skcf._utils.parallel import Workers
from skcf._utils.records import Record

# The share of events added or removed after which each is learnt again.
_STALE_TABLES = 0.05
_STALE_RANKER = 0.25
_SMALL = 2000  # So few events are quick to learn from at every update.


def is_liked(values: np.ndarray, threshold: float | None, training: Ratings) -> np.ndarray:
    if threshold is not None:
        return values >= threshold
    return values >= training.low if training.are_all_equal else values > training.values.mean()


class Interest(Record):
    events: Events
    threshold: float | None
    tables: Tables
    ranker: Ranker
    repeat_ranker: Ranker | None  # for lists that may hold what the user already has
    n_behind_tables: int  # the events that the tables were learnt from
    n_behind_ranker: int
    n_changed_since_tables: int = 0  # the events added or removed since then
    n_changed_since_ranker: int = 0

    def __post_init__(self) -> None:
        require(self.tables.n_items == self.events.n_items, "tables of these items")

    @classmethod
    def learn(cls, events: Events, threshold: float | None, workers: Workers) -> "Interest":
        liked = _liked(events.ratings, threshold)
        with workers.threads() as run:
            rankers = learn_rankers(events, liked, run)
            histories = events.histories(liked)
            tables = Tables.learn(histories, Matrix(histories.items, events.n_items), run)
        return cls(events, threshold, tables, *rankers, len(events), len(events))

    def updated(
        self, events: Events, n_changed: int, changed_items: np.ndarray, workers: Workers
    ) -> "Interest":
        """For these events, of which `n_changed` have just been added or removed.

        Histories, trends and similar users are always up to date. The rest lags a little.
        """
        since_ranker = self.n_changed_since_ranker + n_changed
        share = changed_share(since_ranker, self.n_behind_ranker, len(events))
        if self.n_behind_ranker < _SMALL or share > _STALE_RANKER:
            return Interest.learn(events, self.threshold, workers)
        n_behind, since_tables = self.n_behind_tables, self.n_changed_since_tables + n_changed
        is_stale = changed_share(since_tables, n_behind, len(events)) > _STALE_TABLES
        histories = events.histories(None)
        codes = look_up(events.ratings.items, self.events.ratings.items)
        head = self.tables.common_items[: len(self.tables.head_weights)]
        matrix = Matrix(histories.items, events.n_items)
        with workers.threads() as run:
            if is_stale or _is_outdated(codes[head], events.ratings.item_counts):
                tables, n_behind, since_tables = (
                    Tables.learn(histories, matrix, run),
                    len(events),
                    0,
                )
            else:
                tables = self.tables.updated(codes, changed_items, histories, matrix, run)
        return replace(
            self,
            events=events,
            tables=tables,
            n_behind_tables=n_behind,
            n_changed_since_tables=since_tables,
            n_changed_since_ranker=since_ranker,
        )

    @cached_property
    def histories(self) -> Histories:
        return self.events.histories(_liked(self.events.ratings, self.threshold))

    @cached_property
    def signals(self) -> Signals:
        matrix = Matrix(self.histories.items, self.events.n_items)
        trends = Trends.of(self.histories, self.events.n_items)
        return Signals(self.histories, matrix, self.tables, trends)

    def profiles(self, users: np.ndarray, moments: np.ndarray | None, choice: Choice) -> Profiles:
        return self.signals.profiles(self.histories.of(users), users, moments, choice.exclude_seen)

    def signal_names(self) -> tuple[str, ...]:
        """Those that this data gives rise to."""
        profiles = self.profiles(np.array([-1]), np.zeros(1), Choice())
        return tuple(self.signals.of(profiles, *self.signals.shortlist(profiles, 1, profiles.seen)))

    def ranked(
        self, profiles: Profiles, choice: Choice, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """At least `size` items for each user, if there are any, and their interest; then 0.

        The interest in an item does not depend on which others are allowed.
        """
        signals = self.signals
        items, is_shortlisted = signals.shortlist(profiles, SHORTLIST, profiles.seen)
        is_listed, width = is_shortlisted, items.shape[1]
        if choice.is_filtered or size > width:
            items, is_listed = self._chosen(profiles, items, is_shortlisted, choice, size)
        values = signals.of(profiles, items, is_shortlisted)
        ranker = self.ranker if choice.exclude_seen else self.repeat_ranker or self.ranker
        scores = ranker.scores(values, profiles.contexts).astype(np.float64)
        scores -= _best(scores, is_shortlisted)
        odds = np.exp(np.where(is_shortlisted, scores[:, :width], -np.inf))
        scores -= np.log(odds.sum(axis=1, keepdims=True).clip(1))
        if items.shape[1] > width:
            # The ranker has only seen shortlists, so the fixed mix orders what lies beyond them.
            fixed = Ranker.fixed(tuple(values)).scores(values, profiles.contexts)
            beyond = fixed[:, width:] - _best(fixed, is_shortlisted)
            scores[:, width:] = log_expit(beyond) - _best(-scores, is_shortlisted)
        interest = np.exp(np.where(is_listed, scores.clip(-300, 0), -np.inf))
        order = np.argsort(-interest, axis=1, kind="stable")
        return np.take_along_axis(items, order, 1), np.take_along_axis(interest, order, 1)

    def _chosen(
        self,
        profiles: Profiles,
        items: np.ndarray,
        is_listed: np.ndarray,
        choice: Choice,
        size: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The shortlists with further items after them, and which of all these may be listed."""
        skipped = [profiles.seen, positive_rows(items, is_listed)]
        if choice.excluded is not None:
            skipped.append(choice.excluded)
        is_listed = is_listed & choice.allows(as_rows(items)).reshape(items.shape)
        if choice.candidates is None:
            more = self.signals.shortlist(profiles, size, side_by_side(skipped), choice.allowed)
        else:
            arguments = self.events.n_items, size, side_by_side(skipped), choice.allowed
            others, sums = largest_in(choice.candidates, *arguments)
            more = others, (sums > 0) & self.signals.have_appeared(others, profiles)
        return np.hstack([items, more[0]]), np.hstack([is_listed, more[1]])


def _is_outdated(head: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the head items are gone, or another has become more popular than most of them."""
    head = head[head >= 0]
    return len(head) == 0 or np.delete(counts, head).max(initial=0) > np.median(counts[head])


def _best(scores: np.ndarray, is_shortlisted: np.ndarray) -> np.ndarray:
    """The highest score on each shortlist, or 0 on an empty one."""
    own = np.where(is_shortlisted, scores[:, : is_shortlisted.shape[1]], -np.inf)
    return np.where(is_shortlisted[:, :1], own.max(axis=1, keepdims=True), 0)


def _liked(ratings: Ratings, threshold: float | None) -> np.ndarray | None:
    return None if ratings.are_all_equal else is_liked(ratings.values, threshold, ratings)
