"""The pass that makes a list, from a user's history to the interest in each of their best items.

The items that are scored stand in a row: the shortlist of new items, then any of the user's own,
then any further ones that a filter, a rule or a long list needs. The new items set the scales, and
the further ones are left out of the softmax's sum. So no filter but `exclude_seen` changes a score.
An item's *interest* is its probability under that softmax. docs/algorithms.md has the formulas.

*Own* items are those in the user's history, and *new* ones are the rest. A *signal* is a feature of
a user and an item. Some signals also *vote* for the shortlist. An item's *slot* is its index in the
arrays of `Work`, and its *place* is that in the row. A *tick* is a time, counted in events.
"""

import math
from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, kernel, step
from skcf._kernels.select import NO_KEY, descending_key, keep_smallest, position_of
from skcf._kernels.shortlist import (
    Filter,
    Reach,
    add_chart,
    allows,
    count_votes,
    fill_from_chart,
    forget_later_rushes,
    key_further_items,
    key_new_items,
    key_own_items,
    mark_filters,
    support_of,
    take_best,
)
from skcf._kernels.signals import (
    DENSE,
    NEIGHBORS,
    OWN,
    PRODUCT,
    SPARSE,
    TRAIT,
    TREND,
    VECTORS,
    Histories,
    HistorySummary,
    Packed,
    Plan,
    Work,
    add_up,
    add_up_for,
    add_vector,
    clear,
    read_history,
)
from skcf._kernels.simd import LANES, clip, frexp, load, prefetch, sqrt, store, total, zero
from skcf._kernels.trends import Timeline, latest_entry

# The most new items, and own items, on a shortlist. A list's time goes with their sum.
SHORTLIST = 200
MOST_OWN = 160
# Further items never outrank the shortlist's best `N_SAFE`, so plain lists that short need none.
N_SAFE = 100
# Features of the user's situation. A signal's weight is a linear function of them.
CONTEXTS = (
    "base",
    "long history",
    "long absence",
    "same basket",
    "rare taste",
    "strong evidence",
    "no history",
)
NOTHING, NEW_ITEM, OWN_ITEM = range(3)  # in `Scored.kinds`
PRODUCT_SCALE = np.float32(1 / 3)  # which brings a product to about the size of its factors
# These centre two of the contexts, so that the base weights suit a typical user.
_TYPICAL_HISTORY = 20  # items
_TYPICAL_EVIDENCE = 0.01
_OWN_SCALE = 4  # So arcsinh is near a logarithm from one event up.
# Bounds on the argument of arcsinh.
_LOWEST = -16  # Further below 0, rounding would spoil it.
_HIGHEST_RELATIVE = 1e3  # On the shortlist it stays under 2·√200, but an own item may be far above.
_HIGHEST_COUNT = 1e15  # whose square fits float32
_LEAST_INTEREST = 1e-37  # near the smallest normal float32


class Ranking(NamedTuple):
    """What the pass needs of a model."""

    plan: Plan
    tables: Packed
    timeline: Timeline
    weights: np.ndarray  # new or own × contexts × signals
    span: float  # of the log, in seconds; 0 without times
    end_of_tables: float  # the time of the last event that they were learnt from


class Cases(NamedTuple):
    """Lists to be made, each from a run of one user's events."""

    users: np.ndarray  # int32 codes, or −1
    firsts: np.ndarray  # where each history starts among the events
    stops: np.ndarray
    moments: np.ndarray  # zeros without times
    trusts: np.ndarray  # how far each history is heeded, from 0 to 1

    def of(self, rows: np.ndarray | slice) -> "Cases":
        return Cases(*(column[rows] for column in self))


class Charts(NamedTuple):
    """What was trending at each list's moment. A chart is a row of items, the hottest first."""

    ticks: np.ndarray  # by list: its moment, as a tick
    rows: np.ndarray  # by list: its chart
    of_all: np.ndarray
    of_allowed: np.ndarray  # only the items that pass `Filter.allowed`


class Scored(NamedTuple):
    """The items that are scored, and their signals: for every list, or only for the latest."""

    items: np.ndarray  # lists × places
    kinds: np.ndarray  # lists × places
    values: np.ndarray  # lists × signals × places
    interest: np.ndarray  # lists × places
    contexts: np.ndarray  # lists × contexts


