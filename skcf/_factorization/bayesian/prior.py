"""The learnt prior of one side's factors: what a row's set of ratings says before their values.

For users, with items as their mirror image, a row's prior mean is the sum of:

- a *trend*: slopes on a constant and on the log of the user's count;
- slopes on *patterns*: the user's place along the leading singular vectors of who rated what;
- slopes on any side features, as far as they say more than those;
- an *effect* for each item that the user rated, as in SVD++, all times the user's *set weight*.

docs/algorithms.md has the formulas.
"""

from functools import partial
from typing import Any

import numpy as np

from skcf._data.sparse import slice_rows
from skcf._data.svd import whitening
from skcf._factorization.bayesian.sampling import RELAXATION, Normals
from skcf._factorization.spectrum import leading_directions, product, sum_over_rated
from skcf._kernels.compile import read_only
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

_N_PATTERNS = 32  # chosen on validation rows
_PATTERN_ROUNDS = 5  # of subspace iteration; the patterns need not be exact
_SET_SHRINKAGE = 20  # A short set says little, so its weight is (size + this)^-½.
_FIRST_PRECISION = 10  # Only a start: each sweep redraws the precisions.
_LEAST_NEW_SHARE = 1e-3  # A side feature with less of its variance left only repeats others.
# Weak Gamma priors of the precisions. A smaller shape lets the factors of a tiny table diverge.
_PRECISION_SHAPE, _GAP_RATE, _EFFECT_RATE, _SLOPE_RATE = 4, 0.1, 0.05, 0.001


def effect_variances(counts: np.ndarray) -> np.ndarray:
    """The relative prior variance of each effect, from the count of its item (or user).

    Having rated a rare thing says more. The mean over all ratings is 1.
    """
    return counts**-0.5 * (counts.sum() / np.sqrt(counts).sum())


def set_weights(rows: Rows, variances: np.ndarray, run: Run, repeats: Any = 1) -> np.ndarray:
    """What scales each row's sum of effects, so that its variance does not grow with the row."""
    sizes = repeats * sum_over_rated(rows, variances[:, None], run)[:, 0]
    return (sizes + _SET_SHRINKAGE) ** -0.5


def trend_features(counts: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(counts)), np.log(counts)])


