"""A posterior's answers for a visitor, whose row is solved as `fold_in` solves a new user's."""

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
    """Solve the visitor's row once, and return a function that answers queries with it."""
    rated = visitor.row(model.scale.to_units(visitor.values))
    factors, noise = solve_user(model, rated, EQUAL_WEIGHTS, run_in_turn)
    own_variance = model.row_variances(USER, np.array([len(visitor.items) / noise]))
    own_noise = model.noise * model.noise_share * noise

    def answer(queries: Queries, detail: Detail) -> Answers:
        items = queries.items
        means = np.einsum("ibk,bk->i", model.items.factors[items], factors, dtype=np.float64)
        means /= model.n_blocks
        variances = own_noise * take(model.items.noise, items, 1) + own_variance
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
    """The model's regressions for new items, with the visitor as the only known row."""
    plain = KnownRows.of_visitor(visitor, model.scale, noise)
    predictors = []
    for regression in filter(None, [model.new_items, model.described_items]):
        known = plain
        if (offsets := regression.offsets) is not None:
            flat_row = factors[:, : model.n_factors + 2].reshape(1, -1) / model.n_blocks**0.5
            sums = offsets.held_out[visitor.items].sum(axis=0, keepdims=True)
            known = plain.with_features(offsets, flat_row, sums)
        predictors.append(regression.predictor(ITEM, known))
    return predictors
