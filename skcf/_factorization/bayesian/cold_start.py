"""What to expect of a new item, or a new user: the one rule for ids that have no ratings.

The factors cannot say. The rarest items are not like new ones, which may yet be hits, and people
rate what they expect to like, not the average item. So this is a regression on the known user's
(or item's) other ratings. Leaving one rating out of those holds its item (or user) out whole.
If the new id has features, the regression is on what its `FeatureOffsets` leave unexplained.

Everything here is in standardized ratings.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skcf._data.biases import SHRINKAGE
from skcf._data.ratings import Ratings
from skcf._data.training import Update
from skcf._data.visitor import Visitor
from skcf._data.weights import weighted_mean, weights_at
from skcf._factorization.bayesian.feature_offsets import FeatureOffsets
from skcf._factorization.factors import USER, Scale
from skcf._factorization.spectrum import product
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

_MOST_EXAMPLES = 200_000  # ample for six weights
_PLAIN_BIAS = np.array([0.0, 0, 0, 0, 1, 0])  # the weights that give the row's own bias
_PRIOR_EXAMPLES = 300  # Fewer ratings than this keep the weights near those.
_PRIOR_IDS = 100  # And so do fewer ids than this.
_SHRINKAGES = SHRINKAGE, 20  # Between two means, the regression finds its own shrinkage.


def effective_ids(counts: np.ndarray) -> float:
    """One id's errors go together. So many ids of equal size would be as much evidence as these."""
    return float(counts.sum() ** 2 / np.square(counts, dtype=np.float64).sum())


class KnownRows(NamedTuple):
    """The users who may meet a new item, or the items that may meet a new user."""

    totals: np.ndarray  # their counts, sums of ratings, and those sums less the others' biases
    noise: np.ndarray  # their variances
    loadings: np.ndarray | None = None  # of each on each part of a new id's offset

    @classmethod
    def of_side(cls, ratings: Ratings, scale: Scale, side: int, noise: np.ndarray) -> "KnownRows":
        counts, sums = ratings.totals[side], ratings.sums[side]
        centre = ratings.stars.to_units(np.array([scale.anchor]))
        centred = (sums - counts * centre) * ratings.stars.per(scale)
        unbiased = _biases(ratings, scale, side) * (counts + SHRINKAGE)
        return cls(np.array([counts, centred, unbiased]), noise)

    @classmethod
    def of_visitor(cls, visitor: Visitor, scale: Scale, noise: float) -> "KnownRows":
        ratings = visitor.ratings
        centred = (visitor.values - scale.anchor).sum() / scale.unit
        unbiased = visitor.residuals(ratings.biases).sum() * ratings.stars.per(scale)
        return cls(np.array([[len(visitor.items)], [centred], [unbiased]]), np.array([noise]))

    def with_features(
        self, offsets: FeatureOffsets, factors: np.ndarray, offset_sums: np.ndarray
    ) -> "KnownRows":
        """Less what features explain, from the rows' factors and the offsets of all they rated."""
        loadings = product(factors, offsets.basis.T)
        return KnownRows(self.totals - _explained(loadings, offset_sums), self.noise, loadings)


class ColdStartRegression(Record):
    """For one side's new ids: those that have features if it has `offsets`, and otherwise any."""

    weights: np.ndarray
    variance: float  # of the errors, beyond the known row's own noise
    offsets: FeatureOffsets | None = None

    def __post_init__(self) -> None:
        require_array("weights for new ids", self.weights, np.float64, len(_PLAIN_BIAS))
        require(self.variance >= 0, "a variance for new ids")

    @classmethod
    def learn(
        cls,
        ratings: Ratings,
        scale: Scale,
        new_side: int,
        known: KnownRows,
        offsets: FeatureOffsets | None = None,
    ) -> "ColdStartRegression":
        entries = ratings.sample(_MOST_EXAMPLES)
        users, items = ratings.user_codes(entries), ratings.item_codes[entries]
        as_new, rows = (users, items) if new_side == USER else (items, users)
        targets = (ratings.values[entries] - scale.anchor) / scale.unit
        unbiased = targets - _biases(ratings, scale, new_side)[as_new]
        own_terms = np.array([np.ones(len(rows)), targets, unbiased])
        if offsets is not None and known.loadings is not None:
            own_terms -= _explained(known.loadings[rows], offsets.held_out[as_new])
            targets = own_terms[1]
        shares = weights_at(ratings.relative_weights, entries)
        table = _regressors(known.totals[:, rows] - shares * own_terms)

        gram = product(table.T * shares, table) + _PRIOR_EXAMPLES * np.eye(table.shape[1])
        moments = product(table.T * shares, targets[:, None])[:, 0] + _PRIOR_EXAMPLES * _PLAIN_BIAS
        change = np.linalg.solve(gram, moments) - _PLAIN_BIAS
        # What a few held-out ids have taught may not hold for others.
        n_ids = effective_ids(ratings.counts[new_side])
        weights = _PLAIN_BIAS + n_ids / (n_ids + _PRIOR_IDS) * change
        squares = np.square(targets - (table * weights).sum(axis=1))
        return cls(weights, max(weighted_mean(squares - known.noise[rows], shares), 0.0), offsets)

    def predict(self, known: KnownRows) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance that each known row expects of a new id whose offset is 0."""
        means = (_regressors(known.totals) * self.weights).sum(axis=1)
        return means, known.noise + self.variance

    def updated(self, update: Update, new_side: int) -> "ColdStartRegression":
        if self.offsets is None:
            return self
        return replace(self, offsets=self.offsets.updated(update, new_side))


def _biases(ratings: Ratings, scale: Scale, side: int) -> np.ndarray:
    return (ratings.biases.users, ratings.biases.items)[side] * ratings.stars.per(scale)


def _explained(loadings: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """What features take from each of the three totals. Biases already hold an offset's level."""
    whole = np.einsum("ik,ik->i", loadings, offsets, dtype=np.float64)
    return np.array([np.zeros_like(whole), whole, whole - offsets[:, 0]])


def _regressors(totals: np.ndarray) -> np.ndarray:
    """A constant, the log count, and both sums as means that are shrunk a little and a lot."""
    counts, *sums = totals
    means = [total / (counts + shrinkage) for total in sums for shrinkage in _SHRINKAGES]
    return np.column_stack([np.ones(len(counts)), np.log1p(counts), *means])
