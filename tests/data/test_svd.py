"""The truncated SVD in each of its forms, against NumPy's full one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcf._data.svd import dense_svd, normalize_rows, sparse_singular_vectors, whitening
from skcf._factorization.spectrum import leading_directions, sum_over_rated
from skcf._utils.parallel import Workers, run_in_turn
from tests import reference
from tests.tables import compressed


def scaled(rated):
    return (rated / np.sqrt(np.outer(rated.sum(1), rated.sum(0)))).astype(np.float32)


def of_sparse_rows(rated, rank, n_rounds, run=run_in_turn):
    return sparse_singular_vectors(compressed(scaled(rated)), rated.shape[1], rank, n_rounds, run)


def of_an_array(rated, rank, n_rounds):
    return dense_svd(scaled(rated), rank, n_rounds)[1]


def of_who_rated_what(rated, rank, n_rounds, run=run_in_turn):
    random = np.random.default_rng(0)
    found = leading_directions(compressed(rated), compressed(rated.T), rank, n_rounds, random, run)
    return found * np.sqrt(rated.sum(0))[:, None]


each_form = pytest.mark.parametrize("svd", [of_sparse_rows, of_an_array, of_who_rated_what])


def communities(seed, n_users=121, n_items=61):
    """Four groups of users who mostly rate their own items, some groups more strictly."""
    random, groups = np.random.default_rng(seed), np.arange(n_users)[:, None] % 4
    chance = np.where(groups == np.arange(n_items) % 4, 0.9, 0.01 + 0.04 * groups)
    chance *= random.uniform(0.4, 1, (n_users, 1))
    return (random.random(chance.shape) < chance).astype(float)


@each_form
@pytest.mark.parametrize("shape", [(121, 61), (50, 4999)])
def test_it_converges_to_the_leading_singular_vectors_in_order(svd, shape):
    rated = communities(0, *shape)
    expected = reference.spectrum(rated)[1][:, :4]
    assert_allclose(abs(expected.T @ svd(rated, 4, 100)), np.eye(4), atol=1e-3)


@each_form
@pytest.mark.parametrize("seed", range(3))
def test_a_few_rounds_at_a_wide_rank_hold_the_strong_patterns(svd, seed):
    rated = communities(seed)
    expected = reference.spectrum(rated)[1][:, :4]
    found = svd(rated, 32, 5)
    assert_allclose(found.T @ found, np.eye(32), atol=1e-4)
    assert_allclose(found @ found.T @ expected, expected, atol=1e-3)


@each_form
@pytest.mark.parametrize("rank", [8, 70])
def test_a_table_with_few_patterns_gives_only_those(svd, rank):
    rated = np.kron([[1, 1, 0], [0, 1, 1]], np.ones((5, 4)))
    values, expected = reference.spectrum(rated)
    found = svd(rated, rank, 5)
    assert found.shape[1] == np.count_nonzero(values > 1e-9) == 2
    assert_allclose(found @ found.T, expected[:, :2] @ expected[:, :2].T, atol=1e-5)


def test_an_array_gives_its_singular_values():
    rated = communities(0)
    values = dense_svd(scaled(rated), 32, 3)[0]
    assert_allclose(values[:4], reference.spectrum(rated)[0][:4], rtol=1e-4)


def test_zeros_have_no_singular_vectors():
    assert dense_svd(np.zeros((3, 5), np.float32), 4, 2)[1].shape == (5, 0)


@pytest.mark.parametrize("svd", [of_sparse_rows, of_who_rated_what])
def test_our_threads_change_nothing(svd):
    rated = communities(0, 50, 9001)
    with Workers(2).threads() as run:
        assert_array_equal(svd(rated, 32, 2, run), svd(rated, 32, 2))


@pytest.mark.parametrize("width", [1, 16, 21])
def test_sums_over_what_was_rated_are_a_matrix_product(width):
    rated, vectors = communities(0), np.random.default_rng(0).normal(size=(61, width))
    found = sum_over_rated(compressed(rated), vectors, run_in_turn)
    assert_allclose(found, rated @ vectors, atol=1e-5)


def test_whitening_gives_the_left_singular_vectors_and_drops_the_negligible():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(30, 3)) @ random.normal(size=(3, 5))
    expected, gram = np.linalg.svd(vectors)[0][:, :3], vectors.T @ vectors
    assert_allclose(abs(expected.T @ vectors @ whitening(gram)), np.eye(3), atol=1e-9)
    assert whitening(gram, floor=1e12).shape == (5, 0)


def test_rows_get_length_one_unless_they_are_only_rounding_errors():
    rows = np.array([[3, -4], [0, 0], [1e-9, 0]], np.float32)
    assert_allclose(normalize_rows(rows), [[0.6, -0.8], [0, 0], [0, 0]], atol=0.01)
