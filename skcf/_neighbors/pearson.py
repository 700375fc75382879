"""Pearson nearest neighbours."""

from typing import TypeVar

import numpy as np

from skcf._data.sparse import select_rows
from skcf._data.training import TrainingSet
from skcf._input.columns import Column
from skcf._kernels.classic import correlations, pearson
from skcf._kernels.overlap import new_sums
from skcf._neighbors.base import NOBODY, Estimate, NeighborModel, Neighbors, resolve_baseline_weight
from skcf._neighbors.explanation import ExplainedEstimator
from skcf._neighbors.star_matrix import Axis, Batch, StarMatrix, answer_in_chunks, plan_by_item
from skcf._utils.checks import check_count, check_number, check_option
from skcf._utils.docs import with_shared_docs
from skcf._utils.parallel import Workers

_KINDS = "user", "item"
_BASELINE_WEIGHT = 8.0  # what "auto" means on ordinary star ratings, against Σ |sim|

T = TypeVar("T")


class PearsonModel(NeighborModel):
    """The kernel compares items over their shared users. To compare users, the two swap roles."""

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

    def _by_role(self, of_users: T, of_items: T) -> tuple[T, T]:
        """Order a pair as (shared, compared): users then items for kind="item", else swapped."""
        return (of_users, of_items) if self.kind == "item" else (of_items, of_users)

    def estimates(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> list[Estimate]:
        shared, compared = self._by_role(self.matrix.users, self.matrix.items)
        batch = Batch(*self._by_role(users, items), self.matrix.blank_answers(users, items))
        plan = plan_by_item(shared, compared, batch)
        answers = answer_in_chunks(PearsonModel._answer_chunk, self, batch, plan, workers)
        return [Estimate(self.predictor, stars=answers[:, 0], weight=answers[:, 1])]

    def _answer_chunk(self, chunk: Batch) -> np.ndarray:
        shared, compared = self._by_role(self.matrix.users, self.matrix.items)
        # A query's own row comes from `queried`, as a user who came after the fit is not in `rows`.
        rows = shared.rows, compared.queried, shared.queried
        means = compared.sums / compared.counts
        work = new_sums(len(means)), np.empty(len(means), np.int64)
        answers = chunk.answers.copy()
        settings = self.n_neighbors, self.shrinkage
        pearson(*rows, means, *settings, chunk.users, chunk.items, *work, answers)
        return answers

    def neighbors(self, user: int, item: int) -> tuple[Neighbors, Neighbors]:
        shared, compared = self._by_role(self.matrix.users, self.matrix.items)
        row, query = self._by_role(user, item)
        _, codes, stars = select_rows(shared.rows, np.array([row]))
        similarities = self._correlations(shared, compared, query)[codes]
        candidates = np.flatnonzero(similarities)
        # Round exactly as the kernel's `ranking_key` does, so that ties pick the same neighbours.
        distances = (1 / np.abs(similarities[candidates]) + 1e-6).astype(np.float32)
        best = candidates[np.argsort(distances, kind="stable")[: self.n_neighbors]]
        means = compared.sums / compared.counts
        signs = np.sign(similarities[best])
        found = Neighbors(
            code=codes[best],
            rating=stars[best],
            weight=np.abs(similarities[best]),
            gain=signs,
            shift=means[query] - signs * means[codes[best]],
            slope=np.zeros(len(best)),
        )
        return (found, NOBODY) if self.kind == "item" else (NOBODY, found)

    def item_weights(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        similarities = self._correlations(self.matrix.users, self.matrix.items, item)
        return np.flatnonzero(similarities > 0), similarities[similarities > 0]

    def _correlations(self, shared: Axis, compared: Axis, code: int) -> np.ndarray:
        """The shrunk correlation of one row of `compared` with each of the others."""
        out = np.empty(len(compared.counts))
        correlations(shared.rows, compared.rows, code, self.shrinkage, new_sums(len(out)), out)
        return out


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
        `Σ |sim|`, and `b` the answer of `BaselineCF`. "auto" is 8, or more for skewed or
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
            n_neighbors=check_count("n_neighbors", self.n_neighbors),
            kind=check_option("kind", self.kind, _KINDS),
            shrinkage=shrinkage,
            baseline_weight=resolve_baseline_weight(self.baseline_weight, usual, data.ratings),
        )
