"""A table of features by id, as it is held in a fitted model."""

from dataclasses import replace

import numpy as np

from skcf._features.columns import FeatureColumn
from skcf._input.ids import Ids, require_vocabulary
from skcf._utils.checks import require
from skcf._utils.records import Record


class Features(Record):
    """The values as they were given. Each model encodes them for itself, at each full fit."""

    ids: np.ndarray  # sorted raw ids, one for each row of the columns
    columns: tuple[FeatureColumn, ...]
    in_x: tuple[str, ...] = ()  # the columns of X that they came from, if they did

    def __post_init__(self) -> None:
        require_vocabulary(self.ids)
        require({len(column) for column in self.columns} == {len(self.ids)}, "features of each id")

    def take(self, rows: np.ndarray) -> "Features":
        """The features of the ids in some rows, which must be distinct and in rising order."""
        if len(rows) == len(self.ids):
            return self
        return replace(self, ids=self.ids[rows], columns=tuple(c.take(rows) for c in self.columns))

    def rows_of(self, ids: np.ndarray, role: str) -> np.ndarray:
        """Where some raw ids are, with −1 for those that are not described."""
        return Ids.each(ids, role).codes_in(self.ids)

    def updated(self, new: "Features", role: str) -> "Features":
        """With the `new` rows in place of any for the same ids."""
        Ids.each(new.ids[:1], role).check_type(self.ids)
        # Of equal ids, `unique` points to the first, which is the new one.
        ids, rows = np.unique(np.concatenate([new.ids, self.ids]), return_index=True)
        pairs = zip(self.columns, new.columns, strict=True)
        columns = tuple(added.followed_by(held).take(rows) for held, added in pairs)
        return replace(self, ids=ids, columns=columns)

    def without_blanking(self, held: "Features", role: str) -> "Features":
        """With the `held` row in place of each row that is all gaps, as a join leaves them."""
        is_blank = np.all([column.is_gap for column in self.columns], axis=0)
        rows = held.rows_of(self.ids[is_blank], role)
        rows = rows[rows >= 0]
        return self.updated(held.take(rows), role) if len(rows) else self

    def __sklearn_clone__(self) -> "Features":
        """Features can be an estimator's parameter. They never change, so clones share them."""
        return self


# The users' features and the items'.
SideFeatures = tuple[Features | None, Features | None]
NO_FEATURES: SideFeatures = None, None


def either(first: SideFeatures, second: SideFeatures) -> SideFeatures:
    """For each side, the first features if there are any, and else the second."""
    return first[0] or second[0], first[1] or second[1]
