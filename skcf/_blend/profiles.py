"""How each user rates and each item is rated: the context in which a blend corrects itself."""

import copy

import numpy as np

from skcf._data.queries import Queries
from skcf._data.ratings import Ratings
from skcf._data.scale import RatingScale
from skcf._data.sparse import row_codes
from skcf._data.visitor import Visitor
from skcf._kernels.profiles import FIRST_LEVEL, N_SUMS, N_TRAITS, add_profile_sums
from skcf._kernels.rows import Rows
from skcf._kernels.sessions import N_FEATURES, session_features
from skcf._utils.parallel import Workers

_SHRINKAGE = 3
_SECONDS_PER_RATING = 1e-8
_MEAN, _DEVIATION = 0, 1


class RatingProfiles:
    """Everything here is in the given stars."""

    def __init__(self, ratings: Ratings, stars: RatingScale) -> None:
        self.ratings, self.stars = ratings, stars
        # The range may have changed since the blend fixed its stars.
        self.stretch = ratings.stars.per(stars)
        biases = ratings.biases.users * self.stretch, ratings.biases.items * self.stretch
        traits = [np.column_stack([biases[side], np.log(ratings.counts[side])]) for side in (0, 1)]
        self.item_traits = traits[1]
        sums = [np.zeros((n_rows, N_SUMS)) for n_rows in ratings.shape]
        add_profile_sums(ratings.in_stars(stars), *traits, *sums)
        self.typical = [part.sum(axis=0) / len(ratings) for part in sums]
        self.users, self.items = map(profiles_of, sums, ratings.counts, biases, self.typical)
        self.deviations = ratings.user_deviations * self.stretch

    def of_visitor(self, visitor: Visitor) -> "RatingProfiles":
        """With the visitor in place of all the users, under the code −1."""
        profiles, count = copy.copy(self), len(visitor.items)
        bias, sums = np.array([visitor.bias() * self.stretch]), np.zeros((1, N_SUMS))
        row = visitor.row(self.stars.to_units(visitor.values))
        row = row._replace(columns=np.arange(count, dtype=np.uint32))
        traits = np.zeros((1, N_TRAITS)), self.item_traits[visitor.items]
        add_profile_sums(row, *traits, sums, np.zeros((count, N_SUMS)))
        profiles.users = profiles_of(sums, np.array([count]), bias, self.typical[0])[:1]
        profiles.deviations = np.array([visitor.deviation() * self.stretch])
        return profiles

    def features(self, users: np.ndarray, items: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Both profiles, and how unusual the predicted rating would be for each."""
        profiles = self.users[users], self.items[items]
        excesses = [predicted - profile[:, _MEAN] for profile in profiles]
        scores = [e / p[:, _DEVIATION] for e, p in zip(excesses, profiles, strict=True)]
        return np.column_stack([*profiles, *excesses, *scores])

    def sessions(self, queries: Queries, workers: Workers, ticks_per_second: int = 1) -> np.ndarray:
        ratings, is_known = self.ratings, queries.users >= 0
        asked = np.unique(queries.users[is_known])
        starts, items, entries = ratings.rows_of(0, asked)
        expected = ratings.biases.predict(asked[row_codes(starts)], items)
        residuals = (ratings.stars.to_units(ratings.values[entries]) - expected) * self.stretch
        times, moments = np.asarray(ratings.times)[entries], np.asarray(queries.times)
        if ticks_per_second != 1:
            times, moments = (np.round(ticks_per_second * part) for part in (times, moments))
        rows = np.where(is_known, np.searchsorted(asked, queries.users), -1).astype(np.int32)
        chunks = workers.split(_SECONDS_PER_RATING * ratings.user_counts[queries.users])
        batches = [(rows[chunk], queries.items[chunk], moments[chunk]) for chunk in chunks]
        history = Rows(starts, items, residuals), times
        return np.vstack(workers.map(_sessions, history, batches, "times"))


def _sessions(history: tuple[Rows, np.ndarray], batch: tuple[np.ndarray, ...]) -> np.ndarray:
    features = np.zeros((len(batch[0]), N_FEATURES))
    session_features(*history, *batch, features)
    return features


def profiles_of(
    sums: np.ndarray, counts: np.ndarray, biases: np.ndarray, typical: np.ndarray
) -> np.ndarray:
    """One row of statistics for each row of `sums`, then one for an unknown id."""
    counts, biases = np.append(counts, 0), np.append(biases, 0)
    means = np.zeros((N_SUMS, len(counts)))
    means[:, :-1] = sums.T
    means += _SHRINKAGE * typical[:, None]
    means /= counts + _SHRINKAGE
    (mean, second, third, *company), shares = means[:FIRST_LEVEL], means[FIRST_LEVEL:]

    variance = np.maximum(second - mean**2, 1e-4)
    deviation = np.sqrt(variance)
    skew = (third - 3 * mean * second + 2 * mean**2 * mean) / (variance * deviation)
    extremes = shares[0], shares[-1], shares.max(axis=0)
    return np.column_stack([mean + 3, deviation, skew, *extremes, biases, counts, *company])
