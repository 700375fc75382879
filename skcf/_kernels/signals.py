"""The start of the pass that makes a list: from a user's history to sums over item tables.

A history touches few items of a large catalogue. So each item that it touches gets a *slot*, and
the sums are kept by slot, side by side in the cache. The *head* items, which are the most
popular ones and make up the dense tables, always hold the first slots. A *view* gives each item of
the history a weight, for example by how recent it is. A *signal* is one feature of the ranker, such
as a table's rows summed with a view's weights. The *moment* is the time that the list is for.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, step
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import descending_key, keep_smallest, position_of
from skcf._kernels.simd import LANES, load, prefetch, store

# What an event adds to its item's weight in a view of the history.
HAS, RARITY, LIKED, DISLIKED, EVENTS, VISITS, QUANTITY, THIS_VISIT = range(8)
# What the age of an event is counted in, for a view that fades.
NEVER, BY_EVENTS, BY_VISITS, BY_TIME = range(4)
# Where a signal comes from. Signals are in this order. The first four kinds fill `Work.sums`.
SPARSE, DENSE, NEIGHBORS, OWN, VECTORS, TRAIT, TREND, PRODUCT = range(8)

NO_SLOT = np.uint32(2**32 - 1)
N_NEIGHBORS = 100  # users, for user-based kNN. Each costs a walk over their items.
VISIT_GAP = 3600  # A longer pause, in seconds, ends a visit (a session). An hour is a round choice.
# After this many half-lives an event has under 2% of its weight left. Views that fade by events
# drop it, which spares adding up its table rows. Other fading views read no table, so they keep it.
_FORGOTTEN = 6


class Histories(NamedTuple):
    """Events by user, oldest first."""

    items: np.ndarray  # uint32
    visit_numbers: np.ndarray  # int32, equal within a visit
    n_visits: np.ndarray  # float32: 1. Without times, one event holds all visits with an item.
    quantities: np.ndarray  # float32
    liked: np.ndarray  # bool
    times: np.ndarray  # float64 seconds; −∞ without times


class Plan(NamedTuple):
    """A model's signals as numbers."""

    views: np.ndarray  # for each view: what it counts, and how it fades
    half_lives: np.ndarray  # for each view
    # For each signal: its kind, its view, and its offset. That is the number of its table, trait or
    # trend among those of its kind; or the first row of a sparse table.
    # A product has the numbers of its two factors in place of the last two.
    signals: np.ndarray
    votes: np.ndarray  # for each signal: its say in the shortlist
    n_sums: int  # The first so many signals have a row in `Work.sums`.


class Packed(NamedTuple):
    """All the tables of each kind in one array."""

    sparse: Rows  # For NEIGHBORS: a row of users for each item, then a row of items for each user.
    dense: np.ndarray  # tables × head × head
    vectors: np.ndarray  # tables × common items × coordinates
    places: np.ndarray  # by item: its row in `dense` and `vectors`, if they reach that far
    traits: np.ndarray  # items × traits
    rarities: np.ndarray  # by item: √(a typical item's number of users / this item's)


class HistorySummary(NamedTuple):
    """What `read_history` found."""

    n_own: int  # distinct items
    n_past: int  # of those, the ones that the user had by the moment; they come first
    log_rarity: float  # the mean log of `Packed.rarities` over all `n_own` items
    wait: float  # seconds from the last past event to the moment


class Work(NamedTuple):
    """The space of one thread. `clear` makes it ready for the next user."""

    slot_of: np.ndarray  # by item
    item_of: np.ndarray  # by slot
    own_number: np.ndarray  # by slot: from 1 for the user's own items, and else 0
    is_taken: np.ndarray  # by slot: whether it is among the items that are scored
    marks: np.ndarray  # by slot: what the list's own filters say of it
    sums: np.ndarray  # signals × slots
    votes: np.ndarray  # by slot
    own_items: np.ndarray  # the distinct items of the history
    last_visits: np.ndarray  # beside `own_items`: the number of the latest visit with each
    views: np.ndarray  # views × own items
    by_item: np.ndarray  # the sum that `add_up_for` is working out
    rows: np.ndarray  # of the sparse tables, which one signal adds up
    row_weights: np.ndarray
    overlaps: np.ndarray  # by user: their similarity to this one, and 0 between uses
    keys: np.ndarray  # for choosing among slots or users
    spare_keys: np.ndarray
    next_in_group: np.ndarray  # from each of the `spare_keys` to another of its group
    by_group: np.ndarray  # a count or a link for each group of items, and 0 between uses
    profile: np.ndarray  # the sum of the user's vectors
    slots: np.ndarray  # for each item that is scored: its slot
    entries: np.ndarray  # for each item that is scored: its latest entry in the timeline
    own_scores: np.ndarray  # for each item that is scored: its log-odds as one of the user's own


