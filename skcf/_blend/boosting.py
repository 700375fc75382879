"""A small gradient-boosted correction, kept as plain arrays.

The trees are oblivious: all the nodes of one level ask the same question.
"""

from functools import partial

import numpy as np

from skcf._kernels.trees import split_gains, sum_trees
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Run, blocks, sweep_chunks
from skcf._utils.records import Record

# What least squares leaves is mostly noise, so the trees are small and strongly regularized.
_DEPTH = 4
_N_BINS = 32
_LEARNING_RATE = 0.11
_LEAF_SHRINKAGE = 200.0  # an L2 penalty, in rows
_FEATURE_SHARE = 0.3  # tried for each split

_MOST_TREES = 300  # bounds the time of a fit, and of a prediction
_PATIENCE = 25  # Boosting stops after so many trees with no gain on the validation rows.
_VALIDATION_SHARE = 0.2
_FEWEST_ROWS = 2000  # With fewer, a leaf has less weight than its shrinkage.
_FEWEST_TREES = 10  # A real effect takes more to learn, and a gain by chance soon ends.
_SIGNIFICANCE = 2  # the standard errors by which the gain must exceed 0

_ROWS_FOR_BINS = 8000  # 250 to a bin are enough to place its edges.
_SECONDS_PER_CELL = 1e-9  # a rough cost, which only sizes the chunks


class Trees(Record):
    """Each level of a tree asks if a feature exceeds a threshold. The answers number the leaf."""

    n_features: int
    features: np.ndarray  # trees × depth
    thresholds: np.ndarray  # trees × depth
    values: np.ndarray  # trees × leaves

    def __post_init__(self) -> None:
        require_array("tree features", self.features, np.uint16, None, None)
        n_trees, depth = self.features.shape
        n_leaves = 2 ** min(depth, 64)  # A damaged file could declare any depth.
        require_array("thresholds", self.thresholds, np.float64, n_trees, depth)
        require_array("leaf values", self.values, np.float64, n_trees, n_leaves)
        require((self.features < self.n_features).all(), "trees on known features")

    def predict(self, table: np.ndarray) -> np.ndarray:
        require(table.shape[1] == self.n_features, f"{self.n_features} features for the trees")
        sums = np.zeros(len(table))
        # Slices of rows keep Ctrl-C prompt. The cost is rough: 16 trees count as one array entry.
        for block in blocks(len(table), cost=len(self.features) // 16):
            sum_trees(table[block], self.features, self.thresholds, self.values, sums[block])
        return sums


def boost_if_it_helps(
    table: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    random: np.random.Generator,
    run: Run,
) -> Trees | None:
    """Trees that predict the residuals, or None unless they clearly do so on validation rows."""
    if len(table) < _FEWEST_ROWS:
        return None
    order = random.permutation(len(table))
    table, residuals, weights = table[order], residuals[order], weights[order]
    n_train = int((1 - _VALIDATION_SHARE) * len(table))
    grower = _Grower(table, weights[:n_train], random, run)

    def gains(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """How much each validation row's weighted squared error falls."""
        return weights[n_train:] * (before**2 - after**2)

    trees: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    errors = residuals.copy()
    best_errors, n_best = residuals[n_train:], 0
    while len(trees) < min(_MOST_TREES, n_best + _PATIENCE):
        features, thresholds, leaves = grower.grow(errors[:n_train])
        values = _leaf_values(leaves[:n_train], errors[:n_train], weights[:n_train])
        trees.append((features, thresholds, values))
        errors -= values.take(leaves)
        if gains(best_errors, errors[n_train:]).sum() > 0:
            best_errors, n_best = errors[n_train:].copy(), len(trees)

    best_gains = gains(residuals[n_train:], best_errors)
    standard_error = best_gains.std() / np.sqrt(len(best_gains))
    if n_best < _FEWEST_TREES or best_gains.mean() <= _SIGNIFICANCE * standard_error:
        return None
    features, thresholds, values = map(np.array, zip(*trees[:n_best], strict=True))
    return Trees(table.shape[1], features, thresholds, values)


def _leaf_values(leaves: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The shrunk mean error in each leaf, times the learning rate."""
    leaves = leaves.astype(np.intp)
    sums = np.bincount(leaves, weights * errors, minlength=2**_DEPTH)
    totals = np.bincount(leaves, weights, minlength=2**_DEPTH)
    return _LEARNING_RATE * sums / (totals + _LEAF_SHRINKAGE)


class _Grower:
    """Chooses splits on the training rows: the first of a shuffled table, one for each weight."""

    def __init__(
        self, table: np.ndarray, weights: np.ndarray, random: np.random.Generator, run: Run
    ) -> None:
        self.weights = weights
        self.random = random
        self.run = run
        self.n_tried = int(np.ceil(_FEATURE_SHARE * table.shape[1]))
        self.chunks = sweep_chunks(np.full(self.n_tried, len(weights) * _SECONDS_PER_CELL))
        self.edges = np.quantile(table[:_ROWS_FOR_BINS], np.arange(1, _N_BINS) / _N_BINS, axis=0).T
        self.bins = np.empty(table.T.shape, np.uint8)  # features × rows
        for feature, edges in enumerate(self.edges):
            self.bins[feature] = np.searchsorted(edges, table[:, feature])

    def grow(self, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each level's feature and threshold, chosen greedily, and the leaf of every row."""
        features = np.empty(_DEPTH, np.uint16)
        thresholds = np.empty(_DEPTH)
        leaves = np.zeros(len(self.bins[0]), np.uint8)
        rows = self.bins, leaves, self.weights * errors, self.weights
        for level in range(_DEPTH):
            tried = self.random.permutation(len(self.bins))[: self.n_tried]
            gains = np.zeros((self.n_tried, _N_BINS - 1))
            # Work space for each chunk. A complex cell holds two sums: of errors and of weights.
            histograms = np.empty((len(self.chunks), 2**level, _N_BINS), np.complex128)
            self.run(
                partial(split_gains, *rows, _LEAF_SHRINKAGE, tried[chunk], histogram, gains[chunk])
                for chunk, histogram in zip(self.chunks, histograms, strict=True)
            )
            best, edge = divmod(int(gains.argmax()), _N_BINS - 1)
            feature = tried[best]
            features[level] = feature
            thresholds[level] = self.edges[feature, edge]
            leaves[:] = 2 * leaves + (self.bins[feature] > edge)  # The answer is its next bit.
        return features, thresholds, leaves
