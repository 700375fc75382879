"""How a blend combines its members' answers, and how it learns that from held-out ratings.

All sums are in *stars*: ratings of any scale, mapped to the range from 1 to 5.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from skcf._blend.boosting import Trees, boost_if_it_helps
from skcf._blend.folds import FEWEST_HELD_OUT
from skcf._blend.inputs import GAUSSIAN_PROCESS, HeldOut, Inputs
from skcf._data.queries import Detail
from skcf._data.ratings import Ratings
from skcf._data.scale import RatingScale
from skcf._data.weights import weighted_quantile
from skcf._factorization.bayesian.cold_start import effective_ids
from skcf._kernels.sessions import DAY, N_RESIDUALS, NEVER, SECONDS_SINCE, SECONDS_UNTIL
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Workers
from skcf._utils.records import Record

# The prior that keeps nearly collinear columns from taking wild weights. The weights add up to
# about 1, so this is the share of one among a few good columns.
_WEIGHT_DEVIATION = 0.3
_LEVELS = np.linspace(0, 1, 1001)  # Error quantiles are kept for each thousandth of coverage.
_USUAL_COVERAGE = 0.9  # the default of `predict_interval`


class Linear(Record):
    """A weighted sum of columns, plus an intercept."""

    weights: np.ndarray
    intercept: float

    def __post_init__(self) -> None:
        require_array("weights", self.weights, np.float64, None)

    def predict(self, columns: np.ndarray) -> np.ndarray:
        require(columns.shape[1] == len(self.weights), "one weight for each column")
        # Unlike a matrix product, this rounds each row the same way in any batch.
        total = np.full(len(columns), self.intercept)
        for column, weight in zip(columns.T, self.weights, strict=True):
            total += column * weight
        return total


class NewIdBlend(Record):
    """The weights for pairs whose user, or whose item, is unknown.

    Without it, a blend with no Bayesian member had only 80–85% of new ids' validation ratings
    inside its 90% intervals.
    """

    linear: Linear
    spread_stretch: float  # so that the one set of error quantiles holds here too

    def __post_init__(self) -> None:
        require(self.spread_stretch > 0, "a positive spread for new ids")


class Combiner(Record):
    """Least-squares weights, corrections to them, and the widths of intervals."""

    stars: RatingScale  # the units of all this; they stay even if updates widen the range
    names: tuple[str, ...]  # of the columns that `linear` weighs
    by_component: bool  # whether a member's components are weighed, in place of its prediction
    linear: Linear
    error_quantiles: np.ndarray  # of |error| / spread, at evenly spaced levels
    trees: Trees | None = None
    # With times, these two correct `linear` in place of `trees`, by how the user rated around then.
    sessions: Linear | None = None
    time_trees: Trees | None = None
    new_users: NewIdBlend | None = None
    new_items: NewIdBlend | None = None
    both_new_stretch: float = 1.0  # of the spread, on top of those two, where both ids are new
    ticks_per_second: int = 1  # Files of format 1 learnt `sessions` on times in their own unit.

    def __post_init__(self) -> None:
        require(len(self.names) == len(self.linear.weights), "a name for each weight")
        require_array("error quantiles", self.error_quantiles, np.float64, None)
        require(len(self.error_quantiles) > 1, "error quantiles")
        require(self.both_new_stretch > 0, "a positive spread for new ids")

    @property
    def detail(self) -> Detail:
        """What to ask of the members."""
        return "components" if self.by_component else "spread"

    def weights(self) -> pd.Series:
        """The weights by name, then the intercept in rating units."""
        # In rating units, the intercept is the prediction when every member predicts a rating of 0.
        zeros = self.stars.to_units(np.zeros((1, len(self.names))))
        zeros[:, np.array(self.names) == GAUSSIAN_PROCESS] = 0  # It is a correction, not a rating.
        intercept = self.stars.to_ratings(self.linear.predict(zeros))
        values = np.append(self.linear.weights, intercept)
        return pd.Series(values, [*self.names, "intercept"], name="weight")

    def predict(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's rating and its spread, in stars."""
        require(inputs.names == self.names, "members that match the weights")
        stars = self._corrected_blend(inputs)
        spreads = inputs.spreads.copy()
        # Where both ids are new, the rating from the weights for new users is the one that stays.
        cases = (inputs.is_new_item, self.new_items), (inputs.is_new_user, self.new_users)
        for is_new, blend in cases:
            if blend is not None and is_new.any():
                stars[is_new] = blend.linear.predict(inputs.columns[is_new])
                spreads[is_new] *= blend.spread_stretch
        spreads[inputs.is_new_user & inputs.is_new_item] *= self.both_new_stretch
        return stars, spreads

    def _corrected_blend(self, inputs: Inputs) -> np.ndarray:
        """The least-squares blend, plus the correction by time where it holds, or else by trees."""
        blend = self.linear.predict(inputs.columns)
        features = inputs.tree_features(blend)
        stars = blend + self.trees.predict(features) if self.trees else blend
        if self.sessions is not None and inputs.sessions is not None:
            rows = _fills_a_gap(inputs.sessions)
            sessions = inputs.sessions[rows]
            stars[rows] = blend[rows] + self.sessions.predict(sessions[:, :N_RESIDUALS])
            if self.time_trees:
                stars[rows] += self.time_trees.predict(np.hstack([features[rows], sessions]))
        return stars


