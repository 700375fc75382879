"""The rating matrix: one rating for each pair, by user and by item."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skcf._data.biases import SHRINKAGE, Biases, Sides, fit_biases, margins, user_deviations
from skcf._data.kurtosis import kurtosis
from skcf._data.scale import RatingScale, star_scale
from skcf._data.sparse import (
    count_codes,
    find_cells,
    last_of_each_cell,
    latest_of_each_cell,
    row_codes,
    row_entries,
    starts_of,
    transposed,
)
from skcf._data.weights import relative_weights, typical_weight, weighted
from skcf._input.ids import Ids, look_up, require_vocabulary
from skcf._input.names import USER
from skcf._kernels.rows import Rows, append_columns
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

MOST_RATINGS = 2**31 - 1  # Some positions are held as int32.
_USUAL_KURTOSIS = 3.5  # Ordinary star ratings have about this much, or less.


class Ratings(Record):
    """Ratings as compressed rows, in order of user code, then item code.

    An *entry* is a rating's position in that order. *Stars* are ratings mapped from their range
    onto 1 to 5. A *side* is `USER` or `ITEM`.
    """

    users: np.ndarray  # sorted raw ids, whose positions are the codes
    items: np.ndarray
    starts: np.ndarray  # each user's first entry, and then the number of ratings
    item_codes: np.ndarray
    values: np.ndarray
    times: np.ndarray | None
    low: float  # the rating range, which may be wider than the values
    high: float
    weights: np.ndarray | None = None  # as they were given

    def __post_init__(self) -> None:
        require_vocabulary(self.users)
        require_vocabulary(self.items)
        require_array("ratings", self.values, np.float64, None)
        require_array("item codes", self.item_codes, np.uint32, len(self))
        require_array("row starts", self.starts, np.int64, len(self.users) + 1)
        if self.times is not None:
            require_array("times", self.times, np.float64, len(self))
        if self.weights is not None:
            require_array("weights", self.weights, np.float64, len(self))
            require(self.weights.min() > 0, "positive weights")
        starts, codes = self.starts, self.item_codes
        require(starts[0] == 0 and starts[-1] == len(self), "rows that cover the ratings")
        require((starts[:-1] < starts[1:]).all(), "a rating for each user")
        is_rising = codes[:-1] < codes[1:]
        is_rising[starts[1:-1] - 1] = True  # Each row starts afresh.
        require(is_rising.all() and codes.max() < len(self.items), "sorted rows of known items")
        require(self.low <= self.values.min() and self.values.max() <= self.high, "a rating range")

    @classmethod
    def build(
        cls,
        users: Ids,
        items: Ids,
        values: np.ndarray,
        rating_range: tuple[float, float] | None = None,
        times: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> "Ratings":
        """Sort rows into a matrix. Of a repeated pair the latest wins, and then the last row."""
        if len(values) > MOST_RATINGS:
            raise ValueError(f"skcf takes up to {MOST_RATINGS:,} ratings, got {len(values):,}.")
        if times is None and weights is None:
            starts, codes, values = last_of_each_cell(users, items, values)
        else:
            starts, codes, rows = latest_of_each_cell(users, items, times)
            values, times, weights = values[rows], _at(times, rows), _at(weights, rows)
        low, high = rating_range or _range_of(values)
        ids = users.vocabulary, items.vocabulary
        return cls(*ids, starts, codes, values, times, low, high, weights)

    def merged(self, new: "Ratings") -> "Merge":
        """These ratings and the `new` ones, on the range of the values that are kept.

        A new rating replaces its pair's old one, unless both have times and the new is earlier.
        """
        new_users, new_items = new.user_ids(), new.item_ids()
        users, items = new_users.added_to(self.users), new_items.added_to(self.items)

        # Put both matrices in the codes of the joint ids.
        counts = np.zeros(len(users), np.int64)
        counts[look_up(users, self.users)] = self.user_counts
        codes = self.item_codes
        if len(items) > len(self.items):
            codes = look_up(items, self.items).view(np.uint32).take(codes)
        rows = new_users.codes_in(users)
        columns = new_items.codes_in(items).view(np.uint32)

        # Find each new pair's entry before the merge (`places`) and after it (`entries`).
        places, is_held = find_cells(starts_of(counts), codes, rows, columns)
        is_added = ~is_held
        n_added_before = np.cumsum(is_added) - is_added
        entries = places + n_added_before
        wins = np.ones(len(new), bool)  # which new ratings are kept; times may change it below

        def joined(held: np.ndarray, given: np.ndarray) -> np.ndarray:
            whole = np.insert(held, places[is_added], given[is_added])
            whole[entries[wins]] = given[wins]
            return whole

        times = weights = None
        if self.times is not None and new.times is not None:
            wins[is_held] = new.times[is_held] >= self.times[places[is_held]]
            times = joined(self.times, new.times)
        values = joined(self.values, new.values)
        is_replaced = values[entries[is_held]] != self.values[places[is_held]]
        if self.weights is not None or new.weights is not None:
            held = np.ones(len(self)) if self.weights is None else self.weights
            given = np.full(len(new), self.typical_weight) if new.weights is None else new.weights
            weights = joined(held, given)
            is_replaced |= weights[entries[is_held]] != held[places[is_held]]

        starts = starts_of(counts + count_codes(rows[is_added], len(users)))
        codes = joined(codes, columns)
        merged = Ratings(users, items, starts, codes, values, times, *_range_of(values), weights)
        return Merge(merged, entries, n_changed=int(is_added.sum() + 2 * is_replaced.sum()))

    def entries_of(self, users: Ids, items: Ids) -> np.ndarray:
        """The entries of these pairs' ratings. Pairs that have none are left out."""
        rows, columns = users.codes_in(self.users), items.codes_in(self.items)
        is_known = (rows >= 0) & (columns >= 0)
        rows, columns = rows[is_known], columns[is_known]
        entries, is_held = find_cells(self.starts, self.item_codes, rows, columns)
        return entries[is_held]

    def subset(self, entries: np.ndarray) -> "Ratings":
        """The ratings at these rising entries, on the range of the whole."""
        user_counts = np.diff(np.searchsorted(entries, self.starts))
        item_counts = count_codes(self.item_codes[entries], len(self.items))
        return self._select(entries, (user_counts, item_counts), (self.low, self.high))

    def without(self, entries: np.ndarray) -> "Ratings":
        """All ratings but those at these distinct entries, on their own range."""
        is_kept = np.ones(len(self), bool)
        is_kept[entries] = False
        users, items = self.user_codes(entries), self.item_codes[entries]
        user_counts = self.user_counts - np.bincount(users, minlength=self.shape[0])
        item_counts = self.item_counts - count_codes(items, self.shape[1])
        return self._select(is_kept, (user_counts, item_counts), rating_range=None)

    def _select(
        self, chosen: np.ndarray, counts: Sides, rating_range: tuple[float, float] | None
    ) -> "Ratings":
        """The `chosen` ratings, given how many each user and item has. Ids with none go."""
        codes, values = self.item_codes[chosen], self.values[chosen]
        user_counts, item_counts = counts
        is_rated = item_counts > 0
        if not is_rated.all():  # Renumber the items that are left.
            codes = (np.cumsum(is_rated, dtype=np.uint32) - 1).take(codes)
        low, high = rating_range or _range_of(values)
        return Ratings(
            users=self.users[user_counts > 0],
            items=self.items[is_rated],
            starts=starts_of(user_counts[user_counts > 0]),
            item_codes=codes,
            values=values,
            times=_at(self.times, chosen),
            low=low,
            high=high,
            weights=_at(self.weights, chosen),
        )

    def within(self, rating_range: tuple[float, float] | None, what: str = "Ratings") -> "Ratings":
        """These ratings on a given range, if any. An error calls them `what`."""
        if rating_range is None or rating_range == (self.low, self.high):
            return self
        low, high = rating_range
        if self.values.min() < low or self.values.max() > high:
            raise ValueError(f"{what} lie outside rating_range={rating_range}.")
        return replace(self, low=low, high=high)

    def shuffled(self, random: np.random.Generator, keep_time_order: bool) -> np.ndarray:
        """The entries in a random order, or in that of their times with ties at random."""
        order = random.permutation(len(self))
        if keep_time_order and self.times is not None:
            return order[np.argsort(self.times[order], kind="stable")]
        return order

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @property
    def vocabularies(self) -> tuple[np.ndarray, np.ndarray]:
        return self.users, self.items

    @cached_property
    def user_counts(self) -> np.ndarray:
        return np.diff(self.starts)

    @cached_property
    def item_counts(self) -> np.ndarray:
        return count_codes(self.item_codes, len(self.items))

    @property
    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        return self.user_counts, self.item_counts

    @cached_property
    def typical_weight(self) -> float:
        return 1.0 if self.weights is None else typical_weight(self.weights)

    @cached_property
    def relative_weights(self) -> np.ndarray:
        return relative_weights(self.weights, self.typical_weight)

    @property
    def without_weights(self) -> "Ratings":
        return self if self.weights is None else self._unweighted_twin

    @cached_property
    def _unweighted_twin(self) -> "Ratings":
        """A copy that is made once, so that all models that take no weights share its caches."""
        return replace(self, weights=None)

    @cached_property
    def totals(self) -> Sides:
        """Each user's and each item's number of ratings, with each at its relative weight."""
        weights = self.relative_weights
        return margins(self.by_user(weights), len(self.items)) if len(weights) else self.counts

    @cached_property
    def sums(self) -> Sides:
        """The sum of each user's and each item's weighted ratings, in stars."""
        terms = weighted(self.in_stars().values, self.relative_weights)
        return margins(self.by_user(terms), len(self.items))

    @cached_property
    def are_all_equal(self) -> bool:
        return bool(self.values.min() == self.values.max())

    @cached_property
    def tail_weight(self) -> float:
        """The kurtosis over that of ordinary star ratings, and at least 1.

        It is large for skewed and heavy-tailed ratings.
        """
        stars = self.in_stars().values
        return max(kurtosis(stars, stars.mean()) / _USUAL_KURTOSIS, 1.0)

    def sample(self, most: int) -> np.ndarray:
        """Up to `most` evenly spaced entries."""
        return np.arange(0, len(self), len(self) // most + 1)

    def user_codes(self, entries: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, entries, side="right") - 1

    def user_ids(self) -> Ids:
        """The user of each rating."""
        return Ids(self.users, row_codes(self.starts).view(np.int32), "user")

    def item_ids(self) -> Ids:
        """The item of each rating."""
        return Ids(self.items, self.item_codes.view(np.int32), "item")

    @cached_property
    def stars(self) -> RatingScale:
        return star_scale(self.low, self.high)

    @cached_property
    def biases(self) -> Biases:
        """The biases of the default `BaselineCF`, in stars."""
        return self.fit_biases(SHRINKAGE, SHRINKAGE)

    def fit_biases(self, user_shrinkage: float, item_shrinkage: float, rounds: int = 10) -> Biases:
        weights = self.by_user(self.relative_weights)
        return fit_biases(weights, self.totals, self.sums, user_shrinkage, item_shrinkage, rounds)

    @cached_property
    def user_deviations(self) -> np.ndarray:
        """How far each user's ratings stray from `biases`, in stars. Unknown users come last."""
        return user_deviations(self.in_stars(), self.relative_weights, self.biases)

    def in_stars(self, stars: RatingScale | None = None) -> Rows:
        """The ratings by user, in the given stars or else in those of their own range."""
        stars = stars or self.stars
        is_in_stars = (stars.anchor, stars.unit) == (1, 1)  # The range is already 1 to 5.
        return self.by_user(self.values if is_in_stars else stars.to_units(self.values))

    def clip(self, predictions: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(predictions, self.low), self.high)

    def by_user(self, values: np.ndarray) -> Rows:
        """A matrix with these values in place of the ratings."""
        return Rows(self.starts, self.item_codes, values)

    def rows_of(self, side: int, codes: np.ndarray) -> Rows:
        """The rows of distinct users or items, in the order given. Values are entries."""
        if side == USER:
            starts, entries = row_entries(self.starts, codes)
            return Rows(starts, self.item_codes[entries], entries)
        places = np.full(len(self.items), -1, np.int32)
        places[codes] = np.arange(len(codes))
        starts = starts_of(self.item_counts[codes])
        rows = Rows(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.int64))
        filling = rows._replace(starts=starts.copy())
        append_columns(self.by_user(self.values), places, filling)
        return rows

    def matrix(self, values: np.ndarray) -> tuple[Rows, Rows]:
        """A matrix with these values in place of the ratings, by user and by item."""
        by_user = self.by_user(values)
        return by_user, transposed(by_user, len(self.items))


class Merge(NamedTuple):
    ratings: Ratings
    entries: np.ndarray  # of the new pairs, in `ratings`
    n_changed: int  # the ratings added plus those removed; one that is replaced is both


def _range_of(values: np.ndarray) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _at(column: np.ndarray | None, entries: np.ndarray) -> np.ndarray | None:
    return None if column is None else column[entries]
