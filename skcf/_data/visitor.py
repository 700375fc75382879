"""A *visitor* is a user who is not in the model, and whom it answers for without changing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skcf._data.biases import DEVIATION_SHRINKAGE, SHRINKAGE, Biases
from skcf._data.queries import Answers, Detail, Queries, unused_id
from skcf._data.ratings import Ratings
from skcf._input.ids import Ids, look_up
from skcf._kernels.rows import Rows

# A model's answers for one visitor. In the queries, the visitor is an unknown user.
Answerer = Callable[[Queries, Detail], Answers]


class Visitor(NamedTuple):
    """A visitor's ratings of known items. Items and peers are codes in the model's `ratings`."""

    ratings: Ratings
    items: np.ndarray  # uint32, rising
    values: np.ndarray
    peers: np.ndarray  # the known users who have most items in common with them, nearest first

    def in_codes_of(self, ratings: Ratings) -> "Visitor":
        """Their ratings of the items in another matrix, in its codes and on its range."""
        if ratings is self.ratings:
            return self
        items = look_up(ratings.items, self.ratings.items[self.items])
        peers = look_up(ratings.users, self.ratings.users[self.peers])
        is_known = items >= 0
        values = ratings.clip(self.values[is_known])
        return Visitor(ratings, items[is_known].view(np.uint32), values, peers[peers >= 0])

    def queries(self) -> Queries:
        """The pairs that they have rated, as those of an unknown user."""
        items = Ids(self.ratings.items, self.items.view(np.int32), "item")
        users = Ids(unused_id(self.ratings.users), np.zeros_like(items.codes), "user")
        return Queries(self.ratings, np.full_like(items.codes, -1), items.codes, users, items)

    def row(self, values: np.ndarray) -> Rows:
        """A matrix of one row, with these values in place of their ratings."""
        return Rows(np.array([0, len(self.items)]), self.items, values)

    @property
    def stars(self) -> np.ndarray:
        """Their ratings, mapped from the rating range onto 1 to 5."""
        return self.ratings.stars.to_units(self.values)

    def residuals(self, biases: Biases) -> np.ndarray:
        """Their ratings in stars, less the mean and the items' biases."""
        return self.stars - biases.mean - biases.items[self.items]

    def bias(self, biases: Biases | None = None, shrinkage: float = SHRINKAGE) -> float:
        """Their shrunk mean residual in stars, by default as the default `BaselineCF` has it."""
        residuals = self.residuals(biases or self.ratings.biases)
        return float(residuals.sum() / (len(residuals) + shrinkage))

    def deviation(self) -> float:
        """The shrunk deviation of their residuals, as `Ratings.user_deviations` has for users."""
        squares = np.square(self.residuals(self.ratings.biases) - self.bias()).sum()
        prior = DEVIATION_SHRINKAGE * self.ratings.user_deviations[-1] ** 2  # an unknown user's
        return float(np.sqrt((squares + prior) / (len(self.items) + DEVIATION_SHRINKAGE)))
