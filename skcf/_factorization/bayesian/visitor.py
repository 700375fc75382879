"""A posterior's answers for a visitor, whose row is solved as `fold_in` solves a new user's."""

import numpy as np

from skcf._data.queries import Answers, Detail, Queries
from skcf._data.visitor import Answerer, Visitor
from skcf._factorization.bayesian.described_ids import Outlook, answer_described
from skcf._factorization.bayesian.posterior import Posterior
from skcf._factorization.bayesian.row_fitting import solve_user
from skcf._factorization.factors import ITEM, USER
from skcf._factorization.spectrum import product
from skcf._input.ids import take
from skcf._kernels.rows import EQUAL_WEIGHTS
from skcf._utils.parallel import run_in_turn


def answer_for(model: Posterior, visitor: Visitor) -> Answerer:
    rated = visitor.row(model.scale.standardize(visitor.values))
    factors, noise = solve_user(model, rated, EQUAL_WEIGHTS, run_in_turn)
    own_variance = model.row_variances(USER, np.array([len(visitor.items) / noise]))
    own_noise = model.noise * model.noise_share * noise

    def answer(queries: Queries, detail: Detail) -> Answers:
        items = queries.items
        means = np.einsum("ibk,bk->i", model.items.factors[items], factors, dtype=np.float64)
        means /= len(factors)
        variances = own_noise * take(model.items.noise, items, 1) + own_variance
        variances += model.posterior_variances[ITEM][items]
        if (is_new := items < 0).any():
            means[is_new] = _of_new_items(model, visitor, factors, queries.select(is_new))
            if model.new_items is not None:
                variances[is_new] = own_noise + model.new_items.variance
        mean = model.ratings.clip(model.scale.centre + model.unit * means)
        return Answers(mean, np.sqrt(variances) * model.unit)

    return answer


def _of_new_items(
    model: Posterior, visitor: Visitor, factors: np.ndarray, queries: Queries
) -> np.ndarray:
    """The visitor's bias, plus their taste for any features of these items."""
    level = np.array([visitor.bias() * model.ratings.stars.size / model.scale.unit])
    expected = np.full(len(queries.items), level)
    if model.described_items is not None:
        shifts, row = model.described_items.shifts, factors[:, : model.n_factors + 2]
        loadings = product(row.reshape(1, -1) / len(row) ** 0.5, shifts.basis.T)
        outlooks = [None, Outlook(shifts, level, loadings, np.zeros(1))]
        rows, means, _ = answer_described(queries, outlooks, None)
        expected[rows] = means
    return expected
