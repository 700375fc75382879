"""A member is a value: nothing that a user does to another estimator changes its owner."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostRegressor, StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import skcf
from skcf import BaselineCF, BlendedCF, Recommender, SlopeOneCF
from skcf.datasets import make_ratings
from skcf.model_selection import PerUserKFold
from tests.estimators import MAKERS, quick_blend, rmse

CV = PerUserKFold(2, random_state=0)
HANDED_OUT = {
    "blend": (quick_blend, lambda model: model.named_estimators_["bayes"]),
    "recommender": (lambda: Recommender(MAKERS["uv"]()), lambda model: model.estimator_),
    "nested": (
        lambda: Recommender(quick_blend()),
        lambda model: model.estimator_.named_estimators_["bayes"],
    ),
    "pipeline": (
        lambda: Recommender(make_pipeline(MAKERS["uv"]())),
        lambda model: model.estimator_[-1],
    ),
}
CHANGES = {
    "partial_fit": lambda member: member.partial_fit([(-1, -1), (3, 1)], [1, 1]),
    "fit": lambda member: member.fit([(3, 1), (4, 2)], [1, 5]),
    "forget": lambda member: member.forget(users=range(10)),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("owner", HANDED_OUT)
def test_changing_a_member_that_was_handed_out_leaves_its_owner(owner, change, ratings, queries):
    make, member_of = HANDED_OUT[owner]
    model = make().fit(*ratings)
    expected, member = model.predict(queries), member_of(model)
    before = member.predict(ratings[0])
    change(member)
    assert_array_equal(member_of(model).predict(ratings[0]), before)
    assert member.users_.tolist() != model.users_.tolist()
    assert_array_equal(model.predict(queries), expected)
    if owner != "pipeline":
        skcf.save(model, file := io.BytesIO())
        assert_array_equal(skcf.load(file).predict(queries), expected)


def test_parameters_of_a_member_that_was_handed_out_are_its_own(ratings):
    model = Recommender(quick_blend()).fit(*ratings)
    model.estimator_.set_params(uv__n_factors=2, boost=False)
    assert model.estimator_.get_params()["uv__n_factors"] == 50
    assert model.estimator_.boost


def test_a_frozen_model_is_held_as_it_was_at_fit(ratings, queries):
    fitted = BaselineCF().fit(*ratings)
    model = Recommender(FrozenEstimator(fitted)).fit(*ratings)
    expected = model.predict(queries)
    fitted.fit([(3, 1)], [1])
    assert_array_equal(model.predict(queries), expected)


def test_a_recommender_can_be_a_member(ratings, queries):
    blend = BlendedCF([("lists", Recommender(BaselineCF()))], cv=2).fit(*ratings)
    expected = BaselineCF().fit(*ratings).predict(queries)
    assert_array_equal(blend.named_estimators_["lists"].predict(queries), expected)


@pytest.mark.parametrize("refit", [True, lambda results: 1], ids=["best", "chosen"])
def test_the_best_of_a_search_works_on_the_owner_s_matrix(refit, ratings, queries):
    X, y = ratings
    # Pairs that were rated again, in rows that come first.
    X, y = pd.concat([X[:50], X]).assign(time=np.arange(1550)[::-1]), np.append(6 - y[:50], y)
    search = GridSearchCV(BaselineCF(), {"user_shrinkage": [1e9, 2]}, cv=CV, refit=refit)
    model, expected = Recommender(search).fit(X, y), Recommender(BaselineCF(user_shrinkage=2))
    assert_array_equal(model.predict(queries), expected.fit(X, y).predict(queries))


def test_no_member_is_fitted_again_alone(monkeypatch):
    """On very large data, members learn from fewer ratings than the blend, and get the rest."""
    monkeypatch.setattr("skcf._blend.folds.ENOUGH_HELD_OUT", 230)
    X, y = make_ratings(400, 200, 25_000, random_state=0)
    blend = quick_blend(cv=5).fit(X[:12_000], y[:12_000])
    n_factors = blend.named_estimators_.bayes.n_factors_
    blend.partial_fit(X[12_000:23_900], y[12_000:23_900])  # over twice what the members learnt
    members = blend.named_estimators_
    assert members.bayes.n_factors_ == n_factors
    test = X[23_900:], y[23_900:]
    assert rmse(blend.predict(test[0]), test[1]) < rmse(members.uv.predict(test[0]), test[1])


WRAPPERS = {
    "pipeline": make_pipeline,
    "search": lambda model: GridSearchCV(model, {}, cv=CV),
    "vote": lambda model: VotingRegressor([("only", model)]),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("dtype", [int, str])
@pytest.mark.filterwarnings("ignore::skcf.ColdStartWarning")
def test_intervals_cover_new_users_with_a_wrapped_member(wrap, dtype):
    X, _ = make_ratings(400, 40, 6000, random_state=0)
    random = np.random.default_rng(0)
    y = random.normal(0, 1, 400)[X["user"]] + random.normal(0, 0.3, len(X))
    is_new, X = (X["user"] % 4 == 0).to_numpy(), X.astype(dtype)
    blend = BlendedCF([("wrapped", wrap(BaselineCF()))], cv=2, random_state=0)
    low, high = blend.fit(X[~is_new], y[~is_new]).predict_interval(X[is_new]).T
    assert np.mean((low <= y[is_new]) & (y[is_new] <= high)) == pytest.approx(0.9, abs=0.06)


def test_a_member_may_refuse_new_ids():
    X, y = make_ratings(40, 30, 1200, random_state=0)
    strict = make_pipeline(OneHotEncoder(), Ridge())
    blend = BlendedCF([("strict", strict)], random_state=0).fit(X, y)
    assert blend.score(X, y) > 0.2
    with pytest.raises(ValueError, match="unknown categories"):
        blend.predict([(999, 1)])


def one_hot_ridge():
    return make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge(solver="lsqr", tol=1e-9))


def test_weights_reach_the_default_regressor_of_a_target_transformer(ratings):
    (X, y), weights = ratings, np.random.default_rng(0).lognormal(size=1500)
    fitted = Recommender(TransformedTargetRegressor()).fit(X, y, weights).estimator_
    assert_allclose(fitted.regressor_.coef_, LinearRegression().fit(X, y, weights).coef_)


MIXED = [("baseline", BaselineCF()), ("slope", SlopeOneCF()), ("ridge", one_hot_ridge())]
ENSEMBLES = {
    "vote": (VotingRegressor(MIXED[:1]), lambda fitted: fitted),
    "stack": (StackingRegressor(MIXED[:1], cv=CV), lambda fitted: fitted),
    "mixed vote": (VotingRegressor(MIXED), lambda fitted: fitted),
    "mixed stack": (StackingRegressor(MIXED, cv=CV), lambda fitted: fitted),
    "other regressors": (
        StackingRegressor(
            [*MIXED, ("ada", AdaBoostRegressor(n_estimators=2))], KNeighborsRegressor()
        ),
        lambda fitted: fitted,
    ),
    "nested": (
        VotingRegressor([("inner", make_pipeline(VotingRegressor(MIXED))), ("gone", "drop")]),
        lambda fitted: fitted.named_estimators_["inner"][-1],
    ),
    "in a search": (
        GridSearchCV(
            VotingRegressor(MIXED), {"ridge__ridge__alpha": [1]}, cv=CV, scoring=["r2"], refit="r2"
        ),
        lambda fitted: fitted,
    ),
    "in a pipeline": (
        make_pipeline(StandardScaler(with_mean=False, with_std=False), VotingRegressor(MIXED)),
        lambda fitted: fitted[-1],
    ),
}


@pytest.mark.parametrize("name", ENSEMBLES)
def test_weights_reach_the_members_of_an_ensemble(name, ratings):
    (X, y), (estimator, ensemble_of) = ratings, ENSEMBLES[name]
    weights = np.random.default_rng(0).lognormal(size=len(y))
    ensemble = ensemble_of(Recommender(estimator).fit(X, y, weights).estimator_)
    found = ensemble.named_estimators_
    assert b"Relay" not in pickle.dumps(ensemble)
    assert_allclose(found["baseline"].item_bias_, BaselineCF().fit(X, y, weights).item_bias_)
    if "ridge" in found:
        expected = one_hot_ridge().fit(X, y, ridge__sample_weight=weights)
        assert_allclose(found["ridge"][-1].coef_, expected[-1].coef_, atol=1e-6)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda vote: AdaBoostRegressor(vote, n_estimators=2),
        lambda vote: make_pipeline(vote, Ridge()),
    ],
)
def test_an_ensemble_inside_another_estimator_takes_a_weighted_fit(wrap, ratings):
    X, y = ratings
    vote = VotingRegressor([("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=6))])
    model = Recommender(wrap(vote)).fit(X, y, 1 + X["item"] % 3)
    assert b"Relay" not in pickle.dumps(model.estimator_)
    assert rmse(model.predict(X), y) < y.std()


def test_a_search_over_several_metrics_keeps_the_winner_of_its_refit(ratings):
    scoring = {"right": "r2", "wrong": lambda model, X, y: -model.score(X, y)}
    for refit, winner in ("right", 2), ("wrong", 1e9):
        grid = {"user_shrinkage": [1e9, 2]}
        search = GridSearchCV(BaselineCF(), grid, cv=CV, scoring=scoring, refit=refit)
        assert Recommender(search).fit(*ratings).estimator_.user_shrinkage == winner


def test_weights_knock_out_no_member_that_a_search_tries(ratings):
    vote = VotingRegressor([("baseline", BaselineCF()), ("other", BaselineCF())])
    search = GridSearchCV(vote, {"other": [SlopeOneCF(), one_hot_ridge()]}, cv=CV)
    blend = BlendedCF([("search", search)], cv=2).fit(*ratings, 1 + np.arange(1500) % 3)
    assert (blend.named_estimators_.search.cv_results_["mean_test_score"] > 0.1).all()
