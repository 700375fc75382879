"""Alternating least squares, and the model that it fits."""

from dataclasses import replace
from functools import partial

import numpy as np

from skcf._base.model import Model
from skcf._data.sparse import slice_rows
from skcf._data.training import Update
from skcf._data.weights import row_totals
from skcf._factorization.factors import (
    ITEM,
    MOST_FACTORS,
    USER,
    Scale,
    blank_rows,
    free_coordinates,
    moved_rows,
    predict_products,
    row_width,
)
from skcf._kernels.als import TILE, Ridge, cholesky, conjugate_gradient, gradient_step
from skcf._kernels.gram import new_gram
from skcf._kernels.rows import Rows
from skcf._kernels.simd import aligned_zeros
from skcf._utils.checks import check_count, require, require_array
from skcf._utils.parallel import Run, Workers, sweep_chunks
from skcf._utils.records import Record

SOLVERS = ("auto", "gradient", "cg", "cholesky")
_SECONDS_PER_COORDINATE = 3e-10
_NEW_ITEM_ROUNDS, _CHANGE_ROUNDS = 2, 4
COUNT_OFFSET = 20  # Without it, rows with a rating or two would be fitted too closely.


class Objective(Record):
    """½ Σ error² + ½ Σ λ(row)·factor² + ½ bias_alpha Σ bias², in standardized ratings."""

    n_factors: int
    alpha: float
    bias_alpha: float | None  # None without biases
    alpha_power: float = 0.0
    typical_count: float = 1.0  # of a row whose λ is `alpha`

    def alphas(self, counts: np.ndarray) -> np.ndarray:
        relative = (counts + COUNT_OFFSET) / (self.typical_count + COUNT_OFFSET)
        return np.minimum(min(self.alpha, 1e12) * relative**self.alpha_power, 1e12)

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
        """Tasks that together solve every row of `own`, and may run at once and repeatedly.

        The "gradient" solver reads the `mean_squares` of `other` at each run.
        """
        is_free = free_coordinates(self.n_factors, side, self.bias_alpha is not None)
        is_factor = free_coordinates(self.n_factors, side, with_bias=False)
        bias_penalty = (is_free - is_factor) * np.float32(min(self.bias_alpha or 0, 1e12))
        totals, width = row_totals(rows.starts, weights), len(is_free)
        alphas = self.alphas(totals).astype(np.float32)
        costs = (np.diff(rows.starts) + 10) * width * _SECONDS_PER_COORDINATE
        if solver == "cholesky":
            costs += (np.diff(rows.starts) + width) * width**2 * _SECONDS_PER_COORDINATE / 2
        tasks = []
        for part in sweep_chunks(costs):
            ridge = Ridge(alphas[part], is_factor, bias_penalty, is_free, weights)
            problem = slice_rows(rows, part), other, ridge
            if solver == "gradient":
                diagonal, work = (
                    (totals[part].astype(np.float32), mean_squares),
                    aligned_zeros(2, width),
                )
                tasks.append(partial(gradient_step, *problem, *diagonal, own[part], work))
            elif solver == "cg":
                tasks.append(partial(_solve_roughly, self.n_factors, *problem, own[part]))
            else:
                tasks.append(partial(_solve_exactly, *problem, own[part]))
        return tasks


def _solve_roughly(
    n_factors: int, rows: Rows, other: np.ndarray, ridge: Ridge, own: np.ndarray
) -> None:
    gram = new_gram(n_factors + 2)
    conjugate_gradient(rows, other, ridge, own, aligned_zeros(3, own.shape[1]), gram)


def _solve_exactly(rows: Rows, other: np.ndarray, ridge: Ridge, own: np.ndarray) -> None:
    free = np.flatnonzero(ridge.is_free)
    size = len(free) + 1
    work = np.empty((size, size)), aligned_zeros(size, TILE, dtype=np.float64)
    cholesky(rows, other, ridge, free, own, *work)


