"""The ranking scorer, and the report on one model."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.model_selection import GridSearchCV

from skcf import BaselineCF, ColdStartWarning, Recommender
from skcf.metrics import evaluate_lists, ranking_scorer
from skcf.model_selection import LastNSplit, PerUserKFold, TimeSplit
from tests.recommend.logs import shop


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("precision", 2 / 3),
        ("recall", 2 / 4),
        ("map", (1 / 1 + 2 / 3) / 3),
        ("mrr", 1),
        ("hit_rate", 1),
        ("ndcg", (1 + 1 / 2) / (1 + 1 / np.log2(3) + 1 / 2)),
    ],
)
def test_ranking_scores_by_hand(metric, expected):
    # A new user gets a, b, c. User 0 has rated everything, and gets nothing.
    pairs = [(user, item) for user in range(4) for item in "abcd"[: 4 - user]]
    model = Recommender(DummyRegressor()).fit(pairs, [2, 4] * 5)
    test = {(9, "a"): 4, (9, "b"): 3, (9, "c"): 5, (9, "d"): 4, (9, "new"): 5, (8, "a"): 1}
    score = ranking_scorer(metric, k=3)
    assert score(model, list(test), list(test.values())) == pytest.approx(expected)
    test[0, "new"] = 5
    assert score(model, list(test), list(test.values())) == pytest.approx(expected / 2)
    assert ranking_scorer("recall", 3, threshold=3)(model, [(9, "b")], [3]) == 1
    assert score(model, [(0, "new")], [5]) == 0


def test_the_scorer_explains_misuse(ratings):
    with pytest.raises(TypeError, match=r"Recommender\(estimator\)"):
        ranking_scorer()(BaselineCF().fit(*ratings), *ratings)
    with pytest.raises(ValueError, match="counts as a like"):
        ranking_scorer(threshold=6)(Recommender(BaselineCF()).fit(*ratings), *ratings)
    with pytest.raises(ValueError, match="metric"):
        ranking_scorer("auc")


@pytest.mark.parametrize("cv", [LastNSplit(3), TimeSplit()])
@pytest.mark.parametrize("scoring", [None, ranking_scorer("recall", k=3)])
def test_a_search_tunes_the_lists(cv, scoring):
    X = shop()
    y = np.random.default_rng(0).integers(1, 6, len(X))
    grid = {"rank_by": ["rating", "interest"]}
    search = GridSearchCV(Recommender(BaselineCF()), grid, cv=cv, scoring=scoring)
    assert search.fit(X, y).best_params_ == {"rank_by": "interest"}


@pytest.fixture(scope="module")
def fitted():
    X = shop(2000, 150)
    train, test = X[:1600][lambda X: X["user"] >= 10], X[1600:]
    return Recommender().fit(train), train, test


def test_pairs_from_training_are_left_out(fitted):
    model, train, test = fitted
    test = test.assign(time=train["time"].max() + 1)
    both = pd.concat([train.assign(time=test["time"].max()), test])
    assert ranking_scorer("recall")(model, both) == ranking_scorer("recall")(model, test)
    assert model.score(both, sample_weight=np.arange(len(both)) < len(both) - 99) == model.score(
        test[:-99]
    )
    with pytest.warns(UndefinedMetricWarning, match="in the training data"):
        assert np.isnan(model.score(train))
    with pytest.warns(UndefinedMetricWarning, match="in the training data"):
        assert evaluate_lists(model, train)["ndcg"].isna().all()


def test_a_score_of_mostly_new_users_warns(fitted):
    model, _, test = fitted
    with pytest.warns(ColdStartWarning, match="100% of the users"):
        model.score(test.assign(user=test["user"] + 1000))


def test_the_report_agrees_with_the_lists(fitted):
    model, train, test = fitted
    report = evaluate_lists(model, test, k=(10, 3))
    assert len(report) == 3 * 2 * 3
    for metric in "ndcg", "precision", "recall", "map", "mrr", "hit_rate":
        expected = ranking_scorer(metric, k=3)(model, test)
        assert report.loc[("all", 3, "model"), metric] == pytest.approx(expected)
    assert report.loc[("new", 3, "model"), "n_users"] == test["user"][test["user"] < 10].nunique()
    known = report.loc["known", 10]
    assert known["ndcg"]["model"] > 2 * known["ndcg"]["popular"]

    by_user = evaluate_lists(model, test, per_user=True).query("known and lists == 'model'")
    assert known["ndcg_se"]["model"] == pytest.approx(by_user["ndcg"].sem())
    top = model.recommend(by_user["user"], at=test.groupby("user")["time"].min())
    shares = train.groupby("item")["user"].nunique() / train["user"].nunique()
    assert known["novelty"]["model"] == pytest.approx(-np.log2(shares[top["item"]]).mean())
    assert known["coverage"]["model"] == top["item"].nunique() / len(shares)


def test_the_charts_are_of_each_user_s_moment():
    rows = [(user, "old", user) for user in range(60)] + [(0, "early", 70)]
    rows += [(user, "early", 100 + user) for user in range(1, 20)]
    rows += [(user, "late", 200 + user) for user in range(20)]
    model = Recommender().fit(pd.DataFrame(rows, columns=["user", "item", "time"]))
    test = [(97, "old", 60), (98, "early", 150), (99, "late", 300), (59, "early", 150)]
    test = pd.DataFrame(test, columns=["user", "item", "time"])
    hits = evaluate_lists(model, test, k=1, per_user=True).set_index(["lists", "user"])["hit_rate"]
    assert hits["trending"].to_dict() == {59: 1, 97: 1, 98: 1, 99: 1}
    assert hits["popular"].to_dict() == {59: 1, 97: 1, 98: 0, 99: 0}


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_gives_its_weights_to_the_scorer(routing, ratings):
    (X, _), cv = ratings, PerUserKFold(2, random_state=0)
    weights = (X["item"] >= 10).to_numpy(float)
    expected = [
        ranking_scorer()(Recommender().fit(X.iloc[a], None, weights[a]), X.iloc[b][weights[b] > 0])
        for a, b in cv.split(X)
    ]
    with config_context(enable_metadata_routing=routing):
        model = Recommender().set_fit_request(sample_weight=True) if routing else Recommender()
        search = GridSearchCV(model, {}, cv=cv, scoring=ranking_scorer())
        assert search.fit(X, sample_weight=weights).best_score_ == pytest.approx(np.mean(expected))
