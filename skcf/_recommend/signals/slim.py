"""People who have your items also have this: a sparse regression of each item on its nearest ones.

It is a quick form of SLIM (Ning and Karypis 2011), and reaches every item of the catalogue.
"""

from collections.abc import Callable

import numpy as np

from skcf._data.products import as_rows, largest, positive_rows, scaled
from skcf._data.sparse import row_codes, select_rows
from skcf._kernels.products import regress_in_turn
from skcf._kernels.rows import Rows
from skcf._recommend.log import EventLog, has_order, may_have_carts
from skcf._recommend.signal import (
    DISLIKED,
    LAST,
    LIKED,
    QUANTITY,
    RARE,
    RECENT,
    THIS_VISIT,
    Product,
    Signal,
    SparseTable,
)

_MOST_NEIGHBORS = 192  # A regression's time goes with this.
_NEIGHBORS_PER_USER = 8  # A rare item has too little evidence for many.
_RIDGE = 2.0  # beside columns of length 1, so each step of the descent goes a third of the way
_USER_POWER = 0.05  # A user with many items says a little less about each pair of them.
_COUNT_POWER = 0.25  # A cosine with a rare item is more often a fluke.


def _regressions(log: EventLog) -> Callable[[np.ndarray], Rows]:
    """A function from items to their rows: the weights of the neighbours that predict each."""
    discounts = log.user_counts**-_USER_POWER
    by_item, scales = _unit_rows(log.by_item, discounts)
    short_columns, _ = _unit_rows(log.short_columns, discounts)
    preferences = log.item_counts**_COUNT_POWER  # These only choose and order the neighbours.
    by_user = scaled(log.short_rows, discounts, scales * preferences)
    size = min(_MOST_NEIGHBORS, log.n_items)

    def regress(items: np.ndarray) -> Rows:
        users = select_rows(by_item, items)
        selves = as_rows(items[:, None])
        neighbors, weights = largest(users, by_user, log.n_items, size, skipped=selves)
        weights /= preferences[neighbors]  # Now they are cosines.
        weights[np.arange(size) >= _NEIGHBORS_PER_USER * log.item_counts[items, None]] = 0
        fitted = np.zeros(log.n_users, np.float32)  # work space
        regress_in_turn(short_columns, neighbors, _RIDGE, fitted, weights)
        # Halfway back from columns of length 1, which did best on validation rows.
        weights *= (log.item_counts[items, None] / log.item_counts[neighbors]) ** 0.25
        return positive_rows(neighbors, weights)

    return regress


def _unit_rows(by_item: Rows, discounts: np.ndarray) -> tuple[Rows, np.ndarray]:
    """Each item's discounted users, scaled to length 1; and those scales."""
    n_items = len(by_item.starts) - 1
    squares = np.bincount(row_codes(by_item.starts), discounts[by_item.columns] ** 2, n_items)
    scales = np.where(squares > 0, squares, 1) ** -0.5
    return scaled(by_item, scales, discounts), scales


TABLE = SparseTable(_regressions, longest=512)
SIGNALS = [
    Signal("slim", TABLE, prior=0.8, votes=1),
    Signal("slim, rare", TABLE, RARE),
    Signal("slim, liked", TABLE, LIKED, prior=0.2),
    Signal("slim, disliked", TABLE, DISLIKED, prior=-0.2),
    Signal("slim, quantity", TABLE, QUANTITY, prior=0.1, needs=lambda log: log.times is None),
    Signal("slim, recent", TABLE, RECENT, prior=0.2, votes=1),
    Signal("slim, last", TABLE, LAST, needs=has_order),
    # A log without times has no visits to learn from, so there this one keeps its prior weight.
    Signal("slim, this visit", TABLE, THIS_VISIT, prior=0.8, votes=1, needs=may_have_carts),
    Signal("slim, squared", Product("slim", "slim")),
    Signal("slim × user_knn", Product("slim", "user_knn")),
    Signal("slim × svd", Product("slim", "svd")),
    Signal("slim × popularity", Product("slim", "popularity")),
]
