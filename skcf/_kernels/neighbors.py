"""Find a query's similar items and users. The symbols are those of docs/algorithms.md."""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, step
from skcf._kernels.overlap import SHARED, XX, XY, YY, Overlap, X, Y, new_overlap
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import keep_smallest, position_of, ranking_key
from skcf._kernels.simd import (
    LANES,
    aligned_zeros,
    is_positive,
    load,
    padded,
    prefetch,
    store,
    zero,
)

WEIGHTINGS = ("combined", "cosine", "inverse_distance", "shared")
_COMBINED, _COSINE, _INVERSE_DISTANCE, _SHARED = range(len(WEIGHTINGS))

# Smaller cosines are rounding error: float64 for items, float32 for users.
_ZERO_ITEM_COSINE, _ZERO_USER_COSINE = 1e-12, 2e-7
_POOL_CELLS = 2**21


class Side(NamedTuple):
    """The users, or the items."""

    rows: Rows
    mean: np.ndarray  # shrunk
    norm: np.ndarray  # of the centred ratings
    scale: np.ndarray  # 1 / deviation; all ones, unless scale is removed
    values32: np.ndarray  # rows.values as float32, for the hottest loops; for users, centred


class Settings(NamedTuple):
    n_items: int
    item_unshared_penalty: float
    item_distance_offset: float
    n_users: int  # 0 skips the user stage
    user_unshared_penalty: float
    user_overlap_penalty: float
    user_min_overlap: float
    slope_prior_weight: float
    with_user_slopes: bool  # False skips the two predictors that need them
    weighting: int
    bipolar: bool
    lowest_term: float
    highest_term: float


class Neighbors(NamedTuple):
    code: np.ndarray
    key: np.ndarray  # orders them by distance
    rating: np.ndarray  # by the query user, or of the query item
    weight: np.ndarray
    gain: np.ndarray  # gain·r + shift is a neighbour's rating r in the query's terms
    shift: np.ndarray
    slope: np.ndarray


class Raters(NamedTuple):
    """The query item's raters, side by side, so that distances to them are vector operations.

    A column holds their ratings of one similar item. Queries on one item have many similar items
    in common, so columns stay in a pool of bounded size.
    """

    slot: np.ndarray  # 1 + each user's place among the raters; else 0, the padding before a column
    code: np.ndarray
    mean: np.ndarray
    scale: np.ndarray  # ±1 / deviation
    error: np.ndarray
    weight: np.ndarray
    shared: np.ndarray
    pool: np.ndarray
    column_of: np.ndarray  # each item's column in the pool, if `pooled` agrees
    pooled: np.ndarray  # each column's item
    column_start: np.ndarray  # for each of the query's similar items
    counts: np.ndarray  # raters, and columns in use


class Workspace(NamedTuple):
    overlap: Overlap
    keys: np.ndarray
    items: Neighbors
    users: Neighbors
    found: np.ndarray  # how many of each
    raters: Raters
    query_ratings: np.ndarray  # items × LANES: the centred ratings of a group of query users
    dots: np.ndarray  # raters × LANES: their dot products with those users
    has_dots: np.ndarray
    local: np.ndarray  # similar items × similar users
    user_slope_weights: np.ndarray
    user_roots: np.ndarray


def new_workspace(
    n_users: int, n_items: int, settings: Settings, most_raters: int = 0
) -> Workspace:
    def neighbors(count: int) -> Neighbors:
        return Neighbors(*np.zeros((2, count), np.int64), *np.zeros((5, count)))

    column = padded(most_raters + 1)
    pool = min(_POOL_CELLS, n_items * column) + settings.n_items * column
    raters = Raters(
        np.zeros(n_users, np.uint32),
        np.zeros(column, np.uint32),
        *(aligned_zeros(length) for length in [*5 * [column], LANES + pool]),
        *(np.zeros(length, np.int64) for length in (n_items, n_items, settings.n_items, 2)),
    )
    return Workspace(
        new_overlap(n_items),
        np.zeros(max(n_items, most_raters), np.int64),
        neighbors(settings.n_items),
        neighbors(settings.n_users),
        np.zeros(2, np.int64),
        raters,
        aligned_zeros(n_items if most_raters else 0, LANES),
        aligned_zeros(most_raters, LANES),
        np.zeros(most_raters, bool),
        np.zeros((settings.n_items, settings.n_users)),
        *np.zeros((2, settings.n_users)),
    )


@step
def row32(side: Side, row: int) -> tuple[np.ndarray, np.ndarray]:
    start, stop = side.rows.starts[row], side.rows.starts[row + 1]
    return side.rows.columns[start:stop], side.values32[start:stop]


@step
def neighbor_weight(cosine: float, distance: float, shared: float, weighting: int) -> float:
    if weighting == _SHARED:
        return shared
    return (1.0 if weighting == _INVERSE_DISTANCE else abs(cosine)) / (
        1.0 if weighting == _COSINE else distance
    )


