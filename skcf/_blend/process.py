"""A Gaussian process over learnt item factors (after Paterek 2007), for each user.

A factorization makes a user's taste linear in the items' factors. This learns what that leaves:
the user's residuals on the items that lie nearest to the one asked about.

The factors are those of a Gibbs sampler's `Posterior`. It keeps a mean for each *block* of
consecutive sweeps, and an item is described here by the factors of all the blocks side by side.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skcf._compose.native import is_native
from skcf._data.queries import Queries
from skcf._data.sparse import row_codes, row_entries
from skcf._data.svd import dense_svd, normalize_rows
from skcf._data.training import Update
from skcf._data.visitor import Visitor
from skcf._factorization.bayesian.estimator import BayesianFactorization
from skcf._factorization.bayesian.posterior import Posterior
from skcf._factorization.spectrum import product
from skcf._input.names import ITEM, USER
from skcf._kernels.process import MOST_RATINGS, new_work, predict_residuals, solve_duals
from skcf._kernels.rows import EQUAL_WEIGHTS, Rows
from skcf._kernels.simd import aligned_zeros
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import ONE_THREAD, Workers, sweep_chunks
from skcf._utils.records import Record

_WIDTH = 64  # of the items' vectors: a whole number of SIMD vectors, and part of the format
_MOST_ITEMS = 1000  # The directions come from the most rated, whose factors are surest.
# Rough costs, which only size the chunks: a cell of a Gram matrix, a residual, and a covariance.
_SECONDS_PER_CELL, _SECONDS_PER_RESIDUAL, _SECONDS_PER_COVARIANCE = 3e-9, 1.2e-7, 1e-8


def bayesian_member(estimators: dict[str, Any]) -> str | None:
    """The name of the first of a blend's members that a Gaussian process can be built on."""
    for name, estimator in estimators.items():
        # A subclass with its own `fit` or `predict` is not native: it is held as a black box.
        if isinstance(estimator, BayesianFactorization) and is_native(estimator):
            return name
    return None


def posterior_of(member: Any) -> Posterior:
    """The model of that Bayesian member. A damaged file may have a process and no such member."""
    require(isinstance(getattr(member, "model", None), Posterior), "factors for the process")
    return member.model


