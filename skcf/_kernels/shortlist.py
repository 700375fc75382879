"""The middle of the pass that makes a list: from sums to the items that are worth scoring.

Each item that a user's history touches has a *slot*: its place in the arrays of `Work`. Signals and
a chart of trending items give *votes* to the slots, and the items with the most are the shortlist.
A filter or a long list also needs some *further* items. To choose the best, each item gets a *key*,
an integer that sorts by falling votes and holds the item.

The user's *own* items are those in their history. `Work.own_number` counts them from 1, and is 0
for other items. The first `n_past` came before the moment that the list is for, and the rest later.
That moment is a *tick* of the log's clock, and an item's *debut* is the tick of its first event.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, step
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import descending_key, keep_smallest, position_of
from skcf._kernels.signals import HistorySummary, Plan, Work, slot_for
from skcf._kernels.simd import LANES, clip, highest_lane, load, sqrt, store, zero
from skcf._kernels.trends import Timeline, latest_entry

NO_GROUP = 0
_CANDIDATE, _EXCLUDED = 1, 2  # in `Work.marks`
RANK_OFFSET = 20  # A chart votes as in reciprocal rank fusion, with half the weight at this rank.
_FILLING_VOTE = 1e-3  # of the chart of allowed items, which only fills up a list
_LEAST_VOTE = 1e-30  # for an item that may be listed, but that nothing speaks for
# Beyond the shortlist, interest goes with an item's votes plus this. On validation rows, anything
# from 0.03 to 0.3 did about as well.
_BASE_VOTE = 0.1
# An item's *rush* of popularity is still to come if it has under this share of the people that a
# steady rate since its debut would have brought. On validation rows, a half removed all gain from
# unforeseeable deals, and cost real logs under 1% of their NDCG.
_LEAST_EARLY_SHARE = 0.5


class Filter(NamedTuple):
    """Which items may be listed. An array with no length, or with no rows, rules nothing out."""

    allowed: np.ndarray  # by item
    candidates: Rows  # by list
    excluded: Rows  # by list
    exclude_seen: bool


class Reach(NamedTuple):
    """How items beyond the shortlist are chosen. An array with no length has no say."""

    n_items: int  # the most to choose
    vote_factors: np.ndarray  # by item: how far the caller steers the list towards it
    groups: np.ndarray  # by item
    quota: int  # the most items of one group


@step
def count_votes(plan: Plan, work: Work, n_slots: int) -> bool:
    """Add up each slot's votes: the roots of its sums, as shares of each signal's largest.

    Returns whether any slot got one.
    """
    has_votes = False
    for signal in range(plan.n_sums):
        if plan.votes[signal] == 0:
            continue
        largest = _largest(work.sums[signal], n_slots)
        if largest > 0:
            for k in range(0, n_slots, LANES):
                shares = clip(load(work.sums[signal], k) / largest, 0, 1)
                store(work.votes, k, load(work.votes, k) + sqrt(shares) * plan.votes[signal])
            has_votes = True
    return has_votes


@inlined_step
def _largest(sums: np.ndarray, n_slots: int) -> float:
    """The largest sum, or 0. Whole vectors are read, as the spare slots hold zeros."""
    largest = zero()
    for k in range(0, n_slots, LANES):
        largest = clip(load(sums, k), largest, np.inf)
    return highest_lane(largest)


@step
def forget_later_rushes(timeline: Timeline, tick: int, work: Work, n_slots: int) -> None:
    """For a list at a past tick, cancel the votes of items that only became popular later.

    The item tables are learnt from the whole log, so those votes would leak the future.
    """
    for slot in range(n_slots):
        if work.votes[slot] > 0 and work.own_number[slot] == 0:
            item = work.item_of[slot]
            debut = timeline.debuts[item]
            elapsed = (tick - debut) / max(timeline.n_ticks - debut, 1)
            # The first trend counts people, and never fades.
            by_then = timeline.sums[latest_entry(timeline, item, tick), 0]
            in_all = timeline.sums[timeline.starts[item + 1] - 1, 0]
            if by_then < _LEAST_EARLY_SHARE * elapsed * in_all:
                work.votes[slot] = 0


@step
def add_chart(chart: np.ndarray, length: int, work: Work, n_slots: int) -> int:
    """Vote for the chart's top items, so that every shortlist can be filled. Returns `n_slots`."""
    for rank in range(min(length, len(chart))):
        slot, n_slots = slot_for(chart[rank], work.slot_of, work.item_of, n_slots)
        work.votes[slot] += RANK_OFFSET / (RANK_OFFSET + rank)
    return n_slots


@step
def key_new_items(debuts: np.ndarray, tick: int, work: Work, n_slots: int) -> int:
    """Fill `keys` with the items that have votes and are not the user's own. Returns how many."""
    n_keys = np.uint64(0)
    for slot in range(np.uint64(n_slots)):
        item, vote = work.item_of[slot], work.votes[slot]
        # Branch-free: each key is written, and then overwritten unless it counts.
        work.keys[n_keys] = descending_key(vote, item)
        n_keys += np.uint64((vote > 0) & (work.own_number[slot] == 0) & (debuts[item] <= tick))
    return np.int64(n_keys)  # type: ignore[return-value]


@step
def key_own_items(history: HistorySummary, debuts: np.ndarray, tick: int, work: Work) -> int:
    """Fill `keys` with the own items that existed by the tick, as repeats. Returns how many."""
    n_keys = 0
    for own in range(history.n_own):
        item = work.own_items[own]
        # A tick counts only events strictly before the moment, so it can miss a past item's debut.
        if own < history.n_past or debuts[item] <= tick:
            work.keys[n_keys] = descending_key(work.votes[work.slot_of[item]], item)
            n_keys += 1
    return n_keys


