"""Compare an item with others, over the users who rated both.

With x the item's rating and y the other's, six sums are enough for the cosine, the distance,
Pearson's correlation and Slope One's deviation. Swap the two matrices to compare users.
"""

import numpy as np

from skcf._kernels.compile import step
from skcf._kernels.rows import Rows
from skcf._kernels.simd import add_eight_products, aligned_zeros, prefetch

# The columns of `sums`: the number of shared raters, Σx, Σx², Σy, Σxy and Σy². DOT and DISTANCE
# fill the row up to one vector, and are for callers to write.
SUMS = SHARED, X, XX, DOT, Y, XY, YY, DISTANCE = range(8)
_N_SUMS = len(SUMS)


def new_sums(n_items: int, dtype: type = np.float64) -> np.ndarray:
    return aligned_zeros(n_items, _N_SUMS, dtype=dtype)


@step
def end_of_run(codes: np.ndarray, start: int) -> int:
    """The first position after `start` that holds another code."""
    stop = start + 1
    while stop < len(codes) and codes[stop] == codes[start]:
        stop += 1
    return stop


@step
def count_entries(rows: Rows, codes: np.ndarray) -> int:
    """The total length of these rows."""
    count = 0
    for code in codes:
        count += rows.starts[code + 1] - rows.starts[code]
    return count


@step
def clear_sums(queried: Rows, users: np.ndarray, sums: np.ndarray) -> bool:
    """Zero the sums of the items in these users' rows. Return whether all items' were zeroed.

    That is done only if it is less work: every time, it would cost items² on a large catalogue.
    """
    if count_entries(queried, users) >= len(sums):
        for item in range(len(sums)):
            for column in range(_N_SUMS):
                sums[item, column] = 0
        return True
    for user in users:
        for entry in range(queried.starts[user], queried.starts[user + 1]):
            for column in range(_N_SUMS):
                sums[queried.columns[entry], column] = 0
    return False


@step
def add_overlap(by_user: Rows, by_item: Rows, item: int, sums: np.ndarray) -> None:
    """Add the item's overlap with each item to `sums`, by one walk over the rows of its raters."""
    starts, others, ratings = by_user
    last = by_item.starts[item + 1] - 1
    for entry in range(by_item.starts[item], last + 1):
        # The rows lie far apart, so start to fetch the next. That saves a tenth on large tables.
        next_row = starts[by_item.columns[min(entry + 1, last)]]
        for cell in range(next_row, next_row + 32, 8):  # four cache lines of float64
            prefetch(others, cell)
            prefetch(ratings, cell)
        rater, x = by_item.columns[entry], by_item.values[entry]
        for cell in range(np.uint64(starts[rater]), np.uint64(starts[rater + 1])):
            y = ratings[cell]
            left = (1.0, x, x, 0.0, 1.0, x, y, 0.0)  # Times `right`, these are the terms of SUMS.
            right = (1.0, 1.0, x, 0.0, y, y, y, y)
            add_eight_products(sums, others[cell], left, right)