class UVModel(Model):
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
        """Solve the rows of the users and items that it touches, and leave all others.

        A fit stops a little short of each row's exact solution. A row whose ratings only
        change keeps that gap, so that undoing the change undoes its effect.
        """
        merged, sources = update.merged, [update.sources(side) for side in (USER, ITEM)]
        sides, steps = list(map(moved_rows, self.rows, sources)), []
        with workers.threads() as run:
            for side in USER, ITEM:
                touched = update.touched(side)
                old = sources[side][touched]
                old[self.ratings.counts[side][old] != merged.counts[side][touched]] = -1
                is_slight = update.is_slight(side, touched) & (old < 0)
                for solver, chosen in ("cholesky", ~is_slight), ("cg", is_slight):
                    if len(codes := touched[chosen]):
                        rated, gaps = (
                            self.scale.rows(merged, side, codes),
                            self._gaps(side, old[chosen], run),
                        )
                        steps.append((side, codes, rated, solver, gaps))
            # More rounds would fit old rows that gain ratings more closely than their peers.
            rounds = _NEW_ITEM_ROUNDS if sources[ITEM].min() < 0 else 1
            rounds = _CHANGE_ROUNDS if len(merged) == len(self.ratings) else rounds
            for side, codes, rated, solver, gaps in steps * rounds:
                own = sides[side][codes]
                run(self.objective.half_sweep(side, *rated, own, sides[1 - side], solver))
                sides[side][codes] = own + gaps
        return replace(self, ratings=merged, user_rows=sides[USER], item_rows=sides[ITEM])

    def solve_user(self, rated: Rows, weights: np.ndarray) -> np.ndarray:
        """The row of someone who is not in the model, from their standardized ratings alone."""
        row = self.user_rows[-1:].copy()
        (task,) = self.objective.half_sweep(USER, rated, weights, row, self.item_rows, "cholesky")
        task()
        return row[0]

    def _gaps(self, side: int, codes: np.ndarray, run: Run) -> np.ndarray:
        """Each row less its exact solution; zeros for the code −1."""
        exact, known = self.rows[side][codes], codes[codes >= 0]
        if len(known):
            own, rated = self.rows[side][known], self.scale.rows(self.ratings, side, known)
            run(self.objective.half_sweep(side, *rated, own, self.rows[1 - side], "cholesky"))
            exact[codes >= 0] = own
        return self.rows[side][codes] - exact


def alternate(
    matrix: tuple[Rows, Rows],
    weights: tuple[np.ndarray, np.ndarray],
    objective: Objective,
    item_factors: np.ndarray,
    solver: str,
    max_iter: int,
    tol: float,
    workers: Workers,
) -> tuple[tuple[np.ndarray, np.ndarray], int]:
    """Solve all users, then all items, until the items settle. Return the rows and the count."""
    n_factors = objective.n_factors
    users, items = (blank_rows(len(matrix[side].starts), n_factors, side) for side in (USER, ITEM))
    items[:-1, :n_factors] = item_factors
    rows, mean_squares = (users, items), aligned_zeros(users.shape[1])
    totals = [row_totals(matrix[side].starts, weights[side]) for side in (USER, ITEM)]
    shares = [np.append(total / total.sum(), 0).astype(np.float32) for total in totals]
    tasks = [
        objective.half_sweep(
            side, matrix[side], weights[side], rows[side][:-1], rows[1 - side], solver, mean_squares
        )
        for side in (USER, ITEM)
    ]
    n_iter = 0
    with workers.threads() as run:
        for _ in workers.progress(range(max_iter), max_iter, "fit"):
            before, n_iter = items[:, :n_factors].copy(), n_iter + 1
            for side, other in (USER, ITEM), (ITEM, USER):
                if solver == "gradient":
                    mean_squares[:] = np.einsum("r,rk,rk->k", shares[other], *2 * [rows[other]])
                run(tasks[side])
            change = np.square(items[:, :n_factors] - before).sum()
            if n_iter > 1 and change < tol**2 * np.square(before).sum():
                break
    if objective.bias_alpha is None:  # Zero factors would give an unknown id the rating 0.
        for side in USER, ITEM:
            rows[side][-1] = np.average(rows[side][:-1], axis=0, weights=totals[side])
    return rows, n_iter
