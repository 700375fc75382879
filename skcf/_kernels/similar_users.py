"""The second stage of Bloom's method: of the raters v of item i, the M nearest to user u.

Users are compared on the query's n similar items j, of which v rated s. With b the users' shrunk
means, and W the items' weights:

    error = avg over those s items {W(j): ((r(u,j) − b(u)) − (r(v,j) − b(v)))²}
    d²(v) = (error·s + A·(n − s) + B·max(0, C − s)) / n
    V(v)  = cos(u,v) / (d²(v) + 2)

Of the M nearest, those whose cosine is not positive are then dropped.

A rater's *place* is their position among the raters of i. A *column* holds one similar item's
ratings by place, with 0 for none, so that distances to all raters are vector operations.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import step
from skcf._kernels.cosines import Cosines, find_cosines
from skcf._kernels.overlap import count_entries
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import NO_KEY, keep_smallest, position_of, ranking_key
from skcf._kernels.simd import LANES, clip, load, store, where_positive, zero
from skcf._kernels.similar_items import SimilarItems

# The rows of a float32 table by place. (rating − MEAN)·SCALE is r(v,j) − b(v), which a
# negative SCALE flips. DISTANCE is d², and SHARED is s.
RATER_FIELDS = MEAN, SCALE, COSINE, DISTANCE, SHARED = range(5)

# For a similar item j: where its column starts in the pool, r(u,j) − b(u), and W(j).
COLUMN = np.dtype([("start", "i8"), ("own", "f4"), ("weight", "f4")], align=True)

_ZERO_COSINE = 2e-7  # Anything smaller is rounding error.


class UserRule(NamedTuple):
    n_neighbors: int  # M; 0 skips this stage
    unshared_penalty: float  # A
    overlap_penalty: float  # B
    min_overlap: float  # C
    weighting: int  # a position in WEIGHTINGS
    bipolar: bool  # Keep the users with a negative cosine too, with their centred ratings flipped.


class Pool(NamedTuple):
    """The columns for some queries about one item, which have many similar items in common."""

    cells: np.ndarray  # A spare column, then theirs. Each ends in a cell or more of padding.
    items: np.ndarray  # the item of each column
    starts: np.ndarray  # by item: where its column starts in `cells`, or 0 if it has none
    places: np.ndarray  # by user: 1 + their place during `fill_pool`, and otherwise 0


@step
def fill_pool(
    by_user: Rows,
    by_item: Rows,
    raters: np.ndarray,
    similar: SimilarItems,
    start: int,
    stop: int,
    pool: Pool,
) -> tuple[int, int]:
    """Fill an empty pool for as many of the queries from `start` to `stop` as surely fit.

    Return where those end, and the number of columns.
    """
    cells, items, starts, places = pool
    height = (len(raters) // LANES + 1) * LANES  # of a column, with at least one cell of padding
    query, n_pooled = start, 0
    while query < stop and (1 + n_pooled + similar.counts[query]) * height <= len(cells):
        for n in range(similar.counts[query]):
            item = similar.rows[query, n].code
            if starts[item] == 0:
                items[n_pooled] = item
                n_pooled += 1
                starts[item] = n_pooled * height
        query += 1
    for cell in range(height, (1 + n_pooled) * height, LANES):
        store(cells, cell, zero())

    # Copy from the raters' rows or from the items', whichever are shorter. Neither way needs a
    # branch: an unwanted rating lands in the spare column, or in the padding before its own.
    if count_entries(by_user, raters) < count_entries(by_item, items[:n_pooled]):
        for place in range(len(raters)):
            scatter(by_user, raters[place], starts, cells[place:])
    else:
        for place in range(len(raters)):
            places[raters[place]] = 1 + place
        for item in items[:n_pooled]:
            scatter(by_item, item, places, cells[starts[item] - 1 :])
        for rater in raters:
            places[rater] = 0
    return query, n_pooled


@step
def scatter(rows: Rows, row: int, targets: np.ndarray, out: np.ndarray) -> None:
    """Write each of the row's values to the position that `targets` gives for its code."""
    codes, values = row_of(rows, row)
    for n in range(len(codes)):
        out[targets[codes[n]]] = values[n]


@step
def measure_user_distances(
    columns: np.ndarray, cells: np.ndarray, n_raters: int, rule: UserRule, table: np.ndarray
) -> None:
    """Fill in every rater's DISTANCE and SHARED, for a vector of raters at a time."""
    for place in range(0, n_raters, LANES):
        mean, scale = load(table, (MEAN, place)), load(table, (SCALE, place))
        squares = weights = shared = zero()
        for column in columns:
            rating = load(cells, column.start + place)
            difference = column.own - (rating - mean) * scale
            squares += where_positive(rating, column.weight * difference * difference)
            weights += where_positive(rating, column.weight)
            shared += where_positive(rating, 1.0)
        error = squares / weights
        penalty = rule.unshared_penalty * (len(columns) - shared)
        penalty += rule.overlap_penalty * clip(rule.min_overlap - shared, 0.0, np.inf)
        store(table, (DISTANCE, place), (error * shared + penalty) / len(columns))
        store(table, (SHARED, place), shared)


@step
def find_similar_users(
    user: int,
    raters: np.ndarray,
    columns: np.ndarray,
    cells: np.ndarray,
    cosines: Cosines,
    rule: UserRule,
    dense: np.ndarray,
    table: np.ndarray,
    keys: np.ndarray,
) -> int:
    """Put the similar users first in `keys`, which pack a distance and a place. Return how many.

    `table` comes with each rater's MEAN and SCALE, and gets the other fields. `cells` holds the
    `columns`, and `dense` is work space for cosines.
    """
    n_raters = len(raters)
    if rule.bipolar:  # An opposite's distance is that of its flipped ratings, so cosines go first.
        for place in range(n_raters):
            keys[place] = place
        find_cosines(cosines, user, raters, keys[:n_raters], dense, table[COSINE])
        for place in range(n_raters):
            scale = abs(table[SCALE, place])
            table[SCALE, place] = -scale if table[COSINE, place] < -_ZERO_COSINE else scale
    measure_user_distances(columns, cells, n_raters, rule, table)

    n_candidates = 0
    for place in range(n_raters):  # Every rater gets a key, so that this loop vectorizes.
        is_candidate = (table[SHARED, place] > 0) & (raters[place] != user)
        key = ranking_key(np.float64(table[DISTANCE, place]), place)
        keys[place] = key if is_candidate else NO_KEY | place
        n_candidates += is_candidate
    nearest = keys[: keep_smallest(keys, n_raters, min(rule.n_neighbors, n_candidates))]

    if not rule.bipolar:
        find_cosines(cosines, user, raters, nearest, dense, table[COSINE])
    n_kept = np.uint64(0)
    for key in nearest:  # With no branch: the next key overwrites one that does not count.
        cosine = table[COSINE, position_of(key)]
        agreement = abs(cosine) if rule.bipolar else cosine
        keys[n_kept] = key
        n_kept += np.uint64(agreement > _ZERO_COSINE)
    return int(np.int64(n_kept))
