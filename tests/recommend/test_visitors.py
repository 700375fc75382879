"""`recommend_for`: lists for someone who is not in the model."""

import copy
import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skcf import BaselineCF, BlendedCF, ColdStartWarning, PearsonCF, Recommender, SlopeOneCF
from skcf.datasets import make_ratings
from tests.estimators import MAKERS, rmse
from tests.recommend.logs import serials, shop
from tests.tables import described_ratings

ESTIMATORS = MAKERS | {
    "pearson by item": lambda: PearsonCF(kind="item"),
    "bipolar": lambda: SlopeOneCF(bipolar=True, remove_scale=True),
}
VISITORS = [0, 1, 2, 3]


@pytest.fixture(scope="module")
def table():
    X, y = make_ratings(200, 70, 5000, random_state=0)
    return X.assign(rating=y)


def fitted(estimator, table, **params):
    known = table[~table["user"].isin(VISITORS)]
    return Recommender(estimator, **params).fit(known[["user", "item"]], known["rating"])


@pytest.fixture(scope="module", params=ESTIMATORS)
def model(request, table):
    return fitted(ESTIMATORS[request.param](), table)


@pytest.fixture(scope="module")
def plain(table):
    return fitted(BaselineCF(), table)


def ratings_by_item(top):
    return top.set_index("item")["rating"].sort_index()


@pytest.mark.filterwarnings("ignore::skcf.ColdStartWarning")
def test_a_visitor_gets_what_partial_fit_would_give(model, table):
    errors, gaps, shared = [], [], []
    for user in VISITORS:
        own = table[table["user"] == user].head(20)
        added = copy.copy(model).partial_fit(own[["user", "item"]], own["rating"])
        ours, theirs = (
            model.recommend_for(own["item"], own["rating"], 70),
            added.recommend(user, 70),
        )
        shared.append(len(set(ours["item"][:10]) & set(theirs["item"][:10])))
        ours, theirs = ratings_by_item(ours), ratings_by_item(theirs)
        errors.append(rmse(ours, theirs))
        gaps.append(rmse(model.predict([(user, item) for item in theirs.index]), theirs))
    assert np.mean(shared) >= 8
    assert np.mean(errors) < 0.25 * np.mean(gaps)


def test_nothing_changes(model):
    before, top = pickle.dumps(model), model.recommend([5, 999])
    first = model.recommend_for([3, 9, 20], [5, 1, 4])
    model.recommend_for([4], [1])
    assert_frame_equal(model.recommend_for([3, 9, 20], [5, 1, 4]), first, check_exact=True)
    assert_frame_equal(model.recommend([5, 999]), top, check_exact=True)
    assert pickle.dumps(model) == before


def test_with_no_items_they_are_an_unknown_user(model):
    expected = model.recommend(999).drop(columns="user")
    assert_frame_equal(model.recommend_for([]), expected)
    with pytest.warns(ColdStartWarning, match="visitor"):
        assert_frame_equal(model.recommend_for([999], [5]), expected)


def test_unknown_candidates_come_last(model):
    top = model.recommend_for([3, 9, 777], [5, 5, 5], candidates=[888, 777, 3, 4, 5])
    assert set(top["item"][:2]) == {4, 5}
    assert top["item"][2:].tolist() == [888]
    unhappy = model.recommend_for([3, 9], [1, 1], candidates=[888, 4])
    assert 1 <= unhappy["rating"][1] < top["rating"][2] <= 5


def test_they_may_have_rated_one_item_or_all(model):
    assert len(model.recommend_for(3, 5)) == 10
    stars = 1 + model.items_ % 5
    assert model.recommend_for(model.items_, stars).empty
    assert model.recommend_for(model.items_, stars, exclude_seen=False).notna().all(axis=None)


