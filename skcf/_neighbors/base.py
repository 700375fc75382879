"""What all neighbour models share: estimates from neighbours, pulled towards plain biases."""

from dataclasses import field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skcf._base.model import Model
from skcf._data.biases import Biases
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._data.visitor import Answerer, Visitor
from skcf._neighbors.star_matrix import StarMatrix
from skcf._utils.checks import check_number, is_auto
from skcf._utils.parallel import ONE_THREAD, Workers
from skcf._utils.records import NEVER_SAVED

# By predictor: its stars, and the total weight of its neighbours.
Estimates = dict[str, tuple[np.ndarray, np.ndarray]]


class Neighbors(NamedTuple):
    """gain·rating + shift is a neighbour's rating in the query's terms. All is in stars."""

    code: np.ndarray
    rank: np.ndarray
    rating: np.ndarray
    weight: np.ndarray
    gain: np.ndarray
    shift: np.ndarray
    slope: np.ndarray


class Visit(NamedTuple):
    """A visitor, and the model whose summaries are extended by their row."""

    model: Any
    visitor: Visitor


class NeighborModel(Model):
    baseline_weight: float = field(default=0.0, kw_only=True)
    # Only in the short-lived twin that answers for a visitor.
    visit: Visit | None = field(default=None, kw_only=True, metadata=NEVER_SAVED)

    def __post_init__(self) -> None:
        check_number("baseline_weight", self.baseline_weight)

    @cached_property
    def biases(self) -> Biases:
        biases = self.ratings.biases
        if self.visit is None:
            return biases
        return biases._replace(users=np.append(biases.users, self.visit.visitor.bias()))

    @cached_property
    def matrix(self) -> StarMatrix:
        if self.visit is None:
            return self.build_matrix()
        model, visitor = self.visit
        return model.matrix.with_visitor(visitor.row(visitor.stars))

    def build_matrix(self) -> StarMatrix:
        raise NotImplementedError

    def answer_for(self, visitor: Visitor) -> Answerer:
        """Answers for a visitor, who gets the code after the last user's."""
        twin = replace(self, visit=Visit(self, visitor))
        code = np.int32(len(self.ratings.users))

        def answer(queries: Queries, detail: Detail) -> Answers:
            users = np.full(len(queries.items), code)
            return twin.answer(queries._replace(users=users), ONE_THREAD, detail)

        return answer

    def predict(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        return self.combine(self.estimates(users, items, workers), users, items)

    def combine(self, estimates: Estimates, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(W·p + k·b) / (W + k), for each prediction p and total weight W; then their mean."""
        baseline, total = self.biases.predict(users, items), 0
        for stars, weights in estimates.values():
            share = self.baseline_share(weights)
            total += (1 - share) * np.clip(stars, 1, 5) + share * baseline
        return self.ratings.stars.to_ratings(total / len(estimates))

    def baseline_share(self, weights: Any) -> Any:
        return self.baseline_weight and self.baseline_weight / (weights + self.baseline_weight)

    @property
    def predictor(self) -> str:
        raise NotImplementedError

    @property
    def term_range(self) -> tuple[float, float]:
        """In stars."""
        return -np.inf, np.inf

    def estimates(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> Estimates:
        raise NotImplementedError

    def neighbors(self, user: int, item: int) -> tuple[Neighbors, Neighbors]:
        """A query's similar items and users, nearest first."""
        raise NotImplementedError

    def item_weights(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """The codes and weights of all the items that agree with this one."""
        raise NotImplementedError


def resolve_baseline_weight(given: Any, usual: float, ratings: Ratings) -> float:
    """The parameter as a number. `usual` is what "auto" means on ordinary star ratings."""
    if not is_auto(given):
        return check_number('baseline_weight, unless "auto",', given)
    # Where a few ratings hold most of the variance, similarities are largely chance.
    return usual and usual * min(ratings.tail_weight, 4) ** 2
