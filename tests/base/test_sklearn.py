"""The estimators inside scikit-learn's own checks and tools."""

import pickle

import joblib
import numpy as np
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingRegressor
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from skcf import BaselineCF, Recommender, SlopeOneCF, UVFactorization
from skcf.model_selection import PerUserKFold
from tests.estimators import MAKERS, for_every_estimator, rmse

UNFAIR = {
    "check_sample_weight_equivalence_on_dense_data": "It repeats rows, and skcf merges repeats.",
    "check_positive_only_tag_during_fit": "From scikit-learn 1.10, it passes fractions as ids.",
}
CV = PerUserKFold(3, random_state=0)
WITH_RECOMMENDER = MAKERS | {"recommender": lambda: Recommender(BaselineCF())}
for_every_model = pytest.mark.parametrize("make", WITH_RECOMMENDER.values(), ids=WITH_RECOMMENDER)


@for_every_model
@pytest.mark.filterwarnings("ignore::skcf.ColdStartWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_scikit_learn_checks(make):
    results = check_estimator(make(), expected_failed_checks=UNFAIR, on_skip=None)
    for result in results:
        if result["status"] == "xfail" and "positive_only" in result["check_name"]:
            # Its table of measurements is refused as input. The next test covers negative ids.
            assert type(result["exception"].__cause__) is ValueError
    assert sum(result["status"] == "passed" for result in results) > 40
    check_dataframe_column_names_consistency(type(make()).__name__, make())


@for_every_model
def test_negative_ids_are_like_any_others(make, ratings):
    X, y = ratings
    assert_array_equal(make().fit(X - 50, y).predict(X - 50), make().fit(X, y).predict(X))


TABLES = {"polars": pl.from_pandas, "numpy": np.asarray, "list": lambda X: X.to_numpy().tolist()}


@pytest.mark.parametrize(
    ("name", "kind"), [*((name, "pandas") for name in MAKERS), *(("uv", kind) for kind in TABLES)]
)
def test_scikit_learn_tools(name, kind, ratings):
    make, convert = MAKERS[name], TABLES.get(kind, lambda X: X)
    X, y = convert(ratings[0]), ratings[1].to_numpy()
    predicted = cross_val_predict(make(), X, y, cv=CV)
    errors = [rmse(predicted[test], y[test]) for _, test in CV.split(X)]
    scoring = "neg_root_mean_squared_error"
    scores = cross_validate(make_pipeline(make()), X, y, cv=CV, scoring=scoring)["test_score"]
    assert_allclose(-scores, errors)
    search = GridSearchCV(make(), {"rating_range": [None]}, cv=CV, scoring=scoring).fit(X, y)
    assert -search.best_score_ == pytest.approx(np.mean(errors))
    stack = StackingRegressor([("cf", make()), ("baseline", BaselineCF())], cv=CV).fit(X, y)
    assert rmse(stack.predict(X), y) < y.std()


@for_every_estimator
def test_n_jobs_inside_and_outside_a_search(make, ratings):
    def scores(inside, outside):
        search = GridSearchCV(make(n_jobs=inside), {"rating_range": [None, (0, 6)]}, cv=CV)
        return search.set_params(n_jobs=outside).fit(*ratings).cv_results_["mean_test_score"]

    assert_array_equal(scores(2, 2), scores(None, None))


def test_a_search_finds_the_better_setting(ratings):
    search = GridSearchCV(UVFactorization(random_state=0), {"alpha": [0.001, 4]}, cv=CV)
    assert search.fit(*ratings).best_params_ == {"alpha": 4}


def test_a_pipeline_can_pick_the_columns(ratings, queries):
    X, y = ratings
    names = {"user": "who", "item": "what"}
    pick = make_column_transformer(("passthrough", ["who", "what"]))
    pipeline = make_pipeline(pick, SlopeOneCF()).fit(X.iloc[:, ::-1].rename(columns=names), y)
    expected = SlopeOneCF().fit(X, y).predict(queries)
    assert_array_equal(pipeline.predict(queries.rename(columns=names)), expected)


@for_every_model
def test_clone_pickle_joblib_and_skops(make, ratings, queries, tmp_path):
    X, queries = ratings[0].astype({"user": str}), queries.astype({"user": str})
    model = make().fit(X, ratings[1])
    joblib.dump(model, tmp_path / "model")
    stored = skops.io.dumps(model)
    copies = [
        clone(model).fit(X, ratings[1]),
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored)),
    ]
    for copy in copies:
        assert_array_equal(copy.predict(queries), model.predict(queries))
        copy.partial_fit([("new", 1)], [5])
        assert "new" in copy.users_
