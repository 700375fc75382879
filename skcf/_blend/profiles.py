"""How each user rates and each item is rated: the context in which a blend corrects itself."""

import copy

import numpy as np

from skcf._data.queries import Queries
from skcf._data.ratings import Ratings
from skcf._data.scale import RatingScale
from skcf._data.sparse import row_codes
from skcf._data.visitor import Visitor
from skcf._input.names import USER
from skcf._kernels.profiles import FIRST_LEVEL, MIDDLE, N_SUMS, N_TRAITS, add_profile_sums
from skcf._kernels.rows import Rows
from skcf._kernels.sessions import N_FEATURES, session_features
from skcf._utils.parallel import Workers

MEAN, DEVIATION = 0, 1  # columns of a profile
_PRIOR_RATINGS = 3  # Each id starts with so many typical ones, so that a rare id has a shape too.
_LEAST_VARIANCE = 1e-4  # The skew and the trees' features divide by the deviation.
_SECONDS_PER_RATING = 1e-8  # a rough cost, which only sizes the chunks


class RatingProfiles:
    """Statistics of each user's and each item's ratings, in `stars`: a scale from 1 to 5.

    `users`, `items` and the users' `deviations` have a row for each code. Their last row, which
    the code −1 selects, is for unknown ids.
    """

    def __init__(self, ratings: Ratings, stars: RatingScale) -> None:
        self.ratings = ratings
        self.stars = stars
        # From the ratings' own stars to these, which differ once an update has changed the range.
        self.stretch = ratings.stars.per(stars)
        self.deviations = ratings.user_deviations * self.stretch
        user_biases = ratings.biases.users * self.stretch
        item_biases = ratings.biases.items * self.stretch
        user_traits = np.column_stack([user_biases, np.log(ratings.user_counts)])
        self.item_traits = np.column_stack([item_biases, np.log(ratings.item_counts)])

        user_sums = np.zeros((len(ratings.users), N_SUMS))
        item_sums = np.zeros((len(ratings.items), N_SUMS))
        rows = ratings.in_stars(stars)
        add_profile_sums(rows, user_traits, self.item_traits, user_sums, item_sums)
        self.user_prior = user_sums.sum(axis=0) / len(ratings)
        item_prior = item_sums.sum(axis=0) / len(ratings)
        self.users = _profiles(user_sums, ratings.user_counts, user_biases, self.user_prior)
        self.items = _profiles(item_sums, ratings.item_counts, item_biases, item_prior)

    def of_visitor(self, visitor: Visitor) -> "RatingProfiles":
        """A copy whose only user, with the code 0, is this one from outside the ratings."""
        count = len(visitor.items)
        # The items are numbered afresh, as the kernel also fills in sums for each.
        row = visitor.row(self.stars.to_units(visitor.values))
        row = row._replace(columns=np.arange(count, dtype=np.uint32))
        item_traits = self.item_traits[visitor.items]
        sums = np.zeros((1, N_SUMS))
        add_profile_sums(row, np.zeros((1, N_TRAITS)), item_traits, sums, np.zeros((count, N_SUMS)))

        profiles = copy.copy(self)
        bias = np.array([visitor.bias() * self.stretch])
        profiles.users = _profiles(sums, np.array([count]), bias, self.user_prior)
        profiles.deviations = np.array([visitor.deviation() * self.stretch])
        return profiles

    def sessions(self, queries: Queries, workers: Workers, ticks_per_second: int = 1) -> np.ndarray:
        """For each query, how its user rated at about that time, as a row of `session_features`.

        People's moods drift, so nearby residuals from the biases foretell this one.
        A blend from a file of format 1 learnt on whole numbers in the times' own unit, such as
        milliseconds, so `ticks_per_second` converts seconds back to those.
        """
        ratings = self.ratings
        is_known = queries.users >= 0
        users = np.unique(queries.users[is_known])
        starts, items, entries = ratings.rows_of(USER, users)
        expected = ratings.biases.predict(users[row_codes(starts)], items)
        residuals = (ratings.stars.to_units(ratings.values[entries]) - expected) * self.stretch
        times = np.asarray(ratings.times)[entries]
        query_times = np.asarray(queries.times)
        if ticks_per_second != 1:
            times = np.round(ticks_per_second * times)
            query_times = np.round(ticks_per_second * query_times)

        history = Rows(starts, items, residuals), times
        rows = np.where(is_known, np.searchsorted(users, queries.users), -1).astype(np.int32)
        chunks = workers.split(_SECONDS_PER_RATING * ratings.user_counts[queries.users])
        batches = [(rows[chunk], queries.items[chunk], query_times[chunk]) for chunk in chunks]
        return np.vstack(workers.map(_sessions_of_batch, history, batches, "times"))


def _sessions_of_batch(
    history: tuple[Rows, np.ndarray], batch: tuple[np.ndarray, ...]
) -> np.ndarray:
    features = np.zeros((len(batch[0]), N_FEATURES))
    session_features(*history, *batch, features)
    return features


def _profiles(
    sums: np.ndarray, counts: np.ndarray, biases: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """A row of statistics for each id's `add_profile_sums`, then a row for unknown ids.

    Means are shrunk towards `prior`. The "others" are a user's items, or an item's raters. Saved
    trees name the columns by position.
    """
    counts = np.append(counts, 0)
    means = np.zeros((N_SUMS, len(counts)))
    means[:, :-1] = sums.T
    means += _PRIOR_RATINGS * prior[:, None]
    means /= counts + _PRIOR_RATINGS
    mean, mean_square, mean_cube, others_bias, others_log_count = means[:FIRST_LEVEL]
    level_shares = means[FIRST_LEVEL:]  # a histogram of the ratings, from the lowest up

    variance = np.maximum(mean_square - mean**2, _LEAST_VARIANCE)
    deviation = np.sqrt(variance)
    skew = (mean_cube - 3 * mean * mean_square + 2 * mean**2 * mean) / (variance * deviation)
    shape = mean + MIDDLE, deviation, skew  # The powers were taken around MIDDLE.
    shares = level_shares[0], level_shares[-1], level_shares.max(axis=0)
    standing = np.append(biases, 0), counts, others_bias, others_log_count
    return np.column_stack([*shape, *shares, *standing])
