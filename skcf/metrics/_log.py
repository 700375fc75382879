"""A log of events, to train or to test on, and each user's history in it."""

from typing import Any, Literal, NamedTuple

import numpy as np

from skcf._data.sparse import entries_between, grouped, kept, lengths, previous_entries
from skcf._input.columns import Column, find_column
from skcf._input.ids import Ids, take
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

    def select(self, rows: np.ndarray) -> "Log":
        times = None if self.times is None else self.times[rows]
        counts = None if self.counts is None else self.counts[rows]
        users, items = self.users.select(rows), self.items.select(rows)
        return self._replace(users=users, items=items, times=times, counts=counts)


class Training(NamedTuple):
    """What was known before the test."""

    log: Log
    layout: Layout
    catalogue: np.ndarray  # raw item ids, also of any that have only features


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
    if table.width == layout.width and table.names in (None, layout.names):
        users, items = layout.ids(table)
    elif table.names is None and (layout.user, layout.item) != (0, 1):
        raise ValueError(f"Name the columns, or give the same {layout.width} as in train.")
    else:
        users, items = layout.ids_by_name(table)
    return Log(users, items, layout.seconds(table, held))


def mean_of(ratings: np.ndarray) -> float | None:
    """Their mean, or None if they are all equal, as they then tell no like from a dislike."""
    return None if np.ptp(ratings) == 0 else float(ratings.mean())


def mean_rating_in(train: Any) -> float | None:
    """`mean_of` the table's column with a usual name for ratings, or None if it has none."""
    table = Table(train)
    column = find_column(table.labels, "rating")
    return None if column is None else mean_of(read_target(table.column(column), table.n_rows))


class Timeline(NamedTuple):
    """A log's events, oldest first, and which of them are each user's."""

    items: np.ndarray
    times: np.ndarray | None
    counts: np.ndarray  # how many events each counts for: 0 for a copy of another
    is_first: np.ndarray  # whether it is the user's first with that item
    by_user: Rows  # the same items and counts, in a row for each user
    positions: np.ndarray  # of each entry of `by_user` among the events

    @classmethod
    def of(cls, log: Log, vocabulary: np.ndarray) -> "Timeline":
        """With item codes in `vocabulary`. Rows with the same user, item and time count once."""
        times = log.times
        oldest_first: slice | np.ndarray = slice(None)
        if times is not None and (times[:-1] > times[1:]).any():
            oldest_first = np.argsort(times)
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
        return cls(items, times, counts, is_first, by_user, positions=events)

    def events_of(self, users: np.ndarray, until: np.ndarray | None = None) -> Rows:
        """These users' rows, with an entry for each event up to their moment. User −1 has none."""
        firsts = self.by_user.starts[np.maximum(users, 0)]
        starts, entries = entries_between(firsts, self.by_user.starts[users + 1])
        events = Rows(starts, self.by_user.columns[entries], self.by_user.values[entries])
        if until is None or self.times is None:
            return events
        return kept(events, self.times[self.positions[entries]] <= until.repeat(lengths(events)))

    def last_times(self, users: np.ndarray) -> np.ndarray:
        """The time of each user's last event, or NaN for user −1."""
        assert self.times is not None
        last_events = self.positions[self.by_user.starts[1:] - 1]
        return take(self.times[last_events], users, unknown=np.nan)
