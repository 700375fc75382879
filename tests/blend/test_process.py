"""The Gaussian process over a Bayesian member's item factors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcf import BayesianFactorization, BlendedCF
from skcf._kernels import process
from skcf._kernels.rows import Rows
from skcf.datasets import make_ratings
from tests.estimators import quick_blend, rmse


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_kernels_solve_kernel_ridge_regression(is_weighted):
    random, counts = np.random.default_rng(0), [1, 3, 16, 37, process.MOST_RATINGS + 90]
    vectors = random.standard_normal((1200, 16), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    rated = [np.sort(random.permutation(1200)[:count]).astype(np.uint32) for count in counts]
    rows = Rows(np.cumsum([0, *counts]), np.concatenate(rated), random.normal(size=sum(counts)))
    duals = np.zeros(sum(counts), np.float32)
    roots = random.uniform(0.01, 1, len(duals)) if is_weighted else np.ones(len(duals))
    process.solve_duals(
        rows, roots if is_weighted else roots[:0], vectors, process.new_work(rows, 16), duals
    )

    covariance = (1 + 7 * (vectors @ vectors.T - 1) / 16) ** 16
    for user, items in enumerate(rated):
        n = min(len(items), process.MOST_RATINGS)
        used = np.arange(n) * len(items) // n
        gram = covariance[np.ix_(items[used], items[used])] + np.diag(
            roots[rows.starts[user] + used] ** -2
        )
        weights = np.linalg.solve(gram, rows.values[rows.starts[user] + used])
        found, asked = np.zeros(50), (np.full(50, user, np.int32), np.arange(50, dtype=np.int32))
        process.predict_residuals(rows._replace(values=duals), vectors, *asked, found)
        assert_allclose(found, covariance[:50, items[used]] @ weights, atol=0.01)


def test_it_learns_tastes_that_are_not_linear_in_the_factors():
    X, _ = make_ratings(300, 200, 24_000, random_state=0)
    random = np.random.default_rng(0)
    angles = random.uniform(0, 2 * np.pi, 300)[X["user"]] - 2 * np.pi * X["item"] / 200
    y = np.exp(3 * (np.cos(angles) - 1)) + random.normal(0, 0.05, len(X))
    members = [("bayes", BayesianFactorization(n_factors=2, max_iter=30))]
    blends = (
        BlendedCF(members, cv=3, boost=False, gaussian_process=flag, random_state=0)
        for flag in (True, False)
    )
    errors = [rmse(b.fit(X[2000:], y[2000:]).predict(X[:2000]), y[:2000]) for b in blends]
    assert errors[0] < 0.75 * errors[1]


def test_an_update_equals_solving_afresh_for_its_users(ratings):
    blend = quick_blend().fit(*ratings)
    old = blend._state.model
    new = blend.partial_fit([(-1, 3), (-1, -7), (5, -7)], [5, 1, 2])._state.model
    posterior, users = new.members[-1][1].model, new.ratings.user_ids().raw
    is_touched, vectors = np.isin(users, [-1, 5]), new.process.vectors
    assert_allclose(
        new.process.duals[~is_touched], old.process.duals[old.ratings.user_ids().raw != 5]
    )
    assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)

    items, actual = new.ratings.item_codes[users == 5], new.ratings.values[users == 5]
    predicted = blend.named_estimators_.bayes.predict([(5, i) for i in blend.items_[items]])
    gram = (1 + 7 * (vectors[items] @ vectors[items].T - 1) / 16) ** 16 + np.eye(len(items))
    duals = new.process.duals[users == 5] * posterior.unit
    assert_allclose(gram @ duals, actual - predicted, atol=0.02)


@pytest.mark.parametrize("n_items", [1, 2])
def test_hardly_any_items(n_items):
    X, y = make_ratings(300, n_items, 300, random_state=0)
    assert np.isfinite(quick_blend().fit(X, y).predict_interval(X)).all()
