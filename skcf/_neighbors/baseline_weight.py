"""How much plain biases count against a query's neighbours."""

from typing import Any

import numpy as np

from skcf._data.ratings import Ratings
from skcf._utils.checks import check_number, is_auto


def resolve_baseline_weight(given: Any, usual: float, ratings: Ratings) -> float:
    """The parameter as a number. `usual` is what "auto" means on ordinary star ratings."""
    if not is_auto(given):
        return check_number('baseline_weight, unless "auto",', given)
    # Where a few ratings hold most of the variance, similarities are largely chance.
    return usual and usual * min(ratings.tail_weight, 4) ** 2


def pull_to_baseline(
    stars: np.ndarray, weights: np.ndarray, baseline: np.ndarray, baseline_weight: float
) -> np.ndarray:
    """(W·p + k·b) / (W + k), for the neighbours' prediction p and total weight W."""
    share = baseline_share(weights, baseline_weight)
    return (1 - share) * np.clip(stars, 1, 5) + share * baseline


def baseline_share(weights: Any, baseline_weight: float) -> Any:
    return baseline_weight and baseline_weight / (weights + baseline_weight)
