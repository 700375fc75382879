"""The people who are most like you have this. They vote by the square of what they share."""

from skcf._data.products import scaled
from skcf._kernels.rows import Rows
from skcf._recommend.log import EventLog
from skcf._recommend.signal import Neighbors, Product, Signal

_COUNT_POWER = 0.2  # A vote for what everyone has says less.


def _both_ways(log: EventLog) -> tuple[Rows, Rows]:
    """Each item's users, to find the neighbours by; and each user's items, which get the votes."""
    items_of = scaled(log.short_rows, log.user_counts**-0.5, log.item_counts**-_COUNT_POWER)
    return log.users_of, items_of


SIGNALS = [
    Signal("user_knn", Neighbors(_both_ways), prior=0.4),
    Signal("user_knn × popularity", Product("user_knn", "popularity")),
]
