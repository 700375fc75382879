"""A small gradient-boosted correction, kept as plain arrays."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skcf._kernels.trees import split_gains, sum_trees
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Run, blocks, sweep_chunks
from skcf._utils.records import Record

_DEPTH, _N_BINS = 4, 32
_MOST_TREES, _PATIENCE = 300, 25
_LEARNING_RATE = 0.11
_LEAF_SHRINKAGE = 200.0
_FEATURE_SHARE = 0.3
_CHECKED_SHARE = 0.2
_ROWS_FOR_BINS = 8000
_FEWEST_ROWS = 2000
_FEWEST_TREES = 10  # A real effect takes more to learn, and a gain by chance soon ends.
_SECONDS_PER_CELL = 1e-9
_SIGNIFICANCE = 2  # standard errors


class Trees(Record):
    n_features: int
    features: np.ndarray  # trees × depth
    thresholds: np.ndarray
    values: np.ndarray  # trees × leaves

    def __post_init__(self) -> None:
        require_array("tree features", self.features, np.uint16, None, None)
        n_trees, depth = self.features.shape
        require_array("thresholds", self.thresholds, np.float64, n_trees, depth)
        require_array("leaf values", self.values, np.float64, n_trees, 2 ** min(depth, 64))
        require((self.features < self.n_features).all(), "trees on known features")

    def predict(self, table: np.ndarray) -> np.ndarray:
        require(table.shape[1] == self.n_features, f"{self.n_features} features for the trees")
        sums = np.zeros(len(table))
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
    """Trees that predict the residuals, or None unless they clearly do so on rows set aside."""
    if len(table) < _FEWEST_ROWS:
        return None
    order = random.permutation(len(table))
    table, residuals, weights = table[order], residuals[order], weights[order]
    checked = slice(int((1 - _CHECKED_SHARE) * len(table)), None)
    grower = _Grower(table, weights, checked.start, random, run)
    errors, best_errors, n_best = residuals.copy(), residuals[checked], 0
    trees: list[_Splits] = []
    while len(trees) < min(_MOST_TREES, n_best + _PATIENCE):
        trees.append(grower.grow(errors))
        _take_out(trees[-1].leaves, errors, weights, checked.start)
        if (weights[checked] * (errors[checked] ** 2 - best_errors**2)).sum() < 0:
            best_errors, n_best = errors[checked].copy(), len(trees)
    gains = weights[checked] * (residuals[checked] ** 2 - best_errors**2)
    if n_best < _FEWEST_TREES or gains.mean() <= _SIGNIFICANCE * gains.std() / np.sqrt(len(gains)):
        return None
    # The splits stay, and the rows that were set aside now help to value the leaves.
    features, thresholds, leaves = zip(*trees[:n_best], strict=True)
    values = [_take_out(tree, residuals, weights, len(table)) for tree in leaves]
    return Trees(table.shape[1], np.array(features), np.array(thresholds), np.array(values))


def _take_out(
    leaves: np.ndarray, errors: np.ndarray, weights: np.ndarray, n_rows: int
) -> np.ndarray:
    """Value a tree's leaves on the first rows, and subtract it from all the errors."""
    places, weights = leaves[:n_rows].astype(np.intp), weights[:n_rows]
    sums, counts = (np.bincount(places, w, 2**_DEPTH) for w in (weights * errors[:n_rows], weights))
    values = _LEARNING_RATE * sums / (counts + _LEAF_SHRINKAGE)
    errors -= values.take(leaves)
    return values


class _Splits(NamedTuple):
    features: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray  # of every row


class _Grower:
    """Chooses splits on the first `n_rows` of a shuffled table."""

    def __init__(
        self,
        table: np.ndarray,
        weights: np.ndarray,
        n_rows: int,
        random: np.random.Generator,
        run: Run,
    ) -> None:
        self.weights, self.random, self.run = weights[:n_rows], random, run
        self.n_tried = int(np.ceil(_FEATURE_SHARE * table.shape[1]))
        self.chunks = sweep_chunks(np.full(self.n_tried, n_rows * _SECONDS_PER_CELL))
        self.edges = np.quantile(table[:_ROWS_FOR_BINS], np.arange(1, _N_BINS) / _N_BINS, axis=0).T
        pairs = zip(self.edges, table.T, strict=True)
        self.bins = np.array([np.searchsorted(*pair) for pair in pairs], np.uint8)

    def grow(self, errors: np.ndarray) -> _Splits:
        tree = _Splits(
            np.empty(_DEPTH, np.uint16), np.empty(_DEPTH), np.zeros(len(errors), np.uint8)
        )
        terms = (
            tree.leaves,
            self.weights * errors[: len(self.weights)],
            self.weights,
            _LEAF_SHRINKAGE,
        )
        for level in range(_DEPTH):
            tried = self.random.permutation(len(self.bins))[: self.n_tried]
            gains = np.zeros((self.n_tried, _N_BINS - 1))
            histograms = np.empty((len(self.chunks), 2**level, _N_BINS), np.complex128)
            self.run(
                partial(split_gains, self.bins, tried[part], *terms, histogram, gains[part])
                for part, histogram in zip(self.chunks, histograms, strict=True)
            )
            best, edge = divmod(int(gains.argmax()), _N_BINS - 1)
            tree.features[level], tree.thresholds[level] = (
                tried[best],
                self.edges[tried[best], edge],
            )
            tree.leaves[:] = 2 * tree.leaves + (self.bins[tried[best]] > edge)
        return tree
