"""Cross-validation splitters for ratings and for events, such as clicks. Use them as `cv=`."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from skcf._data.sparse import pair_keys, starts_of
from skcf._input.columns import Column, require_time_column
from skcf._input.layout import Layout, time_values, usual_time_column
from skcf._input.table import Table
from skcf._input.times import read_moment, read_times
from skcf._utils.checks import check_count, check_number, draw_seed
from skcf._utils.docs import with_shared_docs
from skcf._utils.parallel import blocks, blocks_of_rows

__all__ = ["LastNSplit", "PerUserKFold", "TimeSplit"]

Split = tuple[np.ndarray, np.ndarray]


class RatingSplitter(BaseCrossValidator):
    """A splitter that reads ids or times from X."""

    n_splits = 1

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits. The arguments are ignored."""
        return self.n_splits


@with_shared_docs
class PerUserKFold(RatingSplitter):
    """Shuffled folds that share out each user's ratings evenly.

    Plain `cv=5` does not shuffle, so on a file sorted by user it tests only on unknown users.
    Here, a user with two ratings or more is always in the training part. Repeats of a pair stay
    in one fold.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    random_state : int or RandomState, optional
        The same seed gives the same folds.
    {columns}

    Examples
    --------
    >>> from skcf.model_selection import PerUserKFold
    >>> pairs = [(1, "a"), (1, "b"), (2, "a"), (2, "b")]
    >>> [[pairs[row][0] for row in test] for _, test in PerUserKFold(2).split(pairs)]
    [[1, 2], [1, 2]]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        random_state: int | np.random.RandomState | None = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
    ) -> None:
        self.n_splits = check_count("n_splits", n_splits, least=2)
        self.random_state = random_state
        self.user_col = user_col
        self.item_col = item_col

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the training and the test rows of each fold. `y` and `groups` are ignored."""
        table = Table(X)
        users, items = Layout.find(table, self.user_col, self.item_col).ids(table)
        random = np.random.default_rng(draw_seed(self.random_state))
        folds = np.empty(table.n_rows, np.min_scalar_type(self.n_splits))
        n_pairs = 0
        for rows in _rows_of_whole_users(users.codes):
            keys = pair_keys(users.codes[rows], items.codes[rows])
            pairs, pair_of_row = np.unique(keys, return_inverse=True)
            user_of_pair = pairs >> 32  # A key has the user in its upper 32 bits.
            # Deal the pairs out in turn: one user after another, each in a random order.
            shuffled = np.argsort(pair_keys(user_of_pair, random.permutation(len(pairs))))
            fold_of_pair = np.empty(len(pairs), folds.dtype)
            fold_of_pair[shuffled] = (n_pairs + np.arange(len(pairs))) % self.n_splits
            folds[rows] = fold_of_pair[pair_of_row]
            n_pairs += len(pairs)
        if n_pairs < self.n_splits:
            raise ValueError(f"n_splits={self.n_splits} exceeds the {n_pairs} distinct pairs.")
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


@with_shared_docs
class LastNSplit(RatingSplitter):
    """One split, which tests on each user's latest ratings or events.

    Rows with the same user, item and time are copies: they count once, and stay together. The
    same pair at a later time, such as a repeat purchase, is a new event. A user with no more than
    `n` events stays wholly in the training part. Of equal times, the later row counts as later.

    A user's test rows may lie long before the end of the log. So a list that you export for this
    split should come from `recommend(at="last_event")`: a plain `recommend()` is for that end.

    Parameters
    ----------
    n : int, default=1
        The number of test events for each user.
    time_col : str or int, optional
        A column of dates or Unix times. By default, the one with a usual name, or else the only
        column of dates.
    {columns}

    Examples
    --------
    >>> from skcf.model_selection import LastNSplit
    >>> rows = [(1, "a", 30), (1, "b", 10), (2, "a", 20)]
    >>> next(LastNSplit(1, time_col=2).split(rows))
    (array([1, 2]), array([0]))
    """

    def __init__(
        self,
        n: int = 1,
        *,
        time_col: Column | None = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
    ) -> None:
        self.n = check_count("n", n)
        self.time_col = time_col
        self.user_col = user_col
        self.item_col = item_col

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the training and the test rows, once. `y` and `groups` are ignored."""
        table = Table(X)
        time_col = _time_column(table, self.time_col, self.user_col, self.item_col)
        times = read_times(time_values(table, time_col))
        users, items = Layout.find(table, self.user_col, self.item_col, time_col).ids(table)
        is_test = np.empty(table.n_rows, bool)
        for rows in _rows_of_whole_users(users.codes, cost=32):  # Small groups sort in the cache.
            rows = rows[np.lexsort((times[rows], users.codes[rows]))]
            is_test[rows] = self._is_latest(users.codes[rows], items.codes[rows], times[rows])
        if not is_test.any():
            raise ValueError(f"{self!r} leaves no test rows: no user has more than n events.")
        yield np.flatnonzero(~is_test), np.flatnonzero(is_test)

    def _is_latest(self, users: np.ndarray, items: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Which rows are in their user's last `n` events. They come sorted by user, then time."""
        is_new_user = np.append(True, users[1:] != users[:-1])
        is_new_time = np.append(True, times[1:] != times[:-1])
        # Number the events in the order of their first rows. Copies of a row share a number.
        events = np.cumsum(is_new_user | is_new_time)
        if events[-1] < len(events):  # Only rows with tied times can be copies.
            events = pd.factorize(pair_keys(events, items))[0]
        first_events = events[is_new_user]
        last_events = np.append(first_events[1:] - 1, events.max())
        n_events = last_events - first_events + 1
        last_trained = np.where(n_events > self.n, last_events - self.n, last_events)
        n_rows = np.diff(np.flatnonzero(is_new_user), append=len(events))
        return events > np.repeat(last_trained, n_rows)


