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
    inserted,
    last_of_each_cell,
    latest_of_each_cell,
    row_codes,
    row_entries,
    starts_of,
    transpose,
)
from skcf._data.weights import relative_weights, typical_weight, weighted
from skcf._input.ids import Ids, look_up, require_vocabulary
from skcf._kernels.rows import Rows, append_columns
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import ONE_THREAD, Workers
from skcf._utils.records import Record

MOST_RATINGS = 2**31 - 1
_USUAL_KURTOSIS = 3.5


class Ratings(Record):
    """Ratings in order of user code, then item code."""

    users: np.ndarray
    items: np.ndarray
    starts: np.ndarray
    item_codes: np.ndarray
    values: np.ndarray
    times: np.ndarray | None
    low: float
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
        is_rising[starts[1:-1] - 1] = True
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
        workers: Workers = ONE_THREAD,
        weights: np.ndarray | None = None,
    ) -> "Ratings":
        """Sort rows into a matrix. Of a repeated pair the latest wins, and then the last row."""
        if len(values) > MOST_RATINGS:
            raise ValueError(f"skcf takes up to {MOST_RATINGS:,} ratings, got {len(values):,}.")
        cells, shape = (users.codes, items.codes), (len(users.vocabulary), len(items.vocabulary))
        if times is None and weights is None:
            starts, codes, values = last_of_each_cell((*cells, values), shape, workers)
        else:
            starts, codes, rows = latest_of_each_cell(cells, times, shape, workers)
            values, times, weights = values[rows], _at(times, rows), _at(weights, rows)
        low, high = rating_range or (float(values.min()), float(values.max()))
        ids = users.vocabulary, items.vocabulary
        return cls(*ids, starts, codes, values, times, low, high, weights)

    def merged(self, new: "Ratings") -> "Merge":
        """These ratings with the `new` ones, unless those are older."""
        users = new.user_ids().added_to(self.users)
        items = new.item_ids().added_to(self.items)
        counts, codes = np.zeros(len(users), np.int64), self.item_codes
        counts[look_up(users, self.users)] = self.user_counts
        if len(items) > len(self.items):
            codes = look_up(items, self.items).view(np.uint32).take(codes)
        rows = new.user_ids().codes_in(users)
        columns = new.item_ids().codes_in(items).view(np.uint32)
        places, is_held = find_cells(starts_of(counts), codes, rows, columns)
        is_added = ~is_held
        entries, wins = places + np.cumsum(is_added) - is_added, np.ones(len(new), bool)
        if self.times is not None and new.times is not None:
            wins[is_held] = new.times[is_held] >= self.times[places[is_held]]

        def joined(held: np.ndarray, given: np.ndarray) -> np.ndarray:
            whole = inserted(held, places[is_added], given[is_added])
            whole[entries[wins]] = given[wins]
            return whole

        values, times, weights = joined(self.values, new.values), None, None
        if self.times is not None and new.times is not None:
            times = joined(self.times, new.times)
        if self.weights is not None or new.weights is not None:
            weights = joined(
                np.ones(len(self)) if self.weights is None else self.weights,
                np.full(len(new), self.typical_weight) if new.weights is None else new.weights,
            )
        starts = starts_of(counts + count_codes(rows[is_added], len(users)))
        codes, low, high = joined(codes, columns), float(values.min()), float(values.max())
        merged = Ratings(users, items, starts, codes, values, times, low, high, weights)
        is_replaced = values[entries[is_held]] != self.values[places[is_held]]
        if weights is not None:
            earlier = 1.0 if self.weights is None else self.weights[places[is_held]]
            is_replaced |= weights[entries[is_held]] != earlier
        return Merge(merged, entries, n_changed=int(is_added.sum() + 2 * is_replaced.sum()))

    def entries_of(self, users: Ids, items: Ids) -> np.ndarray:
        """Where the ratings of these pairs are. Pairs that have none are left out."""
        rows, columns = users.codes_in(self.users), items.codes_in(self.items)
        is_known = (rows >= 0) & (columns >= 0)
        places, is_held = find_cells(
            self.starts, self.item_codes, rows[is_known], columns[is_known]
        )
        return places[is_held]

    def without(self, entries: np.ndarray) -> "Ratings":
        """The other ratings, on their own range, and only the ids that those have."""
        is_kept = np.ones(len(self), bool)
        is_kept[entries] = False
        user_counts = self.user_counts - np.bincount(self.user_codes(entries), None, self.shape[0])
        has_ratings = self.item_counts > count_codes(self.item_codes[entries], len(self.items))
        codes, values = self.item_codes[is_kept], self.values[is_kept]
        if not has_ratings.all():
            codes = (np.cumsum(has_ratings, dtype=np.uint32) - 1).take(codes)
        return Ratings(
            self.users[user_counts > 0],
            self.items[has_ratings],
            starts_of(user_counts[user_counts > 0]),
            codes,
            values,
            _at(self.times, is_kept),
            float(values.min()),
            float(values.max()),
            _at(self.weights, is_kept),
        )

    def within(self, rating_range: tuple[float, float] | None, what: str = "Ratings") -> "Ratings":
        """The same arrays, on a given range."""
        if rating_range is None or rating_range == (self.low, self.high):
            return self
        if not rating_range[0] <= self.values.min() <= self.values.max() <= rating_range[1]:
            raise ValueError(f"{what} lie outside rating_range={rating_range}.")
        return replace(self, low=rating_range[0], high=rating_range[1])

    def shuffled(self, random: np.random.Generator, keep_time_order: bool) -> np.ndarray:
        """The entries in a random order, or in that of their times with ties at random."""
        order = random.permutation(len(self))
        if keep_time_order and self.times is not None:
            return order[np.argsort(self.times[order], kind="stable")]
        return order

    def subset(self, entries: np.ndarray) -> "Ratings":
        """Some of the ratings, given in rising order, on the same range."""
        users, items = (
            Ids.read(ids.codes[entries], ids.role) for ids in (self.user_ids(), self.item_ids())
        )
        return Ratings(
            self.users[users.vocabulary],
            self.items[items.vocabulary],
            starts_of(count_codes(users.codes, len(users.vocabulary))),
            items.codes.view(np.uint32),
            self.values[entries],
            _at(self.times, entries),
            self.low,
            self.high,
            _at(self.weights, entries),
        )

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
        return replace(self, weights=None)

    @cached_property
    def totals(self) -> Sides:
        """The counts, with each rating at its relative weight."""
        weights = self.relative_weights
        return margins(self.by_user(weights), len(self.items)) if len(weights) else self.counts

    @cached_property
    def sums(self) -> Sides:
        """Of each user's and each item's weighted ratings, in stars."""
        terms = weighted(self.in_stars().values, self.relative_weights)
        return margins(self.by_user(terms), len(self.items))

    @cached_property
    def are_all_equal(self) -> bool:
        return bool(self.values.min() == self.values.max())

    @cached_property
    def tail_weight(self) -> float:
        """The kurtosis over that of ordinary star ratings, and at least 1.

        It is large for lopsided and heavy-tailed ratings.
        """
        stars = self.in_stars().values
        return max(kurtosis(stars, stars.mean()) / _USUAL_KURTOSIS, 1.0)

    def sample(self, most: int) -> np.ndarray:
        """Evenly spaced entries."""
        return np.arange(0, len(self), len(self) // most + 1)

    def user_codes(self, entries: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, entries, side="right") - 1

    def user_ids(self) -> Ids:
        return Ids(self.users, row_codes(self.starts).view(np.int32), "user")

    def item_ids(self) -> Ids:
        return Ids(self.items, self.item_codes.view(np.int32), "item")

    @cached_property
    def stars(self) -> RatingScale:
        return star_scale(self.low, self.high)

    @cached_property
    def biases(self) -> Biases:
        """Those of the default `BaselineCF`, in stars."""
        return self.fit_biases(SHRINKAGE, SHRINKAGE)

    def fit_biases(self, user_shrinkage: float, item_shrinkage: float, rounds: int = 10) -> Biases:
        weights = self.by_user(self.relative_weights)
        return fit_biases(weights, self.totals, self.sums, user_shrinkage, item_shrinkage, rounds)

    @cached_property
    def user_deviations(self) -> np.ndarray:
        """How far each user's ratings stray from `biases`, in stars. Unknown users come last."""
        return user_deviations(self.in_stars(), self.relative_weights, self.biases)

    def in_stars(self, stars: RatingScale | None = None) -> Rows:
        """By default, in those of the ratings' own range."""
        stars = stars or self.stars
        is_in_stars = (stars.anchor, stars.unit) == (1, 1)
        return self.by_user(self.values if is_in_stars else stars.to_units(self.values))

    def clip(self, predictions: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(predictions, self.low), self.high)

    def by_user(self, values: np.ndarray) -> Rows:
        return Rows(self.starts, self.item_codes, values)

    def rows_of(self, side: int, codes: np.ndarray) -> Rows:
        """The rows of distinct users (0) or items (1), in the order given. Values are entries."""
        if side == 0:
            starts, entries = row_entries(self.starts, codes)
            return Rows(starts, self.item_codes[entries], entries)
        places = np.full(len(self.items), -1, np.int32)
        places[codes] = np.arange(len(codes))
        starts = starts_of(self.item_counts[codes])
        rows = Rows(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.int64))
        append_columns(self.by_user(self.values), places, rows._replace(starts=starts.copy()))
        return rows

    def matrix(self, values: np.ndarray, workers: Workers = ONE_THREAD) -> tuple[Rows, Rows]:
        """Values that stand beside the ratings, by user and by item."""
        return self.by_user(values), transpose(self.by_user(values), len(self.items), workers)


class Merge(NamedTuple):
    ratings: Ratings
    entries: np.ndarray  # where the new pairs are in those
    n_changed: int  # the ratings added plus those removed; one that is replaced is both


def _at(column: np.ndarray | None, entries: np.ndarray) -> np.ndarray | None:
    return None if column is None else column[entries]
