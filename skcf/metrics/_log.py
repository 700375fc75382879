"""A log of events, to train or to test on, and each user's history in it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skcf._data.sparse import entries_between, grouped, kept, lengths, previous_entries
from skcf._input.ids import Ids, take
from skcf._input.layout import Layout
from skcf._input.table import Table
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
        return Log(self.users.select(rows), self.items.select(rows), times, counts)


class Training(NamedTuple):
    """What was known before the test."""

    log: Log
    layout: Layout
    catalogue: np.ndarray  # raw item ids, also of any that have only features


def read_log(X: Any, layout: Layout, held: np.ndarray | None = None) -> Log:
    """The events in a table laid out like the training one. `held` are the training times."""
    table = Table(X)
    if table.width == layout.width and table.names in (None, layout.names):
        users, items = layout.ids(table)
    elif table.names is None and (layout.user, layout.item) != (0, 1):
        raise ValueError(f"Name the columns, or give the same {layout.width} as in train.")
    else:
        users, items = layout.ids_by_name(table)
    return Log(users, items, layout.seconds(table, held))


def mean_of(ratings: np.ndarray) -> float | None:
    """The mean rating, or None if all are equal, as they then tell no like from a dislike."""
    return None if np.ptp(ratings) == 0 else float(ratings.mean())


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
        oldest_first: slice | np.ndarray = slice(None)
        if log.times is not None and (log.times[:-1] > log.times[1:]).any():
            oldest_first = np.argsort(log.times)
        users = replace(log.users, codes=log.users.codes[oldest_first])
        items = log.items.codes_in(vocabulary).view(np.uint32)[oldest_first]
        times = None if log.times is None else log.times[oldest_first]
        counts = np.ones(len(items), np.float32)
        if log.counts is not None:
            counts[:] = log.counts[oldest_first]

        starts, positions = grouped(users)
        items_by_user = items[positions]
        previous = previous_entries(starts, items_by_user)
        repeat_entries = np.flatnonzero(previous >= 0)
        repeats = positions[repeat_entries]
        is_first = np.ones(len(items), bool)
        is_first[repeats] = False
        if times is not None:
            originals = positions[previous[repeat_entries]]
            is_copy = times[repeats] == times[originals]
            counts[repeats[is_copy]] = 0
        by_user = Rows(starts, items_by_user, counts[positions])
        return cls(items, times, counts, is_first, by_user, positions)

    def events_of(self, users: np.ndarray, until: np.ndarray | None = None) -> Rows:
        """These users' rows, with an entry for each event up to their time in `until`."""
        # An unknown user's code is −1, which gives the empty range from `starts[0]` to itself.
        firsts = self.by_user.starts[np.maximum(users, 0)]
        starts, entries = entries_between(firsts, self.by_user.starts[users + 1])
        events = Rows(starts, self.by_user.columns[entries], self.by_user.values[entries])
        if until is None or self.times is None:
            return events
        times = self.times[self.positions[entries]]
        return kept(events, times <= until.repeat(lengths(events)))

    def last_times(self, users: np.ndarray) -> np.ndarray:
        """The time of each user's last event, or NaN for user −1."""
        assert self.times is not None
        last_events = self.positions[self.by_user.starts[1:] - 1]
        return take(self.times[last_events], users, unknown=np.nan)
