"""Alternating least squares: a worked example, and random tables against the slow reference."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcf import BaselineCF, Recommender, UVFactorization
from skcf.datasets import make_ratings
from tests import reference
from tests.tables import all_pairs, cells, fit, random_table

_ = None


def objective(model, ratings):
    U, V = model.user_factors_, model.item_factors_
    squares = sum((r - U[u] @ V[i]) ** 2 for (u, i), r in ratings.items())
    return (squares + model.alpha_ * (np.sum(U**2) + np.sum(V**2))) / 2


@pytest.mark.parametrize("solver", ["gradient", "cg", "cholesky"])
def test_als_worked_example(solver):
    ratings = cells([[5, _, 7], [_, 2, _], [_, 1, 4], [4, _, _], [_, 3, 6]])
    model = UVFactorization(n_factors=1, alpha=1, biases=False, init=[[4], [1], [5]], max_iter=1)
    fit(model.set_params(solver=solver), ratings)
    assert_allclose(model.user_factors_[:, 0], [55 / 42, 1, 7 / 9, 16 / 17, 11 / 9], atol=1e-6)
    assert_allclose(model.item_factors_[:, 0], [2.864005, 1.572289, 4.074090], atol=2e-6)
    assert objective(model, ratings) == pytest.approx(21.067463, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_als_matches_the_reference(seed):
    random = np.random.default_rng(seed)
    ratings = random_table(random)
    spread, pairs = np.std(list(ratings.values())), all_pairs(ratings)
    # Three conjugate-gradient steps solve up to three unknowns exactly.
    solver, n_factors = [("cholesky", 19), ("cholesky", 3), ("cg", 2)][seed % 3]
    init = random.normal(0, spread**0.5, (pairs[-1][1] + 1, n_factors))
    model = UVFactorization(n_factors=n_factors, alpha=spread, init=init, max_iter=3, tol=0)
    if power := seed % 2 * 1.5:
        model.set_params(alpha_power=power)
    fit(model.set_params(solver=solver, biases=seed < 6, bias_alpha=2), ratings)
    expected = reference.als(ratings, init, spread, 2 if seed < 6 else None, 3, power).ravel()
    expected = np.clip(expected, min(ratings.values()), max(ratings.values()))
    assert_allclose(model.predict(pairs), expected, atol=2e-3 * spread)


def test_the_exact_objective_never_rises_and_cg_reaches_it():
    ratings = random_table(np.random.default_rng(1))
    model = UVFactorization(n_factors=6, alpha=1, biases=False, tol=0, random_state=0)
    exact = [
        objective(fit(model.set_params(solver="cholesky", max_iter=n), ratings), ratings)
        for n in (1, 2, 3, 4, 6, 10, 100)
    ]
    assert exact == sorted(exact, reverse=True)
    rough = objective(fit(model.set_params(solver="cg"), ratings), ratings)
    assert rough == pytest.approx(exact[-1], rel=1e-3)


@pytest.mark.parametrize("biases", [True, False])
@pytest.mark.parametrize("alpha", [0, 1e-4, 0.3])
def test_long_rows_with_little_penalty_and_too_many_factors_stay_exact(biases, alpha):
    X = np.array(list(product(range(5000), range(4))))
    y = (3 + np.sin(X[:, 0])) * (1 + X[:, 1] / 9)
    model = UVFactorization(
        alpha=alpha, bias_alpha=0, biases=biases, tol=0, max_iter=40, random_state=0
    )
    assert_allclose(model.fit(X, y).predict(X), y, atol=1e-3 + alpha / 10)


@pytest.mark.parametrize("model", [BaselineCF(), UVFactorization(), UVFactorization(biases=False)])
def test_biases_and_factors_rebuild_a_prediction(model, ratings):
    X, y = ratings[0], 10 * ratings[1] - 30
    model.fit(X, y)
    users, items = model.users_.searchsorted(X["user"]), model.items_.searchsorted(X["item"])
    rebuilt = model.intercept_ + model.user_bias_[users] + model.item_bias_[items]
    if hasattr(model, "user_factors_"):
        rebuilt += np.sum(model.user_factors_[users] * model.item_factors_[items], axis=1)
    assert_allclose(rebuilt.clip(-20, 20), model.predict(X), atol=1e-4)


def test_alpha_and_its_power_repeat_the_default_fit(ratings, queries):
    model = UVFactorization(random_state=0).fit(*ratings)
    expected = model.predict(queries)
    model.set_params(alpha=model.alpha_, alpha_power=0.5, solver="gradient")
    assert_allclose(model.fit(*ratings).predict(queries), expected, atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda model: model, Recommender])
def test_init_does_not_stop_a_refit_with_more_items(wrap, ratings, queries):
    (X, y), is_early = ratings, ratings[0]["item"].isin(np.unique(ratings[0]["item"])[:5])
    model = UVFactorization(n_factors=2, random_state=0)
    expected = model.fit(X, y).predict(queries)
    model = wrap(model.set_params(init=np.eye(5, 2))).fit(X[is_early], y[is_early])
    assert_allclose(model.partial_fit(X[~is_early], y[~is_early]).predict(queries), expected)
    with pytest.raises(ValueError, match="init must hold"):
        model.fit(X, y)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_gradient_steps_reach_the_exact_solution(is_weighted, ratings, queries):
    weights = np.random.default_rng(0).uniform(0.2, 3, len(ratings[1])) if is_weighted else None
    model = UVFactorization(n_factors=20, max_iter=300, tol=0, random_state=0)
    found, exact = (
        model.set_params(solver=solver).fit(*ratings, sample_weight=weights).predict(queries)
        for solver in ("gradient", "cholesky")
    )
    assert_allclose(found, exact, atol=2e-3)


def test_gradient_steps_never_raise_the_objective():
    ratings = random_table(np.random.default_rng(1))
    model = UVFactorization(n_factors=6, alpha=1, biases=False, solver="gradient", random_state=0)
    found = [objective(fit(model.set_params(max_iter=n), ratings), ratings) for n in range(1, 12)]
    assert (np.diff(found) < 0).all()


@pytest.mark.parametrize("shape", [(80, 50), (600, 300)])
def test_a_rating_changed_back_brings_the_predictions_back(shape):
    X, y = make_ratings(*shape, 1500, random_state=0)
    model = UVFactorization(random_state=0).fit(X, y)
    before = model.predict(X)
    for value in [*np.random.default_rng(0).integers(1, 6, 19), 1 if y[0] > 3 else 5]:
        model.partial_fit(X[:1], [value])
    assert np.abs(model.predict(X) - before).max() > 0.05
    assert_allclose(model.partial_fit(X[:1], y[:1]).predict(X), before, atol=0.01)
