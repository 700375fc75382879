"""No default loses to plain biases on new ids or lopsided ratings, and spreads stay honest."""

import numpy as np
import pytest
from scipy.special import ndtri

from skcf import BaselineCF, BayesianFactorization
from skcf.datasets import make_ratings
from tests.estimators import quick_blend, rmse

pytestmark = pytest.mark.filterwarnings("ignore::skcf.ColdStartWarning")

# Each maps a rating's quantile to a new rating.
RECODINGS = {
    "94% five stars": lambda q: np.minimum(1 + q // 0.015, 5),
    "6% ones": lambda q: 1.0 * (q > 0.94),
    "heavy tail": lambda q: np.ceil(np.exp(1 + 1.2 * ndtri(0.9999 * q))),
}


def measure(train, test):
    X, y, actual = train[["userId", "movieId"]], train["rating"], test["rating"]
    blend = quick_blend(bayes__max_iter=30).fit(X, y)
    models = BaselineCF().fit(X, y), blend, *blend.named_estimators_.values()
    plain, *errors = (rmse(model.predict(test), actual) for model in models)
    mean, deviation = blend.named_estimators_.bayes.predict(test, return_std=True)
    coverage = actual.between(*blend.predict_interval(test).T).mean()
    return *np.divide(errors, plain), coverage, rmse((actual - mean) / deviation, 0)


def assert_sound(*splits):
    *errors, coverage, error_per_deviation = np.mean([measure(*split) for split in splits], 0)
    assert max(errors) < 1.01
    assert coverage > 0.87
    assert 0.7 < error_per_deviation < 1.3


@pytest.mark.parametrize("role", ["userId", "movieId"])
def test_new_ids(role, movielens):
    table = movielens[0]
    even, odd = (table[table[role] % 2 == rest] for rest in (0, 1))
    assert_sound((even, odd), (odd, even))


@pytest.mark.parametrize("recode", RECODINGS.values(), ids=RECODINGS)
def test_lopsided_ratings(recode, movielens):
    random = np.random.default_rng(0)
    jittered = (part["rating"] + random.uniform(0, 0.1, len(part)) for part in movielens)
    ratings = (recode(values.rank(pct=True)) for values in jittered)
    assert_sound([part.assign(rating=r) for part, r in zip(movielens, ratings, strict=True)])


def test_heavy_tails_that_can_be_learnt_still_are():
    X, _ = make_ratings(200, 100, 9000, random_state=0)
    users, items = np.random.default_rng(0).laplace(size=(2, 200))
    y = users[X["user"]] * items[X["item"]]
    model = BayesianFactorization(max_iter=60, random_state=0).fit(X[1000:], y[1000:])
    assert rmse(model.predict(X[:1000]), y[:1000]) < 0.3 * y[:1000].std()


def test_a_very_rare_value_keeps_its_share():
    X, _ = make_ratings(200, 100, 9000, random_state=0)
    y = 1.0 * (np.random.default_rng(0).random(len(X)) < 0.004)
    model = BayesianFactorization(max_iter=30, random_state=0).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.3)
