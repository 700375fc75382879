"""Each family of signals has a log on which the model fails without it, and lists have a floor."""

import io
import re
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import skcf
from skcf import Recommender
from skcf._recommend import signals
from skcf.metrics import evaluate_lists, ranking_scorer
from skcf.model_selection import LastNSplit, PerUserKFold, TimeSplit
from tests.recommend.logs import fashions, favourites, shop, two_parters

IDS = ["user", "item"]
# Any of these finds plain tastes, so each is tried without the others.
OF_TASTE = ["slim", "ease", "user_knn", "svd"]


def ndcg(log, splitter, families, **options):
    train, test = (log.iloc[rows] for rows in next(splitter.split(log)))
    return ranking_scorer(**options)(Recommender(signals=families).fit(train), test)


def all_but(*left_out):
    return [family for family in signals.FAMILIES if family not in left_out]


@pytest.mark.parametrize("family", OF_TASTE)
def test_each_family_of_taste_finds_the_groups(family):
    log, splitter = shop(4000, 300)[IDS], PerUserKFold(random_state=0)
    without = all_but(*OF_TASTE)
    assert ndcg(log, splitter, [*without, family]) > 2 * ndcg(log, splitter, without)


@pytest.mark.parametrize("family", OF_TASTE)
def test_each_family_of_taste_works_on_a_log_too_small_to_learn_from(family):
    top = Recommender(signals=family).fit(shop(450, 30)[IDS]).recommend(n=3)
    assert (top["item"] // 40 == top["user"] % 5).mean() > 0.8


@pytest.mark.parametrize(
    ("family", "log", "splitter", "options"),
    [
        ("sequence", two_parters(), LastNSplit(1), {"k": 1}),
        ("repeat", favourites(), LastNSplit(1), {"exclude_seen": False}),
        ("trend", fashions(), TimeSplit(0.05), {}),
    ],
    ids=["sequence", "repeat", "trend"],
)
def test_the_model_misses_this_family(family, log, splitter, options):
    assert ndcg(log, splitter, None, **options) > 1.3 * ndcg(
        log, splitter, all_but(family), **options
    )


@pytest.mark.parametrize("form", ["times", "rows", "counts", "quantities", "only quantities"])
def test_a_favourite_comes_first(form):
    log = favourites()
    counts = log.value_counts(IDS).reset_index()
    favourite = counts.groupby("user")["item"].first()
    quantities = np.random.default_rng(0).choice([1, 2, 12, 500], len(log))
    X, weights = {
        "times": (log, None),
        "rows": (log[IDS], None),
        "counts": (counts[IDS], counts["count"]),
        "quantities": (log, quantities),
        "only quantities": (log[IDS], quantities),
    }[form]
    top = Recommender().fit(X, sample_weight=weights).recommend(n=1, exclude_seen=False)
    assert np.mean(top["item"] == favourite) > 0.95


def test_lists_of_real_ratings_keep_their_quality(movielens):
    train, test = movielens
    ids = ["userId", "movieId"]
    ndcgs = evaluate_lists(Recommender().fit(train[ids]), test[ids]).loc["all", 10]["ndcg"]
    assert ndcgs["model"] > 0.31  # 0.319 as measured, and 0.177 for the chart
    log = pd.concat(movielens)[[*ids, "timestamp"]]
    assert ndcg(log, LastNSplit(5), None) > 0.09  # 0.097, and 0.038


@pytest.mark.parametrize("family", signals.FAMILIES)
def test_one_family_alone_makes_a_whole_model(family):
    log = favourites()
    model = Recommender(signals=[family]).fit(log).partial_fit(log[:3].assign(item=900))
    names = model.signal_weights_.index.str.removeprefix("own item: ")
    assert set(names) <= {signal.name for signal in signals.signals_of(family)}
    top = model.forget(items=3).recommend(exclude_seen=False)
    assert len(top) == 10 * len(model.users_)
    skcf.save(model, file := io.BytesIO())
    assert_frame_equal(skcf.load(file).recommend(exclude_seen=False), top)
    assert model.explain(7, top["item"][0]).item == top["item"][0]
    assert len(model.similar_items(5))


@pytest.mark.parametrize("given", [[], ["links"], 3, [["slim"]]])
def test_unknown_families_are_refused(given):
    with pytest.raises(ValueError, match=r"signals must be.*'user_knn'"):
        Recommender(signals=given).fit(shop())


def test_families_that_the_data_does_not_allow_are_left_out():
    pairs = shop()[IDS]
    both, one = (Recommender(signals=s).fit(pairs) for s in (["sequence", "ease"], "ease"))
    assert_frame_equal(both.recommend(), one.recommend())
    with pytest.raises(ValueError, match="needs times"):
        Recommender(signals=["sequence"]).fit(pairs)


def test_the_manual_s_new_family_is_one_module_and_one_name(monkeypatch, request):
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    toy = types.ModuleType("toy")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], vars(toy))
    monkeypatch.setitem(sys.modules, f"{signals.__name__}.toy", toy)
    signals.FAMILIES.append("toy")
    request.addfinalizer(signals.FAMILIES.pop)

    model = Recommender(signals=["toy"]).fit(shop())
    assert len(model.signal_weights_) == len(toy.SIGNALS)
    skcf.save(model, file := io.BytesIO())
    assert skcf.load(file).recommend_for([41, 42])["item"].between(40, 79).all()
    assert model.explain_for([1, 41], 42).because["item"].tolist() == [41]
