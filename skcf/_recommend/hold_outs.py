"""Events that are hidden from the model in the ways that lists are used, for the ranker to learn.

With times, nothing from a list's moment on is shown. Tables that knew later events would teach the
ranker to seek items whose users are yet to come, which no real list can do.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from skcf._data.moments import just_after
from skcf._data.products import lots
from skcf._data.sparse import entries_between, pair_keys, row_codes, starts_of
from skcf._kernels.rows import Rows
from skcf._recommend.events import Events, Histories
from skcf._recommend.signals import BATCH
from skcf._recommend.trends import Trends

# More lists than these no longer improve the ranker, and take time.
_MOST_GAP_LISTS = 6000
_MOST_RETURNS = 2000
_MOST_NEWCOMERS = 250  # for each cut-off
_MOST_VISITS = 4000
_VISITS_PER_USER = 12  # for each cut-off, so that a few busy users do not supply them all
_CUT_OFFS = 0.9, 0.8, 0.7, 0.6  # shares of the events; the latest is most like the present
_GAP_SHARE = 0.2


class Cases(NamedTuple):
    """A batch of lists to be made, and the items that each should hold. A user may have several."""

    users: np.ndarray
    histories: Histories
    moments: np.ndarray | None
    held: Rows


class HoldOut(NamedTuple):
    shown: Histories  # what the tables are learnt from
    trends: Trends | None
    batches: list[Callable[[], Cases]]  # made when needed, as long histories take much memory


def hold_outs(events: Events, liked: np.ndarray | None) -> Iterator[HoldOut]:
    """The periods after some cut-offs or, if times cannot split the log, gaps in users' items."""
    whole = events.histories(liked)
    if whole.times is not None and whole.times.min() < np.quantile(whole.times, _CUT_OFFS[0]):
        yield from _after_cut_offs(events, whole, liked)
        return
    users = events.users
    is_asked = _sample(np.bincount(users) > 1, _MOST_GAP_LISTS)
    is_held = is_asked[users] & (lots(events.items, users) < _GAP_SHARE)
    if is_held.all():
        return
    shown = events.histories(liked, ~is_held)._replace(has_counts=whole.has_counts)
    starts = starts_of(np.bincount(users[is_held], minlength=len(is_asked)))
    items, trends = events.items[is_held], Trends.of(shown, events.n_items)

    def cases(users: np.ndarray) -> Cases:
        moments = None if trends is None else np.full(len(users), trends.now)
        held = _items_between(items, starts[users], starts[users + 1])
        return Cases(users, shown.of(users), moments, held)

    asked = np.flatnonzero(np.diff(starts))
    batches: list[Callable[[], Cases]] = [partial(cases, asked[part]) for part in _batches(asked)]
    yield HoldOut(shown, trends, batches)


class Stretches(NamedTuple):
    """For each list, a run of one user's events that is held out. Their earlier ones are shown."""

    firsts: np.ndarray  # places among all events
    stops: np.ndarray
    moments: np.ndarray

    def of(self, part: slice) -> "Stretches":
        return Stretches(self.firsts[part], self.stops[part], self.moments[part])


