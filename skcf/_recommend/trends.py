"""How much each item was being picked up, as of any moment.

The clock counts events, not seconds, so the same half-lives suit a week's log and a decade's.
"""

import math

import numpy as np

from skcf._data.moments import just_after
from skcf._data.sparse import pair_keys, row_codes, stable_order, starts_of
from skcf._kernels.products import add_up_with_decay
from skcf._kernels.rows import Rows
from skcf._recommend.events import Histories

# As shares of all events.
HALF_LIVES = {"trend, 0.5%": 0.005, "trend, 2.5%": 0.025, "trend, 10%": 0.1, "popularity": np.inf}
_OF_RETURNS = {f"{name}, on returns": HALF_LIVES[name] for name in list(HALF_LIVES)[1:]}
_CHART_MIX = {"trend, 2.5%": 1, "trend, 10%": 0.25, "popularity": 0.02}
_N_CHARTS = 64
_HOUR, _DAY = 3600, 86_400


class Trends:
    """Each item's decayed counts, as they stood after each of its events."""

    def __init__(self, events: Rows, times: np.ndarray, n_items: int) -> None:
        order = np.argsort(times)
        self.times, self.n_items = times[order], n_items
        self.now = just_after(self.times[-1])  # the moment that sees every event
        shares = HALF_LIVES | _OF_RETURNS
        self.half_lives = {name: max(share * len(times), 1) for name, share in shares.items()}
        clock, items = self.clock(just_after(self.times)), events.columns[order].astype(np.int64)
        by_item = stable_order(items)
        clock, items, order = clock[by_item], items[by_item], order[by_item]
        self.keys = np.append(-1, pair_keys(items, clock))  # Entry 0 stands for no event yet.
        self.starts = starts_of(np.bincount(items, minlength=n_items)) + 1
        self.counts = np.zeros((len(self.keys), len(shares)), np.float32)
        waits, is_same = np.diff(clock, prepend=0).clip(0), np.diff(items, prepend=-1) == 0
        strengths, returns = events.values[order], _return_weights(events, times)[order]
        for counts, (name, half_life) in zip(self.counts.T, self.half_lives.items(), strict=True):
            sums = np.multiply(strengths, returns if name in _OF_RETURNS else 1, dtype=np.float64)
            add_up_with_decay(np.exp2(-waits / half_life) * is_same, sums)
            counts[1:] = sums
        self.debuts = np.full(n_items, len(times) + 1)  # the clock just after each first event
        self.debuts[items[~is_same]] = clock[~is_same]
        self._charts: dict[int, np.ndarray] = {}

    @classmethod
    def of(cls, histories: Histories, n_items: int) -> "Trends | None":
        """None without times."""
        if histories.events is None or histories.times is None:
            return None
        return cls(histories.events, histories.times, n_items)

    def clock(self, moments: np.ndarray) -> np.ndarray:
        """The number of events strictly before each moment."""
        return np.searchsorted(self.times, moments, "left")

    def distance(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """The events between two times, on a log scale from none (0) to all (1).

        Past the latest event, they are taken to go on at their mean rate.
        """
        span = self.times[-1] - self.times[0]
        beyond = np.clip(later - np.maximum(earlier, self.times[-1]), 0, span) / (span or 1)
        within = self.clock(just_after(later)) - self.clock(just_after(earlier))
        between = within + beyond * len(self.times)
        return np.minimum(np.log1p(between) / np.log1p(len(self.times)), 1)

    def have_appeared(self, items: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """For a row of items for each moment: whether each had an event before it."""
        return self.debuts[items] <= self.clock(moments)[:, None]

    def share_elapsed(self, items: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """For a row of items for each moment: how far that lies from their debut to the end."""
        debuts = self.debuts[items]
        return (self.clock(moments)[:, None] - debuts) / np.maximum(len(self.times) - debuts, 1)

    def volumes(self, items: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """For a row of items for each moment: the sum of each one's strengths before it."""
        latest = self._latest_entries(items, self.clock(moments)[:, None])
        return self.counts[latest, list(self.half_lives).index("popularity")]

    def signals(self, items: np.ndarray, moments: np.ndarray) -> dict[str, np.ndarray]:
        clock = self.clock(moments)[:, None]
        counts = self._counts(items, clock)
        ages = np.where(counts["popularity"] > 0, (clock - self.debuts[items]) / len(self.times), 1)
        ages = ages.astype(np.float32)
        return {name: np.log(1 + count) for name, count in counts.items()} | {
            "item age": 3 * ages,
            "log item age": np.log(ages + 0.005),
            "newness": np.exp(-10 * ages),
        }

    def charts(self, moments: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """The latest charts that had been drawn up by these moments, and which is whose."""
        numbers = self.clock(moments) * _N_CHARTS // len(self.times)
        drawn, whose = np.unique(numbers, return_inverse=True)
        return [self._chart(number) for number in drawn.tolist()], whose

    def _chart(self, number: int) -> np.ndarray:
        """All items, the most trending first."""
        if number not in self._charts:
            n_events = -(-number * len(self.times) // _N_CHARTS)
            clock = np.zeros(1, np.int64)
            if n_events > 0:  # A chart takes in all the events that share its last one's time.
                clock[0] = self.clock(just_after(self.times[n_events - 1]))
            counts = self._counts(np.arange(self.n_items), clock)
            mix = np.sum([share * counts[name] for name, share in _CHART_MIX.items()], axis=0)
            self._charts[number] = np.argsort(-mix, kind="stable").astype(np.uint32)
        return self._charts[number]

    def _latest_entries(self, items: np.ndarray, clock: np.ndarray) -> np.ndarray:
        """Where each item's latest event by that `clock` is among the `keys`, or 0 for none."""
        keys = pair_keys(items, clock)
        latest = self.starts[items + 1] - 1
        is_later = self.keys[latest] > keys
        latest[is_later] = np.searchsorted(self.keys, keys[is_later], "right") - 1
        latest[latest < self.starts[items]] = 0
        return latest

    def _counts(self, items: np.ndarray, clock: np.ndarray) -> dict[str, np.ndarray]:
        latest = self._latest_entries(items, clock)
        waits = (pair_keys(items, clock) - self.keys[latest]).astype(np.float32)
        counts = self.counts.take(latest, 0)
        return {
            name: counts[..., place] * np.exp(np.maximum(waits * (-math.log(2) / half_life), -60))
            for place, (name, half_life) in enumerate(self.half_lives.items())
        }


def _return_weights(events: Rows, times: np.ndarray) -> np.ndarray:
    """0 on a user's first day, and later less for each further event of a visit.

    Newcomers work through the classics, so what returning users pick up is a trend of its own.
    """
    places, firsts = np.arange(len(times)), events.starts[row_codes(events.starts)]
    opens_visit = (np.diff(times, prepend=-np.inf) > _HOUR) | (places == firsts)
    n_in_visit = 1 + places - np.maximum.accumulate(places * opens_visit)
    return (times - times[firsts] > _DAY) / np.sqrt(n_in_visit, dtype=np.float32)
