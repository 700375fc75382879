"""Fold ratings into a posterior, or out of it, without sampling again."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from skcf._data.training import Update
from skcf._data.weights import weighted
from skcf._factorization.bayesian.posterior import Posterior, Summary
from skcf._factorization.bayesian.row_fitting import RowFitter
from skcf._input.ids import Ids
from skcf._input.names import ITEM, USER
from skcf._utils.parallel import ONE_THREAD, Run, Workers

_MOST_ROUNDS = 12  # in case the rows never settle
# Rounds stop once no factor moves by more than this for each pair in the update. Small updates
# must be the most exact, as the errors of many of them add up.
_SETTLED = 1e-4

Fit = Callable[[], tuple[np.ndarray, np.ndarray]]  # gives some rows' factors and noise


def fold_in(before: Posterior, update: Update, workers: Workers) -> Posterior:
    """A new posterior, in which only the factor rows of the update's users and items have moved."""
    pairs = update.pairs
    sources = update.sources(USER), update.sources(ITEM)  # each id's code before; −1 if it is new
    # A copy for the new set of ids, whose rows are overwritten below.
    draft = replace(
        before,
        ratings=update.merged,
        users=before.users.moved(sources[USER], sources[ITEM]),
        items=before.items.moved(sources[ITEM], sources[USER]),
        described_users=before.described_users and before.described_users.updated(update, USER),
        described_items=before.described_items and before.described_items.updated(update, ITEM),
    )
    # The prior of short rows depends on this cached quantile of the row lengths. Preset it to its
    # old value, so that the fits before and after the update treat them alike.
    draft = draft.knowing(short_counts=before.short_counts)

    with workers.threads() as run:
        new_rows, movers = [], []
        for side, summary in enumerate(draft.sides):
            touched = update.touched(side)
            is_new = sources[side][touched] < 0
            is_slight = update.is_slight(side, touched)  # long rows in which few ratings change
            if len(codes := touched[is_new]):
                new_rows.append((summary, codes, _fitter(draft, side, codes, run)))
            if len(codes := touched[~is_new & ~is_slight]):
                old_fit = _fitter(before, side, sources[side][codes], run).fit
                new_fit = _fitter(draft, side, codes, run).fit
                movers.append(_Mover(summary, codes, old_fit, new_fit))
            if len(codes := touched[is_slight]):
                old_fit = partial(_gradient_step, before, side, sources[side][codes], pairs)
                new_fit = partial(_gradient_step, draft, side, codes, pairs)
                movers.append(_Mover(summary, codes, old_fit, new_fit))

        # New rows come first, and twice: the second time, their noise and each other are known.
        for summary, codes, fitter in new_rows * 2:
            summary.factors[codes], summary.noise[codes] = fitter.fit(summary.noise[codes])
        # A changed rating moves its user and its item, and each move shifts the other's best fit.
        n_pairs = len(pairs[USER].codes)
        replaces_ratings = abs(len(update.merged) - len(before.ratings)) < n_pairs
        for _ in range(_MOST_ROUNDS if replaces_ratings else 1):
            moves = [mover.move() for mover in movers]
            if max(moves, default=0) < _SETTLED * n_pairs:
                break
    return replace(draft)  # Building it anew validates the rewritten rows, and drops its caches.


class _Mover:
    """Moves some known rows of `summary` by as much as an update moves their best fit.

    A row's best fit to the other side's means is not its posterior mean, so it keeps its gap from
    that fit. Undoing a change then undoes its effect.
    """

    def __init__(self, summary: Summary, codes: np.ndarray, old_fit: Fit, new_fit: Fit) -> None:
        self.summary, self.codes, self.fit = summary, codes, new_fit
        factors, noise = old_fit()
        self.gaps = summary.factors[codes] - factors
        self.noise_ratios = summary.noise[codes] / noise

    def move(self) -> float:
        """Refit the rows in place, and return the largest change in a factor."""
        factors, noise = self.fit()
        factors += self.gaps
        largest = np.abs(factors - self.summary.factors[self.codes]).max()
        self.summary.factors[self.codes] = factors
        self.summary.noise[self.codes] = noise * self.noise_ratios
        return float(largest)


def _fitter(model: Posterior, side: int, codes: np.ndarray, run: Run) -> RowFitter:
    """A fitter of some of the model's own rows."""
    rows, weights = model.scale.rows(model.ratings, side, codes)
    features = model.feature_offsets(side)
    offsets = features.held_out[codes] if features else 0.0  # what side features say of each row
    return RowFitter(model, side, rows, weights, run, offsets)


def _gradient_step(
    model: Posterior, side: int, codes: np.ndarray, pairs: tuple[Ids, Ids]
) -> tuple[np.ndarray, np.ndarray]:
    """How far the ratings of `pairs` alone pull some long rows, and a relative noise of 1.

    The pull is their gradient times the rows' mean-field variances. Its change stands in for that
    of the best fit, without reading the rows' many other ratings.
    """
    ratings, scale = model.ratings, model.scale
    own, other = model.sides[side], model.sides[1 - side]
    steps, noise = np.zeros_like(own.factors[codes]), np.ones(len(codes))
    entries = ratings.entries_of(*pairs)
    cells = np.array([ratings.user_codes(entries), ratings.item_codes[entries]], np.int32)
    is_wanted = np.isin(cells[side], codes)
    if not is_wanted.any():
        return steps, noise
    entries, cells = entries[is_wanted], cells[:, is_wanted]
    rows, rated = np.searchsorted(codes, cells[side]), cells[1 - side]

    expected = model.products(cells[USER], cells[ITEM], ONE_THREAD)
    errors = scale.to_units(ratings.values[entries]) - expected
    # An error says less if the other row is itself uncertain. Without this, `forget` overshoots.
    uncertainty = model.row_variances(1 - side, scale.totals(ratings, 1 - side)[rated])
    variances = model.noise * other.noise[rated] + uncertainty
    pulls = weighted(errors, scale.weights_of(ratings, entries)) / variances
    matrix = sparse.csr_array((pulls, (rows, rated)), (len(codes), len(other.factors)), np.float32)
    gradients = (matrix @ other.side_by_side).reshape(steps.shape)
    # The gradients lack the rows' own noise precision, so these are divided by it too.
    evidence = scale.totals(ratings, side)[codes, None, None] / model.noise
    precisions = own.precision * own.noise[codes, None, None] + evidence * other.power
    return np.divide(gradients, precisions, out=steps, where=own.precision > 0), noise
