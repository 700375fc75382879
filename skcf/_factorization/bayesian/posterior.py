"""What BayesianFactorization keeps of its samples."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from skcf._base.model import Model
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._factorization.bayesian.described_ids import (
    DescribedIdRule,
    Meeting,
    Outlook,
    answer_described,
)
from skcf._factorization.bayesian.new_ids import NewIdRule
from skcf._factorization.factors import (
    ITEM,
    MOST_FACTORS,
    USER,
    Scale,
    moved_rows,
    predict_products,
    row_width,
)
from skcf._input.ids import take
from skcf._kernels.simd import aligned_zeros
from skcf._utils.checks import check_count, require, require_array
from skcf._utils.parallel import Workers, blocks
from skcf._utils.records import LazyProperty, Record

NOISE_SHAPE = 12  # Each row's noise precision is Gamma(this, this): about 1, give or take 0.3.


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

    def moved(self, sources: np.ndarray, other_sources: np.ndarray) -> "Summary":
        """A copy for other ids, given each one's present code or −1."""
        effects = self.effects
        if not np.array_equal(other_sources, np.arange(len(effects))):
            effects = take(effects, other_sources)
        factors, noise = moved_rows(self.factors, sources), take(self.noise, sources, 1)
        return replace(self, factors=factors, noise=noise, effects=effects)


class Posterior(Model):
    scale: Scale
    n_iter: int
    noise: float  # the global variance, in standardized ratings
    users: Summary
    items: Summary
    new_items: NewIdRule | None = None  # Without these, an unknown id gets its side's last row.
    new_users: NewIdRule | None = None
    noise_evidence: float = 0.5  # what each rating adds to the shape of its row's noise
    described_users: DescribedIdRule | None = None
    described_items: DescribedIdRule | None = None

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
        require(0 <= self.noise_evidence <= 0.5, "at most normal evidence of noise")
        require(shape[0] > 0 and self.noise > 0, "samples and their noise")

    @property
    def n_factors(self) -> int:
        return self.users.n_factors

    @property
    def sides(self) -> tuple[Summary, Summary]:
        return self.users, self.items

    @property
    def unit(self) -> float:
        return 0.0 if self.ratings.are_all_equal else self.scale.unit

    @cached_property
    def posterior_variances(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row of each side, and then for an unknown id."""
        users, items = (
            self.row_variances(
                side, np.append(self.scale.totals(self.ratings, side) / self.sides[side].noise, 0)
            )
            for side in (USER, ITEM)
        )
        return users, items

    @cached_property
    def usual_rows(self) -> list[tuple[float, np.ndarray]]:
        """For each side, a low count, and how far its free coordinates stray, squared."""
        found = []
        for side, counts in zip(self.sides, self.ratings.counts, strict=True):
            known, is_free = side.factors[:-1], side.precision > 0
            sample = known[:: max(len(known) // 1000, 1)] - side.factors[-1]
            squares = np.einsum("ibk,ibk->bk", sample, sample)[is_free] / len(sample)
            found.append((float(np.quantile(counts, 0.2)), squares + 1 / side.precision[is_free]))
        return found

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
        evidence, total = (counts / self.noise).astype(np.float32), np.zeros(len(counts))
        for part in blocks(len(counts), cost=32 * len(prior_precisions)):
            precisions = evidence[part, None] + prior_precisions
            total[part] = np.einsum("ik->i", np.reciprocal(precisions, out=precisions))
        return total / len(own.precision)

    def predict(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        user_rows, item_rows = (side.factors.reshape(len(side.factors), -1) for side in self.sides)
        products = predict_products((user_rows, item_rows), users, items, workers)
        products /= len(self.users.precision)
        for side, _, is_new, rows in self._new_ids(users, items):
            products[is_new] = self._expected_of_new_ids[side][rows]
        return self.scale.centre + self.unit * products

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        spread = None if detail == "mean" else self.deviation(queries.users, queries.items)
        answers = Answers(super().answer(queries, workers, detail).mean, spread)
        if (self.described_users or self.described_items) and queries.has_unknown_ids:
            rows, means, variances = answer_described(queries, *self._outlooks)
            answers.mean[rows] = self.ratings.clip(self.scale.centre + self.unit * means)
            if spread is not None:
                spread[rows] = np.sqrt(variances) * self.unit
        return answers

    def flat_rows(self, side: int) -> np.ndarray:
        """With the blocks side by side, so that a dot product gives a prediction."""
        rows = self.sides[side].factors[:-1, :, : self.n_factors + 2]
        return rows.reshape(len(rows), -1) / np.float32(rows.shape[1] ** 0.5)

    @LazyProperty
    def _outlooks(self) -> tuple[list[Outlook | None], Meeting | None]:
        outlooks, given = [], (self.ratings, self.scale)
        users, items = rules = self.described_users, self.described_items
        for side, rule in enumerate(rules):
            other = self.flat_rows(1 - side), self.noise * self.sides[1 - side].noise
            outlooks.append(Outlook.of(rule, *given, side, *other) if rule else None)
        return outlooks, Meeting.of(users.shifts, items.shifts, *given) if users and items else None

    def deviation(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        usual = self.noise * self.noise_share
        noise = usual * take(self.users.noise, users, 1) * take(self.items.noise, items, 1)
        variance = self.posterior_variances[USER][users] + self.posterior_variances[ITEM][items]
        variance += noise
        for _, rule, is_new, rows in self._new_ids(users, items):
            variance[is_new] = np.where(rows < 0, 1, noise[is_new] + rule.variance)
        return np.sqrt(variance) * self.unit

    @cached_property
    def noise_share(self) -> float:
        """`noise` sums weighted errors over `error_counts`. This makes it their weighted mean."""
        weights = self.ratings.relative_weights
        return float(np.minimum(weights, 1).sum() / weights.sum()) if len(weights) else 1.0

    def _new_ids(
        self, users: np.ndarray, items: np.ndarray
    ) -> Iterator[tuple[int, NewIdRule, np.ndarray, np.ndarray]]:
        """A side, its rule, the pairs whose other id is unknown, and their rows on that side."""
        for side, rule, own, other in (
            (USER, self.new_items, users, items),
            (ITEM, self.new_users, items, users),
        ):
            if rule is not None and (is_new := other < 0).any():
                yield side, rule, is_new, own[is_new]

    @cached_property
    def _expected_of_new_ids(self) -> dict[int, np.ndarray]:
        rules = enumerate([self.new_items, self.new_users])
        return {side: rule.predict(self.ratings, self.scale, side) for side, rule in rules if rule}
