"""Matrix factorization by alternating least squares."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from skcf._base.similar import FactorEstimator
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._data.training import TrainingSet, Update
from skcf._data.visitor import Answerer, Visitor
from skcf._factorization.als import COUNT_OFFSET, SOLVERS, Objective, UVModel, alternate
from skcf._factorization.factors import MOST_FACTORS, Scale
from skcf._input.columns import Column
from skcf._input.names import ITEM, USER
from skcf._kernels.rows import EQUAL_WEIGHTS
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

_ITERATIONS = {"gradient": 8, "cg": 15, "cholesky": 15}  # chosen on validation rows


@with_shared_docs
class UVFactorization(FactorEstimator[UVModel]):
    """Factor the rating matrix by alternating ridge regressions.

    It minimizes, over the known ratings::

        ½ Σ (r − u·v)² + (alpha / 2)·(Σ‖u‖² + Σ‖v‖²)

    after taking out, by default, the global mean and a bias for each user and item. By
    default the penalty also grows with the number of ratings: see `alpha_power`.

    Parameters
    ----------
    n_factors : int, default=50
        The length of each user's and item's vector.
    alpha : float or "auto", default="auto"
        λ, in rating units. "auto" sets it near the strength of a factor fitted to noise, from
        the spread of the ratings and the number that each user and item has.
    alpha_power : float or "auto", default="auto"
        A user or item with `count` ratings gets the penalty
        `alpha·((count + 20) / (typical + 20))^alpha_power`, where `typical` is
        `ratings / √(users·items)`. "auto" is 0.5 if `alpha` is "auto" too, and otherwise 0, so a
        number for `alpha` alone gives the objective above. At most 2.
    biases : bool, default=True
        False gives exactly the objective above, on the raw ratings.
    bias_alpha : float, default=3
        The penalty on the biases, as a count of ratings. Used only with `biases`.
    max_iter : int or "auto", default="auto"
        The most iterations. Each goes over all users, then all items. "auto" is 8 for the
        "gradient" solver, and 15 for the others.
    tol : float, default=1e-3
        Stop once an iteration changes the item factors by less than this share of their size.
    init : array-like of shape (n_items, n_factors), optional
        The first item factors, in order of sorted item id. By default, small and random, as they
        also are when `partial_fit` has added items and makes a full fit.
    solver : {"auto", "gradient", "cg", "cholesky"}, default="auto"
        What an iteration does for each row. "gradient" takes one preconditioned step, which is
        enough under a strong penalty. "cg" takes three conjugate-gradient steps. "cholesky" solves
        the row exactly, and is much slower. "auto" is "gradient" if `alpha` is "auto", with a
        power above 0 and `biases`, and otherwise "cg".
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
        alpha_power: float | str = "auto",
        biases: bool = True,
        bias_alpha: float = 3,
        max_iter: int | str = "auto",
        tol: float = 1e-3,
        init: Any = None,
        solver: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        rating_range: tuple[float, float] | None = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_factors = n_factors
        self.alpha = alpha
        self.alpha_power = alpha_power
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
    def user_bias_(self) -> np.ndarray:
        """One bias for each of `users_`, in rating units; zeros with `biases=False`."""
        return self._state.model.biases(USER)

    @property
    def item_bias_(self) -> np.ndarray:
        """One bias for each of `items_`."""
        return self._state.model.biases(ITEM)

    @property
    def intercept_(self) -> float:
        """Add both biases and the product of the factors to this for an unclipped prediction."""
        return self._state.model.scale.anchor

    @property
    def alpha_(self) -> float:
        """The λ of a user or item with a typical number of ratings, in rating units."""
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
        tol = check_number("tol", self.tol)
        power = self._power()
        if solver == "auto":  # One step is enough only where the penalty is sure to be strong.
            solver = "gradient" if is_auto(self.alpha) and power and has_biases else "cg"
        given = _ITERATIONS[solver] if is_auto(self.max_iter) else self.max_iter
        max_iter = check_count('max_iter, unless "auto",', given)

        ratings = data.ratings
        scale = Scale.of(ratings)
        if not has_biases:  # The factors fit raw ratings, in units of their root mean square.
            scale = replace(scale, anchor=0.0, unit=float(np.hypot(scale.anchor, scale.unit)))
        start = self._start(len(ratings.items), n_factors, scale, solver, data.is_refit)
        if is_auto(self.alpha):
            alpha = _auto_alpha(ratings, bias_alpha, power) * ratings.stars.per(scale)
        else:
            alpha = check_number('alpha, unless "auto",', self.alpha) / scale.unit
        typical = float(ratings.totals[USER].sum()) / math.sqrt(math.prod(ratings.shape))
        objective = Objective(
            n_factors=n_factors,
            alpha=alpha,
            bias_alpha=bias_alpha if has_biases else None,
            alpha_power=power,
            typical_count=typical,
        )
        return alternate(ratings, scale, objective, start, solver, max_iter, tol, workers)

    def _fold_in(self, model: UVModel, update: Update, workers: Workers) -> UVModel:
        return model.updated(update, workers)

    def _solve_visitor(self, model: UVModel, visitor: Visitor) -> Answerer:
        """A function that answers for a user who brings ratings but is not stored in the model."""
        scale = model.scale
        row = model.solve_user(visitor.row(scale.to_units(visitor.values)), EQUAL_WEIGHTS)

        def answer(queries: Queries, detail: Detail) -> Answers:
            products = np.einsum("ik,k->i", model.item_rows[queries.items], row, dtype=np.float64)
            return Answers(model.ratings.clip(scale.to_ratings(products)))

        return answer

    def _power(self) -> float:
        """`alpha_power` as a checked number."""
        if is_auto(self.alpha_power):
            return 0.5 if is_auto(self.alpha) else 0.0
        if (power := check_number('alpha_power, unless "auto",', self.alpha_power)) > 2:
            raise ValueError(f"alpha_power must be between 0 and 2, got {self.alpha_power!r}.")
        return power

    def _start(
        self, n_items: int, n_factors: int, scale: Scale, solver: str, is_refit: bool
    ) -> np.ndarray:
        """The first item factors, in standardized ratings."""
        random = np.random.default_rng(draw_seed(self.random_state))
        if self.init is None or (is_refit and np.shape(self.init)[:1] != (n_items,)):
            # Single gradient steps are slow to forget the noise that they start from.
            deviation = 0.015 if solver == "gradient" else 0.1
            return deviation * random.standard_normal((n_items, n_factors), np.float32)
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


def _auto_alpha(ratings: Ratings, bias_alpha: float, power: float) -> float:
    """The penalty about as strong as a factor fitted to pure noise, for ratings of 1 to 5 stars."""
    biases = ratings.fit_biases(bias_alpha, bias_alpha, rounds=2)
    # Noise in a rating pulls on its factors in proportion to its weight, so that is squared.
    squares = biases.squared_errors(ratings.in_stars(), ratings.relative_weights**2)
    total = ratings.totals[USER].sum()
    deviation = math.sqrt(squares.sum() / total)
    counts = total / np.array(ratings.shape)  # of the mean user, and of the mean item
    if power == 0:  # The largest singular value of a matrix of noise.
        return float(deviation * np.sqrt(counts).sum())
    # With a power, busy rows pay more, so the typical one may pay less: 0.66 was chosen on
    # validation rows. Heavy tails raise it, as factors must not chase outliers.
    share = 0.66 * ratings.tail_weight ** (1 / 3)
    return float(share * deviation * np.sqrt(counts + COUNT_OFFSET).sum())
