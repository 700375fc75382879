"""It tends to come next, after the items that you had last.

Counts of transitions reach every item. Among the most popular ones, the *head*, a ridge regression
from the faded history to the next item also takes out what other items explain (after SLIST, Choi
and others 2021). In both, all of a user's events with an item weigh 1 together.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack

from skcf._data.products import as_rows, largest, places_among, positive_rows, to_dense, transposed
from skcf._data.sparse import select_rows
from skcf._kernels.products import add_up_with_decay
from skcf._kernels.rows import Rows
from skcf._recommend.log import EventLog, has_order
from skcf._recommend.signal import LAST, LATEST, RECENT, DenseTable, Product, Signal, SparseTable
from skcf._utils.parallel import blocks_of_rows

# On validation rows, a shorter window of events with a faster decay was 1% worse.
_WINDOW, _WINDOW_DECAY = 8, 0.75
_MOST_PREDECESSORS = 128  # for each item, which bounds the table
_HALF_LIFE = 2  # events, in the regression. On validation rows, 1 and 5 were up to 1% worse.
_RIDGE = 0.3  # of the mean of the Gram matrix's diagonal, on top of each item's own entry there


def _shares(log: EventLog) -> np.ndarray:
    """For each event, 1 over the number of its user's events with its item."""
    firsts = np.where(log.previous < 0, np.arange(len(log)), log.previous)
    while (firsts != (earlier := firsts[firsts])).any():  # Pointer jumping, to the pair's first.
        firsts = earlier
    return (1 / np.bincount(firsts)[firsts]).astype(np.float32)


class _Windows:
    """The items that came just before each event."""

    def __init__(self, log: EventLog, columns: np.ndarray, decay: np.ndarray) -> None:
        """Each event's item has the number in `columns`. `decay` is by gap, from 1."""
        width = len(decay)
        self.columns = sliding_window_view(np.append(np.zeros(width, np.uint32), columns), width)
        self.n_before = np.minimum(log.positions, width)
        # Row n is for an event with only n before it. The nearest comes last.
        self.decays = (np.tri(width + 1, width, -1) * decay)[:, ::-1].astype(np.float32)

    def before(self, events: Rows, weights: np.ndarray) -> Rows:
        """For rows of events, all their windows side by side, each times its event's weight."""
        values = self.decays[self.n_before[events.columns]]
        values *= weights[events.columns, None]
        starts = events.starts * values.shape[1]
        return Rows(starts, self.columns[events.columns].ravel(), values.ravel())


def _events_by_item(log: EventLog) -> Rows:
    """For each item, the places of its events in the log."""
    return transposed(as_rows(log.items[:, None]), log.n_items)


def _transitions(log: EventLog) -> Callable[[np.ndarray], Rows]:
    """A function from items to their rows: the decayed counts of the items that came before."""
    events_of = _events_by_item(log)
    shares = _shares(log)
    windows = _Windows(log, log.items, _WINDOW_DECAY ** np.arange(_WINDOW))
    discounts = log.item_counts**-0.5
    size = min(_MOST_PREDECESSORS, log.n_items)

    def count(items: np.ndarray) -> Rows:
        before = windows.before(select_rows(events_of, items), shares)
        before.values[:] *= discounts[before.columns]
        # A product with a diagonal matrix adds up each row's repeats, and discounts the row.
        diagonal = as_rows(np.arange(len(items))[:, None], discounts[items, None])
        selves = as_rows(items[:, None])
        return positive_rows(*largest(diagonal, before, log.n_items, size, skipped=selves))

    return count


def _next_item_weights(log: EventLog) -> np.ndarray:
    """The ridge regression's weights: a row for each earlier item, and a column for the next."""
    size = len(log.head)
    decay = 0.5 ** (1 / _HALF_LIFE)
    events_of = select_rows(_events_by_item(log), log.head)
    shares = _shares(log)
    places = places_among(log.head, log.n_items)[log.items]  # `size` for those outside the head
    windows = _Windows(log, places, decay ** np.arange(6 * _HALF_LIFE))  # down to 2%

    def sums(weights: np.ndarray) -> np.ndarray:
        """Row i has the weighted sum of the faded histories before the events with item i."""
        out = np.empty((size, size), np.float32)
        for part in blocks_of_rows(events_of.starts, cost=4 * windows.decays.shape[1]):
            before = windows.before(select_rows(events_of, np.arange(size)[part]), weights)
            out[part] = to_dense(before, size + 1)[:, :size]
        return out

    # The Gram matrix sums h·hᵀ over the faded histories h before all events. Two events at p ≤ q
    # add decay^(q − p) · lasting[q] to it, where lasting[q] = Σ share[t] · decay^(2·(t − q − 1))
    # over the user's events t after q. So it takes one window for each event, and not its square.
    has_next = np.append(log.positions[1:] > 0, False)
    backwards = (np.append(shares[1:], 0) * has_next)[::-1].astype(np.float64)
    add_up_with_decay(decay**2 * has_next[::-1], backwards)
    lasting = backwards[::-1].astype(np.float32)
    gram = sums(decay * lasting)  # A window's first weight is 1, at a gap of 1.
    gram += gram.T.copy()
    squares = gram.diagonal() + np.bincount(places, lasting, size + 1)[:size]
    ridges = squares + _RIDGE * squares.mean() + 1e-3  # never 0, even with no pair of events
    np.fill_diagonal(gram, squares + ridges)
    factor, _ = lapack.spotrf(gram.T, overwrite_a=True)
    return lapack.spotrs(factor, sums(shares).T, overwrite_b=True)[0]


TRANSITIONS = SparseTable(_transitions, longest=128)
NEXT_ITEM = DenseTable(_next_item_weights)
SIGNALS = [
    Signal("transitions, latest", TRANSITIONS, LATEST),
    Signal("transitions, last", TRANSITIONS, LAST, prior=0.3, votes=1),
    Signal("transitions, recent", TRANSITIONS, RECENT),
    Signal("transitions, squared", Product("transitions, last", "transitions, last")),
    Signal("next item, latest", NEXT_ITEM, LATEST, needs=has_order),
    Signal("next item, last", NEXT_ITEM, LAST, prior=0.2, votes=0.5, needs=has_order),
    Signal("next item, recent", NEXT_ITEM, RECENT, needs=has_order),
]
