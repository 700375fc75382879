"""What all neighbour methods start from: ratings in stars, shrunk means and batched queries."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skcf._data.ids import take
from skcf._data.ratings import Ratings
from skcf._data.sparse import residuals_by_row
from skcf._kernels.rows import Rows
from skcf._utils.parallel import Workers

ITEM_SHRINKAGE, USER_SHRINKAGE = 12.5, 25

_SECONDS_PER_CELL = 2e-9
_SECONDS_PER_CANDIDATE = 1e-8

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]


class Axis:
    """The ratings in rows, one for each user or each item."""

    def __init__(self, rows: Rows, other: Rows, global_mean: float, shrinkage: float) -> None:
        self.rows = rows
        self.counts = np.diff(rows.starts)
        zeros, other_counts = np.zeros(len(self.counts)), np.diff(other.starts).astype(np.float64)
        self.sums = residuals_by_row(rows, zeros, np.zeros_like(other_counts))[0]
        self.means = (self.sums + shrinkage * global_mean) / (self.counts + shrinkage)
        # The cells visited in comparing a row with all the others.
        self.walks = residuals_by_row(rows, zeros, -other_counts)[0] - self.sums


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

    def means(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return take(self.users.means, users, self.mean), take(self.items.means, items, self.mean)

    def fallback(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """a(i) + b(u) − g: the answer where there are no neighbours."""
        user_means, item_means = self.means(users, items)
        return item_means + user_means - self.mean

    def blank_answers(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Each query's fallback, beside a total weight of 0."""
        return np.column_stack([self.fallback(users, items), np.zeros(len(users))])


def answer_by_item(
    function: Callable[[Any, Batch], np.ndarray],
    model: object,
    axes: tuple[Axis, Axis],
    queries: Batch,
    workers: Workers,
    cells_per_rater: int = 0,
) -> np.ndarray:
    """Improve on the queries' fallbacks, in place, wherever both ids are known.

    `function(model, (users, items, fallbacks))` gets chunks sorted by item, as one walk over an
    item's raters serves all of its queries.
    """
    (user_axis, item_axis), (users, items, answers) = axes, queries
    known = np.flatnonzero((users >= 0) & (items >= 0))
    order = known[np.argsort(items[known].astype(np.int64) << 32 | known)]
    users, items = users[order], items[order]
    cells = item_axis.walks[items] * (np.diff(items, prepend=-1) != 0)
    cells += cells_per_rater * (item_axis.counts[items] + 200)
    chunks = workers.split(
        cells * _SECONDS_PER_CELL + user_axis.counts[users] * _SECONDS_PER_CANDIDATE
    )
    batches = [(users[chunk], items[chunk], answers.take(order[chunk], 0)) for chunk in chunks]
    for chunk, result in zip(chunks, workers.map(function, model, batches, "predict"), strict=True):
        answers[order[chunk]] = result
    return answers
