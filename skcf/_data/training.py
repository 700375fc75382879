"""What a model learns from, at `fit`, `partial_fit` and `forget`."""

from typing import Any, NamedTuple

import numpy as np

from skcf._data.ratings import Ratings
from skcf._data.weights import weights_at
from skcf._features.feature_map import FeatureMap
from skcf._features.table import NO_FEATURES, SideFeatures
from skcf._input.ids import Ids, look_up
from skcf._input.layout import Layout
from skcf._input.names import USER

# The factors of a user or item with this many ratings hardly move if no more than this share of
# their weight changes, so they take a short step and are not solved again. On MovieLens 1M, that
# makes adding a user to a factorization 1.6 to 2.6 times as fast.
_LONG_ROW = 200
_SLIGHT_SHARE = 0.02


class GivenRows(NamedTuple):
    """The caller's rows in their own order, repeats included."""

    users: Ids
    items: Ids
    values: np.ndarray
    times: Any  # the column, untouched; or None
    seconds: np.ndarray | None = None  # the same times, as they were read
    weights: np.ndarray | None = None
    are_rated: bool = True  # if not, the values are ones

    def select(self, rows: np.ndarray) -> "GivenRows":
        columns = {name: getattr(self, name) for name in ("values", "times", "seconds", "weights")}
        kept = {name: column[rows] for name, column in columns.items() if column is not None}
        return self._replace(users=self.users.select(rows), items=self.items.select(rows), **kept)


class TrainingSet(NamedTuple):
    """All that a full fit learns from."""

    ratings: Ratings
    layout: Layout
    rows: GivenRows | None = None  # dropped by those that need only the matrix
    is_refit: bool = False  # a full fit that `partial_fit` or `forget` makes
    features: SideFeatures = NO_FEATURES


ErasedIds = tuple[np.ndarray, np.ndarray]  # sorted raw ids of users and of items


class Removal(NamedTuple):
    """What `forget` takes out."""

    pairs: tuple[Ids, Ids]  # whose ratings go
    erased: ErasedIds  # whose features go too


class Update(NamedTuple):
    """A change to the ratings: either `new` ones, or a `removal`. A `side` is `USER` or `ITEM`."""

    before: Ratings
    merged: Ratings  # after the change
    layout: Layout
    n_changed: int  # the ratings added plus those removed
    new: Ratings | None = None  # the pairs that were given, as they stand in `merged`
    rows: GivenRows | None = None
    features: SideFeatures = NO_FEATURES  # of old and new ids
    removal: Removal | None = None
    is_stale: bool = False  # whether so much has changed since the last full fit that one is due

    @property
    def training_set(self) -> TrainingSet:
        """For a full fit on the ratings as they are after this update."""
        return TrainingSet(self.merged, self.layout, is_refit=True, features=self.features)

    @property
    def pairs(self) -> tuple[Ids, Ids]:
        """The users and items of the ratings that are added, changed or removed."""
        if self.new is not None:
            return self.new.user_ids(), self.new.item_ids()
        assert self.removal is not None
        return self.removal.pairs

    def scrubbed(self, feature_map: FeatureMap, side: int) -> FeatureMap:
        """A fitted map of one side's features, without the values that only erased ids had."""
        if self.removal is None or len(self.removal.erased[side]) == 0:
            return feature_map
        return feature_map.limited_to(self.features[side])

    def sources(self, side: int) -> np.ndarray:
        """For each user or item in `merged`, its code before, or −1."""
        return look_up(self.before.vocabularies[side], self.merged.vocabularies[side])

    def touched(self, side: int) -> np.ndarray:
        """The codes in `merged` of the users or items in `pairs`, if it still has them."""
        codes = self.pairs[side].codes_in(self.merged.vocabularies[side])
        return np.unique(codes[codes >= 0])

    def is_slight(self, side: int, codes: np.ndarray) -> np.ndarray:
        """Which of these users or items in `merged` change too little to be solved again.

        Both before and after, the row must be long, and `pairs` a slight share of its weight.
        """
        ids = self.merged.vocabularies[side][codes]
        is_slight = np.ones(len(codes), bool)
        for ratings in self.before, self.merged:
            entries = ratings.entries_of(*self.pairs)
            owners = ratings.user_codes(entries) if side == USER else ratings.item_codes[entries]
            weights = weights_at(ratings.relative_weights, entries)
            changed = np.bincount(owners, weights, minlength=ratings.shape[side])
            rows = look_up(ratings.vocabularies[side], ids)
            is_slight &= (rows >= 0) & (ratings.counts[side][rows] >= _LONG_ROW)
            is_slight &= changed[rows] / ratings.totals[side][rows] <= _SLIGHT_SHARE
        return is_slight
