"""Which moment a list is for, and that it cannot see what comes from then on."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skcf import Recommender
from skcf._recommend.hold_outs import hold_outs
from skcf.metrics import evaluate_lists, ranking_scorer
from skcf.model_selection import LastNSplit, PerUserKFold, TimeSplit
from tests.recommend.logs import daily_deals, serials, shop

IDS = ["user", "item"]


def split(log, splitter):
    return [log.iloc[rows] for rows in next(splitter.split(log))]


@pytest.mark.parametrize(
    "log",
    [
        daily_deals(),
        daily_deals(are_new=True),
        daily_deals(n_items=1000, n_days=10, share=0.6, seed=4),
        daily_deals(n_items=2000, n_days=100, share=0.8, n_events=16_000),
    ],
    ids=["old items", "new items", "few days", "mostly deals"],
)
def test_no_list_foresees_the_deal_of_the_day(log):
    train, test = split(log, LastNSplit(1))
    model = Recommender().fit(train)
    for options in {}, {"at": "last_event"}, {"exclude_seen": False}:
        assert evaluate_lists(model, test, **options)["ndcg"].max() < 0.05


def test_the_ranker_s_cases_know_nothing_from_their_moments_on():
    model = Recommender().fit(daily_deals())
    log = model._state.model.interest.log
    trends, n_cases = model._state.model.interest.trends, 0
    for shown, _, events, cases, held in (make() for make in hold_outs(log)):
        n_cases += len(cases.users)
        assert shown.times.max() < cases.moments.min()
        n_earlier = (log.times[log.is_item_visit] < cases.moments[:, None]).sum(axis=1)
        assert (trends.clock(cases.moments) == n_earlier).all()
        has_history = cases.firsts < cases.stops
        assert (events.times[cases.stops - 1] <= cases.moments)[has_history].all()
        # What is held out is what the user did next.
        assert (log.users[cases.stops] == cases.users).all()
        assert (log.items[cases.stops] == held.columns[held.starts[:-1]]).all()
    assert n_cases > 1000


def test_an_item_is_not_listed_before_its_first_event():
    log = daily_deals(are_new=True)
    model, moment = Recommender().fit(log), pd.Timestamp("2025-01-20")
    existing = set(log["item"][log["time"] <= moment])
    for candidates in None, model.items_, {0: model.items_}:
        listed = model.recommend(0, 1000, candidates, exclude_seen=False, at=moment)
        assert set(listed["item"]) == existing


def test_lists_for_the_last_event_are_the_same_exported_or_judged():
    train, test = split(daily_deals(), LastNSplit(1))
    model = Recommender().fit(train)
    both = {"model": model, "exported": model.recommend(at="last_event")}
    report = evaluate_lists(both, test, at="last_event").loc["all", 10]
    assert report.loc["exported"].to_dict() == report.loc["model"].to_dict()
    assert ranking_scorer(at="last_event")(model, test[IDS]) == report.loc["model", "ndcg"]


def test_the_last_event_is_the_right_moment_for_a_user_s_next_item(movielens):
    log = pd.concat(movielens)[["userId", "movieId", "timestamp"]]
    train, test = split(log, LastNSplit(3))
    model = Recommender().fit(train)
    lists = {"own moment": model.recommend(at="last_event"), "end of the log": model.recommend()}
    late = evaluate_lists(lists, test, train=train).loc["all", 10, "end of the log"]
    assert late["ndcg_diff"] < -2 * late["ndcg_diff_se"]


def test_who_has_no_last_event_gets_the_latest_moment():
    model = Recommender().fit(shop())
    assert_frame_equal(model.recommend(-1, at="last_event"), model.recommend(-1))
    assert_frame_equal(model.recommend_for([3], at="last_event"), model.recommend_for([3]))
    assert len(model.explain(3, 121, at="last_event").because)


def test_test_rows_without_their_times_are_refused_and_the_advice_works():
    train, test = split(shop(), TimeSplit())
    model = Recommender().fit(train)
    for judge in model.score, lambda X: evaluate_lists(model.recommend(), X, train=train):
        with pytest.raises(ValueError, match="Keep the time column"):
            judge(test[IDS])
    start = test["time"].min()
    assert ranking_scorer(at=start)(model, test[IDS]) == model.score(test.assign(time=start))
    assert Recommender(time_col=False).fit(train).score(test[IDS]) > 0.1


def test_a_moment_for_some_users_leaves_the_others_theirs():
    train, test = split(shop(), LastNSplit(2))
    model, moments = Recommender().fit(train), test.groupby("user")["time"].min()
    assert_frame_equal(evaluate_lists(model, test, at=moments[:9]), evaluate_lists(model, test))
    early = evaluate_lists(model, test, k=200, at={3: 60}, per_user=True).query("user == 3")
    assert early["novelty"].nunique() == 1  # There was only one item to list.


@pytest.mark.parametrize("n_times", [1, 2])
def test_a_log_with_very_few_times_still_gets_lists(n_times):
    log = shop(3000, 200).assign(time=lambda rows: rows.index % n_times)
    train, test = split(log, PerUserKFold(random_state=0))
    model = Recommender().fit(train)
    assert model.score(test) > 0.7 * Recommender().fit(train[IDS]).score(test[IDS])
    assert len(model.recommend(at="last_event")) == 10 * len(model.users_)


def test_a_user_s_own_events_count_up_to_the_moment_and_at_it():
    rows = [(1, "a", 1), (1, "b", 50), (1, "c", 60), (1, "c", 70), (2, "d", 2)]
    model = Recommender().fit(pd.DataFrame(rows, columns=[*IDS, "time"]))
    test = pd.DataFrame([(1, "b", 50), (1, "c", 50)], columns=[*IDS, "time"])
    recalls = evaluate_lists(model, test, exclude_seen=False).loc["all", 10]["recall"]
    assert recalls.to_dict() == {"model": 0.5, "popular": 0, "trending": 0, "own": 0.5}


def test_with_made_up_times_the_ranker_learns_from_short_and_long_absences():
    log = serials()
    log["time"] = 86_400 * log.groupby("user").cumcount()
    waits = []
    for make in hold_outs(Recommender().fit(log)._state.model.interest.log):
        _, _, events, cases, _ = make()
        waits += list(cases.moments - events.times[cases.stops - 1])
    assert np.quantile(waits, 0.1) < 1
    assert np.quantile(waits, 0.9) == 86_400


def test_a_moment_needs_times():
    train, test = split(shop(), TimeSplit())
    with pytest.raises(ValueError, match="at= needs"):
        evaluate_lists(Recommender().fit(train[IDS]), test, at="last_event")
    with pytest.raises(ValueError, match='neither "last_event" nor a time'):
        evaluate_lists(Recommender().fit(train), test, at="last")
