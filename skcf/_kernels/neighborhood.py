"""The seven predictors on a query's neighbourhood. The symbols are those of docs/algorithms.md.

Ratings are in stars, 1 to 5, so 0 can mark an empty cell.
"""

import numpy as np

from skcf._kernels.compile import kernel, step
from skcf._kernels.neighbors import (
    Neighbors,
    Settings,
    Side,
    Workspace,
    index_raters,
    lay_out_query_users,
    similar_items,
    similar_users,
)
from skcf._kernels.overlap import end_of_run, measure_overlap
from skcf._kernels.rows import row_of
from skcf._kernels.simd import LANES

OUTPUTS = (
    *("one_item", "one_user", "items", "users", "item_slope", "user_slope", "off_axis"),
    *("item_weight", "user_weight"),  # the neighbours' total weights
)
ONE_ITEM, ONE_USER, ITEMS, USERS, ITEM_SLOPE, USER_SLOPE, OFF_AXIS, ITEM_WEIGHT, USER_WEIGHT = (
    range(len(OUTPUTS))
)


@step
def clip_term(term: float, settings: Settings) -> float:
    return min(max(term, settings.lowest_term), settings.highest_term)


@step
def carry(neighbors: Neighbors, n: int, rating: float) -> float:
    """A rating of (or by) neighbour n, in the query's terms."""
    return neighbors.gain[n] * rating + neighbors.shift[n]


@step
def nearest(neighbors: Neighbors, count: int) -> float:
    best = 0
    for n in range(count):
        if neighbors.key[n] < neighbors.key[best]:
            best = n
    return carry(neighbors, best, neighbors.rating[best])


@step
def weighted_average(
    neighbors: Neighbors, count: int, slope_share: float, settings: Settings
) -> tuple[float, float]:
    weighted = weight = 0.0
    for n in range(count):
        term = carry(neighbors, n, neighbors.rating[n]) + slope_share * neighbors.slope[n]
        weighted += neighbors.weight[n] * clip_term(term, settings)
        weight += neighbors.weight[n]
    return weighted / weight, weight


@step
def item_slopes(work: Workspace, n_items: int, n_users: int, prior_weight: float) -> None:
    """How far the local matrix moves each step(j) from the difference of the two means."""
    items, users = work.items, work.users
    for j in range(n_items):
        cells, gain, shift = work.local[j], items.gain[j], items.shift[j]
        weighted, weight = 0.0, prior_weight
        for v in range(n_users):
            known = users.weight[v] * (cells[v] > 0)
            weighted += known * (users.rating[v] - (gain * cells[v] + shift))
            weight += known
        items.slope[j] = weighted / weight if weight > 0 else 0.0


@step
def user_slopes(work: Workspace, n_items: int, n_users: int, prior_weight: float) -> None:
    items, users, user_weights = work.items, work.users, work.user_slope_weights
    for v in range(n_users):
        users.slope[v], user_weights[v] = 0.0, prior_weight
    for j in range(n_items):
        cells, item_weight, own_rating = work.local[j], items.weight[j], items.rating[j]
        for v in range(n_users):
            known = item_weight * (cells[v] > 0)
            users.slope[v] += known * (own_rating - (users.gain[v] * cells[v] + users.shift[v]))
            user_weights[v] += known
    for v in range(n_users):
        users.slope[v] /= user_weights[v]
        work.user_roots[v] = np.sqrt(users.weight[v])


@step
def off_axis(work: Workspace, n_items: int, n_users: int, settings: Settings) -> float:
    items, users = work.items, work.users
    weighted = weight = 0.0
    for j in range(n_items):
        cells, root = work.local[j], np.sqrt(items.weight[j])
        gain, shift = items.gain[j], items.shift[j] + items.slope[j]
        for v in range(n_users):
            term = users.gain[v] * (gain * cells[v] + shift) + users.shift[v] + users.slope[v]
            known = root * work.user_roots[v] * (cells[v] > 0)
            weighted += known * clip_term(term, settings)
            weight += known
    return weighted / weight


@step
def fill_item_components(work: Workspace, settings: Settings, result: np.ndarray) -> None:
    result[ONE_ITEM] = nearest(work.items, work.found[0])
    result[ITEMS], result[ITEM_WEIGHT] = weighted_average(work.items, work.found[0], 0.0, settings)


@step
def fill_other_components(work: Workspace, settings: Settings, result: np.ndarray) -> None:
    n_items, n_users = work.found[0], work.found[1]
    item_slopes(work, n_items, n_users, settings.slope_prior_weight)
    result[ITEM_SLOPE] = weighted_average(work.items, n_items, 1.0, settings)[0]
    if n_users:
        result[ONE_USER] = nearest(work.users, n_users)
        result[USERS], result[USER_WEIGHT] = weighted_average(work.users, n_users, 0.0, settings)
    if n_users and settings.with_user_slopes:
        user_slopes(work, n_items, n_users, settings.slope_prior_weight)
        result[USER_SLOPE] = weighted_average(work.users, n_users, 1.0, settings)[0]
        result[OFF_AXIS] = off_axis(work, n_items, n_users, settings)


@kernel(writes="work out")
def components(
    user_side: Side,
    item_side: Side,
    settings: Settings,
    users: np.ndarray,
    items: np.ndarray,
    work: Workspace,
    out: np.ndarray,
) -> None:
    """Fill in OUTPUTS for queries sorted by item. A component with no terms keeps its value.

    Afterwards `work` holds the last query's neighbourhood.
    """
    start, found = 0, work.found
    while start < len(items):
        item, stop = items[start], end_of_run(items, start)
        measure_overlap(user_side.rows, item_side.rows, item, users[start:stop], work.overlap)
        if settings.n_users:
            index_raters(user_side, item_side, item, work)
        for first in range(start, stop, LANES):
            query_users = users[first : min(first + LANES, stop)]
            if settings.n_users:
                lay_out_query_users(user_side, query_users, 1.0, work)
            for lane in range(len(query_users)):
                user, result = query_users[lane], out[first + lane]
                rated, ratings = row_of(user_side.rows, user)
                found[0] = similar_items(item_side, item, rated, ratings, settings, work)
                found[1] = 0
                if found[0]:
                    fill_item_components(work, settings, result)
                if found[0] and settings.n_users:
                    found[1] = similar_users(
                        user_side, item_side, user, lane, item, found[0], settings, work
                    )
                    fill_other_components(work, settings, result)
            if settings.n_users:
                lay_out_query_users(user_side, query_users, 0.0, work)
        start = stop


@kernel(writes="work")
def compare_with_all(
    user_side: Side,
    item_side: Side,
    settings: Settings,
    item: int,
    every_item: np.ndarray,
    work: Workspace,
) -> None:
    """Leave an item's neighbours in the whole catalogue in `work`, which must be new."""
    measure_overlap(user_side.rows, item_side.rows, item, every_item[:0], work.overlap)
    work.found[0] = similar_items(item_side, item, every_item, item_side.mean, settings, work)
