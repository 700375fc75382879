"""What BayesianFactorization keeps of its samples, and how new ratings are folded into that."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skcf._checks import check_count, require, require_array
from skcf._factors import (
    ITEM,
    MOST_FACTORS,
    USER,
    Scale,
    moved_codes,
    predict_products,
    row_width,
)
from skcf._gibbs_prior import effect_variances, set_weights, trend_features
from skcf._ids import take
from skcf._kernels.gibbs import Conditional, Design, new_work, sample_rows
from skcf._kernels.rows import Rows
from skcf._kernels.simd import aligned_zeros
from skcf._parallel import Run, Workers, sweep_chunks
from skcf._ratings import Ratings, select_rows, slice_rows
from skcf._spectrum import sum_over_rated

NOISE_SHAPE = 12  # Each row's noise precision is Gamma(this, this): about 1, give or take 0.3.
_SECONDS_PER_COORDINATE = 8e-10
_SOLVING_PASSES = 6


def row_chunks(counts: np.ndarray, width: int) -> list[slice]:
    return sweep_chunks((counts + 40) * width * _SECONDS_PER_COORDINATE)


@dataclass(frozen=True, eq=False)
class Summary:
    """Means, over each block of sweeps, of the users' or the items' variables."""

    factors: np.ndarray  # rows, then one for unknown ids × blocks × coordinates
    noise: np.ndarray  # each row's noise variance, relative to the global one
    power: np.ndarray  # the mean square over all ratings: blocks × coordinates
    precision: np.ndarray  # of the prior: blocks × coordinates
    trend: np.ndarray  # of the prior: 2 × blocks × coordinates
    effects: np.ndarray  # of the prior: the other side's rows × blocks × coordinates

    @classmethod
    def blank(cls, ratings: Ratings, side: int, n_blocks: int, n_factors: int) -> "Summary":
        n_rows, shape = ratings.shape[side], (n_blocks, row_width(n_factors))
        effects = np.zeros((ratings.shape[1 - side], *shape), np.float16)
        priors = *aligned_zeros(2, *shape), aligned_zeros(2, *shape), effects
        return cls(aligned_zeros(n_rows + 1, *shape), aligned_zeros(n_rows), *priors)

    def set_unknown_row(self, fewest_ratings: int, n_factors: int, side: int) -> None:
        """An unknown id is most like those with the fewest ratings."""
        self.factors[-1] = self.trend[0] + np.log(fewest_ratings) * self.trend[1]
        self.factors[-1, :, n_factors + 1 - side] = 1

    def expanded(self, codes: np.ndarray, other_codes: np.ndarray, shape: tuple[int, int]) -> "Summary":
        """A copy with room for more ids, in which the present ones have these codes."""
        factors = aligned_zeros(shape[0] + 1, *self.precision.shape)
        factors[:] = self.factors[-1]
        factors[codes] = self.factors[:-1]
        noise = np.ones(shape[0], np.float32)
        noise[codes] = self.noise
        effects = np.zeros((shape[1], *self.precision.shape), np.float16)
        effects[other_codes] = self.effects
        return replace(self, factors=factors, noise=noise, effects=effects)


@dataclass(eq=False)
class Posterior:
    ratings: Ratings
    scale: Scale
    n_factors: int
    n_iter: int
    noise: float  # the global variance, in standardized ratings
    users: Summary
    items: Summary

    def __post_init__(self) -> None:
        width = row_width(check_count("n_factors", self.n_factors, most=MOST_FACTORS))
        require_array("precisions", self.users.precision, np.float32, None, width)
        shape, self.sides = self.users.precision.shape, (self.users, self.items)
        for side, summary in enumerate(self.sides):
            n_rows, n_others = self.ratings.shape[side], self.ratings.shape[1 - side]
            require_array("factors", summary.factors, np.float32, n_rows + 1, *shape)
            require_array("noise", summary.noise, np.float32, n_rows)
            require_array("precisions", summary.precision, np.float32, *shape)
            require_array("powers", summary.power, np.float32, *shape)
            require_array("trends", summary.trend, np.float32, 2, *shape)
            require_array("effects", summary.effects, np.float16, n_others, *shape)
            least = min(summary.precision.min(), summary.power.min())
            require(summary.noise.min() > 0 and least >= 0, "positive variances")
        require(shape[0] > 0 and self.noise > 0 and self.scale.unit > 0, "samples and a scale")
        self.counts = self.ratings.user_counts, self.ratings.item_counts
        self.doubts = self._doubt(USER), self._doubt(ITEM)

    def _doubt(self, side: int) -> np.ndarray:
        """The variance that each row's uncertainty adds to a prediction, in the mean field."""
        own, other = self.sides[side], self.sides[1 - side]
        is_free = own.precision > 0
        prior_variances = other.power[is_free] / own.precision[is_free]
        evidence = np.append(self.counts[side] / (self.noise * own.noise), 0).astype(np.float32)
        doubt = np.zeros(len(evidence))
        for variances in np.array_split(prior_variances, len(own.precision)):
            doubt += (variances / (1 + evidence[:, None] * variances)).sum(axis=1)
        return doubt / len(own.precision)

    def predict(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        user_rows, item_rows = (side.factors.reshape(len(side.factors), -1) for side in self.sides)
        products = predict_products((user_rows, item_rows), users, items, workers)
        return self.scale.centre + self.scale.unit * products / len(self.users.precision)

    def deviation(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        noise = self.noise * take(self.users.noise, users, 1) * take(self.items.noise, items, 1)
        variance = noise + self.doubts[USER][users] + self.doubts[ITEM][items]
        return np.sqrt(variance) * (self.scale.unit if self.ratings.stars.size else 0.0)

    def updated(self, merged: Ratings, new: Ratings, workers: Workers) -> "Posterior":
        """Move the rows of the users and items in `new`, and leave all others as they are.

        A row's best fit to the other side's means is not its posterior mean. So a known row moves
        only by as much as the new ratings move that best fit.
        """
        codes = [moved_codes(self.ratings, merged, side) for side in (USER, ITEM)]
        users = self.users.expanded(codes[USER], codes[ITEM], merged.shape)
        items = self.items.expanded(codes[ITEM], codes[USER], merged.shape[::-1])
        after = replace(self, ratings=merged, users=users, items=items)
        old_matrix, matrix = self.scale.matrix(self.ratings), self.scale.matrix(merged)
        with workers.threads() as run:
            for side, summary in enumerate(after.sides):
                touched, old_codes = moved_codes(new, merged, side), moved_codes(new, self.ratings, side)
                factors, noise = after._best_fit(side, matrix[side], touched, run)
                if (is_known := old_codes >= 0).any():
                    known, old = old_codes[is_known], self.sides[side]
                    old_factors, old_noise = self._best_fit(side, old_matrix[side], known, run)
                    factors[is_known] = old.factors[known] + (factors[is_known] - old_factors)
                    noise[is_known] *= old.noise[known] / old_noise
                summary.factors[touched], summary.noise[touched] = factors, noise
        return replace(after)

    def _best_fit(
        self, side: int, all_rows: Rows, codes: np.ndarray, run: Run
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some rows' most likely factors and noise, with the other side held at its means."""
        own, other = self.sides[side], self.sides[1 - side]
        rows, counts = select_rows(all_rows, codes), self.counts[side][codes]
        rated, columns = np.unique(rows.columns, return_inverse=True)
        rows = rows._replace(columns=columns.astype(np.uint32))
        weights = set_weights(rows, effect_variances(self.counts[1 - side])[rated], run)
        # The trend is known only for counts like those it was learnt from.
        trend = trend_features(np.maximum(counts, np.quantile(self.counts[side], 0.05)))
        roots = (other.noise[rated] + self.doubts[1 - side][rated] / self.noise) ** -0.5

        factors, squared_errors = own.factors[codes], np.zeros(len(codes))
        for block, precision in enumerate(own.precision):
            mean = sum_over_rated(rows, own.effects[rated, block], run) * weights[:, None]
            mean += np.einsum("if,fk->ik", trend, own.trend[:, block])
            design = Design(other.factors[rated, block], roots.astype(np.float32), self.n_factors + 2)
            noise_precision = (1 / (self.noise * own.noise[codes])).astype(np.float32)
            fit = np.where(precision > 0, mean, factors[:, block])
            errors = np.zeros(len(codes), np.float32)
            given = mean, precision, noise_precision
            chunks = row_chunks(counts * _SOLVING_PASSES, len(precision))
            run(partial(_solve, rows, design, *given, fit, errors, part) for part in chunks)
            factors[:, block] = fit
            squared_errors += errors / len(own.precision)
        expected = (squared_errors + counts * self.doubts[side][codes]) / self.noise
        return factors, (NOISE_SHAPE + expected / 2) / (NOISE_SHAPE + counts / 2 - 1)


def _solve(
    rows: Rows,
    design: Design,
    mean: np.ndarray,
    precision: np.ndarray,
    noise_precision: np.ndarray,
    factors: np.ndarray,
    errors: np.ndarray,
    part: slice,
) -> None:
    given = Conditional(mean[part], precision, noise_precision[part], 0 * mean[part], 1.0)
    rows = slice_rows(rows, part)
    work = new_work(rows, len(precision))
    sample_rows(rows, design, given, _SOLVING_PASSES, factors[part], errors[part], work)
