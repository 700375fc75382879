"""The lists that anyone could make by counting, for other lists to be judged beside."""

import numpy as np

from skcf._data.products import no_rows, side_by_side
from skcf._data.sparse import kept
from skcf._kernels.lists import Keys, Replay, Top, replay_chart
from skcf._kernels.rows import Rows
from skcf.metrics._held_out import HeldOut
from skcf.metrics._lists import empty_place

# As a share of all training events, so that it suits a week's log and a decade's.
_HALF_LIFE = 0.025
# A chart keeps this many more items in order than a list holds. It affects only the speed.
_SPARE_LEADERS = 64


def baseline_lists(held_out: HeldOut, k: int) -> dict[str, np.ndarray]:
    """By name, a row of up to `k` item codes for each judged user.

    "popular" counts an item's users, and "trending" its events, of which older ones count less.
    Both know only the events before each list's moment. "own" is the user's most frequent items,
    with ties and empty places going to the trending chart or, without times, to the popular one.
    """
    histories, n_users = held_out.histories, len(held_out.users)
    gains = {"popular": histories.is_first.astype(np.float32)}
    rows, n_events = np.arange(n_users), np.full(n_users, len(histories.items))
    if histories.times is not None and held_out.moments is not None:
        gains["trending"] = histories.counts * _growth(histories.times)
        rows = np.argsort(held_out.moments)
        n_events = np.searchsorted(histories.times, held_out.moments[rows], side="left")
    if held_out.choice.allowed is not None:
        is_allowed = held_out.choice.allowed[histories.items]
        gains = {name: by_event * is_allowed for name, by_event in gains.items()}

    replays = {name: Replay(histories.items, gains[name], rows, n_events) for name in gains}
    lists = {name: _chart(replay, held_out, k) for name, replay in replays.items()}
    if not held_out.choice.exclude_seen:
        favourites = kept(held_out.seen, held_out.choice.allows(held_out.seen))
        lists["own"] = _chart(replays.get("trending", replays["popular"]), held_out, k, favourites)
    return lists


def _growth(times: np.ndarray) -> np.ndarray:
    """A weight for each of these rising times, which doubles with every half-life of events.

    That ranks items as if older events faded, and no score ever has to be lowered.
    """
    n_earlier = np.arange(len(times), dtype=np.float32)
    n_earlier[1:] *= times[1:] > times[:-1]
    np.maximum.accumulate(n_earlier, out=n_earlier)  # Equal times get equal weights.
    return np.exp2(n_earlier / (_HALF_LIFE * len(times)))


def _chart(replay: Replay, held_out: HeldOut, k: int, favourites: Rows | None = None) -> np.ndarray:
    """Each user's `favourites` by their counts, and then the best other items that they may get."""
    choice, n_users, n_items = held_out.choice, len(held_out.users), len(held_out.items)
    nothing = no_rows(n_users)
    skipped = held_out.seen if choice.exclude_seen else nothing
    if choice.excluded is not None:
        skipped = side_by_side([skipped, choice.excluded])

    def top(size: int) -> Top:
        return Top(items=np.zeros(size + 1, np.uint32), places=np.full(n_items, size, np.int32))

    size = min(k, n_items)
    lists = np.full((n_users, size), empty_place(held_out), np.uint32)
    replay_chart(
        replay,
        favourites or nothing,
        skipped,
        choice.candidates or no_rows(0),
        Keys(counts=np.zeros(n_items), scores=np.zeros(n_items)),
        top(size + _SPARE_LEADERS),
        top(size),
        np.full(n_items, -1, np.int32),
        lists,
    )
    return lists
