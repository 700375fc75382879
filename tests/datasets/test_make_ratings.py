"""Made-up ratings."""

import numpy as np
import pytest

from skcf.datasets import make_ratings


@pytest.mark.parametrize("shape", [(500, 400, 10_000), (30, 20, 600), (7, 1, 7)])
def test_made_up_ratings_have_the_size_asked(shape):
    X, y = make_ratings(*shape, rating_range=(0.5, 5), step=0.5, random_state=0)
    assert len(X.drop_duplicates()) == len(y) == shape[2]
    assert X["user"].nunique() == shape[0]
    assert X["item"].between(0, shape[1] - 1).all()
    assert set(y) <= set(np.arange(1, 11) / 2)


def test_made_up_ratings_are_seeded_long_tailed_and_of_low_rank():
    X, y = make_ratings(2000, 1000, 40_000, random_state=0)
    assert X.equals(make_ratings(2000, 1000, 40_000, random_state=0)[0])
    for role in X:
        counts = X[role].value_counts()
        assert counts.max() > 10 * counts.median()
    X, y = make_ratings(12, 12, 144, n_factors=2, noise=0, step=None, random_state=3)
    matrix = X.assign(y=y).pivot(index="user", columns="item", values="y")
    unclipped = matrix[matrix.gt(1).all(axis=1) & matrix.lt(5).all(axis=1)]
    assert len(unclipped) > np.linalg.matrix_rank(unclipped) == 4
