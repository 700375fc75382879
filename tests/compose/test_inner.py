"""Estimators and splitters inside a blend or a recommender."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import StackingRegressor
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skcf import BaselineCF, BlendedCF, Recommender, SlopeOneCF
from skcf.datasets import make_ratings
from skcf.model_selection import LastNSplit, PerUserKFold

BASELINE = [("baseline", BaselineCF())]


def test_a_member_with_its_own_folds_gets_shuffled_rows(ratings):
    search = GridSearchCV(BaselineCF(), {"user_shrinkage": [3, 1e9]}, cv=3)
    blend = BlendedCF([("search", search)], cv=2).fit(*ratings)
    with_user_biases, without = blend.named_estimators_.search.cv_results_["mean_test_score"]
    assert with_user_biases > without + 0.05


def test_positions_follow_the_columns(ratings, queries):
    X, y = ratings
    wide = np.column_stack([np.arange(len(X)), X["item"], X["user"]])
    at = {"user_col": 2, "item_col": 1}

    def blend(cv, **columns):
        members = [
            ("pipeline", make_pipeline(FunctionTransformer(np.asarray), SlopeOneCF(**columns)))
        ]
        return BlendedCF(members, cv=cv, random_state=0, **columns)

    expected = blend(PerUserKFold(2, random_state=0)).fit(X, y).predict(X)
    moved = blend(PerUserKFold(2, random_state=0, **at), **at)
    assert_array_equal(moved.fit(wide, y).predict(wide), expected)
    assert_array_equal(Recommender(moved).fit(wide, y).predict(wide), expected)
    by_time = blend(LastNSplit(3, time_col=0, **at), **at).set_params(time_col=0)
    assert_array_equal(Recommender(by_time).fit(wide, y).estimator_.users_, np.arange(80))


def test_a_time_column_is_no_id_and_may_be_renamed(ratings):
    X = ratings[0].set_axis(["a", "b"], axis=1).assign(when=np.arange(1500))[["when", "a", "b"]]
    blend = BlendedCF(BASELINE, time_col="when", random_state=0)
    assert len(Recommender(blend).fit(X, ratings[1]).recommend(3, n=2)) == 2
    blend.set_params(user_col="a", item_col="b").fit(X, ratings[1])
    assert_array_equal(blend.predict(X.rename(columns={"when": "timestamp"})), blend.predict(X))


def test_overlapping_folds_do_not_fool_the_trees():
    X, _ = make_ratings(100, 100, 3000, random_state=0)
    noise = np.random.default_rng(0).integers(1, 6, len(X))
    cv = ShuffleSplit(10, test_size=0.2, random_state=0)
    assert not BlendedCF([("n", SlopeOneCF())], cv=cv, random_state=0).fit(X, noise).boosted_


def test_a_stack_is_a_regressor(ratings):
    assert len(Recommender(StackingRegressor(BASELINE)).fit(*ratings).recommend(3, n=2)) == 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Recommender(GridSearchCV(BaselineCF(), {}, refit=False)), "refit=False"),
        (BlendedCF(BASELINE, cv=LastNSplit()), "its own time_col"),
        (BlendedCF([("inner", BlendedCF(time_col="time"))]), "only the ids"),
    ],
)
def test_what_cannot_work_says_why(model, message, ratings):
    with pytest.raises(ValueError, match=message):
        model.fit(ratings[0].assign(time=0), ratings[1])
