"""The mean rating, and a shrunk bias for each user and item: what most models start from."""

from typing import NamedTuple

import numpy as np

from skcf._data.sparse import residuals_by_row, row_codes
from skcf._data.weights import row_totals
from skcf._input.ids import take
from skcf._kernels.rows import Rows, add_values, solve_row_biases

# Each is the weight of a prior, in ratings. A variance needs more of them than a mean does.
SHRINKAGE = 3  # of a bias towards 0; the default of `BaselineCF`
DEVIATION_SHRINKAGE = 10  # of a user's variance towards everyone's

Sides = tuple[np.ndarray, np.ndarray]  # for each user, and for each item


class Biases(NamedTuple):
    mean: float
    users: np.ndarray
    items: np.ndarray

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.mean + take(self.users, users) + take(self.items, items)

    def squared_errors(self, by_user: Rows, weights: np.ndarray) -> np.ndarray:
        """Each user's weighted sum of squared residuals."""
        if len(weights) == 0:
            _, squares = residuals_by_row(by_user, self.mean + self.users, self.items)
            return squares
        residuals = by_user.values - self.predict(row_codes(by_user.starts), by_user.columns)
        return row_totals(by_user.starts, weights * residuals**2)


def margins(by_user: Rows, n_items: int) -> Sides:
    """The sum of each row's values, and of each column's."""
    item_sums = np.zeros(n_items)
    add_values(by_user.columns, by_user.values, item_sums)
    return row_totals(by_user.starts, by_user.values), item_sums


def fit_biases(
    weights: Rows,
    totals: Sides,
    sums: Sides,
    user_shrinkage: float,
    item_shrinkage: float,
    rounds: int,
) -> Biases:
    """Alternate between the shrunk mean residuals of the items and of the users.

    `weights` has each rating's weight by user, or no values if all are 1. `totals` are the users'
    and the items' sums of the weights, and `sums` those of the weighted ratings.
    """
    user_totals, item_totals = totals
    user_sums, item_sums = sums
    mean = float(user_sums.sum() / user_totals.sum())
    user_residuals = user_sums - mean * user_totals
    item_residuals = item_sums - mean * item_totals
    user_divisors = user_totals + float(user_shrinkage)
    users = np.zeros(len(user_sums))
    explained = np.zeros(len(item_sums))  # of each item's residuals, by its users' biases
    for _ in range(rounds):
        items = (item_residuals - explained) / (item_totals + item_shrinkage)
        explained[:] = 0
        solve_row_biases(weights, user_residuals, user_divisors, items, users, explained)
    return Biases(mean, users, items)


def user_deviations(by_user: Rows, weights: np.ndarray, biases: Biases) -> np.ndarray:
    """The shrunk deviation of each user's residuals, then one for an unknown user."""
    squares = np.append(biases.squared_errors(by_user, weights), 0)
    totals = np.append(row_totals(by_user.starts, weights), 0)
    n_ratings = len(by_user.values)
    # Each shrunk bias is taken to use up half a degree of freedom.
    n_free = max(n_ratings - (len(biases.users) + len(biases.items)) / 2, 1)
    variance = squares.sum() / n_free * (n_ratings / totals.sum())  # per unit of weight
    return np.sqrt((squares + DEVIATION_SHRINKAGE * variance) / (totals + DEVIATION_SHRINKAGE))