class TimeSplit(RatingSplitter):
    """Splits at moments in time: each trains on all that came before, and tests on what follows.

    One split tests on everything from its cut-off on. With more, each tests on the period up to
    the next cut-off. Rows with equal times stay together.

    Parameters
    ----------
    test_size : float, optional
        About this share of the rows is in each test period, and the last period ends with the
        data. By default 0.2, or 1 / (n_splits + 1) if that is smaller.
    n_splits : int, default=1
        The number of cut-offs. `TimeSplit(0.1, n_splits=4)` cuts after 60%, 70%, 80% and 90% of
        the rows, and tests on the next tenth each time.
    cutoff : datetime, ISO date or Unix time, optional
        The first moment that is tested, in place of `test_size`. The rows from then on are shared
        evenly among the periods. Times without a zone are taken as UTC.
    time_col : str or int, optional
        A column of dates or Unix times. By default, the one with a usual name, or else the only
        column of dates.

    Examples
    --------
    >>> from skcf.model_selection import TimeSplit
    >>> rows = [(1, "a", 30), (1, "b", 10), (2, "a", 20)]
    >>> next(TimeSplit(cutoff=20, time_col=2).split(rows))
    (array([1]), array([0, 2]))
    >>> list(TimeSplit(1 / 3, n_splits=2, time_col=2).split(rows))
    [(array([1]), array([2])), (array([1, 2]), array([0]))]
    """

    def __init__(
        self,
        test_size: float | None = None,
        *,
        n_splits: int = 1,
        cutoff: Any = None,
        time_col: Column | None = None,
    ) -> None:
        self.n_splits = check_count("n_splits", n_splits)
        if test_size is not None and not 0 < check_number("test_size", test_size) < 1:
            raise ValueError(f"test_size must be a share between 0 and 1, got {test_size!r}.")
        if test_size is not None and cutoff is None and test_size * n_splits >= 1:
            raise ValueError(
                f"{n_splits} test periods of test_size={test_size} leave no rows to train on. "
                f"Keep test_size below 1/{n_splits}."
            )
        self.test_size = test_size
        self.cutoff = cutoff
        self.time_col = time_col

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the training and the test rows, earliest first. `y` and `groups` are ignored."""
        table = Table(X)
        times = read_times(time_values(table, _time_column(table, self.time_col)))
        for start, end in pairwise([*self._cutoffs(times), np.inf]):
            is_past = times < start
            yield np.flatnonzero(is_past), np.flatnonzero(~is_past & (times < end))

    def _period_size(self, times: np.ndarray) -> float:
        """The number of rows that each test period should have."""
        if self.cutoff is None:
            share = self.test_size or min(0.2, 1 / (self.n_splits + 1))
            return share * len(times)
        n_tested = np.count_nonzero(times >= read_moment(self.cutoff, near=times[0]))
        if n_tested in (0, len(times)):
            raise ValueError(f"{self!r} leaves no {'training' if n_tested else 'test'} rows.")
        return n_tested / self.n_splits

    def _cutoffs(self, times: np.ndarray) -> np.ndarray:
        """The time of the first row in each test period."""
        size = self._period_size(times)
        cutoffs = np.empty(self.n_splits)
        later = times
        for period in range(self.n_splits):  # Ever shorter partitions are quicker than one sort.
            n_later = max(round(size * (self.n_splits - period)), 1)
            later = np.partition(later, -n_later)[-n_later:]
            cutoffs[period] = later[0]  # the earliest of the `n_later` latest times
        if cutoffs[0] == times.min():  # The earliest rows are kept for training.
            cutoffs[0] = times.min(where=times > cutoffs[0], initial=np.inf)
        if not (cutoffs < np.append(cutoffs[1:], np.inf)).all():
            raise ValueError(
                f"{self!r} leaves a period with no test rows, as X has too few distinct times. "
                "Use fewer or longer periods, or finer times."
            )
        return cutoffs


def _time_column(table: Table, given: Column | None, *id_columns: Column | None) -> int:
    """The position of the column of times: the one that is `given`, or else the usual one."""
    column = usual_time_column(table, (), *id_columns) if given is None else given
    return require_time_column(table.labels, column)


def _rows_of_whole_users(users: np.ndarray, cost: int = 1) -> Iterator[np.ndarray]:
    """The row numbers, in groups that split no user's rows. A higher `cost` gives smaller groups.

    The groups are quick to sort, and no step here works on all rows at once, so Ctrl-C is prompt.
    """
    groups = blocks_of_rows(starts_of(np.bincount(users)), cost)
    # NumPy sorts small integer types by counting.
    numbers = np.arange(len(groups), dtype=np.min_scalar_type(len(groups)))
    group_of_user = np.repeat(numbers, [group.stop - group.start for group in groups])
    pieces = []  # for each slice of the table, its row numbers in each group
    for block in blocks(len(users)):
        group_of_row = group_of_user[users[block]]
        rows = block.start + np.argsort(group_of_row, kind="stable")
        ends = np.cumsum(np.bincount(group_of_row, minlength=len(groups)))
        pieces.append(np.split(rows, ends[:-1]))
    return map(np.concatenate, zip(*pieces, strict=True))
