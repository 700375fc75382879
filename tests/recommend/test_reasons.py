"""`explain`, `similar_items` and `recommend_users` on a `Recommender`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skcf import BaselineCF, Recommender
from skcf._recommend import likely_users
from tests.estimators import MAKERS
from tests.recommend.logs import at_random, favourites, serials, shop


@pytest.fixture(scope="module")
def log():
    X = shop(1900, 120)
    return X.assign(rating=np.random.default_rng(1).integers(1, 6, len(X)))


@pytest.fixture(scope="module", params=["events", *MAKERS])
def model(request, log):
    if request.param == "events":
        return Recommender().fit(log)
    return Recommender(MAKERS[request.param]()).fit(log[["user", "item"]], log["rating"])


@pytest.fixture(scope="module")
def events(log):
    return Recommender().fit(log)


def test_a_reason_names_their_own_items(model, log):
    top = model.recommend(7, n=1)
    why = model.explain(7, top["item"][0])
    assert 1 <= len(why.because) <= 3
    assert set(why.because["item"]) <= set(log.query("user == 7")["item"])
    assert why.because["weight"].is_monotonic_decreasing
    assert why.rating == (pytest.approx(top["rating"][0]) if "rating" in top else None)
    assert str(why).startswith("Because you ")


def test_a_visitor_gets_a_reason(model):
    stars = [5, 5, 5] if hasattr(model, "predict") else None
    top = model.recommend_for([1, 2, 41], stars, candidates=range(40))
    why = model.explain_for([1, 2, 41], top["item"][0], stars)
    assert set() < set(why.because["item"]) <= {1, 2}
    assert why.rating == (pytest.approx(top["rating"][0]) if stars else None)
    assert ("liked" if stars else "chose") in str(why)


def test_unknown_ids_get_no_made_up_reason(model):
    assert model.explain(999, 0).because.empty
    assert model.explain(7, 999).because.empty
    assert str(model.explain(7, 999)).startswith("Nothing")


def test_a_reason_holds_no_user_id(log):
    named = log.assign(user="customer-" + log["user"].astype(str))
    why = Recommender(MAKERS["slope_one"]()).fit(named, log["rating"]).explain("customer-7", 81)
    assert len(why.because)
    assert b"customer" not in pickle.dumps(why)


def test_only_liked_items_are_called_liked(log):
    model = Recommender(BaselineCF()).fit(log, log["rating"])
    names = {1: "Alien", 2: "Brazil"}
    assert "you liked Alien." in model.explain_for([1, 2], 0, [5, 2]).to_string(names)
    assert "you rated Brazil." in model.explain_for([2], 0, [3]).to_string(pd.Series(names))


def test_the_episode_before_is_the_reason():
    model = Recommender().fit(serials())
    assert model.explain_for([70, 10, 11, 12], 13).because["item"][0] == 12


def test_trends_are_claimed_only_where_there_are_any():
    X = at_random()
    X.loc[5900::2, "item"] = 250
    model = Recommender().fit(X)
    trends = {item: model.explain(-1, item).trend for item in (0, 1, 2, 200, 250)}
    assert trends == {0: "popular", 1: "popular", 2: "popular", 200: None, 250: "trending"}
    assert model.explain(-1, 250, at=5000).trend != "trending"


def test_with_dates_alone_few_items_are_trending():
    X = at_random().assign(time=lambda rows: rows["time"] // 600 * 86_400)
    model = Recommender().fit(X)
    assert sum(model.explain(-1, item).trend == "trending" for item in model.items_) <= 3


def test_an_item_that_is_yet_to_appear_has_no_reason():
    late = pd.DataFrame({"user": range(400), "item": 900, "time": 7000})
    model = Recommender().fit(pd.concat([at_random(), late]))
    assert model.explain_for([1, 2], 900).trend == "trending"
    assert str(model.explain_for([1, 2], 900, at=5000)).startswith("Nothing")


@pytest.mark.parametrize("columns", [["user", "item"], ["user", "item", "time"]])
def test_an_item_from_another_market_has_no_cause(columns):
    home, abroad = at_random(), at_random(seed=1) + np.array([1000, 1000, 0])
    model = Recommender().fit(pd.concat([home, abroad])[columns])
    for user in range(10):
        assert len(model.explain(user, model.recommend(user, 1)["item"][0]).because)
        assert all(model.explain(user, item).because.empty for item in range(1000, 1200, 40))


@pytest.mark.parametrize("columns", [["user", "item"], ["user", "item", "time"]])
def test_a_repeat_says_how_often_and_is_not_its_own_cause(columns):
    X = favourites()[columns]
    model, counts = Recommender().fit(X), X[X["user"] == 7]["item"].value_counts()
    item, count = counts.index[0], counts.iloc[0]
    why = model.explain(7, item)
    assert why.n_times == count
    assert str(why).startswith(f"You have had it {count} times before.")
    assert item not in set(why.because["item"])
    assert model.explain_for([item, 3, item], item).n_times == 2
    assert model.explain(7, model.recommend(7, 1)["item"][0]).n_times == 0


def test_similar_items_are_those_of_the_same_people(model):
    similar = model.similar_items(41, n=5)
    assert len(similar) == 5
    assert similar["item"].between(40, 79).all()
    assert 41 not in set(similar["item"])
    assert similar["similarity"].between(0, 1).all()
    assert similar["similarity"].is_monotonic_decreasing


def test_users_for_an_item(model, log):
    top = model.recommend_users(45, n=5)
    assert top["rank"].tolist() == [1, 2, 3, 4, 5]
    assert (top["user"] % 5 == 1).all()
    assert not set(top["user"]) & set(log.query("item == 45")["user"])
    if "rating" in top:
        assert_allclose(top["rating"], model.predict([(user, 45) for user in top["user"]]))


def test_users_can_be_filtered(events, log):
    everyone = events.recommend_users(45, n=999)
    top = events.recommend_users(45, 5, [*range(60), 999], exclude=range(10))
    assert top["user"].tolist() == everyone.query("10 <= user < 60")["user"][:5].tolist()
    assert len(events.recommend_users(45, 999, exclude_seen=False)) == log["user"].nunique()
    assert events.recommend_users(45, candidates=[]).empty
    for method in events.recommend_users, events.similar_items:
        with pytest.raises(ValueError, match="no events or features"):
            method(999)


def test_the_shortlist_of_users_holds_the_best(events, monkeypatch):
    expected = events.recommend_users(45, n=5)
    monkeypatch.setattr(likely_users, "_USERS_SCORED", 1)
    assert_frame_equal(events.recommend_users(45, n=5), expected)
