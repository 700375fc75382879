"""Golden values, worked examples, and random tables against the slow reference."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcf import BaselineCF, NeighborhoodCF, PearsonCF, SlopeOneCF, UVFactorization
from tests import reference

GOLDEN = Path(__file__).parents[1] / "data" / "golden"
SMALL = {
    "item_shrinkage": 3,
    "user_shrinkage": 5,
    "item_unshared_penalty": 0.05,
    "item_distance_offset": 2,
    "user_unshared_penalty": 0.5,
    "user_overlap_penalty": 0.8,
    "user_min_overlap": 2.5,
    "n_item_neighbors": 4,
    "n_user_neighbors": 6,
    "slope_prior_weight": 0.02,
}
_ = None


def cells(matrix):
    return {(u, i): r for u, row in enumerate(matrix) for i, r in enumerate(row) if r is not None}


def fit(estimator, ratings):
    return estimator.fit(list(ratings), list(ratings.values()))


def random_table(random):
    """Ratings on one of several scales, with every id from 0 up in use."""
    n_users, n_items = random.integers(5, 24), random.integers(5, 14)
    scales = [1, 2, 3, 4, 5], np.arange(1, 11) / 2, [-1, 0, 1], random.normal(50, 20, 99)
    scale, density = scales[random.integers(4)], random.uniform(0.2, 0.9)
    return {
        (u, i): float(random.choice(scale))
        for u, i in product(range(n_users), range(n_items))
        if random.random() < density or u % n_items == i or i % n_users == u
    }


def all_pairs(ratings, beyond=0):
    return list(product(*(range(max(ids) + 1 + beyond) for ids in zip(*ratings, strict=True))))


@pytest.mark.parametrize(("name", "params"), [("default", {}), ("small", SMALL)])
def test_golden_components(name, params):
    table = pd.read_csv(GOLDEN / "ratings.csv")
    expected = pd.read_csv(GOLDEN / f"components_{name}.csv")
    pairs, expected = expected[["user", "item"]], expected.drop(columns=["user", "item"])
    X, y = table[["user", "item"]], table["rating"]
    found = SlopeOneCF(**params).fit(X, y).predict_components(pairs)
    pd.testing.assert_frame_equal(found, expected, atol=1e-4, rtol=0)

    expected["both"] = (expected["items"] + expected["users"]) / 2
    shared = {key: value for key, value in params.items() if key != "slope_prior_weight"}
    for predictor in expected.columns.drop(["item_mean", "user_mean"]):
        if predictor in ("item_slope", "user_slope", "off_axis"):
            model = SlopeOneCF(predictor=predictor, **params)
        else:
            model = NeighborhoodCF(predictor=predictor, **shared)
        assert_allclose(model.fit(X, y).predict(pairs), expected[predictor], atol=1e-4)


def test_slope_one_worked_example():
    model = fit(SlopeOneCF(predictor="classic"), cells([[5, 3, 2], [3, 4, _], [_, 2, 5]]))
    assert model.predict([(2, 0)]) == pytest.approx(13 / 3)


def test_pearson_worked_example():
    matrix = [
        [7, 6, 7, 4, 5, 4],
        [6, 7, _, 4, 3, 4],
        [_, 3, 3, 1, 1, _],
        [1, 2, 2, 3, 3, 4],
        [1, _, 1, 2, 3, 3],
    ]
    model = fit(PearsonCF(n_neighbors=2, shrinkage=0, rating_range=(0, 7)), cells(matrix))
    assert_allclose(model.predict([(2, 0), (2, 5)]), [3.352228, 0.844801], atol=1e-6)


def objective(model, ratings):
    U, V = model.user_factors_, model.item_factors_
    squares = sum((r - U[u] @ V[i]) ** 2 for (u, i), r in ratings.items())
    return (squares + model.alpha_ * (np.sum(U**2) + np.sum(V**2))) / 2


@pytest.mark.parametrize("solver", ["cg", "cholesky"])
def test_als_worked_example(solver):
    ratings = cells([[5, _, 7], [_, 2, _], [_, 1, 4], [4, _, _], [_, 3, 6]])
    model = UVFactorization(n_factors=1, alpha=1, biases=False, init=[[4], [1], [5]], max_iter=1)
    fit(model.set_params(solver=solver), ratings)
    assert_allclose(model.user_factors_[:, 0], [55 / 42, 1, 7 / 9, 16 / 17, 11 / 9], atol=1e-6)
    assert_allclose(model.item_factors_[:, 0], [2.864005, 1.572289, 4.074090], atol=2e-6)
    assert objective(model, ratings) == pytest.approx(21.067463, abs=1e-5)


@pytest.mark.parametrize("seed", range(32))
def test_components_match_the_reference(seed):
    random = np.random.default_rng(seed)
    ratings = random_table(random)
    params = {name: value * random.uniform(0.2, 2) for name, value in SMALL.items()} | {
        "n_item_neighbors": random.integers(1, 9),
        "n_user_neighbors": random.integers(1, 12),
        "weighting": ["combined", "cosine", "inverse_distance", "shared"][seed % 4],
        "clip_terms": bool(seed & 4),
        "remove_scale": bool(seed & 8),
        "bipolar": bool(seed & 16),
    }
    pairs = all_pairs(ratings, beyond=1)
    found = fit(SlopeOneCF(**params), ratings).predict_components(pairs)
    assert_allclose(found, reference.neighborhood_components(ratings, pairs, params), atol=1e-4)


def test_a_full_pool_of_columns_changes_nothing(ratings, queries, monkeypatch):
    model = SlopeOneCF(n_item_neighbors=5).fit(*ratings)
    expected = model.predict_components(queries)
    monkeypatch.setattr("skcf._kernels.neighbors._POOL_CELLS", 0)
    pd.testing.assert_frame_equal(model.predict_components(queries), expected, check_exact=True)


@pytest.mark.parametrize("seed", range(10))
def test_classic_slope_one_matches_the_reference(seed):
    ratings = random_table(np.random.default_rng(seed))
    terms = {pair: reference.classic_slope_one(ratings, *pair) for pair in all_pairs(ratings)}
    terms = {pair: value for pair, value in terms.items() if value is not None}
    expected = np.clip(list(terms.values()), min(ratings.values()), max(ratings.values()))
    found = fit(SlopeOneCF(predictor="classic"), ratings).predict(list(terms))
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_pearson_matches_the_reference_for_both_kinds(seed):
    random = np.random.default_rng(seed)
    ratings = random_table(random)
    pairs, params = all_pairs(ratings), {"n_neighbors": 1 + seed % 5, "shrinkage": seed % 2 * 7}
    expected = [reference.pearson(ratings, *pair, **params) for pair in pairs]
    expected = np.clip(expected, min(ratings.values()), max(ratings.values()))
    assert_allclose(fit(PearsonCF(**params), ratings).predict(pairs), expected, atol=1e-7)
    swapped = fit(PearsonCF(kind="item", user_col=1, item_col=0, **params), ratings)
    assert_allclose(swapped.predict(pairs), expected, atol=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_als_matches_the_reference(seed):
    random = np.random.default_rng(seed)
    ratings = random_table(random)
    spread, pairs = np.std(list(ratings.values())), all_pairs(ratings)
    # Three conjugate-gradient steps solve up to three unknowns exactly.
    solver, n_factors = [("cholesky", 19), ("cholesky", 3), ("cg", 2)][seed % 3]
    init = random.normal(0, spread**0.5, (pairs[-1][1] + 1, n_factors))
    model = UVFactorization(n_factors=n_factors, alpha=spread, init=init, max_iter=3, tol=0)
    fit(model.set_params(solver=solver, biases=seed < 6, bias_alpha=2), ratings)
    expected = reference.als(ratings, init, spread, 2 if seed < 6 else None, 3).ravel()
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


@pytest.mark.parametrize("n_factors", [1, 6, 7, 15, 50])
@pytest.mark.parametrize("biases", [True, False])
def test_long_rows_take_the_same_steps_from_their_summed_products(
    n_factors, biases, ratings, queries, monkeypatch
):
    model = UVFactorization(n_factors=n_factors, biases=biases, max_iter=3, random_state=0)
    expected = model.fit(*ratings).predict(queries)
    monkeypatch.setattr("skcf._kernels.gram._CACHED_ROW_BYTES", 1)
    monkeypatch.setattr("skcf._kernels.gram._TILE", 7)
    found = model.fit(*ratings).predict(queries)
    assert_allclose(found, expected, atol=2e-3)
    assert (found != expected).any()


@pytest.mark.parametrize("biases", [True, False])
@pytest.mark.parametrize("alpha", [0, 1e-4, 0.3])
def test_long_rows_with_little_penalty_and_too_many_factors_stay_exact(biases, alpha):
    X = np.array(list(product(range(5000), range(4))))
    y = (3 + np.sin(X[:, 0])) * (1 + X[:, 1] / 9)
    model = UVFactorization(
        alpha=alpha, bias_alpha=0, biases=biases, tol=0, max_iter=40, random_state=0
    )
    assert_allclose(model.fit(X, y).predict(X), y, atol=1e-3 + alpha / 10)


def test_baseline_solves_its_ridge_problem():
    ratings = random_table(np.random.default_rng(2))
    pairs = all_pairs(ratings)
    expected = reference.als(ratings, np.zeros((pairs[-1][1] + 1, 1)), 1, 9, 100).ravel()
    found = fit(BaselineCF(user_shrinkage=9, item_shrinkage=9), ratings).predict(pairs)
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("make", [SlopeOneCF, NeighborhoodCF])
def test_a_training_pair_is_not_its_own_neighbour(make, ratings):
    model = make().fit(*ratings)
    for user, item in ratings[0][:20].to_numpy():
        explanation = model.explain(user, item)
        assert item not in explanation.item_neighbors["item"].tolist()
        assert user not in explanation.user_neighbors["user"].tolist()
