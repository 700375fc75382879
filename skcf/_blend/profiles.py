"""How each user rates and each item is rated: the context in which a blend corrects itself."""

import numpy as np

from skcf._base.baseline import fit_biases
from skcf._data.ratings import Ratings, Stars
from skcf._data.sparse import part_of, residuals_by_row, row_codes
from skcf._kernels.rows import Rows
from skcf._kernels.sessions import N_FEATURES, session_features
from skcf._utils.parallel import Workers, blocks_of_rows

_SHRINKAGE = 3
_DEVIATION_SHRINKAGE = 10
_N_LEVELS = 10
_SECONDS_PER_RATING = 1e-8
_MEAN, _DEVIATION = 0, 1


class Habits:
    """Everything here is in stars."""

    def __init__(self, ratings: Ratings, scale: Stars) -> None:
        self.ratings = ratings
        by_user, by_item = ratings.matrix(scale.of(ratings.values))
        self.mean = float(by_user.values.mean())
        biases = fit_biases(by_user, by_item, self.mean, _SHRINKAGE, _SHRINKAGE)
        counts = np.diff(by_user.starts), np.diff(by_item.starts)
        self.users = _profiles(by_user, biases[0], biases[1], counts[1])
        self.items = _profiles(by_item, biases[1], biases[0], counts[0])

        squares = residuals_by_row(by_user, self.mean + biases[0], biases[1])[1]
        # Each bias has absorbed about one rating's worth of noise.
        variance = squares.sum() / max(len(ratings) - sum(ratings.shape) / 2, 1)
        shrunk = np.append(squares, 0) + _DEVIATION_SHRINKAGE * variance
        self.deviations = np.sqrt(shrunk / (np.append(counts[0], 0) + _DEVIATION_SHRINKAGE))

        if ratings.times is not None:
            expected = np.repeat(self.mean + biases[0], counts[0]) + biases[1][by_user.columns]
            self.residuals = ratings.by_user(by_user.values - expected)

    def features(self, users: np.ndarray, items: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Both profiles, and how unusual the predicted rating would be for each."""
        profiles = self.users[users], self.items[items]
        excesses = [predicted - profile[:, _MEAN] for profile in profiles]
        scores = [e / p[:, _DEVIATION] for e, p in zip(excesses, profiles, strict=True)]
        return np.column_stack([*profiles, *excesses, *scores])

    def sessions(
        self, users: np.ndarray, items: np.ndarray, times: np.ndarray, workers: Workers
    ) -> np.ndarray:
        chunks = workers.split(_SECONDS_PER_RATING * self.ratings.user_counts[users])
        queries = [(users[chunk], items[chunk], times[chunk]) for chunk in chunks]
        return np.vstack(workers.map(Habits._sessions, self, queries, "times"))

    def _sessions(self, queries: tuple[np.ndarray, ...]) -> np.ndarray:
        features = np.zeros((len(queries[0]), N_FEATURES))
        session_features(self.residuals, self.ratings.times, *queries, features)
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
