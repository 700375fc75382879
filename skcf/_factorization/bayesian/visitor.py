"""Predictions for a *visitor*: a user who brings ratings of known items but is not stored.

The model keeps one set of factors for each *block* of Gibbs sweeps, and averages their predictions.
"""

import numpy as np

from skcf._data.queries import Answers, Detail, Queries
from skcf._data.visitor import Answerer, Visitor
from skcf._factorization.bayesian.cold_start import ColdStartPredictor, KnownRows, answer_new_pairs
from skcf._factorization.bayesian.posterior import Posterior
from skcf._factorization.bayesian.row_fitting import solve_user
from skcf._input.ids import take
from skcf._input.names import ITEM, USER
from skcf._kernels.rows import EQUAL_WEIGHTS
from skcf._utils.parallel import run_in_turn


def answer_for(model: Posterior, visitor: Visitor) -> Answerer:
    """Fit the visitor's factors once, and return a function from queries to means and spreads."""
    rated = visitor.row(model.scale.to_units(visitor.values))
    factors, relative_noise = solve_user(model, rated, EQUAL_WEIGHTS, run_in_turn)
    own_uncertainty = model.row_variances(USER, np.array([len(visitor.items) / relative_noise]))
    usual_noise = model.noise * model.noise_share  # a variance; the share corrects for weights
    own_noise = usual_noise * relative_noise

    def answer(queries: Queries, detail: Detail) -> Answers:
        items = queries.items  # A new item's −1 reads a spare last row; see the `if` below.
        means = np.einsum("ibk,bk->i", model.items.factors[items], factors, dtype=np.float64)
        means /= model.n_blocks
        variances = own_noise * take(model.items.noise, items, unknown=1) + own_uncertainty
        variances += model.posterior_variances[ITEM][items]
        if items.min(initial=0) < 0:
            predictors = _for_new_items(model, visitor, factors, own_noise)
            rows, new_means, new_variances = answer_new_pairs(queries, predictors)
            means[rows], variances[rows] = new_means, new_variances
        mean = model.ratings.clip(model.to_ratings(means))
        return Answers(mean, np.sqrt(variances) * model.unit)

    return answer


def _for_new_items(
    model: Posterior, visitor: Visitor, factors: np.ndarray, noise: float
) -> list[ColdStartPredictor]:
    """Predictors of the visitor's rating of an item that nobody has rated, given their `noise`.

    `new_items` is a regression for any such item. `described_items` overrides it for those with
    side features, from which it predicts an *offset*: how the item differs from the mean item.
    """
    plain = KnownRows.of_visitor(visitor, model.scale, noise)
    predictors = []
    for regression in filter(None, [model.new_items, model.described_items]):
        known = plain
        if (offsets := regression.offsets) is not None:
            unpadded = factors[:, : model.n_factors + 2]  # the factors, the bias and a constant 1
            # Item rows are scaled alike, so that a dot product is the mean over the blocks.
            flat_row = unpadded.reshape(1, -1) / model.n_blocks**0.5
            # The rated items' offsets are out-of-fold predictions, as if they too were new.
            offset_sums = offsets.held_out[visitor.items].sum(axis=0, keepdims=True)
            known = plain.with_features(offsets, flat_row, offset_sums)
            known = known._replace(noise=known.noise / model.noise_share)  # as it was learnt
        predictors.append(regression.predictor(ITEM, known))
    return predictors
