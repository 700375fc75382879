"""The kurtosis against SciPy's, and the case that needs it of residuals."""

import numpy as np
import pytest
from scipy import stats

from skcf import BayesianFactorization
from skcf._data.kurtosis import kurtosis
from skcf.datasets import make_ratings


def test_it_is_the_fourth_standardized_moment():
    values = np.random.default_rng(0).exponential(size=100_000)
    assert kurtosis(values, values.mean()) == pytest.approx(stats.kurtosis(values, fisher=False))


def test_a_weight_counts_as_repeats():
    random = np.random.default_rng(0)
    values, repeats = random.exponential(size=100_000), random.integers(1, 5, 100_000)
    assert kurtosis(values, 1, 1.0 * repeats) == pytest.approx(kurtosis(values.repeat(repeats), 1))


def test_equal_values_have_the_lightest_tails():
    assert kurtosis(np.full(5, 3.0), 3) == 1


def test_spreads_stay_honest_where_most_users_always_say_yes_or_always_no():
    X, y = make_ratings(300, 200, 18_000, step=None, random_state=0)
    leanings = 4 * np.random.default_rng(0).normal(size=300)
    y = 1.0 * ((y - y.mean()) / y.std() + leanings[X["user"]] > 0)
    model = BayesianFactorization(random_state=0).fit(X[2000:], y[2000:])
    mean, deviation = model.predict(X[:2000], return_std=True)
    assert np.mean(((y[:2000] - mean) / deviation) ** 2) < 1.5
