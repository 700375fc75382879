"""What a user's other ratings around the same time say about a query."""

import numpy as np

from skcf._kernels.compile import kernel
from skcf._kernels.rows import Rows, row_of

_DAY = 86_400.0
WINDOWS = np.array([0, 10, 30, 100, 300, 3600, _DAY, 7 * _DAY, 60 * _DAY])
N_RESIDUALS = len(WINDOWS) + 1
N_FEATURES = N_RESIDUALS + len(WINDOWS) + 5
SECONDS_SINCE, SECONDS_UNTIL = N_FEATURES - 2, N_FEATURES - 1
NEVER = 1e18


@kernel(writes="out")
def session_features(
    residuals: Rows,
    times: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    query_times: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill zeroed rows of N_FEATURES, from the user's ratings of other items.

    First come the session residuals: the shrunk mean residual within each window, then one weighted
    by nearness in time. Their weights follow, and then the query's place in the user's history.
    """
    for query in range(len(users)):
        features, user = out[query], users[query]
        features[SECONDS_SINCE] = features[SECONDS_UNTIL] = NEVER
        if user < 0:
            continue
        means, weights = features[:N_RESIDUALS], features[N_RESIDUALS : 2 * N_RESIDUALS]
        rated, values = row_of(residuals, user)
        rated_at = times[residuals.starts[user] :]
        count = earlier = total = 0.0
        for entry in range(len(rated)):
            if rated[entry] == items[query]:
                continue
            gap = rated_at[entry] - query_times[query]
            count, earlier, total = count + 1, earlier + (gap < 0), total + values[entry]
            for window in range(len(WINDOWS)):
                is_inside = abs(gap) <= WINDOWS[window]
                means[window] += is_inside * values[entry]
                weights[window] += is_inside
            nearness = 20 / (abs(gap) + 10)
            means[-1] += nearness * values[entry]
            weights[-1] += nearness
            features[SECONDS_SINCE] = min(features[SECONDS_SINCE], -gap if gap <= 0 else NEVER)
            features[SECONDS_UNTIL] = min(features[SECONDS_UNTIL], gap if gap >= 0 else NEVER)

        for k in range(N_RESIDUALS):
            shrinkage = min(1 + k, 6) if k < len(WINDOWS) else 1
            centred = means[k] - weights[k] * total / max(count, 1)
            means[k] = centred / (weights[k] + shrinkage)
        features[2 * N_RESIDUALS], features[2 * N_RESIDUALS + 1] = earlier, earlier / max(count, 1)
