import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skcf import BaselineCF, BlendedCF, ColdStartWarning, SlopeOneCF, UVFactorization, load, save
from skcf.datasets import make_ratings
from skcf.model_selection import LastNSplit, PerUserKFold
from tests.estimators import quick_blend, rmse

BASELINE = [("baseline", BaselineCF())]


class Spy(RegressorMixin, BaseEstimator):
    """Predicts the item's id, and notes what it is shown."""

    sizes = []  # noqa: RUF012

    def fit(self, X, y):
        self.seen_ = set(map(tuple, X.to_numpy()))
        self.sizes.append(len(X))
        return self

    def predict(self, X):
        assert not self.seen_ & set(map(tuple, X.to_numpy()))
        return X["item"].to_numpy(float)


def test_weights_reproduce_the_prediction(ratings, queries):
    blend, queries = (
        quick_blend(boost=False, gaussian_process=False).fit(*ratings),
        queries.query("user < 80 and item < 50"),
    )
    members, weights = blend.named_estimators_, blend.weights_
    columns = members.neighborhood.predict_components(queries).add_prefix("neighborhood__")
    columns = columns.assign(
        uv=members.uv.predict(queries), bayes=members.bayes.predict(queries), intercept=1
    )
    assert list(weights.index) == list(columns)
    assert_allclose(blend.predict(queries), (columns @ weights).clip(1, 5))


@pytest.mark.parametrize("cv", [4, KFold(4), PerUserKFold(4, random_state=0)])
def test_weights_come_from_unseen_pairs(cv, ratings):
    X = pd.concat([ratings[0]] * 2).sort_values("user")
    blend = BlendedCF([("spy", Spy()), *BASELINE], cv=cv, random_state=0).fit(X, 2 * X["item"] + 7)
    assert_allclose(blend.weights_, [2, 0, 7], atol=1e-5)


def test_large_data_costs_two_fits(ratings, monkeypatch):
    monkeypatch.setattr("skcf._blend.folds.ENOUGH_HELD_OUT", 250)
    monkeypatch.setattr(Spy, "sizes", [])
    BlendedCF([("spy", Spy())]).fit(*ratings)
    assert Spy.sizes == [1250, 1500]


def test_too_few_pairs_are_averaged(ratings, queries):
    X, y = ratings[0][:150], ratings[1][:150]
    blend = BlendedCF([*BASELINE, ("slope", SlopeOneCF())], random_state=0).fit(X, y)
    assert blend.weights_.to_dict() == {"baseline": 0.5, "slope": 0.5, "intercept": 0}
    each = [member.predict(X) for member in blend.named_estimators_.values()]
    assert_allclose(blend.predict(X), np.mean(each, axis=0))


@pytest.mark.parametrize("n_train", [1500, 8000])
def test_pure_noise_teaches_it_nothing(n_train):
    X, _ = make_ratings(200, 150, n_train + 6000, random_state=0)
    random = np.random.default_rng(0)
    X["time"], y = random.integers(0, 5000, len(X)), random.integers(1, 6, len(X))
    blend = BlendedCF(time_col="time", random_state=0).set_params(bayes__max_iter=30)
    predicted = blend.fit(X[:n_train], y[:n_train]).predict(X[n_train:])
    assert 0.999 < rmse(predicted, y[n_train:]) / y[n_train:].std() < 1.01
    assert not blend.boosted_


def test_boosting_learns_what_least_squares_cannot():
    X, _ = make_ratings(300, 100, 9000, random_state=0)
    y = np.cos(X["item"] / 100 * 2 * np.pi) + np.random.default_rng(0).normal(0, 0.1, len(X))
    plain, boosted = (
        BlendedCF([("spy", Spy())], boost=boost, random_state=0).fit(X[1000:], y[1000:])
        for boost in (False, True)
    )
    assert (plain.boosted_, boosted.boosted_) == (False, True)
    errors = [rmse(blend.predict(X[:1000]), y[:1000]) for blend in (plain, boosted)]
    assert errors[1] < errors[0] / 3


def test_default_members_can_be_tuned_and_cloned(ratings):
    blend = clone(BlendedCF().set_params(uv__alpha=3, neighborhood__n_item_neighbors=7))
    assert blend.get_params()["uv__alpha"] == 3
    assert BlendedCF().get_params()["uv__alpha"] == "auto"
    blend.set_params(bayes="drop", cv=2, random_state=0)
    search = GridSearchCV(blend, {"uv__alpha": [1, 5]}, cv=PerUserKFold(2)).fit(*ratings)
    members = search.best_estimator_.named_estimators_
    assert list(members) == ["neighborhood", "uv"]
    assert members.uv.alpha_ == pytest.approx(search.best_params_["uv__alpha"])
    assert members.neighborhood.n_item_neighbors == 7


def test_settings_reach_members_that_left_theirs_unset(ratings):
    own = {"random_state": 9, "n_jobs": 1, "rating_range": (1, 5)}
    shared = {"random_state": 4, "n_jobs": 2, "rating_range": (0, 6)}
    members = [("unset", UVFactorization()), ("own", UVFactorization(**own))]
    X = ratings[0].set_axis(["who", "what"], axis=1).assign(note=0).iloc[:, ::-1]
    blend = BlendedCF(members, user_col="who", item_col=1, **shared).fit(X, ratings[1])
    assert blend.named_estimators_.unset.get_params().items() >= shared.items()
    assert blend.named_estimators_.own.get_params().items() >= own.items()
    assert_array_equal(blend.named_estimators_.own.users_, np.arange(80))
    assert members[0][1].random_state is None


