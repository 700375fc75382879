"""Lists from events alone: counts, times, trends, updates and files."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import skcf
from skcf import BaselineCF, Recommender
from skcf._kernels import products as kernels
from skcf.metrics import evaluate_lists
from skcf.model_selection import LastNSplit, PerUserKFold, TimeSplit
from tests.recommend.logs import at_random, favourites, serials, shop

IDS = ["user", "item"]


@pytest.fixture(scope="module")
def log():
    return shop(4000, 300)


@pytest.fixture(scope="module")
def model(log):
    return Recommender().fit(log)


def burst(item, users, time):
    return pd.DataFrame({"user": users, "item": item, "time": time})


@pytest.mark.parametrize("columns", [IDS, [*IDS, "time"]])
@pytest.mark.parametrize("n_events", [400, 4000], ids=["fixed mix", "learnt"])
def test_lists_follow_each_user_s_taste(columns, n_events):
    X = shop(n_events, n_events // 8)[columns]
    top = Recommender().fit(X).recommend(n=3)
    assert list(top) == ["user", "item", "rank", "score"]
    assert top.merge(X).empty
    assert (top["item"] // 40 == top["user"] % 5).mean() > 0.95


def test_without_ratings_there_is_no_prediction(model, log):
    assert not hasattr(model, "predict")
    assert not hasattr(model, "estimator_")
    with pytest.raises(ValueError, match="fitted without y"):
        model.partial_fit(log[:2], [4, 5])
    with pytest.raises(ValueError, match="requires y"):
        Recommender(BaselineCF()).fit(log)
    with pytest.raises(ValueError, match="requires y"):
        Recommender().fit(log[:99], np.arange(99) % 5).partial_fit(log[:2])
    for params in {"threshold": 1}, {"rank_by": "rating"}:
        with pytest.raises(ValueError, match="need ratings"):
            Recommender(**params).fit(log)


def test_ratings_get_a_model_by_default(ratings):
    first, second = (Recommender().fit(*ratings) for _ in range(2))
    assert isinstance(first.estimator_, skcf.BayesianFactorization)
    assert_frame_equal(first.recommend(), second.recommend(), check_exact=True)
    assert {"slim, liked", "slim, disliked"} < set(first.signal_weights_.index)


@pytest.mark.parametrize(
    "rows", [[(1, 1, 5)], [(1, 1, 5), (1, 2, 5)], [(1, 1, 5), (2, 2, 6)] * 400]
)
def test_the_smallest_logs(rows):
    X = pd.DataFrame(rows, columns=[*IDS, "time"])
    for table in X, X[IDS], X.assign(time=np.arange(len(X))):
        model = Recommender().fit(table)
        assert set(model.recommend(99)["item"]) == set(X["item"])
        assert model.recommend(exclude_seen=False)["score"].between(0, 1).all()


def test_row_order_threads_and_batches_change_nothing(log, monkeypatch):
    X = log.assign(time=log["time"] // 3600)
    weights = pd.Series(np.random.default_rng(0).random(len(X)))
    expected = Recommender().fit(X, sample_weight=weights).recommend()
    monkeypatch.setattr("skcf._utils.parallel._SHORTEST_CHUNK", 1e-3)
    X = X.sample(frac=1, random_state=0)
    model = Recommender(n_jobs=2).fit(X, sample_weight=weights[X.index])
    assert_frame_equal(model.recommend(), expected, check_exact=True)
    alone = pd.concat([model.recommend(user) for user in range(20)], ignore_index=True)
    assert_frame_equal(alone, expected[:200], check_exact=True)


@pytest.mark.parametrize("columns", [IDS, [*IDS, "time"]])
def test_a_weight_is_a_number_of_rows(columns):
    X = shop()[columns].drop_duplicates()
    counts = np.random.default_rng(0).integers(4, size=len(X)) * (X["user"] != 7)
    weighted = Recommender().fit(X, sample_weight=counts)
    repeated = Recommender().fit(X.loc[X.index.repeat(counts)])
    for options in {}, {"exclude_seen": False}:
        assert_frame_equal(weighted.recommend(**options), repeated.recommend(**options))
    assert 7 not in weighted.users_
    rescaled = Recommender().fit(X, sample_weight=1024 * counts)
    assert_frame_equal(weighted.recommend(), rescaled.recommend())


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [0, 0], [1], ["a", "b"]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        Recommender().fit([(1, 1), (1, 2)], sample_weight=weights)


@pytest.mark.parametrize("columns", [IDS, [*IDS, "time"]])
def test_repeated_events_count(columns):
    once = [(user, item, user) for user in range(10) for item in "ab"]
    for item in "ab":
        again = [(user, item, 10_000 + user) for user in range(10)]
        X = pd.DataFrame(once + again, columns=[*IDS, "time"])[columns]
        assert Recommender().fit(X).recommend(99)["item"][0] == item


@pytest.mark.parametrize("columns", [IDS, [*IDS, "time"]])
@pytest.mark.parametrize(
    ("n_rows", "quantity", "wait"),
    [(1, 10**6, 1), (20_000, 1, 1), (300, 5, 4000)],
    ids=["a bulk order", "a run of clicks", "visit after visit"],
)
def test_one_account_cannot_make_a_trend(n_rows, quantity, wait, columns):
    log = at_random(12_000, 600).assign(time=lambda rows: 600 * rows["time"])
    rows = burst(900, 0, log["time"].max() + wait * np.arange(n_rows))
    weights = np.append(np.ones(len(log)), np.full(n_rows, quantity))
    model = Recommender().fit(pd.concat([log, rows])[columns], sample_weight=weights)
    for exclude_seen in True, False:
        top = model.recommend(range(1, 700), exclude_seen=exclude_seen)
        assert (top["item"] == 900).sum() < 0.01 * 699


@pytest.mark.parametrize("columns", [IDS, [*IDS, "time"]])
def test_one_repeated_row_changes_next_to_nothing(columns):
    X = shop(6000, 400).drop_duplicates(IDS)[columns]
    model = Recommender().fit(X)
    before, weights = model.recommend(), model.signal_weights_
    after = model.partial_fit(X[-1:]).recommend()
    assert len(before.merge(after, on=IDS)) > 0.99 * len(before)
    assert_frame_equal(model.signal_weights_, weights)


def test_counts_keep_their_meaning_as_repeated_rows_come_in():
    counts = favourites().value_counts(IDS).reset_index()
    model = Recommender().fit(counts[IDS], sample_weight=counts["count"])
    before = model.recommend(n=1, exclude_seen=False)
    for day in range(3):
        model.partial_fit(counts[IDS].sample(frac=0.2, replace=True, random_state=day))
    model.partial_fit([(0, 0)] * 1000)
    assert np.mean(model.recommend(n=1, exclude_seen=False)["item"] == before["item"]) > 0.95
    user, item, count = counts.iloc[0]
    assert count <= model.explain(user, item).n_times <= count + 9


def test_rows_that_come_one_by_one_all_count():
    X = shop(400, 100)[IDS]
    model, pair = Recommender().fit(X), tuple(X.iloc[0].tolist())
    before = model.explain(*pair).n_times
    for _ in range(5):
        model.partial_fit([pair])
    assert model.explain(*pair).n_times == before + 5


def test_scores_run_on_smoothly_past_the_shortlist():
    X = at_random(20_000, 500).assign(item=lambda rows: rows["item"] * 3 + rows["user"] % 3)
    model = Recommender().fit(X[IDS])
    top = model.recommend(range(50), n=400)
    scores = top["score"].to_numpy().reshape(50, 400)
    assert (scores[:, 100:-1] / scores[:, 101:]).max() < 3
    assert_frame_equal(
        top[top["rank"] <= 100].reset_index(drop=True), model.recommend(range(50), 100)
    )


def test_a_verbose_fit_shows_its_progress(log, capsys):
    Recommender().fit(log)
    assert capsys.readouterr().err == ""
    Recommender(verbose=1).fit(log[IDS])
    shown = capsys.readouterr().err
    assert all(f"{step}/3" in shown for step in range(4))


def test_order_is_learnt():
    X = serials()
    model = Recommender().fit(X)
    following = (X.groupby("user")["item"].last() + 1) % 100
    assert np.mean(model.recommend(n=1)["item"] == following) > 0.95
    without_time = Recommender(time_col=False).fit(X)
    assert_frame_equal(without_time.recommend(), Recommender().fit(X[IDS]).recommend())
    assert np.mean(without_time.recommend(n=1)["item"] == following) < 0.7


def test_lists_are_for_their_moment(log):
    X = pd.concat([log, burst(900, range(150), 100_000), burst(901, range(150), 240_000)])
    model = Recommender().fit(X)
    assert model.recommend(999)["item"][0] == 901
    assert model.recommend(999, at=100_000)["item"][0] == 900
    assert {900, 901}.isdisjoint(model.recommend(999, n=100, at=99_999)["item"])
    moments = pd.Series({998: 100_500, 5: 0})
    assert model.recommend([999, 998], n=1, at=moments)["item"].tolist() == [901, 900]
    assert_frame_equal(model.recommend(at=240_000), model.recommend())


def test_times_may_be_dates(model, log):
    dated = log.assign(time=pd.to_datetime(log["time"], unit="s")).rename(columns={"time": "date"})
    expected, other = model.recommend(at=86_400), Recommender().fit(pl.from_pandas(dated))
    for at in "1970-01-02", pd.Timestamp("1970-01-02 01:00+01:00"), np.datetime64("1970-01-02"):
        assert_frame_equal(other.recommend(at=at), expected)


def test_bad_moments_are_explained(model, log):
    for at in "soon", pd.NaT, [1, 2], pd.Series([1, 2], [3, 3]), {12345: 1}:
        with pytest.raises(ValueError, match="at="):
            model.recommend(3, at=at)
    with pytest.raises(ValueError, match="fitted with times"):
        Recommender().fit(log[IDS][:50]).recommend(at=5)
    with pytest.raises(ValueError, match=r"to_datetime.*time_col=False"):
        Recommender().fit(log[:50].assign(time="week 3"))
    with pytest.raises(ValueError, match="to_datetime"):
        Recommender(time_col="time").fit(log[:50].assign(time="noon"))


@pytest.mark.parametrize("cv", [TimeSplit(0.2), LastNSplit(2), PerUserKFold(4, random_state=0)])
def test_random_events_leak_nothing(cv):
    X = at_random(8000, 600)
    train, test = (X.iloc[rows] for rows in next(cv.split(X)))
    scores = evaluate_lists(Recommender().fit(train), test, per_user=True)
    scores = scores.pivot(index="user", columns="lists", values="ndcg")
    gains = scores["model"] - scores["popular"]
    assert gains.mean() < 2 * gains.sem()
    assert scores["model"].mean() > 0.85 * scores["popular"].mean()


@pytest.mark.parametrize("size", [100, 250, 1500], ids=["rows", "tables", "everything"])
def test_an_update_follows_the_new_trend(size):
    X = shop(4000 + size + 1000, 300)
    old, day, test = X[:4000], X[4000:-1000], X[-1000:]
    day = pd.concat([day, burst(-1, range(0, 300, 5), day["time"].max())])
    updated, refit = (
        Recommender().fit(old).partial_fit(day),
        Recommender().fit(pd.concat([old, day])),
    )
    assert updated.recommend(999)["item"][0] == -1
    assert updated.score(test) > 0.95 * refit.score(test)


def test_a_new_item_that_takes_off_reaches_users_like_its_fans(log):
    model = Recommender().fit(log[IDS]).partial_fit([(user, -1) for user in range(5, 200, 5)])
    top = model.recommend(range(200, 300), n=5)
    assert set(top["user"][top["item"] == -1] % 5) == {0}


def test_rows_without_times_are_added_at_the_latest(model, log):
    new, end = pd.DataFrame({"user": 999, "item": [1, 2]}), log["time"].max()
    first, second = (pickle.loads(pickle.dumps(model)) for _ in range(2))
    expected = second.partial_fit(new.assign(time=end)).recommend()
    assert_frame_equal(first.partial_fit(new).recommend(), expected)


def test_it_is_saved_and_loaded(model, log):
    skcf.save(model, file := io.BytesIO())
    loaded = skcf.load(file)
    for options in {}, {"at": 9000}, {"exclude_seen": False}:
        assert_frame_equal(
            loaded.recommend(**options), model.recommend(**options), check_exact=True
        )
    assert 999 in loaded.partial_fit(log[:1].assign(user=999)).users_


def test_cross_validation_needs_no_y(model, log):
    cv = TimeSplit(0.1, n_splits=2)
    by_hand = [clone(model).fit(log.iloc[a]).score(log.iloc[b]) for a, b in cv.split(log)]
    assert_allclose(cross_val_score(model, log, cv=cv), by_hand)
    assert min(by_hand) > 0.2


def test_a_user_who_has_everything_costs_no_more_than_linear_work(monkeypatch):
    n_terms, largest_sums = [], kernels.largest_sums

    def counting(rows, table, *others):
        sources = rows.columns[rows.starts[0] : rows.starts[-1]]
        n_terms[-1] += np.diff(table.starts)[sources].sum()
        largest_sums(rows, table, *others)

    monkeypatch.setattr(kernels, "largest_sums", counting)
    monkeypatch.setattr("skcf._recommend.log.HEAD_SIZES", (64, 64))
    for n_items in 1500, 6000:
        n_terms.append(0)
        Recommender().fit(pd.concat([shop(), burst(range(n_items), -1, 0)])[IDS])
    assert 0 < n_terms[1] < 4.4 * n_terms[0]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_returns_are_never_taken_for_purchases(method):
    log = pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 2], "Qty": [2, -1, 1]})
    learn = getattr(Recommender().fit(log.abs()), method)
    with pytest.raises(ValueError, match="'Qty' is negative in 1 of the rows"):
        learn(log)
    with pytest.raises(ValueError, match="Netting returns"):
        learn(log, sample_weight=log["Qty"])
    assert list(learn(log, sample_weight=log["Qty"].clip(0)).items_) == [1, 2]