@inlined_step
def set_neighbor(
    neighbors: Neighbors, n: int, side: Side, query: int, code: int, cosine: float
) -> None:
    gain = np.sign(cosine) * side.scale[code] / side.scale[query]
    neighbors.code[n], neighbors.gain[n] = code, gain
    neighbors.shift[n] = side.mean[query] - gain * side.mean[code]


@inlined_step
def compare_items(
    side: Side, i: int, j: int, sums: np.ndarray, settings: Settings
) -> tuple[float, float]:
    """The centred dot product of two items, or 0 if j is no candidate, and their d²."""
    shared, a_i, a_j = sums[j, SHARED], side.mean[i], side.mean[j]
    x, y = sums[j, X] - shared * a_i, sums[j, Y] - shared * a_j
    dot = sums[j, XY] - a_i * sums[j, Y] - a_j * x
    xx, yy = sums[j, XX] - a_i * (sums[j, X] + x), sums[j, YY] - a_j * (sums[j, Y] + y)
    ratio_i, ratio_j = side.scale[i], side.scale[j]
    error = max(xx * ratio_i**2 + yy * ratio_j**2 - 2 * abs(dot) * ratio_i * ratio_j, 0.0)
    starts = side.rows.starts
    unshared = (starts[i + 1] - starts[i]) + (starts[j + 1] - starts[j]) - 2 * shared
    penalty = settings.item_unshared_penalty * unshared + settings.item_distance_offset
    agreement = abs(dot) if settings.bipolar else dot
    is_candidate = (agreement > _ZERO_ITEM_COSINE * shared) & (i != j)
    return dot * is_candidate, (error + penalty) / shared


@step
def similar_items(
    side: Side,
    item: int,
    rated: np.ndarray,
    ratings: np.ndarray,
    settings: Settings,
    work: Workspace,
) -> int:
    """Put the N nearest of the `rated` items in `work.items`; return how many there are."""
    sums, keys, neighbors = work.overlap.sums, work.keys, work.items
    count = 0
    for entry in range(len(rated)):
        dot, distance = compare_items(side, item, rated[entry], sums, settings)
        keys[count] = ranking_key(distance, entry)
        count += dot != 0

    count = keep_smallest(keys, count, settings.n_items)
    for n in range(count):
        entry = position_of(keys[n])
        j = rated[entry]
        dot, distance = compare_items(side, item, j, sums, settings)
        cosine = dot / (side.norm[item] * side.norm[j])
        set_neighbor(neighbors, n, side, item, j, cosine)
        neighbors.key[n], neighbors.rating[n] = keys[n], ratings[entry]
        neighbors.weight[n] = neighbor_weight(
            cosine, np.sqrt(distance) + 0.00001, sums[j, SHARED], settings.weighting
        )
    return count


@step
def index_raters(user_side: Side, item_side: Side, item: int, work: Workspace) -> None:
    raters, codes = work.raters, row_of(item_side.rows, item)[0]
    for earlier in raters.code[: raters.counts[0]]:
        raters.slot[earlier] = 0
    for place in range(len(codes)):
        v = codes[place]
        raters.slot[v], raters.code[place] = place + 1, v
        raters.mean[place], raters.scale[place] = user_side.mean[v], user_side.scale[v]
    raters.counts[0], raters.counts[1] = len(codes), 0


