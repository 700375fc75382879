"""What an id's features say about its factors, before it has any rating.

The prior's slopes cannot say, as they hold only given who rated what. So the factors are regressed
on the features alone.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from skcf._data.ratings import Ratings
from skcf._data.training import Update
from skcf._data.weights import weights_at
from skcf._factorization.factors import USER
from skcf._factorization.spectrum import product
from skcf._features.feature_map import Described, FeatureMap
from skcf._features.table import ROLES, Features
from skcf._input.ids import Ids, look_up
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

_N_TASTES, _SAMPLE = 16, 20_000
_FEATURE_RATINGS = 30  # An id with so many ratings leans on its features and on who rated it alike.
_COUNT_POWER = 0.5  # Often rated ids are better known, and most later ratings are of their like.


class FeatureOffsets(Record):
    """How features move one side's rows from their mean: a level, then the main tastes."""

    map: FeatureMap
    centre: np.ndarray  # the mean row, with its blocks side by side
    basis: np.ndarray  # from an offset to a change in such a row
    held_out: np.ndarray  # for each rated id, from a map that has not seen it

    def __post_init__(self) -> None:
        width = self.map.weights.shape[1]
        require_array("a basis of offsets", self.basis, np.float32, width, None)
        require_array("a mean row", self.centre, np.float64, self.basis.shape[1])
        require_array("offsets", self.held_out, np.float32, None, width)

    @classmethod
    def learn(
        cls, ratings: Ratings, side: int, described: Described, rows: list[np.ndarray]
    ) -> "FeatureOffsets":
        """From both sides' factor rows."""
        codes = described.codes
        importance = ratings.totals[side][codes] ** _COUNT_POWER
        typical, spread = _moments(rows[1 - side], ratings.totals[1 - side])
        centre, scatter = _moments(rows[side][codes], importance)
        # The directions in which these rows change the other side's predictions most.
        strengths, axes = np.linalg.eigh(spread)
        root = axes * np.sqrt(strengths.clip(0))
        tastes = root @ np.linalg.eigh(root.T @ scatter @ root)[1][:, : -_N_TASTES - 1 : -1]
        to_targets = np.column_stack([typical, tastes])
        basis = np.linalg.lstsq(to_targets.T @ scatter @ to_targets, to_targets.T @ scatter, 1e-6)[
            0
        ]
        targets = (rows[side][codes] - centre.astype(np.float32)) @ to_targets.astype(np.float32)
        held_out = np.zeros((ratings.shape[side], targets.shape[1]), np.float32)
        feature_map, held_out[codes] = FeatureMap.learn(described, targets, importance)
        return cls(feature_map, centre, basis.astype(np.float32), held_out)

    def of(self, ids: Ids, rated: np.ndarray, features: Features | None) -> np.ndarray:
        """For each id in the vocabulary; NaN if it is not described.

        A blend asks about rated ids as if they were new, and must not get what it was told.
        """
        offsets = np.full((len(ids.vocabulary), len(self.basis)), np.nan)
        if features is not None:
            codes, rows = look_up(rated, ids.vocabulary), features.rows_of(ids.vocabulary, ids.role)
            is_rated, is_new = (rows >= 0) & (codes >= 0), (rows >= 0) & (codes < 0)
            offsets[is_rated] = self.held_out[codes[is_rated]]
            if is_new.any():
                offsets[is_new] = self.map.predict(features, rows[is_new])
        return offsets

    def steadied(
        self, means: np.ndarray, offsets: np.ndarray | float, counts: np.ndarray
    ) -> np.ndarray:
        """Prior means, moved towards what features say. A new id's first few ratings would
        otherwise make it look like an obscure one."""
        shares = (_FEATURE_RATINGS / (_FEATURE_RATINGS + counts))[:, None, None]
        offsets = np.broadcast_to(offsets, (len(means), len(self.basis)))
        rows = (self.centre + product(offsets, self.basis)).reshape(means.shape)
        return means + shares * (rows * means.shape[1] ** 0.5 - means)

    def sums_over_rated(self, ratings: Ratings, side: int) -> np.ndarray:
        """For each row of the other side, the weighted sum of the offsets of all that it rated."""
        require(len(self.held_out) == ratings.shape[side], "an offset for each rated id")
        shares = weights_at(ratings.relative_weights, np.arange(len(ratings)))
        rated = sparse.csr_array((shares, ratings.item_codes, ratings.starts), ratings.shape)
        return (rated.T if side == USER else rated) @ self.held_out

    def updated(self, update: Update, side: int) -> "FeatureOffsets":
        """With an offset for each id that has just got its first ratings."""
        codes = update.sources(side)
        held_out, new = self.held_out[codes], update.merged.vocabularies[side][codes < 0]
        if len(new):
            ids = Ids(new, np.arange(len(new)), ROLES[side])
            offsets = self.of(ids, update.before.vocabularies[side], update.features[side])
            held_out[codes < 0] = np.nan_to_num(offsets)
        return replace(self, map=update.scrubbed(self.map, side), held_out=held_out)


def _moments(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    step = len(rows) // _SAMPLE + 1
    rows, shares = rows[::step].astype(np.float64), weights[::step] / weights[::step].sum()
    mean = shares @ rows
    rows = (rows - mean) * np.sqrt(shares[:, None])
    return mean, rows.T @ rows