@step
def fill_from_chart(
    chart: np.ndarray,
    choice: Filter,
    reach: Reach,
    debuts: np.ndarray,
    tick: int,
    work: Work,
    n_slots: int,
) -> int:
    """Vote down the chart, until `reach` has enough items that may be listed. Returns `n_slots`."""
    has_groups = len(reach.groups) > 0
    n_found = 0
    for rank in range(len(chart)):
        item = chart[rank]
        group = reach.groups[item] if has_groups else NO_GROUP
        if group != NO_GROUP and work.by_group[group] == reach.quota:
            continue
        slot, n_slots = slot_for(item, work.slot_of, work.item_of, n_slots)
        work.votes[slot] = max(work.votes[slot], _FILLING_VOTE * RANK_OFFSET / (RANK_OFFSET + rank))
        if debuts[item] <= tick and not work.is_taken[slot] and allows(choice, slot, work):
            if group != NO_GROUP:
                work.by_group[group] += 1
            n_found += 1
            if n_found == reach.n_items:
                break
    if has_groups:  # Set the counts back to 0.
        for item in work.item_of[:n_slots]:
            work.by_group[reach.groups[item]] = 0
    return n_slots


@step
def key_further_items(
    choice: Filter,
    reach: Reach,
    debuts: np.ndarray,
    tick: int,
    n_past: int,
    work: Work,
    n_slots: int,
) -> int:
    """Fill `keys` with the items beyond the shortlist that may be listed. Returns how many.

    They are ranked by their votes, times any factors by which the caller steers the list.
    """
    n_keys = 0
    for slot in range(n_slots):
        item, own_number, vote = work.item_of[slot], work.own_number[slot], work.votes[slot]
        has_appeared = debuts[item] <= tick or 0 < own_number <= n_past
        is_offered = vote > 0 or own_number > 0  # An own item needs no vote.
        if is_offered and has_appeared and not work.is_taken[slot] and allows(choice, slot, work):
            if len(reach.vote_factors):
                vote = (vote + _BASE_VOTE) * reach.vote_factors[item]
            work.keys[n_keys] = descending_key(vote, item)
            n_keys += 1
    if len(reach.groups) and reach.quota < reach.n_items:
        return _keep_best_of_each_group(reach, n_keys, work)
    return n_keys


@step
def _keep_best_of_each_group(reach: Reach, n_keys: int, work: Work) -> int:
    """Leave in `keys` only the best `quota` of each group. Returns how many keys are left."""
    # Make a linked list of each group's keys. Links count from 1, so that 0 ends a list.
    given, heads = work.spare_keys, work.by_group
    for place in range(n_keys):
        given[place] = work.keys[place]
        group = reach.groups[position_of(given[place])]
        work.next_in_group[place] = heads[group]
        heads[group] = place + 1

    n_kept = 0
    for key in given[:n_keys]:
        group = reach.groups[position_of(key)]
        link = heads[group]
        if link == 0:  # Its group is done.
            continue
        heads[group] = 0
        size = 0
        while link:
            work.keys[n_kept + size] = given[link - 1]
            size += 1
            link = work.next_in_group[link - 1]
        quota = size if group == NO_GROUP else reach.quota
        n_kept += keep_smallest(work.keys[n_kept:], size, quota)
    return n_kept


@inlined_step
def support_of(slot: int, work: Work) -> float:
    """A rough measure of interest in the item in a slot, by which further items are compared.

    The tiny votes that only fill up a list say nothing of interest, so all of those count alike.
    """
    return max(work.votes[slot], _FILLING_VOTE) + _BASE_VOTE


@step
def take_best(n_keys: int, size: int, work: Work, items: np.ndarray) -> int:
    """Put the items of the `size` best `keys` first in `items`. Returns how many there are."""
    n_taken = keep_smallest(work.keys, n_keys, size)
    for place in range(n_taken):
        items[place] = position_of(work.keys[place])
        work.is_taken[work.slot_of[items[place]]] = True
    return n_taken


@step
def mark_filters(choice: Filter, row: int, work: Work, n_slots: int) -> int:
    """Note the candidates and excluded items of list `row` in `work.marks`. Returns `n_slots`."""
    if len(choice.candidates.starts):
        for item in row_of(choice.candidates, row)[0]:
            if item < len(work.slot_of):  # Items with no events are scored elsewhere.
                slot, n_slots = slot_for(item, work.slot_of, work.item_of, n_slots)
                work.marks[slot] = _CANDIDATE
                work.votes[slot] += _LEAST_VOTE
    if len(choice.excluded.starts):
        for item in row_of(choice.excluded, row)[0]:
            if item < len(work.slot_of):
                slot, n_slots = slot_for(item, work.slot_of, work.item_of, n_slots)
                work.marks[slot] = _EXCLUDED
    return n_slots


@step
def allows(choice: Filter, slot: int, work: Work) -> bool:
    """Whether the item in a slot passes the filters, once those of this list are marked."""
    if work.marks[slot] == _EXCLUDED or (choice.exclude_seen and work.own_number[slot] > 0):
        return False
    if len(choice.candidates.starts) and work.marks[slot] != _CANDIDATE:
        return False
    return len(choice.allowed) == 0 or choice.allowed[work.item_of[slot]]
