"""Oblivious trees, which ask every row the same questions. A leaf is numbered by the answers."""

import numpy as np

from skcf._kernels.compile import kernel


@kernel(writes="histogram gains")
def split_gains(
    bins: np.ndarray,
    features: np.ndarray,
    leaves: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    shrinkage: float,
    histogram: np.ndarray,
    gains: np.ndarray,
) -> None:
    """For each of `features` and each bin, how much splitting all leaves above it would gain.

    A cell of `histogram` is a sum of weighted `residuals` and a sum of `weights`, as one complex
    number: one addition.
    """
    n_leaves, n_bins = histogram.shape
    for candidate in range(len(features)):
        column = bins[features[candidate]]
        for leaf in range(n_leaves):
            for b in range(n_bins):
                histogram[leaf, b] = 0
        for row in range(len(residuals)):
            histogram[leaves[row], column[row]] += complex(residuals[row], weights[row])
        for leaf in range(n_leaves):
            below = above = 0j
            for b in range(n_bins):
                above += histogram[leaf, b]
            for b in range(n_bins - 1):
                below, above = below + histogram[leaf, b], above - histogram[leaf, b]
                gains[candidate, b] += below.real**2 / (below.imag + shrinkage)
                gains[candidate, b] += above.real**2 / (above.imag + shrinkage)


@kernel(writes="out")
def sum_trees(
    table: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        cells = table[row]
        for tree in range(len(features)):
            leaf = 0
            for level in range(features.shape[1]):
                leaf = 2 * leaf + (cells[features[tree, level]] > thresholds[tree, level])
            out[row] += values[tree, leaf]
