"""Who rated what: counts of items rated together, and each user's most interesting items."""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import kernel, step
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.select import keep_smallest, position_of, ranking_key
from skcf._kernels.simd import LANES, load, store, zero


class Links(NamedTuple):
    """How having rated one item adds to the interest in others."""

    head_place: np.ndarray  # of each item among the most popular ones, or -1
    head: np.ndarray  # head × head, with rows padded to whole vectors
    tail_items: np.ndarray  # items × a few: their strongest links that `head` does not hold
    tail_weights: np.ndarray
    base: np.ndarray  # each item's interest before any link


class Discounts(NamedTuple):
    """A user who rated two items links them by the product of these."""

    user: np.ndarray
    source: np.ndarray
    target: np.ndarray


class Catalogue(NamedTuple):
    items: np.ndarray  # those that may be listed, most popular first
    place: np.ndarray  # of each item there, or -1
    exclude_seen: bool


class Tally(NamedTuple):
    """Sums by item, which remember the items that they touched. Kernels leave the sums zero."""

    sums: np.ndarray
    touched: np.ndarray
    keys: np.ndarray


def new_tally(n_items: int) -> Tally:
    return Tally(
        np.zeros(n_items), np.zeros(n_items + 1, np.uint32), np.zeros(n_items + 1, np.int64)
    )


@step
def add_positive(tally: Tally, n_touched: int, item: int, amount: float) -> int:
    tally.touched[n_touched] = item
    n_touched += (tally.sums[item] == 0) & (amount > 0)
    tally.sums[item] += amount
    return n_touched


@kernel(writes="counts")
def count_together(
    by_user: Rows, by_item: Rows, items: np.ndarray, head_place: np.ndarray, counts: np.ndarray
) -> None:
    """Count each of `items`' raters by head item. The last column takes the other items."""
    for row in range(len(items)):
        row_counts = counts[row]
        for user in row_of(by_item, items[row])[0]:
            for other in row_of(by_user, user)[0]:
                row_counts[head_place[other]] += 1


@kernel(writes="tally tail_items tail_weights")
def strongest_links(
    by_user: Rows,
    by_item: Rows,
    items: np.ndarray,
    head_place: np.ndarray,
    discounts: Discounts,
    tally: Tally,
    tail_items: np.ndarray,
    tail_weights: np.ndarray,
) -> None:
    """Approximate the regression's weights by discounted counts, and keep the largest."""
    for row in range(len(items)):
        item, n_touched = items[row], 0
        for user in row_of(by_item, item)[0]:
            amount = discounts.user[user] * discounts.source[item]
            for other in row_of(by_user, user)[0]:
                n_touched = add_positive(tally, n_touched, other, amount)
        count = 0
        for other in tally.touched[:n_touched]:
            tally.sums[other] *= discounts.target[other]
            tally.keys[count] = ranking_key(1 / tally.sums[other], np.int64(other))
            count += (other != item) & (min(head_place[item], head_place[other]) < 0)
        for link in range(keep_smallest(tally.keys, count, tail_items.shape[1])):
            other = position_of(tally.keys[link])
            tail_items[row, link], tail_weights[row, link] = other, tally.sums[other]
        for other in tally.touched[:n_touched]:
            tally.sums[other] = 0


@kernel(writes="tally head_sums keys")
def most_interesting(
    by_user: Rows,
    users: np.ndarray,
    links: Links,
    catalogue: Catalogue,
    tally: Tally,
    head_sums: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Give each user's row of `keys` the ranking keys of 1 / interest and catalogue place."""
    width, wanted = links.head.shape[1], keys.shape[1]
    for row in range(len(users)):
        rated = row_of(by_user, max(users[row], 0))[0]
        rated, n_touched = rated[: len(rated) * (users[row] >= 0)], 0
        for k in range(0, width, LANES):
            store(head_sums, k, zero())
        for item in rated:
            start = links.head_place[item] * width
            if start >= 0:
                for k in range(0, width, LANES):
                    store(head_sums, k, load(head_sums, k) + load(links.head, start + k))
            for link in range(links.tail_items.shape[1]):
                other, weight = links.tail_items[item, link], links.tail_weights[item, link]
                n_touched = add_positive(tally, n_touched, other, weight)
        if catalogue.exclude_seen:
            for item in rated:
                tally.sums[item] = -1

        # Past this many, an item that no link reaches is beaten by enough more popular ones.
        n_popular, count = min(len(catalogue.items), width + wanted + len(rated)), 0
        for entry in range(n_popular + n_touched):
            is_popular = entry < n_popular
            item = catalogue.items[entry] if is_popular else tally.touched[entry - n_popular]
            place, head_place = catalogue.place[item], links.head_place[item]
            linked = tally.sums[item] + (head_sums[head_place] if head_place >= 0 else 0.0)
            tally.keys[count] = ranking_key(1 / (max(linked, 0.0) + links.base[item]), place)
            count += (tally.sums[item] >= 0) & (is_popular | (place >= n_popular))
        for entry in range(keep_smallest(tally.keys, count, wanted)):
            keys[row, entry] = tally.keys[entry]

        for item in tally.touched[:n_touched]:
            tally.sums[item] = 0
        for item in rated:
            tally.sums[item] = 0
