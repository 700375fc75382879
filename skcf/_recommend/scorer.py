"""The Python side of the compiled pass that makes lists: its arguments and its work space.

A *case* is one list to be made, from a user's history at some moment. That history and a *chart*,
the items in order of how they then trend, vote for a *shortlist* of candidates. The ranker weighs
each candidate's *signals*, or features, into the *interest*: its softmax probability.
"""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from skcf._data.choice import Choice
from skcf._data.sparse import lengths
from skcf._kernels import scoring
from skcf._kernels.compile import read_only
from skcf._kernels.rows import Rows
from skcf._kernels.scoring import CONTEXTS, MOST_OWN, SHORTLIST, Cases, Charts, Scored
from skcf._kernels.select import unpack_descending
from skcf._kernels.shortlist import Filter, Reach
from skcf._kernels.signals import N_NEIGHBORS, NO_SLOT, PRODUCT, Histories, Work
from skcf._kernels.simd import LANES, aligned_zeros, padded
from skcf._recommend.log import EventLog
from skcf._recommend.packing import pack_tables, plan_of
from skcf._recommend.ranker import Ranker
from skcf._recommend.rules import NO_RULES, Rules
from skcf._recommend.tables import Tables
from skcf._recommend.trends import Trends

# The kernel has one signature, so empty arrays stand for None.
_NO_ROWS = read_only(Rows(np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32)))
_NO_MASK = read_only(np.empty(0, bool))
_NO_FACTORS = read_only(np.empty(0, np.float32))
_NO_GROUPS = read_only(np.empty(0, np.uint32))


class Depth(NamedTuple):
    """How many items beyond the shortlist are scored, and how many of them one group may have."""

    n_items: int
    quota: int = 0


SHORTLIST_ONLY = Depth(0)