def _fills_a_gap(sessions: np.ndarray) -> np.ndarray:
    """Which pairs are dated from a day before their user's first rating up to the last.

    The correction by time is learnt among known ratings, so it holds only there.
    """
    since, until = sessions[:, SECONDS_SINCE], sessions[:, SECONDS_UNTIL]
    return (until < NEVER) & ((since < NEVER) | (until <= DAY))


def average_of(names: tuple[str, ...], stars: RatingScale) -> Combiner:
    """The combiner for too few ratings to learn from: equal weights, and normal errors."""
    linear = Linear(np.full(len(names), 1 / len(names)), intercept=0.0)
    levels = np.minimum(_LEVELS, 1 - 1e-6)  # The quantile at 1 is infinite.
    quantiles = ndtri(0.5 + levels / 2)  # of the absolute value of a standard normal
    return Combiner(stars, names, by_component=False, linear=linear, error_quantiles=quantiles)


def learn_combiner(
    ratings: Ratings,
    held_out: HeldOut,
    as_if_new: list[HeldOut | None],
    with_features: list[str],
    boost: bool,
    random: np.random.Generator,
    workers: Workers,
) -> Combiner:
    """Learn the weights, the corrections and the widths of intervals.

    `as_if_new` has the held-out ratings with their users hidden, then with their items hidden.
    `with_features` names the members that have side features.
    """
    inputs, stars, weights = held_out

    def trees_for(table: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> Trees | None:
        with workers.threads() as run:
            return boost_if_it_helps(table, errors, weights, random, run) if boost else None

    linear = _ridge(inputs.columns, stars, weights)
    blend = linear.predict(inputs.columns)
    residuals = stars - blend
    features = inputs.tree_features(blend)
    # An id that a fold lacks is a very rare one, unlike the new ids that the blend will meet.
    is_known = ~(inputs.is_new_user | inputs.is_new_item)
    trees = trees_for(features[is_known], residuals[is_known], weights[is_known])

    by_session = time_trees = None
    if inputs.sessions is not None:
        rows = _fills_a_gap(inputs.sessions)
        sessions = inputs.sessions[rows]
        if len(sessions) >= FEWEST_HELD_OUT:
            by_session = _ridge(sessions[:, :N_RESIDUALS], residuals[rows], weights[rows])
            left = residuals[rows] - by_session.predict(sessions[:, :N_RESIDUALS])
            time_trees = trees_for(np.hstack([features[rows], sessions]), left, weights[rows])

    # The same quantiles serve with and without times, so they leave out the correction by time.
    predicted = blend + trees.predict(features) if trees else blend
    quantiles = _error_quantiles(held_out, predicted, _LEVELS)
    new_users, new_items = (
        None if hidden is None else _blend_for_new_ids(hidden, counts, quantiles, with_features)
        for hidden, counts in zip(as_if_new, ratings.counts, strict=True)
    )
    # A pair of two new ids gets both stretches. The wider is enough, so the other is undone.
    stretches = [1.0 if new is None else new.spread_stretch for new in (new_users, new_items)]
    return Combiner(
        stars=ratings.stars,
        names=inputs.names,
        by_component=True,
        linear=linear,
        error_quantiles=quantiles,
        trees=trees,
        sessions=by_session,
        time_trees=time_trees,
        new_users=new_users,
        new_items=new_items,
        both_new_stretch=1 / min(stretches),
    )


def _blend_for_new_ids(
    hidden: HeldOut, counts: np.ndarray, usual_quantiles: np.ndarray, with_features: list[str]
) -> NewIdBlend:
    """All the weight for the member that did best on hidden ids, and the spread that it needs.

    On validation rows, a mix of members was no better. `counts` are each id's number of ratings.
    """
    names, columns = np.array(hidden.inputs.names), hidden.inputs.columns
    # The other id may be new too, and then only a member with features can say much.
    has_features = np.isin(names, with_features)
    is_member = names != GAUSSIAN_PROCESS  # That column is a correction, not a rating.
    candidates = np.flatnonzero(has_features if has_features.any() else is_member)
    squared_errors = np.square(columns[:, candidates] - hidden.stars[:, None])
    best = candidates[np.average(squared_errors, axis=0, weights=hidden.weights).argmin()]

    # Errors of one id go together, so a quantile from few ids is unsure. To be safe, aim for a
    # coverage that is higher by a margin, which shrinks like a standard error.
    margin = (1 - _USUAL_COVERAGE) / np.sqrt(effective_ids(counts))
    own = _error_quantiles(hidden, columns[:, best], _USUAL_COVERAGE + margin)
    usual = np.interp(_USUAL_COVERAGE, _LEVELS, usual_quantiles)
    stretch = float(own / usual) if min(own, usual) > 0 else 1.0
    one_hot = np.eye(len(names))[best]
    return NewIdBlend(Linear(one_hot, intercept=0.0), stretch)


def _error_quantiles(held_out: HeldOut, predicted: np.ndarray, levels: Any) -> Any:
    """Quantiles of |error| / spread, for predictions that are clipped to 1 to 5 stars."""
    errors = np.abs(held_out.stars - np.clip(predicted, 1, 5))
    return weighted_quantile(errors / held_out.inputs.spreads, levels, held_out.weights)


def _ridge(columns: np.ndarray, targets: np.ndarray, row_weights: np.ndarray) -> Linear:
    """Weighted ridge regression. Its penalty is the noise's variance over that of the prior."""
    column_means = np.average(columns, axis=0, weights=row_weights)
    target_mean = np.average(targets, weights=row_weights)
    centred = np.column_stack([columns - column_means, targets - target_mean])
    table = centred * np.sqrt(row_weights)[:, None]
    products = np.einsum("ij,ik->jk", table, table)  # BLAS's rounding would follow its threads.
    gram, moments, squares = products[:-1, :-1], products[:-1, -1], products[-1, -1]

    explained = moments @ np.linalg.lstsq(gram, moments)[0]
    noise_variance = max(squares - explained, 0) / row_weights.sum()
    penalty = noise_variance / _WEIGHT_DEVIATION**2 + 1e-9  # above 0 even for an exact fit
    weights = np.linalg.lstsq(gram + penalty * np.eye(len(gram)), moments)[0]
    return Linear(weights, intercept=float(target_mean - column_means @ weights))
