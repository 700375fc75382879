"""The learnt prior of one side's factors: what a row's set of ratings says before their values.

A row's prior mean has three parts: a trend in its log count, slopes on its place in the main
patterns of who rated what, and an effect for each thing that it rated. Side features get slopes
too, on what they say beyond those patterns.
"""

from functools import partial
from typing import Any

import numpy as np

from skcf._data.sparse import slice_rows
from skcf._data.svd import whitening
from skcf._factorization.bayesian.normals import Normals
from skcf._factorization.spectrum import leading_directions, product, sum_over_rated
from skcf._kernels.priors import (
    Terms,
    sample_effects,
    sample_precision,
    sample_slopes,
    subtract_lanes,
)
from skcf._kernels.rows import Rows
from skcf._kernels.simd import LANES, aligned_zeros
from skcf._utils.parallel import Run, blocks_of_rows

RELAXATION = 1.6  # Overshooting draws cancel each other's noise, so fewer sweeps are needed.
_N_PATTERNS, _PATTERN_ROUNDS = 32, 5
_SET_SHRINKAGE = 20  # A short set says little, so its weight is (size + this)^-½.
_FIRST_PRECISION = 10
_LEAST_NEW_SHARE = 1e-3
# Gamma priors of the precisions. A smaller shape lets the factors of a tiny table diverge.
_PRECISION_SHAPE, _GAP_RATE, _EFFECT_RATE, _SLOPE_RATE = 4, 0.1, 0.05, 0.001


def effect_variances(counts: np.ndarray) -> np.ndarray:
    """Having rated a rare thing says more. The mean over all ratings is 1."""
    return counts**-0.5 * (counts.sum() / np.sqrt(counts).sum())


def set_weights(rows: Rows, variances: np.ndarray, run: Run, repeats: Any = 1) -> np.ndarray:
    return (repeats * sum_over_rated(rows, variances[:, None], run)[:, 0] + _SET_SHRINKAGE) ** -0.5


def trend_features(counts: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(counts)), np.log(counts)])


