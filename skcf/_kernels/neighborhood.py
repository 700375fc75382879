"""The seven predictors on a query's neighbourhood. The symbols are those of docs/algorithms.md."""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import kernel, step
from skcf._kernels.neighbors import SimilarItems, neighbor_weight
from skcf._kernels.overlap import end_of_run
from skcf._kernels.raters import (
    COLUMN,
    COSINE,
    DISTANCE,
    MEAN,
    RATER_FIELDS,
    SCALE,
    SHARED,
    Cosines,
    Pool,
    UserRule,
    fill_columns,
    measure_cosines,
    measure_distances,
    reserve_columns,
)
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import keep_smallest, position_of, ranking_key
from skcf._kernels.simd import (
    LANES,
    LANES64,
    aligned_zeros,
    clip,
    load,
    padded,
    sqrt,
    store,
    total,
    where_positive,
    zero64,
)

OUTPUTS = (
    *("one_item", "one_user", "items", "users", "item_slope", "user_slope", "off_axis"),
    *("item_weight", "user_weight"),  # the neighbours' total weights
)
# Each of the users' outputs follows the items'.
NEAREST, AVERAGE, WITH_SLOPES, OFF_AXIS, ITEM_WEIGHT = 0, 2, 4, 6, 7

# The rows of a table with a column for each neighbour. The rating is by the query user, or of the
# query item, and gain·r + shift is a neighbour's rating r in the query's terms.
FIELDS = CODE, RANK, RATING, WEIGHT, GAIN, SHIFT, SLOPE = range(7)

_POOL_CELLS = 2**21
_ZERO_COSINE = 2e-7  # Anything smaller is rounding error.


class Terms(NamedTuple):
    n_users: int  # M; 0 skips the user stage
    prior_weight: float  # above 0
    with_user_slopes: bool  # False skips the two predictors that need them
    lowest: float
    highest: float
    offset: float  # Ratings come on a grid, and their stars are offset + spacing·rating.
    spacing: float


class Workspace(NamedTuple):
    items: np.ndarray  # Weights are 0 after the last neighbour, to the end of a vector.
    users: np.ndarray
    local: np.ndarray  # similar items × similar users
    columns: np.ndarray
    raters: np.ndarray
    keys: np.ndarray
    dense: np.ndarray  # zeros, one for each item


def new_workspace(
    shape: tuple[int, int], n_items: int, n_users: int, most_raters: int, n_queries: int
) -> tuple[Workspace, Pool]:
    stride, width = padded(most_raters + 1), padded(n_users + LANES64)
    spare = min(_POOL_CELLS, min(shape[1], n_items * (n_queries - 1)) * stride)
    work = Workspace(
        np.zeros((len(FIELDS), padded(n_items + LANES64))),
        np.zeros((len(FIELDS), width)),
        np.zeros((n_items, width)),
        np.zeros(n_items, COLUMN),
        aligned_zeros(len(RATER_FIELDS), stride),
        np.zeros(stride, np.int64),
        np.zeros(shape[1], np.int64),
    )
    cells = aligned_zeros(spare + (n_items + 1) * stride)
    starts, items = np.zeros((2, shape[1]), np.uint32)
    return work, Pool(cells, starts, items, np.zeros(shape[0], np.uint32))


@step
def set_neighbor(
    table: np.ndarray,
    n: int,
    summaries: np.ndarray,
    query: int,
    code: int,
    key: int,
    rating: float,
    signed_weight: float,
) -> None:
    own, other = summaries[query], summaries[code]
    gain = (other.scale if signed_weight > 0 else -other.scale) / own.scale
    table[CODE, n], table[RANK, n], table[RATING, n] = code, key >> 32, rating
    table[WEIGHT, n], table[GAIN, n] = abs(signed_weight), gain
    table[SHIFT, n] = own.mean - gain * other.mean


@step
def weighted_average(
    table: np.ndarray, count: int, slope_share: float, terms: Terms
) -> tuple[float, float]:
    weighted = weights = zero64()
    for n in range(0, count, LANES64):
        term = load(table, (GAIN, n)) * load(table, (RATING, n)) + load(table, (SHIFT, n))
        term += slope_share * load(table, (SLOPE, n))
        weighted += load(table, (WEIGHT, n)) * clip(term, terms.lowest, terms.highest)
        weights += load(table, (WEIGHT, n))
    return total(weighted) / total(weights), total(weights)


