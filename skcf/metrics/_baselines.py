"""The lists that anyone could make by counting, for other lists to be judged beside.

A chart ranks all items by a running total, which grows as the training log is replayed. A user's
list is read off it at their moment: the time that the list is for.
"""

import numpy as np

from skcf._data.products import no_rows
from skcf._data.sparse import kept
from skcf._kernels.lists import Keys, Replay, Top, UserItems, replay_chart
from skcf._kernels.rows import Rows
from skcf.metrics._truth import Truth

# Of "trending", as a share of all training events, so that it suits a week's log and a decade's.
_HALF_LIFE = 0.025
# A chart keeps this many more items in order than a list holds. It affects only the speed: more
# slow each event, and fewer send more users on a search of the whole catalogue.
_SPARE_LEADERS = 64


def baseline_lists(truth: Truth, k: int) -> dict[str, np.ndarray]:
    """By name, a row of up to `k` item codes for each judged user.

    "popular" counts an item's users, and "trending" its events, of which older ones count less.
    Both know only the events before each list's moment. "own" is the user's most frequent items,
    with ties and empty places going to the trending chart or, without times, to the popular one.
    """
    timeline, choice = truth.timeline, truth.choice
    gains = {"popular": timeline.is_first.astype(np.float32)}  # what each event adds to a chart
    if timeline.times is None or truth.moments is None:
        users = np.arange(len(truth.users))
        n_events = np.full(len(users), len(timeline.items))
    else:
        gains["trending"] = timeline.counts * _growth(timeline.times)
        users = np.argsort(truth.moments)
        n_events = np.searchsorted(timeline.times, truth.moments[users], side="left")
    if choice.allowed is not None:  # An item with no gains never enters a chart.
        gains = {name: gains[name] * choice.allowed[timeline.items] for name in gains}

    charts = {name: Replay(timeline.items, gains[name], users, n_events) for name in gains}
    lists = {name: _draw_up(chart, truth, k) for name, chart in charts.items()}
    if not choice.exclude_seen:
        history = timeline.events_of(truth.codes, until=truth.moments)
        favourites = kept(history, choice.allows(history))
        lists["own"] = _draw_up(charts.get("trending", charts["popular"]), truth, k, favourites)
    return lists


def _growth(times: np.ndarray) -> np.ndarray:
    """A weight for each of these rising times, which doubles with every half-life of events.

    That ranks items as if older events faded, and no score ever has to be lowered.
    """
    # This is `searchsorted(times, times)`, several times faster: equal times get equal counts.
    n_earlier = np.arange(len(times), dtype=np.float32)
    n_earlier[1:][times[1:] == times[:-1]] = 0
    np.maximum.accumulate(n_earlier, out=n_earlier)
    return np.exp2(n_earlier / (_HALF_LIFE * len(times)))


def _draw_up(chart: Replay, truth: Truth, k: int, favourites: Rows | None = None) -> np.ndarray:
    """Each user's `favourites` by their counts, and then the chart's best that they may get."""
    n_users, n_items = len(truth.users), len(truth.items)
    nothing = no_rows(n_users)
    own = UserItems(
        favourites=favourites or nothing,
        seen=truth.seen if truth.choice.exclude_seen else nothing,
        excluded=truth.choice.excluded or nothing,
        candidates=truth.choice.candidates or no_rows(0),
    )
    size = min(k, n_items)
    # Work arrays for the kernel: the sort keys, the top of the chart, and one user's list.
    keys = Keys(counts=np.zeros(n_items), scores=np.zeros(n_items))
    leaders, top = _empty_top(size + _SPARE_LEADERS, n_items), _empty_top(size, n_items)
    skipped_by = np.full(n_items, -1, np.int32)  # by item, the latest user who may not get it
    lists = np.full((n_users, size), truth.empty_place, np.uint32)
    replay_chart(chart, own, keys, leaders, top, skipped_by, lists)
    return lists


def _empty_top(size: int, n_items: int) -> Top:
    """Room for the best `size` items, and a spare last place for all that are not among them."""
    return Top(items=np.zeros(size + 1, np.uint32), places=np.full(n_items, size, np.int32))
