"""What to expect of a new item, or a new user, which has no ratings.

The factors cannot say. The rarest items are not like new ones, which may yet be hits, and people
rate what they expect to like, not the average item. So this is a regression on the known user's
(or item's) other ratings. Leaving one rating out of those holds its item (or user) out whole.

Side features give an id an *offset* from the mean factor row: first its *level*, the change in its
mean rating, and then directions of taste. The regression is then on what offsets leave unexplained.

Everything here is in standardized ratings; `stars.per(scale)` converts from the biases' 1-5 scale.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skcf._data.biases import SHRINKAGE
from skcf._data.queries import Queries
from skcf._data.ratings import Ratings
from skcf._data.training import Update
from skcf._data.visitor import Visitor
from skcf._data.weights import weighted_mean, weights_at
from skcf._factorization.bayesian.feature_offsets import FeatureOffsets
from skcf._factorization.factors import Scale
from skcf._factorization.spectrum import product
from skcf._input.names import USER
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

_MOST_EXAMPLES = 200_000  # ample for six weights
_PLAIN_BIAS = np.array([0.0, 0, 0, 0, 1, 0])  # weights of `_regressors` that give the row's bias
_PRIOR_EXAMPLES = 300  # Fewer ratings than this keep the weights near those.
_PRIOR_IDS = 100  # And so do fewer ids than this.
_SHRINKAGES = SHRINKAGE, 20  # Between two means, the regression finds its own shrinkage.


def effective_ids(counts: np.ndarray) -> float:
    """Kish's effective sample size of ids with these counts, as one id's errors go together."""
    return float(counts.sum() ** 2 / np.square(counts, dtype=np.float64).sum())


class KnownRows(NamedTuple):
    """The known users, as the regression for new items reads them; or the items, for new users."""

    totals: np.ndarray  # 3 × rows: counts, sums of ratings, and those less the other side's biases
    noise: np.ndarray  # their variances
    loadings: np.ndarray | None = None  # rows × parts of a new id's offset: what each adds

    @classmethod
    def of_side(cls, ratings: Ratings, scale: Scale, side: int, noise: np.ndarray) -> "KnownRows":
        counts, sums = ratings.totals[side], ratings.sums[side]
        centre = ratings.stars.to_units(np.array([scale.anchor]))
        centred = (sums - counts * centre) * ratings.stars.per(scale)
        # A bias is that sum over the shrunk count.
        unbiased = _biases(ratings, scale, side) * (counts + SHRINKAGE)
        return cls(np.array([counts, centred, unbiased]), noise)

    @classmethod
    def of_visitor(cls, visitor: Visitor, scale: Scale, noise: float) -> "KnownRows":
        """One row, for a user who brings ratings but is not stored in the model."""
        ratings = visitor.ratings
        centred = (visitor.values - scale.anchor).sum() / scale.unit
        unbiased = visitor.residuals(ratings.biases).sum() * ratings.stars.per(scale)
        return cls(np.array([[len(visitor.items)], [centred], [unbiased]]), np.array([noise]))

    def with_features(
        self, offsets: FeatureOffsets, factors: np.ndarray, offset_sums: np.ndarray
    ) -> "KnownRows":
        """These rows less what features explain, given the sum of the offsets that each rated."""
        loadings = product(factors, offsets.basis.T)
        return KnownRows(self.totals - _explained(loadings, offset_sums), self.noise, loadings)


class ColdStartPredictor(NamedTuple):
    """What each row of the other side expects of a new id. The code −1 reads the last row."""

    new_side: int
    offsets: FeatureOffsets | None  # With these, it answers only for ids that have features.
    loadings: np.ndarray | None  # rows × parts of an offset: what each adds
    means: np.ndarray  # for a new id whose offset is 0
    variances: np.ndarray

    def with_unknown_row(self, ratings: Ratings) -> "ColdStartPredictor":
        """With a last row for when the other id is new too: the mean, plus any offset's level."""
        loadings = None
        variance = 1.0  # that of all standardized ratings
        if self.offsets is not None and self.loadings is not None:
            level_only = np.eye(1, self.loadings.shape[1])
            loadings = np.vstack([self.loadings, level_only])
            levels = self.offsets.held_out[:, 0]
            explained = np.average(levels**2, weights=ratings.totals[self.new_side])
            variance = max(1 - explained, self.variances.mean())
        means, variances = np.append(self.means, 0), np.append(self.variances, variance)
        return self._replace(loadings=loadings, means=means, variances=variances)


