"""Neighbours fall back on plain biases where they know little."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcf import BaselineCF, NeighborhoodCF, PearsonCF, SlopeOneCF
from skcf.datasets import make_ratings
from tests.estimators import MAKERS, rmse


@pytest.mark.parametrize("predictor", ["items", "users", "item_slope", "off_axis", "classic"])
def test_the_baseline_counts_as_one_more_neighbour(predictor, ratings, queries):
    make = NeighborhoodCF if predictor in ("items", "users") else SlopeOneCF
    plain = make(predictor=predictor, baseline_weight=0).fit(*ratings)
    pairs, totals = queries[:15], []
    for pair in pairs.to_numpy():
        why = plain.explain(*pair)
        items, users = why.item_neighbors["weight"].sum(), why.user_neighbors["weight"].sum()
        totals.append({"users": users, "off_axis": np.sqrt(items * users)}.get(predictor, items))
    share, baseline = 2 / (np.array(totals) + 2), BaselineCF().fit(*ratings).predict(pairs)
    found = make(predictor=predictor, baseline_weight=2).fit(*ratings).predict(pairs)
    assert_allclose(found, (1 - share) * plain.predict(pairs) + share * baseline)


def test_pearson_weighs_the_baseline_against_its_correlations():
    pairs, values = [(1, "a"), (1, "b"), (1, "c"), (2, "a"), (2, "b")], [5, 1, 3, 4, 1]
    baseline = BaselineCF().fit(pairs, values).predict([(2, "c")])
    found = PearsonCF(shrinkage=2, baseline_weight=3).fit(pairs, values).predict([(2, "c")])
    assert_allclose(found, (0.5 * 2.5 + 3 * baseline) / 3.5)


@pytest.mark.parametrize("make", [NeighborhoodCF, SlopeOneCF, PearsonCF])
def test_unknown_ids_get_the_baseline(make, ratings):
    pairs = [(999, 1), (1, 999), (999, 999)]
    assert_allclose(make().fit(*ratings).predict(pairs), BaselineCF().fit(*ratings).predict(pairs))


@pytest.mark.filterwarnings("ignore::skcf.ColdStartWarning")
@pytest.mark.parametrize("name", ["neighborhood", "slope_one", "pearson", "uv"])
@pytest.mark.parametrize("case", ["sparse", "lopsided", "heavy-tailed"])
def test_defaults_keep_up_with_the_baseline(name, case):
    shape = (3000, 2000) if case == "sparse" else (300, 200)
    X, y = make_ratings(*shape, 15_000, step=None, random_state=0)
    if case == "lopsided":
        y = (y > y.quantile(0.94)).astype(float)
    elif case == "heavy-tailed":
        y = np.exp(1.5 * y / y.std())
    ours, baseline = (
        rmse(model.fit(X[3000:], y[3000:]).predict(X[:3000]), y[:3000])
        for model in (MAKERS[name](), BaselineCF())
    )
    assert ours < 1.01 * baseline