def test_no_rating_matrix_is_copied():
    X, y = make_ratings(1000, 300, 100_000, random_state=0)
    model = Recommender(SlopeOneCF()).fit(X, y)
    model.recommend_for([3, 9], [5, 1], n=1)
    tracemalloc.start()
    model.recommend_for([3, 9], [5, 1], n=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(y)


def test_dislikes_do_not_bring_more_of_the_same():
    X = shop(4000, 200)[["user", "item"]]
    model = Recommender(BaselineCF()).fit(X, np.random.default_rng(1).integers(1, 6, len(X)))
    loved, hated = (model.recommend_for([0, 1, 2], [stars] * 3)["item"] for stars in (5, 1))
    assert (loved < 40).all()
    assert (hated < 40).sum() <= 4
    model.partial_fit([(999, 0), (999, 1), (999, 2)], [1, 1, 1])
    assert (model.recommend(999)["item"] < 40).sum() <= 4


def test_a_basket_needs_no_ratings(plain):
    model = Recommender().fit(shop())
    top = model.recommend_for([41, 42, 45])
    assert list(top.columns) == ["item", "rank", "score"]
    assert top["item"].between(40, 79).all()
    assert not {41, 42, 45} & set(top["item"])
    with pytest.raises(ValueError, match="fitted without y"):
        model.recommend_for([41], [5])
    top = plain.recommend_for([3, 9])
    assert_allclose(top["rating"], plain.predict([(999, item) for item in top["item"]]))


def test_the_last_item_is_the_latest():
    model = Recommender().fit(serials())
    assert model.recommend_for([50, 51, 52, 10, 11, 12], n=1)["item"][0] == 13
    assert model.recommend_for([10, 11, 12, 50, 51, 52], n=1)["item"][0] == 53


def test_any_container_and_text_ids(plain, table):
    expected = plain.recommend_for([3, 9], [5, 1])
    for form in tuple, np.array, pd.Series, pl.Series:
        assert_frame_equal(plain.recommend_for(form([3, 9]), form([5, 1])), expected)
    named = fitted(BaselineCF(), table.assign(item=table["item"].map("{:02}".format)))
    assert_allclose(named.recommend_for(["03", "09"], [5, 1])["score"], expected["score"])


def test_filters(plain):
    everything = plain.recommend_for([3, 9], [5, 1], n=70)
    top = plain.recommend_for([3, 9], [5, 1], 5, range(1, 70, 2), exclude=range(20))
    expected = everything.query("item % 2 == 1 and item >= 20").head(5)
    assert_allclose(top[["item", "score", "rating"]], expected[["item", "score", "rating"]])


def test_bad_input(plain):
    for arguments, message in [
        (([3, 9], [5]), "2 items but 1 ratings"),
        (([3], [50]), "far outside"),
        (([3], [np.nan]), "missing"),
        ((["3"],), "integers"),
        (({3: 5},), "flat lists"),
    ]:
        with pytest.raises(ValueError, match=message):
            plain.recommend_for(*arguments)
    assert_frame_equal(plain.recommend_for([3], [6]), plain.recommend_for([3], [5]))


def test_searches_and_frozen_models_solve_visitors_too(plain, table):
    expected = plain.recommend_for([3, 9], [5, 1])
    for wrapped in (
        GridSearchCV(BaselineCF(), {"user_shrinkage": [3]}, cv=2),
        FrozenEstimator(plain.estimator_),
    ):
        assert_frame_equal(fitted(wrapped, table).recommend_for([3, 9], [5, 1]), expected)


@pytest.mark.parametrize("in_blend", [False, True])
def test_another_regressor_is_asked_about_similar_users(table, in_blend):
    unknown = "ignore" if in_blend else "error"
    estimator = make_pipeline(OneHotEncoder(handle_unknown=unknown), Ridge())
    model = fitted(BlendedCF([("ridge", estimator)], cv=2) if in_blend else estimator, table)
    high, low = (model.recommend_for([3, 9, 20], [s] * 3, candidates=range(4, 9)) for s in (5, 1))
    assert (ratings_by_item(high) > ratings_by_item(low) + 0.5).all()
    assert len(model.recommend_for([])) == 10
    assert model.recommend(5, candidates=[888, *range(70)], n=99)["item"].iloc[-1] == 888


def test_new_items_are_rated_by_their_features(table):
    means = table.groupby("item")["rating"].mean()
    features = pd.DataFrame({"quality": [*means, 4.5, 2.5]}, [*means.index, 100, 101])
    model = fitted(MAKERS["bayes"](), table, item_features=features)
    found = ratings_by_item(model.recommend_for([3, 9], [4, 3], candidates=[100, 101]))
    assert found[100] > found[101] + 0.5
    assert model.recommend_for([3, 100], candidates=[100, 101])["item"].tolist() == [101]
    assert means[model.similar_items(100)["item"]].notna().all()
    assert len(model.recommend_users(100)) == 10
    assert model.explain(5, 100).rating == pytest.approx(model.predict([(5, 100)])[0])


@pytest.mark.parametrize("has_features", [False, True])
def test_a_visitor_expects_of_new_items_what_they_would_as_a_user(has_features):
    table, films, _ = described_ratings()
    is_new, is_own = table["item"] % 6 == 0, table["user"] == 1
    train, own = table[~is_new & ~is_own], table[~is_new & is_own]
    model = Recommender(MAKERS["bayes"](), item_features=films if has_features else None)
    model.fit(train[["user", "item"]], train["rating"])
    new_items = table["item"][is_new].unique()
    with warnings.catch_warnings(action="ignore", category=ColdStartWarning):
        found = model.recommend_for(own["item"], own["rating"], candidates=new_items)
    model.partial_fit(own[["user", "item"]], own["rating"])
    expected = model.predict([(1, item) for item in found["item"]])
    assert found["rating"].to_numpy() == pytest.approx(expected, abs=0.02)
