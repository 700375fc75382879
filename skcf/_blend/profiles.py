"""How each user rates and each item is rated: the context in which a blend corrects itself."""

from functools import cached_property
from typing import Any

import numpy as np

from skcf._data.queries import Queries
from skcf._data.ratings import Ratings, Stars
from skcf._data.sparse import part_of, row_codes
from skcf._kernels.rows import Rows
from skcf._kernels.sessions import N_FEATURES, session_features
from skcf._utils.parallel import Workers, blocks_of_rows

_SHRINKAGE = 3
_N_LEVELS = 10
_SECONDS_PER_RATING = 1e-8
_MEAN, _DEVIATION = 0, 1


class RatingProfiles:
    """Everything here is in the given stars."""

    def __init__(self, ratings: Ratings, stars: Stars) -> None:
        self.ratings = ratings
        by_user, by_item = ratings.matrix(stars.of(ratings.values))
        # The range may have widened since the blend fixed its stars.
        self.stretch = ratings.stars.size / (stars.size or 1)
        biases = ratings.biases.users * self.stretch, ratings.biases.items * self.stretch
        self.users = _profiles(by_user, biases[0], biases[1], ratings.item_counts)
        self.items = _profiles(by_item, biases[1], biases[0], ratings.user_counts)
        self.deviations = ratings.user_deviations * self.stretch

    @cached_property
    def residuals(self) -> Rows:
        ratings = self.ratings
        expected = ratings.biases.predict(ratings.user_ids().codes, ratings.item_ids().codes)
        return ratings.by_user((ratings.in_stars().values - expected) * self.stretch)

    def features(self, users: np.ndarray, items: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Both profiles, and how unusual the predicted rating would be for each."""
        profiles = self.users[users], self.items[items]
        excesses = [predicted - profile[:, _MEAN] for profile in profiles]
        scores = [e / p[:, _DEVIATION] for e, p in zip(excesses, profiles, strict=True)]
        return np.column_stack([*profiles, *excesses, *scores])

    def sessions(self, queries: Queries, workers: Workers, ticks_per_second: int = 1) -> np.ndarray:
        times: Any = self.ratings.times
        if ticks_per_second != 1:
            asked = np.round(ticks_per_second * np.asarray(queries.times))
            times, queries = np.round(ticks_per_second * times), queries._replace(times=asked)
        chunks = workers.split(_SECONDS_PER_RATING * self.ratings.user_counts[queries.users])
        batches = [(q.users, q.items, q.times) for q in map(queries.select, chunks)]
        history = self.residuals, times
        return np.vstack(workers.map(_sessions, history, batches, "times"))


def _sessions(history: tuple[Rows, np.ndarray], batch: tuple[np.ndarray, ...]) -> np.ndarray:
    features = np.zeros((len(batch[0]), N_FEATURES))
    session_features(*history, *batch, features)
    return features


def _profiles(
    rows: Rows, biases: np.ndarray, other_biases: np.ndarray, other_counts: np.ndarray
) -> np.ndarray:
    """One row of statistics for each user or item, then one for an unknown id."""
    counts, traits = np.diff(rows.starts), (other_biases, np.log(other_counts))
    sums = np.hstack([_sums(part_of(rows, part), traits) for part in blocks_of_rows(rows.starts)])
    typical = sums.sum(axis=1, keepdims=True) / counts.sum()
    means = np.append((sums + _SHRINKAGE * typical) / (counts + _SHRINKAGE), typical, axis=1)
    (mean, second, third, *company), shares = means[:-_N_LEVELS], means[-_N_LEVELS:]

    deviation = np.sqrt(np.maximum(second - mean**2, 1e-4))
    skew = (third - 3 * mean * second + 2 * mean**3) / deviation**3
    own = np.append(biases, 0), np.append(counts, 0)
    extremes = shares[0], shares[-1], shares.max(axis=0)
    return np.column_stack([mean + 3, deviation, skew, *extremes, *own, *company])


def _sums(rows: Rows, traits: tuple[np.ndarray, ...]) -> np.ndarray:
    """By row: three powers of its ratings, the traits of what it rated, and a count by level."""
    centred, n_rows = rows.values - 3, len(rows.starts) - 1
    squared = centred * centred
    terms = centred, squared, squared * centred, *(trait[rows.columns] for trait in traits)
    # Just over 4, so that the top rating falls inside the last level.
    levels = ((np.clip(rows.values, 1, 5) - 1) * (_N_LEVELS / 4.0001)).astype(np.int64)
    tallies = np.bincount(levels * n_rows + row_codes(rows.starts), minlength=_N_LEVELS * n_rows)
    sums = [np.add.reduceat(term, rows.starts[:-1]) for term in terms]
    return np.vstack([*sums, tallies.reshape(_N_LEVELS, n_rows)])