def _after_cut_offs(
    events: Events, whole: Histories, liked: np.ndarray | None
) -> Iterator[HoldOut]:
    """Each period's lists are made with tables from before it, and trends from before each list."""
    assert whole.events is not None
    assert whole.times is not None
    times, trends = whole.times, Trends.of(whole, events.n_items)
    users, starts = events.users, whole.events.starts
    stop, n_returns = np.inf, 0
    for start in np.unique(np.quantile(times, _CUT_OFFS, method="higher"))[::-1]:
        if start == times.min() or n_returns >= _MOST_RETURNS:
            return
        is_shown, is_in_period = times < start, (times >= start) & (times < stop)
        n_shown = np.bincount(users[is_shown], minlength=len(starts) - 1)
        n_in_period = np.bincount(users[is_in_period], minlength=len(starts) - 1)

        # A return: all that a user did in the period, foreseen from the end of what is shown.
        is_back = (n_in_period > 0) & (n_shown > 0)
        is_new = (n_in_period > 0) & (n_shown == 0)
        asked = np.flatnonzero(_sample(is_back, _MOST_RETURNS) | _sample(is_new, _MOST_NEWCOMERS))
        firsts = starts[asked] + n_shown[asked]
        now = just_after(times[is_shown].max())  # as for a plain `recommend()`
        returns = Stretches(firsts, firsts + n_in_period[asked], np.full(len(asked), now))

        # If few users came back, more periods follow, and they share out the visits.
        share = np.clip(is_back.sum() / _MOST_RETURNS, 1 / len(_CUT_OFFS), 1)
        visits = _visits(whole, users, is_in_period, int(share * _MOST_VISITS))
        batches: list[Callable[[], Cases]] = [
            partial(_cases, events, whole, liked, stretches.of(part))
            for stretches in (returns, visits)
            for part in _batches(stretches.firsts)
        ]
        shown = events.histories(liked, is_shown)._replace(has_counts=whole.has_counts)
        yield HoldOut(shown, trends, batches)
        stop, n_returns = start, n_returns + is_back.sum()


def _visits(whole: Histories, users: np.ndarray, is_in_period: np.ndarray, most: int) -> Stretches:
    """Visits that go on: a user's next few events, from some point in the period."""
    assert whole.events is not None
    assert whole.times is not None
    starts, places = whole.events.starts, np.flatnonzero(is_in_period)
    places = places[places > starts[users[places]]]  # A user's first event has no history.
    # The draws of a user with n events run from 0 to n, so each user is as likely to be picked.
    draws = lots(places) * np.bincount(users[places])[users[places]]
    picked = np.argsort(draws, kind="stable")[:most]
    firsts = np.sort(places[picked[draws[picked] < _VISITS_PER_USER]])
    owners = users[firsts]
    # As when a fifth of a history is held out, but no more than one list could hope to foresee.
    n_held = np.clip((firsts - starts[owners]) // 4, 1, 5)
    return Stretches(firsts, np.minimum(firsts + n_held, starts[owners + 1]), whole.times[firsts])


def _cases(
    events: Events, whole: Histories, liked: np.ndarray | None, stretches: Stretches
) -> Cases:
    """The lists of some stretches, each with the history that its user had before it."""
    assert whole.events is not None
    assert whole.times is not None
    users = np.searchsorted(whole.events.starts, stretches.firsts, side="right") - 1
    starts, entries = entries_between(whole.events.starts[users], stretches.firsts)
    earlier = Rows(starts, whole.events.columns[entries], whole.events.values[entries])

    rows_of_entries = row_codes(starts)
    keys = pair_keys(rows_of_entries, events.pairs[entries])
    _, one_each, pair_of_entry = np.unique(keys, return_index=True, return_inverse=True)
    rows, pairs = rows_of_entries[one_each], events.pairs[entries[one_each]]
    items = Rows(
        starts=starts_of(np.bincount(rows, minlength=len(users))),
        columns=events.ratings.item_codes[pairs],
        values=np.bincount(pair_of_entry, earlier.values).astype(np.float32),
    )
    likes = None if liked is None else liked[pairs]
    histories = Histories(items, likes, earlier, whole.times[entries], whole.has_counts)
    held = _items_between(whole.events.columns, stretches.firsts, stretches.stops)
    return Cases(users, histories, stretches.moments, held)


def _items_between(items: np.ndarray, firsts: np.ndarray, stops: np.ndarray) -> Rows:
    starts, entries = entries_between(firsts, stops)
    return Rows(starts, items[entries], np.ones(len(entries), np.float32))


def _sample(is_eligible: np.ndarray, size: int) -> np.ndarray:
    """About `size` of the eligible users, or all if they are fewer."""
    return is_eligible & (lots(np.arange(len(is_eligible))) * is_eligible.sum() <= size)


def _batches(lists: np.ndarray) -> list[slice]:
    return [slice(start, start + BATCH) for start in range(0, len(lists), BATCH)]
