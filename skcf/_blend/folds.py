"""Which ratings a blend holds out."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from skcf._data.ratings import Ratings
from skcf._input.layout import Layout

ENOUGH_HELD_OUT = 100_000
FEWEST_HELD_OUT = 200
# A query reads its user's whole row. Only users with many thousands of ratings reach this limit.
_MOST_CELLS_PER_USER = 10**7


class Fold(NamedTuple):
    is_seen: np.ndarray  # for each entry of the ratings
    held_out: np.ndarray  # entries, in rising order


def make_folds(
    ratings: Ratings, layout: Layout, cv: Any, random: np.random.Generator
) -> list[Fold]:
    """Shuffled folds, but only as many as it takes to hold out enough ratings."""
    if len(ratings) < FEWEST_HELD_OUT:
        return []
    folds, is_used, n_used = [], np.zeros(len(ratings), bool), 0
    for is_seen, test in _splits(ratings, layout, cv, random):
        # A rating that was held out twice would let the trees be checked on what they learnt.
        test = np.sort(test[~is_used[test]][:ENOUGH_HELD_OUT])
        if is_seen.any() and len(test):
            is_used[test], n_used = True, n_used + len(test)
            folds.append(Fold(is_seen, _without_costly_queries(ratings, test, random)))
        if n_used >= ENOUGH_HELD_OUT:
            break
    return folds if sum(len(fold.held_out) for fold in folds) >= FEWEST_HELD_OUT else []


def _splits(
    ratings: Ratings, layout: Layout, cv: Any, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if isinstance(cv, int):
        size = min(-(-len(ratings) // cv), ENOUGH_HELD_OUT)
        order = random.choice(len(ratings), min(len(ratings), 2 * ENOUGH_HELD_OUT), replace=False)
        for start in range(0, len(order), size):
            is_seen = np.ones(len(ratings), bool)
            is_seen[order[start : start + size]] = False
            yield is_seen, order[start : start + size]
        return
    order = ratings.shuffled(random, keep_time_order=isinstance(cv, TimeSeriesSplit))
    times = None if layout.time is None or ratings.times is None else ratings.times[order]
    table = layout.frame(ratings.user_ids().raw[order], ratings.item_ids().raw[order], times)
    for train, test in cv.split(table, ratings.values[order]):
        is_seen = np.zeros(len(ratings), bool)
        is_seen[order[train]] = True
        yield is_seen, order[test]


def _without_costly_queries(
    ratings: Ratings, test: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    users = ratings.user_codes(test)
    cells = np.bincount(users)[users] * ratings.user_counts[users]
    is_kept = random.random(len(test)) * cells <= _MOST_CELLS_PER_USER
    return test[is_kept | (np.diff(users, prepend=-1) > 0)]
