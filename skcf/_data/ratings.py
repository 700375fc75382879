"""The rating matrix: one rating for each pair, by user and by item."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from skcf._data.biases import Biases, column_sums, fit_biases, user_deviations
from skcf._data.ids import Ids, look_up, require_vocabulary
from skcf._data.sparse import (
    count_codes,
    last_of_each_cell,
    latest_of_each_cell,
    row_codes,
    transpose,
)
from skcf._kernels.rows import Rows
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import ONE_THREAD, Workers, blocks
from skcf._utils.records import Record

MOST_RATINGS = 2**31 - 1
_USUAL_KURTOSIS = 3.5


class Stars(Record):
    """The rating range, mapped onto 1–5, so that constants mean the same on every scale."""

    low: float
    size: float  # of one star; 0 if all ratings are equal

    def of(self, ratings: np.ndarray) -> np.ndarray:
        stars = np.empty_like(ratings, np.float64)
        for block in blocks(len(ratings)):
            part = np.subtract(ratings[block], self.low, out=stars[block])
            part /= self.size or 1
            part += 1
        return stars

    def to_ratings(self, stars: Any) -> Any:
        return self.low + (stars - 1) * self.size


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

    def __post_init__(self) -> None:
        require_vocabulary(self.users)
        require_vocabulary(self.items)
        require_array("ratings", self.values, np.float64, None)
        require_array("item codes", self.item_codes, np.uint32, len(self))
        require_array("row starts", self.starts, np.int64, len(self.users) + 1)
        if self.times is not None:
            require_array("times", self.times, np.float64, len(self))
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
    ) -> "Ratings":
        """Sort rows into a matrix. Of a repeated pair the latest wins, and then the last row."""
        if len(values) > MOST_RATINGS:
            raise ValueError(f"skcf takes up to {MOST_RATINGS:,} ratings, got {len(values):,}.")
        cells, shape = (users.codes, items.codes), (len(users.vocabulary), len(items.vocabulary))
        if times is None:
            starts, codes, values = last_of_each_cell((*cells, values), shape, workers)
        else:
            starts, codes, rows = latest_of_each_cell(cells, times, shape, workers)
            values, times = values[rows], times[rows]
        low, high = rating_range or (float(values.min()), float(values.max()))
        return cls(users.vocabulary, items.vocabulary, starts, codes, values, times, low, high)

    def merged(self, new: "Ratings") -> tuple["Ratings", np.ndarray]:
        """These ratings with the `new` ones, unless those are older; and where those now are."""
        users = new.user_ids().added_to(self.users)
        items = new.item_ids().added_to(self.items)

        def cells(part: Ratings) -> np.ndarray:
            rows = look_up(users, part.users).astype(np.int64) << 32
            return np.repeat(rows, part.user_counts) | look_up(items, part.items)[part.item_codes]

        old_cells, new_cells = cells(self), cells(new)
        places = np.searchsorted(old_cells, new_cells)
        is_added = old_cells[np.minimum(places, len(self) - 1)] != new_cells
        all_cells = np.insert(old_cells, places[is_added], new_cells[is_added])
        entries = np.searchsorted(all_cells, new_cells)

        values, times = np.insert(self.values, places[is_added], 0), None
        wins = np.ones(len(new), bool)
        if self.times is not None and new.times is not None:
            times = np.insert(self.times, places[is_added], -np.inf)
            wins = new.times >= times[entries]
            times[entries[wins]] = new.times[wins]
        values[entries[wins]] = new.values[wins]
        starts = np.searchsorted(all_cells, np.arange(len(users) + 1, dtype=np.int64) << 32)
        codes, low, high = all_cells.astype(np.uint32), float(values.min()), float(values.max())
        return Ratings(users, items, starts, codes, values, times, low, high), entries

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
            np.append(0, np.cumsum(count_codes(users.codes, len(users.vocabulary)))),
            items.codes.view(np.uint32),
            self.values[entries],
            None if self.times is None else self.times[entries],
            self.low,
            self.high,
        )

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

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
    def sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each user's and each item's ratings, in stars."""
        rows = self.in_stars()
        return np.add.reduceat(rows.values, rows.starts[:-1]), column_sums(rows, len(self.items))

    @cached_property
    def are_all_equal(self) -> bool:
        return bool(self.values.min() == self.values.max())

    @cached_property
    def tail_weight(self) -> float:
        """The kurtosis over that of ordinary star ratings, and at least 1.

        It is large for lopsided and heavy-tailed ratings.
        """
        stars = self.in_stars().values
        mean, second, fourth = stars.mean(), 0.0, 0.0
        for block in blocks(len(stars), cost=64):
            squares = np.square(stars[block] - mean)
            second, fourth = second + squares.sum(), fourth + np.square(squares).sum()
        return max(float(fourth * len(stars) / second**2) / _USUAL_KURTOSIS, 1.0) if second else 1.0

    def sample(self, most: int) -> np.ndarray:
        """Evenly spaced entries."""
        return np.arange(0, len(self), len(self) // most + 1)

    def user_codes(self, entries: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, entries, side="right") - 1

    def user_ids(self) -> Ids:
        return Ids(self.users, row_codes(self.starts).view(np.int32), "user")

    def item_ids(self) -> Ids:
        return Ids(self.items, self.item_codes.view(np.int32), "item")

    @property
    def stars(self) -> Stars:
        return Stars(self.low, self.high / 4 - self.low / 4)

    @cached_property
    def biases(self) -> Biases:
        """Those of the default `BaselineCF`, in stars."""
        return fit_biases(self.in_stars(), len(self.items))

    @cached_property
    def user_deviations(self) -> np.ndarray:
        """How far each user's ratings stray from `biases`, in stars. Unknown users come last."""
        return user_deviations(self.in_stars(), self.biases)

    def in_stars(self) -> Rows:
        is_in_stars = (self.low, self.high) == (1, 5)
        return self.by_user(self.values if is_in_stars else self.stars.of(self.values))

    def clip(self, predictions: np.ndarray) -> np.ndarray:
        return np.clip(predictions, self.low, self.high)

    def by_user(self, values: np.ndarray) -> Rows:
        return Rows(self.starts, self.item_codes, values)

    def of_items(self, codes: np.ndarray) -> Rows:
        """The rows of a few items, in the order given, without transposing all of the matrix."""
        places = np.full(len(self.items), -1, np.int32)
        places[codes] = np.arange(len(codes))
        entries = np.flatnonzero((places >= 0)[self.item_codes])
        columns = places[self.item_codes[entries]].view(np.uint32)
        part = Rows(np.searchsorted(entries, self.starts), columns, self.values[entries])
        return transpose(part, len(codes), ONE_THREAD)

    def matrix(self, values: np.ndarray, workers: Workers = ONE_THREAD) -> tuple[Rows, Rows]:
        """Values that stand beside the ratings, by user and by item."""
        return self.by_user(values), transpose(self.by_user(values), len(self.items), workers)
