"""The layout of factor rows, which both factorizations use.

A user's row is `[factors, bias, 1, padding]` and an item's is `[factors, 1, bias, padding]`, so
one dot product gives a whole prediction. Rows are float32, in standardized ratings.
"""

import numpy as np

from skcf._data.ratings import Ratings
from skcf._data.scale import RatingScale
from skcf._data.weights import WIDEST_RATIO, relative_weights, weighted
from skcf._input.names import ITEM, USER
from skcf._kernels.als import pair_products
from skcf._kernels.rows import EQUAL_WEIGHTS, Rows
from skcf._kernels.simd import aligned_zeros, padded
from skcf._utils.checks import require
from skcf._utils.parallel import Workers, blocks

MOST_FACTORS = 4096  # Far more than is ever useful; a larger number is a mistake.
_SECONDS_PER_COORDINATE = 5e-10  # of one prediction; a rough cost, to cut the work into chunks


def row_width(n_factors: int) -> int:
    return padded(n_factors + 2)


def blank_rows(n_rows: int, n_factors: int, side: int) -> np.ndarray:
    """Zeros, but for the constant 1 that multiplies the other side's bias."""
    rows = aligned_zeros(n_rows, row_width(n_factors))
    rows[:, n_factors + 1 - side] = 1
    return rows


def free_coordinates(n_factors: int, side: int, with_bias: bool = True) -> np.ndarray:
    """1 for the coordinates that are learnt, 0 for the constant and the padding."""
    is_free = aligned_zeros(row_width(n_factors))
    is_free[:n_factors] = 1
    is_free[n_factors + side] = with_bias
    return is_free


class Scale(RatingScale):
    """The factorizations' scale: ratings with the mean 0 and deviation 1, clipped to ± any `limit`.

    Weights stay relative to the typical one at `fit`.
    """

    level: float = 0.0
    limit: float | None = None
    typical_weight: float = 1.0

    def __post_init__(self) -> None:
        require(self.unit > 0 and self.typical_weight > 0, "a scale")

    @classmethod
    def of(cls, ratings: Ratings) -> "Scale":
        if ratings.are_all_equal:
            return cls(float(ratings.values[0]), 1.0, typical_weight=ratings.typical_weight)
        stars = ratings.stars  # a scale of 1 to 5, as squares of the raw ratings could overflow
        values, weights = ratings.values, ratings.relative_weights
        total = ratings.totals[USER].sum()
        mean = ratings.sums[USER].sum() / total
        squares = sum(
            weighted(np.square(stars.to_units(values[part]) - mean), weights[part]).sum()
            for part in blocks(len(values))
        )
        unit = float(np.sqrt(squares / total) * stars.unit)
        return cls(float(stars.to_ratings(mean)), unit, typical_weight=ratings.typical_weight)

    def to_units(self, ratings: np.ndarray) -> np.ndarray:
        standardized = super().to_units(ratings)
        if self.limit is not None:
            np.clip(standardized, -self.limit, self.limit, out=standardized)
        return standardized

    def matrix(self, ratings: Ratings) -> tuple[Rows, Rows]:
        """The standardized ratings, by user and by item."""
        return ratings.matrix(self.to_units(ratings.values))

    def rows(self, ratings: Ratings, side: int, codes: np.ndarray) -> tuple[Rows, np.ndarray]:
        """A few users' or items' standardized ratings, and the weights of those."""
        starts, columns, entries = ratings.rows_of(side, codes)
        rows = Rows(starts, columns, self.to_units(ratings.values[entries]))
        return rows, self.weights_of(ratings, entries)

    def weights_of(self, ratings: Ratings, entries: np.ndarray) -> np.ndarray:
        """The relative weights of some ratings; empty if all are 1."""
        given = None if ratings.weights is None else ratings.weights[entries]
        return relative_weights(given, self.typical_weight)

    def weights(self, ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
        """The relative weights of the values in `matrix`, by user and by item; empty if all 1."""
        if not len(weights := relative_weights(ratings.weights, self.typical_weight)):
            return EQUAL_WEIGHTS, EQUAL_WEIGHTS
        return weights, ratings.matrix(weights)[ITEM].values

    def totals(self, ratings: Ratings, side: int) -> np.ndarray:
        """Each user's or item's total weight, in ratings of the typical weight at `fit`."""
        # `ratings.totals` count in today's typical weight, which updates may have changed.
        ratio = min(ratings.typical_weight / self.typical_weight, WIDEST_RATIO)
        return ratings.totals[side] * ratio


def moved_rows(rows: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """A copy for a new set of ids, given each one's present code.

    A new id has the code −1, and so starts from the last row, which is for unknown ids.
    """
    moved = aligned_zeros(len(sources) + 1, *rows.shape[1:])
    return rows.take(np.append(sources, -1), axis=0, out=moved, mode="wrap")


def predict_products(
    rows: tuple[np.ndarray, np.ndarray], users: np.ndarray, items: np.ndarray, workers: Workers
) -> np.ndarray:
    """The dot product of each pair's rows. The code −1 of an unknown id selects the last row."""
    cost = _SECONDS_PER_COORDINATE * rows[USER].shape[1]
    pairs = [(users[chunk], items[chunk]) for chunk in workers.split(np.full(len(users), cost))]
    return np.concatenate(workers.map(_products, rows, pairs, "predict"))


def _products(rows: tuple[np.ndarray, np.ndarray], pairs: tuple[np.ndarray, ...]) -> np.ndarray:
    products = np.empty(len(pairs[0]))
    pair_products(*rows, *pairs, products)
    return products
