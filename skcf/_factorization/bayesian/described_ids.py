"""What to expect of a new item, or a new user, whose features are known.

The prior's slopes cannot say, as they hold only given who rated what. So the factors are regressed
on the features alone, and `NewIdRule` is learnt on what that leaves of the ratings.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skcf._data.queries import Queries
from skcf._data.ratings import Ratings
from skcf._data.training import Update
from skcf._data.weights import weights_at
from skcf._factorization.bayesian.new_ids import Explained, NewIdRule
from skcf._factorization.factors import USER, Scale, vocabulary
from skcf._factorization.spectrum import product
from skcf._features.feature_map import Described, FeatureMap
from skcf._features.table import ROLES, Features
from skcf._input.ids import Ids, look_up
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

_N_TASTES, _SAMPLE = 16, 20_000
_FEATURE_RATINGS = 30  # An id with so many ratings leans on its features and on who rated it alike.
_COUNT_POWER = 0.5  # Often rated ids are better known, and most later ratings are of their like.


class Shifts(Record):
    """How features move one side's rows from their mean: a level, then the main tastes."""

    map: FeatureMap
    centre: np.ndarray  # the mean row, with its blocks side by side
    basis: np.ndarray  # from a shift to a change in such a row
    held_out: np.ndarray  # for each rated id, from a map that has not seen it

    def __post_init__(self) -> None:
        width = self.map.weights.shape[1]
        require_array("a basis of shifts", self.basis, np.float32, width, None)
        require_array("a mean row", self.centre, np.float64, self.basis.shape[1])
        require_array("shifts", self.held_out, np.float32, None, width)

    @classmethod
    def learn(
        cls, ratings: Ratings, side: int, described: Described, rows: list[np.ndarray]
    ) -> "Shifts":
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
        shifts = np.full((len(ids.vocabulary), len(self.basis)), np.nan)
        if features is not None:
            codes, rows = look_up(rated, ids.vocabulary), features.rows_of(ids.vocabulary, ids.role)
            is_rated, is_new = (rows >= 0) & (codes >= 0), (rows >= 0) & (codes < 0)
            shifts[is_rated] = self.held_out[codes[is_rated]]
            if is_new.any():
                shifts[is_new] = self.map.predict(features, rows[is_new])
        return shifts

    def steadied(
        self, means: np.ndarray, shifts: np.ndarray | float, counts: np.ndarray
    ) -> np.ndarray:
        """Prior means, moved towards what features say. A new id's first few ratings would
        otherwise make it look like an obscure one."""
        shares = (_FEATURE_RATINGS / (_FEATURE_RATINGS + counts))[:, None, None]
        shifts = np.broadcast_to(shifts, (len(means), len(self.basis)))
        rows = (self.centre + product(shifts, self.basis)).reshape(means.shape)
        return means + shares * (rows * means.shape[1] ** 0.5 - means)

    def explain(self, ratings: Ratings, side: int, other_rows: np.ndarray) -> Explained:
        require(len(self.held_out) == ratings.shape[side], "a shift for each rated id")
        shares = weights_at(ratings.relative_weights, np.arange(len(ratings)))
        rated = sparse.csr_array((shares, ratings.item_codes, ratings.starts), ratings.shape)
        sums = (rated.T if side == USER else rated) @ self.held_out
        return Explained(product(other_rows, self.basis.T), self.held_out, sums)


class DescribedIdRule(Record):
    shifts: Shifts
    rule: NewIdRule  # for what the shifts leave

    @classmethod
    def learn(
        cls,
        shifts: Shifts,
        ratings: Ratings,
        scale: Scale,
        side: int,
        other_rows: np.ndarray,
        other_noise: np.ndarray,
    ) -> "DescribedIdRule":
        explained = shifts.explain(ratings, side, other_rows)
        return cls(shifts, NewIdRule.learn(ratings, scale, 1 - side, other_noise, explained))

    def updated(self, update: Update, side: int) -> "DescribedIdRule":
        """With a shift for each id that has just got its first ratings."""
        before, merged = (vocabulary(ratings, side) for ratings in (update.before, update.merged))
        codes = look_up(before, merged)
        held_out, new = self.shifts.held_out[codes], merged[codes < 0]
        if len(new):
            ids = Ids(new, np.arange(len(new)), ROLES[side])
            held_out[codes < 0] = np.nan_to_num(self.shifts.of(ids, before, update.features[side]))
        return replace(self, shifts=replace(self.shifts, held_out=held_out))


