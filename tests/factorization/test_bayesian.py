import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcf import BayesianFactorization, UVFactorization
from skcf._kernels.gibbs import Conditional, Design, new_work, sample_rows
from skcf._kernels.rows import Rows
from skcf.datasets import make_ratings
from tests.estimators import rmse


def test_a_row_is_drawn_from_its_exact_conditional():
    random, n_chains, n_ratings, size = np.random.default_rng(0), 4000, 21, 3
    factors = np.zeros((n_ratings, 16), np.float32)
    factors[:, :size] = random.normal(size=(n_ratings, size))
    targets, roots = random.uniform(0.5, 2, (2, n_ratings)).astype(np.float32)
    columns = np.tile(np.arange(n_ratings, dtype=np.uint32), n_chains)
    rows = Rows(np.arange(n_chains + 1) * n_ratings, columns, np.tile(targets, n_chains))
    prior = np.float32(7) * (np.arange(16) < size)
    drawn, errors = np.zeros((n_chains, 16), np.float32), np.zeros(n_chains, np.float32)
    for _ in range(40):
        normal = random.standard_normal(drawn.shape, np.float32)
        given = Conditional(0 * drawn + 0.5, prior, 0 * errors + 2, normal, 1.6)
        sample_rows(rows, Design(factors, roots, size), given, 1, drawn, errors, new_work(rows, 16))

    weighted = factors[:, :size] * roots[:, None]
    covariance = np.linalg.inv(2 * weighted.T @ weighted + 7 * np.eye(size))
    mean = covariance @ (2 * weighted.T @ (targets * roots) + 7 * 0.5)
    assert_allclose(drawn[:, :size].mean(axis=0), mean, atol=0.01)
    assert_allclose(np.cov(drawn[:, :size].T), covariance, atol=0.1 * covariance.max())
    assert_allclose(errors, (((targets - drawn @ factors.T) * roots) ** 2).sum(axis=1), rtol=1e-4)


def test_it_beats_least_squares_on_real_ratings(movielens):
    train, test = movielens
    errors = [
        rmse(model.fit(train, train["rating"]).predict(test), test["rating"])
        for model in (BayesianFactorization(max_iter=80, random_state=0), UVFactorization())
    ]
    assert errors[0] < errors[1] - 0.02


def test_who_rated_what_informs_the_prior():
    """Each user's one rating of a marker item is uninformative, but which marker it is tells."""
    users = np.arange(400)
    markers = [(user, 100 + user % 2) for user in users]
    rated = [(user, item) for user in users[:300] for item in range(4)]
    y = [3] * len(markers) + [1 + 4 * (user % 2) for user, _ in rated]
    model = BayesianFactorization(random_state=0).fit(markers + rated, y)
    even, odd = model.predict([(398, 0), (399, 0)])
    assert odd - even > 2


def test_deviations_are_calibrated_and_follow_the_user():
    X, y = make_ratings(300, 100, 15_000, noise=0.1, step=None, random_state=0)
    is_noisy = (X["user"] % 2 == 1).to_numpy()
    y = y + np.random.default_rng(0).normal(0, np.where(is_noisy, 0.6, 0.3))
    model = BayesianFactorization(max_iter=100, random_state=0).fit(X[3000:], y[3000:])
    predicted, deviation = model.predict(X[:3000], return_std=True)
    assert np.std((y[:3000] - predicted) / deviation) == pytest.approx(1, abs=0.1)
    assert deviation[is_noisy[:3000]].mean() > 1.15 * deviation[~is_noisy[:3000]].mean()
    assert model.predict([(999, 999)], return_std=True)[1][0] > deviation.mean()


def test_size_does_not_grow_with_the_sweeps(ratings):
    short, long = (
        BayesianFactorization(max_iter=n, random_state=0).fit(*ratings) for n in (10, 200)
    )
    assert len(pickle.dumps(short)) == len(pickle.dumps(long))
    assert (short.n_iter_, long.n_iter_) == (10, 200)


@pytest.mark.parametrize("model", [BayesianFactorization, UVFactorization])
def test_threads_change_nothing_when_rows_are_in_several_chunks(model):
    X, y = make_ratings(2000, 300, 90_000, random_state=0)
    one, two = (model(max_iter=4, random_state=0, n_jobs=n).fit(X, y).predict(X) for n in (1, 2))
    assert_array_equal(one, two)
