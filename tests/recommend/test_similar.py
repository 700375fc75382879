"""`similar_items` with filters and for many items, and `item_vectors_`."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skcf import Recommender
from tests.recommend.logs import at_random, shop

NEW = 500


@pytest.fixture(scope="module")
def model():
    items = np.array([*range(200), NEW])
    features = pd.DataFrame({"item": items, "aisle": (items % 200 // 40).astype(str)})
    return Recommender(item_features=features).fit(shop(3000))


def test_similarity_follows_the_formula(model):
    has = (pd.crosstab(shop(3000)["item"], shop(3000)["user"]) > 0).to_numpy(float)
    counts, vectors, place = has.sum(axis=1), model.item_vectors_, model.items_.searchsorted(41)
    by_users = has @ has[place] / np.sqrt(counts * counts[place])
    wanted = (by_users + (vectors @ vectors[place]).clip(0)) / 2 * counts / (counts + 20)
    wanted = pd.Series(wanted, model.items_)[by_users > 0].drop(41)

    similar = model.similar_items(41, n=1000).set_index("item")["similarity"]
    assert similar.is_monotonic_decreasing
    assert similar.to_dict() == pytest.approx(wanted.to_dict(), abs=1e-5)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, iter])
def test_many_items_give_each_ones_rows(model, form):
    each = {item: model.similar_items(item, n=4) for item in (90, NEW, 3)}
    wanted = pd.concat(each, names=["query"]).reset_index("query").reset_index(drop=True)
    assert_frame_equal(model.similar_items(form([90, NEW, 3, 90]), n=4), wanted)


def test_no_items_give_an_empty_table(model):
    assert model.similar_items([]).shape == (0, 3)
    assert model.similar_items([3, NEW], candidates=[]).shape == (0, 3)


@pytest.mark.parametrize("item", [41, NEW])
def test_filters_change_no_similarity(model, item):
    everything = model.similar_items(item, n=1000)
    wanted = everything.query("item % 2 == 0 and item % 3 > 0").head(5).reset_index(drop=True)
    found = model.similar_items(item, 5, [*range(0, 200, 2), 9999], exclude=range(0, 200, 3))
    assert_frame_equal(found, wanted)


def test_a_filter_reaches_past_the_nearest_items():
    model = Recommender().fit(at_random(20_000))
    last = model.similar_items(0, n=1000).tail(1).reset_index(drop=True)
    assert len(model.similar_items(0, n=1000)) > 250
    assert_frame_equal(model.similar_items(0, candidates=last["item"]), last)


def test_threads_change_nothing():
    model = Recommender().fit(at_random())
    alone = model.similar_items(model.items_)
    assert_frame_equal(model.set_params(n_jobs=2).similar_items(model.items_), alone)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"item": [3, 9999]}, "9999 has no events"),
        ({"item": ["3"]}, "integers"),
        ({"item": 3, "candidates": ["4"]}, "integers"),
        ({"item": 3, "exclude": {3: [4]}}, "flat lists"),
    ],
)
def test_bad_input(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.similar_items(**arguments)


@pytest.mark.parametrize("signals", [None, ["ease"]])
def test_each_item_has_a_vector_near_those_of_its_group(signals):
    model = Recommender(signals=signals).fit(shop(3000))
    model.partial_fit([(0, 1000, 180_000), (5, 1000, 180_000)])  # users of the first group
    vectors, groups = model.item_vectors_, model.items_ % 1000 // 40

    assert len(vectors) == len(model.items_)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    cosines = vectors @ vectors.T - 2 * np.eye(len(vectors))
    assert (groups[cosines.argmax(axis=1)] == groups).all()
    with pytest.raises(ValueError, match="read-only"):
        vectors[0] = 0
