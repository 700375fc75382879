"""What a user's other ratings around the same time say about a query."""

import numpy as np

from skcf._kernels.compile import kernel
from skcf._kernels.rows import Rows, row_of

DAY = 86_400.0
NEVER = 1e18  # the seconds to a rating that does not exist

# Saved blends hold weights and trees for these features, so none of their numbers may change.
# The windows reach so many seconds to each side: from one batch of ratings up to a season.
WINDOWS = np.array([0, 10, 30, 100, 300, 3600, DAY, 7 * DAY, 60 * DAY])
# The columns: a mean residual for each window and one by nearness, their weights, and these four.
N_RESIDUALS = len(WINDOWS) + 1
N_FEATURES = 2 * N_RESIDUALS + 4
N_EARLIER, SHARE_EARLIER, SECONDS_SINCE, SECONDS_UNTIL = range(2 * N_RESIDUALS, N_FEATURES)


@kernel(writes="out")
def session_features(
    residuals: Rows,
    times: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    query_times: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill a zeroed row of N_FEATURES for each query, from the user's ratings of other items.

    `times` has the time of each residual. Each window's mean residual is taken relative to the
    user's overall mean, and is shrunk towards 0. An unknown user, −1, has no other ratings.
    """
    for query in range(len(users)):
        features, user = out[query], users[query]
        features[SECONDS_SINCE] = features[SECONDS_UNTIL] = NEVER
        if user < 0:
            continue
        sums, weights = features[:N_RESIDUALS], features[N_RESIDUALS : 2 * N_RESIDUALS]
        rated, values = row_of(residuals, user)
        rated_at = times[residuals.starts[user] :]
        count = n_earlier = total = 0.0
        # A branch on a gap would be mispredicted, so this loop adds and multiplies by booleans.
        for entry in range(len(rated)):
            if rated[entry] == items[query]:
                continue
            gap = rated_at[entry] - query_times[query]
            count += 1
            n_earlier += gap < 0
            total += values[entry]
            for window in range(len(WINDOWS)):
                is_inside = abs(gap) <= WINDOWS[window]
                sums[window] += is_inside * values[entry]
                weights[window] += is_inside
            nearness = 20 / (abs(gap) + 10)  # 2 at the same second, and 1 at ten seconds
            sums[-1] += nearness * values[entry]
            weights[-1] += nearness
            features[SECONDS_SINCE] = min(features[SECONDS_SINCE], -gap if gap <= 0 else NEVER)
            features[SECONDS_UNTIL] = min(features[SECONDS_UNTIL], gap if gap >= 0 else NEVER)

        for k in range(N_RESIDUALS):
            shrinkage = min(1 + k, 6) if k < len(WINDOWS) else 1  # more for a wider window
            centred = sums[k] - weights[k] * total / max(count, 1)
            features[k] = centred / (weights[k] + shrinkage)
        features[N_EARLIER] = n_earlier
        features[SHARE_EARLIER] = n_earlier / max(count, 1)
