"""The textbook predictors: weighted Slope One and Pearson nearest neighbours.

Queries are sorted by item, so that one walk over an item's raters serves all of its queries.
That walk fills `sums[j]`: over the users who rated both the item (x) and item j (y), their count,
Σx, Σy and so on. `queried` has the rows of the queries' users, as a new user is not in `by_user`.
Each query's row of `out` gets its prediction and its neighbours' total weight.
"""

import numpy as np

from skcf._kernels.compile import inlined_step, kernel
from skcf._kernels.overlap import SHARED, XX, XY, YY, X, Y, add_overlap, clear_sums, end_of_run
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import keep_smallest, position_of, ranking_key

# Relative to a sum of squares, anything smaller is rounding error.
_NEGLIGIBLE = 1e-12


@kernel(writes="sums out")
def slope_one(
    by_user: Rows,
    by_item: Rows,
    queried: Rows,
    users: np.ndarray,
    items: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Σ c(j)·(r(u,j) + dev(j)) / Σ c(j), over the other items j that user u rated.

    dev(j) is the mean of r(v,i) − r(v,j) over the c(j) users who rated both. A query with no terms
    keeps its row of `out`. Afterwards `sums` holds the last query's overlaps.
    """
    start = 0
    while start < len(items):
        item, stop = items[start], end_of_run(items, start)
        clear_sums(queried, users[start:stop], sums)
        add_overlap(by_user, by_item, item, sums)
        sums[item, SHARED] = sums[item, X] = sums[item, Y] = 0  # not its own neighbour
        for query in range(start, stop):
            others, ratings = row_of(queried, users[query])
            weighted = weight = 0.0
            for entry in range(len(others)):
                j = others[entry]
                weighted += sums[j, SHARED] * ratings[entry] + sums[j, X] - sums[j, Y]
                weight += sums[j, SHARED]
            if weight > 0:
                out[query, 0], out[query, 1] = weighted / weight, weight
        start = stop


@inlined_step
def correlation(sums: np.ndarray, j: int, shrinkage: float) -> float:
    """Pearson's r from `sums[j]`, times shared / (shared + shrinkage); 0 if a side is constant."""
    shared = sums[j, SHARED]
    covariance = shared * sums[j, XY] - sums[j, X] * sums[j, Y]
    x_spread = shared * sums[j, XX] - sums[j, X] ** 2
    y_spread = shared * sums[j, YY] - sums[j, Y] ** 2
    noise = _NEGLIGIBLE * shared * (sums[j, XX] + sums[j, YY])
    similarity = covariance * shared / (np.sqrt(x_spread * y_spread) * (shared + shrinkage))
    return similarity if min(x_spread, y_spread, abs(covariance)) > noise else 0.0


@kernel(writes="sums keys out")
def pearson(
    by_user: Rows,
    by_item: Rows,
    queried: Rows,
    item_means: np.ndarray,
    n_neighbors: int,
    shrinkage: float,
    users: np.ndarray,
    items: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    out: np.ndarray,
) -> None:
    """m(i) + Σ sim·(r(u,j) − m(j)) / Σ |sim|, over the items j of user u with the largest |sim|."""
    start = 0
    while start < len(items):
        item, stop = items[start], end_of_run(items, start)
        clear_sums(queried, users[start:stop], sums)
        add_overlap(by_user, by_item, item, sums)
        for query in range(start, stop):
            others, ratings = row_of(queried, users[query])
            count = 0
            # With no branch: the next key overwrites one that does not count.
            for entry in range(len(others)):
                strength = abs(correlation(sums, others[entry], shrinkage))
                keys[count] = ranking_key(1 / strength, entry)
                count += (strength > 0) & (others[entry] != item)
            weighted = weight = 0.0
            for key in keys[: keep_smallest(keys, count, n_neighbors)]:
                j, rating = others[position_of(key)], ratings[position_of(key)]
                similarity = correlation(sums, j, shrinkage)
                weighted += similarity * (rating - item_means[j])
                weight += abs(similarity)
            out[query, 0] = item_means[item] + (weighted / weight if weight > 0 else 0.0)
            out[query, 1] = weight
        start = stop


@kernel(writes="sums out")
def correlations(
    by_user: Rows, by_item: Rows, item: int, shrinkage: float, sums: np.ndarray, out: np.ndarray
) -> None:
    """One item's similarity to each of the others. `sums` must be all zeros."""
    add_overlap(by_user, by_item, item, sums)
    for other in range(len(out)):
        out[other] = correlation(sums, other, shrinkage) if other != item else 0.0
