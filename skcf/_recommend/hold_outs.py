"""Events that are hidden from the model in the ways that lists are used, for the ranker to learn.

With times, a list sees no later events, but those of its own user's cart. Tables that knew
later events would teach the ranker to seek items whose users are yet to come, which no real list
can do. So the log is cut, and each later *period* gives lists of two kinds: a *return* foresees all
that a user did in it, and a *visit* their next few events from some point in it. Without times,
items are hidden at random, as *gaps*.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skcf._data.moments import just_after
from skcf._data.products import hash_uniform
from skcf._data.sparse import count_codes, entries_between, kept, lengths, select_rows
from skcf._kernels.rows import Rows
from skcf._kernels.scoring import Cases
from skcf._kernels.signals import Histories
from skcf._recommend.log import EventLog

# More lists than these no longer improve the ranker, and take time.
_MOST_LISTS = 4000  # with gaps, or of visits
_MOST_RETURNS = 2000  # for each cut-off
_MOST_NEWCOMERS = 250  # for each cut-off
_SHORT_HISTORY = 10  # events. Such lists are quick and seldom hold a hit, so there are more.
_VISITS_PER_USER = 12  # for each cut-off, so that a few busy users do not supply them all
_SMALL_CART = 4  # items
_CUT_OFFS = 0.9, 0.8, 0.7, 0.6  # shares of the events; the latest is most like the present
# Each cut-off costs a set of tables. An earlier one follows until so many users have come back.
_ENOUGH_RETURNS = 1200
_SESSION_SHARE = 0.1  # of a period's lists, under which next to nobody has come back
_LARGE_LOG = 50 * _MOST_LISTS  # events. One period of such a log supplies enough lists of visits.
_GAP_SHARE = 0.2  # as in the usual split of 80 to 20


class HoldOut(NamedTuple):
    shown: EventLog  # what the tables are learnt from
    has_gaps: bool  # whether events are hidden from within it, and not after it
    events: Histories  # those that the cases point into
    cases: Cases
    held: Rows  # for each case: the items that its list should hold. With gaps, values are visits.


class Stretches(NamedTuple):
    """For each list, a run of one user's events that is held out. Their earlier ones are shown."""

    firsts: np.ndarray  # places among all events
    stops: np.ndarray
    moments: np.ndarray


def hold_outs(log: EventLog) -> list[Callable[[], HoldOut]]:
    """The periods after some cut-offs or, if times cannot split the log, gaps in users' items.

    Each is made when it is needed, as it holds a copy of most of the log.
    """
    periods = [] if log.times is None else _periods(log, log.times[log.is_item_visit])
    if not periods:
        return [partial(_with_gaps, log)]
    return [partial(_after_cut_off, log, *period, len(periods)) for period in periods]


def _with_gaps(log: EventLog) -> HoldOut:
    """Hide a fifth of some users' items, and a fifth of their visits with each item that is left.

    Without times, the log has one event for each user and item, which holds all their visits.
    """
    is_asked = _sample(np.diff(log.starts) > 1, _most_lists(log))[log.users]
    is_hidden = is_asked & (hash_uniform(log.items, log.users) < _GAP_SHARE)
    is_hidden[0] = False  # Something must be left to learn from.
    rounding = hash_uniform(log.users, log.items)  # Swapped arguments give an independent draw.
    n_held = np.floor(_GAP_SHARE * log.n_visits + rounding).astype(np.float32)
    n_held[~is_asked | (log.n_visits < 2)] = 0
    quantities = log.quantities * (1 - n_held / log.n_visits)
    shown = replace(log, n_visits=log.n_visits - n_held, quantities=quantities).select(~is_hidden)

    # A hidden item is new to its user, and a new item is one hit whatever its visits.
    held = kept(Rows(log.starts, log.items, np.maximum(n_held, 1)), is_hidden | (n_held > 0))
    users = np.flatnonzero(lengths(held))
    held = select_rows(held, users)
    moments = np.full(len(users), 0.0 if log.times is None else just_after(log.times.max()))
    cases = _cases(users, shown.starts[users], shown.starts[users + 1], moments)
    return HoldOut(shown, has_gaps=True, events=shown.histories, cases=cases, held=held)


