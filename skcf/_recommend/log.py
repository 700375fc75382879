"""A log of events in the forms that signals are learnt from. Each is worked out when first used.

A *visit* is a run of one user's events with no gap of over `VISIT_GAP` seconds.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skcf._data.products import among, scaled, subsampled, transposed
from skcf._data.sparse import count_codes, lengths, previous_entries, starts_of
from skcf._kernels.rows import Rows
from skcf._kernels.signals import VISIT_GAP, Histories
from skcf._recommend.events import Events

# The fewest and the most items in the dense tables, whose cost is cubic. Between those, that cost
# is kept in step with the pairs of common items that users have, which other tables pay for.
HEAD_SIZES = 1280, 3584
_HEAD_PER_ROOT = 4.5  # items, per cube root of that number of pairs
MOST_VECTORS = 2**16  # This bounds the memory and the time of the SVD.
# Rows and columns are sampled down to about these lengths, so that no walk is quadratic.
_LONGEST_ROW = 256
_LONGEST_COLUMN = 128
_WIDEST_RATIO = 1e12  # of a weight to the typical one, which keeps sums within float32
# Under this share of the events, repeats or unusual quantities are strays, and get no signal.
_STRAY_SHARE = 0.02
_LEAST_BASKETS = 0.1  # of the events. With fewer, the latest events stand for a visit.
_LEAST_ORDER = 0.25  # of the waits between events are above 0 if baskets have four items


@dataclass(frozen=True, eq=False)
class EventLog:
    """Events in order of user and then time, with items as codes."""

    n_users: int
    n_items: int
    users: np.ndarray  # uint32, as are all codes here
    items: np.ndarray
    times: np.ndarray | None  # in seconds
    n_visits: np.ndarray  # 1 with times. Without, each pair is one event, and has its count here.
    quantities: np.ndarray  # the weights, over their median
    liked: np.ndarray | None  # None without ratings

    @classmethod
    @np.errstate(over="ignore")  # Ratios of extreme weights are clipped.
    def of(cls, events: Events, liked_pairs: np.ndarray | None) -> "EventLog":
        """`liked_pairs` has an entry for each of the ratings of the events."""
        weights, n_visits = events.weights, events.row_counts
        if events.times is None:
            # The rows count the visits, or else the weights do, in units of the lowest usual one.
            unit = np.quantile(weights, _STRAY_SHARE, method="lower")
            counts = (weights / unit).clip(1, _WIDEST_RATIO)
            trust = events.trust_in_counts  # 1 for the weights, 0 for the rows
            n_visits = counts**trust * n_visits ** (1 - trust)  # a geometric mean of both readings
        quantities = (weights / np.median(weights)).clip(1 / _WIDEST_RATIO, _WIDEST_RATIO)
        return cls(
            n_users=len(events.ratings.users),
            n_items=events.n_items,
            users=events.users,
            items=events.items,
            times=events.times,
            n_visits=n_visits.astype(np.float32),
            quantities=quantities.astype(np.float32),
            liked=None if liked_pairs is None else liked_pairs[events.pairs],
        )

    def __len__(self) -> int:
        return len(self.items)

    def select(self, is_kept: np.ndarray) -> "EventLog":
        """Some of the events, with the same codes."""
        names = "users", "items", "times", "n_visits", "quantities", "liked"
        columns = {name: getattr(self, name) for name in names}
        return replace(self, **{n: x[is_kept] for n, x in columns.items() if x is not None})

    # Histories

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each user's events start, and then where the last one's end."""
        return starts_of(count_codes(self.users, self.n_users))

    @cached_property
    def positions(self) -> np.ndarray:
        """For each event, how many its user had before it."""
        return np.arange(len(self)) - self.starts[self.users]

    @cached_property
    def previous(self) -> np.ndarray:
        """For each event, its user's one before it with the same item, or −1."""
        return previous_entries(self.starts, self.items)

    @cached_property
    def visit_numbers(self) -> np.ndarray:
        """For each event, a number that is equal within a visit, and rises by 1 to the next."""
        if self.times is None:
            return np.arange(len(self), dtype=np.int32)
        is_after_gap = np.diff(self.times, prepend=-np.inf) > VISIT_GAP
        return np.cumsum(is_after_gap | (self.positions == 0), dtype=np.int32)

    @cached_property
    def is_item_visit(self) -> np.ndarray:
        """Whether each event is the first with its item in its visit."""
        return (self.previous < 0) | (self.visit_numbers[self.previous] != self.visit_numbers)

    @cached_property
    def histories(self) -> Histories:
        """The events as the compiled pass reads them."""
        return Histories(
            items=self.items,
            visit_numbers=self.visit_numbers,
            n_visits=self.n_visits,
            quantities=self.quantities,
            liked=np.ones(len(self), bool) if self.liked is None else self.liked,
            times=np.full(len(self), -np.inf) if self.times is None else self.times,
        )

    @cached_property
    def span(self) -> float:
        """The seconds that the log covers, judged from its middle 80%, in case of stray dates."""
        if self.times is None:
            return 0.0
        early, late = np.quantile(self.times[self.is_item_visit], [0.1, 0.9])
        return max(float(late - early) / 0.8, 1.0)

    @cached_property
    def usual_wait(self) -> float:
        """The median of the seconds from one event of a user to their next."""
        follows = (self.is_item_visit & (self.positions > 0))[1:]
        if self.times is None or not follows.any():
            return 0.0
        return float(np.quantile(np.diff(self.times)[follows], 0.5, method="lower"))

    @cached_property
    def has_repeats(self) -> bool:
        """Whether users come back to their items."""
        is_repeat = (self.previous >= 0) | (self.n_visits >= 2)
        return bool(is_repeat.mean() > _STRAY_SHARE)

    @cached_property
    def has_quantities(self) -> bool:
        """Whether the events differ in weight."""
        return bool(np.mean(self.quantities != 1) > _STRAY_SHARE)

    # Who has what

    @cached_property
    def by_user(self) -> Rows:
        """Each user's distinct items, with the value 1."""
        is_first = self.previous < 0
        starts = starts_of(count_codes(self.users[is_first], self.n_users))
        return Rows(starts, self.items[is_first], np.ones(starts[-1], np.float32))

    @cached_property
    def by_item(self) -> Rows:
        """Each item's distinct users, with the value 1."""
        return transposed(self.by_user, self.n_items)

    @cached_property
    def user_counts(self) -> np.ndarray:
        """How many items each user has, and at least 1."""
        return np.maximum(lengths(self.by_user), 1).astype(np.float32)

    @cached_property
    def item_counts(self) -> np.ndarray:
        """How many users each item has, and at least 1."""
        return np.maximum(lengths(self.by_item), 1).astype(np.float32)

    @cached_property
    def short_rows(self) -> Rows:
        """`by_user`, with long rows sampled."""
        return subsampled(self.by_user, _LONGEST_ROW, alike=False)

    @cached_property
    def short_columns(self) -> Rows:
        """`by_item`, with long rows sampled so that they favour the same users."""
        return subsampled(self.by_item, _LONGEST_COLUMN, alike=True)

    @cached_property
    def users_of(self) -> Rows:
        """Each item's sampled users, weighted as for a cosine: by 1/√(item's × user's count)."""
        return scaled(self.short_columns, self.item_counts**-0.5, self.user_counts**-0.5)

    @cached_property
    def common_items(self) -> np.ndarray:
        """The most popular items, in order. Only they have vectors."""
        return np.argsort(-self.item_counts, kind="stable")[:MOST_VECTORS].astype(np.uint32)

    @cached_property
    def head(self) -> np.ndarray:
        """The first of the `common_items`. Only they are in the dense tables."""
        fewest, most = HEAD_SIZES
        n_common = lengths(among(self.by_user, self.common_items[:most], self.n_items))
        size = _HEAD_PER_ROOT * np.cbrt(np.square(n_common, dtype=np.float64).sum())
        return self.common_items[: int(np.clip(size, fewest, most))]


def has_order(log: EventLog) -> bool:
    """Whether enough events are later than their user's one before. A basket has no order."""
    if log.times is None:
        return False
    waits = np.diff(log.times)[log.is_item_visit[1:] & (log.positions[1:] > 0)]
    return bool(np.count_nonzero(waits) > _LEAST_ORDER * len(waits))


def has_baskets(log: EventLog) -> bool:
    """Whether users come back, and then pick up several items on one visit."""
    is_later_visit = log.visit_numbers > log.visit_numbers[log.starts[log.users]]
    continues_visit = np.diff(log.visit_numbers, prepend=-1) == 0
    return bool(np.mean(is_later_visit & continues_visit) > _LEAST_BASKETS)


def may_have_carts(log: EventLog) -> bool:
    """Whether the log has baskets, or has no times and so cannot show them."""
    return log.times is None or has_baskets(log)
