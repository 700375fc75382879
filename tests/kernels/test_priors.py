"""The samplers of the prior, against the dense posterior that they should draw from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skcf._kernels import priors
from skcf._kernels.simd import LANES
from tests import reference
from tests.tables import compressed


def float32(*arrays):
    return [np.array(array, np.float32, order="C") for array in arrays]


class Regression:
    """One problem in each lane: targets ~ N(design·values, 1 / precision)."""

    def __init__(self, design, random):
        n_rows, n_terms = design.shape
        self.design, self.random = design, random
        self.targets = random.normal(size=(n_rows, LANES))
        start = random.normal(size=(n_terms, LANES))
        self.values, self.gaps = float32(start, self.targets - design @ start)
        self.precision, self.own_precision = random.uniform(0.5, 4, (2, LANES))
        self.own_scale = random.uniform(0.5, 2, n_terms)

    def terms(self, relaxation):
        leverage, normals = (self.design**2).sum(0), self.random.normal(size=self.values.shape)
        given = float32(self.precision, self.own_precision, self.own_scale, leverage, normals)
        return priors.Terms(*given, relaxation)

    def posteriors(self):
        lanes = zip(self.targets.T, self.precision, self.own_precision, strict=True)
        return [
            reference.regression_posterior(self.design, target, precision, own * self.own_scale)
            for target, precision, own in lanes
        ]


def effects(random):
    """Sets of every size from empty to full."""
    sets = random.permuted(np.tri(8, 7, -1), axis=1)
    weights = random.uniform(0.3, 1, 7).astype(np.float32)
    problem, rows = Regression(sets.T * weights[:, None], random), compressed(sets)
    state = problem.gaps, problem.values
    return problem, lambda terms: priors.sample_effects(rows, weights, terms, *state)


def slopes(random):
    (features,) = float32(np.linalg.qr(random.normal(size=(11, 5)))[0] * random.uniform(1, 3, 5))
    problem = Regression(features, random)
    state = problem.gaps, problem.values, np.full_like(problem.values, np.nan)
    return problem, lambda terms: priors.sample_slopes(features, terms, *state)


@pytest.mark.parametrize("relaxation", [1.0, 1.6])
@pytest.mark.parametrize("make", [effects, slopes])
class TestSampler:
    @pytest.mark.parametrize("seed", range(3))
    def test_a_sweep_matches_the_reference(self, make, relaxation, seed):
        problem, sweep = make(np.random.default_rng(seed))
        terms = problem.terms(relaxation)
        lanes = zip(problem.values.T, problem.posteriors(), terms.normal.T, strict=True)
        expected = np.transpose(
            [reference.gibbs_sweep(x, *posterior, z, relaxation) for x, posterior, z in lanes]
        )
        sweep(terms)
        assert_allclose(problem.values, expected, atol=1e-5)
        assert_allclose(problem.gaps, problem.targets - problem.design @ expected, atol=1e-5)

    def test_many_sweeps_give_the_exact_posterior(self, make, relaxation):
        problem, sweep = make(np.random.default_rng(0))
        draws = []
        for _ in range(2000):
            sweep(problem.terms(relaxation))
            draws.append(problem.values.T.copy())
        lanes = zip(np.swapaxes(draws[50:], 0, 1), problem.posteriors(), strict=True)
        white = np.vstack([(x - mean) @ np.linalg.cholesky(matrix) for x, (mean, matrix) in lanes])
        assert_allclose(white.mean(0), 0, atol=0.04)
        assert_allclose(white.T @ white / len(white), np.eye(white.shape[1]), atol=0.05)


def test_a_precision_is_drawn_from_its_gamma_posterior():
    random, shape, rate = np.random.default_rng(0), 4 + 9 / 2, 0.1
    values, scale = random.normal(size=(9, LANES)), random.uniform(0.5, 2, 9)
    quantiles, found = random.uniform(size=LANES), np.empty(LANES, np.float32)
    priors.sample_precision(*float32(values, scale, stats.gamma.ppf(quantiles, shape)), rate, found)
    posterior = stats.gamma(shape, scale=1 / (rate + scale @ values**2 / 2))
    assert_allclose(found, posterior.ppf(quantiles), rtol=1e-5)


def test_lanes_are_subtracted_between_arrays_of_any_width():
    random = np.random.default_rng(0)
    left, right, target = float32(*(random.normal(size=(5, n * LANES)) for n in (3, 1, 2)))
    expected = np.hstack([target[:, :LANES], left[:, 2 * LANES :] - right])
    priors.subtract_lanes(left, 2 * LANES, right, 0, target, LANES)
    assert_array_equal(target, expected)
