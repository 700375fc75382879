"""The units that models work in, so that their constants mean the same on every rating scale."""

from typing import Any

import numpy as np

from skcf._utils.parallel import blocks
from skcf._utils.records import Record


class RatingScale(Record):
    """A linear map between ratings and a model's units, which are `level + (r − anchor) / unit`."""

    anchor: float  # a rating
    unit: float  # in ratings; 0 if all of them are equal
    level: float  # of the anchor, in units

    def to_units(self, ratings: np.ndarray) -> np.ndarray:
        units = np.empty_like(ratings, np.float64)
        for block in blocks(len(ratings)):  # In place, as there may be many millions.
            part = np.subtract(ratings[block], self.anchor, out=units[block])
            part /= self.unit or 1
            part += self.level
        return units

    def to_ratings(self, units: Any) -> Any:
        return self.anchor + (units - self.level) * self.unit

    def per(self, other: "RatingScale") -> float:
        """The size of this scale's unit in the other's units."""
        return self.unit / (other.unit or 1)


def star_scale(low: float, high: float) -> RatingScale:
    """The scale on which this range runs from 1 to 5 "stars"."""
    return RatingScale(low, high / 4 - low / 4, level=1.0)  # `high - low` could overflow.
