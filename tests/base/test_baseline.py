"""Plain biases against the slow reference."""

import numpy as np
from numpy.testing import assert_allclose

from skcf import BaselineCF
from tests import reference
from tests.tables import all_pairs, fit, random_table


def test_baseline_solves_its_ridge_problem():
    ratings = random_table(np.random.default_rng(2))
    pairs = all_pairs(ratings)
    expected = reference.als(ratings, np.zeros((pairs[-1][1] + 1, 1)), 1, 9, 100).ravel()
    found = fit(BaselineCF(user_shrinkage=9, item_shrinkage=9), ratings).predict(pairs)
    assert_allclose(found, expected, atol=1e-4)
