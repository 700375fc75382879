"""What `evaluate_lists` takes: tables of lists, Pipelines, searches, and the options."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skcf import BaselineCF, Recommender
from skcf.metrics import evaluate_lists, ranking_scorer
from skcf.model_selection import TimeSplit
from tests.recommend.logs import shop

IDS = ["user", "item"]
LOG = shop(2000, 150)
TRAIN, TEST = LOG[:1600][lambda rows: rows["user"] >= 10], LOG[1600:]


@pytest.fixture(scope="module")
def model():
    return Recommender().fit(TRAIN)


@pytest.fixture(scope="module")
def lists(model):
    return model.recommend(range(150), at=TEST.groupby("user")["time"].min())


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t,
        lambda t: t[IDS],
        lambda t: t.drop(columns="rank"),
        lambda t: t.sort_values("rank", kind="stable")[IDS],
        lambda t: t.sample(frac=1, random_state=0),
        lambda t: t.assign(rank=t["rank"] - 1)[::-1],
        lambda t: t.assign(rank=t["rank"].astype(str))[::-1],
        lambda t: t.assign(rank=10.0 * t["rank"], user=t["user"].astype(float)),
        lambda t: t.rename(columns={"user": "user_id", "item": "item_id", "rank": "Rank"})[::-1],
        lambda t: t[["rank", "item", "user"]].convert_dtypes(),
        lambda t: t[[*IDS, "rank"]].rename(columns={"rank": "position"})[::-1],
        lambda t: t.to_records(index=False),
        lambda t: t[IDS].to_numpy(),
        lambda t: list(t[IDS].itertuples(index=False, name=None)),
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
)
def test_a_model_s_lists_score_the_same_as_a_table(form, model, lists):
    expected = evaluate_lists(model, TEST, k=(3, 10))
    assert_frame_equal(evaluate_lists(form(lists), TEST, k=(3, 10), train=TRAIN), expected)


def test_columns_with_unusual_names(model, lists):
    names = {"user": "who", "item": "what", "time": "when"}
    train, test, table = (x.rename(columns=names) for x in (TRAIN, TEST, lists))
    with pytest.raises(ValueError, match=r"In train: .*Set user_col and item_col"):
        evaluate_lists(table, test, train=train)
    columns = {"user_col": "who", "item_col": "what", "time_col": "when"}
    for given in table, lists:
        report = evaluate_lists(given, test[["when", "what", "who"]], train=train, **columns)
        assert_frame_equal(report, evaluate_lists(model, TEST))
    report = evaluate_lists(lists, TEST, train=TRAIN, time_col=False)
    assert list(report.loc["all", 10].index) == ["model", "popular"]


def test_text_ids(lists):
    def as_text(table):
        return table.assign(**{name: table[name].map("id {:03}".format) for name in IDS})

    report = evaluate_lists(as_text(lists), as_text(TEST), train=as_text(TRAIN))
    assert_frame_equal(report, evaluate_lists(lists, TEST, train=TRAIN))


def test_several_are_compared_with_the_first(model, lists):
    given = {"z": lists[lists["rank"] < 8], "untimed": Recommender().fit(TRAIN[IDS]), 7: model}
    report = evaluate_lists(given, TEST).loc["known", 10]
    assert list(report.index) == ["z", "untimed", 7, "popular", "trending"]
    assert report["ndcg"][7] == evaluate_lists(model, TEST).loc["known", 10, "model"]["ndcg"]
    assert report.loc["z", ["ndcg_diff", "ndcg_diff_se"]].tolist() == [0, 0]
    assert report["ndcg_diff"][7] == pytest.approx(report["ndcg"][7] - report["ndcg"]["z"])
    assert report["ndcg_diff_se"][7] < report["ndcg_se"][7] / 2


def test_a_user_with_no_list_is_a_miss(lists):
    whole = evaluate_lists(lists, TEST, train=TRAIN, per_user=True).query("lists == 'model'")
    for kept in lists["user"] % 2 == 0, lists["user"] < 0:
        row = evaluate_lists(lists[kept], TEST, train=TRAIN).loc["all", 10, "model"]
        has_list = whole["user"].isin(lists["user"][kept])
        assert row["n_users"] == len(whole)
        assert row["ndcg"] == pytest.approx((whole["ndcg"] * has_list).mean())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.assign(rank=t["rank"].clip(2)), "rank 2 is twice in the list of the user 0"),
        (lambda t: t.assign(item=t["item"].where(t.index != 19, t["item"][10])), "item .* user 1"),
        (lambda t: pd.concat([t, t])[IDS], "twice"),
        (lambda t: t.assign(rank=t["rank"].where(t.index != 4)), "rank in row 4"),
        (lambda t: t.assign(rank=t["score"]), "not a whole number"),
        (lambda t: t.assign(rank="first"), "rank in row 0"),
        (lambda t: t.astype({"user": str}), "test rows have user ids that are integers"),
        (lambda t: t.astype({"item": str}), "test rows have item ids that are integers"),
        (lambda t: t.assign(item=t["item"].where(t.index != 3)), "item id in row 3"),
        (lambda t: t.drop(columns="rank")[::-1], "not in falling order"),
        (lambda t: t.groupby("user")["item"].agg(list).reset_index(), "explode"),
        (lambda t: t.drop(columns="user"), "one row for each listed item"),
        (lambda t: t.to_numpy(), "one row for each listed item"),
    ],
)
def test_a_bad_table_is_refused_by_name(spoil, message, model, lists):
    with pytest.raises(ValueError, match=f"In the lists 'theirs': .*{message}"):
        evaluate_lists({"ours": model, "theirs": spoil(lists)}, TEST)


def test_other_misuse(model, lists):
    for error, message, given, options in [
        (ValueError, "train=", lists, {}),
        (ValueError, "is empty", {}, {}),
        (ValueError, "that of a baseline", {"popular": lists}, {"train": TRAIN}),
        (ValueError, "training rows have user ids", lists, {"train": TRAIN.astype({"user": str})}),
        (ValueError, "Recommender's own", model, {"user_col": "user"}),
        (ValueError, "exclude_seen", model, {"exclude_seen": "no"}),
        (ValueError, "refit=True", GridSearchCV(model, {}), {}),
        (ValueError, "not fitted", Recommender(), {}),
        (ValueError, "In users: The test rows have user ids that are int", model, {"users": "a"}),
        (ValueError, "In candidates", model, {"candidates": [1.5]}),
        (TypeError, "pass a dict", [model, lists], {}),
        (TypeError, "collect", pl.from_pandas(lists).lazy(), {"train": TRAIN}),
        (TypeError, "k is the length", model, {"n": 5}),
        (TypeError, "one row for each listed item", {3: [1, 2], 4: [2, 5]}, {"train": TRAIN}),
        (TypeError, r"Recommender\(estimator\)", make_pipeline(BaselineCF()), {}),
    ]:
        with pytest.raises(error, match=message):
            evaluate_lists(given, TEST, **options)


def shifted(table):
    return table.assign(item=table["item"] + 1)


def test_pipelines_and_searches(model, lists):
    pipeline = make_pipeline(FunctionTransformer(shifted), Recommender())
    search = GridSearchCV(pipeline, {}, cv=TimeSplit(), scoring=ranking_scorer()).fit(TRAIN)
    expected = evaluate_lists(model, TEST)
    for given in pipeline.fit(TRAIN), search, FrozenEstimator(search):
        assert_frame_equal(evaluate_lists(given, TEST), expected)
        assert ranking_scorer()(given, TEST) == model.score(TEST)
    assert_frame_equal(evaluate_lists(pipeline, TEST, train=TRAIN), expected)
    assert not evaluate_lists({"a": pipeline, "b": search}, TEST).loc["all", 10, "b"]["ndcg_diff"]

    for other in model, lists:
        with pytest.raises(ValueError, match="change the ids"):
            evaluate_lists({"pipeline": pipeline, "other": other}, TEST)
    advised = {"model": pipeline[-1], "other": shifted(lists)}
    report = evaluate_lists(advised, pipeline[:-1].transform(TEST))
    assert_frame_equal(report.drop("other", level="lists"), expected)
    keeps_ids = make_pipeline(FunctionTransformer(), Recommender()).fit(TRAIN)
    assert not evaluate_lists({"a": keeps_ids, "b": lists}, TEST).loc["all", 10, "b"]["ndcg_diff"]


@pytest.mark.parametrize(
    "options",
    [
        {"exclude_seen": False},
        {"candidates": range(0, 300, 2)},
        {"candidates": {user: range(user, user + 99) for user in range(99)}, "exclude": [41, 80]},
        {"exclude": TRAIN[:300], "exclude_seen": False},
    ],
)
def test_the_options_are_those_of_recommend(options, model):
    report = evaluate_lists(model, TEST, **options)
    moments = TEST.groupby("user")["time"].min()
    exported = model.recommend(moments.index, at=moments, **options)
    assert_frame_equal(evaluate_lists(exported, TEST, train=TRAIN, **options), report)
    assert report["ndcg"]["all", 10, "model"] != model.score(TEST)
    scorer = pickle.loads(pickle.dumps(ranking_scorer("map", **options)))
    assert scorer(model, TEST) == report["map"]["all", 10, "model"]


def test_some_users_and_an_iterator_of_candidates(model):
    scorer = ranking_scorer(users=range(20, 60), candidates=iter(range(100)))
    expected = ranking_scorer(candidates=range(100))(model, TEST[TEST["user"].between(20, 59)])
    assert [scorer(model, TEST), scorer(model, TEST)] == [expected, expected]


@pytest.mark.parametrize("columns", [IDS, [*IDS, "time"]])
def test_own_favourites_are_those_had_most_often(columns):
    train = pd.DataFrame({"user": [1] * 6 + [2, 3], "item": list("bcccaadd"), "time": range(8)})
    test = pd.DataFrame({"user": [1], "item": ["?"], "time": [9]})
    model = Recommender().fit(train[columns])
    for item, rank in zip("cabd", range(1, 5), strict=True):
        report = evaluate_lists(model, test.assign(item=item)[columns], exclude_seen=False)
        assert report["mrr"]["known", 10, "own"] == 1 / rank


def test_quantities_leave_the_baselines_of_a_timed_log_alone(model):
    weighted = Recommender().fit(TRAIN, sample_weight=1 + TRAIN["item"] % 7 * 100)
    reports = [evaluate_lists(m, TEST, exclude_seen=False)["ndcg"] for m in (model, weighted)]
    assert reports[0].drop("model", level="lists").equals(reports[1].drop("model", level="lists"))


def test_only_likes_are_hits_even_if_training_had_no_ratings(model, lists):
    stars = np.where(TEST["item"] % 3 == 0, 1, 5)
    expected = evaluate_lists(model, TEST, stars, threshold=5)
    assert expected["n_users"].iloc[0] < evaluate_lists(model, TEST)["n_users"].iloc[0]
    assert_frame_equal(evaluate_lists(model, TEST, stars), expected)
    assert_frame_equal(evaluate_lists(lists, TEST, stars, train=TRAIN), expected)
    assert model.score(TEST, stars) == expected["ndcg"].iloc[0]
    assert model.score(TEST, np.ones(len(TEST))) == model.score(TEST)


def test_ratings_in_train_say_what_a_like_is(lists):
    train, stars = TRAIN.assign(rating=1 + TRAIN.index % 2), 1 + TEST["item"] % 5
    report = evaluate_lists(lists, TEST, stars, train=train)
    assert_frame_equal(report, evaluate_lists(lists, TEST, stars, threshold=2, train=train))


def test_a_model_with_ratings_says_what_a_like_is_wherever_it_stands(model):
    rated, stars = Recommender(BaselineCF()).fit(TRAIN, 1 + TRAIN.index % 2), 1 + TEST["item"] % 5
    expected = evaluate_lists(rated, TEST, stars, threshold=2).loc["all", 10, "model"]["ndcg"]
    for train in None, TRAIN:
        report = evaluate_lists({"first": model, "rated": rated}, TEST, stars, train=train)
        assert report.loc["all", 10, "rated"]["ndcg"] == expected


@pytest.mark.parametrize("names", [("item", "user"), ("user", "rank"), ("score", "position")])
def test_ids_may_have_the_names_of_a_list_s_columns(names, model, lists):
    train, test = (rows.set_axis([*names, "time"], axis=1) for rows in (TRAIN, TEST))
    renamed = Recommender(user_col=names[0], item_col=names[1]).fit(train)
    report = evaluate_lists({"own": renamed, "exported": lists}, test)
    assert renamed.score(test) == model.score(TEST)
    assert report["ndcg_diff"]["all", 10, "exported"] == 0


def test_arrays_of_another_width_are_not_guessed(lists):
    train, test = (rows[["item", "user", "time"]].to_numpy() for rows in (TRAIN, TEST))
    given = {"train": train, "user_col": 1, "item_col": 0, "time_col": False}
    with pytest.raises(ValueError, match="In X: Name the columns, or give the same 3"):
        evaluate_lists(lists, test[:, :2], **given)
    expected = evaluate_lists(lists, TEST[IDS], train=TRAIN[IDS])
    for advised in test, TEST[IDS]:
        assert_frame_equal(evaluate_lists(lists, advised, **given), expected)


def test_a_dict_of_each_user_s_items_is_converted_as_the_error_says(lists):
    by_user = lists.groupby("user")["item"].agg(list).to_dict() | {999: []}
    with pytest.raises(TypeError, match=r"pandas\.Series") as error:
        evaluate_lists(by_user, TEST, train=TRAIN)
    advice = str(error.value).rpartition("with ")[2].removesuffix(".")
    report = evaluate_lists(eval(advice, {"pandas": pd, "lists": by_user}), TEST, train=TRAIN)
    assert_frame_equal(report, evaluate_lists(lists, TEST, train=TRAIN))


def test_a_score_of_nothing_names_its_cause(model, lists):
    with pytest.warns(UndefinedMetricWarning, match="row numbers"):
        evaluate_lists(lists.assign(user=lists["user"] + 1000), TEST, train=TRAIN)
    with pytest.warns(UndefinedMetricWarning, match="must include their test items"):
        assert evaluate_lists(model, TEST, candidates={1: [199]})["ndcg"].isna().all()
