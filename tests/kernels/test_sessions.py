"""The time features of a blend, against the slow reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcf._kernels.sessions import N_FEATURES, session_features
from tests import reference
from tests.tables import compressed


def features(residuals, times, queries):
    users, items, moments = np.transpose(queries)
    out, rated_at = np.zeros((len(queries), N_FEATURES)), times[residuals != 0]
    codes = users.astype(np.int32), items.astype(np.int32)
    session_features(compressed(residuals), rated_at, *codes, moments.astype(float), out)
    return out


@pytest.mark.parametrize("seed", range(5))
def test_features_match_the_reference(seed):
    random = np.random.default_rng(seed)
    # Users have from one rating to twelve, and some lie just on each window's edge, or past it.
    residuals = random.normal(size=(12, 12)) * random.permuted(np.tri(12), axis=1)
    gaps = np.add.outer(reference.SESSION_WINDOWS, [0, 1]).ravel()
    times = 1.7e9 + random.choice([*gaps, *-gaps], (12, 12))
    queries = [
        (user, item, moment)
        for user in range(-1, 12)
        for item in range(-1, 12)
        for moment in (1.7e9, times[user, item], 1e9, 2e9)
    ]
    expected = []
    for user, item, moment in queries:
        others = [j for j in range(12) if user >= 0 and j != item and residuals[user, j]]
        history = residuals[user, others], times[user, others]
        expected.append(reference.session_features(*history, moment))
    assert_allclose(features(residuals, times, queries), expected, rtol=1e-9, atol=1e-12)


def test_a_rating_says_nothing_about_itself():
    queries = [(0, 1, 105.0)]
    before = features(np.array([[1.0, 2, -1]]), np.array([[100.0, 105, 900]]), queries)
    after = features(np.array([[1.0, -7, -1]]), np.array([[100.0, 5000, 900]]), queries)
    assert_allclose(after, before)
    assert before[0, 1] == pytest.approx(1 / (1 + 2))  # One residual of 1 within ten seconds.
