"""The first stage of Bloom's method: of the items j that user u rated, the N nearest to item i.

With a the items' shrunk means, and `shared` and `unshared` the users who rated both or just one:

    error = Σ over shared raters v of ((r(v,i) − a(i)) − (r(v,j) − a(j)))²
    d²(j) = (error + A·unshared + B) / shared
    W(j)  = cos(i,j) / (√d²(j) + 0.00001)

Only items with a positive cosine are candidates. An *overlap* is a row of sums over the shared
raters: their count, Σx, Σx², Σy, Σxy and Σy², with x = r(v,i) and y = r(v,j). Two kernels find
overlaps, by different walks. Both add the same terms in the same order, so they agree exactly.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, kernel, step
from skcf._kernels.overlap import (
    DISTANCE,
    DOT,
    SHARED,
    XX,
    XY,
    YY,
    X,
    Y,
    add_overlap,
    clear_sums,
    end_of_run,
)
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import keep_smallest, position_of, ranking_key
from skcf._kernels.simd import load, store, where_positive

WEIGHTINGS = ("combined", "cosine", "inverse_distance", "shared")
_COMBINED, _COSINE, _INVERSE_DISTANCE, _SHARED = range(len(WEIGHTINGS))

# A user's or an item's shrunk mean, the norm of its centred ratings, the factor on those
# (1 / deviation under `remove_scale`, and otherwise 1), and its number of ratings.
SUMMARY = np.dtype([(name, np.float64) for name in ("mean", "norm", "scale", "count")])

# A similar item j: a key that sorts by d², r(u,j), W(j) with the sign of the cosine, and its code.
SIMILAR_ITEM = np.dtype([("key", "i8"), ("rating", "f8"), ("weight", "f8"), ("code", "u8")])

_ZERO_DOT = 1e-12  # For each shared rater, anything smaller is rounding error.


class ItemRule(NamedTuple):
    n_neighbors: int  # N
    unshared_penalty: float  # A
    distance_offset: float  # B
    weighting: int  # a position in WEIGHTINGS
    bipolar: bool  # Keep the items with a negative cosine too, with their centred ratings flipped.


class SimilarItems(NamedTuple):
    """Each query's neighbours are `rows[query, :counts[query]]`, in no order."""

    rows: np.ndarray  # of SIMILAR_ITEM
    counts: np.ndarray


@inlined_step
def neighbor_weight(cosine: float, distance: float, shared: float, weighting: int) -> float:
    """An item's W or a user's V, with the sign of the cosine."""
    if weighting == _COMBINED:
        return cosine / distance
    if weighting == _COSINE:
        return cosine
    size = 1 / distance if weighting == _INVERSE_DISTANCE else shared
    return size if cosine > 0 else -size


@step
def measure_item_distances(
    summaries: np.ndarray,
    item: int,
    others: np.ndarray,
    sum_rows: np.ndarray,
    sums: np.ndarray,
    rule: ItemRule,
) -> None:
    """Fill in DISTANCE, which is d², and DOT, the centred dot product or 0 for no candidate.

    The overlap of `item` with `others[n]` is in `sums[sum_rows[n]]`.
    """
    i = summaries[item]
    for n in range(len(others)):
        j, row = summaries[others[n]], sums[sum_rows[n]]
        shared = row[SHARED]
        # The sums as they would be if each rating had been centred on its item's mean.
        x = row[X] - shared * i.mean
        y = row[Y] - shared * j.mean
        xx = row[XX] - i.mean * (row[X] + x)
        yy = row[YY] - j.mean * (row[Y] + y)
        xy = row[XY] - i.mean * row[Y] - j.mean * x
        # Σ (x − y)², on scaled ratings. `abs` flips y if the cosine is negative.
        error = xx * i.scale * i.scale + (yy * j.scale - 2 * abs(xy) * i.scale) * j.scale
        unshared = i.count + j.count - 2 * shared
        penalty = rule.unshared_penalty * unshared + rule.distance_offset
        row[DISTANCE] = (max(error, 0.0) + penalty) / shared
        agreement = abs(xy) if rule.bipolar else xy
        is_candidate = (agreement > _ZERO_DOT * shared) & (others[n] != item)
        row[DOT] = xy * is_candidate  # A branch here could not be predicted.


@step
def keep_nearest_items(
    summaries: np.ndarray,
    item: int,
    rated: np.ndarray,
    ratings: np.ndarray,
    sum_rows: np.ndarray,
    sums: np.ndarray,
    rule: ItemRule,
    keys: np.ndarray,
    out: np.ndarray,
) -> int:
    """Put the N nearest candidates among a user's `rated` items in `out`, and return how many.

    The distance of `rated[n]` is in `sums[sum_rows[n]]`.
    """
    n_candidates = np.int64(0)
    for n in range(len(rated)):  # With no branch: the next key overwrites one that does not count.
        keys[np.uint64(n_candidates)] = ranking_key(sums[sum_rows[n], DISTANCE], n)
        n_candidates += sums[sum_rows[n], DOT] != 0
    n_kept = keep_smallest(keys, n_candidates, rule.n_neighbors)
    for kept in range(n_kept):
        n = position_of(keys[kept])
        row, neighbor = sums[sum_rows[n]], out[kept]
        cosine = row[DOT] / (summaries[item].norm * summaries[rated[n]].norm)
        distance = np.sqrt(row[DISTANCE]) + 0.00001
        neighbor.key = keys[kept]
        neighbor.code = rated[n]
        neighbor.rating = ratings[n]
        neighbor.weight = neighbor_weight(cosine, distance, row[SHARED], rule.weighting)
    return n_kept


