"""The leading patterns of who rated what, against a dense SVD."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcf._factorization.spectrum import leading_directions, sum_over_rated, whitening
from skcf._utils.parallel import Workers
from tests import reference
from tests.tables import compressed


@pytest.fixture
def run():
    with Workers(2).threads() as run:
        yield run


def communities(random):
    """Four groups of users who mostly rate their own items, some users far more than others."""
    is_own = np.arange(120)[:, None] % 4 == np.arange(60) % 4
    chance = np.where(is_own, 0.9, 0.04) * random.uniform(0.4, 1, (120, 1))
    return (random.random(chance.shape) < chance).astype(float)


def unit_directions(rated, rank, n_rounds, random, run):
    found = leading_directions(compressed(rated), compressed(rated.T), rank, n_rounds, random, run)
    return found * np.sqrt(rated.sum(0))[:, None]


@pytest.mark.parametrize("width", [1, 16, 21])
def test_sums_over_what_was_rated_are_a_matrix_product(width, run):
    random = np.random.default_rng(0)
    rated, vectors = communities(random), random.normal(size=(60, width))
    assert_allclose(sum_over_rated(compressed(rated), vectors, run), rated @ vectors, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_directions_span_the_leading_singular_vectors(seed, run):
    random = np.random.default_rng(seed)
    rated = communities(random)
    expected = reference.spectrum(rated)[1][:, :4]
    found = unit_directions(rated, 4, 20, random, run)
    assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


def test_five_rounds_at_a_wide_rank_hold_the_strong_patterns(run):
    random = np.random.default_rng(0)
    rated = communities(random)
    expected = reference.spectrum(rated)[1][:, :4]
    found = unit_directions(rated, 32, 5, random, run)
    assert_allclose(found @ found.T @ expected, expected, atol=1e-3)


def test_a_table_with_few_patterns_gives_only_those(run):
    rated = np.kron([[1, 1, 0], [0, 1, 1]], np.ones((5, 4)))
    values, expected = reference.spectrum(rated)
    found = unit_directions(rated, 8, 5, np.random.default_rng(0), run)
    assert found.shape[1] == np.count_nonzero(values > 1e-9) == 2
    assert_allclose(found @ found.T, expected[:, :2] @ expected[:, :2].T, atol=1e-5)


def test_whitening_gives_the_left_singular_vectors_and_drops_the_negligible():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(30, 3)) @ random.normal(size=(3, 5))
    expected = np.linalg.svd(vectors)[0][:, :3]
    assert_allclose(abs(expected.T @ vectors @ whitening(vectors)), np.eye(3), atol=1e-9)
    assert whitening(vectors, floor=1e12).shape == (5, 0)
