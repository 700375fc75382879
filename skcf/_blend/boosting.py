"""A small gradient-boosted correction, kept as plain arrays."""

from functools import partial

import numpy as np

from skcf._kernels.trees import split_gains, sum_trees
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Run, blocks, sweep_chunks
from skcf._utils.records import Record

_DEPTH, _N_BINS = 4, 32
_MOST_TREES, _PATIENCE = 400, 40
_LEARNING_RATE = 0.06
_LEAF_SHRINKAGE = 200.0
_FEATURE_SHARE = 0.3
_CHECKED_SHARE = 0.25
_FEWEST_ROWS = 2000
_SECONDS_PER_CELL = 1e-9
_SIGNIFICANCE = 1.5  # standard errors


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
    is_checked = random.random(len(table)) < _CHECKED_SHARE
    checked, before, shares = table[is_checked], residuals[is_checked], weights[is_checked]
    errors, best_errors, n_best = before.copy(), before, 0
    trial = _Booster(table[~is_checked], residuals[~is_checked], weights[~is_checked], random, run)
    for n_trees in range(1, _MOST_TREES + 1):
        features, thresholds, values = (part[None] for part in trial.grow())
        sum_trees(checked, features, thresholds, -values, errors)
        if (shares * errors**2).sum() < (shares * best_errors**2).sum():
            best_errors, n_best = errors.copy(), n_trees
        elif n_trees - n_best > _PATIENCE:
            break
    gains = shares * (before**2 - best_errors**2)
    if gains.mean() <= _SIGNIFICANCE * gains.std() / np.sqrt(len(gains)):
        return None
    final = _Booster(table, residuals, weights, random, run)
    parts = zip(*(final.grow() for _ in range(n_best)), strict=True)
    return Trees(table.shape[1], *map(np.array, parts))


class _Booster:
    def __init__(
        self,
        table: np.ndarray,
        residuals: np.ndarray,
        weights: np.ndarray,
        random: np.random.Generator,
        run: Run,
    ):
        self.residuals, self.weights = weights * residuals, weights
        self.random, self.run = random, run
        self.n_tried = int(np.ceil(_FEATURE_SHARE * table.shape[1]))
        self.chunks = sweep_chunks(np.full(self.n_tried, len(table) * _SECONDS_PER_CELL))
        self.edges = np.quantile(table, np.arange(1, _N_BINS) / _N_BINS, axis=0).T
        pairs = zip(self.edges, table.T, strict=True)
        self.bins = np.array([np.searchsorted(*pair) for pair in pairs], np.uint8)

    def grow(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit one more tree to the residuals, and take it out of them."""
        features, thresholds = np.empty(_DEPTH, np.uint16), np.empty(_DEPTH)
        leaves = np.zeros(len(self.residuals), np.uint8)
        for level in range(_DEPTH):
            tried = self.random.permutation(len(self.bins))[: self.n_tried]
            gains = np.zeros((self.n_tried, _N_BINS - 1))
            self.run(
                partial(self._weigh, tried[part], leaves, level, gains[part])
                for part in self.chunks
            )
            best, edge = divmod(int(gains.argmax()), _N_BINS - 1)
            features[level], thresholds[level] = tried[best], self.edges[tried[best], edge]
            leaves = 2 * leaves + (self.bins[tried[best]] > edge)
        sums, counts = (np.bincount(leaves, w, 2**_DEPTH) for w in (self.residuals, self.weights))
        values = _LEARNING_RATE * sums / (counts + _LEAF_SHRINKAGE)
        self.residuals -= self.weights * values[leaves]
        return features, thresholds, values

    def _weigh(self, tried: np.ndarray, leaves: np.ndarray, level: int, gains: np.ndarray) -> None:
        histogram = np.empty((2**level, _N_BINS), np.complex128)
        terms = self.residuals, self.weights
        split_gains(self.bins, tried, leaves, *terms, _LEAF_SHRINKAGE, histogram, gains)
