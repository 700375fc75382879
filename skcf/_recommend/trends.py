"""How much each item was being picked up, as of any moment.

The clock counts events, not seconds, so the same half-lives suit a week's log and a decade's.
"""

import numpy as np

from skcf._kernels.products import add_up_with_decay
from skcf._kernels.rows import Rows
from skcf._recommend.products import starts_of

# As shares of all events.
HALF_LIVES = {
    "trend, 0.5%": 0.005,
    "trend, 2.5%": 0.025,
    "trend, 10%": 0.1,
    "popularity": np.inf,
}
_CHART_MIX = 0, 1, 0.25, 0.02
_N_CHARTS = 64
_FLOOR = 0.3


class Trends:
    def __init__(self, events: Rows, times: np.ndarray, n_items: int) -> None:
        order = np.argsort(times, kind="stable")
        self.times, self.n_items = times[order], n_items
        self.half_lives = np.maximum(np.array(list(HALF_LIVES.values())) * len(times), 1)
        clock, items = np.searchsorted(self.times, self.times, "right"), events.columns[order]
        # The key of item −1 comes first, so that every search finds an entry.
        by_item = np.sort(items.astype(np.int64) << 32 | np.arange(len(items))) & 0xFFFFFFFF
        clock, items = clock[by_item], items[by_item]
        self.keys = np.append(-1, items.astype(np.int64) << 32 | clock)
        self.starts = starts_of(np.bincount(items, minlength=n_items)) + 1
        self.counts = np.zeros((len(HALF_LIVES), len(self.keys)), np.float32)
        waits = np.where(np.diff(self.keys >> 32) == 0, np.diff(clock, prepend=0), -1)
        strengths = events.values[order[by_item]]
        for counts, half_life in zip(self.counts, self.half_lives, strict=True):
            sums = strengths.astype(np.float64)
            add_up_with_decay(np.exp2(-waits / half_life) * (waits >= 0), sums)
            counts[1:] = sums
        self._charts: dict[int, np.ndarray] = {}

    def clock(self, moments: np.ndarray) -> np.ndarray:
        """The number of events up to each moment, and at it."""
        return np.searchsorted(self.times, moments, "right")

    def distance(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """The events between two moments, on a log scale from 0 for none to 1 for all.

        Past the latest event, they are taken to go on at their mean rate.
        """
        span = self.times[-1] - self.times[0]
        beyond = np.clip(later - np.maximum(earlier, self.times[-1]), 0, span) / (span or 1)
        between = self.clock(later) - self.clock(earlier) + beyond * len(self.times)
        return np.minimum(np.log1p(between) / np.log1p(len(self.times)), 1)

    def _counts(self, items: np.ndarray, clock: np.ndarray) -> np.ndarray:
        """Decayed counts, with the half-lives on a new first axis."""
        keys = items.astype(np.int64) << 32 | clock
        latest = self.starts[items + 1] - 1
        is_later = self.keys[latest] > keys
        latest[is_later] = np.searchsorted(self.keys, keys[is_later], "right") - 1
        latest[latest < self.starts[items]] = 0
        waits = (keys - self.keys[latest]).astype(np.float32)
        rates = (-np.log(2) / self.half_lives).astype(np.float32)
        decay = np.maximum(np.multiply.outer(rates, waits), -60)
        return self.counts.take(latest, axis=1) * np.exp(decay)

    def signals(self, items: np.ndarray, moments: np.ndarray) -> dict[str, np.ndarray]:
        clock = self.clock(moments)[:, None]
        counts = self._counts(items, clock)
        signals = dict(zip(HALF_LIVES, np.log(counts + _FLOOR), strict=True))
        first = self.keys[np.minimum(self.starts[items], len(self.keys) - 1)] & 0xFFFFFFFF
        age = np.where(counts[-1] > 0, clock - first, len(self.times)) / len(self.times)
        return signals | {"item age": np.log(age.astype(np.float32) + 0.005)}

    def charts(self, moments: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """The latest charts that had been drawn up by these moments, and which is whose."""
        numbers = self.clock(moments) * _N_CHARTS // len(self.times)
        drawn, whose = np.unique(numbers, return_inverse=True)
        return [self._chart(number) for number in drawn.tolist()], whose

    def _chart(self, number: int) -> np.ndarray:
        """All items, the most trending first."""
        if number not in self._charts:
            clock = np.array(number * len(self.times) // _N_CHARTS)
            counts = self._counts(np.arange(self.n_items), clock)
            mix = sum(share * row for share, row in zip(_CHART_MIX, counts, strict=True))
            self._charts[number] = np.argsort(-mix, kind="stable").astype(np.uint32)
        return self._charts[number]
