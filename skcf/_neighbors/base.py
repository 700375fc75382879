"""What all neighbour models share: estimates from neighbours, pulled towards plain biases.

*Stars* are ratings mapped onto 1 to 5. A *visitor* is a new user, answered for without a refit.
"""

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


class Estimate(NamedTuple):
    """What one predictor says for each query, and the total weight of the neighbours behind it."""

    predictor: str
    stars: np.ndarray
    weight: np.ndarray


class Neighbors(NamedTuple):
    """A query's similar items or users, nearest first. Ratings, shifts and slopes are in stars.

    `gain·rating + shift` is what a neighbour suggests for the query. Slope One adds `slope`.
    The fields after `code` must keep the order of FIELDS in `_kernels/neighborhood.py`.
    """

    code: np.ndarray
    rating: np.ndarray
    weight: np.ndarray
    gain: np.ndarray
    shift: np.ndarray
    slope: np.ndarray


NOBODY = Neighbors(np.zeros(0, int), *np.zeros((5, 0)))


class Visit(NamedTuple):
    """A visitor, and the fitted model whose matrix gets their ratings as one more row."""

    model: Any
    visitor: Visitor


class NeighborModel(Model):
    """Subclasses give the matrix, the estimates from it, and the neighbours that explain them."""

    baseline_weight: float = field(default=0.0, kw_only=True)
    # Only in the short-lived copy that answers for a visitor.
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

    def answer_for(self, visitor: Visitor) -> Answerer:
        """Answers for a visitor, who gets the code after the last user's."""
        extended = replace(self, visit=Visit(self, visitor))
        code = np.int32(len(self.ratings.users))

        def answer(queries: Queries, detail: Detail) -> Answers:
            users = np.full(len(queries.items), code)
            return extended.answer(queries._replace(users=users), ONE_THREAD, detail)

        return answer

    def predict(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        return self.combine(self.estimates(users, items, workers), users, items)

    def combine(
        self, estimates: list[Estimate], users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Pull each estimate towards the baseline, and return their mean as ratings."""
        baseline = self.biases.predict(users, items)
        total = 0
        for estimate in estimates:
            share = self.baseline_share(estimate.weight)
            total += (1 - share) * np.clip(estimate.stars, 1, 5) + share * baseline
        return self.ratings.stars.to_ratings(total / len(estimates))

    def baseline_share(self, total_weight: Any) -> Any:
        """The baseline's share of a prediction, as one more neighbour beside this total weight."""
        if self.baseline_weight == 0:
            return 0.0
        return self.baseline_weight / (total_weight + self.baseline_weight)

    @property
    def term_range(self) -> tuple[float, float]:
        """The stars to which each neighbour's term is clipped."""
        return -np.inf, np.inf

    @property
    def predictor(self) -> str:
        raise NotImplementedError

    def build_matrix(self) -> StarMatrix:
        raise NotImplementedError

    def estimates(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> list[Estimate]:
        """One estimate, or several that the prediction is the mean of."""
        raise NotImplementedError

    def neighbors(self, user: int, item: int) -> tuple[Neighbors, Neighbors]:
        """The similar items and the similar users of a query whose ids are both known."""
        raise NotImplementedError

    def item_weights(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """The codes and weights of all the items with a positive similarity to this one."""
        raise NotImplementedError


def resolve_baseline_weight(given: Any, usual: float, ratings: Ratings) -> float:
    """`baseline_weight` as a number. `usual` is what "auto" means on ordinary star ratings."""
    if not is_auto(given):
        return check_number('baseline_weight, unless "auto",', given)
    if usual == 0:  # This spares a pass over the ratings.
        return 0.0
    # Where a few ratings hold most of the variance, similarities are largely chance.
    # `tail_weight` is the kurtosis relative to ordinary stars. The cap and square are empirical.
    return usual * min(ratings.tail_weight, 4) ** 2
