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
        directions, vectors = _main_directions(sample), aligned_zeros(len(ratings.items), WIDTH)
        blank = cls(centre, directions, vectors, np.zeros(len(ratings), np.float32))
        return blank._filled(posterior, users, np.arange(len(ratings.items)), workers)

    def updated(self, update: Update, posterior: Posterior, workers: Workers) -> "FactorProcess":
        """Solve again for the users that it touches, and place its items again."""
        before, after, users = update.before, update.merged, update.touched(USER)
        vectors = aligned_zeros(len(after.items), self.vectors.shape[1])
        vectors[:] = self.vectors[update.sources(ITEM)]
        is_kept, was_kept = np.ones(len(after.users), bool), np.zeros(len(before.users), bool)
        is_kept[users] = False
        was_kept[update.sources(USER)[is_kept]] = True
        duals = np.zeros(len(after), np.float32)
        kept = self.duals[np.repeat(was_kept, before.user_counts)]
        duals[np.repeat(is_kept, after.user_counts)] = kept
        draft = replace(self, vectors=vectors, duals=duals)
        return draft._filled(posterior, users, update.touched(ITEM), workers)

    def predict(self, posterior: Posterior, queries: Queries, workers: Workers) -> np.ndarray:
        """What to add to the posterior's predictions, in rating units."""
        ratings = posterior.ratings
        queries = queries.in_codes_of(ratings)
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
        residuals = visitor.row(scale.standardize(visitor.values) - scale.standardize(expected))
        model = visitor.row(self._duals(residuals, EQUAL_WEIGHTS)), self.vectors

        def predict(queries: Queries) -> np.ndarray:
            items = queries.in_codes_of(posterior.ratings).items
            return posterior.unit * _predict(model, (np.zeros_like(items), items))

        return predict

    def _duals(self, residuals: Rows, weights: np.ndarray) -> np.ndarray:
        duals = np.zeros(len(residuals.values), np.float32)
        roots = np.sqrt(np.minimum(weights, 1))  # The factors have already met a heavy rating.
        solve_duals(residuals, roots, self.vectors, new_work(residuals, WIDTH), duals)
        return duals

    def _filled(
        self, posterior: Posterior, users: np.ndarray, items: np.ndarray, workers: Workers
    ) -> "FactorProcess":
        """Fill in the arrays of a draft."""
        placed = product(posterior.item_factors(items) - self.centre, self.directions)
        self.vectors[items, : placed.shape[1]] = normalize_rows(placed)
        ratings, scale = posterior.ratings, posterior.scale

        def solve(codes: np.ndarray) -> None:
            rows, weights = scale.rows(ratings, USER, codes)
            pairs = codes[row_codes(rows.starts)].astype(np.int32), rows.columns.view(np.int32)
            expected = scale.standardize(posterior.predict(*pairs, ONE_THREAD))
            duals = self._duals(rows._replace(values=rows.values - expected), weights)
            self.duals[row_entries(ratings.starts, codes)[1]] = duals

        counts = ratings.user_counts[users]
        costs = (np.minimum(counts, MOST_RATINGS) ** 2 + 40 * counts) * _SECONDS_PER_CELL
        with workers.threads() as run:
            run(partial(solve, users[part]) for part in (sweep_chunks(costs) if len(users) else ()))
        return self


def _predict(model: tuple[Rows, np.ndarray], pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    residuals = np.zeros(len(pairs[0]))
    predict_residuals(*model, *pairs, residuals)
    return residuals


def _main_directions(rows: np.ndarray) -> np.ndarray:
    """The leading right singular vectors, as columns, with the weak ones stretched."""
    values, directions = dense_svd(rows, WIDTH, n_rounds=2)
    return (directions * (values**2) ** _FLATTENING).astype(np.float32)