class FactorProcess(Record):
    """Kernel ridge regression of a posterior's residuals, in its standardized ratings."""

    centre: np.ndarray  # of the items' factors, with all blocks side by side
    directions: np.ndarray  # the projection from centred factors to vectors
    vectors: np.ndarray  # of length 1, for each item
    duals: np.ndarray  # the dual weight of each rating

    def check(self, posterior: Posterior) -> None:
        """Require arrays that suit the posterior, as kernels will index with its codes."""
        ratings = posterior.ratings
        n_factors = posterior.n_blocks * posterior.n_factors
        require_array("a centre of factors", self.centre, np.float32, n_factors)
        require_array("directions", self.directions, np.float32, n_factors, None)
        require(self.directions.shape[1] <= _WIDTH, f"at most {_WIDTH} directions")
        require_array("item vectors", self.vectors, np.float32, len(ratings.items), _WIDTH)
        require(np.abs(self.vectors).max() < 1.001, "unit vectors")  # 1, with room for rounding
        require_array("duals", self.duals, np.float32, len(ratings))

    @classmethod
    def learn(cls, posterior: Posterior, users: np.ndarray, workers: Workers) -> "FactorProcess":
        """Find all items' vectors, and the given users' duals. It predicts 0 for other users."""
        ratings = posterior.ratings
        # Items × blocks × factors, less the last row (for unknown items) and the bias columns.
        factors = posterior.items.factors[:-1, :, : posterior.n_factors]
        centre = factors.mean(axis=0).ravel()
        popular = np.argsort(-ratings.item_counts, kind="stable")[:_MOST_ITEMS]
        sample = posterior.item_factors(popular) - centre
        # Two rounds of subspace iteration give only rough principal directions, but cheaply.
        _, directions = dense_svd(sample, _WIDTH, n_rounds=2)
        directions = directions.astype(np.float32)
        vectors = _unit_vectors(posterior.item_factors(slice(None)), centre, directions)
        duals = np.zeros(len(ratings), np.float32)
        _solve_users(posterior, users, vectors, workers, out=duals)
        return cls(centre, directions, vectors, duals)

    def updated(self, update: Update, posterior: Posterior, workers: Workers) -> "FactorProcess":
        """A copy with new vectors and duals for the items and users that the update touches."""
        before, after = update.before, update.merged
        users, items = update.touched(USER), update.touched(ITEM)
        vectors = aligned_zeros(len(after.items), _WIDTH)
        vectors[:] = self.vectors[update.sources(ITEM)]  # each item's code before the update
        vectors[items] = _unit_vectors(posterior.item_factors(items), self.centre, self.directions)

        # The other users keep their duals, which move with their ratings.
        is_kept = np.ones(len(after.users), bool)
        is_kept[users] = False
        was_kept = np.zeros(len(before.users), bool)
        was_kept[update.sources(USER)[is_kept]] = True
        kept_duals = self.duals[np.repeat(was_kept, before.user_counts)]
        duals = np.zeros(len(after), np.float32)
        duals[np.repeat(is_kept, after.user_counts)] = kept_duals
        _solve_users(posterior, users, vectors, workers, out=duals)
        return replace(self, vectors=vectors, duals=duals)

    def predict(self, posterior: Posterior, queries: Queries, workers: Workers) -> np.ndarray:
        """What to add to the posterior's predictions, in rating units."""
        ratings = posterior.ratings
        lengths = np.minimum(ratings.user_counts[queries.users], MOST_RATINGS)
        chunks = workers.split(lengths * _SECONDS_PER_COVARIANCE)
        pairs = [(queries.users[chunk], queries.items[chunk]) for chunk in chunks]
        model = ratings.by_user(self.duals), self.vectors
        return posterior.unit * np.concatenate(workers.map(_predict, model, pairs, "predict"))

    def for_visitor(
        self, posterior: Posterior, visitor: Visitor, expected: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """A function from item codes to a visitor's corrections, in rating units.

        A visitor is a user who is not in the model. `expected` is what the posterior predicts for
        the items that they have rated.
        """
        scale = posterior.scale
        residuals = visitor.row(scale.to_units(visitor.values) - scale.to_units(expected))
        duals = visitor.row(_duals(residuals, EQUAL_WEIGHTS, self.vectors))

        def predict(items: np.ndarray) -> np.ndarray:
            return posterior.unit * _predict((duals, self.vectors), (np.zeros_like(items), items))

        return predict


def _unit_vectors(factors: np.ndarray, centre: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Items' factors, projected on the directions, scaled to length 1 and padded to `_WIDTH`."""
    vectors = aligned_zeros(len(factors), _WIDTH)
    vectors[:, : directions.shape[1]] = normalize_rows(product(factors - centre, directions))
    return vectors


def _solve_users(
    posterior: Posterior, users: np.ndarray, vectors: np.ndarray, workers: Workers, out: np.ndarray
) -> None:
    """Write these users' dual weights to `out`, which has a place for each rating."""
    if len(users) == 0:
        return
    ratings, scale = posterior.ratings, posterior.scale

    def solve(codes: np.ndarray) -> None:
        rows, weights = scale.rows(ratings, USER, codes)
        raters = codes[row_codes(rows.starts)].astype(np.int32)
        expected = posterior.predict(raters, rows.columns.view(np.int32), ONE_THREAD)
        residuals = rows._replace(values=rows.values - scale.to_units(expected))
        _, entries = row_entries(ratings.starts, codes)
        out[entries] = _duals(residuals, weights, vectors)

    counts = ratings.user_counts[users]
    n_cells = np.minimum(counts, MOST_RATINGS) ** 2
    chunks = sweep_chunks(n_cells * _SECONDS_PER_CELL + counts * _SECONDS_PER_RESIDUAL)
    with workers.threads() as run:
        run(partial(solve, users[chunk]) for chunk in chunks)


def _duals(residuals: Rows, weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The process's dual weight for each of some users' residuals."""
    duals = np.zeros(len(residuals.values), np.float32)
    # Sample weights are capped at 1, the typical one: a larger one has already pulled the factors
    # towards its rating.
    root_weights = np.sqrt(np.minimum(weights, 1))
    solve_duals(residuals, root_weights, vectors, new_work(residuals, _WIDTH), duals)
    return duals


def _predict(model: tuple[Rows, np.ndarray], pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Standardized corrections, from the (duals, vectors) for these (users, items)."""
    residuals = np.zeros(len(pairs[0]))
    predict_residuals(*model, *pairs, residuals)
    return residuals
