"""The most likely factors of some users or items, with the other side held at its means."""

from typing import NamedTuple

import numpy as np

from skcf._data.weights import row_totals
from skcf._factorization.bayesian.noise import error_counts
from skcf._factorization.bayesian.posterior import NOISE_SHAPE, Posterior, Summary
from skcf._factorization.bayesian.prior import effect_variances, set_weights, trend_features
from skcf._factorization.bayesian.row_sampling import row_chunks, row_tasks
from skcf._factorization.factors import ITEM, USER
from skcf._factorization.spectrum import sum_over_rated
from skcf._kernels.gibbs import Conditional, Design
from skcf._kernels.rows import Rows
from skcf._utils.parallel import Run

_PASSES = 6
_FAR_OUT = 2  # in mean squared deviations of the factors


class Others(NamedTuple):
    """The side that the rows have rated."""

    summary: Summary
    effects: np.ndarray  # of each of them, on the prior of a row that has rated it
    counts: np.ndarray
    totals: np.ndarray  # of their weights


class RowFitter:
    """It needs only the rows' own standardized ratings, so they need not be in the model."""

    def __init__(
        self,
        model: Posterior,
        side: int,
        rated: tuple[Rows, np.ndarray],
        others: Others,
        run: Run,
        feature_offsets: np.ndarray | float = 0.0,
    ) -> None:
        (rows, self.weights), self.others = rated, others
        self.model, self.side, self.run = model, side, run
        self.rated, columns = np.unique(rows.columns, return_inverse=True)
        self.rows = rows._replace(columns=columns.astype(np.uint32))
        self.prior_means = self._prior_means()
        if offsets := model.feature_offsets(side):
            unpadded = self.prior_means[..., : model.n_factors + 2]
            unpadded[:] = offsets.steadied(unpadded, feature_offsets, np.diff(rows.starts))
        self.uncertainty = model.row_variances(1 - side, others.totals[self.rated]) / model.noise
        totals = row_totals(rows.starts, self.weights)
        self.own_uncertainty = totals * model.row_variances(side, totals)

    def fit(self, noise: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """The factors and the noise of each row, from a first guess at that noise."""
        model, rows, other = self.model, self.rows, self.others.summary
        precisions, n_rows = model.sides[self.side].precision, len(self.prior_means)
        roots = ((other.noise[self.rated] + self.uncertainty) ** -0.5).astype(np.float32)
        noise_precision = np.full(n_rows, 1 / (model.noise * noise), np.float32)
        factors, squared_errors = np.empty_like(self.prior_means), np.zeros(n_rows)
        chunks = row_chunks(np.diff(rows.starts) * _PASSES, precisions.shape[1])
        for block, precision in enumerate(precisions):
            design = Design(
                other.factors[self.rated, block], roots, model.n_factors + 2, np.sqrt(self.weights)
            )
            prior_mean = self.prior_means[:, block].copy()
            given = Conditional(prior_mean, precision, noise_precision, 0 * prior_mean, 1.0)
            fit, errors = prior_mean.copy(), np.zeros(n_rows, np.float32)
            self.run(row_tasks(rows, design, given, _PASSES, fit, errors, chunks))
            factors[:, block] = fit
            squared_errors += errors / len(precisions)
        expected = (squared_errors + self.own_uncertainty) / model.noise
        shapes = NOISE_SHAPE + model.noise_evidence * error_counts(rows, self.weights)
        return factors, (NOISE_SHAPE + model.noise_evidence * expected) / (shapes - 1)

    def _prior_means(self) -> np.ndarray:
        """The learnt prior holds only for sets like those it was learnt on; others lean on less."""
        own, rows, rated = self.model.sides[self.side], self.rows, self.rated
        counts, (usual_count, usual_squares) = (
            np.diff(rows.starts),
            self.model.usual_rows[self.side],
        )
        # A short set is repeated up to a usual size, and then counts only in proportion.
        repeats = np.maximum(usual_count / counts, 1)
        weights = set_weights(rows, effect_variances(self.others.counts)[rated], self.run, repeats)
        means = sum_over_rated(rows, self.others.effects[rated].reshape(len(rated), -1), self.run)
        means = means.reshape(-1, *own.precision.shape) * (repeats * weights)[:, None, None]
        means += np.einsum("if,fbk->ibk", trend_features(counts * repeats), own.trend)
        is_free = own.precision > 0
        shifts = (means - own.factors[-1]) * is_free / repeats[:, None, None]
        oddness = (np.square(shifts[:, is_free]) / usual_squares).mean(axis=1)
        shifts /= np.maximum(oddness / _FAR_OUT, 1)[:, None, None]
        return (own.factors[-1] + shifts).astype(np.float32)


def solve_user(
    model: Posterior, rated: Rows, weights: np.ndarray, run: Run
) -> tuple[np.ndarray, float]:
    """The factors and noise that `fold_in` would give one new user who rated known items."""
    ratings = model.ratings
    items = Others(
        model.items, model.users.effects, ratings.item_counts, model.scale.totals(ratings, ITEM)
    )
    fitter = RowFitter(model, USER, (rated, weights), items, run)
    factors, noise = fitter.fit(fitter.fit()[1])
    return factors[0], float(noise[0])
