"""A Gaussian process over learnt item factors (after Paterek 2007), for each user.

A factorization makes a user's taste linear in the items' factors. This learns what that leaves:
the user's residuals on the items that lie nearest to the one asked about.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skcf._data.queries import Queries
from skcf._data.sparse import row_codes, row_entries
from skcf._data.svd import dense_svd, normalize_rows
from skcf._data.training import Update
from skcf._data.visitor import Visitor
from skcf._factorization.bayesian.posterior import Posterior
from skcf._factorization.factors import ITEM, USER
from skcf._factorization.spectrum import product
from skcf._kernels.process import MOST_RATINGS, new_work, predict_residuals, solve_duals
from skcf._kernels.rows import EQUAL_WEIGHTS, Rows
from skcf._kernels.simd import aligned_zeros
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import ONE_THREAD, Workers, sweep_chunks
from skcf._utils.records import Record

WIDTH = 64
_FLATTENING = -0.15  # Weak directions tell close items apart, so they are stretched a little.
_MOST_ITEMS = 1000  # that the directions are learnt from
_SECONDS_PER_CELL, _SECONDS_PER_RATING = 3e-9, 1e-8


class FactorProcess(Record):
    """It works in the posterior's standardized ratings."""

    centre: np.ndarray  # of the items' factors, with all blocks side by side
    directions: np.ndarray  # from those to the vectors
    vectors: np.ndarray  # of length 1, for each item
    duals: np.ndarray  # beside the ratings

    def check(self, posterior: Posterior) -> None:
        size = len(posterior.items.precision) * posterior.n_factors
        require_array("a centre of factors", self.centre, np.float32, size)
        require_array("directions", self.directions, np.float32, size, None)
        require_array("item vectors", self.vectors, np.float32, len(posterior.ratings.items), WIDTH)
        require_array("duals", self.duals, np.float32, len(posterior.ratings))
        require(
            self.directions.shape[1] <= WIDTH and np.abs(self.vectors).max() < 1.001, "unit vectors"
        )

    @classmethod
    def learn(cls, posterior: Posterior, users: np.ndarray, workers: Workers) -> "FactorProcess":
        """For the given users. It predicts 0 for all others."""
        ratings = posterior.ratings
        centre = posterior.items.factors[:-1, :, : posterior.n_factors].mean(axis=0).ravel()
        popular = np.argsort(-ratings.item_counts, kind="stable")[:_MOST_ITEMS]
        weights = np.sqrt(ratings.item_counts[popular, None] / len(ratings)).astype(np.float32)
        sample = normalize_rows(posterior.item_factors(popular) - centre) * weights
        directions = _main_directions(sample)
        vectors = _placed(posterior.item_factors(slice(None)), centre, directions)
        duals = np.zeros(len(ratings), np.float32)
        _solve_users(posterior, users, vectors, workers, out=duals)
        return cls(centre, directions, vectors, duals)

    def updated(self, update: Update, posterior: Posterior, workers: Workers) -> "FactorProcess":
        """Solve again for the users that it touches, and place its items again."""
        before, after = update.before, update.merged
        users, items = update.touched(USER), update.touched(ITEM)
        vectors = aligned_zeros(len(after.items), WIDTH)
        vectors[:] = self.vectors[update.sources(ITEM)]
        vectors[items] = _placed(posterior.item_factors(items), self.centre, self.directions)
        is_kept, was_kept = np.ones(len(after.users), bool), np.zeros(len(before.users), bool)
        is_kept[users] = False
        was_kept[update.sources(USER)[is_kept]] = True
        duals = np.zeros(len(after), np.float32)
        kept = self.duals[np.repeat(was_kept, before.user_counts)]
        duals[np.repeat(is_kept, after.user_counts)] = kept
        _solve_users(posterior, users, vectors, workers, out=duals)
        return replace(self, vectors=vectors, duals=duals)

    def predict(self, posterior: Posterior, queries: Queries, workers: Workers) -> np.ndarray:
        """What to add to the posterior's predictions, in rating units."""
        ratings = posterior.ratings
        lengths = np.minimum(ratings.user_counts[queries.users], MOST_RATINGS)
        chunks = workers.split(lengths * _SECONDS_PER_RATING)
        pairs = [(queries.users[chunk], queries.items[chunk]) for chunk in chunks]
        model = ratings.by_user(self.duals), self.vectors
        return posterior.unit * np.concatenate(workers.map(_predict, model, pairs, "predict"))

    def for_visitor(
        self, posterior: Posterior, visitor: Visitor, expected: np.ndarray
    ) -> Callable[[Queries], np.ndarray]:
        """The same for a visitor, given what the posterior expects of their own ratings."""
        scale = posterior.scale
        residuals = visitor.row(scale.to_units(visitor.values) - scale.to_units(expected))
        model = visitor.row(_duals(residuals, EQUAL_WEIGHTS, self.vectors)), self.vectors

        def predict(queries: Queries) -> np.ndarray:
            items = queries.items
            return posterior.unit * _predict(model, (np.zeros_like(items), items))

        return predict


def _placed(factors: np.ndarray, centre: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Items' unit vectors, padded to the kernels' width, from their factors."""
    vectors = aligned_zeros(len(factors), WIDTH)
    vectors[:, : directions.shape[1]] = normalize_rows(product(factors - centre, directions))
    return vectors


def _solve_users(
    posterior: Posterior, users: np.ndarray, vectors: np.ndarray, workers: Workers, out: np.ndarray
) -> None:
    """Write these users' dual weights to `out`, which stands beside the ratings."""
    ratings, scale = posterior.ratings, posterior.scale

    def solve(codes: np.ndarray) -> None:
        rows, weights = scale.rows(ratings, USER, codes)
        pairs = codes[row_codes(rows.starts)].astype(np.int32), rows.columns.view(np.int32)
        expected = scale.to_units(posterior.predict(*pairs, ONE_THREAD))
        residuals = rows._replace(values=rows.values - expected)
        out[row_entries(ratings.starts, codes)[1]] = _duals(residuals, weights, vectors)

    counts = ratings.user_counts[users]
    costs = (np.minimum(counts, MOST_RATINGS) ** 2 + 40 * counts) * _SECONDS_PER_CELL
    with workers.threads() as run:
        run(partial(solve, users[part]) for part in (sweep_chunks(costs) if len(users) else ()))


def _duals(residuals: Rows, weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The process's dual weight for each of some users' residuals."""
    duals = np.zeros(len(residuals.values), np.float32)
    roots = np.sqrt(np.minimum(weights, 1))  # The factors have already met a heavy rating.
    solve_duals(residuals, roots, vectors, new_work(residuals, WIDTH), duals)
    return duals


def _predict(model: tuple[Rows, np.ndarray], pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    residuals = np.zeros(len(pairs[0]))
    predict_residuals(*model, *pairs, residuals)
    return residuals


def _main_directions(rows: np.ndarray) -> np.ndarray:
    """The leading right singular vectors, as columns, with the weak ones stretched."""
    values, directions = dense_svd(rows, WIDTH, n_rounds=2)
    return (directions * (values**2) ** _FLATTENING).astype(np.float32)
