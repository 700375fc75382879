"""Interruption, chunks and threads."""

import multiprocessing
import threading
import warnings

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcf import Recommender
from skcf._utils.parallel import Workers
from tests.estimators import MAKERS, for_every_estimator


@for_every_estimator
def test_an_interrupted_fit_leaves_no_half_fitted_model(make, ratings, queries, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    X, y = ratings
    for fresh, fitted in (make(), make()), (Recommender(make()), Recommender(make())):
        before, state = fitted.fit(X, y).predict(queries), dict(vars(fresh))
        with monkeypatch.context() as patch:
            patch.setattr("skcf._base.model.Fitted.__init__", interrupt)  # the very last step
            for call in fresh.fit, fitted.fit, fitted.partial_fit:
                with pytest.raises(KeyboardInterrupt):
                    call(X[:300], 6 - y[:300])
        assert vars(fresh) == state
        assert_array_equal(fitted.predict(queries), before)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_long_work_is_cut_into_short_chunks_that_cover_it(n_jobs):
    costs = np.random.default_rng(0).uniform(0, 0.01, 20_000)
    chunks = Workers(n_jobs).split(costs)
    assert_array_equal(np.concatenate([costs[chunk] for chunk in chunks]), costs)
    assert max(costs[chunk].sum() for chunk in chunks) < 0.3
    assert Workers(n_jobs).split(costs / 1e5) == [slice(0, len(costs))]


@pytest.mark.parametrize("name", [int, "id {}".format])
def test_small_blocks_and_threads_give_the_same_model(name, ratings, monkeypatch):
    X, y = ratings[0].to_numpy(), ratings[1].to_numpy()
    X, y = [tuple(map(name, pair)) for pair in [*X, *X[::3]]], [*y, *(6 - y[::3])]
    expected = MAKERS["uv"]().fit(X, y).predict(X)
    monkeypatch.setattr("skcf._utils.parallel._BLOCK", 500)
    assert_allclose(MAKERS["uv"](n_jobs=3).fit(X, y).predict(X), expected, atol=1e-4)


def meet(barrier, number):
    barrier.wait(timeout=30)
    return number


def run_two_threads_at_once(workers):
    """Raises unless both `map` and `threads` run two tasks together, with no warning."""
    barrier = threading.Barrier(2)
    with warnings.catch_warnings(action="error"):
        with workers.threads() as run:
            run([lambda: meet(barrier, 0)] * 2)
        return workers.map(meet, barrier, [0, 1], "meetings")


@pytest.mark.parametrize("backend", ["loky", "multiprocessing", "threading"])
def test_any_local_backend_sets_the_number_of_threads(backend, ratings, queries, monkeypatch):
    monkeypatch.setattr("skcf._utils.parallel._SHORTEST_CHUNK", 1e-9)
    model = MAKERS["slope_one"](n_jobs=None).fit(*ratings)
    expected = model.predict(queries)
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert run_two_threads_at_once(Workers()) == [0, 1]
        assert [Workers(n_jobs).count for n_jobs in (None, 1, 3)] == [2, 1, 3]
        assert_array_equal(model.predict(queries), expected)
    assert [Workers(n_jobs).count for n_jobs in (None, -1)] == [1, joblib.cpu_count()]


def test_a_daemon_process_uses_threads():
    with multiprocessing.get_context("spawn").Pool(1) as daemons:
        assert daemons.apply(run_two_threads_at_once, [Workers(2)]) == [0, 1]