@inlined_step
def slot_for(item: int, slot_of: np.ndarray, item_of: np.ndarray, n_slots: int) -> tuple:
    """The item's slot, and how many are then in use. It has no branch, which would often miss."""
    is_new = slot_of[item] == NO_SLOT
    slot = np.uint32(n_slots) if is_new else slot_of[item]
    slot_of[item], item_of[np.uint32(n_slots)] = slot, item
    return slot, n_slots + is_new


@step
def read_history(
    events: Histories, first: int, stop: int, moment: float, plan: Plan, tables: Packed, work: Work
) -> tuple[HistorySummary, int]:
    """Fill `own_items` from `events[first:stop]`, and `views` with each one's weight in each view.

    For a past moment, the history may go on after it. Those events have no age, so views that fade
    leave them out, as does `THIS_VISIT`. The other views count the whole history.
    Also returns the number of slots.
    """
    last = stop - 1  # the last event by the moment
    while last >= first and events.times[last] > moment:
        last -= 1
    wait = moment - events.times[last] if last >= first else np.inf

    n_own = n_past = 0
    n_slots = tables.dense.shape[1]  # the head
    log_rarities = 0.0
    for event in range(first, stop):
        item, visit = events.items[event], events.visit_numbers[event]
        is_past = event <= last
        slot, n_slots = slot_for(item, work.slot_of, work.item_of, n_slots)
        is_new = work.own_number[slot] == 0
        if is_new:
            work.own_items[n_own] = item
            for view in range(len(plan.views)):
                work.views[view, n_own] = 0
            log_rarities += np.log(tables.rarities[item])
            n_own += 1
            if is_past:
                n_past += 1
            work.own_number[slot] = n_own
        own = work.own_number[slot] - 1
        is_new_visit = is_new or work.last_visits[own] != visit
        work.last_visits[own] = visit

        n_visits = events.n_visits[event] if is_new_visit else np.float32(0)
        is_this_visit = wait <= VISIT_GAP and is_past and visit == events.visit_numbers[last]
        has = np.float32(is_new)
        liked = np.float32(is_new and events.liked[event])
        amounts = (
            has,  # HAS
            has * tables.rarities[item],  # RARITY
            liked,  # LIKED
            has - liked,  # DISLIKED
            np.float32(1),  # EVENTS
            n_visits,  # VISITS
            events.quantities[event],  # QUANTITY
            n_visits if is_this_visit else np.float32(0),  # THIS_VISIT
        )
        ages = (
            0.0,  # NEVER
            float(last - event),  # BY_EVENTS
            float(events.visit_numbers[max(last, event)] - visit),  # BY_VISITS
            moment - events.times[event],  # BY_TIME
        )
        for view in range(len(plan.views)):
            amount, fading = amounts[plan.views[view, 0]], plan.views[view, 1]
            half_lives = ages[fading] / plan.half_lives[view]
            if fading == NEVER:
                work.views[view, own] += amount
            elif is_past and (half_lives < _FORGOTTEN or fading != BY_EVENTS):
                work.views[view, own] += amount * np.exp2(np.float32(-half_lives))

    for view in range(len(plan.views)):
        if plan.views[view, 0] == QUANTITY:  # Else one large order would drown all the others.
            for own in range(n_own):
                work.views[view, own] = np.sqrt(work.views[view, own])
    return HistorySummary(n_own, n_past, log_rarities / max(n_own, 1), wait), n_slots


@step
def add_up(plan: Plan, tables: Packed, user: int, n_own: int, work: Work, n_slots: int) -> int:
    """Work out the sums that are kept by slot, for all the items that they reach.

    Returns the number of slots. A sparse sum with no vote in the shortlist is needed only for the
    items that are scored, so it is left to `add_up_for`.
    """
    items = work.own_items[:n_own]
    for signal in range(plan.n_sums):
        kind, view, offset = plan.signals[signal]
        weights, sums = work.views[view], work.sums[signal]
        if kind == OWN:
            for own in range(n_own):
                sums[work.slot_of[items[own]]] = weights[own]
        elif kind == DENSE:
            table = tables.dense[offset]
            for own in range(n_own):
                place = tables.places[items[own]]
                if place < len(table) and weights[own] != 0:
                    add_vector(table[place], weights[own], sums)
        elif plan.votes[signal] > 0:
            for number in range(_choose_rows(plan, signal, tables, user, n_own, work)):
                others, values = row_of(tables.sparse, work.rows[number])
                weight = work.row_weights[number]
                for entry in range(len(others)):
                    slot, n_slots = slot_for(others[entry], work.slot_of, work.item_of, n_slots)
                    sums[slot] += weight * values[entry]
    return n_slots


