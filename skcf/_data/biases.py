"""The mean rating, and a shrunk bias for each user and item: what most models start from."""

from typing import NamedTuple

import numpy as np

from skcf._data.ids import take
from skcf._data.sparse import count_codes, residuals_by_row
from skcf._kernels.rows import Rows, solve_row_biases

SHRINKAGE = 3
_DEVIATION_SHRINKAGE = 10


class Biases(NamedTuple):
    mean: float
    users: np.ndarray
    items: np.ndarray

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.mean + take(self.users, users) + take(self.items, items)

    def squared_errors(self, by_user: Rows) -> np.ndarray:
        """Each user's sum of squared residuals."""
        return residuals_by_row(by_user, self.mean + self.users, self.items)[1]


def column_sums(rows: Rows, n_columns: int, centre: float = 0.0) -> np.ndarray:
    sums, unused = np.zeros(n_columns), np.zeros(len(rows.starts) - 1)
    solve_row_biases(rows, centre, 0 * sums, np.inf, unused, sums)
    return sums


def fit_biases(
    by_user: Rows,
    n_items: int,
    user_shrinkage: float = SHRINKAGE,
    item_shrinkage: float = SHRINKAGE,
    rounds: int = 10,
) -> Biases:
    """Alternate between the shrunk mean residuals of the items and of the users."""
    mean, item_counts = float(by_user.values.mean()), count_codes(by_user.columns, n_items)
    users, items = np.zeros(len(by_user.starts) - 1), np.zeros(n_items)
    item_sums = column_sums(by_user, n_items, mean)
    for _ in range(rounds):
        items, item_sums = item_sums / (item_counts + item_shrinkage), np.zeros(n_items)
        solve_row_biases(by_user, mean, items, float(user_shrinkage), users, item_sums)
    return Biases(mean, users, items)


def user_deviations(by_user: Rows, biases: Biases) -> np.ndarray:
    """The shrunk deviation of each user's residuals, then one for an unknown user."""
    squares, counts = biases.squared_errors(by_user), np.diff(by_user.starts)
    # Each bias has absorbed about one rating's worth of noise.
    n_free = max(counts.sum() - (len(biases.users) + len(biases.items)) / 2, 1)
    shrunk = np.append(squares, 0) + _DEVIATION_SHRINKAGE * squares.sum() / n_free
    return np.sqrt(shrunk / (np.append(counts, 0) + _DEVIATION_SHRINKAGE))
