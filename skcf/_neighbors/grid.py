"""Stars (ratings mapped onto 1 to 5) as small whole numbers, where they allow it.

Finding neighbours waits mostly on memory. Stars and half stars fit in a byte each, and their sums
are exact in float32.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.rows import Rows
from skcf._neighbors.star_matrix import StarMatrix
from skcf._utils.parallel import blocks

_MOST_LEVELS = 255  # A byte holds these, and 0 for no rating.
_EXACT_IN_FLOAT32 = 2**24
_STAR_SPAN = 5 - 1


class Grid(NamedTuple):
    """The stars are `offset + spacing·value`, and every value is at least 1."""

    by_user: Rows
    by_item: Rows
    offset: float = 0.0
    spacing: float = 1.0

    @classmethod
    def of(cls, matrix: StarMatrix) -> "Grid":
        """Bytes if the ratings are evenly spaced, and otherwise the stars as they are."""
        by_user, by_item = matrix.users.rows, matrix.items.rows
        # Guess the spacing from some 10,000 ratings. All of them are checked below.
        sample = by_user.values[:: len(by_user.values) // 10_000 + 1]
        smallest_gap = np.diff(np.union1d(sample.round(9), [1, 5])).min()
        n_levels = round(_STAR_SPAN / smallest_gap) + 1
        largest_sum = n_levels**2 * int(matrix.items.counts.max())  # Σ value² over an item
        if n_levels > _MOST_LEVELS or largest_sum > _EXACT_IN_FLOAT32:
            return cls(by_user, by_item)

        spacing = _STAR_SPAN / (n_levels - 1)
        offset = 1 - spacing
        user_levels, item_levels = np.empty((2, len(by_user.values)), np.uint8)
        for block in blocks(len(user_levels), cost=64):  # Small ones stay in the processor's cache.
            exact = by_user.values[block] * (1 / spacing) - offset / spacing
            rounded = np.rint(exact)
            if np.abs(exact - rounded).max() > 1e-9:  # A rating lies between two levels.
                return cls(by_user, by_item)
            user_levels[block] = rounded
            item_levels[block] = np.rint(by_item.values[block] * (1 / spacing) - offset / spacing)
        by_user = by_user._replace(values=user_levels)
        by_item = by_item._replace(values=item_levels)
        return cls(by_user, by_item, offset, spacing)

    @property
    def sum_type(self) -> type:
        return np.float32 if self.by_user.values.dtype == np.uint8 else np.float64

    def rescale(self, summaries: np.ndarray) -> np.ndarray:
        """Restate in the grid's units a record for each row of ratings in stars.

        It has the row's `mean`, the `norm` of its centred values, and a `scale` to multiply those.
        """
        rescaled = summaries.copy()
        rescaled["mean"] = (summaries["mean"] - self.offset) / self.spacing
        rescaled["norm"] /= self.spacing
        rescaled["scale"] *= self.spacing
        return rescaled