class ColdStartRegression(Record):
    """A linear regression from a known row's totals to its rating with a new id.

    With `offsets`, it is only for new ids that have features.
    """

    weights: np.ndarray  # of the `_regressors`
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
        """Learn to predict each of a sample of ratings from the known row's other ratings."""
        entries = ratings.sample(_MOST_EXAMPLES)
        users, items = ratings.user_codes(entries), ratings.item_codes[entries]
        as_new, rows = (users, items) if new_side == USER else (items, users)
        targets = (ratings.values[entries] - scale.anchor) / scale.unit
        unbiased = targets - _biases(ratings, scale, new_side)[as_new]
        own_terms = np.array([np.ones(len(rows)), targets, unbiased])  # its part of the totals
        if offsets is not None and known.loadings is not None:
            own_terms -= _explained(known.loadings[rows], offsets.held_out[as_new])
            targets = own_terms[1]  # the ratings, less what features explain
        shares = weights_at(ratings.relative_weights, entries)
        table = _regressors(known.totals[:, rows] - shares * own_terms)

        # Ridge regression, towards the plain bias.
        gram = product(table.T * shares, table) + _PRIOR_EXAMPLES * np.eye(table.shape[1])
        moments = product(table.T * shares, targets[:, None])[:, 0] + _PRIOR_EXAMPLES * _PLAIN_BIAS
        change = np.linalg.solve(gram, moments) - _PLAIN_BIAS
        # What a few held-out ids have taught may not hold for others.
        n_ids = effective_ids(ratings.counts[new_side])
        weights = _PLAIN_BIAS + n_ids / (n_ids + _PRIOR_IDS) * change
        squares = np.square(targets - (table * weights).sum(axis=1))
        variance = max(weighted_mean(squares - known.noise[rows], shares), 0.0)
        return cls(weights, variance, offsets)

    def predictor(self, new_side: int, known: KnownRows) -> ColdStartPredictor:
        """The regression, worked out for each of the known rows."""
        means = (_regressors(known.totals) * self.weights).sum(axis=1)
        variances = known.noise + self.variance
        return ColdStartPredictor(new_side, self.offsets, known.loadings, means, variances)

    def updated(self, update: Update, new_side: int) -> "ColdStartRegression":
        if self.offsets is None:
            return self
        return replace(self, offsets=self.offsets.updated(update, new_side))


class BothNewPredictor(NamedTuple):
    """What to expect where both the user and the item are new, and have features."""

    interactions: np.ndarray  # parts of a user's offset × parts of an item's
    intercept: float
    variance: float

    @classmethod
    def of(
        cls, users: FeatureOffsets, items: FeatureOffsets, ratings: Ratings, scale: Scale
    ) -> "BothNewPredictor":
        """The interactions follow from the factors, and the rest from a sample of the ratings."""
        uncentred = cls(product(users.basis, items.basis.T), intercept=0, variance=0)
        entries = ratings.sample(20_000)  # ample for a mean and a variance
        user_offsets = users.held_out[ratings.user_codes(entries)]
        item_offsets = items.held_out[ratings.item_codes[entries]]
        expected = uncentred.predict(user_offsets, item_offsets)
        errors = scale.to_units(ratings.values[entries]) - expected
        return uncentred._replace(intercept=errors.mean(), variance=errors.var())

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The rating for each pair of offsets. Their first parts are the levels."""
        tastes = (product(users, self.interactions) * items).sum(axis=1)
        return self.intercept + users[:, 0] + items[:, 0] + tastes


def answer_new_pairs(
    queries: Queries,
    predictors: Sequence[ColdStartPredictor],
    both_new: BothNewPredictor | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where in `queries` the predictors answer, and their standardized means and variances.

    Where several answer one pair, the last counts.
    """
    codes, ids = (queries.users, queries.items), (queries.user_ids, queries.item_ids)
    means, variances = np.full((2, len(queries.users)), np.nan)
    described = []  # for users and then items: the pairs whose new id has features, and its offset
    for predictor in predictors:
        side = predictor.new_side
        rows = np.flatnonzero(codes[side] < 0)
        if len(rows) == 0:
            continue
        from_features = 0.0
        if predictor.offsets is not None and predictor.loadings is not None:
            asked = ids[side].select(rows)
            rated = queries.ratings.vocabularies[side]
            offsets = predictor.offsets.of(asked, rated, queries.features[side])
            has_features = ~np.isnan(offsets[asked.codes, 0])
            rows, offsets = rows[has_features], offsets[asked.codes[has_features]]
            from_features = (predictor.loadings[codes[1 - side][rows]] * offsets).sum(axis=1)
            described.append((rows, offsets))
        others = codes[1 - side][rows]
        means[rows] = predictor.means[others] + from_features
        variances[rows] = predictor.variances[others]
    if both_new is not None and len(described) == 2:
        (user_rows, user_offsets), (item_rows, item_offsets) = described
        both, in_users, in_items = np.intersect1d(user_rows, item_rows, return_indices=True)
        means[both] = both_new.predict(user_offsets[in_users], item_offsets[in_items])
        variances[both] = both_new.variance
    rows = np.flatnonzero(~np.isnan(means))
    return rows, means[rows], variances[rows]


def _biases(ratings: Ratings, scale: Scale, side: int) -> np.ndarray:
    """One side's plain biases, in standardized ratings."""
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
