"""The sums behind each user's and each item's profile, from one pass over the ratings.

A profile has the mean, deviation, skew and so on of an id's ratings, as features for a blend's
boosted trees. Ratings come in *stars*: their own range, mapped linearly to that from 1 to 5.
"""

import numpy as np

from skcf._kernels.compile import inlined_step, kernel
from skcf._kernels.rows import Rows, row_of

# The columns of sums: powers of the ratings, traits of the other side, and a histogram.
# Its levels are ten equal bins, so that each rating of a scale such as 0.5, 1, ..., 5 has its own.
N_POWERS, N_TRAITS, N_LEVELS = 3, 2, 10
FIRST_LEVEL = N_POWERS + N_TRAITS
N_SUMS = FIRST_LEVEL + N_LEVELS
MIDDLE = 3  # of 1 to 5 stars. Powers are taken around it, which keeps them small.
_LEVELS_PER_STAR = N_LEVELS / 4.0001  # Just over 4, so that the top rating is in the last level.


@inlined_step
def add_rating(stars: float, others_traits: np.ndarray, sums: np.ndarray) -> None:
    """Add a rating to one id's sums, with the traits of the other id in its pair."""
    x = stars - MIDDLE
    sums[0] += x
    sums[1] += x * x
    sums[2] += x * x * x
    for trait in range(N_TRAITS):
        sums[N_POWERS + trait] += others_traits[trait]
    # The mapping to stars is fixed at `fit`, so a later rating may lie outside 1 to 5.
    above_lowest = min(max(x + 2, 0.0), 4.0)  # stars − 1, clipped
    sums[np.uint64(FIRST_LEVEL + int(above_lowest * _LEVELS_PER_STAR))] += 1


@kernel(writes="user_sums item_sums")
def add_profile_sums(
    by_user: Rows,
    user_traits: np.ndarray,
    item_traits: np.ndarray,
    user_sums: np.ndarray,
    item_sums: np.ndarray,
) -> None:
    """Fill zeroed sums over each user's and each item's ratings, which are in stars.

    An id's traits are its bias and the log of its count. A user's sums get those of the items
    that they rated, and an item's get those of its raters.
    """
    for user in range(len(user_sums)):
        items, stars = row_of(by_user, user)
        for entry in range(len(items)):
            add_rating(stars[entry], item_traits[items[entry]], user_sums[user])
            add_rating(stars[entry], user_traits[user], item_sums[items[entry]])
