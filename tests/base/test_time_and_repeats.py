import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from skcf import BaselineCF, BlendedCF, Recommender


def timed_blend():
    return BlendedCF([("baseline", BaselineCF())], time_col="time", random_state=0)


@pytest.mark.parametrize("make", [timed_blend, lambda: Recommender(timed_blend())])
def test_the_latest_rating_of_a_pair_wins(make, ratings):
    latest = ratings[0].assign(time=5000 + np.arange(1500), rating=ratings[1])
    older = latest[::2].assign(time=np.arange(750), rating=6 - latest["rating"])
    expected = make().fit(latest, latest["rating"]).predict(latest)
    for table in pd.concat([latest, older]), pd.concat([latest, older, older]).sort_values("item"):
        assert_array_equal(make().fit(table, table["rating"]).predict(latest), expected)
    late_arrival = make().fit(latest, latest["rating"]).partial_fit(older, older["rating"])
    assert_array_equal(late_arrival.predict(latest), expected)


def test_of_equal_times_the_last_row_wins():
    X = pd.DataFrame({"user": 1, "item": 1, "time": [7, 9, 9, 8]})
    model = timed_blend().fit(X, [1, 2, 3, 4])
    assert model.predict(X[:1]) == 3
    assert model.partial_fit(X[1:2], [5]).predict(X[:1]) == 5


class Clock(RegressorMixin, BaseEstimator):
    """For ratings that are their own times: refuses to be asked about the past."""

    def __init__(self, times=None):
        self.times = times

    def fit(self, X, y):
        self.latest_ = y.max()
        return self

    def predict(self, X):
        return np.full(len(X), self.latest_)

    def score(self, X, y):
        assert y.min() > self.latest_
        return 0


class StrictClock(Clock):
    def predict(self, X):
        assert min(self.times[pair] for pair in map(tuple, X.to_numpy())) > self.latest_
        return super().predict(X)


@pytest.mark.parametrize("wrap", [lambda blend: blend, Recommender])
@pytest.mark.parametrize("time_col", [None, "when"])
def test_a_time_series_split_never_trains_on_the_future(wrap, time_col, ratings):
    X = ratings[0].assign(when=np.arange(1500))
    clock = StrictClock(dict(zip(map(tuple, ratings[0].to_numpy()), X["when"], strict=True)))
    X = X.sample(frac=1, random_state=0) if time_col else X
    search = GridSearchCV(Clock(), {}, cv=TimeSeriesSplit(2), error_score="raise")
    for members, cv in ([("a", clock)], TimeSeriesSplit(3)), ([("a", search)], 2):
        model = wrap(BlendedCF(members, cv=cv, time_col=time_col)).fit(X, X["when"])
        assert getattr(model, "estimator_", model).weights_["intercept"] != 0  # Folds were used.


def test_a_time_series_split_in_a_grid_gets_the_rows_in_order(ratings):
    X, y = ratings[0], np.arange(1500)
    inner = GridSearchCV(Clock(), {}, cv=2, error_score="raise")  # `Clock.score` checks the order.
    grid = {"cv": [TimeSeriesSplit(2)]}
    search = GridSearchCV(inner, grid, cv=[(y[:900], y[900:])], error_score="raise")
    assert Recommender(search).fit(X, y).estimator_.best_score_ == 0


def test_the_advice_for_unreadable_times_works_for_a_blend(ratings):
    X = ratings[0].assign(time="soon")
    with pytest.raises(ValueError, match="BlendedCF time_col=None"):
        timed_blend().fit(X, ratings[1])
    assert timed_blend().set_params(time_col=None).fit(X, ratings[1]).score(X, ratings[1]) > 0


@pytest.mark.parametrize("make", [timed_blend, lambda: Recommender(BaselineCF())])
def test_plain_pairs_suit_a_model_that_was_fitted_with_times(make, ratings):
    X, y = ratings
    model = make().fit(X.assign(time=np.arange(1500)), y)
    assert_array_equal(model.predict(X[:9].to_numpy().tolist()), model.predict(X[:9]))
