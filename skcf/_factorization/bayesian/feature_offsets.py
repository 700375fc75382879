"""What an id's features say about its factors, before it has any rating.

The prior's slopes cannot say, as they hold only given who rated what. So the factors are regressed
on the features alone. An *offset* is a short summary of how a row differs from the mean row: its
*level*, which is the change in its mean rating, and then its place along the main directions of
taste.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from skcf._data.ratings import Ratings
from skcf._data.training import Update
from skcf._data.weights import weights_at
from skcf._factorization.spectrum import product
from skcf._features.feature_map import Described, FeatureMap
from skcf._features.table import Features
from skcf._input.ids import Ids, look_up
from skcf._input.names import ROLES, USER
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

_N_DIRECTIONS = 16  # chosen on validation rows
_SAMPLE = 20_000  # rows; ample for a mean and a covariance
_FEATURE_RATINGS = 30  # An id with so many ratings leans on its features and on who rated it alike.
_COUNT_POWER = 0.5  # Often rated ids are better known, and most later ratings are of their like.


class FeatureOffsets(Record):
    """How features move one side's rows from their mean."""

    map: FeatureMap  # from features to an offset
    centre: np.ndarray  # the mean row, with its blocks side by side
    basis: np.ndarray  # from an offset to a change in such a row
    held_out: np.ndarray  # each rated id's offset, from a map that has not seen it

    def __post_init__(self) -> None:
        width = self.map.weights.shape[1]
        require_array("a basis of offsets", self.basis, np.float32, width, None)
        require_array("a mean row", self.centre, np.float64, self.basis.shape[1])
        require_array("offsets", self.held_out, np.float32, None, width)

    @classmethod
    def learn(
        cls, ratings: Ratings, side: int, described: Described, rows: np.ndarray, others: np.ndarray
    ) -> "FeatureOffsets":
        """Learn from the `described` ids, which are those with both ratings and features.

        `rows` and `others` are the two sides' factors, scaled so that a dot product predicts.
        """
        codes = described.codes
        importance = ratings.totals[side][codes] ** _COUNT_POWER
        centre, covariance = _moments(rows[codes], importance)
        other_mean, other_covariance = _moments(others, ratings.totals[1 - side])
        # The directions in which these rows change the other side's predictions most.
        variances, axes = np.linalg.eigh(other_covariance)
        root = axes * np.sqrt(variances.clip(0))
        strongest_first = np.linalg.eigh(root.T @ covariance @ root)[1][:, ::-1]
        # A row's product with the other side's mean row is its level.
        to_offset = np.column_stack([other_mean, root @ strongest_first[:, :_N_DIRECTIONS]])
        # The way back is a regression of rows on their offsets.
        cross = to_offset.T @ covariance
        basis = np.linalg.lstsq(cross @ to_offset, cross, rcond=1e-6)[0]
        targets = (rows[codes] - centre.astype(np.float32)) @ to_offset.astype(np.float32)
        held_out = np.zeros((ratings.shape[side], targets.shape[1]), np.float32)
        feature_map, held_out[codes] = FeatureMap.learn(described, targets, importance)
        return cls(feature_map, centre, basis.astype(np.float32), held_out)

    def of(self, ids: Ids, rated: np.ndarray, features: Features | None) -> np.ndarray:
        """The offset of each id in the vocabulary of `ids`; NaN for one with no features.

        Those in `rated` get their held-out offsets, as a blend asks about them as if they were new.
        """
        offsets = np.full((len(ids.vocabulary), len(self.basis)), np.nan)
        if features is not None:
            codes = look_up(rated, ids.vocabulary)
            rows = features.rows_of(ids.vocabulary, ids.role)
            is_rated, is_new = (rows >= 0) & (codes >= 0), (rows >= 0) & (codes < 0)
            offsets[is_rated] = self.held_out[codes[is_rated]]
            if is_new.any():
                offsets[is_new] = self.map.predict(features, rows[is_new])
        return offsets

    def moved_means(
        self, means: np.ndarray, offsets: np.ndarray | float, counts: np.ndarray
    ) -> np.ndarray:
        """Prior means (rows × blocks × coordinates), moved towards what the offsets say.

        A new id's first few ratings would otherwise make it look like an obscure one.
        """
        shares = (_FEATURE_RATINGS / (_FEATURE_RATINGS + counts))[:, None, None]
        offsets = np.broadcast_to(offsets, (len(means), len(self.basis)))
        rows = (self.centre + product(offsets, self.basis)).reshape(means.shape)
        rows *= means.shape[1] ** 0.5  # The rows were learnt divided by √blocks.
        return means + shares * (rows - means)

    def sums_over_rated(self, ratings: Ratings, side: int) -> np.ndarray:
        """For each row of the other side, the weighted sum of the offsets of all that it rated."""
        require(len(self.held_out) == ratings.shape[side], "an offset for each rated id")
        shares = weights_at(ratings.relative_weights, np.arange(len(ratings)))
        rated = sparse.csr_array((shares, ratings.item_codes, ratings.starts), ratings.shape)
        return (rated.T if side == USER else rated) @ self.held_out

    def updated(self, update: Update, side: int) -> "FeatureOffsets":
        """These offsets for the ids after an update. Those of newly rated ids come from the map."""
        codes = update.sources(side)
        held_out = self.held_out[codes]
        new = update.merged.vocabularies[side][codes < 0]
        if len(new):
            ids = Ids(new, np.arange(len(new)), ROLES[side])
            offsets = self.of(ids, update.before.vocabularies[side], update.features[side])
            held_out[codes < 0] = np.nan_to_num(offsets)
        # After `forget`, the map must not keep feature values that only the erased ids had.
        return replace(self, map=update.scrubbed(self.map, side), held_out=held_out)


def _moments(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean and covariance of a sample of the rows."""
    step = len(rows) // _SAMPLE + 1
    sample = rows[::step].astype(np.float64)
    shares = weights[::step] / weights[::step].sum()
    mean = shares @ sample
    scaled = (sample - mean) * np.sqrt(shares[:, None])
    return mean, scaled.T @ scaled
