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

ITEM_SHRINKAGE, USER_SHRINKAGE = 12.5, 25

SECONDS_PER_CELL = 2e-9
_CELLS_PER_CANDIDATE = 4

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]


class Axis:
    """The ratings in rows, one for each user or each item.

    Queries read their own rows from `queried`, so a visitor's need not be among the `rows`.
    """

    def __init__(self, rows: Rows, other: Rows, global_mean: float, shrinkage: float) -> None:
        self.rows = self.queried = rows
        self.shrinkage = shrinkage
        self.counts = np.diff(rows.starts)
        zeros, other_counts = np.zeros(len(self.counts)), np.diff(other.starts).astype(np.float64)
        self.sums = residuals_by_row(rows, zeros, np.zeros_like(other_counts))[0]
        self.means = (self.sums + shrinkage * global_mean) / (self.counts + shrinkage)
        # The cells visited in comparing a row with all the others.
        self.walks = residuals_by_row(rows, zeros, -other_counts)[0] - self.sums
        # The length of the row that a rating picked at random is in.
        self.typical_count = float(np.square(self.counts).sum() / len(rows.values))


class StarMatrix:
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
        """The visitor has the code after the last user's, and is nobody's neighbour."""
        matrix, users = copy.copy(self), copy.copy(self.users)
        count, total = len(row.columns), row.values.sum()
        users.queried = row._replace(starts=np.append(np.zeros_like(users.rows.starts), count))
        users.counts, users.sums = np.append(users.counts, count), np.append(users.sums, total)
        mean = (total + users.shrinkage * self.mean) / (count + users.shrinkage)
        users.means = np.append(users.means, mean)
        users.walks = np.append(users.walks, self.items.counts[row.columns].sum())
        matrix.users = users
        return matrix

    def means(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return take(self.users.means, users, self.mean), take(self.items.means, items, self.mean)

    def fallback(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """a(i) + b(u) − g: the answer where there are no neighbours."""
        user_means, item_means = self.means(users, items)
        return item_means + user_means - self.mean

    def blank_answers(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Each query's fallback, beside a total weight of 0."""
        return np.column_stack([self.fallback(users, items), np.zeros(len(users))])


class Plan(NamedTuple):
    order: np.ndarray  # the queries whose ids are both known, as a kernel wants them
    seconds: np.ndarray  # a rough cost for each


def plan_by_item(axes: tuple[Axis, Axis], users: np.ndarray, items: np.ndarray) -> Plan:
    """One walk over an item's raters serves all of its queries."""
    known = np.flatnonzero((users >= 0) & (items >= 0))
    order = known[stable_order(items[known])]
    items = items[order]
    cells = axes[1].walks[items]
    cells[1:] *= items[1:] != items[:-1]
    cells += _CELLS_PER_CANDIDATE * axes[0].counts[users[order]]
    return Plan(order, cells * SECONDS_PER_CELL)


def answer_in_chunks(
    function: Callable[[Any, Batch], np.ndarray],
    model: object,
    queries: Batch,
    plan: Plan,
    workers: Workers,
) -> np.ndarray:
    """Improve on the fallbacks, in place, by `function(model, (users, items, fallbacks))`."""
    users, items, answers = queries
    chunks = [plan.order[chunk] for chunk in workers.split(plan.seconds)]
    batches = [(users[chunk], items[chunk], answers.take(chunk, 0)) for chunk in chunks]
    for chunk, result in zip(chunks, workers.map(function, model, batches, "predict"), strict=True):
        answers[chunk] = result
    return answers
