"""What all neighbour methods start from: ratings in stars, shrunk means and batched queries."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skcf._data.ratings import Ratings
from skcf._data.sparse import residuals_by_row, stable_order
from skcf._input.ids import take
from skcf._kernels.rows import Rows
from skcf._utils.parallel import Workers

ITEM_SHRINKAGE, USER_SHRINKAGE = 12.5, 25  # in ratings at the global mean; Bloom's (2008) values


class Axis:
    """The ratings in rows, one for each user or each item, and their shrunk means.

    Neighbours come from `rows`, and a query's own row from `queried`. The two differ only for a
    *visitor*: a new user, who is answered for without a refit.
    """

    def __init__(self, rows: Rows, transposed: Rows, global_mean: float, shrinkage: float) -> None:
        self.rows = self.queried = rows
        self.shrinkage = shrinkage
        self.counts = np.diff(rows.starts)
        column_counts = np.diff(transposed.starts).astype(np.float64)
        no_offsets = np.zeros(len(self.counts))
        self.sums, _ = residuals_by_row(rows, no_offsets, np.zeros_like(column_counts))
        self.means = (self.sums + shrinkage * global_mean) / (self.counts + shrinkage)
        # A *walk* compares a row with all others, and visits every cell of each of its columns.
        # With offsets of −count, each row's sum gains the lengths of its columns.
        sums_with_counts, _ = residuals_by_row(rows, no_offsets, -column_counts)
        self.walk_cells = sums_with_counts - self.sums
        # The length of the row that a rating picked at random is in.
        self.typical_count = float(np.square(self.counts).sum() / len(rows.values))


class StarMatrix:
    """The ratings on the scale of 1 to 5, by user and by item."""

    def __init__(
        self,
        ratings: Ratings,
        user_shrinkage: float = USER_SHRINKAGE,
        item_shrinkage: float = ITEM_SHRINKAGE,
    ) -> None:
        by_user, by_item = ratings.matrix(ratings.in_stars().values)
        self.mean = float(by_user.values.mean())
        self.users = Axis(by_user, by_item, self.mean, user_shrinkage)
        self.items = Axis(by_item, by_user, self.mean, item_shrinkage)

    def with_visitor(self, row: Rows) -> "StarMatrix":
        """A copy for one more user, who has the next code and is nobody's neighbour."""
        count, total = len(row.columns), row.values.sum()
        users = copy.copy(self.users)
        empty_rows = np.zeros_like(users.rows.starts)  # Only the visitor will be asked about.
        users.queried = row._replace(starts=np.append(empty_rows, count))
        users.counts = np.append(users.counts, count)
        users.sums = np.append(users.sums, total)
        mean = (total + users.shrinkage * self.mean) / (count + users.shrinkage)
        users.means = np.append(users.means, mean)
        users.walk_cells = np.append(users.walk_cells, self.items.counts[row.columns].sum())
        matrix = copy.copy(self)
        matrix.users = users
        return matrix

    def means(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The queries' user means and item means. An unknown id has the global mean."""
        return take(self.users.means, users, self.mean), take(self.items.means, items, self.mean)

    def fallback(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The answer where there are no neighbours: item mean + user mean − global mean."""
        user_means, item_means = self.means(users, items)
        return item_means + user_means - self.mean

    def blank_answers(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Each query's fallback, beside a total weight of 0."""
        return np.column_stack([self.fallback(users, items), np.zeros(len(users))])


class Batch(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    answers: np.ndarray  # a row for each query, which stands if no neighbour is found


class Plan(NamedTuple):
    """The order of work, and its rough cost. Costs shape chunks and routes, never results."""

    order: np.ndarray  # the positions of the queries whose ids are both known
    cells: np.ndarray  # the cost of each, in ratings visited


SECONDS_PER_CELL = 2e-9  # roughly, for a table that outgrows the processor's caches


def plan_by_item(user_axis: Axis, item_axis: Axis, batch: Batch) -> Plan:
    """Sort the queries by item, as one walk over an item's raters serves all of its queries."""
    known = np.flatnonzero((batch.users >= 0) & (batch.items >= 0))
    order = known[stable_order(batch.items[known])]
    users, items = batch.users[order], batch.items[order]
    walks = item_axis.walk_cells[items]
    walks[1:][items[1:] == items[:-1]] = 0  # Only an item's first query pays for the walk.
    # Ranking one of the user's items costs about as much as four cells of a walk.
    return Plan(order, walks + 4 * user_axis.counts[users])


def answer_in_chunks(
    function: Callable[[Any, Batch], np.ndarray],
    model: object,
    batch: Batch,
    plan: Plan,
    workers: Workers,
) -> np.ndarray:
    """Overwrite the answers to the planned queries with `function(model, chunk)`; return all.

    On a cluster a chunk may be read-only, so `function` must return an array of its own.
    """
    users, items, answers = batch
    parts = [plan.order[part] for part in workers.split(plan.cells * SECONDS_PER_CELL)]
    chunks = [Batch(users[part], items[part], answers.take(part, axis=0)) for part in parts]
    for part, found in zip(parts, workers.map(function, model, chunks, "predict"), strict=True):
        answers[part] = found
    return answers
