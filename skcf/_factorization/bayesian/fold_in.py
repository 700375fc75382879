"""Fold new ratings into a posterior, without sampling again."""

from dataclasses import replace

import numpy as np

from skcf._data.ratings import Ratings
from skcf._data.training import Update
from skcf._factorization.bayesian.described_ids import DescribedIdRule
from skcf._factorization.bayesian.noise import error_counts
from skcf._factorization.bayesian.posterior import NOISE_SHAPE, Posterior, Summary
from skcf._factorization.bayesian.prior import effect_variances, set_weights, trend_features
from skcf._factorization.bayesian.row_sampling import row_chunks, row_tasks
from skcf._factorization.factors import ITEM, USER, moved_codes
from skcf._factorization.spectrum import sum_over_rated
from skcf._kernels.gibbs import Conditional, Design
from skcf._kernels.rows import Rows
from skcf._utils.parallel import Run, Workers

_PASSES = 6
_FAR_OUT = 2  # in mean squared deviations of the factors
_MOST_ROUNDS, _SETTLED = 12, 1e-4


def fold_in(before: Posterior, update: Update, workers: Workers) -> Posterior:
    """Move the rows of the users and items that were given, and leave all others as they are.

    A row's best fit to the other side's means is not its posterior mean. So a known row keeps its
    offset from that best fit. Undoing a change then undoes its effect.
    """
    merged, sides = update.merged, (USER, ITEM)
    codes = [moved_codes(before.ratings, merged, side) for side in sides]
    users = before.users.expanded(codes[USER], codes[ITEM], merged.shape)
    items = before.items.expanded(codes[ITEM], codes[USER], merged.shape[::-1])
    touched = [moved_codes(update.new, merged, side) for side in sides]
    old_codes = [moved_codes(update.new, before.ratings, side) for side in sides]

    old_rules = [before.described_users, before.described_items]
    rules = [rule and rule.updated(update, side) for side, rule in enumerate(old_rules)]

    with workers.threads() as run:
        old = _RowFitter(before, before.ratings, before.sides, old_rules, run)
        new = _RowFitter(before, merged, (users, items), rules, run)
        # New rows come first, and twice: the second time, their noise and each other are known.
        for side in sides * 2:
            if len(rows := touched[side][old_codes[side] < 0]):
                draft = new.sides[side]
                draft.factors[rows], draft.noise[rows] = new.fit(side, rows, draft.noise[rows])

        offsets = {}
        for side in sides:
            if (is_known := old_codes[side] >= 0).any():
                rows, draft = touched[side][is_known], new.sides[side]
                factors, noise = old.fit(side, old_codes[side][is_known])
                offsets[side] = rows, draft.factors[rows] - factors, draft.noise[rows] / noise
        # A changed rating moves its user and its item, and each move shifts the other's best fit.
        has_changes = len(merged) < len(before.ratings) + len(update.new)
        for _ in range(_MOST_ROUNDS if has_changes else 1):
            largest_move = 0.0
            for side, (rows, factor_offsets, noise_ratios) in offsets.items():
                (factors, noise), draft = new.fit(side, rows), new.sides[side]
                factors += factor_offsets
                largest_move = max(largest_move, np.abs(factors - draft.factors[rows]).max())
                draft.factors[rows], draft.noise[rows] = factors, noise * noise_ratios
            if largest_move < _SETTLED * len(update.new):  # Only small updates add up.
                break
    model = replace(before, ratings=merged, users=users, items=items)
    return replace(model, described_users=rules[USER], described_items=rules[ITEM])


class _RowFitter:
    """Fits rows to some ratings, under a model's prior, with the other side held at its means."""

    def __init__(
        self,
        model: Posterior,
        ratings: Ratings,
        sides: tuple[Summary, Summary],
        rules: list[DescribedIdRule | None],
        run: Run,
    ) -> None:
        self.model, self.ratings, self.sides, self.run = model, ratings, sides, run
        self.counts, self.rules = ratings.counts, rules
        self.totals = [model.scale.totals(ratings, side) for side in (USER, ITEM)]

    def fit(
        self, side: int, codes: np.ndarray, noise: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The most likely factors and noise of some rows, from a first guess at that noise."""
        model, own, other = self.model, self.sides[side], self.sides[1 - side]
        rows, weights = model.scale.rows(self.ratings, side, codes)
        counts, totals = self.counts[side][codes], self.totals[side][codes]
        rated, columns = np.unique(rows.columns, return_inverse=True)
        rows = rows._replace(columns=columns.astype(np.uint32))
        means = self._prior_means(side, rows, rated)
        if rule := self.rules[side]:
            shifts = rule.shifts.of_priors(codes, counts, len(own.precision))
            means[..., : model.n_factors + 2] += shifts
        uncertainty = model.row_variances(1 - side, self.totals[1 - side][rated])
        roots = ((other.noise[rated] + uncertainty / model.noise) ** -0.5).astype(np.float32)
        noise_precision = np.full(len(codes), 1 / (model.noise * noise), np.float32)

        factors, squared_errors = np.empty_like(means), np.zeros(len(codes))
        chunks = row_chunks(counts * _PASSES, own.precision.shape[1])
        for block, precision in enumerate(own.precision):
            design = Design(
                other.factors[rated, block], roots, model.n_factors + 2, np.sqrt(weights)
            )
            prior_mean = means[:, block].copy()
            given = Conditional(prior_mean, precision, noise_precision, 0 * prior_mean, 1.0)
            fit, errors = prior_mean.copy(), np.zeros(len(codes), np.float32)
            self.run(row_tasks(rows, design, given, _PASSES, fit, errors, chunks))
            factors[:, block] = fit
            squared_errors += errors / len(own.precision)
        expected = (squared_errors + totals * model.row_variances(side, totals)) / model.noise
        shapes = NOISE_SHAPE + model.noise_evidence * error_counts(rows, weights)
        return factors, (NOISE_SHAPE + model.noise_evidence * expected) / (shapes - 1)

    def _prior_means(self, side: int, rows: Rows, rated: np.ndarray) -> np.ndarray:
        """The learnt prior holds only for sets like those it was learnt on; others lean on less."""
        own, counts = self.sides[side], np.diff(rows.starts)
        # A short set is repeated up to a usual size, and then counts only in proportion.
        repeats = np.maximum(np.quantile(self.model.ratings.counts[side], 0.2) / counts, 1)
        variances = effect_variances(self.counts[1 - side])[rated]
        weights = set_weights(rows, variances, self.run, repeats)
        means = sum_over_rated(rows, own.effects[rated].reshape(len(rated), -1), self.run)
        means = means.reshape(-1, *own.precision.shape) * (repeats * weights)[:, None, None]
        means += np.einsum("if,fbk->ibk", trend_features(counts * repeats), own.trend)
        is_free = own.precision > 0
        shifts = (means - own.factors[-1]) * is_free / repeats[:, None, None]

        known = self.model.sides[side].factors[:-1]
        sample = known[:: max(len(known) // 1000, 1)] - own.factors[-1]
        usual = np.square(sample).mean(axis=0)[is_free] + 1 / own.precision[is_free]
        oddness = (np.square(shifts[:, is_free]) / usual).mean(axis=1)
        shifts /= np.maximum(oddness / _FAR_OUT, 1)[:, None, None]
        return (own.factors[-1] + shifts).astype(np.float32)