class Scorer:
    """Scores items for histories, with one ranker and its tables. Threads may share it."""

    def __init__(
        self, ranker: Ranker, tables: Tables, log: EventLog, trends: Trends, span: float
    ) -> None:
        """The `tables` are of this `log`. The `trends` and the `span` may be of a longer one.

        `span` is the seconds that the log covers, of which half-lives are shares.
        """
        self.trends = trends
        self.head = tables.head
        self.n_users, self.n_items = log.n_users, log.n_items
        # A source's offset says where it is: among the packed tables, or the timeline's columns.
        packed, self.offsets = pack_tables(ranker.signals, tables, log)
        self.offsets |= {source: column for column, source in enumerate(trends.sources)}
        model = scoring.Ranking(
            plan=plan_of(ranker.signals, self.offsets, span),
            tables=packed,
            timeline=trends.timeline,
            weights=ranker.weights,
            span=span,
            end_of_tables=-np.inf if log.times is None else float(log.times.max()),
        )
        self.model: scoring.Ranking = read_only(model)
        # Setting up work space takes longer than one list, so each call leaves it for the next.
        self._spare_work: deque[Work] = deque()

    def best(
        self,
        events: Histories,
        cases: Cases,
        choice: Choice,
        rules: Rules,
        depth: Depth,
        size: int | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each list's `size` best items in order, and the interest in them: −1 in an empty place.

        They come from the shortlist, and from the most promising items beyond it. The `rules`
        only say which of those are promising: they are not applied to the interest. With no `size`,
        all that are scored are returned.
        """
        if size is None:
            size = self._most_scored(choice, depth)
        keys = np.empty((len(cases.users), size), np.int64)
        work = self._take_work()
        self._run(events, cases, choice, work, rules, depth, keys)
        self._spare_work.append(work)
        keys.sort()
        items, interest = unpack_descending(keys)
        return items, np.where(interest > 0, interest, np.float64(-1))

    def signals(self, events: Histories, cases: Cases, choice: Choice) -> Scored:
        """Each list's shortlist, with the values of its signals."""
        work = self._take_work()
        scored = self._run(events, cases, choice, work)
        self._spare_work.append(work)
        return scored

    def signals_and_views(
        self, events: Histories, case: Cases, choice: Choice, own: np.ndarray
    ) -> tuple[Scored, np.ndarray]:
        """To explain an item: the signals of one list's shortlist and of that item, and its views.

        `choice` allows only that item. `own` are the history's distinct items, in order of code.
        The views have a row for each signal, with the weight that it gives to each of those.
        """
        work = self._take_work()
        scored = self._run(events, case, choice, work, depth=Depth(1))
        views = work.views[:, np.argsort(work.own_items[: len(own)])]
        self._spare_work.append(work)
        kinds, view_numbers, _ = self.model.plan.signals.T
        # A product has no view, so its row is a placeholder.
        return scored, views[np.where(kinds == PRODUCT, 0, view_numbers)]

    def _run(
        self,
        events: Histories,
        cases: Cases,
        choice: Choice,
        work: Work,
        rules: Rules = NO_RULES,
        depth: Depth = SHORTLIST_ONLY,
        best: np.ndarray | None = None,
    ) -> Scored:
        """Run the pass, which fills `best` with packed sort keys of interest and item.

        Without `best`, the result has every list's signals. With it, all lists reuse one row.
        """
        n_kept = len(cases.users) if best is None else 1
        if best is None:
            best = np.empty((len(cases.users), 0), np.int64)
        width = padded(self._most_scored(choice, depth))
        scored = Scored(
            items=np.zeros((n_kept, width), np.uint32),
            kinds=np.zeros((n_kept, width), np.uint8),
            values=np.zeros((n_kept, len(self.model.plan.signals), width), np.float32),
            interest=np.zeros((n_kept, width), np.float32),
            contexts=np.zeros((n_kept, len(CONTEXTS)), np.float32),
        )
        charts = self._charts(cases, choice, rules, depth)
        filters = Filter(
            allowed=_NO_MASK if choice.allowed is None else choice.allowed,
            candidates=choice.candidates or _NO_ROWS,
            excluded=choice.excluded or _NO_ROWS,
            exclude_seen=choice.exclude_seen,
        )
        reach = Reach(
            n_items=depth.n_items,
            vote_factors=_NO_FACTORS if rules.vote_factors is None else rules.vote_factors,
            groups=_NO_GROUPS if rules.groups is None else rules.groups.of_items,
            quota=depth.quota,
        )
        if rules.groups is not None:
            work = work._replace(by_group=np.zeros(rules.groups.table_size, np.int32))
        scoring.score_lists(self.model, events, cases, charts, filters, reach, work, scored, best)
        return scored

    def _most_scored(self, choice: Choice, depth: Depth) -> int:
        """The most items that are scored for one list."""
        n_own = 0 if choice.exclude_seen else MOST_OWN
        return SHORTLIST + n_own + min(depth.n_items, self.n_items)

    def _charts(self, cases: Cases, choice: Choice, rules: Rules, depth: Depth) -> Charts:
        """The charts at the cases' moments: one for the shortlist, and one for items beyond it."""

        def of_allowed(number: int) -> np.ndarray:
            chart = rules.chart(self.trends, number)
            return chart if choice.allowed is None else chart[choice.allowed[chart]]

        ticks = self.trends.clock(cases.moments)
        numbers = self.trends.chart_numbers(ticks)
        if numbers.min() == numbers.max():  # One chart needs no copy.
            number = int(numbers[0])
            rows = np.zeros_like(numbers)
            return Charts(ticks, rows, self.trends.chart(number)[None], of_allowed(number)[None])

        # Copy them only as far down as the pass may go: past the user's own and excluded items.
        length = self._most_scored(choice, depth) + (cases.stops - cases.firsts).max()
        if choice.excluded is not None:
            length += lengths(choice.excluded).max()
        # A limit on groups may skip any number of items, so with rules the whole chart is kept.
        allowed_length = length if rules.is_plain else self.n_items
        distinct, rows = np.unique(numbers, return_inverse=True)
        return Charts(
            ticks=ticks,
            rows=rows,
            of_all=np.array([self.trends.chart(number)[:length] for number in distinct]),
            of_allowed=np.array([of_allowed(number)[:allowed_length] for number in distinct]),
        )

    def _take_work(self) -> Work:
        """Work space that no other thread is using: a spare one, or else a new one."""
        with suppress(IndexError):
            return self._spare_work.pop()
        plan, tables = self.model.plan, self.model.tables
        n_items = self.n_items
        # Sums are kept by slot, which an item gets when first touched. The most popular, the head,
        # always hold the first ones.
        n_slots = padded(n_items) + LANES  # Slots are read by whole vectors, and one is spare.
        slot_of = np.full(n_items, NO_SLOT)
        slot_of[self.head] = np.arange(len(self.head))
        item_of = np.zeros(n_slots, np.uint32)
        item_of[: len(self.head)] = self.head
        return Work(
            slot_of=slot_of,
            item_of=item_of,
            own_number=np.zeros(n_slots, np.int32),
            is_taken=np.zeros(n_slots, bool),
            marks=np.zeros(n_slots, np.uint8),
            sums=aligned_zeros(plan.n_sums, n_slots + LANES),
            votes=aligned_zeros(n_slots),
            own_items=np.zeros(n_items, np.uint32),
            last_visits=np.zeros(n_items, np.int32),
            views=np.zeros((len(plan.views), n_items), np.float32),
            by_item=np.zeros(n_items, np.float32),
            rows=np.zeros(n_items + N_NEIGHBORS, np.int64),
            row_weights=np.zeros(n_items + N_NEIGHBORS, np.float32),
            overlaps=np.zeros(self.n_users, np.float32),
            keys=np.zeros(max(n_slots, self.n_users + 1), np.int64),
            spare_keys=np.zeros(n_slots, np.int64),
            next_in_group=np.zeros(n_slots, np.int32),
            by_group=np.zeros(1, np.int32),
            profile=aligned_zeros(tables.vectors.shape[2]),
            slots=np.zeros(n_items, np.uint32),
            entries=np.zeros(n_items, np.uint32),
            own_scores=aligned_zeros(n_slots),
        )
