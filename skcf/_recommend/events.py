"""What users did, how often and when. Unlike ratings, repeated events all count."""

from typing import NamedTuple

import numpy as np

from skcf._data.products import lots
from skcf._data.ratings import Ratings
from skcf._data.sparse import (
    kept,
    lengths,
    pair_keys,
    row_codes,
    row_entries_or_none,
    stable_order,
    starts_of,
)
from skcf._input.ids import look_up
from skcf._kernels.products import add_up_with_decay
from skcf._kernels.rows import Rows
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

_WIDEST_RATIO = 1e12  # of a weight to the typical one, which keeps sums within float32


class Histories(NamedTuple):
    """A row for each of some users, who need not be in any model.

    A strength is the square root of a count, so that nobody can make a trend on their own.
    """

    items: Rows  # distinct items, and their strengths
    liked: np.ndarray | None  # beside `items`, if there are ratings
    events: Rows | None  # items, oldest first, and what each event added to the strength
    times: np.ndarray | None  # beside `events`
    has_counts: bool  # whether strengths differ at all, among all users

    def of(self, users: np.ndarray) -> "Histories":
        """These users' rows. That of user −1 is empty."""

        def select(rows: Rows, beside: np.ndarray | None) -> tuple[Rows, np.ndarray | None]:
            starts, entries = row_entries_or_none(rows.starts, users)
            selected = Rows(starts, rows.columns[entries], rows.values[entries])
            return selected, None if beside is None else beside[entries]

        events, times = (None, None) if self.events is None else select(self.events, self.times)
        return Histories(*select(self.items, self.liked), events, times, self.has_counts)

    def until(self, moments: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Each user's events up to their moment, and the time of the last of them."""
        assert self.events is not None
        assert self.times is not None
        is_past = self.times <= np.repeat(moments, lengths(self.events))
        events, times = kept(self.events, is_past), np.append(-np.inf, self.times[is_past])
        return events, times[events.starts[1:] * (lengths(events) > 0)]


class Events(Record):
    """Events in order of user, then time. Those of one pair at one time are added up."""

    ratings: Ratings  # the distinct pairs
    pairs: np.ndarray  # each event's place in `ratings`
    weights: np.ndarray
    times: np.ndarray | None

    def __post_init__(self) -> None:
        require_array("events", self.pairs, np.uint32, None)
        require_array("event weights", self.weights, np.float64, len(self))
        require(self.pairs.max() < len(self.ratings), "events of known pairs")
        require((self.weights > 0).all(), "positive event weights")
        require((np.diff(self.users.view(np.int32)) >= 0).all(), "events in order of user")
        if self.times is not None:
            require_array("event times", self.times, np.float64, len(self))

    @classmethod
    def build(
        cls,
        ratings: Ratings,
        users: np.ndarray,
        items: np.ndarray,
        weights: np.ndarray | None,
        times: np.ndarray | None,
    ) -> "Events":
        """From rows in any order, whose codes are those of `ratings`."""
        cells = pair_keys(users, items)
        weights = np.ones(len(cells)) if weights is None else weights
        # Weights are sorted too, as the rounding of their sums must not follow the rows' order.
        order = _order(cells, *([] if times is None else [times]), weights)
        cells = cells[order]
        is_first = np.append(True, cells[1:] != cells[:-1])
        pairs = (np.cumsum(is_first) - 1).astype(np.uint32)
        if times is not None:
            times = times[order]
            is_first[1:] |= times[1:] != times[:-1]
        firsts = np.flatnonzero(is_first)
        pairs, weights = pairs[firsts], np.add.reduceat(weights[order], firsts)
        if times is None:
            return cls(ratings, pairs, weights, None)
        # Events at one time are shuffled: in order of id, they would look like a sequence.
        users, times = cells[firsts] >> 32, times[firsts]
        by_time = _order(times, lots(ratings.item_codes[pairs], users), pairs)
        order = by_time[stable_order(users[by_time])]
        return cls(ratings, pairs[order], weights[order], times[order])

    @classmethod
    def of(cls, ratings: Ratings) -> "Events":
        """One event for each rating."""
        users, items = ratings.user_ids().codes, ratings.item_codes
        return cls.build(ratings, users, items, None, ratings.times)

    def merged(self, new: "Events", ratings: Ratings) -> "Events":
        """These events and the new ones, whose pairs together are those of `ratings`."""
        parts = self, new
        users = [look_up(ratings.users, part.ratings.users)[part.users] for part in parts]
        items = [look_up(ratings.items, part.ratings.items)[part.items] for part in parts]
        weights = np.append(self.weights, new.weights)
        times = (
            None if self.times is None or new.times is None else np.append(self.times, new.times)
        )
        return Events.build(ratings, np.concatenate(users), np.concatenate(items), weights, times)

    def without(self, entries: np.ndarray, ratings: Ratings) -> "Events":
        """Less the events of some pairs, which leaves those of `ratings`."""
        is_kept = ~np.isin(self.pairs, entries)
        users = look_up(ratings.users, self.ratings.users)[self.users[is_kept]]
        items = look_up(ratings.items, self.ratings.items)[self.items[is_kept]]
        times = None if self.times is None else self.times[is_kept]
        return Events.build(ratings, users, items, self.weights[is_kept], times)

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def n_items(self) -> int:
        return len(self.ratings.items)

    @property
    def users(self) -> np.ndarray:
        return row_codes(self.ratings.starts)[self.pairs]

    @property
    def items(self) -> np.ndarray:
        return self.ratings.item_codes[self.pairs]

    def histories(
        self, liked: np.ndarray | None, shown: np.ndarray | slice = slice(None)
    ) -> Histories:
        """Every user's history, from the events that are `shown`."""
        pairs, weights = self.pairs[shown], self.weights[shown] / np.median(self.weights)
        weights = weights.clip(1 / _WIDEST_RATIO, _WIDEST_RATIO)
        totals = np.bincount(pairs, weights, len(self.ratings))
        items = kept(self.ratings.by_user(np.sqrt(totals).astype(np.float32)), totals > 0)
        liked = None if liked is None else liked[totals > 0]
        has_counts = bool(items.values.min() < items.values.max())
        if self.times is None:
            return Histories(items, liked, None, None, has_counts)
        starts = starts_of(np.bincount(self.users[shown], minlength=len(self.ratings.users)))
        events = Rows(starts, self.ratings.item_codes[pairs], added_strengths(pairs, weights))
        return Histories(items, liked, events, self.times[shown], has_counts)


def _order(*keys: np.ndarray) -> np.ndarray:
    """`np.lexsort` with the main key first, which sorts by later keys only where there are ties."""
    order = np.argsort(keys[0])
    main = keys[0][order]
    is_tie = main[1:] == main[:-1]
    tied = np.flatnonzero(np.append(is_tie, False) | np.append(False, is_tie))
    order[tied] = order[tied][np.lexsort([key[order[tied]] for key in reversed(keys)])]
    return order


def added_strengths(pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = stable_order(pairs)
    totals = weights[order]
    add_up_with_decay(np.append(0.0, np.diff(pairs[order]) == 0), totals)
    added = np.empty(len(pairs), np.float32)
    added[order] = np.sqrt(totals) - np.sqrt(np.maximum(totals - weights[order], 0))
    return added
