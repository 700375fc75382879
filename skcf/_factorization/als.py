"""Alternating least squares, and the model that it fits."""

from dataclasses import replace
from functools import partial

import numpy as np

from skcf._base.model import Model
from skcf._data.ratings import Ratings
from skcf._data.sparse import slice_rows
from skcf._data.training import Update
from skcf._data.weights import row_totals
from skcf._factorization.factors import (
    MOST_FACTORS,
    Scale,
    blank_rows,
    free_coordinates,
    moved_rows,
    predict_products,
    row_width,
)
from skcf._input.ids import take
from skcf._input.names import ITEM, USER
from skcf._kernels.als import TILE, Ridge, cholesky, conjugate_gradient, gradient_step
from skcf._kernels.rows import Rows
from skcf._kernels.simd import aligned_zeros
from skcf._utils.checks import check_count, require, require_array
from skcf._utils.parallel import Run, Workers, run_in_turn, sweep_chunks
from skcf._utils.records import Record

SOLVERS = ("auto", "gradient", "cg", "cholesky")
COUNT_OFFSET = 20  # Without it, rows with a rating or two would be fitted too closely.
_LARGEST_PENALTY = 1e12  # It leaves nothing of a row, and its square still fits in float32.
_SECONDS_PER_COORDINATE = 3e-10  # of one rating; a rough cost, to cut the work into chunks


class Objective(Record):
    """½ Σ error² + ½ Σ λ(row)·factor² + ½ bias_alpha Σ bias², in standardized ratings."""

    n_factors: int
    alpha: float
    bias_alpha: float | None  # None without biases
    alpha_power: float = 0.0
    typical_count: float = 1.0  # of a row whose λ is `alpha`

    def alphas(self, counts: np.ndarray) -> np.ndarray:
        """λ(row), for rows with so many ratings."""
        relative = (counts + COUNT_OFFSET) / (self.typical_count + COUNT_OFFSET)
        alphas = min(self.alpha, _LARGEST_PENALTY) * relative**self.alpha_power
        return np.minimum(alphas, _LARGEST_PENALTY).astype(np.float32)

    def half_sweep(
        self,
        side: int,
        rows: Rows,
        weights: np.ndarray,
        own: np.ndarray,
        other: np.ndarray,
        solver: str,
        mean_squares: np.ndarray | None = None,
    ) -> list[partial[None]]:
        """Tasks that together solve every row of `own` in place, with `other` held fixed.

        They may run at once, and repeatedly. The "gradient" solver reads the `mean_squares` of
        `other`'s coordinates at each run.
        """
        is_free = free_coordinates(self.n_factors, side, with_bias=self.bias_alpha is not None)
        is_factor = free_coordinates(self.n_factors, side, with_bias=False)
        bias_alpha = np.float32(min(self.bias_alpha or 0, _LARGEST_PENALTY))
        bias_penalty = (is_free - is_factor) * bias_alpha
        totals = row_totals(rows.starts, weights)
        counts, width = np.diff(rows.starts), len(is_free)
        costs = (counts + 10.0) * width  # A row's own overhead is that of some ten ratings.
        if solver == "cholesky":
            costs += (counts + width) * width**2 / 2
        tasks = []
        for part in sweep_chunks(costs * _SECONDS_PER_COORDINATE):
            ridge = Ridge(self.alphas(totals[part]), is_factor, bias_penalty, is_free, weights)
            problem = slice_rows(rows, part), other, ridge, own[part]
            work = aligned_zeros(3, width)
            if solver == "gradient":
                own_totals = totals[part].astype(np.float32)
                tasks.append(partial(gradient_step, *problem, work, own_totals, mean_squares))
            elif solver == "cg":
                tasks.append(partial(conjugate_gradient, *problem, work))
            else:
                tasks.append(partial(_solve_exactly, *problem))
        return tasks


def _solve_exactly(rows: Rows, other: np.ndarray, ridge: Ridge, own: np.ndarray) -> None:
    """Run `cholesky`. Its work arrays can be large, so only a running task has them."""
    free = np.flatnonzero(ridge.is_free)
    size = len(free) + 1
    gram = np.empty((size, size))
    tile = aligned_zeros(size, TILE, dtype=np.float64)
    cholesky(rows, other, ridge, free, own, gram, tile)


