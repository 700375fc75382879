"""The rating matrix: one rating for each pair, by user and by item."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skcf._data.ids import Ids, look_up, require_vocabulary
from skcf._data.sparse import count_codes, last_of_each_cell, row_codes, transpose
from skcf._kernels.rows import Rows
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import ONE_THREAD, Workers, blocks

MOST_RATINGS = 2**31 - 1


@dataclass(frozen=True)
class Stars:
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


@dataclass(frozen=True, eq=False)
class Ratings:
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
        """Sort rows into a matrix. Of a repeated pair, the last row wins."""
        if len(values) > MOST_RATINGS:
            raise ValueError(f"skcf takes up to {MOST_RATINGS:,} ratings, got {len(values):,}.")
        cells, shape = (users.codes, items.codes), (len(users.vocabulary), len(items.vocabulary))
        starts, codes, kept = last_of_each_cell((*cells, values), shape, workers)
        low, high = rating_range or (float(kept.min()), float(kept.max()))
        if times is not None:
            times = last_of_each_cell((*cells, times), shape, workers).values
        return cls(users.vocabulary, items.vocabulary, starts, codes, kept, times, low, high)

    def merged(self, new: "Ratings", rating_range: tuple[float, float] | None) -> "Ratings":
        """These ratings, with `new` ones added or put in their place."""
        users = new.user_ids().added_to(self.users)
        items = new.item_ids().added_to(self.items)

        def cells(part: Ratings) -> np.ndarray:
            rows = look_up(users, part.users).astype(np.int64) << 32
            return np.repeat(rows, part.user_counts) | look_up(items, part.items)[part.item_codes]

        old_cells, new_cells = cells(self), cells(new)
        places = np.searchsorted(old_cells, new_cells)
        is_added = old_cells[np.minimum(places, len(self) - 1)] != new_cells
        all_cells = np.insert(old_cells, places[is_added], new_cells[is_added])

        def combine(old_values: Any, new_values: Any) -> np.ndarray:
            combined = np.insert(old_values, places[is_added], 0)
            combined[np.searchsorted(all_cells, new_cells)] = new_values
            return combined

        values = combine(self.values, new.values)
        times = None if self.times is None else combine(self.times, new.times)
        if rating_range and not rating_range[0] <= values.min() <= values.max() <= rating_range[1]:
            raise ValueError(f"Earlier ratings lie outside rating_range={rating_range}.")
        starts = np.searchsorted(all_cells, np.arange(len(users) + 1, dtype=np.int64) << 32)
        low, high = rating_range or (float(values.min()), float(values.max()))
        return Ratings(users, items, starts, all_cells.astype(np.uint32), values, times, low, high)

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

    @property
    def user_counts(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def item_counts(self) -> np.ndarray:
        return count_codes(self.item_codes, len(self.items))

    @property
    def are_all_equal(self) -> bool:
        return bool(self.values.min() == self.values.max())

    def user_ids(self) -> Ids:
        return Ids(self.users, row_codes(self.starts).view(np.int32), "user")

    def item_ids(self) -> Ids:
        return Ids(self.items, self.item_codes.view(np.int32), "item")

    @property
    def stars(self) -> Stars:
        return Stars(self.low, self.high / 4 - self.low / 4)

    def clip(self, predictions: np.ndarray) -> np.ndarray:
        return np.clip(predictions, self.low, self.high)

    def by_user(self, values: np.ndarray) -> Rows:
        return Rows(self.starts, self.item_codes, values)

    def matrix(self, values: np.ndarray, workers: Workers = ONE_THREAD) -> tuple[Rows, Rows]:
        """Values that stand beside the ratings, by user and by item."""
        return self.by_user(values), transpose(self.by_user(values), len(self.items), workers)
