"""Fold new ratings into a posterior, without sampling again."""

from dataclasses import replace

import numpy as np

from skcf._data.ratings import Ratings
from skcf._data.sparse import select_rows
from skcf._factorization.bayesian.posterior import NOISE_SHAPE, Posterior, few_ratings
from skcf._factorization.bayesian.prior import effect_variances, set_weights, trend_features
from skcf._factorization.bayesian.row_sampling import row_chunks, row_tasks
from skcf._factorization.factors import ITEM, USER, moved_codes
from skcf._factorization.spectrum import sum_over_rated
from skcf._kernels.gibbs import Conditional, Design
from skcf._kernels.rows import Rows
from skcf._utils.parallel import Run, Workers

_PASSES = 6
_FAR_OUT = 2  # in mean squared deviations of the factors


def fold_in(before: Posterior, merged: Ratings, new: Ratings, workers: Workers) -> Posterior:
    """Move the rows of the users and items in `new`, and leave all others as they are.

    A row's best fit to the other side's means is not its posterior mean. So a known row moves
    only by as much as the new ratings move that best fit.
    """
    codes = [moved_codes(before.ratings, merged, side) for side in (USER, ITEM)]
    users = before.users.expanded(codes[USER], codes[ITEM], merged.shape)
    items = before.items.expanded(codes[ITEM], codes[USER], merged.shape[::-1])
    after = replace(before, ratings=merged, users=users, items=items)
    old_matrix, matrix = (before.scale.matrix(part, workers) for part in (before.ratings, merged))
    touched = [moved_codes(new, merged, side) for side in (USER, ITEM)]
    old_codes = [moved_codes(new, before.ratings, side) for side in (USER, ITEM)]

    with workers.threads() as run:
        # New rows come first, and twice: the second time, their noise and each other are known.
        for side in USER, ITEM, USER, ITEM:
            if len(rows := touched[side][old_codes[side] < 0]):
                summary = after.sides[side]
                fit = _best_fit(after, before, side, matrix, rows, run, summary.noise[rows])
                summary.factors[rows], summary.noise[rows] = fit
        # These fits do not use a row's own noise, so undoing a change undoes the move.
        for side in USER, ITEM:
            is_known = old_codes[side] >= 0
            if len(rows := touched[side][is_known]):
                factors, noise = _best_fit(after, before, side, matrix, rows, run)
                old_fit = _best_fit(
                    before, before, side, old_matrix, old_codes[side][is_known], run
                )
                after.sides[side].factors[rows] += factors - old_fit[0]
                after.sides[side].noise[rows] *= noise / old_fit[1]
    return replace(after)  # without the variances that were cached on the way


def _best_fit(
    model: Posterior,
    before: Posterior,
    side: int,
    matrix: tuple[Rows, Rows],
    codes: np.ndarray,
    run: Run,
    noise: np.ndarray | float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Some rows' most likely factors and noise, with the other side held at its means."""
    own, other = model.sides[side], model.sides[1 - side]
    rows, counts = select_rows(matrix[side], codes), model.counts[side][codes]
    rated, columns = np.unique(rows.columns, return_inverse=True)
    rows = rows._replace(columns=columns.astype(np.uint32))
    means = _prior_means(model, before, side, rows, rated, run)
    variances = other.noise[rated] + model.posterior_variances[1 - side][rated] / model.noise
    roots = (variances**-0.5).astype(np.float32)
    noise_precision = np.full(len(codes), 1 / (model.noise * noise), np.float32)

    factors, squared_errors = np.empty_like(means), np.zeros(len(codes))
    for block, precision in enumerate(own.precision):
        design = Design(other.factors[rated, block], roots, model.n_factors + 2)
        given = Conditional(means[:, block], precision, noise_precision, 0 * means[:, block], 1.0)
        fit, errors = means[:, block].copy(), np.zeros(len(codes), np.float32)
        chunks = row_chunks(counts * _PASSES, len(precision))
        run(row_tasks(rows, design, given, _PASSES, fit, errors, chunks))
        factors[:, block] = fit
        squared_errors += errors / len(own.precision)
    expected = (squared_errors + counts * model.posterior_variances[side][codes]) / model.noise
    return factors, (NOISE_SHAPE + expected / 2) / (NOISE_SHAPE + counts / 2 - 1)


def _prior_means(
    model: Posterior, before: Posterior, side: int, rows: Rows, rated: np.ndarray, run: Run
) -> np.ndarray:
    """The learnt prior holds only for sets like those it was learnt on; others lean on less."""
    own, counts = model.sides[side], np.diff(rows.starts)
    # A short set is repeated up to a usual size, and then counts only in proportion.
    repeats = np.maximum(few_ratings(before.counts[side]) / counts, 1)
    weights = set_weights(rows, effect_variances(model.counts[1 - side])[rated], run, repeats)
    means = sum_over_rated(rows, own.effects[rated].reshape(len(rated), -1), run)
    means = means.reshape(-1, *own.precision.shape) * (repeats * weights)[:, None, None]
    means += np.einsum("if,fbk->ibk", trend_features(counts * repeats), own.trend)
    is_free = own.precision > 0
    shifts = (means - own.factors[-1]) * is_free / repeats[:, None, None]

    known = before.sides[side].factors[:-1]
    sample = known[:: max(len(known) // 1000, 1)] - own.factors[-1]
    usual = np.square(sample).mean(axis=0)[is_free] + 1 / own.precision[is_free]
    oddness = (np.square(shifts[:, is_free]) / usual).mean(axis=1)
    shifts /= np.maximum(oddness / _FAR_OUT, 1)[:, None, None]
    return (own.factors[-1] + shifts).astype(np.float32)
