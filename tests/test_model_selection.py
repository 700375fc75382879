"""Splitters, the ranking scorer and made-up ratings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV

from skcf import BaselineCF, Recommender
from skcf.datasets import make_ratings
from skcf.metrics import ranking_scorer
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


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("precision", 2 / 3),
        ("recall", 2 / 4),
        ("map", (1 / 1 + 2 / 3) / 3),
        ("ndcg", (1 + 1 / 2) / (1 + 1 / np.log2(3) + 1 / 2)),
    ],
)
def test_ranking_scores_by_hand(metric, expected):
    # A new user gets a, b, c. User 0 has rated everything, and gets nothing.
    pairs = [(user, item) for user in range(4) for item in "abcd"[: 4 - user]]
    model = Recommender(DummyRegressor()).fit(pairs, [2, 4] * 5)
    test = {(9, "a"): 4, (9, "b"): 3, (9, "c"): 5, (9, "d"): 4, (9, "new"): 5, (8, "a"): 1}
    score = ranking_scorer(metric, k=3)
    assert score(model, list(test), list(test.values())) == pytest.approx(expected)
    test[0, "new"] = 5
    assert score(model, list(test), list(test.values())) == pytest.approx(expected / 2)
    assert ranking_scorer("recall", 3, threshold=3)(model, [(9, "b")], [3]) == 1
    assert score(model, [(0, "new")], [5]) == 0


def test_the_scorer_explains_misuse(ratings):
    with pytest.raises(TypeError, match=r"Recommender\(estimator\)"):
        ranking_scorer()(BaselineCF().fit(*ratings), *ratings)
    with pytest.raises(ValueError, match="counts as a like"):
        ranking_scorer(threshold=6)(Recommender(BaselineCF()).fit(*ratings), *ratings)
    with pytest.raises(ValueError, match="metric"):
        ranking_scorer("auc")


@pytest.mark.parametrize("cv", [LastNSplit(3), TimeSplit()])
def test_a_search_over_lists(cv, ratings):
    X = ratings[0].assign(timestamp=np.arange(1500))
    grid = {"rank_by": ["rating", "interest"]}
    search = GridSearchCV(Recommender(BaselineCF()), grid, cv=cv, scoring=ranking_scorer(k=3))
    assert search.set_params(n_jobs=2).fit(X, ratings[1]).best_params_ == {"rank_by": "interest"}


@pytest.mark.parametrize("shape", [(500, 400, 10_000), (30, 20, 600), (7, 1, 7)])
def test_made_up_ratings_have_the_size_asked(shape):
    X, y = make_ratings(*shape, rating_range=(0.5, 5), step=0.5, random_state=0)
    assert len(X.drop_duplicates()) == len(y) == shape[2]
    assert X["user"].nunique() == shape[0]
    assert X["item"].between(0, shape[1] - 1).all()
    assert set(y) <= set(np.arange(1, 11) / 2)


def test_made_up_ratings_are_seeded_long_tailed_and_of_low_rank():
    X, y = make_ratings(2000, 1000, 40_000, random_state=0)
    assert X.equals(make_ratings(2000, 1000, 40_000, random_state=0)[0])
    for role in X:
        counts = X[role].value_counts()
        assert counts.max() > 10 * counts.median()
    X, y = make_ratings(12, 12, 144, n_factors=2, noise=0, step=None, random_state=3)
    matrix = X.assign(y=y).pivot(index="user", columns="item", values="y")
    unclipped = matrix[matrix.gt(1).all(axis=1) & matrix.lt(5).all(axis=1)]
    assert len(unclipped) > np.linalg.matrix_rank(unclipped) == 4
