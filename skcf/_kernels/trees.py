"""Oblivious trees, which ask every row the same questions. A leaf's number has a bit for each."""

import numpy as np

from skcf._kernels.compile import kernel


@kernel(writes="histogram gains")
def split_gains(
    bins: np.ndarray,
    leaves: np.ndarray,
    weighted_errors: np.ndarray,
    weights: np.ndarray,
    shrinkage: float,
    features: np.ndarray,
    histogram: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Score a split of all the leaves above each bin of each of `features`, into zeroed `gains`.

    `bins` is features × rows. Only the first rows count, one for each weight. `histogram` is work
    space. Its cells hold a sum of errors and a sum of weights as one complex number, so that a row
    takes one addition.
    """
    n_leaves, n_bins = histogram.shape
    for candidate in range(len(features)):
        column = bins[features[candidate]]
        for leaf in range(n_leaves):
            for b in range(n_bins):
                histogram[leaf, b] = 0
        for row in range(len(weights)):
            histogram[leaves[row], column[row]] += complex(weighted_errors[row], weights[row])
        for leaf in range(n_leaves):
            below = above = 0j
            for b in range(n_bins):
                above += histogram[leaf, b]
            for b in range(n_bins - 1):
                below += histogram[leaf, b]
                above -= histogram[leaf, b]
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
    """Add to `out` the value of the leaf that each row of `table` reaches in each tree."""
    for row in range(len(out)):
        cells = table[row]
        for tree in range(len(features)):
            leaf = 0
            for level in range(features.shape[1]):
                leaf = 2 * leaf + (cells[features[tree, level]] > thresholds[tree, level])
            out[row] += values[tree, leaf]
