"""Splitters."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score

from skcf import BaselineCF
from skcf.model_selection import LastNSplit, PerUserKFold, TimeSplit

HISTORY = pd.DataFrame(
    {
        "item": list("abcdabc"),
        "user": [1, 1, 1, 1, 2, 2, 3],
        "date": pd.to_datetime([f"2020-01-0{day}" for day in (4, 1, 3, 3, 2, 5, 6)]),
    }
)


@pytest.fixture(params=["one block", "many blocks"])
def any_blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr("skcf._utils.parallel._BLOCK", 40)


@pytest.mark.parametrize("n_splits", [2, 5, 300])
def test_per_user_folds_are_even_and_keep_repeats_together(n_splits, ratings, any_blocks):
    X, n = pd.concat([ratings[0]] * 2), len(ratings[0])
    folds = np.full(len(X), -1)
    for fold, (train, test) in enumerate(PerUserKFold(n_splits, random_state=0).split(X)):
        assert_array_equal(np.sort([*train, *test]), np.arange(len(X)))
        assert (folds[test] == -1).all()
        folds[test] = fold
    assert_array_equal(folds[:n], folds[n:])
    assert np.ptp(np.bincount(folds[:n])) <= 1
    assert np.ptp(pd.crosstab(ratings[0]["user"], folds[:n]).to_numpy(), axis=1).max() <= 1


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
        (TimeSplit(cutoff="2021-01-01"), HISTORY, "no test rows"),
        (TimeSplit(), HISTORY.assign(date=5), "too few distinct times"),
        (TimeSplit(n_splits=6), HISTORY, "too few distinct times"),
        (PerUserKFold(8), HISTORY, "7 distinct pairs"),
    ],
)
def test_an_impossible_split_says_why(splitter, X, message):
    with pytest.raises(ValueError, match=message):
        list(splitter.split(X))


def random_events(seed):
    """Distinct events, with many tied times and repeated pairs."""
    random = np.random.default_rng(seed)
    columns = {"user": random.geometric(0.1, 400), "item": random.integers(6, size=400)}
    times = random.integers([20, 10**6][seed % 2], size=400)
    return pd.DataFrame(columns).assign(time=times).drop_duplicates(ignore_index=True)


def with_copies(events, seed):
    return pd.concat([events, events.sample(frac=1, replace=True, random_state=seed)])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "splitter",
    [PerUserKFold(3, random_state=0), LastNSplit(2), TimeSplit(), TimeSplit(n_splits=3)],
    ids=repr,
)
def test_copies_of_a_row_are_never_on_both_sides(splitter, seed, any_blocks):
    X = with_copies(random_events(seed), seed).sample(frac=1, random_state=seed)
    splits = list(splitter.split(X))
    assert len(splits) == splitter.get_n_splits()
    for train, test in splits:
        assert min(len(train), len(test)) > 0
        assert set(X.index[train]).isdisjoint(X.index[test])


@pytest.mark.parametrize("seed", range(6))
def test_the_last_n_are_each_user_s_latest_distinct_events(seed, any_blocks):
    events, n = random_events(seed), 1 + seed // 2
    histories = [rows for _, rows in events.sort_values("time", kind="stable").groupby("user")]
    expected = {event for rows in histories if len(rows) > n for event in rows.index[-n:]}
    for X in events, with_copies(events, seed):
        ((train, test),) = LastNSplit(n).split(X)
        assert_array_equal(test, np.flatnonzero(X.index.isin(expected)))
        assert_array_equal(train, np.flatnonzero(~X.index.isin(expected)))


def test_a_repeat_purchase_is_a_new_event_but_a_copy_is_not():
    orders = [(1, "tea", 10), (1, "tea", 20), (1, "tea", 20), (2, "tea", 10), (2, "tea", 10)]
    ((train, test),) = LastNSplit(time_col=2).split(orders)
    assert (train.tolist(), test.tolist()) == ([0, 3, 4], [1, 2])


@pytest.mark.parametrize(
    ("splitter", "bounds"),
    [
        (TimeSplit(), [96, 120]),
        (TimeSplit(0.2), [96, 120]),
        (TimeSplit(0.1, n_splits=4), [72, 84, 96, 108, 120]),
        (TimeSplit(n_splits=2), [72, 96, 120]),
        (TimeSplit(n_splits=5), [20, 40, 60, 80, 100, 120]),
        (TimeSplit(n_splits=3, cutoff=89.5), [90, 100, 110, 120]),
    ],
    ids=repr,
)
def test_each_cut_off_is_tested_on_the_period_after_it(splitter, bounds):
    times = np.random.default_rng(0).permutation(120)
    splits = splitter.split(pd.DataFrame({"time": times}))
    found = [(sorted(times[train]), sorted(times[test])) for train, test in splits]
    assert found == [([*range(start)], [*range(start, end)]) for start, end in pairwise(bounds)]


def test_the_earliest_rows_are_kept_for_training():
    ((train, test),) = TimeSplit(0.5).split(pd.DataFrame({"time": [1, 1, 2, 1]}))
    assert (train.tolist(), test.tolist()) == ([0, 1, 3], [2])


def test_periods_that_take_every_row_are_refused():
    with pytest.raises(ValueError, match="below 1/5"):
        TimeSplit(0.2, n_splits=5)


def test_successive_cut_offs_give_a_score_each(ratings):
    X, y = ratings
    X = X.assign(time=np.random.default_rng(0).permutation(len(X)))
    scores = cross_val_score(BaselineCF(), X, y, cv=TimeSplit(0.1, n_splits=4))
    is_past = X["time"] < 0.6 * len(X)
    is_next = ~is_past & (X["time"] < 0.7 * len(X))
    assert len(scores) == 4
    assert scores[0] == BaselineCF().fit(X[is_past], y[is_past]).score(X[is_next], y[is_next])
