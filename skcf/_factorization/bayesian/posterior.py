"""What BayesianFactorization keeps of its samples."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from skcf._base.model import Model
from skcf._data.ids import take
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._factorization.factors import (
    ITEM,
    MOST_FACTORS,
    USER,
    Scale,
    predict_products,
    row_width,
)
from skcf._kernels.simd import aligned_zeros
from skcf._utils.checks import check_count, require, require_array
from skcf._utils.parallel import Workers
from skcf._utils.records import Record

NOISE_SHAPE = 12  # Each row's noise precision is Gamma(this, this): about 1, give or take 0.3.


def few_ratings(counts: np.ndarray) -> float:
    return float(np.quantile(counts, 0.2))


class Summary(Record):
    """Means, over each block of sweeps, of the users' or the items' variables."""

    n_factors: int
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
        return cls(n_factors, aligned_zeros(n_rows + 1, *shape), aligned_zeros(n_rows), *priors)

    def set_unknown_row(self, side: int, counts: np.ndarray) -> None:
        """An unknown item is like the rarest ones. An unknown user may yet rate any number."""
        is_alike = counts <= (few_ratings(counts) if side == ITEM else np.inf)
        self.factors[-1] = self.factors[:-1].mean(0, np.float64, where=is_alike[:, None, None])

    def expanded(
        self, codes: np.ndarray, other_codes: np.ndarray, shape: tuple[int, int]
    ) -> "Summary":
        """A copy with room for more ids, in which the present ones have these codes."""
        factors = aligned_zeros(shape[0] + 1, *self.precision.shape)
        factors[:] = self.factors[-1]
        factors[codes] = self.factors[:-1]
        noise = np.ones(shape[0], np.float32)
        noise[codes] = self.noise
        effects = np.zeros((shape[1], *self.precision.shape), np.float16)
        effects[other_codes] = self.effects
        return replace(self, factors=factors, noise=noise, effects=effects)


class Posterior(Model):
    scale: Scale
    n_iter: int
    noise: float  # the global variance, in standardized ratings
    users: Summary
    items: Summary

    def __post_init__(self) -> None:
        width = row_width(check_count("n_factors", self.n_factors, most=MOST_FACTORS))
        require_array("precisions", self.users.precision, np.float32, None, width)
        require(self.items.n_factors == self.n_factors, "as many factors on both sides")
        shape = self.users.precision.shape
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

    @property
    def n_factors(self) -> int:
        return self.users.n_factors

    @property
    def sides(self) -> tuple[Summary, Summary]:
        return self.users, self.items

    @property
    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        return self.ratings.user_counts, self.ratings.item_counts

    @property
    def unit(self) -> float:
        return 0.0 if self.ratings.are_all_equal else self.scale.unit

    @cached_property
    def posterior_variances(self) -> tuple[np.ndarray, np.ndarray]:
        return self._posterior_variance(USER), self._posterior_variance(ITEM)

    def _posterior_variance(self, side: int) -> np.ndarray:
        """The variance that each row's uncertainty adds to a prediction, in the mean field."""
        own, other = self.sides[side], self.sides[1 - side]
        is_free = own.precision > 0
        prior_variances = other.power[is_free] / own.precision[is_free]
        evidence = np.append(self.counts[side] / (self.noise * own.noise), 0).astype(np.float32)
        total = np.zeros(len(evidence))
        for variances in np.array_split(prior_variances, len(own.precision)):
            total += (variances / (1 + evidence[:, None] * variances)).sum(axis=1)
        return total / len(own.precision)

    def predict(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        user_rows, item_rows = (side.factors.reshape(len(side.factors), -1) for side in self.sides)
        products = predict_products((user_rows, item_rows), users, items, workers)
        return self.scale.centre + self.unit * products / len(self.users.precision)

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        spread = None if detail == "mean" else self.deviation(queries.users, queries.items)
        return Answers(super().answer(queries, workers, detail).mean, spread)

    def deviation(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        noise = self.noise * take(self.users.noise, users, 1) * take(self.items.noise, items, 1)
        variance = (
            noise + self.posterior_variances[USER][users] + self.posterior_variances[ITEM][items]
        )
        return np.sqrt(variance) * self.unit
