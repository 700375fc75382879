"""Ratings as small whole numbers, where they allow it.

Finding neighbours waits mostly on memory. Stars and half stars fit in a byte each, and their sums
are exact in float32.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.rows import Rows
from skcf._neighbors.star_matrix import StarMatrix
from skcf._utils.parallel import blocks

_MOST_LEVELS = 255
_EXACT_IN_FLOAT32 = 2**24
_SAMPLE = 10_000


class Grid(NamedTuple):
    """The stars are `offset + spacing·value`, and every value is at least 1."""

    by_user: Rows
    by_item: Rows
    offset: float = 0.0
    spacing: float = 1.0

    @classmethod
    def of(cls, matrix: StarMatrix) -> "Grid":
        sides = matrix.users.rows, matrix.items.rows
        stars = sides[0].values
        gaps = np.diff(np.union1d(stars[:: len(stars) // _SAMPLE + 1].round(9), [1, 5]))
        n_gaps = round(4 / max(gaps.min(), 4 / _MOST_LEVELS))
        largest_sum = (n_gaps + 1) ** 2 * matrix.items.counts.max()
        if n_gaps >= _MOST_LEVELS or largest_sum > _EXACT_IN_FLOAT32:
            return cls(*sides)
        spacing, levels = 4 / n_gaps, np.empty((2, len(stars)), np.uint8)
        for block in blocks(len(stars), cost=64):
            for side, rows in enumerate(sides):
                exact = rows.values[block] * (1 / spacing) + (1 - 1 / spacing)
                levels[side, block] = rounded = np.rint(exact)
                if side == 0 and np.abs(exact - rounded).max() > 1e-9:
                    return cls(*sides)
        by_user, by_item = (rows._replace(values=levels[n]) for n, rows in enumerate(sides))
        return cls(by_user, by_item, 1 - spacing, spacing)

    @property
    def sum_type(self) -> type:
        return np.float32 if self.by_user.values.dtype == np.uint8 else np.float64

    def rescale(self, summaries: np.ndarray) -> np.ndarray:
        """Summaries of stars, as those of the grid's values."""
        rescaled = summaries.copy()
        rescaled["mean"] = (summaries["mean"] - self.offset) / self.spacing
        rescaled["norm"] /= self.spacing
        rescaled["scale"] *= self.spacing
        return rescaled
