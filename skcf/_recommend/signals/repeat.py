"""You had it before: on how many visits, how lately, and whether people come back to it.

These speak only for the user's own items, which are listed with `exclude_seen=False`.
"""

import numpy as np

from skcf._kernels.signals import BY_TIME, BY_VISITS, VISITS
from skcf._recommend.log import EventLog, has_baskets
from skcf._recommend.signal import QUANTITY, RECENT, THIS_VISIT, Own, Signal, Trait, View

_SHRINKAGE = 20  # imagined visits at the usual rate, so that a rare item's rate is not a fluke


def _repeat_rates(log: EventLog) -> np.ndarray:
    """Of its users' later visits, the percentage that had the item again.

    Without times, it is the share of each user's visits with it that came after the first.
    """
    if log.times is None:
        again = 1 - 1 / log.n_visits
        chances = np.ones(len(log))
    else:
        is_first = log.previous < 0
        later_visits = log.visit_numbers[log.starts[log.users + 1] - 1] - log.visit_numbers
        again = log.is_item_visit & ~is_first
        chances = np.where(is_first, later_visits, 0)
    usual = again.sum() / max(chances.sum(), 1)
    n_again = np.bincount(log.items, again, log.n_items)
    n_chances = np.bincount(log.items, chances, log.n_items)
    return 100 * (n_again + _SHRINKAGE * usual) / (n_chances + _SHRINKAGE)


SIGNALS = [
    Signal("own, visits", Own(), View(VISITS), prior=0.8, votes=1),
    Signal("own, recent visits", Own(), View(VISITS, BY_VISITS, half_life=8), prior=0.2, votes=1),
    Signal("own, lately", Own(), View(VISITS, BY_TIME, half_life=0.04)),
    Signal("own, quantity", Own(), QUANTITY),
    Signal("own, recent", Own(), RECENT, prior=0.1),
    Signal("own, this visit", Own(), THIS_VISIT, needs=has_baskets),
    Signal("repeat rate", Trait(_repeat_rates), needs=lambda log: log.has_repeats),
]
