"""Interruption, compilation and installs with nothing optional."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcf import Recommender
from skcf._kernels import neighborhood, rows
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
            patch.setattr("skcf._base.estimator.Fitted.__init__", interrupt)  # the very last step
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
def test_blocks_and_threads_build_the_same_matrix(name, ratings, monkeypatch):
    X, y = ratings[0].to_numpy(), ratings[1].to_numpy()
    X, y = [tuple(map(name, pair)) for pair in [*X, *X[::3]]], [*y, *(6 - y[::3])]
    expected = MAKERS["uv"]().fit(X, y).predict(X)
    monkeypatch.setattr("skcf._utils.parallel._BLOCK", 500)
    monkeypatch.setattr("skcf._data.sparse._ENTRIES_PER_THREAD", 1)
    assert_allclose(MAKERS["uv"](n_jobs=3).fit(X, y).predict(X), expected, atol=1e-4)


def test_read_only_input_compiles_nothing_new(ratings):
    X, y = (part.to_numpy(copy=True) for part in ratings)
    MAKERS["slope_one"]().fit(X, y).predict(X)
    X.flags.writeable = y.flags.writeable = False
    MAKERS["slope_one"](n_item_neighbors=np.int8(3), item_shrinkage=1).fit(X, y).predict(X)
    for kernel in rows.append_entries, rows.residual_sums, neighborhood.components:
        assert len(kernel.compiled.signatures) == 1


def test_it_runs_with_no_extras_and_nowhere_to_cache(tmp_path):
    script = """
import sys
from numba.core.caching import _CacheLocator

def refuse(self):
    raise PermissionError

_CacheLocator.ensure_cache_path = refuse
for extra in "matplotlib", "pooch", "pyarrow", "openpyxl", "distributed", "polars":
    sys.modules[extra] = None

import skcf

model = skcf.SlopeOneCF(predictor="classic").fit([(1, "a"), (1, "b"), (2, "a")], [2, 4, 1])
print(model.predict([(2, "b")]))
model.explain(2, "b").plot()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "[3.]\n"
    assert 'pip install ".[plot]"' in result.stderr
