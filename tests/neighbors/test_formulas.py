"""Golden values, worked examples, and random tables against the slow reference."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcf import NeighborhoodCF, PearsonCF, SlopeOneCF
from tests import reference
from tests.tables import all_pairs, cells, fit, random_table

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
            model = SlopeOneCF(predictor=predictor, baseline_weight=0, **params)
        else:
            model = NeighborhoodCF(predictor=predictor, baseline_weight=0, **shared)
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
    monkeypatch.setattr("skcf._neighbors.search._POOL_CELLS", 0)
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
    params |= {"baseline_weight": 0} if params["shrinkage"] else {}
    assert_allclose(fit(PearsonCF(**params), ratings).predict(pairs), expected, atol=1e-7)
    swapped = fit(PearsonCF(kind="item", user_col=1, item_col=0, **params), ratings)
    assert_allclose(swapped.predict(pairs), expected, atol=1e-7)


@pytest.mark.parametrize("make", [SlopeOneCF, NeighborhoodCF])
def test_a_training_pair_is_not_its_own_neighbour(make, ratings):
    model = make().fit(*ratings)
    for user, item in ratings[0][:20].to_numpy():
        explanation = model.explain(user, item)
        assert item not in explanation.item_neighbors["item"].tolist()
        assert user not in explanation.user_neighbors["user"].tolist()
