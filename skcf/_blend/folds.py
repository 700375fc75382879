"""Which ratings a blend holds out, to learn its weights from."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from skcf._data.ratings import Ratings
from skcf._data.training import TrainingSet

ENOUGH_HELD_OUT = 100_000  # Ample for a dozen weights and small trees, and each fold costs a fit.
FEWEST_HELD_OUT = 200  # With fewer, a dozen weights would mostly fit noise.
_SMALL_SHARE = 0.02  # of the ratings: few enough to add to a model as by `partial_fit`
_MOST_READS_PER_USER = 10**7  # in a fold. With times, that is about a tenth of a second.


class Fold(NamedTuple):
    is_seen: np.ndarray  # for each of the ratings, whether the members learn from it
    held_out: np.ndarray  # the positions of those that they are asked about, rising

    @property
    def sees_nearly_all(self) -> bool:
        """Whether it holds out enough on its own, and yet only a small share of the ratings."""
        n_unseen = len(self.is_seen) - np.count_nonzero(self.is_seen)
        return bool(ENOUGH_HELD_OUT <= n_unseen <= _SMALL_SHARE * len(self.is_seen))


def make_folds(data: TrainingSet, cv: Any, random: np.random.Generator) -> list[Fold]:
    """As many folds as it takes to hold out enough ratings, or none if there are too few."""
    n_ratings = len(data.ratings)
    if n_ratings < FEWEST_HELD_OUT:
        return []
    if isinstance(cv, int):
        splits = _k_fold(n_ratings, cv, random)
    else:
        splits = _split_with(cv, data, random)
    folds, n_held_out = [], 0
    is_used = np.zeros(n_ratings, bool)
    for is_seen, test in splits:
        # A rating that was held out twice would let the trees be checked on what they learnt.
        held_out = np.sort(test[~is_used[test]][:ENOUGH_HELD_OUT])
        if is_seen.any() and len(held_out):
            folds.append(Fold(is_seen, _without_costly_queries(data.ratings, held_out)))
            is_used[held_out] = True
            n_held_out += len(held_out)
        if n_held_out >= ENOUGH_HELD_OUT:
            break
    n_asked = sum(len(fold.held_out) for fold in folds)
    return folds if n_asked >= FEWEST_HELD_OUT else []


def _without_costly_queries(ratings: Ratings, held_out: np.ndarray) -> np.ndarray:
    """These rising positions, evenly thinned for any user with many thousands of ratings.

    Each query reads its user's whole row, so such a user's cost would grow with their square.
    """
    users = ratings.user_codes(held_out)
    n_reads = np.bincount(users)[users] * ratings.user_counts[users]
    steps = 1 + n_reads // _MOST_READS_PER_USER  # Of a user's positions, one in so many stays.
    return held_out[np.arange(len(held_out)) % steps == 0]


def _k_fold(
    n_ratings: int, n_folds: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each shuffled fold's training mask and test positions. No fold is larger than is needed."""
    size = min(math.ceil(n_ratings / n_folds), ENOUGH_HELD_OUT)
    # The folds that get used cannot hold more than this, so the rest need no shuffling.
    order = random.choice(n_ratings, min(n_ratings, 2 * ENOUGH_HELD_OUT), replace=False)
    for start in range(0, len(order), size):
        test = order[start : start + size]
        is_seen = np.ones(n_ratings, bool)
        is_seen[test] = False
        yield is_seen, test


def _split_with(
    splitter: Any, data: TrainingSet, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each fold's training mask and test positions, from a splitter that is given shuffled rows."""
    ratings, layout = data.ratings, data.layout
    order = ratings.shuffled(random, keep_time_order=isinstance(splitter, TimeSeriesSplit))
    times = None if layout.time is None or ratings.times is None else ratings.times[order]
    table = layout.frame(ratings.user_ids().raw[order], ratings.item_ids().raw[order], times)
    for train, test in splitter.split(table, ratings.values[order]):
        is_seen = np.zeros(len(ratings), bool)
        is_seen[order[train]] = True
        yield is_seen, order[test]