class UVModel(Model):
    """A user's row is [factors, bias, 1], an item's [factors, 1, bias]. Unknown ids come last."""

    scale: Scale
    objective: Objective
    user_rows: np.ndarray
    item_rows: np.ndarray
    n_iter: int

    def __post_init__(self) -> None:
        n_factors = check_count("n_factors", self.objective.n_factors, most=MOST_FACTORS)
        require(self.objective.typical_count > 0, "a typical count")
        for rows, count in zip(self.rows, self.ratings.shape, strict=True):
            require_array("factors", rows, np.float32, count + 1, row_width(n_factors))

    @property
    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        return self.user_rows, self.item_rows

    def factors(self, side: int) -> np.ndarray:
        """In rating units, without the biases."""
        factors = self.rows[side][:-1, : self.objective.n_factors]
        return factors.astype(np.float64) * np.sqrt(self.scale.unit)

    def biases(self, side: int) -> np.ndarray:
        """In rating units."""
        biases = self.rows[side][:-1, self.objective.n_factors + side]
        return biases.astype(np.float64) * self.scale.unit

    def predict(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        products = predict_products(self.rows, users, items, workers)
        return self.scale.to_ratings(products)

    def updated(self, update: Update, workers: Workers) -> "UVModel":
        """A new model, in which only the rows of the update's users and items are solved again.

        A fit stops a little short of each row's exact solution. A row whose ratings only
        change keeps that gap, so that undoing the change undoes its effect. A long row that
        gains or loses few ratings takes conjugate-gradient steps, which are quicker.
        """
        merged = update.merged
        sources = update.sources(USER), update.sources(ITEM)  # each id's code before; −1 if new
        rows = [moved_rows(self.rows[side], sources[side]) for side in (USER, ITEM)]
        # Rows that move shift each other's solutions. But more rounds than these would fit old
        # rows that gain ratings more closely than their peers.
        if len(merged) == len(self.ratings):  # Ratings only change.
            n_rounds = 4
        elif sources[ITEM].min() < 0:  # Users go first, and must then see the new items.
            n_rounds = 2
        else:
            n_rounds = 1

        with workers.threads() as run:
            groups = []
            for side in USER, ITEM:
                touched = update.touched(side)
                old = sources[side][touched]
                keeps_gap = take(self.ratings.counts[side], old) == merged.counts[side][touched]
                gaps = np.zeros_like(rows[side][touched])
                if keeps_gap.any():
                    gaps[keeps_gap] = self._gaps(side, old[keeps_gap], run)
                is_slight = update.is_slight(side, touched)  # long rows in which few ratings change
                takes_steps = is_slight & ~keeps_gap
                for solver, chosen in ("cholesky", ~takes_steps), ("cg", takes_steps):
                    if len(codes := touched[chosen]):
                        rated = self.scale.rows(merged, side, codes)
                        groups.append((side, codes, rated, solver, gaps[chosen]))
            for side, codes, rated, solver, gaps in groups * n_rounds:
                own = rows[side][codes]
                run(self.objective.half_sweep(side, *rated, own, rows[1 - side], solver))
                rows[side][codes] = own + gaps
        return replace(self, ratings=merged, user_rows=rows[USER], item_rows=rows[ITEM])

    def solve_user(self, rated: Rows, weights: np.ndarray) -> np.ndarray:
        """The row of someone who is not in the model, from their standardized ratings alone."""
        row = self.user_rows[-1:].copy()
        run_in_turn(
            self.objective.half_sweep(USER, rated, weights, row, self.item_rows, "cholesky")
        )
        return row[0]

    def _gaps(self, side: int, codes: np.ndarray, run: Run) -> np.ndarray:
        """Each of these rows less its exact solution."""
        exact = self.rows[side][codes]
        rated = self.scale.rows(self.ratings, side, codes)
        run(self.objective.half_sweep(side, *rated, exact, self.rows[1 - side], "cholesky"))
        return self.rows[side][codes] - exact


def alternate(
    ratings: Ratings,
    scale: Scale,
    objective: Objective,
    item_factors: np.ndarray,
    solver: str,
    max_iter: int,
    tol: float,
    workers: Workers,
) -> UVModel:
    """Starting from `item_factors`, solve all users and then all items, until the items settle."""
    n_factors = objective.n_factors
    matrix, weights = scale.matrix(ratings), scale.weights(ratings)
    rows = [blank_rows(ratings.shape[side] + 1, n_factors, side) for side in (USER, ITEM)]
    known = [side_rows[:-1] for side_rows in rows]  # without the row for unknown ids
    factors = known[ITEM][:, :n_factors]
    factors[:] = item_factors
    shares = [(totals / totals.sum()).astype(np.float32) for totals in ratings.totals]
    mean_squares = aligned_zeros(row_width(n_factors))
    tasks = [
        objective.half_sweep(
            side, matrix[side], weights[side], known[side], known[1 - side], solver, mean_squares
        )
        for side in (USER, ITEM)
    ]
    with workers.threads() as run:
        for n_iter in workers.progress(range(1, max_iter + 1), max_iter, "fit"):
            before = factors.copy()
            for side in USER, ITEM:
                if solver == "gradient":
                    other = known[1 - side]
                    mean_squares[:] = np.einsum("r,rk,rk->k", shares[1 - side], other, other)
                run(tasks[side])
            change = np.square(factors - before).sum()
            if n_iter > 1 and change < tol**2 * np.square(before).sum():
                break
    if objective.bias_alpha is None:  # Zero factors would give an unknown id the rating 0.
        for side in USER, ITEM:
            rows[side][-1] = np.average(known[side], axis=0, weights=ratings.totals[side])
    return UVModel(ratings, scale, objective, rows[USER], rows[ITEM], n_iter)
