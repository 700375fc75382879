"""Compare an item with others, over the users who rated both.

With x the item's rating and y the other's, six sums are enough for the cosine, the distance,
Pearson's correlation and Slope One's deviation. Swap the two matrices to compare users.

There are two ways to the sums. They add the same terms in the same order, so they agree exactly.
"""

import numpy as np

from skcf._kernels.compile import step
from skcf._kernels.rows import Rows
from skcf._kernels.simd import (
    add_eight_products,
    aligned_zeros,
    load,
    prefetch,
    store,
    where_positive,
)

# Those without y come first, so that half of the vector stays the same along a rater's row.
KINDS = SHARED, X, XX, SPARE, Y, XY, YY, OTHER_SPARE = range(8)
_N_KINDS = len(KINDS)


def new_sums(n_items: int, dtype: type = np.float64) -> np.ndarray:
    return aligned_zeros(n_items, _N_KINDS, dtype=dtype)


@step
def end_of_run(codes: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop < len(codes) and codes[stop] == codes[start]:
        stop += 1
    return stop


@step
def measure_overlap(
    by_user: Rows,
    by_item: Rows,
    item: int,
    queried: Rows,
    query_users: np.ndarray,
    sums: np.ndarray,
) -> bool:
    """Fill in the sums by one walk over the rows of the item's raters.

    They hold for the items in the `queried` rows of `query_users`. Return whether they hold for all
    items.
    """
    starts, others, values = by_user
    n_needed = 0
    for user in query_users:
        n_needed += queried.starts[user + 1] - queried.starts[user]
    is_whole = n_needed >= len(sums)
    if is_whole:
        for other in range(len(sums)):
            for kind in range(_N_KINDS):
                sums[other, kind] = 0
    else:  # Always clearing every item would cost items² on a large catalogue.
        for user in query_users:
            for entry in range(queried.starts[user], queried.starts[user + 1]):
                for kind in range(_N_KINDS):
                    sums[queried.columns[entry], kind] = 0

    last = by_item.starts[item + 1] - 1
    for place in range(by_item.starts[item], last + 1):
        x, rater = by_item.values[place], by_item.columns[place]
        ahead = starts[by_item.columns[min(place + 1, last)]]
        for entry in range(ahead, ahead + 32, 8):
            prefetch(others, entry)
            prefetch(values, entry)
        for cell in range(np.uint64(starts[rater]), np.uint64(starts[rater + 1])):
            y = values[cell]
            left, right = (1.0, x, x, 0.0, 1.0, x, y, 0.0), (1.0, 1.0, x, 0.0, y, y, y, y)
            add_eight_products(sums, others[cell], left, right)
    return is_whole


@step
def measure_overlap_in_lanes(by_item: Rows, other: int, lanes: np.ndarray, out: np.ndarray) -> None:
    """The sums of several items with one other, by a walk over the raters of that one.

    `lanes` has each user's ratings of those items, or 0. `out` gets a row for each kind of sum.
    """
    shared = sum_x = sum_xx = sum_y = sum_xy = sum_yy = where_positive(load(lanes, 0), 0.0)
    for cell in range(np.uint64(by_item.starts[other]), np.uint64(by_item.starts[other + 1])):
        x = load(lanes, (by_item.columns[cell], 0))
        y = where_positive(x, by_item.values[cell])
        shared, sum_x, sum_xx = shared + where_positive(x, 1.0), sum_x + x, sum_xx + x * x
        sum_y, sum_xy, sum_yy = sum_y + y, sum_xy + x * y, sum_yy + y * y
    for kind, sums in (SHARED, shared), (X, sum_x), (XX, sum_xx):
        store(out, (kind, 0), sums)
    for kind, sums in (Y, sum_y), (XY, sum_xy), (YY, sum_yy):
        store(out, (kind, 0), sums)