def _periods(log: EventLog, times: np.ndarray) -> list[tuple[float, float, Stretches]]:
    """Each period's start, stop and returns, the latest first. It cuts at quantiles of `times`."""
    periods: list[tuple[float, float, Stretches]] = []
    stop = np.inf
    n_returns = 0
    for start in np.unique(np.quantile(times, _CUT_OFFS, method="higher"))[::-1]:
        if start == times.min() or n_returns >= _ENOUGH_RETURNS:
            break
        returns = _returns(log, start, stop)
        periods.append((start, stop, returns))
        n_back = int(np.count_nonzero(log.positions[returns.firsts]))  # users with earlier events
        n_returns += n_back
        stop = start
        # In a large log of sessions nobody comes back, and earlier periods would not change that.
        if n_back < _SESSION_SHARE * len(returns.firsts) and len(times) > _LARGE_LOG:
            break
    return periods


def _after_cut_off(
    log: EventLog, start: float, stop: float, returns: Stretches, n_periods: int
) -> HoldOut:
    """A period's lists are made with tables from before it, and trends from before each list."""
    assert log.times is not None
    is_in_period = (log.times >= start) & (log.times < stop)
    visits = _visits(log, is_in_period, most=_most_lists(log) // n_periods)
    firsts, stops, moments = map(np.concatenate, zip(returns, visits, strict=True))
    users = log.users[firsts]
    held_starts, events = entries_between(firsts, stops)
    held = Rows(held_starts, log.items[events], np.ones(len(events), np.float32))
    cases = _cases(users, log.starts[users], firsts, moments)
    shown = log.select(log.times < start)
    return HoldOut(shown, has_gaps=False, events=log.histories, cases=cases, held=held)


def _most_lists(log: EventLog) -> int:
    return 2 * _MOST_LISTS if len(log) < _SHORT_HISTORY * log.n_users else _MOST_LISTS


def _cases(users: np.ndarray, firsts: np.ndarray, stops: np.ndarray, moments: np.ndarray) -> Cases:
    return Cases(users.astype(np.int32), firsts, stops, moments, trusts=np.ones(len(users)))


def _returns(log: EventLog, start: float, stop: float) -> Stretches:
    """All that some users did in a period, foreseen from its start."""
    assert log.times is not None
    is_shown = log.times < start
    n_shown = count_codes(log.users[is_shown], log.n_users)
    n_in_period = count_codes(log.users[~is_shown & (log.times < stop)], log.n_users)
    is_back = (n_in_period > 0) & (n_shown > 0)
    is_new = (n_in_period > 0) & (n_shown == 0)
    users = np.flatnonzero(_sample(is_back, _MOST_RETURNS) | _sample(is_new, _MOST_NEWCOMERS))
    firsts = log.starts[users] + n_shown[users]
    now = just_after(log.times[is_shown].max())  # as for a plain `recommend()`
    return Stretches(firsts, firsts + n_in_period[users], np.full(len(users), now))


def _visits(log: EventLog, is_in_period: np.ndarray, most: int) -> Stretches:
    """Visits that go on: a user's next few events, from some point in the period."""
    assert log.times is not None
    events = np.flatnonzero(is_in_period & (log.positions > 0))  # A first event has no history.
    users = log.users[events]
    basket_starts = _basket_starts(log)
    baskets = basket_starts.searchsorted(events, "right") - 1
    # Lists are mostly asked for while a cart is small, so a long basket's later events count less.
    weights = 1 / np.maximum(1 + events - basket_starts[baskets], _SMALL_CART)
    shares = weights / np.bincount(users, weights)[users]  # They add up to 1 for each user.
    # Priority sampling. A draw is under k with the chance k × share, so a user has about k such.
    draws = hash_uniform(events) / shares
    picked = np.argsort(draws, kind="stable")[:most]
    picked = np.sort(picked[draws[picked] < _VISITS_PER_USER])
    firsts = events[picked]

    # As when a fifth of a history is held out, but no more than one list could hope to foresee.
    n_held = np.clip(log.positions[firsts] // 4, 1, 5)
    stops = np.minimum(firsts + n_held, log.starts[log.users[firsts] + 1])
    # A basket has no order, so any of the rest of it may come next.
    stops = np.maximum(stops, basket_starts[baskets[picked] + 1])
    return Stretches(firsts, stops, log.times[firsts])


def _basket_starts(log: EventLog) -> np.ndarray:
    """Where each run of one user's events at one time starts, and then where the last one ends."""
    assert log.times is not None
    opens_basket = (np.diff(log.times, prepend=-np.inf) != 0) | (log.positions == 0)
    return np.append(np.flatnonzero(opens_basket), len(log))


def _sample(is_eligible: np.ndarray, size: int) -> np.ndarray:
    """About `size` of the eligible users, or all if they are fewer."""
    return is_eligible & (hash_uniform(np.arange(len(is_eligible))) * is_eligible.sum() <= size)
