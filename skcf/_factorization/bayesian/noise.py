"""Ratings are taken to have normal noise. These guards keep that safe where they do not."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skcf._base.model import Model
from skcf._data.kurtosis import kurtosis
from skcf._data.ratings import Ratings
from skcf._data.weights import row_totals, weighted_mean, weights_at
from skcf._factorization.factors import Scale
from skcf._kernels.rows import Rows
from skcf._utils.parallel import ONE_THREAD

NOISE_SHAPE = 12  # Each row's noise precision is Gamma(this, this): about 1, give or take 0.3.
NORMAL_EVIDENCE = 0.5  # what a normal error adds to the Gamma shape of its precision
_SAMPLE = 200_000  # ratings; ample for a kurtosis
_ORDINARY_KURTOSIS = 6  # Normal noise has 3, and star ratings have 3 to 5.
_FAR_OUT = 6  # standard deviations, which normal noise never reaches
_FEWEST_FOR_PILOT = 1000  # With fewer ratings, a held-out tenth says too little.


class NoiseGuards(NamedTuple):
    """The defaults guard against nothing."""

    scale: Scale  # Its `limit` clips outliers.
    evidence: float = NORMAL_EVIDENCE  # what each rating adds to the shape of its row's noise
    floor: float = 1e-12  # of the global noise variance, in standardized ratings

    @property
    def are_active(self) -> bool:
        return self.evidence < NORMAL_EVIDENCE


Pilot = Callable[[Ratings, NoiseGuards], Model]  # makes a short fit


def error_counts(rows: Rows, weights: np.ndarray) -> np.ndarray:
    """How many errors each row's noise is learnt from. A heavy rating still shows only one."""
    return row_totals(rows.starts, np.minimum(weights, 1))


def guard_noise(ratings: Ratings, pilot: Pilot) -> NoiseGuards:
    """The guards that these ratings need: none, unless they are skewed or heavy-tailed.

    Then the factors would fit the few large residuals, and the noise would seem tiny. So it gets
    a floor, from a short fit's held-out error, and far outliers are clipped. And a row with no
    large residual has only been lucky, so each rating says less about its row's noise.
    """
    scale = Scale.of(ratings)
    entries = ratings.sample(_SAMPLE)
    expected = ratings.biases.predict(ratings.user_codes(entries), ratings.item_codes[entries])
    # The ratings' own `tail_weight` would not do. Where most users always say yes or always no,
    # the ratings have light tails and the residuals heavy ones.
    residuals = ratings.stars.to_units(ratings.values[entries]) - expected  # on a scale of 1 to 5
    tails = kurtosis(residuals, 0, weights_at(ratings.relative_weights, entries))
    if tails <= _ORDINARY_KURTOSIS:
        return NoiseGuards(scale)
    evidence = NORMAL_EVIDENCE * (_ORDINARY_KURTOSIS / tails) ** 2
    sizes = np.abs(scale.to_units(ratings.values[entries]))
    if (sizes > _FAR_OUT).any():  # The median leaves the rare one of two values as it is.
        scale = replace(scale, limit=float(np.median(sizes[sizes > _FAR_OUT])))
    overall_deviation = ratings.user_deviations[-1]  # of the residuals; the last is for any user
    residual_variance = float(overall_deviation * ratings.stars.per(scale)) ** 2
    guards = NoiseGuards(scale, evidence, floor=residual_variance)
    if len(ratings) < _FEWEST_FOR_PILOT:
        return guards
    return guards._replace(floor=residual_variance * _unexplained_share(ratings, guards, pilot))


def _unexplained_share(ratings: Ratings, guards: NoiseGuards, pilot: Pilot) -> float:
    """A short fit's squared error on a held-out tenth, over that of plain biases; at most 1."""
    is_held_out = np.random.default_rng(0).random(len(ratings)) < 0.1
    seen = ratings.subset(np.flatnonzero(~is_held_out))
    unseen = ratings.subset(np.flatnonzero(is_held_out))
    users, items = unseen.user_ids().codes_in(seen.users), unseen.item_ids().codes_in(seen.items)

    def squared_error(predicted: np.ndarray) -> float:
        errors = guards.scale.to_units(unseen.values) - guards.scale.to_units(predicted)
        return weighted_mean(errors**2, unseen.relative_weights)

    of_pilot = squared_error(pilot(seen, guards).predict(users, items, ONE_THREAD))
    of_biases = squared_error(seen.stars.to_ratings(seen.biases.predict(users, items)))
    return of_pilot / of_biases if of_pilot < of_biases else 1.0
