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

_SAMPLE = 200_000
_ORDINARY_KURTOSIS = 6  # Normal noise has 3, and star ratings have 3 to 5.
_FAR_OUT = 6  # standard deviations
_FEWEST_FOR_PILOT = 1000


class NoiseGuards(NamedTuple):
    scale: Scale
    evidence: float = 0.5  # what each rating adds to the Gamma shape of its row's noise
    floor: float = 1e-12  # of the global noise variance, in standardized ratings

    @property
    def are_active(self) -> bool:
        return self.evidence < 0.5


def error_counts(rows: Rows, weights: np.ndarray) -> np.ndarray:
    """How many errors each row's noise is learnt from. A heavy rating still shows only one."""
    return row_totals(rows.starts, np.minimum(weights, 1))


def guard_noise(ratings: Ratings, pilot: Callable[[Ratings, NoiseGuards], Model]) -> NoiseGuards:
    """With lopsided or heavy-tailed ratings, the factors would fit the few large residuals.

    The noise would then seem tiny. So it gets a floor, from a short fit's held-out error. And a
    row with no large residual has only been lucky, so each rating says less about its row's noise.
    """
    scale, entries = Scale.of(ratings), ratings.sample(_SAMPLE)
    expected = ratings.biases.predict(ratings.user_codes(entries), ratings.item_codes[entries])
    # The ratings' own `tail_weight` would not do. Where most users always say yes or always no,
    # the ratings have light tails and the residuals heavy ones.
    residuals = ratings.stars.to_units(ratings.values[entries]) - expected
    tails = kurtosis(residuals, 0, weights_at(ratings.relative_weights, entries))
    if tails <= _ORDINARY_KURTOSIS:
        return NoiseGuards(scale)
    evidence = 0.5 * (_ORDINARY_KURTOSIS / tails) ** 2
    sizes = np.abs(scale.to_units(ratings.values[entries]))
    if (sizes > _FAR_OUT).any():  # The median leaves the rare one of two values as it is.
        scale = replace(scale, limit=float(np.median(sizes[sizes > _FAR_OUT])))
    floor = (ratings.user_deviations[-1] * ratings.stars.per(scale)) ** 2
    guards = NoiseGuards(scale, evidence, float(floor))
    if len(ratings) < _FEWEST_FOR_PILOT:
        return guards

    is_held_out = np.random.default_rng(0).random(len(ratings)) < 0.1
    seen, unseen = (ratings.subset(np.flatnonzero(rows)) for rows in (~is_held_out, is_held_out))
    codes = unseen.user_ids().codes_in(seen.users), unseen.item_ids().codes_in(seen.items)
    predictions = (
        pilot(seen, guards).predict(*codes, ONE_THREAD),
        seen.stars.to_ratings(seen.biases.predict(*codes)),
    )
    actual = scale.to_units(unseen.values)
    errors = (np.square(actual - scale.to_units(p)) for p in predictions)
    ours, plain = (weighted_mean(squares, unseen.relative_weights) for squares in errors)
    return guards._replace(floor=guards.floor * float(min(ours / plain, 1) if plain else 1))
