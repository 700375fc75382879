"""A blend or a recommender, and its members, work on one rating matrix."""

import dataclasses
import io
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import skcf
from skcf import BaselineCF, BlendedCF, Recommender, UVFactorization
from skcf._input.ids import Ids
from skcf._utils.parallel import Workers
from tests.estimators import for_every_estimator, quick_blend


def reloaded(model):
    skcf.save(model, file := io.BytesIO())
    return skcf.load(file)


def distinct_matrices(model):
    blend = model.estimator_
    estimators = [model, blend, *blend.named_estimators_.values()]
    return len({id(estimator._state.model.ratings.values) for estimator in estimators})


@pytest.mark.parametrize("rating_range", [None, (0, 6)])
def test_the_ratings_are_held_and_pickled_once(rating_range, ratings):
    X, y = ratings
    y = y + np.random.default_rng(0).uniform(-0.1, 0.1, len(y))
    model = Recommender(quick_blend(uv__rating_range=rating_range)).fit(X, y)
    for _ in range(2):
        model.recommend()  # so that all that is derived from the ratings is in place
        stored = pickle.dumps(model)
        assert stored.count(model._state.model.ratings.values.tobytes()) == 1
        for copy in model, pickle.loads(stored), reloaded(model):
            assert distinct_matrices(copy) == 1
            assert distinct_matrices(copy.partial_fit([(500, 1)], [3])) == 1


def test_a_neighbourhood_model_pickles_no_working_copies(ratings, queries):
    model = skcf.SlopeOneCF().fit(*ratings)
    model.predict(queries)
    assert len(pickle.dumps(model)) < 12 * len(ratings[1]) + 5000


def test_ids_are_encoded_once(ratings, queries, monkeypatch):
    model, roles, read = Recommender(quick_blend()).fit(*ratings), [], Ids.read
    monkeypatch.setattr(Ids, "read", lambda column, role: roles.append(role) or read(column, role))
    model.predict(queries)
    assert roles == ["user", "item"]


@for_every_estimator
def test_a_model_is_frozen(make, ratings):
    state = make().fit(*ratings)._state
    for record in state, state.model, state.model.ratings:
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(record, dataclasses.fields(record)[0].name, None)


@pytest.mark.parametrize("restore", [reloaded, lambda model: model], ids=["loaded", "fitted"])
def test_execution_settings_reach_members_at_each_call(restore, ratings, queries, monkeypatch):
    model = restore(Recommender(quick_blend(), n_jobs=2, verbose=1).fit(*ratings))
    seen, split = set(), Workers.split
    monkeypatch.setattr(Workers, "split", lambda self, costs: seen.add(self) or split(self, costs))
    for settings in {"n_jobs": 1, "verbose": 0}, {"n_jobs": 3, "verbose": 1}:
        seen.clear()
        model.set_params(**settings).predict(queries)
        model.estimator_.named_estimators_.uv.predict(queries)
        assert seen == {Workers(**settings)}


class Watched(BaselineCF):
    def predict(self, X):
        return np.full(len(X), joblib.effective_n_jobs(self.n_jobs))


def test_a_foreign_member_gets_n_jobs_and_its_own_predict_is_used(ratings, queries):
    for member in Watched(), make_pipeline(Watched()):
        model = Recommender(member, n_jobs=2).fit(*ratings)
        assert set(model.predict(queries)) == {2}
        assert set(model.set_params(n_jobs=3).predict(queries)) == {3}


@pytest.mark.parametrize("is_named", [True, False])
def test_a_frozen_model_keeps_its_columns(is_named, ratings):
    X, y = ratings
    wide = X.set_axis(["who", "what"], axis=1).assign(note=0).iloc[:, ::-1]
    wide, columns = (wide, ("who", "what")) if is_named else (wide.to_numpy(), (2, 1))
    fitted = UVFactorization(user_col=columns[0], item_col=columns[1], random_state=0).fit(wide, y)
    expected = Recommender(UVFactorization(random_state=0)).fit(X, y).recommend()
    assert_frame_equal(Recommender(FrozenEstimator(fitted)).fit(wide, y).recommend(), expected)


def test_a_frozen_member_may_know_other_ids(ratings, queries):
    X, y = ratings
    fitted = BaselineCF().fit(X[X["user"] > 9], y[X["user"] > 9])
    blend = BlendedCF([("frozen", FrozenEstimator(fitted))]).fit(X[:150], y[:150])
    known = queries.merge(X[:150][["user"]].drop_duplicates())
    assert_array_equal(blend.predict(known), fitted.predict(known))
