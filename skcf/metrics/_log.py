"""A log of events, to train or to test on, and each user's history in it."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from skcf._data.sparse import (
    grouped,
    previous_entries,
    row_entries_or_none,
)
from skcf._input.columns import Column, find_column
from skcf._input.ids import Ids, refuse_guests
from skcf._input.layout import Layout, usual_time_column
from skcf._input.table import Table
from skcf._input.target import read_target
from skcf._kernels.rows import Rows


class Log(NamedTuple):
    """Events in any order."""

    users: Ids
    items: Ids
    times: np.ndarray | None  # in seconds
    counts: np.ndarray | None = None  # how many events each row stands for; None for one
    mean_rating: float | None = None  # None if there are no ratings, or all are equal

    def select(self, rows: np.ndarray) -> "Log":
        times = None if self.times is None else self.times[rows]
        counts = None if self.counts is None else self.counts[rows]
        users, items = self.users.select(rows), self.items.select(rows)
        return self._replace(users=users, items=items, times=times, counts=counts)


def find_layout(
    train: Table,
    user_col: Column | None,
    item_col: Column | None,
    time_col: Column | Literal[False] | None,
) -> Layout:
    """Where the ids and times are, by the rules of `Recommender.fit`."""
    if time_col is None:
        time_col = usual_time_column(train, (), user_col, item_col)
    return Layout.find(train, user_col, item_col, None if time_col is False else time_col)


def read_log(X: Any, layout: Layout, held: np.ndarray | None = None) -> Log:
    """The events of a table that is laid out like the training table, whose times are `held`."""
    table = Table(X)
    is_alike = (table.names, table.width) == (layout.names, layout.width)
    users, items = layout.ids(table) if is_alike else layout.ids_by_name(table)
    return Log(users, items, layout.seconds(table, held))


def read_training_log(train: Any, read: Callable[[Any], Log], with_ratings: bool) -> Log:
    """The events that `read` finds in `train` and, if asked for, the mean of any ratings."""
    log, table = read(train), Table(train)
    refuse_guests(log.users)
    column = find_column(table.labels, "rating") if with_ratings else None
    if column is None:
        return log
    ratings = read_target(table.column(column), table.n_rows)
    return log._replace(mean_rating=None if np.ptp(ratings) == 0 else float(ratings.mean()))


class Histories(NamedTuple):
    """A log's events, oldest first, and which of them are each user's."""

    items: np.ndarray
    times: np.ndarray | None
    counts: np.ndarray  # how many events each counts for: 0 for a copy of another
    is_first: np.ndarray  # whether it is the user's first with that item
    by_user: Rows  # the same items and counts, in a row for each user
    last_events: np.ndarray  # the number of each user's

    @classmethod
    def of(cls, log: Log, vocabulary: np.ndarray) -> "Histories":
        """With item codes in `vocabulary`. Rows with the same user, item and time count once."""
        times = log.times
        is_in_order = times is None or (times[:-1] <= times[1:]).all()
        oldest_first = slice(None) if times is None or is_in_order else np.argsort(times)
        items = log.items.codes_in(vocabulary).view(np.uint32)[oldest_first]
        counts = np.ones(len(items), np.float32)
        if log.counts is not None:
            counts[:] = log.counts[oldest_first]

        starts, events = grouped(Ids(log.users.vocabulary, log.users.codes[oldest_first], "user"))
        users_items = items[events]
        previous = previous_entries(starts, users_items)
        entries = np.flatnonzero(previous >= 0)
        repeats, originals = events[entries], events[previous[entries]]
        is_first = np.ones(len(items), bool)
        is_first[repeats] = False
        if times is not None:
            times = times[oldest_first]
            counts[repeats[times[repeats] == times[originals]]] = 0
        by_user = Rows(starts, users_items, counts[events])
        return cls(items, times, counts, is_first, by_user, last_events=events[starts[1:] - 1])

    def events_of(self, users: np.ndarray) -> Rows:
        """These users' rows, with an entry for each event. User −1 has none."""
        starts, entries = row_entries_or_none(self.by_user.starts, users)
        return Rows(starts, self.by_user.columns[entries], self.by_user.values[entries])
