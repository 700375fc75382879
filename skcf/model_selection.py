"""Cross-validation splitters for ratings. Use them as `cv=`."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from skcf._data.columns import Column, require_time_column
from skcf._data.layout import Layout
from skcf._data.table import Table
from skcf._data.times import read_times
from skcf._utils.checks import check_count, check_number, draw_seed
from skcf._utils.docs import with_shared_docs

__all__ = ["LastNSplit", "PerUserKFold", "TimeSplit"]

Split = tuple[np.ndarray, np.ndarray]


class RatingSplitter(BaseCrossValidator):
    """A splitter that reads ids or times from X."""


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

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the training and the test rows of each fold. `y` and `groups` are ignored."""
        table = Table(X)
        users, items = Layout.find(table, self.user_col, self.item_col).ids(table)
        cells = users.codes.astype(np.int64) << 32 | items.codes
        pairs, pair_of_row = np.unique(cells, return_inverse=True)
        if len(pairs) < self.n_splits:
            raise ValueError(f"n_splits={self.n_splits} exceeds the {len(pairs)} distinct pairs.")
        random = np.random.default_rng(draw_seed(self.random_state))
        # Deal the pairs out in turn: one user after another, each in a random order.
        shuffled = np.argsort((pairs >> 32 << 32) | random.permutation(len(pairs)))
        folds = np.empty(len(pairs), np.int64)
        folds[shuffled] = np.arange(len(pairs)) % self.n_splits
        for fold in range(self.n_splits):
            yield _split_at(folds[pair_of_row] == fold)


class _SplitByTime(RatingSplitter):
    time_col: Column | None

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return 1."""
        return 1

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the training and the test rows, once. `y` and `groups` are ignored."""
        table = Table(X)
        position = require_time_column(table.labels, self.time_col)
        is_test = self._is_test(table, position, read_times(table.column(position)))
        if is_test.all() or not is_test.any():
            raise ValueError(f"{self!r} leaves no {'training' if is_test.any() else 'test'} rows.")
        yield _split_at(is_test)

    def _is_test(self, table: Table, time_col: int, times: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@with_shared_docs
class LastNSplit(_SplitByTime):
    """One split, which tests on each user's latest ratings.

    A user with no more than `n` ratings stays wholly in the training part. Of equal times, the
    later row counts as later.

    Parameters
    ----------
    n : int, default=1
        The number of test ratings for each user.
    time_col : str or int, optional
        A column of datetimes or Unix seconds. By default, the one with a usual name.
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

    def _is_test(self, table: Table, time_col: int, times: np.ndarray) -> np.ndarray:
        users = Layout.find(table, self.user_col, self.item_col, time_col).ids(table)[0].codes
        order, counts = np.lexsort((times, users)), np.bincount(users)
        n_later = np.empty(len(users), np.int64)
        n_later[order] = np.cumsum(counts)[users[order]] - 1 - np.arange(len(users))
        return (n_later < self.n) & (counts[users] > self.n)


class TimeSplit(_SplitByTime):
    """One split at one moment, which tests on everything from then on.

    Parameters
    ----------
    test_size : float, default=0.2
        About this share of the rows is tested. Rows with equal times stay together.
    cutoff : datetime, ISO date or Unix seconds, optional
        The first moment of the test period, in place of `test_size`. Times without a zone are
        taken as UTC.
    time_col : str or int, optional
        A column of datetimes or Unix seconds. By default, the one with a usual name.

    Examples
    --------
    >>> from skcf.model_selection import TimeSplit
    >>> rows = [(1, "a", 30), (1, "b", 10), (2, "a", 20)]
    >>> next(TimeSplit(cutoff=20, time_col=2).split(rows))
    (array([1]), array([0, 2]))
    """

    def __init__(
        self, test_size: float = 0.2, *, cutoff: Any = None, time_col: Column | None = None
    ) -> None:
        if not 0 < check_number("test_size", test_size) < 1:
            raise ValueError(f"test_size must be a share between 0 and 1, got {test_size!r}.")
        self.test_size = test_size
        self.cutoff = cutoff
        self.time_col = time_col

    def _is_test(self, table: Table, time_col: int, times: np.ndarray) -> np.ndarray:
        if self.cutoff is None:
            n_test = max(round(self.test_size * len(times)), 1)
            cutoff = np.partition(times, -n_test)[-n_test]
            return times >= cutoff if cutoff > times.min() else times > cutoff
        if isinstance(self.cutoff, Real):
            return times >= float(self.cutoff)
        return times >= read_times([pd.to_datetime(self.cutoff, format="ISO8601")])[0]


def _split_at(is_test: np.ndarray) -> Split:
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)