@kernel(writes="work scored best")
def score_lists(
    model: Ranking,
    events: Histories,
    cases: Cases,
    charts: Charts,
    choice: Filter,
    reach: Reach,
    work: Work,
    scored: Scored,
    best: np.ndarray,
) -> None:
    """Score each case's items in `scored`, and keep the best of those that may be listed.

    `choice` has the filters, and `reach` says how many further items to score, if any.
    Each row of `best` gets their descending keys of interest, in no order, and then `NO_KEY`.
    """
    plan, tables, debuts = model.plan, model.tables, model.timeline.debuts
    for row in range(len(best)):
        user, first, stop = cases.users[row], cases.firsts[row], cases.stops[row]
        moment, tick, chart = cases.moments[row], charts.ticks[row], charts.rows[row]
        out = min(row, len(scored.items) - 1)  # If `scored` has one row, each list reuses it.
        items, kinds, values = scored.items[out], scored.kinds[out], scored.values[out]
        contexts, interest = scored.contexts[out], scored.interest[out]

        # Vote.
        history, n_slots = read_history(events, first, stop, moment, plan, tables, work)
        n_slots = add_up(plan, tables, user, history.n_own, work, n_slots)
        has_votes = count_votes(plan, work, n_slots)
        if moment <= model.end_of_tables:  # The tables know which items caught on later.
            forget_later_rushes(model.timeline, tick, work, n_slots)
        n_slots = add_chart(charts.of_all[chart], SHORTLIST + history.n_own, work, n_slots)

        # Choose the items to score: new ones, own ones, and further ones.
        n_keys = key_new_items(debuts, tick, work, n_slots)
        n_new = take_best(n_keys, SHORTLIST, work, items)
        n_shortlisted = n_new
        if not choice.exclude_seen:
            n_keys = key_own_items(history, debuts, tick, work)
            n_shortlisted += take_best(n_keys, MOST_OWN, work, items[n_new:])
        n_scored = n_shortlisted
        if reach.n_items:
            n_slots = mark_filters(choice, row, work, n_slots)
            if len(choice.candidates.starts) == 0:  # Given candidates need no chart to find them.
                allowed = charts.of_allowed[chart]
                n_slots = fill_from_chart(allowed, choice, reach, debuts, tick, work, n_slots)
            n_keys = key_further_items(choice, reach, debuts, tick, history.n_past, work, n_slots)
            n_scored += take_best(n_keys, reach.n_items, work, items[n_shortlisted:])
        kinds[:] = NOTHING
        for place in range(n_scored):
            kinds[place] = OWN_ITEM if work.own_number[work.slot_of[items[place]]] else NEW_ITEM

        # Work out their signals, and the user's contexts.
        _gather(model, items[:n_scored], user, tick, history.n_own, work, values)
        # Scaling hides how strong the evidence is, so the model's first signal keeps a measure.
        evidence = _root_mean_square(values[0, :n_new])
        _scale(plan, n_new, n_scored, values)
        # Where no sum could vote, as with vectors alone, any history counts.
        has_history = has_votes or (plan.n_sums == 0 and history.n_own > 0)
        trust = cases.trusts[row] if has_history else 0.0
        _fill_contexts(history, evidence, trust, model.span, contexts)

        # Rank them.
        _weigh(model.weights, contexts, values, kinds[:n_scored], work.own_scores, interest)
        _softmax(interest[:n_scored], n_shortlisted)
        if n_scored > n_shortlisted > 0:
            _cap_further_items(interest[:n_scored], n_new, n_shortlisted, work)
        _keep_best(items[:n_scored], interest, choice, work, best[row])
        clear(work, tables.dense.shape[1], n_slots)


