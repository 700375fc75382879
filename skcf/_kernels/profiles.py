"""The sums behind each user's and each item's profile, from one pass over the ratings."""

import numpy as np

from skcf._kernels.compile import kernel
from skcf._kernels.rows import Rows, row_of

N_POWERS, N_TRAITS, N_LEVELS = 3, 2, 10
FIRST_LEVEL = N_POWERS + N_TRAITS
N_SUMS = FIRST_LEVEL + N_LEVELS
_LEVELS_PER_STAR = N_LEVELS / 4.0001  # Just over 4, so that the top rating is in the last level.


@kernel(writes="user_sums item_sums")
def add_profile_sums(
    by_user: Rows,
    user_traits: np.ndarray,
    item_traits: np.ndarray,
    user_sums: np.ndarray,
    item_sums: np.ndarray,
) -> None:
    """For each row: powers of its stars less 3, the traits of what it met, and counts by level."""
    for user in range(len(user_sums)):
        items, stars = row_of(by_user, user)
        first = second = third = biases = log_counts = 0.0
        bias, log_count = user_traits[user, 0], user_traits[user, 1]
        for entry in range(len(items)):
            item, x = items[entry], stars[entry] - 3
            level = np.uint64(FIRST_LEVEL + int(min(max(x + 2, 0.0), 4.0) * _LEVELS_PER_STAR))
            first, second, third = first + x, second + x * x, third + x * x * x
            biases, log_counts = biases + item_traits[item, 0], log_counts + item_traits[item, 1]
            user_sums[user, level] += 1
            item_sums[item, 0] += x
            item_sums[item, 1] += x * x
            item_sums[item, 2] += x * x * x
            item_sums[item, 3] += bias
            item_sums[item, 4] += log_count
            item_sums[item, level] += 1
        user_sums[user, 0], user_sums[user, 1], user_sums[user, 2] = first, second, third
        user_sums[user, 3], user_sums[user, 4] = biases, log_counts
