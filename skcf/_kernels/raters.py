"""Compare a query's user with the raters of its item. The symbols are those of docs/algorithms.md.

The raters stand side by side, so that distances to them are vector operations. A column holds
their ratings of one similar item, with 0 for none. Queries on one item have many similar
items in common, so columns stay in a pool of bounded size.

For cosines, each user's centred ratings are scaled to the length UNIT and rounded to integers.
Their sums are exact in any order, so a table of cosines agrees with those found one by one.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import kernel, step
from skcf._kernels.neighbors import SimilarItems
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import position_of
from skcf._kernels.simd import LANES, clip, load, prefetch, store, where_positive, zero

UNIT = 2.0**30
# The rows of a float32 table with a column for each rater. An opposite's scale is negative.
RATER_FIELDS = MEAN, SCALE, COSINE, DISTANCE, SHARED = range(5)
# For each of a query's similar items: its column in the pool, and the user's centred rating.
COLUMN = np.dtype([("start", "i8"), ("own", "f4"), ("weight", "f4")], align=True)


class UserRule(NamedTuple):
    unshared_penalty: float
    overlap_penalty: float
    min_overlap: float
    weighting: int
    bipolar: bool


class Pool(NamedTuple):
    cells: np.ndarray  # The first column takes the ratings that nobody needs.
    starts: np.ndarray  # of each item's column, or 0
    items: np.ndarray  # those that have a column
    slots: np.ndarray  # zeros, one for each user


class Cosines(NamedTuple):
    """Rows of some users' cosines with everyone, or of all users' with those before them."""

    table: np.ndarray
    starts: np.ndarray  # of each user's row, or −1
    is_triangle: bool


@step
def reserve_columns(
    by_user: Rows,
    users: np.ndarray,
    similar: SimilarItems,
    first: int,
    stop: int,
    stride: int,
    pool: Pool,
) -> tuple[int, int]:
    """Make room for the queries from `first` on. Return where that ends, and the columns used."""
    cells, starts, items, _ = pool
    count = np.int64(0)
    while first < stop and (count + similar.keys.shape[1] + 1) * stride <= len(cells):
        row = by_user.starts[users[first]]
        for n in range(similar.counts[first]):
            item = by_user.columns[row + position_of(similar.keys[first, n])]
            if starts[item] == 0:
                items[count] = item
                count += 1
                starts[item] = count * stride
        first += 1
    return first, int(count)


@step
def fill_columns(
    by_user: Rows, by_item: Rows, codes: np.ndarray, count: int, stride: int, pool: Pool
) -> None:
    """From the rows of the raters, or from those of the similar items, whichever are shorter."""
    cells, starts, items, slots = pool
    for place in range(stride, (count + 1) * stride, LANES):
        store(cells, place, zero())
    surplus = 0
    for v in codes:
        surplus += by_user.starts[v + 1] - by_user.starts[v]
    for j in items[:count]:
        surplus -= by_item.starts[j + 1] - by_item.starts[j]
    if surplus < 0:
        for place in range(len(codes)):
            scatter(by_user, codes[place], starts, cells[place:])
        return
    for place in range(len(codes)):
        slots[codes[place]] = place + 1  # 0 is the last cell of the column before: padding.
    for j in items[:count]:
        scatter(by_item, j, slots, cells[starts[j] - 1 :])
    for v in codes:
        slots[v] = 0


@step
def scatter(rows: Rows, row: int, places: np.ndarray, cells: np.ndarray) -> None:
    columns, values = row_of(rows, row)
    for quad in range(len(columns) // 4):  # Finding four places before any store is a third faster.
        n = 4 * quad
        a, b = places[columns[n]], places[columns[n + 1]]
        c, d = places[columns[n + 2]], places[columns[n + 3]]
        cells[a], cells[b], cells[c], cells[d] = (
            values[n],
            values[n + 1],
            values[n + 2],
            values[n + 3],
        )
    for n in range(len(columns) // 4 * 4, len(columns)):
        cells[places[columns[n]]] = values[n]


@step
def measure_distances(
    columns: np.ndarray, cells: np.ndarray, n_raters: int, rule: UserRule, raters: np.ndarray
) -> None:
    """Every rater's d² from the query user, and the number of similar items that they rated."""
    for place in range(0, n_raters, LANES):
        mean, scale = load(raters, (MEAN, place)), load(raters, (SCALE, place))
        error = weight = shared = zero()
        for column in columns:
            rating = load(cells, column.start + place)
            prefetch(cells, column.start + place + 2 * LANES)
            difference = column.own - (rating - mean) * scale
            known = where_positive(rating, column.weight)
            error += known * difference * difference
            weight += known
            shared += where_positive(rating, 1.0)
        penalty = rule.unshared_penalty * (len(columns) - shared)
        penalty += rule.overlap_penalty * clip(rule.min_overlap - shared, 0.0, np.inf)
        store(raters, (DISTANCE, place), (error / weight * shared + penalty) / len(columns))
        store(raters, (SHARED, place), shared)


@step
def measure_cosines(
    units: Rows,
    queried: Rows,
    user: int,
    codes: np.ndarray,
    keys: np.ndarray,
    known: Cosines,
    dense: np.ndarray,
    out: np.ndarray,
) -> None:
    """The user's cosines with the raters that `keys` point at."""
    if known.starts[user] >= 0:
        for key in keys:
            place = np.uint32(key)
            other = codes[place]
            row = max(user, other) if known.is_triangle else user
            out[place] = known.table[known.starts[row] + (user + other - row)]
        return
    starts, items, values = units
    own = range(np.uint64(queried.starts[user]), np.uint64(queried.starts[user + 1]))
    for cell in own:
        dense[queried.columns[cell]] = queried.values[cell]
    for n in range(len(keys)):
        ahead = starts[codes[position_of(keys[min(n + 2, len(keys) - 1)])]]
        prefetch(items, ahead)
        prefetch(values, ahead)
        place, dot = position_of(keys[n]), 0
        for cell in range(np.uint64(starts[codes[place]]), np.uint64(starts[codes[place] + 1])):
            dot += dense[items[cell]] * values[cell]
        out[place] = dot / (UNIT * UNIT)
    for cell in own:
        dense[queried.columns[cell]] = 0


@kernel(writes="dots out")
def tabulate_cosines(
    by_user: Rows, by_item: Rows, users: np.ndarray, dots: np.ndarray, out: Cosines
) -> None:
    """Fill in these users' rows, each by one walk over the raters of their items."""
    starts, raters, values = by_item
    for user in users:
        last = user if out.is_triangle else len(dots) - 1
        for entry in range(by_user.starts[user], by_user.starts[user + 1]):
            item, own = by_user.columns[entry], np.int64(by_user.values[entry])
            for cell in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                if raters[cell] > last:
                    break
                dots[raters[cell]] += own * values[cell]
        row = out.table[out.starts[user] :]
        for other in range(last + 1):
            row[other], dots[other] = dots[other] / (UNIT * UNIT), 0