class Outlook(NamedTuple):
    """What each row of the other side, and then an unknown one, expects of a described id."""

    shifts: Shifts
    expected: np.ndarray  # with no shift
    loadings: np.ndarray  # on each part of a shift
    variances: np.ndarray

    @classmethod
    def of(
        cls,
        rule: DescribedIdRule,
        ratings: Ratings,
        scale: Scale,
        side: int,
        other_rows: np.ndarray,
        other_noise: np.ndarray,
    ) -> "Outlook":
        shifts = rule.shifts
        explained = shifts.explain(ratings, side, other_rows)
        # With the other id unknown too, only the level is left.
        loadings = np.vstack([explained.loadings, np.eye(1, len(shifts.basis))])
        left = 1 - np.average(shifts.held_out[:, 0] ** 2, weights=ratings.totals[side])
        variances = other_noise + rule.rule.variance
        expected = rule.rule.predict(ratings, scale, 1 - side, explained)
        return cls(shifts, expected, loadings, np.append(variances, max(left, variances.mean())))


class Meeting(NamedTuple):
    """What to expect where both the user and the item are new, and described."""

    links: np.ndarray  # between the parts of their shifts
    offset: float
    variance: float

    @classmethod
    def of(cls, users: Shifts, items: Shifts, ratings: Ratings, scale: Scale) -> "Meeting":
        entries, plain = ratings.sample(_SAMPLE), cls(product(users.basis, items.basis.T), 0, 0)
        shifts = (
            users.held_out[ratings.user_codes(entries)],
            items.held_out[ratings.item_codes[entries]],
        )
        errors = scale.standardize(ratings.values[entries]) - plain.predict(*shifts)
        return cls(plain.links, errors.mean(), errors.var())

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        tastes = (product(users, self.links) * items).sum(axis=1)
        return self.offset + users[:, 0] + items[:, 0] + tastes


def answer_described(
    queries: Queries, outlooks: list[Outlook | None], meeting: Meeting | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs with an unknown but described id, and their standardized means and variances."""
    codes, ids = (queries.users, queries.items), (queries.user_ids, queries.item_ids)
    (means, variances), found = np.full((2, len(queries.users)), np.nan), []
    for side, outlook in enumerate(outlooks):
        if outlook is None or len(rows := np.flatnonzero(codes[side] < 0)) == 0:
            continue
        asked, rated = ids[side].select(rows), vocabulary(queries.ratings, side)
        shifts = outlook.shifts.of(asked, rated, queries.features[side])
        is_described = ~np.isnan(shifts[asked.codes, 0])
        rows, shifts = rows[is_described], shifts[asked.codes[is_described]]
        others = codes[1 - side][rows]
        means[rows] = outlook.expected[others] + (outlook.loadings[others] * shifts).sum(axis=1)
        variances[rows] = outlook.variances[others]
        found.append((rows, shifts))
    if meeting is not None and len(found) == 2:
        (user_rows, users), (item_rows, items) = found
        both, left, right = np.intersect1d(user_rows, item_rows, return_indices=True)
        means[both], variances[both] = meeting.predict(users[left], items[right]), meeting.variance
    rows = np.flatnonzero(~np.isnan(means))
    return rows, means[rows], variances[rows]


def _moments(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    step = len(rows) // _SAMPLE + 1
    rows, shares = rows[::step].astype(np.float64), weights[::step] / weights[::step].sum()
    mean = shares @ rows
    rows = (rows - mean) * np.sqrt(shares[:, None])
    return mean, rows.T @ rows