class Prior:
    """The current draw of one side's prior: a `mean` for each row, a `precision` by coordinate.

    `sets` is the transpose of `rows`: the rows that each effect acts on. Coordinates are
    independent, so effects and slopes are held and drawn in groups of LANES coordinates.
    """

    def __init__(
        self,
        rows: Rows,
        sets: Rows,
        is_free: np.ndarray,
        random: np.random.Generator,
        normals: Normals,
        run: Run,
        columns: np.ndarray | None,
    ) -> None:
        self.rows, self.is_free = rows, is_free
        self.random, self.normals, self.run = random, normals, run
        n_rows, width = len(rows.starts) - 1, len(is_free)
        variances = effect_variances(np.diff(sets.starts))
        self.weights = read_only(set_weights(rows, variances, run))
        self.effect_scale = read_only((1 / variances).astype(np.float32))
        # A term's scale multiplies its prior precision. Its leverage is Σ regressor² over the rows.
        self.effect_leverage = read_only(
            sum_over_rated(sets, self.weights[:, None] ** 2, run)[:, 0]
        )
        parts = blocks_of_rows(sets.starts)  # Ctrl-C is heard between them.
        self.set_chunks = [(part, read_only(slice_rows(sets, part))) for part in parts]

        features = self._trend_and_patterns(sets)
        self.features = read_only(features if columns is None else _extended(features, columns))
        n_features = self.features.shape[1]
        self.slope_scale = np.ones(n_features, np.float32)
        self.slope_leverage = read_only(np.full(n_features, n_rows, np.float32))
        self.gap_scale = read_only(np.ones(n_rows, np.float32))

        n_groups = width // LANES
        self.mean = aligned_zeros(n_rows, width)
        self.precision = np.full(width, _FIRST_PRECISION, np.float32)
        self.effect_precision = np.full(width, _FIRST_PRECISION, np.float32)
        self.effects = aligned_zeros(n_groups, len(variances), LANES)
        self.slopes = aligned_zeros(n_groups, n_features, LANES)
        self.slope_work = aligned_zeros(n_groups, n_features, LANES)
        self.gaps = aligned_zeros(n_groups, n_rows, LANES)  # the factors less their prior means
        self.streams = random.spawn(n_groups)

    def _trend_and_patterns(self, sets: Rows) -> np.ndarray:
        """Orthogonal columns whose mean square is 1.

        It also sets `to_trend` and `to_effects`, which map slopes on those columns back to slopes
        on `trend_features` and to effects.
        """
        rows, run = self.rows, self.run
        trend = trend_features(np.diff(rows.starts))
        n_rows = len(trend)
        to_trend = whitening(product(trend.T, trend)) * np.sqrt(n_rows)
        trend = product(trend, to_trend)
        self.n_trends = trend.shape[1]  # 1 if all counts are equal

        directions = leading_directions(rows, sets, _N_PATTERNS, _PATTERN_ROUNDS, self.random, run)
        patterns = sum_over_rated(rows, directions, run) * self.weights[:, None].astype(np.float64)
        # Take out the trend. What is then tiny beside the patterns as they were is rounding error.
        floor = 100 * float(np.square(patterns).sum(axis=0).max())
        overlap = product(trend.T, patterns) / n_rows
        patterns -= product(trend, overlap)
        to_patterns = whitening(product(patterns.T, patterns), floor) * np.sqrt(n_rows)

        self.to_trend = np.hstack([to_trend, -to_trend @ overlap @ to_patterns])
        self.to_effects = product(directions, to_patterns)
        return np.hstack([trend, product(patterns, to_patterns)]).astype(np.float32)

    def tasks(self, factors: np.ndarray) -> list[partial[None]]:
        """Independent tasks that redraw the prior. Call `draw_slope_scales` after them."""
        return [partial(self._draw_group, factors, group) for group in range(len(self.streams))]

    def _draw_group(self, factors: np.ndarray, group: int) -> None:
        """Redraw the slopes, effects and precisions of a group of coordinates."""
        lanes, random = slice(group * LANES, (group + 1) * LANES), self.streams[group]
        gaps, effects, slopes = self.gaps[group], self.effects[group], self.slopes[group]
        precision, effect_precision = self.precision[lanes], self.effect_precision[lanes]
        subtract_lanes(factors, lanes.start, self.mean, lanes.start, gaps, 0)  # factors − mean

        normal = random.standard_normal(slopes.shape, np.float32)
        terms = Terms(precision, precision, self.slope_scale, self.slope_leverage, normal, 1.0)
        sample_slopes(self.features, terms, gaps, slopes, self.slope_work[group])
        normal = self.normals.draw(effects.shape, random)
        for part, sets in self.set_chunks:
            scale, leverage = self.effect_scale[part], self.effect_leverage[part]
            terms = Terms(precision, effect_precision, scale, leverage, normal[part], RELAXATION)
            sample_effects(sets, self.weights, terms, gaps, effects[part])
        # The draws kept the gaps up to date, so the new mean is factors − gaps.
        subtract_lanes(factors, lanes.start, gaps, 0, self.mean, lanes.start)

        gamma = random.standard_gamma(_PRECISION_SHAPE + len(gaps) / 2, LANES, np.float32)
        sample_precision(gaps, self.gap_scale, gamma, _GAP_RATE, precision)
        gamma = random.standard_gamma(_PRECISION_SHAPE + len(effects) / 2, LANES, np.float32)
        sample_precision(effects, self.effect_scale, gamma, _EFFECT_RATE, effect_precision)

    def draw_slope_scales(self) -> None:
        """Redraw how much each pattern and side feature matters, which all coordinates share."""
        slopes = _ungrouped(self.slopes)[self.n_trends :]
        squares = (slopes**2 * (self.precision * self.is_free)).sum(axis=1)
        draws = self.random.standard_gamma(1 + self.is_free.sum() / 2, len(squares))
        self.slope_scale[self.n_trends :] = draws / (_SLOPE_RATE + squares / 2)

    def variance_of_means(self, mean_effects: np.ndarray) -> np.ndarray:
        """By coordinate, the variance of prior means that comes from not knowing the effects."""
        errors = sum_over_rated(self.rows, _ungrouped(self.effects - mean_effects), self.run)
        return np.square(errors * self.weights[:, None]).mean(axis=0)

    def as_trend_and_effects(
        self, slopes: np.ndarray, effects: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The prior, less its side features, in the two terms that a new row's ratings can give.

        Patterns are sums over a row's set too, so their slopes fold into the effects.
        """
        slopes = _ungrouped(slopes)[: self.to_trend.shape[1]]
        effects = _ungrouped(effects) + product(self.to_effects, slopes[self.n_trends :])
        return product(self.to_trend, slopes) * self.is_free, effects * self.is_free


def _extended(features: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Append what each of `columns` says beyond all before it (Gram–Schmidt), at mean square 1."""
    n_rows, n_found = features.shape
    found = np.vstack([features.T, np.empty(columns.T.shape)])
    for column in columns.T:
        overlaps = np.einsum("fi,i->f", found[:n_found], column) / n_rows
        rest = column - np.einsum("f,fi->i", overlaps, found[:n_found])
        mean_square = np.mean(rest**2)
        if mean_square > _LEAST_NEW_SHARE * np.mean(column**2):
            found[n_found] = rest / np.sqrt(mean_square)
            n_found += 1
    return found[:n_found].T.astype(np.float32, order="C")


def _ungrouped(groups: np.ndarray) -> np.ndarray:
    """From groups × terms × LANES to terms × coordinates."""
    return np.hstack(list(groups))