@step
def lay_out_columns(item_side: Side, similar: np.ndarray, raters: Raters) -> None:
    """Give each similar item a column of the raters' ratings."""
    stride = (raters.counts[0] // LANES + 1) * LANES
    if LANES + (raters.counts[1] + len(similar)) * stride > len(raters.pool):
        raters.counts[1] = 0
    for n in range(len(similar)):
        j = similar[n]
        column = raters.column_of[j]
        if column >= raters.counts[1] or raters.pooled[column] != j:
            column = raters.counts[1]
            raters.counts[1], raters.column_of[j], raters.pooled[column] = column + 1, column, j
            start = LANES + column * stride
            for place in range(start, start + stride, LANES):
                store(raters.pool, place, zero())
            users, ratings = row32(item_side, j)
            cells = raters.pool[start - 1 :]
            for entry in range(len(users)):
                cells[raters.slot[users[entry]]] = ratings[entry]
        raters.column_start[n] = LANES + column * stride


@step
def compare_raters(side: Side, user: int, n_items: int, work: Workspace) -> None:
    """For every rater, the weighted error against the query user over the similar items."""
    raters, items = work.raters, work.items
    own_mean, own_scale = side.mean[user], side.scale[user]
    for place in range(0, raters.counts[0], LANES):
        mean, scale = load(raters.mean, place), load(raters.scale, place)
        error = weight = shared = zero()
        for n in range(n_items):
            rating = load(raters.pool, raters.column_start[n] + place)
            prefetch(raters.pool, raters.column_start[n] + place + 2 * LANES)
            is_rated = is_positive(rating)
            difference = (items.rating[n] - own_mean) * own_scale - (rating - mean) * scale
            known = is_rated * items.weight[n]
            error += known * difference * difference
            weight += known
            shared += is_rated
        store(raters.error, place, error)
        store(raters.weight, place, weight)
        store(raters.shared, place, shared)


@inlined_step
def user_distance(raters: Raters, place: int, n_items: int, settings: Settings) -> float:
    shared = raters.shared[place]
    return (
        raters.error[place] / raters.weight[place] * shared
        + settings.user_unshared_penalty * (n_items - shared)
        + settings.user_overlap_penalty * max(0.0, settings.user_min_overlap - shared)
    ) * (1 / n_items)


@step
def lay_out_query_users(side: Side, query_users: np.ndarray, sign: float, work: Workspace) -> None:
    """Give each of up to LANES query users a lane of centred ratings; a `sign` of 0 clears it."""
    for lane in range(len(query_users)):
        rated, ratings = row_of(side.rows, query_users[lane])
        for entry in range(len(rated)):
            work.query_ratings[rated[entry], lane] = sign * (
                ratings[entry] - side.mean[query_users[lane]]
            )
    for place in range(work.raters.counts[0]):
        work.has_dots[place] = False


@inlined_step
def prefetch_row(side: Side, place: int, work: Workspace) -> None:
    if not work.has_dots[place]:
        start = side.rows.starts[work.raters.code[place]]
        for entry in range(start, start + 8 * LANES, LANES):
            prefetch(side.rows.columns, entry)
            prefetch(side.values32, entry)


@inlined_step
def user_cosine(side: Side, user: int, lane: int, place: int, work: Workspace) -> float:
    """One pass over a rater's row gives their dot products with all the query users."""
    v = work.raters.code[place]
    if not work.has_dots[place]:
        rated, centred = row32(side, v)
        a = b = c = d = zero()
        for quad in range(len(rated) // 4):
            a += load(work.query_ratings, rated[4 * quad] * LANES) * centred[4 * quad]
            b += load(work.query_ratings, rated[4 * quad + 1] * LANES) * centred[4 * quad + 1]
            c += load(work.query_ratings, rated[4 * quad + 2] * LANES) * centred[4 * quad + 2]
            d += load(work.query_ratings, rated[4 * quad + 3] * LANES) * centred[4 * quad + 3]
        for entry in range(len(rated) // 4 * 4, len(rated)):
            a += load(work.query_ratings, rated[entry] * LANES) * centred[entry]
        store(work.dots, place * LANES, (a + b) + (c + d))
        work.has_dots[place] = True
    dot, norms = work.dots[place, lane], side.norm[user] * side.norm[v]
    return dot / norms if abs(dot) > _ZERO_USER_COSINE * norms + _ZERO_ITEM_COSINE else 0.0


@step
def similar_users(
    side: Side,
    item_side: Side,
    user: int,
    lane: int,
    item: int,
    n_items: int,
    settings: Settings,
    work: Workspace,
) -> int:
    """Fill `work.users` and `work.local` from the M nearest raters; return how many are kept."""
    raters, keys, neighbors = work.raters, work.keys, work.users
    codes, ratings = row_of(item_side.rows, item)
    if settings.bipolar:  # An opposite's distance is that of its flipped ratings.
        for place in range(len(codes)):
            is_opposite = user_cosine(side, user, lane, place, work) < 0
            raters.scale[place] = abs(raters.scale[place]) * (-1 if is_opposite else 1)

    lay_out_columns(item_side, work.items.code[:n_items], raters)
    compare_raters(side, user, n_items, work)
    for place in range(len(codes)):
        keys[place] = ranking_key(user_distance(raters, place, n_items, settings), place)
    count = 0
    for place in range(len(codes)):
        keys[count] = keys[place]
        count += (raters.shared[place] > 0) & (codes[place] != user)

    kept, count = 0, keep_smallest(keys, count, settings.n_users)
    for n in range(count):
        key, place = keys[n], position_of(keys[n])
        prefetch_row(side, position_of(keys[min(n + 2, count - 1)]), work)
        cosine = user_cosine(side, user, lane, place, work)
        if cosine > 0 or (settings.bipolar and cosine < 0):
            set_neighbor(neighbors, kept, side, user, codes[place], cosine)
            neighbors.key[kept], neighbors.rating[kept] = key, ratings[place]
            distance = user_distance(raters, place, n_items, settings)
            neighbors.weight[kept] = neighbor_weight(
                cosine, distance + 2, raters.shared[place], settings.weighting
            )
            kept += 1

    for n in range(n_items):
        column, cells = raters.pool[raters.column_start[n] :], work.local[n]
        for v in range(kept):
            cells[v] = column[position_of(neighbors.key[v])]
    return kept
