"""Every route to a neighbourhood gives the same bits."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from skcf import SlopeOneCF
from skcf._neighbors import search
from skcf.datasets import make_ratings


@pytest.mark.parametrize("step", [None, 0.5])
@pytest.mark.parametrize("options", [{}, {"bipolar": True, "remove_scale": True}])
@pytest.mark.parametrize(
    ("settings", "route"),
    [
        ({"_LANE_COST": 0, "_MOST_COSINES": 0}, "by user"),
        ({"_LANE_COST": 1e9, "_MOST_COSINES": 800}, "rows"),
        ({"_LANE_COST": 1e9}, "triangle"),
    ],
)
def test_routes_agree_exactly(settings, route, options, step, monkeypatch):
    model = SlopeOneCF(**options).fit(*make_ratings(80, 50, 1500, step=step, random_state=0))
    pairs = np.random.default_rng(0).integers(0, 82, (3000, 2))
    pairs[:, 1] %= 51
    routes, answer = [], search.Search._answer_chunk

    def watched(self, chunk):
        table = self.cosines.table
        kind = "triangle" if table.is_triangle else "rows" if len(table.values) else "plain"
        routes.append("by user" if self.is_by_user else kind)
        return answer(self, chunk)

    monkeypatch.setattr(search.Search, "_answer_chunk", watched)
    monkeypatch.setattr(search, "_LEAST_SAVING", np.inf)
    expected = model.predict_components(pairs)
    for name, value in (settings | {"_LEAST_SAVING": 0}).items():
        monkeypatch.setattr(search, name, value)
    assert_frame_equal(model.predict_components(pairs), expected, check_exact=True)
    assert (routes[0], routes[-1]) == ("plain", route)


def test_a_pair_alone_gets_what_it_gets_in_a_batch(ratings, queries):
    model = SlopeOneCF().fit(*ratings)
    alone = [model.predict([pair])[0] for pair in queries[:60].to_numpy()]
    assert alone == model.predict(queries)[:60].tolist()


def test_huge_penalties_stay_finite(ratings, queries):
    names = "user_unshared_penalty", "user_overlap_penalty", "user_min_overlap"
    model = SlopeOneCF(slope_prior_weight=0, **dict.fromkeys(names, 1e300)).fit(*ratings)
    assert np.isfinite(model.predict_components(queries)).all(axis=None)


@pytest.mark.parametrize(
    ("levels", "is_whole"),
    [([0, 1], True), (np.arange(1, 11) / 2, True), ([0, 1, 3, 10], True), ([0, 3, 7], False)],
)
def test_whole_numbers_stand_in_for_evenly_spaced_ratings(levels, is_whole, ratings, monkeypatch):
    X = ratings[0]
    y = np.random.default_rng(0).choice(levels, len(X))
    model = SlopeOneCF(n_item_neighbors=50).fit(X, y)  # With room for all, no tie matters.
    assert (model._state.model.search.grid.sum_type is np.float32) == is_whole
    found = model.predict_components(X[:300])
    monkeypatch.setattr("skcf._neighbors.grid._EXACT_IN_FLOAT32", 0)
    expected = model.fit(X, y).predict_components(X[:300])
    assert model._state.model.search.grid.sum_type is np.float64
    columns = ["items", "users", "item_slope", "user_slope", "off_axis"]
    assert_frame_equal(found[columns], expected[columns], atol=1e-4)
