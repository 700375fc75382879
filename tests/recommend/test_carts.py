"""`recommend_for(items, user=)`: a known user's present visit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skcf import BaselineCF, Recommender
from tests.estimators import MAKERS
from tests.recommend.logs import errands, shop


@pytest.fixture(scope="module", params=["with times", "without"])
def model(request):
    return Recommender(time_col=None if request.param == "with times" else False).fit(errands())


def test_the_cart_names_the_aisle_and_the_history_the_brand(model):
    """By chance, a fifth of the items would be of the aisle, and half of the brand."""
    users = np.arange(50)
    aisles, brands = users % 5, users % 2
    lists = []
    for user, aisle in zip(users, aisles, strict=True):
        cart = [20 * aisle, 20 * aisle + 1]  # one of each brand
        top = model.recommend_for(cart, user=user, n=3, exclude_seen=False, exclude=cart)
        lists.append(top["item"])
    assert np.mean(np.array(lists) // 20 == aisles[:, None]) > (
        0.5 if model.time_col is False else 0.95
    )
    assert np.mean(np.array(lists) % 2 == brands[:, None]) > 0.7


def test_seen_items_are_those_of_the_cart_and_of_the_history(model):
    had = set(errands().query("user == 3")["item"])
    listed = model.recommend_for([0, 2], user=3, n=100)["item"]
    assert set(listed) == set(range(100)) - had - {0, 2}
    assert len(model.recommend_for([0, 2], user=3, n=100, exclude_seen=False)) == 100


def test_an_empty_cart_gives_the_users_own_list(model):
    assert_frame_equal(model.recommend_for([], user=3), model.recommend(3).drop(columns="user"))


def test_an_unknown_user_is_a_visitor(model):
    assert_frame_equal(model.recommend_for([0, 2], user=9999), model.recommend_for([0, 2]))


def test_nothing_changes(model):
    before, lists = pickle.dumps(model), model.recommend()
    model.recommend_for([0, 2], user=3)
    assert pickle.dumps(model) == before
    assert_frame_equal(model.recommend(), lists)


def test_the_cart_counts_at_a_past_moment_too():
    log = errands()
    model, at = Recommender().fit(log), log["time"].median()
    top = model.recommend_for([60, 61], user=3, n=3, exclude_seen=False, at=at)
    assert (top["item"] // 20 == 3).all()


@pytest.mark.parametrize(
    ("user", "message"), [("3", "integers"), ([3, 4], "one id"), (2.5, "whole")]
)
def test_bad_users(model, user, message):
    with pytest.raises(ValueError, match=message):
        model.recommend_for([0], user=user)


def test_reasons_name_the_cart_and_count_its_items(model):
    log = errands().query("user == 3")
    item = model.recommend_for([60, 62], user=3, n=1, candidates=range(60, 80))["item"][0]
    assert {60, 62} & set(model.explain_for([60, 62], item, user=3).because["item"])
    own = log["item"].iloc[0]
    assert model.explain_for([own], own, user=3).n_times == (log["item"] == own).sum() + 1


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_without_new_ratings_the_rating_is_the_users_own(make):
    log = shop(400, 30)
    model = Recommender(make()).fit(log, 1 + (log["user"] + log["item"] % 3) % 5)
    top = model.recommend_for([0, 1], user=7, n=3)
    own = model.recommend(7, candidates=top["item"]).set_index("item")["rating"]
    np.testing.assert_allclose(top["rating"], own[top["item"]], rtol=1e-5)


def test_new_ratings_join_and_replace_the_users_own():
    log = shop()[["user", "item"]].drop_duplicates()
    y = 1 + (log["user"] + log["item"] % 3) % 5
    model = Recommender(BaselineCF()).fit(log, y)
    own = pd.Series(y.to_numpy(), log["item"])[(log["user"] == 7).to_numpy()]
    cart, stars = [own.index[0], 0], [5, 1]

    top = model.recommend_for(cart, stars, user=7)
    as_visitor = model.recommend_for([*own.index, *cart], [*own, *stars], candidates=top["item"])
    np.testing.assert_allclose(top["rating"], as_visitor.set_index("item")["rating"][top["item"]])
    reason = model.explain_for([0], 1, user=7)
    assert reason.because.set_index("item")["rating"].isna().to_dict()[0]
