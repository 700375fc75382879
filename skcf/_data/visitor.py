"""Someone who is not in the model, and whom it answers for without changing."""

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
    """Their ratings of known items, as codes in `ratings`."""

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
        values = ratings.clip(self.values[items >= 0])
        return Visitor(ratings, items[items >= 0].view(np.uint32), values, peers[peers >= 0])

    def queries(self) -> Queries:
        """The pairs that they have rated."""
        items = Ids(self.ratings.items, self.items.view(np.int32), "item")
        users = Ids(unused_id(self.ratings.users), np.zeros_like(items.codes), "user")
        return Queries(self.ratings, users.codes - 1, items.codes, users, items)

    def row(self, values: np.ndarray) -> Rows:
        """Values that stand beside their ratings."""
        return Rows(np.array([0, len(self.items)]), self.items, values)

    @property
    def stars(self) -> np.ndarray:
        return self.ratings.stars.to_units(self.values)

    def residuals(self, biases: Biases) -> np.ndarray:
        """In stars, without a bias of their own."""
        return self.stars - biases.mean - biases.items[self.items]

    def bias(self, biases: Biases | None = None, shrinkage: float = SHRINKAGE) -> float:
        """In stars. By default, that of the default `BaselineCF`."""
        residuals = self.residuals(biases or self.ratings.biases)
        return float(residuals.sum() / (len(residuals) + shrinkage))

    def deviation(self) -> float:
        """Their entry in `Ratings.user_deviations`."""
        squares = np.square(self.residuals(self.ratings.biases) - self.bias()).sum()
        prior = DEVIATION_SHRINKAGE * self.ratings.user_deviations[-1] ** 2
        return float(np.sqrt((squares + prior) / (len(self.items) + DEVIATION_SHRINKAGE)))
