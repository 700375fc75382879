"""Find queries' similar items and users, and predict from them, by the quickest route.

A *walk by item* compares an item with all others, through the rows of its raters. A *walk by user*
compares several items, one in each SIMD lane, with all that a user rated. Users' cosines are found
one by one, or in a table. Every route gives the same bits. Costs are in *cells*: ratings visited.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skcf._kernels.cosines import Cosines, CosineTable, tabulate_cosines
from skcf._kernels.neighborhood import (
    FIELDS,
    OUTPUTS,
    PREDICTORS,
    WEIGHT,
    Terms,
    Workspace,
    components,
)
from skcf._kernels.overlap import SUMS, new_sums
from skcf._kernels.rows import Rows
from skcf._kernels.select import unpack
from skcf._kernels.simd import LANES64, VECTOR_BYTES, aligned_zeros, padded
from skcf._kernels.similar_items import (
    SIMILAR_ITEM,
    ItemRule,
    SimilarItems,
    similar_items_by_item,
    similar_items_by_user,
)
from skcf._kernels.similar_users import COLUMN, RATER_FIELDS, Pool, UserRule
from skcf._neighbors.base import Neighbors
from skcf._neighbors.grid import Grid
from skcf._neighbors.star_matrix import (
    SECONDS_PER_CELL,
    Batch,
    Plan,
    StarMatrix,
    answer_in_chunks,
    plan_by_item,
)
from skcf._utils.parallel import Workers, sweep_chunks

_MOST_COSINES = 2**25  # 128 MB, for the length of one call
_POOL_CELLS = 2**21  # 8 MB for each thread, on top of the columns of one query
_LANE_COST = 2  # of a cell in a walk by user, which is a whole vector, against one by item
_LEAST_SAVING = 50_000  # cells. Small tables are spared the compiling of another kernel.


class Search(NamedTuple):
    """All that the kernels read."""

    matrix: StarMatrix  # the ratings in stars, that is, mapped onto 1 to 5
    grid: Grid  # the same ratings, as small whole numbers where they allow it
    user_summaries: np.ndarray  # each row's mean, norm, scale and count
    item_summaries: np.ndarray
    grid_summaries: np.ndarray  # the items', in the grid's values
    cosines: Cosines
    vectors_by_item: Rows  # the transpose of `cosines.vectors`
    item_rule: ItemRule
    user_rule: UserRule
    terms: Terms
    is_by_user: bool = False  # whether the queries come sorted by user

    @property
    def n_lanes(self) -> int:
        """How many queries one walk by user serves."""
        return VECTOR_BYTES // np.dtype(self.grid.sum_type).itemsize

    def outputs(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """By query: the PREDICTORS (the fallback, if one has no terms), then two total weights."""
        batch = Batch(users, items, np.zeros((len(users), len(OUTPUTS))))
        predictions = batch.answers[:, : len(PREDICTORS)]
        predictions[:] = self.matrix.fallback(users, items)[:, None]

        by_item = plan_by_item(self.matrix.users, self.matrix.items, batch)
        by_user = self._cheaper_plan_by_user(users, by_item)
        order, cells = by_user or by_item
        users, items = users[order], items[order]

        n, m = self.item_rule.n_neighbors, self.user_rule.n_neighbors
        n_raters = self.matrix.items.counts[items] if m else np.zeros(len(items))
        n_cosines = n_raters if self.user_rule.bipolar else np.minimum(n_raters, m)
        cosine_cells = n_cosines * self.matrix.users.typical_count
        table = self._cosine_table(users, cosine_cells, workers)
        # Add rough costs of the n similar items and of untabled cosines, only to balance chunks.
        cells = cells + n * (30 + n_raters / 3)
        cells += np.where(table.starts[users] < 0, cosine_cells / 2, 0)

        cosines = self.cosines._replace(table=table)
        search = self._replace(cosines=cosines, is_by_user=by_user is not None)
        answer_in_chunks(Search._answer_chunk, search, batch, Plan(order, cells), workers)
        np.clip(predictions, 1, 5, out=predictions)
        return batch.answers

    def neighbors(self, user: int, item: int) -> tuple[Neighbors, Neighbors]:
        """One query's similar items and similar users."""
        users, items = np.array([user], np.int32), np.array([item], np.int32)
        similar = self.similar_items(self.matrix.users.queried, users, items)
        work = self._fill_outputs(users, items, similar, out=np.zeros((1, len(OUTPUTS))))
        found = similar.rows[0, : similar.counts[0]]
        # A key packs a distance with a position: for a user, their place among the item's raters.
        user_keys = work.keys[: np.count_nonzero(work.users[WEIGHT])]
        _, places = unpack(user_keys)
        by_item = self.matrix.items.rows
        user_codes = by_item.columns[by_item.starts[item] + places]
        item_order, user_order = np.argsort(found["key"]), np.argsort(user_keys)
        return (  # The rows of both tables are FIELDS, in the order of the fields of Neighbors.
            Neighbors(found["code"][item_order].astype(int), *work.items[:, item_order]),
            Neighbors(user_codes[user_order].astype(int), *work.users[:, user_order]),
        )

    def similar_items(self, queried: Rows, users: np.ndarray, items: np.ndarray) -> SimilarItems:
        """Each query's similar items, from among those in its user's row of `queried`."""
        n_users, n_items = len(self.matrix.users.counts), len(self.matrix.items.counts)
        rows = np.empty((len(users), self.item_rule.n_neighbors), SIMILAR_ITEM)
        found = SimilarItems(rows, counts=np.empty(len(users), np.int64))
        every_item = np.arange(n_items, dtype=np.uint32)
        inputs = queried, self.grid_summaries, every_item, self.item_rule, users, items
        keys = np.empty(n_items, np.int64)
        dtype = self.grid.sum_type
        if self.is_by_user:
            lanes = aligned_zeros(n_users, self.n_lanes, dtype=dtype)
            lane_sums = aligned_zeros(len(SUMS), self.n_lanes, dtype=dtype)
            longest_row = self.matrix.users.counts[users].max()
            sums: np.ndarray = np.empty((self.n_lanes, longest_row, len(SUMS)), dtype)
            similar_items_by_user(self.grid.by_item, *inputs, lanes, lane_sums, sums, keys, found)
        else:
            sums = new_sums(n_items, dtype)
            similar_items_by_item(self.grid.by_user, self.grid.by_item, *inputs, sums, keys, found)
        return found

    def _answer_chunk(self, chunk: Batch) -> np.ndarray:
        outputs = chunk.answers.copy()
        similar = self.similar_items(self.matrix.users.queried, chunk.users, chunk.items)
        self._fill_outputs(chunk.users, chunk.items, similar, outputs)
        return outputs

    def _fill_outputs(
        self, users: np.ndarray, items: np.ndarray, similar: SimilarItems, out: np.ndarray
    ) -> Workspace:
        """Find the similar users and predict. Return the work space: a lone query's neighbours."""
        work, pool = self._work_space(items)
        data = self.grid.by_user, self.grid.by_item, self.user_summaries, self.item_summaries
        rules = self.user_rule, self.terms
        components(*data, self.cosines, *rules, users, items, similar, work, pool, out)
        return work

    def _work_space(self, items: np.ndarray) -> tuple[Workspace, Pool]:
        """Room for any query about one of these items.

        The workspace holds one query's `n` similar items, `m` similar users and their ratings. The
        pool caches columns between queries on one item. Its spare column takes unwanted writes.
        """
        n_users, n_items = len(self.matrix.users.counts), len(self.matrix.items.counts)
        n, m = self.item_rule.n_neighbors, self.user_rule.n_neighbors
        most_raters = int(self.matrix.items.counts[items].max()) if m else 0
        height = padded(most_raters + 1)  # of a column: a similar item's ratings by those raters
        work = Workspace(
            items=np.zeros((len(FIELDS), padded(n + LANES64))),
            users=np.zeros((len(FIELDS), padded(m + LANES64))),
            local=np.zeros((n, padded(m + LANES64))),
            columns=np.zeros(n, COLUMN),
            raters=aligned_zeros(len(RATER_FIELDS), height),
            keys=np.zeros(height, np.int64),
            dense=np.zeros(n_items, np.int64),
        )
        # The pool fits a spare column and one query's, then some for more queries on that item.
        n_other_queries = int(np.bincount(items).max()) - 1
        n_other_cells = min(n * n_other_queries, n_items) * height
        pool = Pool(
            cells=aligned_zeros((1 + n) * height + min(n_other_cells, _POOL_CELLS)),
            items=np.zeros(n_items, np.uint32),
            starts=np.zeros(n_items, np.uint32),
            places=np.zeros(n_users, np.uint32),
        )
        return work, pool

    def _cheaper_plan_by_user(self, users: np.ndarray, by_item: Plan) -> Plan | None:
        """A plan that is sorted by user, if it costs less: for a few users with many items each."""
        most_cells = by_item.cells.sum() - _LEAST_SAVING
        if most_cells <= 0:  # Planning would add a tenth to the time of a single query.
            return None
        users = users[by_item.order]
        _, ranks, n_queries = np.unique(users, return_inverse=True, return_counts=True)
        walks_per_query = np.ceil(n_queries / self.n_lanes) / n_queries
        cells = _LANE_COST * self.matrix.users.walk_cells[users] * walks_per_query[ranks]
        if cells.sum() >= most_cells:
            return None
        order = np.argsort(ranks, kind="stable")
        return Plan(by_item.order[order], cells[order])

    def _cosine_table(self, users: np.ndarray, cells: np.ndarray, workers: Workers) -> CosineTable:
        """Tabulate all the cosines of the users for whom that saves most. There may be none.

        `cells` is what each query's cosines would cost one by one.
        """
        n_users = len(self.matrix.users.counts)
        cells_per_row = 4 * n_users  # to write it, on top of the walk
        # A small call cannot pay for even one row. On a cluster, the table would have to travel.
        if cells.sum() < cells_per_row + _LEAST_SAVING or workers.on_cluster:
            return self.cosines.table
        costs = self.matrix.users.walk_cells + cells_per_row
        savings = np.bincount(users, cells, n_users) - costs
        tabled = np.flatnonzero(savings > 0)
        if savings[tabled].sum() < _LEAST_SAVING:
            return self.cosines.table
        tabled = tabled[np.argsort(-savings[tabled])[: _MOST_COSINES // n_users]]

        # Cosines are symmetric, so a triangle serves all users for half the cost of all rows.
        triangle_fits = n_users * (n_users + 1) // 2 <= _MOST_COSINES
        is_triangle = triangle_fits and bool(costs.sum() / 2 < costs[tabled].sum())
        if is_triangle:
            tabled = np.arange(n_users)
            lengths = tabled + 1
        else:
            lengths = np.full(len(tabled), n_users)
        starts = np.full(n_users, -1)
        starts[tabled] = np.cumsum(lengths) - lengths
        table = CosineTable(np.empty(lengths.sum(), np.float32), starts, is_triangle)

        def fill(rows: slice) -> None:
            dots = np.zeros(n_users, np.int64)
            tabulate_cosines(self.cosines.queried, self.vectors_by_item, tabled[rows], dots, table)

        seconds = costs[tabled] * lengths / n_users * SECONDS_PER_CELL
        with workers.threads() as run:
            run(partial(fill, rows) for rows in sweep_chunks(seconds))
        return table


def empty_cosine_table(n_users: int) -> CosineTable:
    """A table in which no user has a row, so that all cosines are found one by one."""
    return CosineTable(np.empty(0, np.float32), np.full(n_users, -1), is_triangle=False)
