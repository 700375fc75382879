"""The sums behind each user's and each item's profile, from one pass over the ratings."""

import numpy as np

from skcf._kernels.compile import kernel
from skcf._kernels.rows import Rows, row_of

# The columns of sums: powers of the ratings, traits of the other side, and a histogram.
N_POWERS, N_TRAITS, N_LEVELS = 3, 2, 10  # Half stars give ten distinct ratings.
FIRST_LEVEL = N_POWERS + N_TRAITS
N_SUMS = FIRST_LEVEL + N_LEVELS
MIDDLE = 3  # of 1 to 5 stars. Powers are taken around it, which keeps them small.
_LEVELS_PER_STAR = N_LEVELS / 4.0001  # Just over 4, so that the top rating is in the last level.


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
        bias, log_count = user_traits[user, 0], user_traits[user, 1]
        # The user's sums stay in registers until the row is done.
        total = squares = cubes = biases = log_counts = 0.0
        for entry in range(len(items)):
            item = items[entry]
            x = stars[entry] - MIDDLE
            above_lowest = min(max(x + 2, 0.0), 4.0)  # Updates may have widened the range.
            level = np.uint64(FIRST_LEVEL + int(above_lowest * _LEVELS_PER_STAR))
            total += x
            squares += x * x
            cubes += x * x * x
            biases += item_traits[item, 0]
            log_counts += item_traits[item, 1]
            user_sums[user, level] += 1
            item_sums[item, 0] += x
            item_sums[item, 1] += x * x
            item_sums[item, 2] += x * x * x
            item_sums[item, 3] += bias
            item_sums[item, 4] += log_count
            item_sums[item, level] += 1
        for column, value in enumerate((total, squares, cubes, biases, log_counts)):
            user_sums[user, column] = value
