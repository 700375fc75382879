"""Each item's *trends*, or fading counts of people, as they stood at any tick of the log's clock.

The clock ticks once for each item in each visit, which is one user's session.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import kernel, step


class Timeline(NamedTuple):
    """An entry for each visit with an item, by item and then time. Entry 0 stands for none yet."""

    starts: np.ndarray  # by item: its first entry
    ticks: np.ndarray  # the clock just after each entry
    # Entries × trends, of which the first never fades. Later events weigh more, in place of earlier
    # ones fading, so a sum holds until the next entry. At a tick, the count is
    # `sum * 2**(rate * (middle - tick))`.
    sums: np.ndarray
    rates: np.ndarray  # by trend: halvings for each tick
    debuts: np.ndarray  # by item: the clock just after its first event
    middle: float  # the tick at which an event weighs 1; mid-log, so that the weights fit float32
    n_ticks: int  # in the whole log


@step
def latest_entry(timeline: Timeline, item: int, tick: int) -> int:
    """The item's last entry by that tick, or 0. It is a binary search."""
    if timeline.debuts[item] > tick:
        return 0
    low, high = timeline.starts[item], timeline.starts[item + 1] - 1
    if timeline.ticks[high] <= tick:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        is_past = timeline.ticks[middle] <= tick
        low, high = (middle, high) if is_past else (low, middle)
    return low


@kernel(writes="held sums")
def count_people(
    starts: np.ndarray, users: np.ndarray, weights: np.ndarray, held: np.ndarray, sums: np.ndarray
) -> None:
    """Fill `sums` with each item's weighted count of people, as it stands after each entry.

    An item's entries are its visits, in order of time. A user counts once, by their latest visit
    with a weight above 0, so that one account cannot make a trend. `held` has what each user adds
    to the present item's count. It is all zeros before and after.
    """
    for item in range(len(starts) - 1):
        running = 0.0
        for entry in range(starts[item], starts[item + 1]):
            if weights[entry] > 0:
                running += weights[entry] - held[users[entry]]
                held[users[entry]] = weights[entry]
            sums[entry] = max(running, 0)  # Rounding may take it below.
        for entry in range(starts[item], starts[item + 1]):
            held[users[entry]] = 0


@kernel(writes="entries")
def find_entries(timeline: Timeline, items: np.ndarray, tick: int, entries: np.ndarray) -> None:
    """Fill `entries` with each item's last entry by the tick, or 0."""
    for place in range(len(items)):
        entries[place] = latest_entry(timeline, items[place], tick)
