"""`sample_weight`, on every estimator that takes it."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import has_fit_parameter

import skcf
from skcf import BaselineCF, BlendedCF, Recommender, SlopeOneCF, UVFactorization
from skcf.datasets import make_ratings
from skcf.model_selection import PerUserKFold
from tests.estimators import MAKERS, rmse

WEIGHTED = {name: MAKERS[name] for name in ("baseline", "uv", "bayes", "blend")}
WEIGHTED["recommender"] = lambda **params: Recommender(MAKERS["uv"](**params))
for_every_weighted = pytest.mark.parametrize("make", WEIGHTED.values(), ids=WEIGHTED)
WEIGHTS = np.random.default_rng(0).lognormal(size=1500)
CV = PerUserKFold(2, random_state=0)


@pytest.mark.parametrize("name", MAKERS)
def test_signatures_say_who_takes_weights(name):
    model = MAKERS[name]()
    assert has_fit_parameter(model, "sample_weight") == (name in WEIGHTED)
    requests = model.get_metadata_routing().partial_fit.requests
    assert ("sample_weight" in requests) == (name in WEIGHTED)


@for_every_weighted
@pytest.mark.parametrize("others", [np.ones(1500), WEIGHTS], ids=["ones", "varied"])
def test_zero_leaves_the_row_out(make, others, ratings, queries):
    X, y = ratings
    is_kept = ((X["user"] != 3) & (X["item"] != 5) & (X.index % 7 > 0)).to_numpy()
    spoilt = y.where(is_kept, np.resize([np.nan, 999, -1], len(y)))
    model, twin = make(), make()
    for part in X.index < 1200, X.index >= 1200:
        model.partial_fit(X[part], spoilt[part], (others * is_kept)[part])
        kept = part & is_kept
        twin.partial_fit(X[kept], y[kept], WEIGHTS[kept] if others is WEIGHTS else None)
        assert_array_equal(model.predict(queries), twin.predict(queries))
    assert 3 not in model.users_


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_zero_leaves_the_row_s_features_out(convert, ratings):
    X = ratings[0].assign(year=ratings[0]["item"] + 1950)
    is_kept = ((X["item"] != 5) & (X.index % 7 > 0)).to_numpy()
    spoilt = convert(X.assign(year=X["year"].where(is_kept, 0)))
    model = Recommender(item_features=["year"])
    expected = model.fit(X[is_kept]).recommend(n=50)
    pd.testing.assert_frame_equal(model.fit(spoilt, None, is_kept).recommend(n=50), expected)


def test_a_repeated_pair_has_the_weight_of_the_row_that_wins():
    pairs = [(1, 1), (1, 2), (2, 1), (1, 1), (1, 2)]
    model = BaselineCF().fit(pairs, [1, 2, 3, 4, 5], [9, 1, 2, 3, 0])
    assert model.intercept_ == pytest.approx(np.average([2, 3, 4], weights=[1, 2, 3]))
    model.partial_fit([(2, 1), (1, 1)], [2, 1], [4, 0])
    assert model.intercept_ == pytest.approx(np.average([2, 2, 4], weights=[1, 4, 3]))


@for_every_weighted
@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_the_unit_does_not_matter(make, unit, ratings, queries):
    def predictions(unit):
        model = make().fit(*ratings, WEIGHTS * unit).partial_fit([(0, 1)], [1], [5 * unit])
        return model.partial_fit([(1, 2), (2, 3)], [5, 1]).predict(queries)

    assert_allclose(predictions(unit), predictions(1), atol=1e-9)


@for_every_weighted
def test_low_weights_hold_back_bad_ratings(make):
    X, y = make_ratings(150, 80, 7000, random_state=0)
    random, is_train = np.random.default_rng(0), X.index >= 1500
    is_bad = random.random(len(y)) < 0.4
    spoilt = y.where(~is_bad, random.integers(1, 6, len(y)))[is_train]
    ignored, held_back, left_out = (
        rmse(
            make().fit(X[is_train], spoilt, np.where(is_bad, low, 1)[is_train]).predict(X[:1500]),
            y[:1500],
        )
        for low in (1, 1e-3, 0)
    )
    assert held_back < min(ignored - 0.05, left_out + 0.03)


@for_every_weighted
def test_a_heavier_update_pulls_harder(make, ratings):
    def pulled(weight):
        updated = pickle.loads(pickle.dumps(model)).partial_fit(pair, [1], [weight])
        # A blend may give a member a negative weight, so its own answer need not follow.
        asked = updated.named_estimators_.uv if isinstance(updated, BlendedCF) else updated
        return asked.predict(pair)[0]

    model, pair = make().fit(*ratings), [(0, 1)]
    assert pulled(0.01) > pulled(1) > pulled(4) >= pulled(1e300) >= 1


@pytest.mark.parametrize("solver", ["cg", "cholesky"])
def test_uv_minimizes_the_weighted_objective(solver, ratings):
    (X, y), alpha = ratings, 2.0
    model = UVFactorization(n_factors=3, alpha=alpha, biases=False, solver=solver, tol=0)
    model.set_params(max_iter=50, random_state=0).fit(X, y, WEIGHTS)
    weights = WEIGHTS / (WEIGHTS.sum() / np.sqrt(WEIGHTS).sum()) ** 2
    for item in range(5):
        rows = (X["item"] == item).to_numpy()
        users = model.user_factors_[X["user"][rows]]
        gram = (users.T * weights[rows]) @ users + alpha * np.eye(3)
        expected = np.linalg.solve(gram, users.T @ (weights * y)[rows])
        assert_allclose(model.item_factors_[item], expected, atol=2e-3)


def test_the_baseline_equals_a_refit(ratings, queries):
    X, y = ratings
    model = BaselineCF().fit(X[:1000], y[:1000]).partial_fit(X[1000:], y[1000:], WEIGHTS[1000:])
    refit = BaselineCF().fit(X, y, np.where(X.index < 1000, 1, WEIGHTS))
    assert_array_equal(model.predict(queries), refit.predict(queries))


@for_every_weighted
def test_bad_weights_are_named_and_change_nothing(make, ratings, queries):
    model = make().fit(*ratings)
    before, pairs = model.predict(queries), [(0, 1), (1, 1)]
    for method in model.fit, model.partial_fit:
        for bad in -1, np.nan, np.inf, "heavy", None:
            with pytest.raises(ValueError, match="sample_weight in row 1"):
                method(pairs, [1, 2], [1, bad])
        for weights in [1], [0, 0], [[1, 2], [3, 4]], np.array([1, 2], "datetime64[s]"):
            with pytest.raises(ValueError, match="sample_weight"):
                method(pairs, [1, 2], weights)
    assert_array_equal(model.predict(queries), before)


def test_a_typo_is_named_by_its_own_row(ratings):
    X, y = ratings
    with pytest.raises(ValueError, match=r"row 700 .* is 999"):
        BaselineCF().fit(X, y.where(X.index != 700, 999), X.index >= 100)


@for_every_weighted
def test_weights_survive_saving(make, ratings, queries):
    model = make().fit(*ratings, 100 * WEIGHTS)
    skcf.save(model, file := io.BytesIO())
    copies = model, skcf.load(file), pickle.loads(pickle.dumps(model))
    first, *others = (c.partial_fit([(0, 1)], [1], [300]).predict(queries) for c in copies)
    assert_array_equal(others, [first, first])


@for_every_weighted
def test_weights_are_routed(make, ratings):
    X, y = ratings
    expected = np.empty(len(y))
    for train, test in CV.split(X):
        expected[test] = make().fit(X.loc[train], y[train], WEIGHTS[train]).predict(X.loc[test])
    with config_context(enable_metadata_routing=True):
        model = make().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        params = {"sample_weight": WEIGHTS}
        routed = cross_val_predict(make_pipeline(model), X, y, cv=CV, params=params)
        search = GridSearchCV(model, {"verbose": [0]}, cv=CV).fit(X, y, **params)
    assert_array_equal(routed, expected)
    assert_array_equal(search.predict(X), make().fit(X, y, WEIGHTS).predict(X))


class Mean(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.mean_ = np.average(y, weights=sample_weight)
        return self

    def partial_fit(self, X, y, sample_weight=None):
        return self.fit(X, y, sample_weight)

    def predict(self, X):
        return np.full(len(X), self.mean_)


@pytest.mark.parametrize("routing", [False, True])
def test_members_get_the_weights_that_they_take(routing, ratings, queries):
    takers = {
        "foreign": Mean(),
        "pipeline": make_pipeline(Mean()),
        "search": GridSearchCV(Mean(), {}, cv=2),
    }
    others = {"neighbours": SlopeOneCF(), "wrapped": make_pipeline(SlopeOneCF())}
    with config_context(enable_metadata_routing=routing):
        blend = BlendedCF([*(takers | others).items()], cv=2).fit(*ratings, WEIGHTS)
    members, mean = blend.named_estimators_, np.average(ratings[1], weights=WEIGHTS)
    for name in takers:
        assert_allclose(members[name].predict(queries), mean)
    for name in others:
        expected = SlopeOneCF().fit(*ratings).predict(queries)
        assert_array_equal(members[name].predict(queries), expected)


def test_a_foreign_model_gets_the_weights_of_an_update(ratings):
    for owner in BlendedCF([("mean", Mean())]), Recommender(Mean()):
        owner.fit(*ratings).partial_fit([(0, 1), (0, 2)], [1, 5], [3, 1])
        member = owner.estimator_ if hasattr(owner, "estimator_") else owner.named_estimators_.mean
        assert member.mean_ == 2


def test_a_blend_weighs_its_held_out_rows(ratings):
    """Its one member ignores weights, so only the blend itself can favour the high ratings."""
    X, y = ratings
    blend = BlendedCF([("pearson", skcf.PearsonCF())], random_state=0)
    plain = blend.fit(X, y).predict(X).mean()
    assert blend.fit(X, y, np.where(y > 3, 10, 1)).predict(X).mean() > plain + 0.2


def test_new_weights_count_towards_a_full_fit(ratings, queries):
    model = MAKERS["uv"]().fit(*ratings).partial_fit(*ratings, WEIGHTS)
    assert_array_equal(
        model.predict(queries), MAKERS["uv"]().fit(*ratings, WEIGHTS).predict(queries)
    )
