"""`boost`, `groups` and `novelty`, against the plain scores of the whole catalogue."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from skcf import BaselineCF, ColdStartWarning, Recommender
from skcf.metrics import evaluate_lists, ranking_scorer

N_ITEMS, N_NEW = 1200, 600
USERS = [7, 3, 9999, 5]
RANDOM = np.random.default_rng(0)
ALL = np.arange(N_ITEMS + N_NEW)
RULES = {
    "margins": {"boost": pd.Series(RANDOM.lognormal(size=len(ALL)), ALL)},
    "promotion": {"boost": dict.fromkeys([N_ITEMS - 1, N_ITEMS - 2, N_ITEMS + 500], 1e6)},
    "novelty": {"novelty": 0.4},
    "families": {"groups": pd.Series(ALL // 5, ALL)},
    "rare groups": {"groups": pd.Series(np.maximum(ALL // 50 - 19, 0), ALL)},
    "few groups": {"groups": pd.Series(ALL // 500, ALL), "max_per_group": 2},
    "one sponsored": {
        "boost": dict.fromkeys(ALL[::2], 1e3),
        "groups": dict.fromkeys(ALL[::2], "a"),
    },
    "all": {
        "boost": pd.Series(RANDOM.lognormal(size=len(ALL)), ALL),
        "groups": pd.Series(ALL % 7, ALL).where(ALL % 3 > 0),
        "max_per_group": 2,
        "novelty": 0.25,
    },
}
FILTERS = {
    "none": {},
    "repeats": {"exclude_seen": False},
    "in stock": {"candidates": ALL[ALL % 3 < 2], "exclude": {3: ALL[::4], 7: ALL[:300]}},
    "own": {"candidates": {user: RANDOM.choice(N_ITEMS, 300) for user in USERS}},
    "moments": {"at": {7: 6000, 3: 9000}},
}


@pytest.fixture(scope="module")
def log():
    """A catalogue far larger than a shortlist, in which the low numbers sell best."""
    random = np.random.default_rng(0)
    users = random.integers(500, size=12_000)
    items = (N_ITEMS * random.random(len(users)) ** 3).astype(int) // 4 * 4 + users % 4
    items[:N_ITEMS] = np.arange(N_ITEMS)
    return pd.DataFrame({"user": users, "item": items, "time": np.arange(len(users))})


@pytest.fixture(scope="module")
def plain(log):
    return Recommender().fit(log)


@pytest.fixture(scope="module", params=["events", "ratings", "by rating", "features"])
def model(request, log, plain):
    if request.param == "events":
        return plain
    if request.param == "features":
        features = pd.DataFrame({"item": ALL, "kind": (ALL % 4).astype(str), "size": ALL % 401})
        return Recommender(item_features=features).fit(log)
    rank_by = "interest" if request.param == "ratings" else "rating"
    return Recommender(BaselineCF(), rank_by=rank_by).fit(log, 1 + (log["item"] + log["time"]) % 5)


def by_hand(everything, log, n=10, boost=None, groups=None, max_per_group=1, novelty=0):
    n_users = log.groupby("item")["user"].nunique()
    factors = [
        (1 if boost is None else boost.get(item, 1)) / n_users.get(item, 1) ** novelty
        for item in everything["item"]
    ]
    table = everything.assign(score=everything["score"] * factors)
    table = table.sort_values("score", ascending=False, kind="stable")
    if groups is not None:
        places = table.groupby(["user", table["item"].map(groups)]).cumcount()
        table = table[~(places >= max_per_group)]  # An item with no group has no place.
    return table.groupby("user").head(n)


@pytest.mark.parametrize("filters", FILTERS.values(), ids=FILTERS)
@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
def test_steered_lists_follow_the_formulas(model, log, rules, filters):
    wanted = by_hand(model.recommend(USERS, n=len(ALL), **filters), log, **rules)
    top = model.recommend(USERS, **rules, **filters)

    assert top["user"].value_counts().to_dict() == wanted["user"].value_counts().to_dict()
    assert (top["rank"] == top.groupby("user").cumcount() + 1).all()
    assert (top.groupby("user")["score"].diff().fillna(0) <= 0).all()
    shared = top.merge(wanted, on=["user", "item"])
    assert len(shared) >= 0.9 * len(wanted)
    np.testing.assert_allclose(shared["score_x"], shared["score_y"], rtol=1e-6)
    if "groups" in rules:
        sizes = top.groupby(["user", top["item"].map(rules["groups"])]).size()
        assert (sizes <= rules.get("max_per_group", 1)).all()


def test_a_list_is_the_same_alone_in_a_batch_and_on_two_threads(model):
    batch = model.recommend(**RULES["all"])
    alone = model.recommend(5, **RULES["all"])
    assert_frame_equal(alone, batch[batch["user"] == 5].reset_index(drop=True))
    threaded = pickle.loads(pickle.dumps(model)).set_params(n_jobs=2)
    assert_frame_equal(threaded.recommend(**RULES["all"]), batch)


@pytest.mark.parametrize("user", [None, 7])
def test_visitors_are_steered_alike(model, log, user):
    everything = model.recommend_for([4, 8], n=len(ALL), user=user).assign(user=0)
    top = model.recommend_for([4, 8], user=user, **RULES["all"])
    assert top["item"].tolist() == by_hand(everything, log, **RULES["all"])["item"].tolist()


def test_a_boost_reaches_the_least_likely_item(model):
    last = model.recommend(7, n=len(ALL))["item"].iloc[-1]
    assert model.recommend(7, n=1, boost={last: 1e30})["item"].tolist() == [last]


@pytest.mark.parametrize("rules", [{"boost": {}}, {"groups": {}}, {"boost": {4: 1}}])
def test_rules_that_say_nothing_change_nothing(model, rules):
    assert_frame_equal(model.recommend(USERS, **rules), model.recommend(USERS))


def test_the_factor_0_comes_last_but_fills_a_list(plain):
    first, second = plain.recommend(7, n=2)["item"]
    top = plain.recommend(7, candidates=[first, second], boost={first: 0})
    assert top["item"].tolist() == [second, first]
    assert top["score"].iloc[-1] == 0
    assert len(plain.recommend(7, boost=pd.Series(0, ALL))) == 10


def test_a_boost_lifts_a_negative_rating(log):
    model = Recommender(BaselineCF(), rank_by="rating").fit(log, -1 - log["item"] % 5)
    second = model.recommend(7, n=2)["item"][1]
    assert model.recommend(7, n=1, boost={second: 2})["item"][0] == second


def test_unknown_candidates_keep_to_their_groups_and_fill_a_list(plain):
    unknown = range(5000, 6000)
    groups = {4: 10, **{item: item // 500 for item in unknown}}
    top = plain.recommend(9999, candidates=[4, *unknown], exclude={9999: [5500]}, groups=groups)
    assert top["item"].tolist() == [4, 5501]


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_a_change_in_place_is_seen(plain, form):
    boost, groups = form({1100: 1e9, 1101: 1.0}), form({1100: "a", 1101: "b"})
    assert plain.recommend(9999, n=1, boost=boost, groups=groups)["item"][0] == 1100
    boost[1101] = 1e18
    assert plain.recommend(9999, n=2, boost=boost, groups=groups)["item"].tolist() == [1101, 1100]
    groups[1101] = "a"
    assert 1100 not in plain.recommend(9999, boost=boost, groups=groups)["item"].tolist()


def test_rules_are_read_again_after_an_update_and_are_not_saved(log):
    model, boost = Recommender().fit(log[:1000].assign(item=log["item"] + 1)), {0: 1e9, 1: 1}
    size = len(pickle.dumps(model))
    assert model.recommend(9999, n=1, boost=boost)["item"][0] != 0
    assert len(pickle.dumps(model)) == size
    assert model.partial_fit(log[:1]).recommend(9999, n=1, boost=boost)["item"][0] == 0


@pytest.mark.parametrize(
    "boost",
    [
        {1100: Decimal(10**9)},
        {np.int32(1100): 10**9, 77_777: 2},
        pd.Series([10**9, 10**9], [1100, 1100], dtype="Int64"),
        pd.Series([1e9], pd.CategoricalIndex([1100])),
        pd.Series(np.where(ALL == 1100, 1e9, 1)),
    ],
)
def test_forms_of_a_boost(plain, boost):
    assert_frame_equal(plain.recommend(7, boost=boost), plain.recommend(7, boost={1100: 1e9}))


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"boost": {4: -1}}, "In boost: The factor of the item 4 is -1"),
        ({"boost": {4: np.inf}}, "item 4 is inf"),
        ({"boost": {3: 1, 4: np.nan}}, "item 4 is missing"),
        ({"boost": {4: None}}, "item 4 is missing"),
        ({"boost": pd.Series([1, None], [3, 4], dtype="Int64")}, "item 4 is missing"),
        ({"boost": {4: "2"}}, "must be numbers"),
        ({"boost": pd.Series([True], [4])}, "must be numbers"),
        ({"boost": {"4": 2}}, "In boost: .* integers"),
        ({"boost": pd.Series([1, 2], [4, 4])}, "item 4 has more than one factor"),
        ({"boost": [4]}, "Series or a dict"),
        ({"boost": pl.Series([2.0])}, "pandas Series or a dict"),
        ({"groups": {"4": "a"}}, "In groups: .* integers"),
        ({"groups": {4: ["a", "b"]}}, "one group"),
        ({"groups": pd.Series(["a", "b"], [4, 4])}, "item 4 has more than one group"),
        ({"groups": {4: "a"}, "max_per_group": 0}, "max_per_group must be"),
        ({"max_per_group": 2}, "needs groups"),
        ({"novelty": -0.5}, "novelty must be"),
        ({"novelty": np.nan}, "novelty must be"),
    ],
)
def test_bad_rules(plain, rules, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plain.recommend(7, **rules)
    with pytest.raises((TypeError, ValueError), match=message):
        plain.recommend_for([4], **rules)


def test_row_numbers_are_not_taken_for_ids():
    model = Recommender().fit([(1, 1), (1, 2), (2, 3)])
    products = pd.DataFrame({"item": [1, 2, 3], "margin": [1, 9, 1]})
    with pytest.raises(ValueError, match="row numbers"):
        model.recommend(2, boost=products["margin"])
    assert model.recommend(2, boost=products.set_index("item")["margin"])["item"][0] == 2


def test_rules_for_other_items_alone_get_a_warning(plain):
    with pytest.warns(ColdStartWarning, match="No item of boost") as warned:
        plain.recommend(7, boost={55_555: 2})
    assert warned[0].filename == __file__


def test_steered_lists_are_judged(log):
    train, test = log[:10_000], log[10_000:][["user", "item"]]
    model = Recommender(time_col=False).fit(train[["user", "item"]])
    given = {"model": model, "table": model.recommend(test["user"], **RULES["all"])}
    steered = evaluate_lists(given, test, **RULES["all"]).loc["all", 10]["ndcg"]
    unsteered = evaluate_lists(given, test).loc["all", 10]["ndcg"]

    assert steered["model"] == steered["table"] != unsteered["model"]
    assert steered["popular"] == unsteered["popular"]
    assert ranking_scorer(**RULES["all"])(model, test) == pytest.approx(steered["model"])
    with pytest.raises(ValueError, match="A table stays as it is"):
        evaluate_lists(given["table"], test, train=train[["user", "item"]], novelty=0.5)


def test_a_gap_in_earlier_groups_does_not_trouble_later_ones(plain):
    for group, n_listed in (pd.NA, 2), ("a", 1):
        assert len(plain.recommend(9999, candidates=[4, 5], groups={4: group, 5: "a"})) == n_listed
