"""How much of a variance comes from a few far values."""

import numpy as np

from skcf._data.weights import weighted
from skcf._kernels.rows import EQUAL_WEIGHTS
from skcf._utils.parallel import blocks


def kurtosis(values: np.ndarray, centre: float, weights: np.ndarray = EQUAL_WEIGHTS) -> float:
    """The fourth moment about `centre` over the square of the second, or 1 if there is no spread.

    It is 3 for normal noise, and never under 1.
    """
    second = fourth = 0.0
    for block in blocks(len(values), cost=64):  # Short blocks stay in the cache.
        squares = np.square(values[block] - centre)
        terms = weighted(squares, weights[block])
        second += terms.sum()
        fourth += np.einsum("i,i", terms, squares)  # BLAS's rounding would follow its threads.
    total = weights.sum() if len(weights) else len(values)
    return float(fourth * total / second**2) if second else 1.0
