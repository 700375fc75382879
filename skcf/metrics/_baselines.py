"""The lists that anyone could make by counting, for other lists to be judged beside."""

import numpy as np

from skcf._data.products import no_rows, side_by_side
from skcf._data.sparse import kept
from skcf._kernels.lists import Keys, Replay, Top, replay_chart
from skcf._kernels.rows import Rows
from skcf.metrics._lists import empty_place
from skcf.metrics._truth import Truth

# As a share of all training events, so that it suits a week's log and a decade's.
_HALF_LIFE = 0.025
# A chart keeps this many more items in order than a list holds. It affects only the speed.
_SPARE_LEADERS = 64


def baseline_lists(truth: Truth, k: int) -> dict[str, np.ndarray]:
    """By name, a row of up to `k` item codes for each judged user.

    "popular" counts an item's users, and "trending" its events, of which older ones count less.
    Both know only the events before each list's moment. "own" is the user's most frequent items,
    with ties and empty places going to the trending chart or, without times, to the popular one.
    """
    timeline, n_users = truth.timeline, len(truth.users)
    gains = {"popular": timeline.is_first.astype(np.float32)}
    rows, n_events = np.arange(n_users), np.full(n_users, len(timeline.items))
    if timeline.times is not None and truth.moments is not None:
        gains["trending"] = timeline.counts * _growth(timeline.times)
        rows = np.argsort(truth.moments)
        n_events = np.searchsorted(timeline.times, truth.moments[rows], side="left")
    if truth.choice.allowed is not None:
        is_allowed = truth.choice.allowed[timeline.items]
        gains = {name: by_event * is_allowed for name, by_event in gains.items()}

    replays = {name: Replay(timeline.items, gains[name], rows, n_events) for name in gains}
    lists = {name: _chart(replay, truth, k) for name, replay in replays.items()}
    if not truth.choice.exclude_seen:
        own = timeline.events_of(truth.codes, until=truth.moments)
        favourites = kept(own, truth.choice.allows(own))
        lists["own"] = _chart(replays.get("trending", replays["popular"]), truth, k, favourites)
    return lists


def _growth(times: np.ndarray) -> np.ndarray:
    """A weight for each of these rising times, which doubles with every half-life of events.

    That ranks items as if older events faded, and no score ever has to be lowered.
    """
    # This is `searchsorted(times, times)`, several times faster: equal times get equal counts.
    n_earlier = np.arange(len(times), dtype=np.float32)
    n_earlier[1:] *= times[1:] > times[:-1]
    np.maximum.accumulate(n_earlier, out=n_earlier)
    return np.exp2(n_earlier / (_HALF_LIFE * len(times)))


def _chart(replay: Replay, truth: Truth, k: int, favourites: Rows | None = None) -> np.ndarray:
    """Each user's `favourites` by their counts, and then the best other items that they may get."""
    choice, n_users, n_items = truth.choice, len(truth.users), len(truth.items)
    nothing = no_rows(n_users)
    skipped = truth.seen if choice.exclude_seen else nothing
    if choice.excluded is not None:
        skipped = side_by_side([skipped, choice.excluded])

    def top(size: int) -> Top:
        return Top(items=np.zeros(size + 1, np.uint32), places=np.full(n_items, size, np.int32))

    size = min(k, n_items)
    lists = np.full((n_users, size), empty_place(truth), np.uint32)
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
