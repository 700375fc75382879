"""Learn the ranker from events that are held out in the ways that lists are used."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from skcf._data.products import lots
from skcf._data.sparse import pair_keys
from skcf._recommend.events import Events, Histories
from skcf._recommend.ranker import Examples, Ranker
from skcf._recommend.signals import BATCH, SHORTLIST, Signals
from skcf._recommend.tables import Matrix, Tables
from skcf._utils.parallel import Run, results_of

FEWEST_EVENTS = 500
_MOST_LISTS = 4000  # of each kind
_CUT_OFFS = 0.9, 0.8, 0.7, 0.6
_LEAST_REPEATS = 0.02  # as a share of all events


class HoldOut(NamedTuple):
    is_shown: np.ndarray  # for each event
    is_held: np.ndarray
    moments: np.ndarray | None  # by user


def learn_rankers(
    events: Events, liked: np.ndarray | None, run: Run
) -> tuple[Ranker, Ranker | None]:
    """The ranker of items that are new to a user; and, if users come back to theirs, of all."""
    if len(events) < FEWEST_EVENTS:
        return Ranker.fixed([]), None
    has_repeats = 1 - len(events.ratings) / len(events) > _LEAST_REPEATS
    found: dict[bool, list[tuple[tuple[str, ...], Examples]]] = {True: [], False: []}
    has_counts = events.histories(liked).has_counts
    for hold_out in _hold_outs(events):
        if not (hold_out.is_held.any() and hold_out.is_shown.any()):
            continue
        histories = events.histories(liked, hold_out.is_shown)._replace(has_counts=has_counts)
        matrix = Matrix(histories.items, len(events.ratings.items))
        signals = Signals(histories, matrix, Tables.learn(histories, matrix, run))
        users = np.unique(events.users[hold_out.is_held]).astype(np.int64)
        hits = np.unique(pair_keys(events.users, events.items)[hold_out.is_held])
        for exclude_seen in [True, False][: 1 + has_repeats]:
            ask = partial(_examples, signals, histories, hold_out.moments, hits, exclude_seen)
            batches = [users[start : start + BATCH] for start in range(0, len(users), BATCH)]
            found[exclude_seen] += results_of([partial(ask, batch) for batch in batches], run)
        del signals, matrix, histories, ask  # Else two sets of tables would be held at once.
    return _ranker(found[True], run), _ranker(found[False], run) if has_repeats else None


def _ranker(found: list[tuple[tuple[str, ...], Examples]], run: Run) -> Ranker:
    batches = [examples for _, examples in found if len(examples.contexts)]
    return Ranker.learn(found[0][0], batches, run) if batches else Ranker.fixed([])


def _hold_outs(events: Events) -> Iterator[HoldOut]:
    users, times = events.users, events.times
    if times is None:  # Gaps in what users have: a random fifth.
        is_asked = _sample(np.bincount(users) > 1, 1.5 * _MOST_LISTS)
        is_held = is_asked[users] & (lots(events.items, users) < 0.2)
        yield HoldOut(~is_held, is_held, None)
        return
    n_lists = 0
    for share in _CUT_OFFS:
        hold_out, n_returning = _after_cut_off(users, times, share)
        if n_lists == 0 and n_returning > 2 * _MOST_LISTS:
            # With so many users, one set of tables can serve both kinds of example.
            yield _with_last_events(users, times, hold_out)
            return
        yield hold_out
        if (n_lists := n_lists + min(n_returning, _MOST_LISTS // 2)) > _MOST_LISTS // 2:
            break
    nothing = np.zeros(len(users), bool)
    yield _with_last_events(users, times, HoldOut(~nothing, nothing, None))


def _after_cut_off(users: np.ndarray, times: np.ndarray, share: float) -> tuple[HoldOut, int]:
    """A return: what users did in the next tenth of the events. Also, how many came back."""
    start, stop = np.quantile(times, [share, share + 0.1], method="lower")
    is_shown, is_held, n_users = times <= start, (times > start) & (times <= stop), users[-1] + 1
    is_known, is_active = (np.bincount(users[x], None, n_users) > 0 for x in (is_shown, is_held))
    is_asked = _sample(is_active & is_known, _MOST_LISTS / 2)
    is_asked |= _sample(is_active & ~is_known, _MOST_LISTS / 16)
    hold_out = HoldOut(is_shown, is_held & is_asked[users], np.full(n_users, start))
    return hold_out, int(np.sum(is_active & is_known))


def _with_last_events(users: np.ndarray, times: np.ndarray, base: HoldOut) -> HoldOut:
    """A visit that goes on: the last shown events of other users, with lists for the first."""
    totals = np.bincount(users)
    counts, taken = (np.bincount(users[x], None, len(totals)) for x in base[:2])
    is_asked = _sample((counts > 1) & (taken == 0), _MOST_LISTS, reverse=True)
    firsts = np.cumsum(totals) - totals + counts - np.clip(counts // 5, 1, 5)
    is_last = base.is_shown & is_asked[users] & (np.arange(len(users)) >= firsts[users])
    moments = (
        times[firsts] if base.moments is None else np.where(is_asked, times[firsts], base.moments)
    )
    return HoldOut(base.is_shown & ~is_last, base.is_held | is_last, moments)


def _sample(is_eligible: np.ndarray, size: float, reverse: bool = False) -> np.ndarray:
    """About `size` users. A reversed sample has those that a plain one takes last."""
    draws = lots(np.arange(len(is_eligible)))
    return is_eligible & ((1 - draws if reverse else draws) * is_eligible.sum() <= size)


def _examples(
    signals: Signals,
    histories: Histories,
    moments: np.ndarray | None,
    hits: np.ndarray,
    exclude_seen: bool,
    users: np.ndarray,
) -> tuple[tuple[str, ...], Examples]:
    own = histories.of(users)
    profiles = signals.profiles(
        own, users, None if moments is None else moments[users], exclude_seen
    )
    # An item with no shown event is in the catalogue only because somebody will pick it up.
    items, is_listed = signals.shortlist(profiles, SHORTLIST, profiles.seen, signals.volumes > 0)
    values = signals.of(profiles, items, is_listed)
    cells = pair_keys(users[:, None], items)
    is_hit = is_listed & (hits[np.searchsorted(hits[:-1], cells)] == cells)
    rows = is_hit.any(axis=1)
    stacked = np.stack([signal[rows] for signal in values.values()], axis=1)
    return tuple(values), Examples(stacked, profiles.contexts[rows], is_listed[rows], is_hit[rows])
