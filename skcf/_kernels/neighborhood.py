"""The last stage of Bloom's method: seven predictors of r(u,i) from the query's neighbourhood.

The similar items j have the weights W and the shrunk means a. The similar users v have V and b.
With avg{w: x} = Σ w·x / Σ w, and p the weight of a slope's prior:

    one_item   = r(u,j) + a(i) − a(j), for the nearest j
    items      = avg{W(j): clip(r(u,j) + a(i) − a(j))}
    step(j)    = avg{p: a(i) − a(j);  V(v): r(v,i) − r(v,j)}
    item_slope = avg{W(j): clip(r(u,j) + step(j))}
    off_axis   = avg{√(W(j)·V(v)): clip(r(v,j) + step(j) + step(v))}

`one_user`, `users`, step(v) and `user_slope` are alike, with users and items swapped. The
kernel, `components`, is at the end. It is given the similar items, and does the rest in turn.
"""

from typing import Any, NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, kernel, step
from skcf._kernels.cosines import Cosines
from skcf._kernels.overlap import end_of_run
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import position_of
from skcf._kernels.simd import LANES64, clip, load, sqrt, store, total, where_positive, zero64
from skcf._kernels.similar_items import SimilarItems, neighbor_weight
from skcf._kernels.similar_users import (
    COSINE,
    DISTANCE,
    MEAN,
    SCALE,
    SHARED,
    Pool,
    UserRule,
    fill_pool,
    find_similar_users,
)

# A query's outputs are the PREDICTORS, then Σ W and Σ V.
PREDICTORS = ("one_item", "one_user", "items", "users", "item_slope", "user_slope", "off_axis")
OUTPUTS = range(len(PREDICTORS) + 2)
ONE_ITEM, ONE_USER, ITEMS, USERS, ITEM_SLOPE, USER_SLOPE, OFF_AXIS, SUM_W, SUM_V = OUTPUTS

# The rows of a table with a column for each neighbour. RATING is r(u,j) or r(v,i), and
# GAIN·r + SHIFT puts a neighbour's rating r in the query's terms. By default GAIN is 1 and SHIFT is
# the difference of the two means. SHIFT + SLOPE is the neighbour's step. `Neighbors`, in
# `_neighbors/base.py`, is filled from these rows by position.
FIELDS = RATING, WEIGHT, GAIN, SHIFT, SLOPE = range(5)


class Terms(NamedTuple):
    """How the terms of the predictors are made."""

    prior_weight: float  # p, which is above 0
    lowest: float  # the bounds of clip
    highest: float
    offset: float  # A value of the matrix stands for offset + spacing·value stars. 0 is no rating.
    spacing: float
    with_user_slopes: bool = True  # False skips `user_slope` and `off_axis`.


class Workspace(NamedTuple):
    """One query's neighbourhood. Zero weights follow the last neighbour, to fill a SIMD vector."""

    items: np.ndarray  # FIELDS × similar items
    users: np.ndarray  # FIELDS × similar users
    local: np.ndarray  # the local matrix: similar items × similar users
    columns: np.ndarray  # by similar item: where the pool has its ratings by the item's raters
    raters: np.ndarray  # RATER_FIELDS × the raters of the query's item
    keys: np.ndarray  # each packs a rater's distance and place in `raters`; similar users first
    dense: np.ndarray  # room for one user's ratings by item; all 0 between uses


@inlined_step
def set_neighbor(
    table: np.ndarray, n: int, own: Any, other: Any, rating: float, signed_weight: float
) -> None:
    """Fill in neighbour `n`. `own` and `other` have the mean and scale of query and neighbour."""
    gain = (other.scale if signed_weight > 0 else -other.scale) / own.scale
    table[RATING, n] = rating
    table[WEIGHT, n] = abs(signed_weight)
    table[GAIN, n] = gain
    table[SHIFT, n] = own.mean - gain * other.mean


