"""What a blend does to keep searches and large fits cheap."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from skcf import BaselineCF, BayesianFactorization, BlendedCF, UVFactorization, load, save
from skcf._blend.folds import make_folds
from skcf._data.training import TrainingSet
from skcf.datasets import make_ratings
from skcf.model_selection import PerUserKFold
from tests.estimators import quick_blend, rmse


@pytest.fixture
def fits(monkeypatch):
    """The class and the number of ratings of each full fit of a factorization."""
    seen = []
    for cls in UVFactorization, BayesianFactorization:

        def learn(self, data, workers, learn=cls._learn):
            seen.append((type(self), len(data.ratings)))
            return learn(self, data, workers)

        monkeypatch.setattr(cls, "_learn", learn)
    return seen


@pytest.mark.parametrize("kind", [str, lambda path: path, joblib.Memory])
def test_memory_refits_only_what_changed_and_gives_the_same_scores(kind, ratings, tmp_path, fits):
    def scores(memory):
        fits.clear()
        grid, cv = {"uv__alpha": [1, 3, 9]}, PerUserKFold(2, random_state=0)
        search = GridSearchCV(quick_blend(memory=memory), grid, cv=cv, refit=False)
        return search.fit(*ratings).cv_results_["mean_test_score"]

    assert_array_equal(scores(None), scores(kind(tmp_path)))
    classes = [cls for cls, _ in fits]
    assert (classes.count(UVFactorization), classes.count(BayesianFactorization)) == (18, 6)


def test_memory_tells_data_apart_and_needs_no_seed(ratings, queries, tmp_path, fits):
    (X, y), blend = ratings, quick_blend(memory=tmp_path, random_state=None)
    first = blend.fit(X, y).predict(queries)
    assert_array_equal(
        blend.fit(X, 6 - y).predict(queries), quick_blend().fit(X, 6 - y).predict(queries)
    )
    fits.clear()
    assert_array_equal(blend.fit(X, y).predict(queries), first)
    assert not fits
    held = [model._state.model.ratings for model in (blend, *blend.named_estimators_.values())]
    assert len(set(map(id, held))) == 1
    save(blend, tmp_path / "blend")
    assert load(tmp_path / "blend").memory is None


def test_memory_tells_members_with_equal_parameters_apart(ratings, tmp_path, fits):
    members = [(name, UVFactorization(n_factors=2, random_state=0)) for name in "ab"]
    BlendedCF(members, cv=2, memory=tmp_path).fit(*ratings)
    assert len(fits) == 2 * 3


def test_few_of_a_huge_row_s_ratings_are_held_out():
    users = np.repeat([-1, *range(1000)], [50_000, *[20] * 1000])
    X = np.column_stack([users, np.r_[:50_000, np.tile(np.arange(20), 1000)]])
    state = BaselineCF().fit(X, users % 5)._state
    folds = make_folds(TrainingSet(state.model.ratings, state.layout), 5, np.random.default_rng(0))
    held_out = np.concatenate([fold.held_out for fold in folds])
    assert (held_out >= 50_000).sum() == 20_000
    assert 500 < (held_out < 50_000).sum() < 1500


def test_on_very_large_data_the_held_out_ratings_are_added(fits, monkeypatch):
    X, y = make_ratings(400, 100, 14_000, random_state=0)
    errors = [rmse(quick_blend(cv=5).fit(X[2000:], y[2000:]).predict(X[:2000]), y[:2000])]
    monkeypatch.setattr("skcf._blend.folds.ENOUGH_HELD_OUT", 230)
    fits.clear()
    blend = quick_blend(cv=5).fit(X[2000:], y[2000:])
    assert fits == [(UVFactorization, 11_770), (BayesianFactorization, 11_770)]
    assert all(len(m._state.model.ratings) == 12_000 for m in blend.named_estimators_.values())
    assert rmse(blend.predict(X[:2000]), y[:2000]) < 1.05 * errors[0]