class Prior:
    def __init__(
        self,
        rows: Rows,
        sets: Rows,
        is_free: np.ndarray,
        random: np.random.Generator,
        normals: Normals,
        run: Run,
        columns: np.ndarray | None = None,
    ) -> None:
        self.sets, self.is_free, self.random, self.normals = sets, is_free, random, normals
        counts, width = np.diff(rows.starts), len(is_free)
        variances = effect_variances(np.diff(sets.starts))
        self.weights = set_weights(rows, variances, run)
        self.effect_scale = (1 / variances).astype(np.float32)
        self.gap_scale = np.ones(len(counts), np.float32)
        self.effect_leverage = sum_over_rated(sets, self.weights[:, None] ** 2, run)[:, 0].copy()
        self.effect_chunks = blocks_of_rows(sets.starts)
        self._make_features(rows, counts, columns, run)
        n_features = self.features.shape[1]
        self.slope_scale = np.ones(n_features, np.float32)
        self.slope_leverage = np.full(n_features, len(counts), np.float32)

        self.mean = aligned_zeros(len(counts), width)
        self.precision, self.effect_precision = np.full((2, width), _FIRST_PRECISION, np.float32)
        groups = width // LANES
        self.effects = aligned_zeros(groups, len(variances), LANES)
        self.slopes, self.changes = aligned_zeros(2, groups, n_features, LANES)
        self.gaps = aligned_zeros(groups, len(counts), LANES)
        self.streams = random.spawn(groups)

    def _make_features(
        self, rows: Rows, counts: np.ndarray, columns: np.ndarray | None, run: Run
    ) -> None:
        """Orthogonal features, and the maps from their slopes back to a trend and effects."""
        root_n, trend = np.sqrt(len(counts)), trend_features(counts)
        to_trend = whitening(product(trend.T, trend)) * root_n
        trend = product(trend, to_trend)
        directions = leading_directions(
            rows, self.sets, _N_PATTERNS, _PATTERN_ROUNDS, self.random, run
        )
        patterns = sum_over_rated(rows, directions, run) * self.weights[:, None].astype(np.float64)
        overlap = product(trend.T, patterns) / len(counts)
        strength = float(np.square(patterns).sum(axis=0).max())
        patterns -= product(trend, overlap)
        to_patterns = whitening(product(patterns.T, patterns), floor=100 * strength) * root_n

        self.n_trends = trend.shape[1]
        self.features = np.hstack([trend, product(patterns, to_patterns)]).astype(np.float32)
        self.n_of_sets = self.features.shape[1]
        if columns is not None:
            self.features = _with_columns(self.features, columns)
        self.to_trend = np.hstack([to_trend, -to_trend @ overlap @ to_patterns])
        self.to_effects = product(directions, to_patterns)

    def tasks(self, factors: np.ndarray) -> list[partial[None]]:
        """Independent tasks that redraw the prior. Call `finish` after them."""
        return [partial(self._redraw, factors, group) for group in range(len(self.streams))]

    def _redraw(self, factors: np.ndarray, group: int) -> None:
        lanes, random = slice(group * LANES, (group + 1) * LANES), self.streams[group]
        gaps, effects, slopes = self.gaps[group], self.effects[group], self.slopes[group]
        precision, effect_precision = self.precision[lanes], self.effect_precision[lanes]
        subtract_lanes(factors, lanes.start, self.mean, lanes.start, gaps, 0)

        normal = random.standard_normal(slopes.shape, np.float32)
        terms = Terms(precision, precision, self.slope_scale, self.slope_leverage, normal, 1.0)
        sample_slopes(self.features, terms, gaps, slopes, self.changes[group])
        normal = self.normals.draw(effects.shape, random)
        for part in self.effect_chunks:
            given = self.effect_scale[part], self.effect_leverage[part], normal[part], RELAXATION
            terms = Terms(precision, effect_precision, *given)
            sample_effects(slice_rows(self.sets, part), self.weights, terms, gaps, effects[part])

        subtract_lanes(factors, lanes.start, gaps, 0, self.mean, lanes.start)
        for values, scale, rate, target in (
            (gaps, self.gap_scale, _GAP_RATE, precision),
            (effects, self.effect_scale, _EFFECT_RATE, effect_precision),
        ):
            gamma = random.standard_gamma(_PRECISION_SHAPE + len(values) / 2, LANES, np.float32)
            sample_precision(values, scale, gamma, rate, target)

    def finish(self) -> None:
        """Redraw how much each pattern matters, which all coordinates share."""
        slopes = _side_by_side(self.slopes)[self.n_trends :]
        squares = (slopes**2 * (self.precision * self.is_free)).sum(axis=1)
        draws = self.random.standard_gamma(1 + self.is_free.sum() / 2, len(squares))
        self.slope_scale[self.n_trends :] = draws / (_SLOPE_RATE + squares / 2)

    def mean_variance(self, rows: Rows, mean_effects: np.ndarray, run: Run) -> np.ndarray:
        """By coordinate, the variance of prior means that comes from not knowing the effects."""
        errors = sum_over_rated(rows, _side_by_side(self.effects - mean_effects), run)
        return np.square(errors * self.weights[:, None]).mean(axis=0)

    def as_trend_and_effects(
        self, slopes: np.ndarray, effects: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Patterns are sums over a row's set too, so their slopes fold into the effects."""
        slopes = _side_by_side(slopes)[: self.n_of_sets]
        effects = _side_by_side(effects) + product(self.to_effects, slopes[self.n_trends :])
        return product(self.to_trend, slopes) * self.is_free, effects * self.is_free


def _with_columns(features: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Add what each column of side features says beyond all those before it."""
    found = np.vstack([features.T, np.empty(columns.T.shape)])
    n_found, n_rows = features.shape[::-1]
    for column in columns.T:
        earlier = found[:n_found]
        rest = column - np.einsum(
            "f,fi->i", np.einsum("fi,i->f", earlier, column) / n_rows, earlier
        )
        if (size := np.mean(rest**2)) > _LEAST_NEW_SHARE * np.mean(column**2):
            found[n_found], n_found = rest / np.sqrt(size), n_found + 1
    return found[:n_found].T.astype(np.float32, order="C")


def _side_by_side(groups: np.ndarray) -> np.ndarray:
    return np.hstack(list(groups))
