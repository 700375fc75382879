"""What BayesianFactorization keeps of its samples.

Factors drift during Gibbs sampling, so they are averaged only within *blocks* of nearby sweeps.
A row's *coordinates* are its factors, its bias, a 1 for the other side's bias, and padding.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from skcf._base.model import Model
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._factorization.bayesian.cold_start import (
    BothNewPredictor,
    ColdStartPredictor,
    ColdStartRegression,
    KnownRows,
    answer_new_pairs,
)
from skcf._factorization.bayesian.feature_offsets import FeatureOffsets
from skcf._factorization.bayesian.noise import NORMAL_EVIDENCE
from skcf._factorization.factors import MOST_FACTORS, Scale, moved_rows, predict_products, row_width
from skcf._input.ids import take
from skcf._input.names import ITEM, USER
from skcf._kernels.simd import aligned_zeros
from skcf._utils.checks import check_count, require, require_array
from skcf._utils.parallel import Workers, blocks
from skcf._utils.records import LazyProperty, Record


class Summary(Record):
    """Means, over each block of sweeps, of the users' or the items' variables."""

    n_factors: int
    factors: np.ndarray  # rows, then one for unknown ids × blocks × coordinates
    noise: np.ndarray  # each row's noise variance, relative to the global one
    power: np.ndarray  # the factors' mean square over all ratings: blocks × coordinates
    precision: np.ndarray  # of the prior: blocks × coordinates; 0 for those that are fixed
    trend: np.ndarray  # of the prior: slopes on 1 and on the log count × blocks × coordinates
    effects: np.ndarray  # of the prior, as in SVD++: the other side's rows × blocks × coordinates

    @classmethod
    def blank(cls, ratings: Ratings, side: int, n_blocks: int, n_factors: int) -> "Summary":
        """All zeros, for the sampler to fill."""
        shape = n_blocks, row_width(n_factors)
        return cls(
            n_factors,
            factors=aligned_zeros(ratings.shape[side] + 1, *shape),
            noise=aligned_zeros(ratings.shape[side]),
            power=aligned_zeros(*shape),
            precision=aligned_zeros(*shape),
            trend=aligned_zeros(2, *shape),
            effects=np.zeros((ratings.shape[1 - side], *shape), np.float16),
        )

    @property
    def side_by_side(self) -> np.ndarray:
        """A view of `factors` with all of a row's blocks in one line."""
        return self.factors.reshape(len(self.factors), -1)

    def moved(self, sources: np.ndarray, other_sources: np.ndarray) -> "Summary":
        """A copy for new sets of ids on this side and the other, given present codes or −1."""
        effects = self.effects
        if not np.array_equal(other_sources, np.arange(len(effects))):  # Spare a large copy.
            effects = take(effects, other_sources)
        factors, noise = moved_rows(self.factors, sources), take(self.noise, sources, 1)
        return replace(self, factors=factors, noise=noise, effects=effects)


