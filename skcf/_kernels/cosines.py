"""Cosines between users, found one by one or looked up in a table.

Each user's centred ratings are scaled to the length UNIT and rounded to integers, so a cosine is a
dot product over UNIT². Sums of integers are exact in any order, so both ways give the same bits.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import kernel, step
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import position_of
from skcf._kernels.simd import prefetch

UNIT = 2.0**30  # An entry fits int32, and a dot product int64.


class CosineTable(NamedTuple):
    """Rows of some users' cosines with everyone. In a triangle, each row ends at its own user."""

    values: np.ndarray
    starts: np.ndarray  # of each user's row, or −1 if they have none
    is_triangle: bool  # If so, all users have a row.


class Cosines(NamedTuple):
    vectors: Rows  # each user's scaled ratings
    queried: Rows  # those of the queries' users, as a user new since the fit is not in `vectors`
    table: CosineTable


@step
def find_cosines(
    cosines: Cosines,
    user: int,
    raters: np.ndarray,
    keys: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
) -> None:
    """Find the user's cosines with some of an item's `raters`: from the table, or as dot products.

    Each of the sort `keys` holds a place among the raters, and the cosine goes to `out[place]`.
    `dense` is room for the user's ratings by item. It is all zeros before and after.
    """
    vectors, queried, table = cosines
    if table.starts[user] >= 0:
        for key in keys:
            place = np.uint32(position_of(key))
            row, column = user, raters[place]
            if table.is_triangle:
                row, column = max(row, column), min(row, column)
            out[place] = table.values[table.starts[row] + column]
        return
    own_items, own_values = row_of(queried, user)
    for n in range(len(own_items)):
        dense[own_items[n]] = own_values[n]
    for k in range(len(keys)):
        # The rows lie far apart, so fetch the next but one while this is summed.
        later = raters[position_of(keys[min(k + 2, len(keys) - 1)])]
        prefetch(vectors.columns, vectors.starts[later])
        prefetch(vectors.values, vectors.starts[later])
        place = position_of(keys[k])
        items, values = row_of(vectors, raters[place])
        dot = 0
        for n in range(len(items)):
            dot += dense[items[n]] * values[n]
        out[place] = dot / (UNIT * UNIT)
    for item in own_items:
        dense[item] = 0


@kernel(writes="dots out")
def tabulate_cosines(
    by_user: Rows, by_item: Rows, users: np.ndarray, dots: np.ndarray, out: CosineTable
) -> None:
    """Fill in these users' rows, each by one walk over the raters of their items.

    The matrices hold the scaled ratings. `dots` has a 0 for each user, before and after.
    """
    for user in users:
        last = user if out.is_triangle else len(dots) - 1
        for entry in range(by_user.starts[user], by_user.starts[user + 1]):
            item, own = by_user.columns[entry], np.int64(by_user.values[entry])
            raters, values = row_of(by_item, item)
            for n in range(np.searchsorted(raters, last, side="right")):
                dots[raters[n]] += own * values[n]
        row = out.values[out.starts[user] :]
        for other in range(last + 1):
            row[other] = dots[other] / (UNIT * UNIT)
            dots[other] = 0
