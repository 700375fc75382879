"""What users did, how often and when. Unlike ratings, repeated events all count."""

import numpy as np

from skcf._data.products import hash_uniform
from skcf._data.ratings import Ratings
from skcf._data.sparse import pair_keys, row_codes, stable_order
from skcf._input.ids import look_up
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

# Up to the first share of repeated rows, the weights count the visits. From the second, rows do.
_REPEATED_SHARES = 0.02, 0.2
_MOST_ROWS = 10  # of one pair, that count towards that share. So one account cannot tip it.


class Events(Record):
    """Events in order of user, then time. Those of one pair at one time are added up."""

    ratings: Ratings  # the distinct pairs
    pairs: np.ndarray  # each event's place in `ratings`
    weights: np.ndarray
    times: np.ndarray | None
    n_rows: np.ndarray | None = None  # without times, the rows that each event adds up

    def __post_init__(self) -> None:
        require_array("events", self.pairs, np.uint32, None)
        require_array("event weights", self.weights, np.float64, len(self))
        require(self.pairs.max() < len(self.ratings), "events of known pairs")
        require((self.weights > 0).all(), "positive event weights")
        require((np.diff(self.users.view(np.int32)) >= 0).all(), "events in order of user")
        if self.times is not None:
            require_array("event times", self.times, np.float64, len(self))
        if self.n_rows is not None:
            require_array("counts of rows", self.n_rows, np.int64, len(self))
            require((self.n_rows > 0).all(), "positive counts of rows")

    @classmethod
    def build(
        cls,
        ratings: Ratings,
        users: np.ndarray,
        items: np.ndarray,
        weights: np.ndarray | None,
        times: np.ndarray | None,
        n_rows: np.ndarray | None = None,
    ) -> "Events":
        """From rows in any order, whose distinct pairs of codes are those of `ratings`.

        Where rows are earlier events, `n_rows` says how many rows each one already adds up.
        """
        cells = pair_keys(users, items)
        weights = np.ones(len(cells)) if weights is None else weights
        # Weights are sorted too, as the rounding of their sums must not follow the rows' order.
        order = _lexsort(cells, weights) if times is None else _lexsort(cells, times, weights)
        cells = cells[order]
        is_first = np.append(True, cells[1:] != cells[:-1])  # of its pair
        pairs = (np.cumsum(is_first) - 1).astype(np.uint32)
        if times is not None:
            times = times[order]
            is_first[1:] |= times[1:] != times[:-1]  # of its pair at its time
        firsts = np.flatnonzero(is_first)
        pairs = pairs[firsts]
        weights = np.add.reduceat(weights[order], firsts)
        if times is None:
            n_rows = np.ones(len(cells), np.int64) if n_rows is None else n_rows[order]
            return cls(ratings, pairs, weights, None, np.add.reduceat(n_rows, firsts))
        times = times[firsts]
        order = _history_order(users[order[firsts]], ratings.item_codes[pairs], times)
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
        times = None
        if self.times is not None and new.times is not None:
            times = np.append(self.times, new.times)
        new_rows = new.row_counts
        has_weights = (self.weights != self.row_counts).any()
        if times is None and has_weights and self.trust_in_counts == 1:
            # Further counts add to their pair's one row. Else they would turn into quantities.
            held_pairs, new_pairs = map(pair_keys, users, items)
            new_rows = (look_up(held_pairs, new_pairs) < 0).astype(np.int64)
        n_rows = np.append(self.row_counts, new_rows)
        return Events.build(ratings, np.hstack(users), np.hstack(items), weights, times, n_rows)

    def without(self, entries: np.ndarray, ratings: Ratings) -> "Events":
        """These events less those of some `entries` of their ratings, which leaves `ratings`."""
        is_kept = ~np.isin(self.pairs, entries)
        users = look_up(ratings.users, self.ratings.users)[self.users[is_kept]]
        items = look_up(ratings.items, self.ratings.items)[self.items[is_kept]]
        times = None if self.times is None else self.times[is_kept]
        weights, n_rows = self.weights[is_kept], self.row_counts[is_kept]
        return Events.build(ratings, users, items, weights, times, n_rows)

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

    @property
    def trust_in_counts(self) -> float:
        """For a log without times: 1 if its weights count the visits, and 0 if its rows do.

        That goes by the share of rows that repeat a pair, and gradually, so no one row tips it.
        """
        repeated = 1 - len(self) / np.minimum(self.row_counts, _MOST_ROWS).sum()
        return float(np.interp(repeated, _REPEATED_SHARES, [1, 0]))

    @property
    def row_counts(self) -> np.ndarray:
        """How many rows each event adds up, where that is known, and else 1."""
        return np.ones(len(self), np.int64) if self.n_rows is None else self.n_rows


def _history_order(users: np.ndarray, items: np.ndarray, times: np.ndarray) -> np.ndarray:
    """By user, then time. Ties are shuffled: in order of id, they would look like a sequence.

    Three stable sorts of integers are faster than `np.lexsort`.
    """
    order = stable_order((hash_uniform(items, users) * 2**31).astype(np.int32))
    _, time_ranks = np.unique(times, return_inverse=True)
    order = order[stable_order(time_ranks[order])]
    return order[stable_order(users[order])]


def _lexsort(*keys: np.ndarray) -> np.ndarray:
    """`np.lexsort` with the main key first. It is faster, as only ties are sorted by the others."""
    order = np.argsort(keys[0])
    main = keys[0][order]
    is_tie = main[1:] == main[:-1]
    tied = np.flatnonzero(np.append(is_tie, False) | np.append(False, is_tie))
    order[tied] = order[tied][np.lexsort([key[order[tied]] for key in reversed(keys)])]
    return order
