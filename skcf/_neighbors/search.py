"""Find neighbourhoods and their predictors, by the quickest route for the queries at hand."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skcf._kernels.neighborhood import (
    OUTPUTS,
    Terms,
    Workspace,
    components,
    new_workspace,
)
from skcf._kernels.neighbors import ItemRule, SimilarItems, similar_items, similar_items_by_user
from skcf._kernels.overlap import KINDS, new_sums
from skcf._kernels.raters import Cosines, UserRule, tabulate_cosines
from skcf._kernels.rows import Rows
from skcf._kernels.simd import VECTOR_BYTES, aligned_zeros
from skcf._neighbors.grid import Grid
from skcf._neighbors.star_matrix import (
    SECONDS_PER_CELL,
    Axis,
    Batch,
    Plan,
    StarMatrix,
    answer_in_chunks,
    plan_by_item,
)
from skcf._utils.parallel import Workers, sweep_chunks

_MOST_COSINES = 2**25  # 128 MB, for the length of one call
_LANE_COST = 2  # of a cell in a walk by user, against one in a walk by item
_LEAST_SAVING = 50_000  # cells. Small tables are spared the compiling of another kernel.


class Search(NamedTuple):
    matrix: StarMatrix
    grid: Grid
    grid_summaries: np.ndarray  # of the items
    summaries: tuple[np.ndarray, np.ndarray]  # of the users and the items
    units: tuple[Rows, Rows]  # what the users' cosines are made of, by user and by item
    queried_units: Rows
    n_items: int
    item_rule: ItemRule
    user_rule: UserRule
    terms: Terms

    @property
    def n_lanes(self) -> int:
        return VECTOR_BYTES // np.dtype(self.grid.sum_type).itemsize

    def improve(self, queries: Batch, workers: Workers) -> None:
        """Replace the fallbacks among the queries' OUTPUTS, wherever there are neighbours."""
        (users, items, _), axes = queries, (self.matrix.users, self.matrix.items)
        plan = plan_by_item(axes, users, items)
        other = _cheaper_plan_by_user(axes[0], users, plan, self.n_lanes)
        order, seconds = other or plan
        n_raters = axes[1].counts[items[order]] * (self.terms.n_users > 0)
        seconds = seconds + self.n_items * (n_raters / 3 + 30) * SECONDS_PER_CELL
        compared = n_raters if self.user_rule.bipolar else np.minimum(n_raters, self.terms.n_users)
        cells = compared * axes[0].typical_count  # to find the cosines one by one
        cosines = self._cosines(users[order], cells, workers)
        seconds += cells * (cosines.starts[users[order]] < 0) * (SECONDS_PER_CELL / 2)
        task = self, other is not None, cosines
        answer_in_chunks(_answer, task, queries, Plan(order, seconds), workers)

    def neighborhood(self, user: int, item: int) -> Workspace:
        """The kernel's work space, as one query leaves it."""
        query = np.array([user], np.int32), np.array([item], np.int32)
        cosines = _no_cosines(len(self.matrix.users.counts))
        similar = self.similar_items(*query)
        return self.fill_outputs(*query, similar, cosines, np.zeros((1, len(OUTPUTS))))

    def similar_items(
        self, users: np.ndarray, items: np.ndarray, is_by_user: bool = False
    ) -> SimilarItems:
        by_user, by_item = self.matrix.users, self.matrix.items
        n_items, shape = len(by_item.counts), (len(users), self.n_items)
        every_item = np.arange(n_items, dtype=np.uint32)
        data = by_user.queried, self.grid.by_item, self.grid_summaries, every_item
        found = SimilarItems(
            np.empty(len(users), np.int64), np.empty(shape, np.int64), np.empty(shape)
        )
        rest = np.empty(n_items, np.int64), found
        dtype = self.grid.sum_type
        if is_by_user:
            lanes = aligned_zeros(len(by_user.counts), self.n_lanes, dtype=dtype)
            sums: np.ndarray = np.empty(
                (self.n_lanes, by_user.counts[users].max(), len(KINDS)), dtype
            )
            work = lanes, aligned_zeros(len(KINDS), self.n_lanes, dtype=dtype), sums
            similar_items_by_user(*data, self.item_rule, users, items, *work, *rest)
        else:
            sums = new_sums(n_items, dtype)
            similar_items(self.grid.by_user, *data, self.item_rule, users, items, sums, *rest)
        return found

    def fill_outputs(
        self,
        users: np.ndarray,
        items: np.ndarray,
        similar: SimilarItems,
        cosines: Cosines,
        out: np.ndarray,
    ) -> Workspace:
        by_user, by_item, n_users = self.matrix.users, self.matrix.items, self.terms.n_users
        most_raters = int(by_item.counts[items].max()) if n_users else 0
        shape, longest_run = (len(by_user.counts), len(by_item.counts)), np.bincount(items).max()
        work = new_workspace(shape, self.n_items, n_users, most_raters, int(longest_run))
        data = *self.grid[:2], by_user.queried, self.units[0], self.queried_units, *self.summaries
        components(*data, self.user_rule, self.terms, users, items, similar, cosines, *work, out)
        return work[0]

    def _cosines(self, users: np.ndarray, cells: np.ndarray, workers: Workers) -> Cosines:
        """A table for the users who gain most from it, given the `cells` that it would spare."""
        walks, n_users = self.matrix.users.walks, len(self.matrix.users.counts)
        # On a cluster, the table would have to travel.
        if cells.sum() < _LEAST_SAVING + 4 * n_users or workers.on_cluster:
            return _no_cosines(n_users)
        costs, lengths = walks + 4 * n_users, np.full(n_users, n_users)
        savings = np.bincount(users, cells, n_users) - costs
        tabled = np.flatnonzero(savings > 0)
        if savings[tabled].sum() < _LEAST_SAVING:
            return _no_cosines(n_users)
        tabled = tabled[np.argsort(-savings[tabled])[: _MOST_COSINES // n_users]]
        earlier = np.arange(1, n_users + 1)
        is_triangle = earlier.sum() <= _MOST_COSINES and costs.sum() / 2 < costs[tabled].sum()
        if is_triangle:
            tabled, costs, lengths = earlier - 1, costs * earlier / n_users, earlier
        starts, lengths = np.full(n_users, -1), lengths[tabled]
        starts[tabled] = np.cumsum(lengths) - lengths
        cosines = Cosines(np.empty(lengths.sum(), np.float32), starts, bool(is_triangle))

        def fill(rows: slice) -> None:
            units = self.queried_units, self.units[1]
            tabulate_cosines(*units, tabled[rows], np.zeros(n_users, np.int64), cosines)

        if len(tabled) == 1:
            fill(slice(None))
        else:
            with workers.threads() as run:
                run(partial(fill, rows) for rows in sweep_chunks(costs[tabled] * SECONDS_PER_CELL))
        return cosines


def _no_cosines(n_users: int) -> Cosines:
    return Cosines(np.empty(0, np.float32), np.full(n_users, -1), False)


def _cheaper_plan_by_user(
    axis: Axis, users: np.ndarray, by_item: Plan, n_lanes: int
) -> Plan | None:
    """A few users who ask about many items each are better served from their own items."""
    known, limit = by_item.order, by_item.seconds.sum() - _LEAST_SAVING * SECONDS_PER_CELL
    walks = axis.walks[users[known]] * _LANE_COST * SECONDS_PER_CELL
    if walks.sum() / min(n_lanes, len(known) or 1) >= limit:
        return None
    _, places, counts = np.unique(users[known], return_inverse=True, return_counts=True)
    seconds = walks * (np.ceil(counts / n_lanes) / counts)[places]
    order = np.argsort(places, kind="stable")
    return Plan(known[order], seconds[order]) if seconds.sum() < limit else None


def _answer(task: tuple[Search, bool, Cosines], batch: Batch) -> np.ndarray:
    (search, is_by_user, cosines), (users, items, fallbacks) = task, batch
    outputs, similar = np.array(fallbacks), search.similar_items(users, items, is_by_user)
    search.fill_outputs(users, items, similar, cosines, outputs)
    return outputs