@step
def average_term(
    table: np.ndarray, count: int, slope_factor: float, terms: Terms
) -> tuple[float, float]:
    """The neighbours' average term and total weight. A `slope_factor` of 0 leaves out slopes."""
    weighted = weights = zero64()
    for n in range(0, count, LANES64):
        term = load(table, (GAIN, n)) * load(table, (RATING, n)) + load(table, (SHIFT, n))
        term += slope_factor * load(table, (SLOPE, n))
        weight = load(table, (WEIGHT, n))
        weighted += weight * clip(term, terms.lowest, terms.highest)
        weights += weight
    return total(weighted) / total(weights), total(weights)


@step
def predict_from_items(
    item: int,
    similar: np.ndarray,
    summaries: np.ndarray,
    terms: Terms,
    items: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill in the table of similar `items`, and the outputs that need nothing else."""
    nearest, least_key = 0, similar[0].key
    for j in range(len(similar)):
        found = similar[j]
        set_neighbor(items, j, summaries[item], summaries[found.code], found.rating, found.weight)
        if found.key < least_key:
            nearest, least_key = j, found.key
    store(items, (WEIGHT, len(similar)), zero64())
    out[ONE_ITEM] = items[GAIN, nearest] * items[RATING, nearest] + items[SHIFT, nearest]
    out[ITEMS], out[SUM_W] = average_term(items, len(similar), 0.0, terms)


@step
def predict_from_users(
    user: int,
    raters: np.ndarray,
    ratings: np.ndarray,
    n_users: int,
    summaries: np.ndarray,
    weighting: int,
    terms: Terms,
    work: Workspace,
    out: np.ndarray,
) -> None:
    """Fill in the table of similar users, and the outputs that need nothing else.

    `raters` and `ratings` are the row of the query's item.
    """
    users, table, keys = work.users, work.raters, work.keys[:n_users]
    nearest, least_key = 0, keys[0]
    for v in range(n_users):
        place = np.uint32(position_of(keys[v]))
        cosine, shared = np.float64(table[COSINE, place]), np.float64(table[SHARED, place])
        # By default, V(v) = cos(u,v) / (d²(v) + 2).
        weight = neighbor_weight(cosine, table[DISTANCE, place] + 2.0, shared, weighting)
        stars = terms.offset + terms.spacing * ratings[place]
        set_neighbor(users, v, summaries[user], summaries[raters[place]], stars, weight)
        if keys[v] < least_key:
            nearest, least_key = v, keys[v]
    store(users, (WEIGHT, n_users), zero64())
    out[ONE_USER] = users[GAIN, nearest] * users[RATING, nearest] + users[SHIFT, nearest]
    out[USERS], out[SUM_V] = average_term(users, n_users, 0.0, terms)


@step
def fill_local(columns: np.ndarray, cells: np.ndarray, keys: np.ndarray, local: np.ndarray) -> None:
    """Copy the ratings by the users with these `keys` from the similar items' columns."""
    for j in range(len(columns)):
        start = np.uint64(columns[j].start)
        for v in range(len(keys)):
            local[j, v] = cells[start + np.uint32(position_of(keys[v]))]


@step
def fill_item_slopes(
    items: np.ndarray, users: np.ndarray, local: np.ndarray, n_users: int, terms: Terms
) -> None:
    """Each similar item's SLOPE: how far the similar users' ratings move step(j) from its prior."""
    for j in range(len(local)):
        gain, shift = items[GAIN, j], items[SHIFT, j]
        weighted = weights = zero64()
        for v in range(0, n_users, LANES64):
            cells = load(local, (j, v))
            stars = terms.offset + terms.spacing * cells
            weight = where_positive(cells, load(users, (WEIGHT, v)))
            weighted += weight * (load(users, (RATING, v)) - (gain * stars + shift))
            weights += weight
        items[SLOPE, j] = total(weighted) / (total(weights) + terms.prior_weight)


@step
def fill_user_slopes(
    items: np.ndarray, users: np.ndarray, local: np.ndarray, n_users: int, terms: Terms
) -> None:
    """Each similar user's SLOPE: how far their ratings of the items move step(v) from its prior."""
    for v in range(0, n_users, LANES64):
        gain, shift = load(users, (GAIN, v)), load(users, (SHIFT, v))
        weighted = weights = zero64()
        for j in range(len(local)):
            cells = load(local, (j, v))
            stars = terms.offset + terms.spacing * cells
            weight = where_positive(cells, items[WEIGHT, j])
            weighted += weight * (items[RATING, j] - (gain * stars + shift))
            weights += weight
        store(users, (SLOPE, v), weighted / (weights + terms.prior_weight))


@step
def average_off_axis(
    items: np.ndarray, users: np.ndarray, local: np.ndarray, n_users: int, terms: Terms
) -> float:
    """Carry each known r(v,j) to item i and then to user u, and average those terms."""
    weighted = weights = zero64()
    for v in range(0, n_users, LANES64):
        user_gain = load(users, (GAIN, v))
        user_step = load(users, (SHIFT, v)) + load(users, (SLOPE, v))
        user_root = sqrt(load(users, (WEIGHT, v)))
        for j in range(len(local)):
            cells = load(local, (j, v))
            stars = terms.offset + terms.spacing * cells
            at_item = items[GAIN, j] * stars + (items[SHIFT, j] + items[SLOPE, j])
            weight = where_positive(cells, np.sqrt(items[WEIGHT, j]) * user_root)
            weighted += weight * clip(user_gain * at_item + user_step, terms.lowest, terms.highest)
            weights += weight
    return total(weighted) / total(weights)


@kernel(writes="work pool out")
def components(
    by_user: Rows,
    by_item: Rows,
    user_summaries: np.ndarray,
    item_summaries: np.ndarray,
    cosines: Cosines,
    rule: UserRule,
    terms: Terms,
    users: np.ndarray,
    items: np.ndarray,
    similar_items: SimilarItems,
    work: Workspace,
    pool: Pool,
    out: np.ndarray,
) -> None:
    """Find the queries' similar users and fill in their OUTPUTS, fastest if sorted by item.

    An output with no terms keeps its value. After a single query, a zeroed `work` holds its
    neighbourhood. `pool` caches the similar items' ratings by the raters of the query's item.
    """
    has_user_stage = rule.n_neighbors > 0
    start = np.int64(0)
    while start < len(items):
        item, stop = items[start], end_of_run(items, start)
        raters, ratings = row_of(by_item, item)
        n_pooled = 0
        if has_user_stage:  # Any of the item's queries that do not fit the pool wait a round.
            stop, n_pooled = fill_pool(by_user, by_item, raters, similar_items, start, stop, pool)
            for place in range(len(raters)):
                summary = user_summaries[raters[place]]
                work.raters[MEAN, place] = (summary.mean - terms.offset) / terms.spacing
                work.raters[SCALE, place] = summary.scale * terms.spacing

        for query in range(start, stop):
            user, n_items, result = users[query], similar_items.counts[query], out[query]
            if n_items == 0:
                continue
            similar = similar_items.rows[query][:n_items]
            predict_from_items(item, similar, item_summaries, terms, work.items, result)
            if not has_user_stage:
                continue

            # Compare the user with the item's raters, on the similar items.
            columns, own = work.columns[:n_items], user_summaries[user]
            for j in range(n_items):
                columns[j].start = pool.starts[similar[j].code]
                columns[j].own = (similar[j].rating - own.mean) * own.scale
                columns[j].weight = abs(similar[j].weight)
            n_users = find_similar_users(
                user, raters, columns, pool.cells, cosines, rule, work.dense, work.raters, work.keys
            )
            if n_users == 0:  # Each step(j) is then its prior.
                result[ITEM_SLOPE] = result[ITEMS]
                continue
            predict_from_users(
                user, raters, ratings, n_users, user_summaries, rule.weighting, terms, work, result
            )

            # The similar users' ratings of the similar items give the slopes.
            local = work.local[:n_items]
            fill_local(columns, pool.cells, work.keys[:n_users], local)
            fill_item_slopes(work.items, work.users, local, n_users, terms)
            result[ITEM_SLOPE] = average_term(work.items, n_items, 1.0, terms)[0]
            if terms.with_user_slopes:
                fill_user_slopes(work.items, work.users, local, n_users, terms)
                result[USER_SLOPE] = average_term(work.users, n_users, 1.0, terms)[0]
                result[OFF_AXIS] = average_off_axis(work.items, work.users, local, n_users, terms)

        for pooled in pool.items[:n_pooled]:
            pool.starts[pooled] = 0
        start = stop