@step
def add_up_for(
    items: np.ndarray,
    plan: Plan,
    signal: int,
    tables: Packed,
    user: int,
    n_own: int,
    work: Work,
    out: np.ndarray,
) -> None:
    """Put a sparse signal's sums for only these items in `out`. Without slots, it is faster."""
    sums = work.by_item
    for item in items:  # The others hold leftovers, which are never read.
        sums[item] = 0
    for number in range(_choose_rows(plan, signal, tables, user, n_own, work)):
        others, values = row_of(tables.sparse, work.rows[number])
        weight = work.row_weights[number]
        for entry in range(len(others)):
            sums[others[entry]] += weight * values[entry]
    for place in range(len(items)):
        out[place] = sums[items[place]]


@step
def _choose_rows(plan: Plan, signal: int, tables: Packed, user: int, n_own: int, work: Work) -> int:
    """Fill `rows` and `row_weights` with the rows that a signal adds up. Returns how many."""
    kind, view, first_row = plan.signals[signal]
    items, weights = work.own_items[:n_own], work.views[view]
    n_rows = 0
    if kind == NEIGHBORS:
        n_rows = _find_neighbors(tables.sparse, first_row, items, weights, user, work)
        for number in range(n_rows):
            other = position_of(work.keys[number])
            # The users' rows follow one row for each item, and `places` has an entry for each item.
            work.rows[number] = first_row + len(tables.places) + other
            work.row_weights[number] = work.overlaps[other] ** 2  # Squaring favours the nearest.
            work.overlaps[other] = 0
    else:
        for own in range(n_own):
            work.rows[n_rows] = first_row + items[own]
            work.row_weights[n_rows] = weights[own]
            n_rows += weights[own] != 0  # Branch-free: a row of no weight is overwritten.

    for row in work.rows[:n_rows]:  # They lie all over the memory.
        prefetch(tables.sparse.columns, tables.sparse.starts[row])
        prefetch(tables.sparse.values, tables.sparse.starts[row])
    return n_rows


@inlined_step
def add_vector(vector: np.ndarray, weight: float, sums: np.ndarray) -> None:
    """Add `weight * vector`, whose length is a multiple of `LANES`, to the start of `sums`."""
    for k in range(0, len(vector), LANES):
        store(sums, k, load(sums, k) + load(vector, k) * weight)


@step
def _find_neighbors(
    table: Rows, first_row: int, items: np.ndarray, weights: np.ndarray, user: int, work: Work
) -> int:
    """Put the users who share most with this one first in `keys`. Returns how many they are.

    `table` has each item's users, from `first_row` on. `overlaps` gets the weighted sum of the rows
    of `items`, and only the chosen users' entries are left above 0.
    """
    overlaps, keys = work.overlaps, work.keys
    n_others = np.uint64(0)
    for own in range(len(items)):
        others, values = row_of(table, first_row + items[own])
        for entry in range(len(others)):
            before = overlaps[others[entry]]
            term = weights[own] * values[entry]
            # Branch-free: each user is written, but counted only when first met.
            keys[n_others] = others[entry]
            n_others += np.uint64((before == 0) & (term > 0))
            overlaps[others[entry]] = before + term
    if user >= 0:
        overlaps[user] = 0  # Nobody is their own neighbour.

    for place in range(n_others):
        keys[place] = descending_key(overlaps[np.uint64(keys[place])], keys[place])
    n_neighbors = keep_smallest(keys, np.int64(n_others), N_NEIGHBORS)
    for key in keys[n_neighbors : np.int64(n_others)]:
        overlaps[np.uint64(position_of(key))] = 0
    return n_neighbors


@step
def clear(work: Work, n_head: int, n_slots: int) -> None:
    """Reset all that one list has written to the slots, and free those beyond the head."""
    for item in work.item_of[n_head:n_slots]:
        work.slot_of[item] = NO_SLOT
    for sums in work.sums:
        sums[:n_slots] = 0
    work.votes[:n_slots] = 0
    work.own_number[:n_slots] = 0
    work.is_taken[:n_slots] = False
    work.marks[:n_slots] = 0
