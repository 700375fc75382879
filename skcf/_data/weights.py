"""The weights of ratings. Models use them relative to the typical one, so their unit is free.

An empty array of relative weights, `EQUAL_WEIGHTS`, stands for all ones.
"""

from typing import Any

import numpy as np

from skcf._kernels.rows import EQUAL_WEIGHTS

WIDEST_RATIO = 1e6  # of a weight to the typical one, which keeps sums within float32


def typical_weight(weights: np.ndarray) -> float:
    """The weight that counts as one rating: (Σ w / Σ √w)².

    Unlike the mean, it does not fall when rows with next to no weight are added. And a few heavy
    rows hardly raise it.
    """
    shares = weights / weights.max()  # So the sums cannot overflow.
    return float(weights.max() * (shares.sum() / np.sqrt(shares).sum()) ** 2)


def relative_weights(weights: np.ndarray | None, typical: float) -> np.ndarray:
    """How many ratings each counts for; `EQUAL_WEIGHTS` if that is one for all."""
    if weights is None or (weights == typical).all():
        return EQUAL_WEIGHTS
    capped = np.minimum(weights, WIDEST_RATIO * typical)  # Dividing first could overflow.
    return np.maximum(capped / typical, WIDEST_RATIO**-2)  # So none rounds to 0.


def weighted(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values * weights if len(weights) else values


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(values, weights=weights if len(weights) else None))


def weighted_quantile(values: np.ndarray, levels: Any, weights: np.ndarray) -> Any:
    """Quantiles, with each value at the middle of its weight. Equal weights give `np.quantile`."""
    order = np.argsort(values)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(middles[0] + levels * (middles[-1] - middles[0]), middles, values[order])


def weights_at(weights: np.ndarray, entries: np.ndarray) -> np.ndarray:
    return weights[entries] if len(weights) else np.ones(len(entries))


def row_totals(starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum of each row's weights. No row may be empty."""
    return np.add.reduceat(weights, starts[:-1]) if len(weights) else np.diff(starts)
