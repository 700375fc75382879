"""Lists that hold items with no events, and lists for users with none."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

from skcf import Recommender
from skcf.metrics import evaluate_lists
from tests.base.test_features import FILMS, IDS, NEW, OLD_FILMS, PEOPLE, TRAIN, error, fit, reloaded
from tests.estimators import MAKERS

pytestmark = pytest.mark.filterwarnings("error::skcf.ColdStartWarning")
NEW_FILMS, NEW_PEOPLE = FILMS.index[::6], PEOPLE.index[::6]


@pytest.fixture(scope="module", params=["ratings", "events"])
def model(request):
    model = Recommender(item_features=FILMS, user_features=PEOPLE)
    return model.fit(TRAIN[IDS], TRAIN["rating"] if request.param == "ratings" else None)


def matches(top):
    """The share of listed films that are of the user's favourite genre. Chance gives a third."""
    genres = FILMS["genre"][top["item"]].to_numpy()
    return np.mean(genres == PEOPLE["favourite"][top["user"]].to_numpy())


def test_new_items_go_to_those_who_pick_their_like(model):
    top = model.recommend(n=3, candidates=NEW_FILMS)
    assert len(top) == 3 * len(model.users_)
    assert set(top["item"]) <= set(NEW_FILMS)
    assert matches(top) > 0.85


def test_new_users_start_from_their_features(model):
    assert matches(model.recommend(NEW_PEOPLE[::-1], n=5)) > 0.85
    assert matches(model.recommend(NEW_PEOPLE[::-1], n=3, candidates=NEW_FILMS)) > 0.85


def test_a_full_list_holds_every_described_item_once(model):
    top = model.recommend([1, 999], n=500, exclude_seen=False)
    for _, own in top.groupby("user"):
        assert sorted(own["item"]) == list(FILMS.index)
        assert own["score"].is_monotonic_decreasing
    if "rating" in top:
        np.testing.assert_array_equal(top["rating"][:49], model.predict(top[IDS][:49]))


def test_filters_hold_for_new_items_and_change_no_score(model):
    scores = model.recommend([1, 2], n=500, exclude_seen=False).set_index(IDS)["score"]
    for given, expected in [
        (
            {"candidates": {1: [0, 6, 7, 999], 2: [12]}, "exclude": {1: [6]}},
            [(1, 0), (1, 7), (1, 999), (2, 12)],
        ),
        ({"candidates": [0, 6], "exclude": [0]}, [(1, 6), (2, 6)]),
        ({"candidates": [7]}, [(1, 7), (2, 7)]),
    ]:
        top = model.recommend([1, 2], exclude_seen=False, **given).set_index(IDS).sort_index()
        assert list(top.index) == expected
        np.testing.assert_allclose(top["score"], scores.reindex(expected, fill_value=0), rtol=1e-6)


def test_lists_survive_saving(model):
    users = [0, 1, 2, 6]
    pd.testing.assert_frame_equal(
        reloaded(model).recommend(users, 200), model.recommend(users, 200)
    )


def test_new_items_count_in_an_evaluation(model):
    report = evaluate_lists(model, NEW["items"][IDS], k=60).loc["all", 60]
    assert report["recall"]["model"] > 0.5 > report["recall"]["popular"] == 0


def test_a_score_reads_the_features_of_new_users_from_x():
    columns, test = [*IDS, "favourite"], NEW["users"]
    model = Recommender(user_features=["favourite"]).fit(TRAIN[columns])
    with pytest.warns(match="new to the model"):
        plain = model.score(test[IDS])
    assert model.score(test[columns]) > 1.5 * plain


@pytest.mark.parametrize(
    "make",
    [
        lambda: Recommender(MAKERS["blend"](), item_features=OLD_FILMS, rank_by="rating"),
        lambda: Recommender(MAKERS["bayes"](item_features=OLD_FILMS)),
        lambda: Recommender(MAKERS["blend"](bayes__item_features=OLD_FILMS)),
        lambda: Recommender(make_pipeline(MAKERS["bayes"]()), item_features=OLD_FILMS),
        lambda: Recommender(
            GridSearchCV(MAKERS["bayes"](), {"n_factors": [6]}, cv=KFold(2, shuffle=True)),
            item_features=OLD_FILMS,
        ),
    ],
    ids=["blend", "set inside", "set on a member", "pipeline", "search"],
)
def test_added_features_reach_the_lists_and_the_rating_model(make):
    model = fit(make()).add_features(FILMS.loc[NEW_FILMS])
    assert matches(model.recommend(n=2, candidates=NEW_FILMS)) > 0.7
    assert error(model, NEW["items"]) < 0.5
    if hasattr(model.estimator_, "add_features"):
        assert error(model.estimator_, NEW["items"]) < 0.5


@pytest.mark.parametrize("copies", [1, 4], ids=["learnt again", "carried over"])
def test_a_new_item_is_listed_once_after_its_first_event(copies):
    rows = pd.concat([TRAIN.assign(user=TRAIN["user"] + 150 * n) for n in range(copies)])
    model = Recommender(item_features=FILMS).fit(rows[IDS]).partial_fit([(1, 6)])
    assert sorted(model.recommend(2, n=50, candidates=NEW_FILMS)["item"]) == list(NEW_FILMS)
    assert 6 not in set(model.recommend(1, n=50, candidates=NEW_FILMS)["item"])


def test_a_date_that_is_a_feature_is_not_the_time_of_an_event():
    rows = TRAIN[IDS].assign(date=pd.to_datetime(TRAIN["year"].astype(str), format="%Y"))
    with pytest.raises(ValueError, match="fitted with times"):
        Recommender(item_features=["date"]).fit(rows).recommend(1, at="2020-01-01")


def test_many_new_items_take_little_memory():
    table = pd.DataFrame({"genre": np.resize(FILMS["genre"].to_numpy(), 60_000)})
    table.loc[FILMS.index, "genre"] = FILMS["genre"]
    model = Recommender(item_features=table.rename_axis("item")).fit(TRAIN[IDS])
    tracemalloc.start()
    top = model.recommend(exclude={1: range(40_000)})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(top) == 10 * len(model.users_)
    assert top.query("user == 1")["item"].min() >= 40_000
    assert peak < 4 * len(table) * len(model.users_)  # a float32 for each pair


def test_one_described_item_among_the_rated_is_enough_to_list_others():
    table = pd.DataFrame({"kind": ["x", "y"]}, ["a", "new"])
    model = Recommender(item_features=table).fit([(1, "a"), (2, "b")])
    assert set(model.recommend(1)["item"]) == {"b", "new"}


def test_the_reason_for_a_new_item_weighs_what_it_adds_to_the_score():
    model = Recommender(item_features=FILMS).fit(TRAIN[IDS])
    basket = model.items_[:1]
    plain = model.recommend_for([], n=50, candidates=NEW_FILMS).set_index("item")["score"]
    lifted = model.recommend_for(basket, n=50, candidates=NEW_FILMS).set_index("item")["score"]
    lifts = lifted / plain
    weights = model.explain_for(basket, lifts.idxmax()).because["weight"]
    assert weights.sum() == pytest.approx(lifts.max() - 1, rel=0.2)  # The lift is softened.
