"""Fold ratings into a posterior, or out of it, without sampling again."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skcf._data.ratings import Ratings
from skcf._data.training import Update
from skcf._data.weights import relative_weights, weighted
from skcf._factorization.bayesian.cold_start import ColdStartRegression
from skcf._factorization.bayesian.posterior import Posterior, Summary
from skcf._factorization.bayesian.row_fitting import Others, RowFitter
from skcf._factorization.factors import ITEM, USER, predict_products
from skcf._input.ids import Ids
from skcf._utils.parallel import ONE_THREAD, Run, Workers

_MOST_ROUNDS, _SETTLED = 12, 1e-4

Fit = Callable[[], tuple[np.ndarray, np.ndarray]]  # gives some rows' factors and noise


def fold_in(before: Posterior, update: Update, workers: Workers) -> Posterior:
    """Move the rows of the users and items that it touches, and leave all others as they are.

    A row's best fit to the other side's means is not its posterior mean. So a known row keeps its
    offset from that best fit. Undoing a change then undoes its effect.
    """
    sides, pairs = (USER, ITEM), update.pairs
    sources = [update.sources(side) for side in sides]
    drafts = before.users.moved(*sources), before.items.moved(*sources[::-1])
    old_rules = [before.described_users, before.described_items]
    rules = [rule and rule.updated(update, side) for side, rule in enumerate(old_rules)]

    with workers.threads() as run:
        old = _State(before, before.ratings, before.sides, old_rules, run)
        new = _State(before, update.merged, drafts, rules, run)
        newcomers, movers = [], []
        for side, draft in enumerate(drafts):
            touched = update.touched(side)
            is_slight = update.is_slight(side, touched)
            is_known = sources[side][touched] >= 0
            if len(rows := touched[~is_known]):
                newcomers.append((draft, rows, new.fitter(side, rows)))
            fits: list[tuple[np.ndarray, Fit, Fit]] = []
            if len(rows := touched[is_known & ~is_slight]):
                fits.append(
                    (rows, old.fitter(side, sources[side][rows]).fit, new.fitter(side, rows).fit)
                )
            if len(rows := touched[is_slight]):
                steps = partial(old.step, side, sources[side][rows], pairs)
                fits.append((rows, steps, partial(new.step, side, rows, pairs)))
            for rows, old_fit, new_fit in fits:
                factors, noise = old_fit()
                offsets = draft.factors[rows] - factors, draft.noise[rows] / noise
                movers.append((draft, rows, new_fit, *offsets))

        # New rows come first, and twice: the second time, their noise and each other are known.
        for draft, rows, fitter in newcomers * 2:
            draft.factors[rows], draft.noise[rows] = fitter.fit(draft.noise[rows])
        # A changed rating moves its user and its item, and each move shifts the other's best fit.
        n_pairs = len(pairs[USER].codes)
        has_changes = abs(len(update.merged) - len(before.ratings)) < n_pairs
        for _ in range(_MOST_ROUNDS if has_changes else 1):
            largest_move = 0.0
            for draft, rows, fit, factor_offsets, noise_ratios in movers:
                factors, noise = fit()
                factors += factor_offsets
                largest_move = max(largest_move, np.abs(factors - draft.factors[rows]).max())
                draft.factors[rows], draft.noise[rows] = factors, noise * noise_ratios
            if largest_move < _SETTLED * n_pairs:  # Only small updates add up.
                break
    return replace(
        before,
        ratings=update.merged,
        users=drafts[USER],
        items=drafts[ITEM],
        described_users=rules[USER],
        described_items=rules[ITEM],
    )


class _State(NamedTuple):
    """The ratings and rows from before or after an update, under the model's prior."""

    model: Posterior
    ratings: Ratings
    sides: tuple[Summary, Summary]
    rules: list[ColdStartRegression | None]
    run: Run

    def fitter(self, side: int, codes: np.ndarray) -> RowFitter:
        model, ratings, own, rule = self.model, self.ratings, self.sides[side], self.rules[side]
        totals = model.scale.totals(ratings, 1 - side)
        others = Others(self.sides[1 - side], own.effects, ratings.counts[1 - side], totals)
        offsets = rule.offsets.held_out[codes] if rule and rule.offsets else 0.0
        rated = model.scale.rows(ratings, side, codes)
        return RowFitter(model, side, rated, others, self.run, offsets)

    def step(
        self, side: int, codes: np.ndarray, pairs: tuple[Ids, Ids]
    ) -> tuple[np.ndarray, np.ndarray]:
        """How far the ratings of `pairs` alone pull some long rows, whose noise stays as it is.

        It is their gradient times the rows' mean-field variances, and reads no other rating.
        """
        model, ratings, scale = self.model, self.ratings, self.model.scale
        own, other, entries = self.sides[side], self.sides[1 - side], ratings.entries_of(*pairs)
        cells = np.array([ratings.user_codes(entries), ratings.item_codes[entries]], np.int32)
        is_wanted = np.isin(cells[side], codes)
        entries, cells = entries[is_wanted], cells[:, is_wanted]
        if len(entries) == 0:
            return np.zeros((len(codes), *own.precision.shape), np.float32), np.ones(len(codes))
        users, items = flat = [part.factors.reshape(len(part.factors), -1) for part in self.sides]
        expected = predict_products((users, items), cells[USER], cells[ITEM], ONE_THREAD)
        errors = scale.to_units(ratings.values[entries]) - expected / len(own.precision)
        if ratings.weights is not None:
            errors = weighted(
                errors, relative_weights(ratings.weights[entries], scale.typical_weight)
            )
        rated = cells[1 - side]
        uncertainty = model.row_variances(1 - side, scale.totals(ratings, 1 - side)[rated])
        errors /= model.noise * other.noise[rated] + uncertainty
        places = np.searchsorted(codes, cells[side]), rated
        pulls = sparse.csr_array(
            (errors.astype(np.float32), places), (len(codes), len(other.factors))
        )
        gradients = (pulls @ flat[1 - side]).reshape(-1, *own.precision.shape)
        evidence = scale.totals(ratings, side)[codes, None, None] / model.noise
        precisions = own.precision * own.noise[codes, None, None] + evidence * other.power
        steps = np.divide(gradients, precisions, 0 * gradients, where=own.precision > 0)
        return steps, np.ones(len(codes))
