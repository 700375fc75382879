"""Gibbs-sample the *terms* of the factors' prior mean: slopes and who-rated-what effects y_j.

    prior mean of row v = Σ over f of features[v, f]·slope_f + weights[v]·Σ over j it rated of y_j

Coordinates are independent here, so each call handles one vector's worth of them, in arrays that
are LANES wide. `gaps` are the factors less their prior means, and follow every change.
"""

from typing import Any, NamedTuple

import numpy as np

from skcf._kernels.compile import kernel, step
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.simd import LANES, load, sqrt, store, zero


class Terms(NamedTuple):
    """What is given for each effect or slope to be drawn."""

    precision: np.ndarray  # of the gaps, by coordinate
    own_precision: np.ndarray  # of the terms' own zero-mean prior, by coordinate
    own_scale: np.ndarray  # multiplies `own_precision`, by term
    leverage: np.ndarray  # Σ weight² over the rows that a term acts on
    normal: np.ndarray  # standard normal draws, by term and coordinate
    relaxation: float  # 1 is a plain Gibbs step; above 1, draws overshoot the mean


@step
def redraw(values: np.ndarray, j: int, weighted_gaps: Any, terms: Terms) -> Any:
    """Replace term j by an over-relaxed draw from its conditional; return the change.

    `weighted_gaps` is Σ weight·gap over the rows that the term acts on.
    """
    value = load(values, j * LANES)
    precision = load(terms.precision, 0)
    own_precision = load(terms.own_precision, 0) * terms.own_scale[j]
    variance = 1 / (own_precision + precision * terms.leverage[j])
    change = (precision * weighted_gaps - own_precision * value) * variance * terms.relaxation
    variance = variance * (terms.relaxation * (2 - terms.relaxation))
    change += sqrt(variance) * load(terms.normal, j * LANES)
    store(values, j * LANES, value + change)
    return change


@kernel(writes="gaps effects")
def sample_effects(
    sets: Rows, weights: np.ndarray, terms: Terms, gaps: np.ndarray, effects: np.ndarray
) -> None:
    """Draw each who-rated-what effect y_j, which acts on the rows listed in row j of `sets`."""
    for j in range(len(effects)):
        members = row_of(sets, j)[0]
        even = odd = zero()  # Two sums, so that each addition need not wait for the last.
        for entry in range(0, len(members) - 1, 2):
            v, w = members[np.uint64(entry)], members[np.uint64(entry + 1)]
            even += load(gaps, v * LANES) * weights[v]
            odd += load(gaps, w * LANES) * weights[w]
        if len(members) % 2:
            even += load(gaps, members[-1] * LANES) * weights[members[-1]]
        change = redraw(effects, j, even + odd, terms)
        for entry in range(len(members)):
            v = members[entry]
            store(gaps, v * LANES, load(gaps, v * LANES) - change * weights[v])


@kernel(writes="gaps slopes work")
def sample_slopes(
    features: np.ndarray, terms: Terms, gaps: np.ndarray, slopes: np.ndarray, work: np.ndarray
) -> None:
    """Draw the slope on each feature. Features are orthogonal, so all can move at once."""
    n_features = len(slopes)
    for f in range(n_features):
        store(work, f * LANES, zero())
    for v in range(len(gaps)):  # work = featuresᵀ·gaps
        gap = load(gaps, v * LANES)
        for f in range(n_features):
            store(work, f * LANES, load(work, f * LANES) + gap * features[v, f])
    for f in range(n_features):  # work = the change in each slope
        store(work, f * LANES, redraw(slopes, f, load(work, f * LANES), terms))
    for v in range(len(gaps)):  # gaps −= features·work
        gap = load(gaps, v * LANES)
        for f in range(n_features):
            gap -= load(work, f * LANES) * features[v, f]
        store(gaps, v * LANES, gap)


@kernel(writes="target")
def subtract_lanes(
    left: np.ndarray, left_at: int, right: np.ndarray, right_at: int, target: np.ndarray, at: int
) -> None:
    """target = left − right, in the LANES columns of each array that start at its `at`."""
    for v in range(len(target)):
        store(target[v], at, load(left[v], left_at) - load(right[v], right_at))


@kernel(writes="precision")
def sample_precision(
    values: np.ndarray, scale: np.ndarray, gamma: np.ndarray, rate: float, precision: np.ndarray
) -> None:
    """Turn standard gamma draws into draws of the precision of centred `values`.

    `gamma` must have the posterior's shape parameter, and `rate` is that of the Gamma prior. Row v
    of `values` has the precision times `scale[v]`.
    """
    squares = zero()
    for v in range(len(values)):
        squares += load(values, v * LANES) * load(values, v * LANES) * scale[v]
    store(precision, 0, load(gamma, 0) / (squares * 0.5 + rate))
