"""Answer the pairs that have a new id, for known users and visitors alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skcf._data.queries import Queries
from skcf._data.ratings import Ratings
from skcf._factorization.bayesian.cold_start import ColdStartRegression, KnownRows
from skcf._factorization.bayesian.feature_offsets import FeatureOffsets
from skcf._factorization.factors import Scale
from skcf._factorization.spectrum import product

_SAMPLE = 20_000  # ratings; ample for a mean and a variance


class ColdStartPredictor(NamedTuple):
    """What each row of the other side expects of a new id. The code −1 reads the last row."""

    new_side: int
    offsets: FeatureOffsets | None  # With these, it answers only for ids that have features.
    loadings: np.ndarray | None  # on each part of an offset
    means: np.ndarray  # with no offset
    variances: np.ndarray

    @classmethod
    def of(
        cls, regression: ColdStartRegression, new_side: int, known: KnownRows
    ) -> "ColdStartPredictor":
        return cls(new_side, regression.offsets, known.loadings, *regression.predict(known))

    def with_unknown_row(self, ratings: Ratings) -> "ColdStartPredictor":
        """With a last row for when the other id is new too: the mean, plus any offset's level."""
        loadings, variance = None, 1.0
        if self.offsets is not None and self.loadings is not None:
            loadings = np.vstack([self.loadings, np.eye(1, self.loadings.shape[1])])
            levels, totals = self.offsets.held_out[:, 0], ratings.totals[self.new_side]
            variance = max(1 - np.average(levels**2, weights=totals), self.variances.mean())
        means, variances = np.append(self.means, 0), np.append(self.variances, variance)
        return self._replace(loadings=loadings, means=means, variances=variances)


class BothNewPredictor(NamedTuple):
    """What to expect where both the user and the item are new, and have features."""

    links: np.ndarray  # between the parts of their offsets
    intercept: float
    variance: float

    @classmethod
    def of(
        cls, users: FeatureOffsets, items: FeatureOffsets, ratings: Ratings, scale: Scale
    ) -> "BothNewPredictor":
        entries, plain = ratings.sample(_SAMPLE), cls(product(users.basis, items.basis.T), 0, 0)
        user_offsets = users.held_out[ratings.user_codes(entries)]
        item_offsets = items.held_out[ratings.item_codes[entries]]
        expected = plain.predict(user_offsets, item_offsets)
        errors = scale.to_units(ratings.values[entries]) - expected
        return cls(plain.links, errors.mean(), errors.var())

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        tastes = (product(users, self.links) * items).sum(axis=1)
        return self.intercept + users[:, 0] + items[:, 0] + tastes


def answer_new_pairs(
    queries: Queries,
    predictors: Sequence[ColdStartPredictor],
    both_new: BothNewPredictor | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs that the predictors answer, and their standardized means and variances.

    Where several answer one pair, the last counts.
    """
    codes, ids = (queries.users, queries.items), (queries.user_ids, queries.item_ids)
    (means, variances), described = np.full((2, len(queries.users)), np.nan), []
    for predictor in predictors:
        side, from_features = predictor.new_side, 0.0
        if len(rows := np.flatnonzero(codes[side] < 0)) == 0:
            continue
        if predictor.offsets is not None and predictor.loadings is not None:
            asked, rated = ids[side].select(rows), queries.ratings.vocabularies[side]
            offsets = predictor.offsets.of(asked, rated, queries.features[side])
            has_features = ~np.isnan(offsets[asked.codes, 0])
            rows, offsets = rows[has_features], offsets[asked.codes[has_features]]
            from_features = (predictor.loadings[codes[1 - side][rows]] * offsets).sum(axis=1)
            described.append((rows, offsets))
        others = codes[1 - side][rows]
        means[rows] = predictor.means[others] + from_features
        variances[rows] = predictor.variances[others]
    if both_new is not None and len(described) == 2:
        (user_rows, users), (item_rows, items) = described
        both, left, right = np.intersect1d(user_rows, item_rows, return_indices=True)
        means[both] = both_new.predict(users[left], items[right])
        variances[both] = both_new.variance
    rows = np.flatnonzero(~np.isnan(means))
    return rows, means[rows], variances[rows]
