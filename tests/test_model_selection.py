"""Splitters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skcf.model_selection import LastNSplit, PerUserKFold, TimeSplit

HISTORY = pd.DataFrame(
    {
        "item": list("abcdabc"),
        "user": [1, 1, 1, 1, 2, 2, 3],
        "date": pd.to_datetime([f"2020-01-0{day}" for day in (4, 1, 3, 3, 2, 5, 6)]),
    }
)


@pytest.mark.parametrize("n_splits", [2, 5])
def test_per_user_folds_are_even_and_keep_repeats_together(n_splits, ratings):
    X = pd.concat([ratings[0]] * 2)
    folds = np.full(len(X), -1)
    for fold, (train, test) in enumerate(PerUserKFold(n_splits, random_state=0).split(X)):
        assert_array_equal(np.sort([*train, *test]), np.arange(len(X)))
        assert (folds[test] == -1).all()
        folds[test] = fold
    assert_array_equal(folds[:1500], folds[1500:])
    assert np.ptp(np.bincount(folds[:1500])) <= 1
    assert np.ptp(pd.crosstab(ratings[0]["user"], folds[:1500]).to_numpy(), axis=1).max() <= 1


def test_per_user_folds_follow_the_seed(ratings):
    a, b, c = (next(PerUserKFold(random_state=seed).split(ratings[0]))[1] for seed in (0, 0, 1))
    assert a.tolist() == b.tolist() != c.tolist()


@pytest.mark.parametrize(
    ("splitter", "test_rows"),
    [
        (LastNSplit(1), [0, 5]),
        (LastNSplit(2), [0, 3]),
        (TimeSplit(0.3), [5, 6]),
        (TimeSplit(0.6), [0, 2, 3, 5, 6]),
        (TimeSplit(cutoff="2020-01-04"), [0, 5, 6]),
        (TimeSplit(cutoff=pd.Timestamp("2020-01-04")), [0, 5, 6]),
        (TimeSplit(cutoff=1578096000), [0, 5, 6]),
    ],
)
def test_splits_by_time(splitter, test_rows):
    ((train, test),) = splitter.split(HISTORY)
    assert test.tolist() == test_rows
    assert train.tolist() == sorted(set(range(7)) - set(test_rows))


@pytest.mark.parametrize(
    ("splitter", "X", "message"),
    [
        (LastNSplit(), HISTORY[["user", "item"]], "Set time_col"),
        (LastNSplit(9), HISTORY, "no test rows"),
        (TimeSplit(cutoff=0), HISTORY, "no training rows"),
        (PerUserKFold(8), HISTORY, "7 distinct pairs"),
    ],
)
def test_an_impossible_split_says_why(splitter, X, message):
    with pytest.raises(ValueError, match=message):
        list(splitter.split(X))