@step
def _gather(
    model: Ranking,
    items: np.ndarray,
    user: int,
    tick: int,
    n_own: int,
    work: Work,
    values: np.ndarray,
) -> None:
    """Put each signal's raw value for each item in `values`. `_scale` fills in the products.

    The first `n_sums` signals were added up for the vote, but for sparse ones that have no vote.
    A signal's `view` weighs the history's items, and its `offset` says which table it reads.
    """
    plan, tables, timeline = model.plan, model.tables, model.timeline
    slots, entries = work.slots, work.entries
    for place in range(len(items)):
        slots[place] = work.slot_of[items[place]]
        entries[place] = latest_entry(timeline, items[place], tick)

    for signal in range(len(plan.signals)):
        kind, view, offset = plan.signals[signal]
        out = values[signal]
        if kind in (SPARSE, NEIGHBORS) and plan.votes[signal] == 0:
            add_up_for(items, plan, signal, tables, user, n_own, work, out)
        elif signal < plan.n_sums:
            for place in range(len(items)):
                out[place] = work.sums[signal, slots[place]]
        elif kind == VECTORS:
            weights = work.views[view, :n_own]
            _dot_products(tables.vectors[offset], tables.places, weights, items, work, out)
        elif kind == TRAIT:
            for place in range(len(items)):
                out[place] = tables.traits[items[place], offset]
        elif kind == TREND:
            fading = np.float32(np.exp2(timeline.rates[offset] * (timeline.middle - tick)))
            for place in range(len(items)):
                out[place] = timeline.sums[entries[place], offset] * fading


@step
def _dot_products(
    vectors: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    items: np.ndarray,
    work: Work,
    out: np.ndarray,
) -> None:
    """Put in `out` the dot product of each item's vector with the weighted sum of the own items'.

    `places` has each item's row in `vectors`. An item whose row is past the end counts as zeros.
    """
    profile = work.profile
    profile[:] = 0
    for own in range(len(weights)):
        place = places[work.own_items[own]]
        if place < len(vectors):
            add_vector(vectors[place], weights[own], profile)

    for number in range(len(items)):
        place = places[items[number]]
        # Vectors lie all over the memory, so the one that is four items on is fetched ahead.
        coming = min(places[items[min(number + 4, len(items) - 1)]], len(vectors) - 1)
        sums = zero()
        if place < len(vectors):
            for k in range(0, len(profile), LANES):
                prefetch(vectors, np.int64(coming) * len(profile) + k)
                sums += load(vectors, np.int64(place) * len(profile) + k) * load(profile, k)
        out[number] = total(sums)


@step
def _scale(plan: Plan, n_new: int, n_scored: int, values: np.ndarray) -> None:
    """Bring the raw values, in place, to a scale on which one weight suits all users.

    Each becomes the arcsinh of its scaled value, which is linear near 0 and logarithmic beyond.
    A product comes after its two factors, and multiplies their centred results.
    """
    for signal in range(len(plan.signals)):
        kind, first, second = plan.signals[signal]
        out = values[signal]
        if kind == PRODUCT:
            left, right = values[first], values[second]
            left_mean, right_mean = _mean(left[:n_new]), _mean(right[:n_new])
            for place in range(n_scored):
                out[place] = (left[place] - left_mean) * (right[place] - right_mean) * PRODUCT_SCALE
            continue
        if kind in (SPARSE, DENSE, NEIGHBORS, VECTORS):  # These sums grow with the history.
            scale = np.float32(2 / (_root_mean_square(out[:n_new]) + 1e-12))
            highest = _HIGHEST_RELATIVE
        else:
            scale = np.float32(_OWN_SCALE if kind == OWN else 1)
            highest = _HIGHEST_COUNT
        for k in range(0, n_scored, LANES):
            store(out, k, _arcsinh(clip(load(out, k) * scale, _LOWEST, highest)))


@inlined_step
def _mean(values: np.ndarray) -> float:
    sums = np.float32(0)
    for place in range(len(values)):
        sums += values[place]
    return sums / np.float32(max(len(values), 1))  # type: ignore[return-value]


@inlined_step
def _root_mean_square(values: np.ndarray) -> float:
    squares = np.float32(0)
    for place in range(len(values)):
        squares += values[place] * values[place]
    return np.sqrt(squares / np.float32(max(len(values), 1)))


@inlined_step
def _arcsinh(x: np.ndarray) -> np.ndarray:
    """The arcsinh of a SIMD vector, within 1e-5. libm's takes longer than the rest of the pass."""
    mantissa, exponent = frexp(x + sqrt(x * x + 1))
    z = (mantissa - 1) / (mantissa + 1)  # The log of the mantissa is 2·arctanh(z).
    square = z * z
    series = 2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7 + square * (2 / 9))))
    return z * series + exponent * math.log(2)


