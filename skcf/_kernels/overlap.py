"""Compare one item with all others, over the users who rated both, in a single walk.

With x the item's rating and y the other's, six sums are enough for the cosine, the distance,
Pearson's correlation and Slope One's deviation. Swap the two matrices to compare users.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import step
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.simd import aligned_zeros, load, prefetch, store

SHARED, X, XX, Y, XY, YY = range(6)
_WIDTH = 8


class Overlap(NamedTuple):
    sums: np.ndarray  # one vector for each other item
    terms: np.ndarray  # what a rater adds to it: terms[0] + terms[1]·y + terms[2]·y²


def new_overlap(n_items: int) -> Overlap:
    terms = aligned_zeros(3, _WIDTH, dtype=np.float64)
    terms[0, SHARED] = terms[1, Y] = terms[2, YY] = 1
    return Overlap(aligned_zeros(n_items, _WIDTH, dtype=np.float64), terms)


@step
def end_of_run(items: np.ndarray, start: int) -> int:
    stop = start
    while stop < len(items) and items[stop] == items[start]:
        stop += 1
    return stop


@step
def measure_overlap(
    by_user: Rows, by_item: Rows, item: int, query_users: np.ndarray, overlap: Overlap
) -> None:
    """Fill in the sums. They hold only for items that one of `query_users` rated."""
    sums, terms = overlap
    nothing = load(terms, 0) * 0.0
    n_needed = 0
    for user in query_users:
        n_needed += by_user.starts[user + 1] - by_user.starts[user]
    if n_needed >= len(sums):
        for other in range(len(sums)):
            store(sums, other * _WIDTH, nothing)
    else:  # Always clearing every item would cost items² on a large catalogue.
        for user in query_users:
            for needed in row_of(by_user, user)[0]:
                store(sums, needed * _WIDTH, nothing)

    raters, ratings = row_of(by_item, item)
    for rater in range(len(raters)):
        x = ratings[rater]
        terms[0, X], terms[0, XX], terms[1, XY] = x, x * x, x
        constant, linear, square = load(terms, 0), load(terms, _WIDTH), load(terms, 2 * _WIDTH)
        others, values = row_of(by_user, raters[rater])
        next_row = by_user.starts[raters[min(rater + 1, len(raters) - 1)]]
        for entry in range(len(others)):
            if entry % 8 == 0:
                prefetch(by_user.columns, next_row + entry)
                prefetch(by_user.values, next_row + entry)
            y, place = values[entry], others[entry] * _WIDTH
            store(sums, place, load(sums, place) + (constant + (linear + square * y) * y))
