"""The mean rating, and a shrunk bias for each user and item: what most models start from."""

from typing import NamedTuple

import numpy as np

from skcf._data.sparse import count_codes, residuals_by_row, row_codes
from skcf._data.weights import row_totals
from skcf._input.ids import take
from skcf._kernels.rows import Rows, solve_row_biases

SHRINKAGE = 3
DEVIATION_SHRINKAGE = 10

Sides = tuple[np.ndarray, np.ndarray]  # for each user, and for each item


class Biases(NamedTuple):
    mean: float
    users: np.ndarray
    items: np.ndarray

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.mean + take(self.users, users) + take(self.items, items)

    def squared_errors(self, by_user: Rows, weights: np.ndarray) -> np.ndarray:
        """Each user's weighted sum of squared residuals."""
        if not len(weights):
            return residuals_by_row(by_user, self.mean + self.users, self.items)[1]
        residuals = by_user.values - self.predict(row_codes(by_user.starts), by_user.columns)
        return row_totals(by_user.starts, weights * residuals**2)


def margins(by_user: Rows, n_items: int) -> Sides:
    """The sums of the values, or the counts if there are none."""
    if not len(by_user.values):
        return np.diff(by_user.starts), count_codes(by_user.columns, n_items)
    ones, sums = np.ones(len(by_user.starts) - 1), np.zeros(n_items)
    solve_row_biases(by_user, ones, ones, 0 * sums, ones.copy(), sums)  # All biases come out as 1.
    return row_totals(by_user.starts, by_user.values), sums


def fit_biases(
    weights: Rows,
    totals: Sides,
    sums: Sides,
    user_shrinkage: float,
    item_shrinkage: float,
    rounds: int,
) -> Biases:
    """Alternate between the shrunk mean residuals of the items and of the users.

    `totals` are the margins of the weights, and `sums` those of the weighted ratings.
    """
    mean = float(sums[0].sum() / totals[0].sum())
    user_sums, item_sums = (part - mean * total for part, total in zip(sums, totals, strict=True))
    divisors = totals[0] + float(user_shrinkage)
    users, explained = np.zeros(len(user_sums)), np.zeros(len(item_sums))
    for _ in range(rounds):
        items = (item_sums - explained) / (totals[1] + item_shrinkage)
        explained[:] = 0
        solve_row_biases(weights, user_sums, divisors, items, users, explained)
    return Biases(mean, users, items)


def user_deviations(by_user: Rows, weights: np.ndarray, biases: Biases) -> np.ndarray:
    """The shrunk deviation of each user's residuals, then one for an unknown user."""
    squares, counts = biases.squared_errors(by_user, weights), row_totals(by_user.starts, weights)
    # Each bias has absorbed about one rating's worth of noise.
    n_free = max(len(by_user.values) - (len(biases.users) + len(biases.items)) / 2, 1)
    variance = squares.sum() / n_free * (len(by_user.values) / counts.sum())
    shrunk = np.append(squares, 0) + DEVIATION_SHRINKAGE * variance
    return np.sqrt(shrunk / (np.append(counts, 0) + DEVIATION_SHRINKAGE))
