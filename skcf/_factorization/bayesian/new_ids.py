"""What to expect of a new item, or a new user.

The factors cannot say. The rarest items are not like new ones, which may yet be hits, and people
rate what they expect to like, not the average item. So this is a regression on the known user's
(or item's) other ratings. Leaving one rating out of those holds its item (or user) out whole.
"""

from typing import NamedTuple

import numpy as np

from skcf._data.biases import SHRINKAGE
from skcf._data.ratings import Ratings
from skcf._data.weights import weighted_mean, weights_at
from skcf._factorization.factors import USER, Scale
from skcf._factorization.spectrum import product
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

_MOST_EXAMPLES = 200_000
_PLAIN_BIAS = np.array([0.0, 0, 0, 0, 1, 0])  # Little data keeps the weights near these.
_PRIOR_EXAMPLES = 300
_PRIOR_IDS = 100


def effective_ids(counts: np.ndarray) -> float:
    """One id's errors go together. So many ids of equal size would be as much evidence as these."""
    return float(counts.sum() ** 2 / np.square(counts, dtype=np.float64).sum())


def trust_in(counts: np.ndarray) -> float:
    """How much of what was learnt from holding these ids out is likely to hold for others."""
    return effective_ids(counts) / (effective_ids(counts) + _PRIOR_IDS)


class Explained(NamedTuple):
    """The part of each rating that the other id's features explain: loadings · shift."""

    loadings: np.ndarray  # of each row
    shifts: np.ndarray  # of each id on the other side
    sums: np.ndarray  # of the shifts of what each row rated

    def terms(self, rows: np.ndarray | slice, shifts: np.ndarray) -> np.ndarray:
        """What to take from each of `_totals`. The other side's biases already hold the level."""
        whole = np.einsum("ik,ik->i", self.loadings[rows], shifts, dtype=np.float64)
        return np.array([0 * whole, whole, whole - shifts[:, 0]])


class NewIdRule(Record):
    """For one side's rows, in standardized ratings."""

    weights: np.ndarray
    variance: float  # of the errors, beyond the row's own noise

    def __post_init__(self) -> None:
        require_array("weights for new ids", self.weights, np.float64, len(_PLAIN_BIAS))
        require(self.variance >= 0, "a variance for new ids")

    @classmethod
    def learn(
        cls,
        ratings: Ratings,
        scale: Scale,
        side: int,
        noise: np.ndarray,
        explained: Explained | None = None,
    ) -> "NewIdRule":
        entries = ratings.sample(_MOST_EXAMPLES)
        users, items = ratings.user_codes(entries), ratings.item_codes[entries]
        rows, others = (users, items) if side == USER else (items, users)
        targets = (ratings.values[entries] - scale.centre) / scale.unit
        unbiased = targets - _biases(ratings, scale, 1 - side)[others]
        own_terms = np.array([np.ones(len(rows)), targets, unbiased])
        if explained is not None:
            own_terms -= explained.terms(rows, explained.shifts[others])
            targets = own_terms[1]
        shares = weights_at(ratings.relative_weights, entries)
        table = _regressors(_totals(ratings, scale, side, explained)[:, rows] - shares * own_terms)
        gram = product(table.T * shares, table) + _PRIOR_EXAMPLES * np.eye(table.shape[1])
        moments = product(table.T * shares, targets[:, None])[:, 0] + _PRIOR_EXAMPLES * _PLAIN_BIAS
        change = np.linalg.solve(gram, moments) - _PLAIN_BIAS
        weights = _PLAIN_BIAS + trust_in(ratings.counts[1 - side]) * change
        squares = np.square(targets - (table * weights).sum(axis=1))
        return cls(weights, max(weighted_mean(squares - noise[rows], shares), 0.0))

    def predict(
        self, ratings: Ratings, scale: Scale, side: int, explained: Explained | None = None
    ) -> np.ndarray:
        """For each row, and then for an unknown one, where only the mean rating is left."""
        table = _regressors(_totals(ratings, scale, side, explained))
        return np.append((table * self.weights).sum(axis=1), 0)


def _biases(ratings: Ratings, scale: Scale, side: int) -> np.ndarray:
    return (ratings.biases.users, ratings.biases.items)[side] * (ratings.stars.size / scale.unit)


def _totals(ratings: Ratings, scale: Scale, side: int, explained: Explained | None) -> np.ndarray:
    """Each row's count, its sum of ratings, and that sum less the other side's biases."""
    counts, sums = ratings.totals[side], ratings.sums[side]
    centred = (sums - counts * ratings.stars.of(np.array([scale.centre]))) * ratings.stars.size
    unbiased = _biases(ratings, scale, side) * (counts + SHRINKAGE)
    totals = np.array([counts, centred / scale.unit, unbiased])
    return totals if explained is None else totals - explained.terms(slice(None), explained.sums)


def _regressors(totals: np.ndarray) -> np.ndarray:
    counts, *sums = totals
    means = [total / (counts + shrinkage) for total in sums for shrinkage in (3, 20)]
    return np.column_stack([np.ones(len(counts)), np.log1p(counts), *means])
