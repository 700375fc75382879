"""Matrix factorization by alternating least squares."""

from typing import Any

import numpy as np

from skcf._base.model import Fitted
from skcf._base.similar import FactorEstimator
from skcf._data.biases import fit_biases
from skcf._data.columns import Column
from skcf._data.training import TrainingSet, Update
from skcf._factorization.als import SOLVERS, Objective, UVModel, alternate
from skcf._factorization.factors import ITEM, MOST_FACTORS, USER, Scale
from skcf._kernels.rows import Rows
from skcf._utils.checks import (
    check_count,
    check_flag,
    check_number,
    check_option,
    draw_seed,
    is_auto,
)
from skcf._utils.docs import with_shared_docs
from skcf._utils.parallel import Workers

_START_DEVIATION = 0.1


@with_shared_docs
class UVFactorization(FactorEstimator[UVModel]):
    """Factor the rating matrix by alternating ridge regressions.

    It minimizes, over the known ratings::

        ½ Σ (r − u·v)² + (alpha / 2)·(Σ‖u‖² + Σ‖v‖²)

    after taking out, by default, the global mean and a bias for each user and item.

    Parameters
    ----------
    n_factors : int, default=50
        The length of each user's and item's vector.
    alpha : float or "auto", default="auto"
        λ, in rating units. "auto" is `σ·(√(n/users) + √(n/items))` for `n` ratings whose
        deviation after biases is σ, which is about the strength of a factor fitted to noise.
    biases : bool, default=True
        False gives exactly the objective above, on the raw ratings.
    bias_alpha : float, default=3
        The penalty on the biases, as a count of ratings. Used only with `biases`.
    max_iter : int, default=15
        The most iterations. Each solves all users, then all items.
    tol : float, default=1e-3
        Stop once an iteration changes the item factors by less than this share of their size.
    init : array-like of shape (n_items, n_factors), optional
        The first item factors, in order of sorted item id. By default, small and random.
    solver : {"cg", "cholesky"}, default="cg"
        "cg" takes three warm-started conjugate-gradient steps for each row. "cholesky" solves
        each exactly, and is much slower.
    {random_state}
    {rating_range}
    {columns}
    {execution}

    Examples
    --------
    >>> from skcf import UVFactorization
    >>> from skcf.datasets import make_ratings
    >>> X, y = make_ratings(n_users=200, random_state=0)
    >>> UVFactorization(n_factors=8, random_state=0).fit(X, y).user_factors_.shape
    (200, 8)
    """

    def __init__(
        self,
        *,
        n_factors: int = 50,
        alpha: float | str = "auto",
        biases: bool = True,
        bias_alpha: float = 3,
        max_iter: int = 15,
        tol: float = 1e-3,
        init: Any = None,
        solver: str = "cg",
        random_state: int | np.random.RandomState | None = None,
        rating_range: tuple[float, float] | None = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_factors = n_factors
        self.alpha = alpha
        self.biases = biases
        self.bias_alpha = bias_alpha
        self.max_iter = max_iter
        self.tol = tol
        self.init = init
        self.solver = solver
        self.random_state = random_state
        self.rating_range = rating_range
        self.user_col = user_col
        self.item_col = item_col
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def user_factors_(self) -> np.ndarray:
        """One row for each of `users_`. Its product with an item's row is in rating units."""
        return self._state.model.factors(USER)

    @property
    def item_factors_(self) -> np.ndarray:
        """One row for each of `items_`."""
        return self._state.model.factors(ITEM)

    @property
    def alpha_(self) -> float:
        """The λ that was used, in rating units."""
        model = self._state.model
        return model.objective.alpha * model.scale.unit

    @property
    def n_iter_(self) -> int:
        """The number of iterations that `fit` ran."""
        return self._state.model.n_iter

    def _item_vectors(self, model: UVModel) -> np.ndarray:
        return model.factors(ITEM)

    def _learn(self, data: TrainingSet, workers: Workers) -> UVModel:
        n_factors = check_count("n_factors", self.n_factors, most=MOST_FACTORS)
        has_biases = check_flag("biases", self.biases)
        bias_alpha = check_number("bias_alpha", self.bias_alpha)
        solver = check_option("solver", self.solver, SOLVERS)
        max_iter, tol = check_count("max_iter", self.max_iter), check_number("tol", self.tol)

        ratings = data.ratings
        scale = Scale.of(ratings)
        if not has_biases:
            scale = Scale(0.0, float(np.hypot(scale.centre, scale.unit)))
        start = self._start(len(ratings.items), n_factors, scale)
        matrix = scale.matrix(ratings, workers)
        if is_auto(self.alpha):
            alpha = _auto_alpha(matrix[USER], len(ratings.items), bias_alpha)
        else:
            alpha = check_number('alpha, unless "auto",', self.alpha) / scale.unit
        objective = Objective(n_factors, alpha, bias_alpha if has_biases else None)
        rows, n_iter = alternate(matrix, objective, start, solver, max_iter, tol, workers)
        return UVModel(ratings, scale, objective, *rows, n_iter)

    def _update(self, state: Fitted[UVModel], update: Update, workers: Workers) -> UVModel:
        return state.model.updated(update.merged, update.new, workers)

    def _start(self, n_items: int, n_factors: int, scale: Scale) -> np.ndarray:
        random = np.random.default_rng(draw_seed(self.random_state))
        if self.init is None:
            return _START_DEVIATION * random.standard_normal((n_items, n_factors), np.float32)
        init = np.asarray(self.init)
        if (
            init.shape != (n_items, n_factors)
            or init.dtype.kind not in "iuf"
            or not np.isfinite(init).all()
        ):
            raise ValueError(
                f"init must hold finite numbers, in the shape (items, n_factors) = "
                f"{(n_items, n_factors)}; got {init.dtype} in the shape {init.shape}."
            )
        return init / np.sqrt(scale.unit)


def _auto_alpha(by_user: Rows, n_items: int, bias_alpha: float) -> float:
    biases = fit_biases(by_user, n_items, bias_alpha, bias_alpha, rounds=2)
    squares = biases.squared_errors(by_user).sum()
    return float(np.sqrt(squares / len(biases.users)) + np.sqrt(squares / n_items))
