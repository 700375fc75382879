"""The log's clock, the trends along it, and the charts that they make.

The clock ticks once for each item in each visit. So the same half-lives suit a week's log and a
decade's, and clicking one item again and again does not move it. A *trend* is a fading count of the
people who had an item, and a *chart* is the catalogue in order of a mix of trends.
"""

from collections.abc import Sequence

import numpy as np

from skcf._data.moments import just_after
from skcf._data.sparse import count_codes, lengths, stable_order, starts_of
from skcf._kernels.trends import Timeline, count_people, find_entries
from skcf._recommend.log import EventLog
from skcf._recommend.signal import Signal, Trend
from skcf._recommend.tables import sources_of

_N_CHARTS = 64  # along the log. A list for a past moment takes the latest one before it.
_NEVER = 2**31 - 1  # the debut of an item with no event
# These are counted whatever the signals, as the chart and the reasons need them.
PEOPLE, LATELY = Trend(np.inf), Trend(0.025)


class Trends:
    """The counts of every `Trend` that the signals read, at any tick of one log's clock.

    Without times the clock stands at 0, and the only trend is each item's number of users.
    """

    def __init__(self, signals: Sequence[Signal], log: EventLog) -> None:
        always = [PEOPLE] if log.times is None else [PEOPLE, LATELY]
        self.sources = list(dict.fromkeys([*always, *sources_of(signals, Trend)]))
        self.votes = np.zeros(len(self.sources), np.float32)  # each trend's weight in the chart
        for signal in signals:
            if isinstance(signal.source, Trend):
                self.votes[self.sources.index(signal.source)] += signal.votes
        if not self.votes.any():
            self.votes[self.sources.index(PEOPLE)] = 1
        self._charts: dict[int, np.ndarray] = {}
        if log.times is None:
            self.times, self.users = np.empty(0), log.users[:0]
            self.now = 0.0
            self.timeline = _without_times(log)
            return
        events = np.flatnonzero(log.is_item_visit)
        events = events[np.argsort(log.times[events], kind="stable")]
        self.times, self.users = log.times[events], log.users[events]  # of each tick
        self.now = float(just_after(log.times.max()))  # the moment that sees every event
        self.timeline = _timeline(self.sources, log, events, self.times)

    def clock(self, moments: np.ndarray) -> np.ndarray:
        """The ticks strictly before each moment."""
        return self.times.searchsorted(moments, "left")

    def counts(self, items: np.ndarray, tick: int) -> np.ndarray:
        """Items × `sources`: the counts as they stood at the tick."""
        timeline = self.timeline
        entries = np.empty(len(items), np.int64)
        find_entries(timeline, items, tick, entries)
        return timeline.sums[entries] * np.exp2(timeline.rates * (timeline.middle - tick))

    def n_visits(self, item: int, tick: int) -> int:
        """The visits with an item by the tick."""
        starts, ticks = self.timeline.starts, self.timeline.ticks
        return int(ticks[starts[item] : starts[item + 1]].searchsorted(tick, "right"))

    def chart_numbers(self, ticks: np.ndarray) -> np.ndarray:
        """The latest chart that had been drawn up by each tick."""
        return ticks * _N_CHARTS // max(len(self.times), 1)

    def chart(self, number: int) -> np.ndarray:
        """All items, the most trending first. Those yet to appear come last, in that order."""
        if number not in self._charts:
            tick = -(-number * len(self.times) // _N_CHARTS)  # rounded up
            if tick > 0:  # A chart takes in all the events that share its last one's time.
                tick = int(self.clock(just_after(self.times[tick - 1])))
            items = stable_order(self.timeline.debuts).astype(np.uint32)
            mix = (self.counts(items, tick) * self.votes).sum(axis=1)
            self._charts[number] = items[np.argsort(-mix, kind="stable")]
        return self._charts[number]


def _timeline(
    sources: Sequence[Trend], log: EventLog, events: np.ndarray, times: np.ndarray
) -> Timeline:
    """Each item's running counts, from the `events` that make the clock tick, oldest first.

    Later events weigh more, in place of earlier ones fading. One at the tick `middle` weighs 1.
    """
    by_item = stable_order(log.items[events])
    ticks = times.searchsorted(times, "right").astype(np.int32)[by_item]
    events = events[by_item]
    starts = starts_of(count_codes(log.items[events], log.n_items))
    users = log.users[events]

    # With the shortest half-life, weights run from 2⁻¹¹⁰ to 2⁹⁰, so sums stay within float32.
    middle = 0.55 * len(events)
    rates = np.array([1 / max(source.half_life * len(events), 1) for source in sources])
    # Several trends may weigh the events in the same way.
    weighings = {source.weigh for source in sources if source.weigh}
    event_weights = {weigh: weigh(log)[events] for weigh in weighings}
    sums = np.zeros((1 + len(events), len(sources)), np.float32)
    work_by_user = np.zeros(log.n_users, np.float32)
    column = np.empty(len(events), np.float32)
    for place, source in enumerate(sources):
        weights = np.exp2(rates[place] * (ticks - middle), dtype=np.float32)
        if source.weigh:
            weights *= event_weights[source.weigh]
        count_people(starts, users, weights, work_by_user, column)  # each by their latest visit
        sums[1:, place] = column

    has_events = np.diff(starts) > 0
    debuts = np.full(log.n_items, _NEVER, np.int32)
    debuts[has_events] = ticks[starts[:-1][has_events]]
    ticks = np.append(np.int32(0), ticks)  # Entry 0 stands for none yet, here and in `sums`.
    return Timeline(starts + 1, ticks, sums, rates, debuts, middle, n_ticks=len(events))


def _without_times(log: EventLog) -> Timeline:
    """The timeline of a log without times: one entry for each item, with its number of users."""
    counts = lengths(log.by_item)
    return Timeline(
        starts=np.arange(1, log.n_items + 2),
        ticks=np.zeros(1 + log.n_items, np.int32),
        sums=np.append(0, counts).astype(np.float32)[:, None],
        rates=np.zeros(1),
        debuts=np.where(counts > 0, 0, _NEVER).astype(np.int32),
        middle=0.0,
        n_ticks=0,
    )