@step
def fill_averages(table: np.ndarray, count: int, terms: Terms, out: np.ndarray) -> None:
    best = 0
    for n in range(count):
        gap = table[RANK, n] - table[RANK, best]
        if gap < 0 or (gap == 0 and table[CODE, n] < table[CODE, best]):
            best = n
    out[NEAREST] = table[GAIN, best] * table[RATING, best] + table[SHIFT, best]
    out[AVERAGE], out[ITEM_WEIGHT] = weighted_average(table, count, 0.0, terms)


@step
def item_slopes(
    items: np.ndarray, users: np.ndarray, local: np.ndarray, n_users: int, terms: Terms
) -> None:
    """How far the local matrix moves each step(j) from the difference of the two means."""
    for j in range(len(local)):
        gain, shift = items[GAIN, j], items[SHIFT, j]
        gain, shift = gain * terms.spacing, shift + gain * terms.offset
        weighted = weights = zero64()
        for v in range(0, n_users, LANES64):
            cells = load(local, (j, v))
            known = where_positive(cells, load(users, (WEIGHT, v)))
            weighted += known * (load(users, (RATING, v)) - (gain * cells + shift))
            weights += known
        items[SLOPE, j] = total(weighted) / (total(weights) + terms.prior_weight)


@step
def user_slopes_and_off_axis(
    items: np.ndarray, users: np.ndarray, local: np.ndarray, n_users: int, terms: Terms
) -> float:
    off_axis = off_axis_weights = zero64()
    for v in range(0, n_users, LANES64):
        gain, shift = load(users, (GAIN, v)), load(users, (SHIFT, v))
        weighted = weights = zero64()
        for j in range(len(local)):
            cells = load(local, (j, v))
            known = where_positive(cells, items[WEIGHT, j])
            stars = terms.offset + terms.spacing * cells
            weighted += known * (items[RATING, j] - (gain * stars + shift))
            weights += known
        slope, roots = weighted / (weights + terms.prior_weight), sqrt(load(users, (WEIGHT, v)))
        store(users, (SLOPE, v), slope)
        for j in range(len(local)):
            cells = load(local, (j, v))
            stars = terms.offset + terms.spacing * cells
            at_item = items[GAIN, j] * stars + (items[SHIFT, j] + items[SLOPE, j])
            known = where_positive(cells, np.sqrt(items[WEIGHT, j]) * roots)
            off_axis += known * clip(gain * at_item + (shift + slope), terms.lowest, terms.highest)
            off_axis_weights += known
    return total(off_axis) / total(off_axis_weights)


@step
def nearest_raters(
    raters: np.ndarray, codes: np.ndarray, user: int, wanted: int, keys: np.ndarray
) -> int:
    count = np.int64(0)
    for place in range(len(codes)):
        keys[np.uint64(count)] = ranking_key(np.float64(raters[DISTANCE, place]), place)
        count += (raters[SHARED, place] > 0) & (codes[place] != user)
    return keep_smallest(keys, count, wanted)


@step
def keep_similar_users(
    raters: np.ndarray,
    codes: np.ndarray,
    ratings: np.ndarray,
    summaries: np.ndarray,
    user: int,
    rule: UserRule,
    terms: Terms,
    keys: np.ndarray,
    users: np.ndarray,
) -> int:
    """Put the raters whose cosine counts in `users`, and move their keys to the front."""
    kept = np.int64(0)
    for key in keys:
        cosine = raters[COSINE, np.uint32(key)]
        keys[kept] = key
        kept += (abs(cosine) if rule.bipolar else cosine) > _ZERO_COSINE
    for v in range(kept):
        place = np.uint32(keys[v])
        distance, shared = raters[DISTANCE, place] + 2.0, np.float64(raters[SHARED, place])
        weight = neighbor_weight(
            np.float64(raters[COSINE, place]), distance, shared, rule.weighting
        )
        stars = terms.offset + terms.spacing * ratings[place]
        set_neighbor(users, v, summaries, user, codes[place], keys[v], stars, weight)
    store(users, (WEIGHT, kept), zero64())
    return int(kept)


