"""Find each query's similar items. The symbols are those of docs/algorithms.md.

Steps take few arrays, with several fields in each, as Numba's compile time grows with their number.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import kernel, step
from skcf._kernels.overlap import (
    OTHER_SPARE,
    SHARED,
    SPARE,
    XX,
    XY,
    YY,
    X,
    Y,
    end_of_run,
    measure_overlap,
    measure_overlap_in_lanes,
)
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import keep_smallest, position_of, ranking_key

WEIGHTINGS = ("combined", "cosine", "inverse_distance", "shared")
_COMBINED, _COSINE, _INVERSE_DISTANCE, _SHARED = range(len(WEIGHTINGS))

# A user's or an item's summary. The mean is shrunk, the norm is that of the centred ratings, and
# the scale is 1 / deviation, or 1 unless scale is removed.
SUMMARY = np.dtype([(name, np.float64) for name in ("mean", "norm", "scale", "count")])

_DOT, _DISTANCE = SPARE, OTHER_SPARE
_ZERO_DOT = 1e-12  # For each shared rater, anything smaller is rounding error.


class ItemRule(NamedTuple):
    unshared_penalty: float
    distance_offset: float
    weighting: int
    bipolar: bool


class SimilarItems(NamedTuple):
    """A row for each query, which has room for N items."""

    counts: np.ndarray
    keys: np.ndarray  # They order by distance, and hold the item's position in the user's row.
    weights: np.ndarray  # W, with the sign of the cosine


@step
def neighbor_weight(cosine: float, distance: float, shared: float, weighting: int) -> float:
    """With the sign of the cosine."""
    sign = 1.0 if cosine > 0 else -1.0
    if weighting == _SHARED:
        return sign * shared
    return (sign if weighting == _INVERSE_DISTANCE else cosine) / (
        1.0 if weighting == _COSINE else distance
    )


@step
def compare_items(
    summaries: np.ndarray,
    item: int,
    others: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
    rule: ItemRule,
) -> None:
    """Beside each other item's sums, put d² and the centred dot product, or 0 for no candidate."""
    i = summaries[item]
    for entry in range(len(others)):
        j, raw = summaries[others[entry]], sums[places[entry]]
        shared, sum_x, sum_y = raw[SHARED], raw[X], raw[Y]
        x, y = sum_x - shared * i.mean, sum_y - shared * j.mean
        dot = raw[XY] - i.mean * sum_y - j.mean * x
        xx, yy = raw[XX] - i.mean * (sum_x + x), raw[YY] - j.mean * (sum_y + y)
        error = xx * i.scale * i.scale + (yy * j.scale - 2 * abs(dot) * i.scale) * j.scale
        penalty = rule.unshared_penalty * (i.count + j.count - 2 * shared) + rule.distance_offset
        agreement = abs(dot) if rule.bipolar else dot
        raw[_DOT] = dot * ((agreement > _ZERO_DOT * shared) & (others[entry] != item))
        raw[_DISTANCE] = (max(error, 0.0) + penalty) / shared


@step
def keep_nearest(
    summaries: np.ndarray,
    item: int,
    rated: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
    weighting: int,
    keys: np.ndarray,
    out: SimilarItems,
    query: int,
) -> None:
    count = np.int64(0)
    for entry in range(len(rated)):
        keys[np.uint64(count)] = ranking_key(sums[places[entry], _DISTANCE], entry)
        count += sums[places[entry], _DOT] != 0
    out.counts[query] = count = keep_smallest(keys, count, out.keys.shape[1])
    for n in range(count):
        entry = position_of(keys[n])
        raw = sums[places[entry]]
        cosine = raw[_DOT] / (summaries[item].norm * summaries[rated[entry]].norm)
        distance = np.sqrt(raw[_DISTANCE]) + 0.00001
        out.keys[query, n] = keys[n]
        out.weights[query, n] = neighbor_weight(cosine, distance, raw[SHARED], weighting)


@kernel(writes="sums keys out")
def similar_items(
    by_user: Rows,
    queried: Rows,
    by_item: Rows,
    summaries: np.ndarray,
    every_item: np.ndarray,
    rule: ItemRule,
    users: np.ndarray,
    items: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    out: SimilarItems,
) -> None:
    """The N nearest of the items that each user rated, for queries sorted by item.

    The user −1 stands for one who rated every item. It needs new `sums`.
    """
    start = np.int64(0)
    while start < len(items):
        item, stop = items[start], end_of_run(items, start)
        is_whole = measure_overlap(by_user, by_item, item, queried, users[start:stop], sums)
        for query in range(start, stop):
            rated = row_of(queried, users[query])[0] if users[query] >= 0 else every_item
            if query == start or not is_whole:
                others = every_item if is_whole else rated
                compare_items(summaries, item, others, others, sums, rule)
            keep_nearest(summaries, item, rated, rated, sums, rule.weighting, keys, out, query)
        start = stop


@kernel(writes="lanes tile sums keys out")
def similar_items_by_user(
    queried: Rows,
    by_item: Rows,
    summaries: np.ndarray,
    every_item: np.ndarray,
    rule: ItemRule,
    users: np.ndarray,
    items: np.ndarray,
    lanes: np.ndarray,
    tile: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    out: SimilarItems,
) -> None:
    """The same for queries sorted by user. A walk over a user's items serves one in each lane."""
    start = np.int64(0)
    while start < len(users):
        count = end_of_run(users[start : start + lanes.shape[1]], np.int64(0))
        rated = row_of(queried, users[start])[0]
        fill_lanes(by_item, items[start : start + count], 1.0, lanes)
        for entry in range(len(rated)):
            measure_overlap_in_lanes(by_item, rated[entry], lanes, tile)
            for lane in range(count):
                for kind in range(len(tile)):
                    sums[lane, entry, kind] = tile[kind, lane]
        fill_lanes(by_item, items[start : start + count], 0.0, lanes)
        for query in range(start, start + count):
            item, own = items[query], sums[query - start]
            compare_items(summaries, item, rated, every_item, own, rule)
            keep_nearest(summaries, item, rated, every_item, own, rule.weighting, keys, out, query)
        start += count


@step
def fill_lanes(by_item: Rows, items: np.ndarray, share: float, lanes: np.ndarray) -> None:
    """Give each item a lane of its ratings. A `share` of 0 clears it."""
    for lane in range(len(items)):
        raters, ratings = row_of(by_item, items[lane])
        for entry in range(len(raters)):
            lanes[raters[entry], lane] = share * ratings[entry]
