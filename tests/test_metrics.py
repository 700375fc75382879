"""The ranking scorer."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV

from skcf import BaselineCF, Recommender
from skcf.metrics import ranking_scorer
from skcf.model_selection import LastNSplit, TimeSplit
from tests.recommend.logs import shop


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("precision", 2 / 3),
        ("recall", 2 / 4),
        ("map", (1 / 1 + 2 / 3) / 3),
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
