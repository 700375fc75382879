"""Pearson nearest neighbours."""

import numpy as np

from skcf._data.sparse import select_rows
from skcf._data.training import TrainingSet
from skcf._input.columns import Column
from skcf._kernels.classic import correlations, pearson
from skcf._kernels.overlap import new_sums
from skcf._neighbors.base import Estimates, NeighborModel, Neighbors, resolve_baseline_weight
from skcf._neighbors.explanation import ExplainedEstimator
from skcf._neighbors.star_matrix import Axis, Batch, StarMatrix, answer_in_chunks, plan_by_item
from skcf._utils.checks import check_count, check_number, check_option
from skcf._utils.docs import with_shared_docs
from skcf._utils.parallel import Workers

_KINDS = "user", "item"
_BASELINE_WEIGHT = 8.0


class PearsonModel(NeighborModel):
    n_neighbors: int
    kind: str
    shrinkage: float

    def __post_init__(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_option("kind", self.kind, _KINDS)
        check_number("shrinkage", self.shrinkage)
        super().__post_init__()

    def build_matrix(self) -> StarMatrix:
        return StarMatrix(self.ratings)

    @property
    def predictor(self) -> str:
        return f"{self.kind}s"

    @property
    def axes(self) -> tuple[Axis, Axis]:
        """The kernel compares items. To compare users, the two swap roles."""
        users, items = self.matrix.users, self.matrix.items
        return (users, items) if self.kind == "item" else (items, users)

    def estimates(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> Estimates:
        codes = (users, items) if self.kind == "item" else (items, users)
        queries = (*codes, self.matrix.blank_answers(users, items))
        plan = plan_by_item(self.axes, *codes)
        found = answer_in_chunks(PearsonModel._predict_batch, self, queries, plan, workers)
        return {self.predictor: (found[:, 0], found[:, 1])}

    def neighbors(self, user: int, item: int) -> tuple[Neighbors, Neighbors]:
        nobody = Neighbors(np.zeros(0, int), *np.zeros((6, 0)))
        if min(user, item) < 0:
            return nobody, nobody
        (shared, compared), (row, query) = (
            self.axes,
            (user, item) if self.kind == "item" else (item, user),
        )
        _, codes, stars = select_rows(shared.rows, np.array([row]))
        similarities = self._correlations(shared, compared, query)[codes]
        best = np.flatnonzero(similarities)
        # As in the kernel, differences that float32 cannot hold are ties.
        ranks = (1 / np.abs(similarities[best]) + 1e-6).astype(np.float32)
        best = best[np.argsort(ranks, kind="stable")[: self.n_neighbors]]
        means, signs = compared.sums / compared.counts, np.sign(similarities[best])
        shifts, weights = means[query] - signs * means[codes[best]], np.abs(similarities[best])
        found = Neighbors(codes[best], -weights, stars[best], weights, signs, shifts, 0 * signs)
        return (found, nobody) if self.kind == "item" else (nobody, found)

    def item_weights(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        similarities = self._correlations(self.matrix.users, self.matrix.items, item)
        return np.flatnonzero(similarities > 0), similarities[similarities > 0]

    def _correlations(self, shared: Axis, compared: Axis, code: int) -> np.ndarray:
        out = np.empty(len(compared.counts))
        correlations(shared.rows, compared.rows, code, self.shrinkage, new_sums(len(out)), out)
        return out

    def _predict_batch(self, batch: Batch) -> np.ndarray:
        (shared, compared), (users, items, fallbacks) = self.axes, batch
        stars, size = np.array(fallbacks), len(compared.counts)
        data = shared.rows, compared.queried, shared.queried, compared.sums / compared.counts
        work = new_sums(size), np.empty(size, np.int64)
        pearson(*data, self.n_neighbors, self.shrinkage, users, items, *work, stars)
        return stars


@with_shared_docs
class PearsonCF(ExplainedEstimator[PearsonModel]):
    """Textbook nearest neighbours by Pearson correlation.

    With `m` a user's plain mean, and the sum over the raters `v` of item `i` who have the
    largest absolute correlation with user `u`::

        m(u) + Σ sim(u,v)·(r(v,i) − m(v)) / Σ |sim(u,v)|

    Parameters
    ----------
    n_neighbors : int, default=40
        The number of neighbours.
    kind : {"user", "item"}, default="user"
        Whether users or items are compared.
    shrinkage : float, default=25
        Multiplies a correlation by `shared / (shared + shrinkage)`. 0 is the textbook method.
    baseline_weight : float or "auto", default="auto"
        k. The prediction is `(W·p + k·b) / (W + k)`, where `p` is the formula above, `W` its
        `Σ |sim|`, and `b` the answer of `BaselineCF`. "auto" is 8, or more for lopsided or
        heavy-tailed ratings, and 0 with `shrinkage=0`.
    {rating_range}
    {columns}
    {execution}

    Examples
    --------
    >>> from skcf import PearsonCF
    >>> pairs = [(1, "a"), (1, "b"), (1, "c"), (2, "a"), (2, "b")]
    >>> PearsonCF(shrinkage=0).fit(pairs, [5, 1, 3, 4, 1]).predict([(2, "c")])
    array([2.5])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 40,
        kind: str = "user",
        shrinkage: float = 25,
        baseline_weight: float | str = "auto",
        rating_range: tuple[float, float] | None = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.kind = kind
        self.shrinkage = shrinkage
        self.baseline_weight = baseline_weight
        self.rating_range = rating_range
        self.user_col = user_col
        self.item_col = item_col
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, data: TrainingSet, workers: Workers) -> PearsonModel:
        shrinkage = check_number("shrinkage", self.shrinkage)
        usual = _BASELINE_WEIGHT if shrinkage else 0.0
        return PearsonModel(
            data.ratings,
            check_count("n_neighbors", self.n_neighbors),
            check_option("kind", self.kind, _KINDS),
            shrinkage,
            baseline_weight=resolve_baseline_weight(self.baseline_weight, usual, data.ratings),
        )
