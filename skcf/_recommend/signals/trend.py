"""Many people have it, or picked it up lately. Nobody adds more than 1 to any of these counts."""

import numpy as np

from skcf._recommend.log import EventLog
from skcf._recommend.signal import Product, Signal, Trait, Trend

_DAY = 86_400


def _has_only_quantities(log: EventLog) -> bool:
    return log.times is None and log.has_quantities


def _volumes(log: EventLog) -> np.ndarray:
    """For a log without times: each user counts a half at the typical quantity, and at most 1."""
    return np.bincount(log.items, log.quantities / (log.quantities + 1), log.n_items)


def _on_returns(log: EventLog) -> np.ndarray:
    """Each event's weight: 0 on a user's first day, and later 1/√k for the k-th of a visit.

    Newcomers work through the classics, so what returning users pick up is a trend of its own.
    """
    assert log.times is not None
    is_back = log.times - log.times[log.starts[log.users]] > _DAY
    events = np.arange(len(log))
    opens_visit = np.diff(log.visit_numbers, prepend=-1) > 0
    n_in_visit = 1 + events - np.maximum.accumulate(np.where(opens_visit, events, 0))
    return is_back / np.sqrt(n_in_visit)


def _debuts(log: EventLog) -> np.ndarray:
    """Each event's weight: 1 for an item's first, shared out if several tie, and else 0."""
    assert log.times is not None
    first_times = np.full(log.n_items, np.inf)
    np.minimum.at(first_times, log.items, log.times)
    is_first = log.times == first_times[log.items]
    return is_first / np.bincount(log.items, is_first, log.n_items)[log.items]


SIGNALS = [
    Signal("volume", Trait(_volumes), prior=0.3, needs=_has_only_quantities),
    Signal("popularity", Trend(np.inf), prior=0.5, votes=0.02),
    Signal("trend, 0.5%", Trend(0.005)),
    Signal("trend, 2.5%", Trend(0.025), prior=0.3, votes=1),
    Signal("trend, 10%", Trend(0.1), prior=0.3, votes=0.25),
    Signal("trend, 2.5%, on returns", Trend(0.025, _on_returns)),
    Signal("trend, 10%, on returns", Trend(0.1, _on_returns)),
    Signal("popularity, on returns", Trend(np.inf, _on_returns)),
    Signal("newness", Trend(0.4, _debuts)),
    Signal("popularity, squared", Product("popularity", "popularity")),
    Signal("trend × popularity", Product("trend, 2.5%", "popularity")),
]