@step
def fill_local(columns: np.ndarray, cells: np.ndarray, keys: np.ndarray, local: np.ndarray) -> None:
    for j in range(len(columns)):
        start = np.uint64(columns[j].start)
        for v in range(len(keys)):
            local[j, v] = cells[start + np.uint32(keys[v])]


@kernel(writes="work pool out")
def components(
    by_user: Rows,
    by_item: Rows,
    queried: Rows,
    units: Rows,
    queried_units: Rows,
    user_summaries: np.ndarray,
    item_summaries: np.ndarray,
    rule: UserRule,
    terms: Terms,
    users: np.ndarray,
    items: np.ndarray,
    similar: SimilarItems,
    cosines: Cosines,
    work: Workspace,
    pool: Pool,
    out: np.ndarray,
) -> None:
    """Fill in OUTPUTS, fastest for queries sorted by item. One with no terms keeps its value.

    The users' own rows are `queried`, in stars, as a visitor is not in `by_user`. Afterwards `work`
    holds the last query's neighbourhood.
    """
    item_table, user_table, _, _, raters, keys, _ = work
    laid_out = n_columns = np.int64(0)
    for query in range(len(items)):
        user, item, n_items, result = users[query], items[query], similar.counts[query], out[query]
        if n_items == 0:
            continue
        columns, local, own = work.columns[:n_items], work.local[:n_items], user_summaries[user]
        for n in range(n_items):
            key, weight, column = similar.keys[query, n], similar.weights[query, n], columns[n]
            entry = queried.starts[user] + position_of(key)
            code, rating = queried.columns[entry], queried.values[entry]
            set_neighbor(item_table, n, item_summaries, item, code, key, rating, weight)
            column.own, column.weight = (rating - own.mean) * own.scale, abs(weight)
        store(item_table, (WEIGHT, n_items), zero64())
        fill_averages(item_table, n_items, terms, result)
        if terms.n_users == 0:
            continue

        codes, ratings = row_of(by_item, item)
        if query >= laid_out:
            for j in pool.items[:n_columns]:
                pool.starts[j] = 0
            stride, stop = (len(codes) // LANES + 1) * LANES, end_of_run(items, query)
            laid_out, n_columns = reserve_columns(
                queried, users, similar, query, stop, stride, pool
            )
            fill_columns(by_user, by_item, codes, n_columns, stride, pool)
            for place in range(len(codes)):
                summary = user_summaries[codes[place]]
                raters[MEAN, place] = (summary.mean - terms.offset) / terms.spacing
                raters[SCALE, place] = summary.scale * terms.spacing
        for n in range(n_items):
            columns[n].start = pool.starts[np.uint32(item_table[CODE, n])]
        if rule.bipolar:  # An opposite's distance is that of its flipped ratings.
            for place in range(len(codes)):
                keys[place] = place
            measure_cosines(
                units,
                queried_units,
                user,
                codes,
                keys[: len(codes)],
                cosines,
                work.dense,
                raters[COSINE],
            )
            for place in range(len(codes)):
                scale = abs(raters[SCALE, place])
                raters[SCALE, place] = -scale if raters[COSINE, place] < -_ZERO_COSINE else scale
        measure_distances(columns, pool.cells, len(codes), rule, raters)
        near = keys[: nearest_raters(raters, codes, user, terms.n_users, keys)]
        measure_cosines(
            units, queried_units, user, codes, near, cosines, work.dense, raters[COSINE]
        )
        n_users = keep_similar_users(
            raters, codes, ratings, user_summaries, user, rule, terms, near, user_table
        )

        fill_local(columns, pool.cells, keys[:n_users], local)
        item_slopes(item_table, user_table, local, n_users, terms)
        result[WITH_SLOPES] = weighted_average(item_table, n_items, 1.0, terms)[0]
        if n_users:
            fill_averages(user_table, n_users, terms, result[1:])
        if n_users and terms.with_user_slopes:
            result[OFF_AXIS] = user_slopes_and_off_axis(
                item_table, user_table, local, n_users, terms
            )
            result[WITH_SLOPES + 1] = weighted_average(user_table, n_users, 1.0, terms)[0]