@step
def _fill_contexts(
    history: HistorySummary, evidence: float, trust: float, span: float, contexts: np.ndarray
) -> None:
    """Describe the user's situation, in the order of `CONTEXTS`. Each is mostly within ±1.

    `wait` is the seconds since their last event, and an item's rarity goes as 1 / √(its users).
    """
    absence = same_basket = 0.0
    if span > 0:  # The log has times.
        absence = 2 * math.log1p(min(history.wait, span)) / math.log1p(span) - 1
        same_basket = 1.0 if history.wait == 0 else 0.0
    contexts[0] = trust
    contexts[1] = trust * math.log(max(history.n_own, 1) / _TYPICAL_HISTORY) / 2
    contexts[2] = trust * absence
    contexts[3] = trust * same_basket
    contexts[4] = trust * 2 * history.log_rarity  # The 2 undoes the square root in a rarity.
    contexts[5] = trust * math.log(evidence / _TYPICAL_EVIDENCE + 0.01) / 2  # finite even at 0
    contexts[6] = 1 - trust


@step
def _weigh(
    weights: np.ndarray,
    contexts: np.ndarray,
    values: np.ndarray,
    kinds: np.ndarray,
    own_scores: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Put each item's log-odds in `scores`. The user's own items have weights of their own."""
    width = -(-len(kinds) // LANES) * LANES  # rounded up to whole vectors
    for new_or_own, sums in enumerate((scores, own_scores)):
        sums[:width] = 0
        for signal in range(len(values)):
            weight = np.float32(0)
            for context in range(len(contexts)):
                weight += contexts[context] * weights[new_or_own, context, signal]
            add_vector(values[signal, :width], weight, sums)
    for place in range(len(kinds)):
        if kinds[place] == OWN_ITEM:
            scores[place] = own_scores[place]


@step
def _softmax(scores: np.ndarray, n_shortlisted: int) -> None:
    """Turn log-odds into shares of the shortlist's odds, in place, capped at its best item's."""
    highest = np.float32(-np.inf)
    for score in scores[:n_shortlisted]:
        highest = max(highest, score)
    odds = 0.0
    for place in range(len(scores)):
        scores[place] = np.exp(min(scores[place] - highest, np.float32(0)))
        odds += scores[place] * (place < n_shortlisted)  # Branch-free, as this loop is hot.
    for place in range(len(scores)):
        scores[place] = max(scores[place] / max(odds, 1), _LEAST_INTEREST)


@step
def _cap_further_items(interest: np.ndarray, n_new: int, n_shortlisted: int, work: Work) -> None:
    """Hold the items beyond the shortlist under its `N_SAFE` best.

    The ranker was trained only on shortlists, and would overrate some obscure items. The ceiling
    shrinks for an item with less support (votes plus a constant) than any new shortlisted one.
    """
    keys = work.keys
    for place in range(n_shortlisted):
        keys[place] = descending_key(interest[place], place)
    ceiling = 1.0
    for key in keys[: keep_smallest(keys, n_shortlisted, N_SAFE)]:
        ceiling = min(ceiling, interest[position_of(key)])
    least_support = support_of(work.slots[0], work)  # an own item's, if there is no new one
    for slot in work.slots[:n_new]:
        least_support = min(least_support, support_of(slot, work))

    for place in range(n_shortlisted, len(interest)):
        share = min(support_of(work.slots[place], work) / least_support, 1)
        interest[place] = 1 / (1 / interest[place] + 1 / (ceiling * share))  # a soft minimum


@step
def _keep_best(
    items: np.ndarray, interest: np.ndarray, choice: Filter, work: Work, best: np.ndarray
) -> None:
    """Fill `best` with the keys of the best items that pass the filters, and then `NO_KEY`."""
    n_keys = 0
    for place in range(len(items)):
        # Branch-free: each key is written, and then overwritten unless it counts.
        work.keys[n_keys] = descending_key(interest[place], items[place])
        n_keys += allows(choice, work.slot_of[items[place]], work)
    n_best = keep_smallest(work.keys, n_keys, len(best))
    for place in range(len(best)):
        best[place] = work.keys[place] if place < n_best else NO_KEY