class Posterior(Model):
    """A prediction is the mean, over the blocks, of a user's row times an item's."""

    scale: Scale
    n_iter: int
    noise: float  # the global variance, in standardized ratings
    users: Summary
    items: Summary
    # Files of format 1 lack these two, and an unknown id then gets its side's last row.
    new_items: ColdStartRegression | None = None
    new_users: ColdStartRegression | None = None
    noise_evidence: float = NORMAL_EVIDENCE  # what a rating adds to its row's Gamma noise shape
    # These override `new_users` and `new_items` for new ids that have side features.
    described_users: ColdStartRegression | None = None
    described_items: ColdStartRegression | None = None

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
        require(0 <= self.noise_evidence <= NORMAL_EVIDENCE, "at most normal evidence of noise")
        require(shape[0] > 0 and self.noise > 0, "samples and their noise")

    @property
    def n_factors(self) -> int:
        return self.users.n_factors

    @property
    def n_blocks(self) -> int:
        return len(self.users.precision)

    @property
    def sides(self) -> tuple[Summary, Summary]:
        return self.users, self.items

    @property
    def unit(self) -> float:
        """A standardized rating's size. If all ratings are equal, 0 silences the draws' noise."""
        return 0.0 if self.ratings.are_all_equal else self.scale.unit

    def to_ratings(self, standardized: np.ndarray) -> np.ndarray:
        return self.scale.anchor + self.unit * standardized

    @cached_property
    def posterior_variances(self) -> list[np.ndarray]:
        """For each side, the `row_variances` of its rows, and then of an unknown id."""
        variances = []
        for side, summary in enumerate(self.sides):
            counts = self.scale.totals(self.ratings, side) / summary.noise
            variances.append(self.row_variances(side, np.append(counts, 0)))
        return variances

    @cached_property
    def short_counts(self) -> list[float]:
        """For each side, the 20% quantile of the row lengths. The prior saw few shorter rows."""
        return [float(np.quantile(counts, 0.2)) for counts in self.ratings.counts]

    def item_factors(self, codes: np.ndarray | slice) -> np.ndarray:
        """All blocks side by side, without the biases."""
        factors = self.items.factors[:-1][codes][:, :, : self.n_factors]
        return factors.reshape(len(factors), factors.shape[1] * self.n_factors)

    def row_variances(self, side: int, counts: np.ndarray) -> np.ndarray:
        """What rows with so many ratings add to a prediction's variance, in the mean field."""
        own, other = self.sides[side], self.sides[1 - side]
        is_free = own.precision > 0
        with np.errstate(divide="ignore", over="ignore"):  # A coordinate may have no power.
            prior_precisions = own.precision[is_free] / other.power[is_free]
        evidence = (counts / self.noise).astype(np.float32)
        total = np.zeros(len(counts))
        for part in blocks(len(counts), cost=32 * len(prior_precisions)):  # to fit the cache
            precisions = evidence[part, None] + prior_precisions
            total[part] = np.einsum("ik->i", np.reciprocal(precisions, out=precisions))
        return total / self.n_blocks

    def products(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """What the factors alone predict, in standardized ratings."""
        rows = self.users.side_by_side, self.items.side_by_side
        return predict_products(rows, users, items, workers) / self.n_blocks

    def predict(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        products = self.products(users, items, workers)
        codes = users, items
        for predictor in self._plain_predictors:
            if (is_new := codes[predictor.new_side] < 0).any():
                products[is_new] = predictor.means[codes[1 - predictor.new_side][is_new]]
        return self.to_ratings(products)

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        spread = None if detail == "mean" else self._deviation(queries.users, queries.items)
        answers = Answers(super().answer(queries, workers, detail).mean, spread)
        if queries.has_unknown_ids:
            predictors = self._plain_predictors + self._described_predictors
            rows, means, variances = answer_new_pairs(queries, predictors, self._both_new_predictor)
            answers.mean[rows] = self.ratings.clip(self.to_ratings(means))
            if spread is not None:
                spread[rows] = np.sqrt(variances) * self.unit
        return answers

    def feature_offsets(self, side: int) -> FeatureOffsets | None:
        regression = (self.described_users, self.described_items)[side]
        return None if regression is None else regression.offsets

    def known_rows(self, new_side: int, offsets: FeatureOffsets | None) -> KnownRows:
        """The other side's rows, as the regression for new ids with these offsets reads them."""
        side = 1 - new_side
        noise = self.noise * self.sides[side].noise
        if offsets is None:
            return KnownRows.of_side(self.ratings, self.scale, side, noise * self.noise_share)
        # Regressions with offsets are learnt and saved without the share. So under very uneven
        # weights, their spreads can be a tenth too wide.
        known = KnownRows.of_side(self.ratings, self.scale, side, noise)
        sums = offsets.sums_over_rated(self.ratings, new_side)
        return known.with_features(offsets, self.flat_rows(side), sums)

    def flat_rows(self, side: int) -> np.ndarray:
        """Known rows without padding, in one line each, so that a dot product is a prediction."""
        rows = self.sides[side].factors[:-1, :, : self.n_factors + 2]
        return rows.reshape(len(rows), -1) / np.float32(self.n_blocks**0.5)

    def _deviation(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """How far ratings may be from the factors' predictions: noise and uncertainty together."""
        usual = self.noise * self.noise_share
        noise = usual * take(self.users.noise, users, 1) * take(self.items.noise, items, 1)
        variance = self.posterior_variances[USER][users] + self.posterior_variances[ITEM][items]
        return np.sqrt(variance + noise) * self.unit

    @cached_property
    def noise_share(self) -> float:
        """What turns `noise` into the weighted mean of the squared errors; 1 without weights.

        The sampler divides their weighted sum by Σ min(weight, 1), not by the sum of the weights.
        """
        weights = self.ratings.relative_weights
        return float(np.minimum(weights, 1).sum() / weights.sum()) if len(weights) else 1.0

    @cached_property
    def _plain_predictors(self) -> list[ColdStartPredictor]:
        return self._predictors(self.new_users, self.new_items)

    @LazyProperty
    def _described_predictors(self) -> list[ColdStartPredictor]:
        return self._predictors(self.described_users, self.described_items)

    def _predictors(self, *regressions: ColdStartRegression | None) -> list[ColdStartPredictor]:
        """Predictors from a regression for new users and one for new items; either may be None."""
        predictors = []
        for side, regression in enumerate(regressions):
            if regression is not None:
                known = self.known_rows(side, regression.offsets)
                predictors.append(regression.predictor(side, known).with_unknown_row(self.ratings))
        return predictors

    @LazyProperty
    def _both_new_predictor(self) -> BothNewPredictor | None:
        users, items = self.feature_offsets(USER), self.feature_offsets(ITEM)
        if users is None or items is None:
            return None
        return BothNewPredictor.of(users, items, self.ratings, self.scale)
