"""How likely a user is to pick each item up: signals, put together by a learnt ranker."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from skcf._data.ratings import Ratings
from skcf._data.staleness import changed_share
from skcf._input.ids import look_up
from skcf._kernels.compile import read_only
from skcf._recommend.events import Events
from skcf._recommend.log import EventLog
from skcf._recommend.ranker import Ranker
from skcf._recommend.scorer import Scorer
from skcf._recommend.signals import FAMILIES, choose_signals
from skcf._recommend.tables import Tables
from skcf._recommend.training import learn_ranker_and_tables
from skcf._recommend.trends import Trends
from skcf._recommend.vectors import vectors_of_all
from skcf._utils.blas import one_blas_thread
from skcf._utils.checks import require
from skcf._utils.parallel import Workers
from skcf._utils.records import LazyProperty, Record

# The share of events added or removed after which each is learnt again. The ranker has few
# weights, which drift slowly, and learning it takes several sets of tables.
_STALE_TABLES = 0.05
_STALE_RANKER = 0.25
_SMALL = 2000  # So few events are quick to learn from at every update.


def is_liked(values: np.ndarray, threshold: float | None, training: Ratings) -> np.ndarray:
    """Whether each rating reaches the `threshold` or, with none, is above the training mean."""
    if threshold is not None:
        return values >= threshold
    return values >= training.low if training.are_all_equal else values > training.values.mean()


class Interest(Record):
    """The events, what was learnt from them, and how far that has fallen behind."""

    events: Events
    threshold: float | None  # the lowest liked rating, if it was set
    families: tuple[str, ...] | None  # of signals; None for all
    ranker: Ranker
    tables: Tables
    n_behind_tables: int  # how many events the tables were learnt from
    n_behind_ranker: int  # and the ranker
    n_changed_since_tables: int = 0  # the events added or removed since then
    n_changed_since_ranker: int = 0

    def __post_init__(self) -> None:
        require(set(self.families or ()) <= set(FAMILIES), "known families of signals")
        self.tables.check(self.ranker.signals, self.events.n_items)

    @classmethod
    def learn(
        cls,
        events: Events,
        threshold: float | None,
        families: tuple[str, ...] | None,
        workers: Workers,
    ) -> "Interest":
        log = _log_of(events, threshold)
        signals = choose_signals(families or FAMILIES, log)
        trends = Trends(signals, log)
        with one_blas_thread():  # `load` comes here too, from outside any fit.
            ranker, tables = learn_ranker_and_tables(signals, log, trends, workers)
        interest = cls(events, threshold, families, ranker, tables, len(events), len(events))
        return interest.knowing(log=log, trends=trends)  # which fills those cached properties

    def updated(
        self, events: Events, n_changed: int, changed_items: np.ndarray, workers: Workers
    ) -> "Interest":
        """For these events, of which `n_changed` have just been added or removed.

        Histories, trends and similar users are always up to date. The rest lags a little, and the
        ranker keeps its signals until it is learnt again.
        """
        since_ranker = self.n_changed_since_ranker + n_changed
        share = changed_share(since_ranker, self.n_behind_ranker, len(events))
        if self.n_behind_ranker < _SMALL or share > _STALE_RANKER:
            return Interest.learn(events, self.threshold, self.families, workers)

        n_behind = self.n_behind_tables
        since_tables = self.n_changed_since_tables + n_changed
        is_stale = changed_share(since_tables, n_behind, len(events)) > _STALE_TABLES
        log = _log_of(events, self.threshold)
        signals = self.ranker.signals
        codes = look_up(events.ratings.items, self.events.ratings.items)  # new, by old code
        with workers.threads() as run:
            if is_stale or self.tables.are_outdated(codes, log.item_counts):
                tables = Tables.learn(signals, log, run)
                n_behind = len(events)
                since_tables = 0
            else:
                tables = self.tables.updated(signals, log, codes, changed_items, run)
        interest = replace(
            self,
            events=events,
            tables=tables,
            n_behind_tables=n_behind,
            n_changed_since_tables=since_tables,
            n_changed_since_ranker=since_ranker,
        )
        return interest.knowing(log=log)

    @cached_property
    def log(self) -> EventLog:
        return _log_of(self.events, self.threshold)

    @cached_property
    def trends(self) -> Trends:
        return Trends(self.ranker.signals, self.log)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.ranker, self.tables, self.log, self.trends, self.log.span)

    @LazyProperty
    def item_vectors(self) -> np.ndarray:
        return read_only(vectors_of_all(self.log, self.tables))


def _log_of(events: Events, threshold: float | None) -> EventLog:
    ratings = events.ratings
    liked = None if ratings.are_all_equal else is_liked(ratings.values, threshold, ratings)
    return EventLog.of(events, liked)
