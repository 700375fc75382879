"""The most likely factors of some users or items, with the other side held at its means.

The model keeps a posterior mean for each *block* of Gibbs sweeps, so a row is fitted once for each.
"""

import numpy as np

from skcf._factorization.bayesian.noise import NOISE_SHAPE, error_counts
from skcf._factorization.bayesian.posterior import Posterior
from skcf._factorization.bayesian.prior import effect_variances, set_weights, trend_features
from skcf._factorization.bayesian.sampling import RowSampler
from skcf._factorization.factors import row_width
from skcf._factorization.spectrum import sum_over_rated
from skcf._input.names import USER
from skcf._kernels.gibbs import Conditional, Design
from skcf._kernels.rows import Rows
from skcf._utils.parallel import Run

_PASSES = 6  # of coordinate descent, from the prior mean


class RowFitter:
    """Fits rows from their own standardized ratings alone, so they need not be in the model.

    `offsets` say how their side features move them from the mean row; 0 means not at all.
    """

    def __init__(
        self,
        model: Posterior,
        side: int,
        rows: Rows,
        weights: np.ndarray,
        run: Run,
        offsets: np.ndarray | float = 0.0,
    ) -> None:
        self.model, self.side = model, side
        # Number the rated ids afresh, so that only their factors need be copied.
        self.rated, columns = np.unique(rows.columns, return_inverse=True)
        rows = rows._replace(columns=columns.astype(np.uint32))
        self.root_weights = np.sqrt(weights)
        self.n_errors = error_counts(rows, weights)
        self.sampler = RowSampler(rows, row_width(model.n_factors), _PASSES, run)
        self.prior_means = _prior_means(model, side, rows, self.rated, run)
        if features := model.feature_offsets(side):
            unpadded = self.prior_means[..., : model.n_factors + 2]  # with the bias and a 1
            unpadded[:] = features.moved_means(unpadded, offsets, np.diff(rows.starts))

    def fit(self, noise: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """Each row's factors in every block, and its relative noise, from a guess at that noise."""
        model, n_rows = self.model, len(self.prior_means)
        own, other = model.sides[self.side], model.sides[1 - self.side]
        roots = other.noise[self.rated] ** -0.5
        noise_precision = np.full(n_rows, 1 / (model.noise * noise), np.float32)
        factors = np.empty_like(self.prior_means)
        squared_errors = np.zeros(n_rows)
        for block, precision in enumerate(own.precision):
            rated_factors = other.factors[self.rated, block]
            design = Design(rated_factors, roots, model.n_factors + 2, self.root_weights)
            mean = self.prior_means[:, block].copy()
            # With no random part, each Gibbs step is a step of coordinate descent.
            given = Conditional(mean, precision, noise_precision, np.zeros_like(mean), 1.0)
            fit = mean.copy()
            squared_errors += self.sampler.draw(fit, design, given) / model.n_blocks
            factors[:, block] = fit
        # The noise precision has a Gamma posterior, so this is the mean of the variance.
        shapes = NOISE_SHAPE + model.noise_evidence * self.n_errors
        rates = NOISE_SHAPE + model.noise_evidence * squared_errors / model.noise
        return factors, rates / (shapes - 1)


def _prior_means(
    model: Posterior, side: int, rows: Rows, rated: np.ndarray, run: Run
) -> np.ndarray:
    """Rows × blocks × coordinates, from what each row rated. Its columns are places in `rated`.

    A prior mean is a trend in the log count plus, as in SVD++, a sum of the rated ids' effects.
    The learnt prior holds only for rows as long as those that it was learnt on. So a shorter row
    is repeated up to that length, and then moves from the mean row only in proportion.
    """
    own, counts = model.sides[side], np.diff(rows.starts)
    repeats = np.maximum(model.short_counts[side] / counts, 1)
    variances = effect_variances(model.ratings.counts[1 - side])[rated]
    weights = repeats * set_weights(rows, variances, run, repeats)
    sums = sum_over_rated(rows, own.effects[rated].reshape(len(rated), -1), run)
    means = sums.reshape(-1, *own.precision.shape) * weights[:, None, None]
    means += np.einsum("if,fbk->ibk", trend_features(counts * repeats), own.trend)
    mean_row, is_free = own.factors[-1], own.precision > 0
    return (mean_row + (means - mean_row) * is_free / repeats[:, None, None]).astype(np.float32)


def solve_user(
    model: Posterior, rated: Rows, weights: np.ndarray, run: Run
) -> tuple[np.ndarray, float]:
    """The factors and noise that `fold_in` would give one new user who rated known items."""
    fitter = RowFitter(model, USER, rated, weights, run)
    _, first_noise = fitter.fit()  # The factors depend on the noise, so a first fit estimates it.
    factors, noise = fitter.fit(first_noise)
    return factors[0], float(noise[0])