@kernel(writes="sums keys out")
def similar_items_by_item(
    by_user: Rows,
    by_item: Rows,
    queried: Rows,
    summaries: np.ndarray,
    every_item: np.ndarray,
    rule: ItemRule,
    users: np.ndarray,
    items: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    out: SimilarItems,
) -> None:
    """Find the similar items of queries that are sorted by item. One walk serves all of an item's.

    `queried` has the rows of the queries' users. `every_item` is 0, 1, 2, …, and `sums` has a row
    for each of those.
    """
    start = np.int64(0)
    while start < len(items):
        item, stop = items[start], end_of_run(items, start)
        has_all_items = clear_sums(queried, users[start:stop], sums)
        add_overlap(by_user, by_item, item, sums)
        if has_all_items:  # Measuring all of them once is then less work than each user's in turn.
            measure_item_distances(summaries, item, every_item, every_item, sums, rule)
        for query in range(start, stop):
            rated, ratings = row_of(queried, users[query])
            if not has_all_items:
                measure_item_distances(summaries, item, rated, rated, sums, rule)
            out.counts[query] = keep_nearest_items(
                summaries, item, rated, ratings, rated, sums, rule, keys, out.rows[query]
            )
        start = stop


@kernel(writes="lanes lane_sums sums keys out")
def similar_items_by_user(
    by_item: Rows,
    queried: Rows,
    summaries: np.ndarray,
    every_item: np.ndarray,
    rule: ItemRule,
    users: np.ndarray,
    items: np.ndarray,
    lanes: np.ndarray,
    lane_sums: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    out: SimilarItems,
) -> None:
    """Find the similar items of queries that are sorted by user, one in each lane of a vector.

    `queried` has the rows of the queries' users, and `every_item` is 0, 1, 2, …. `lanes` is a
    vector of zeros for each user. `sums[lane, n]` gets the overlap with the user's nth item.
    """
    n_lanes = lanes.shape[1]
    start = np.int64(0)
    while start < len(users):
        n_queries = end_of_run(users[start : start + n_lanes], np.int64(0))
        rated, ratings = row_of(queried, users[start])
        fill_lanes(by_item, items[start : start + n_queries], 1.0, lanes)
        for n in range(len(rated)):
            measure_overlap_in_lanes(by_item, rated[n], lanes, lane_sums)
            for lane in range(n_queries):
                for column in range(len(lane_sums)):
                    sums[lane, n, column] = lane_sums[column, lane]
        fill_lanes(by_item, items[start : start + n_queries], 0.0, lanes)
        for query in range(start, start + n_queries):
            item, own_sums = items[query], sums[query - start]
            measure_item_distances(summaries, item, rated, every_item, own_sums, rule)
            out.counts[query] = keep_nearest_items(
                summaries, item, rated, ratings, every_item, own_sums, rule, keys, out.rows[query]
            )
        start += n_queries


@step
def fill_lanes(by_item: Rows, items: np.ndarray, factor: float, lanes: np.ndarray) -> None:
    """Write each item's ratings, times `factor`, in a lane of its own. A factor of 0 clears it."""
    for lane in range(len(items)):
        raters, ratings = row_of(by_item, items[lane])
        for n in range(len(raters)):
            lanes[raters[n], lane] = factor * ratings[n]


@step
def measure_overlap_in_lanes(by_item: Rows, other: int, lanes: np.ndarray, out: np.ndarray) -> None:
    """The overlap of each lane's item with one `other`, by a walk over the raters of that one.

    `lanes` has each user's ratings of those items, or 0. `out` gets a row for each kind of sum.
    """
    zeros = where_positive(load(lanes, 0), 0.0)  # of the lanes' own type
    shared = sum_x = sum_xx = sum_y = sum_xy = sum_yy = zeros
    for cell in range(np.uint64(by_item.starts[other]), np.uint64(by_item.starts[other + 1])):
        x = load(lanes, (by_item.columns[cell], 0))
        y = where_positive(x, by_item.values[cell])
        shared += where_positive(x, 1.0)
        sum_x += x
        sum_xx += x * x
        sum_y += y
        sum_xy += x * y
        sum_yy += y * y
    for row, sums in (SHARED, shared), (X, sum_x), (XX, sum_xx):
        store(out, (row, 0), sums)
    for row, sums in (Y, sum_y), (XY, sum_xy), (YY, sum_yy):
        store(out, (row, 0), sums)