def test_any_regressor_can_be_a_member(ratings):
    ridge = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge(3))
    blend = BlendedCF([("ridge", ridge)], random_state=0).fit(*ratings)
    assert blend.weights_["ridge"] == pytest.approx(1, abs=0.2)
    assert not hasattr(blend, "partial_fit")


@pytest.mark.parametrize(
    "params",
    [
        {"estimators": []},
        {"estimators": BASELINE * 2},
        {"estimators": [("a__b", BaselineCF())]},
        {"estimators": [("a", BaselineCF)]},
        {"cv": 1},
        {"cv": PredefinedSplit([0, 1])},
        {"time_col": "user"},
    ],
)
def test_bad_settings_are_named(params, ratings):
    with pytest.raises(ValueError, match=next(iter(params))):
        BlendedCF(**params).fit(*ratings)


@pytest.fixture(scope="module")
def timed_blend(movielens):
    train, _ = movielens
    return quick_blend(time_col="timestamp", bayes__max_iter=40).fit(train, train["rating"])


def test_time_helps_to_fill_gaps(timed_blend, movielens):
    _, test = movielens
    without = rmse(timed_blend.predict(test[["userId", "movieId"]]), test["rating"])
    assert rmse(timed_blend.predict(test), test["rating"]) < without - 0.005


@pytest.mark.parametrize("shift", [10**9, -(10**9)])
def test_time_is_ignored_far_from_the_known_ratings(shift, timed_blend, movielens):
    _, test = movielens
    later = test.assign(timestamp=test["timestamp"] + shift)
    assert_array_equal(timed_blend.predict(later), timed_blend.predict(test[["userId", "movieId"]]))


def test_datetimes_are_unix_seconds(timed_blend, movielens):
    test = movielens[1][:500]
    times = pd.to_datetime(test["timestamp"], unit="s")
    zoned = times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for column in times, times.astype("datetime64[ns]"), zoned, times.astype(object):
        assert_array_equal(
            timed_blend.predict(test.assign(timestamp=column)), timed_blend.predict(test)
        )
    with pytest.raises(ValueError, match=r"time in row 0 .* missing"):
        timed_blend.predict(test.assign(timestamp=times.shift()))
    with pytest.raises(ValueError, match="day or the month"):
        timed_blend.predict(test.assign(timestamp="03/04/2020"))
    with pytest.raises(ValueError, match="need times too"):
        timed_blend.partial_fit(test[["userId", "movieId"]], test["rating"])


def test_a_splitter_can_use_the_blend_s_times(movielens):
    train, _ = movielens
    blend = BlendedCF(BASELINE, cv=LastNSplit(3), time_col="timestamp", random_state=0).fit(
        train, train["rating"]
    )
    assert blend.weights_["baseline"] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_are_calibrated(coverage, timed_blend, movielens):
    _, test = movielens
    low, high = timed_blend.predict_interval(test, coverage).T
    assert test["rating"].between(low, high).mean() == pytest.approx(coverage, abs=0.04)
    assert (low <= timed_blend.predict(test)).all()
    assert high.max() <= 5
    with pytest.raises(ValueError, match="coverage"):
        timed_blend.predict_interval(test, 100 * coverage)


@pytest.mark.parametrize("blend", [quick_blend(), BlendedCF(BASELINE, random_state=0)])
def test_intervals_are_narrower_for_consistent_users(blend):
    X, _ = make_ratings(100, 100, 6000, random_state=0)
    is_noisy = X["user"] % 2 == 1
    y = np.random.default_rng(0).normal(0, np.where(is_noisy, 1, 0.3))
    widths = np.ptp(blend.fit(X, y).predict_interval(X), axis=1)
    assert widths[is_noisy].mean() > 1.5 * widths[~is_noisy].mean()


def test_a_stranger_is_taken_for_a_typical_user_not_a_one_time_rater():
    X, y = make_ratings(1500, 60, 9000, rating_range=(0, 10), random_state=0)
    is_single = ~X["user"].duplicated(keep=False)
    y = y.mask(is_single, 10)
    blend = BlendedCF(random_state=0).set_params(bayes__max_iter=40).fit(X, y)
    for model in blend, blend.named_estimators_.bayes:
        with pytest.warns(ColdStartWarning):
            predicted = model.predict(X.assign(user=-1))
        assert y.mean() - 0.3 < predicted.mean() < y.groupby(X["user"]).mean().mean() + 0.3


def test_any_integer_type_is_the_same_seed(ratings, queries):
    plain, numpy = (quick_blend(random_state=s).fit(*ratings) for s in (0, np.int64(0)))
    assert_array_equal(plain.predict(queries), numpy.predict(queries))


@pytest.mark.parametrize("time_col", [None, "time"])
def test_trees_survive_threads_batches_and_storage(time_col, curved_ratings, tmp_path, monkeypatch):
    X, y = curved_ratings
    blend = quick_blend(time_col=time_col).fit(X, y)
    combiner, expected = blend._state.model.combiner, blend.predict_interval(X)
    assert combiner.time_trees if time_col else combiner.trees
    save(blend, tmp_path / "blend")
    monkeypatch.setattr("skcf._utils.parallel._SHORTEST_CHUNK", 1e-5)
    monkeypatch.setattr("skcf._blend.boosting._SECONDS_PER_CELL", 1e-6)
    threaded = quick_blend(time_col=time_col, n_jobs=2).fit(X[::-1], y[::-1])
    for copy in threaded, pickle.loads(pickle.dumps(blend)), load(tmp_path / "blend"):
        assert_array_equal(copy.predict_interval(X), expected)
        assert_array_equal(copy.predict_interval(X[7:8]), expected[7:8])
