"""Learn how to combine a blend's members, from ratings that they did not see."""

import numpy as np
from scipy.special import ndtri

from skcf._blend.boosting import Trees, boost_if_it_helps
from skcf._blend.fitting import HeldOut
from skcf._blend.folds import FEWEST_HELD_OUT
from skcf._blend.inputs import PROCESS
from skcf._blend.model import Combiner, Linear, NewIdBlend, context_of, fills_a_gap, spread_of
from skcf._data.ratings import Ratings
from skcf._data.scale import RatingScale
from skcf._data.weights import weighted_quantile
from skcf._factorization.bayesian.cold_start import effective_ids
from skcf._kernels.sessions import N_RESIDUALS
from skcf._utils.parallel import Workers

_WEIGHT_DEVIATION = 0.3  # The prior that keeps nearly collinear columns from taking wild weights.
_LEVELS = np.linspace(0, 1, 1001)
_USUAL_COVERAGE = 0.9


def average_of(names: tuple[str, ...], stars: RatingScale) -> Combiner:
    """For too few ratings to learn from: equal weights, and normal errors."""
    linear = Linear(np.full(len(names), 1 / len(names)), 0.0)
    quantiles = ndtri(0.5 + np.minimum(_LEVELS, 1 - 1e-6) / 2)
    return Combiner(stars, names, False, linear, None, None, None, quantiles)


def learn_combiner(
    ratings: Ratings,
    parts: list[HeldOut],
    boost: bool,
    random: np.random.Generator,
    workers: Workers,
    described: list[str],
) -> Combiner:
    """Weights, corrections and the widths of intervals. `described` members have features."""

    def correction(table: np.ndarray, errors: np.ndarray, rows: np.ndarray) -> Trees | None:
        with workers.threads() as run:
            return boost_if_it_helps(table, errors, weights[rows], random, run) if boost else None

    stars = np.concatenate([part.stars for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    linear = _least_squares(np.vstack([part.outputs.columns for part in parts]), stars, weights)

    blends = [linear.predict(part.outputs.columns) for part in parts]
    context = np.vstack(
        [
            context_of(blend, part.outputs, part.profiles, part.users, part.items)
            for blend, part in zip(blends, parts, strict=True)
        ]
    )
    residuals = stars - np.concatenate(blends)
    # Here an unknown id is a very rare one. In use it is any that has just come.
    is_known = np.concatenate([(part.users >= 0) & (part.items >= 0) for part in parts])
    trees = correction(context[is_known], residuals[is_known], is_known)

    by_session = time_trees = None
    if parts[0].sessions is not None:
        sessions = np.vstack([part.sessions for part in parts])  # type: ignore[misc]
        if (rows := fills_a_gap(sessions)).sum() >= FEWEST_HELD_OUT:
            means = sessions[rows, :N_RESIDUALS]
            by_session = _least_squares(means, residuals[rows], weights[rows])
            left = residuals[rows] - by_session.predict(means)
            table = np.hstack([context[rows], sessions[rows]])
            time_trees = correction(table, left, rows)

    predicted = np.concatenate(blends) + (trees.predict(context) if trees else 0)
    spreads = np.concatenate([spread_of(part.outputs, part.profiles, part.users) for part in parts])
    errors = np.abs(stars - np.clip(predicted, 1, 5)) / spreads
    quantiles = weighted_quantile(errors, _LEVELS, weights)
    new_ids: list[NewIdBlend | None] = [None, None]
    for side, counts in enumerate(ratings.counts):
        if hidden := [case for part in parts if (case := part.as_if_new[side])]:
            new_ids[side] = _member_for_new_ids(hidden, counts, quantiles, described)
    # A pair of two new ids gets both stretches. The wider is enough, so the other is undone.
    stretches = [1.0 if blend is None else blend.spread_stretch for blend in new_ids]
    return Combiner(
        stars=ratings.stars,
        names=parts[0].outputs.names,
        by_component=True,
        linear=linear,
        trees=trees,
        sessions=by_session,
        time_trees=time_trees,
        error_quantiles=quantiles,
        new_users=new_ids[0],
        new_items=new_ids[1],
        both_new_stretch=1 / min(stretches),
    )


def _member_for_new_ids(
    parts: list[HeldOut], counts: np.ndarray, quantiles: np.ndarray, described: list[str]
) -> NewIdBlend:
    """All the weight for the member that did best on hidden ids, and the spread that it needs.

    On validation rows, a mix of members was no better.
    """
    names = np.array(parts[0].outputs.names)
    columns = np.vstack([part.outputs.columns for part in parts])
    stars = np.concatenate([part.stars for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    spreads = np.concatenate([spread_of(part.outputs, part.profiles, part.users) for part in parts])
    # The other id may be new too, and then only a member with features can say much.
    has_features = np.isin(names, described)
    candidates = np.flatnonzero(has_features if has_features.any() else names != PROCESS)
    squares = np.square(columns[:, candidates] - stars[:, None])
    best = candidates[np.average(squares, axis=0, weights=weights).argmin()]

    errors = np.abs(stars - np.clip(columns[:, best], 1, 5)) / spreads
    # The fewer ids hold most of the ratings, the less sure a quantile is.
    margin = (1 - _USUAL_COVERAGE) / np.sqrt(effective_ids(counts))
    own = weighted_quantile(errors, _USUAL_COVERAGE + margin, weights)
    usual = np.interp(_USUAL_COVERAGE, _LEVELS, quantiles)
    stretch = float(own / usual) if min(own, usual) > 0 else 1.0
    return NewIdBlend(Linear(np.eye(len(names))[best], 0.0), stretch)


def _least_squares(columns: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> Linear:
    means, mean = np.average(columns, 0, shares), np.average(targets, 0, shares)
    table = np.column_stack([columns - means, targets - mean]) * np.sqrt(shares)[:, None]
    products = np.einsum("ij,ik->jk", table, table)
    gram, moments, squares = products[:-1, :-1], products[:-1, -1], products[-1, -1]
    error_variance = max(squares - moments @ np.linalg.lstsq(gram, moments)[0], 0) / shares.sum()
    penalty = np.eye(len(gram)) * (error_variance / _WEIGHT_DEVIATION**2 + 1e-9)
    weights = np.linalg.lstsq(gram + penalty, moments)[0]
    return Linear(weights, float(mean - means @ weights))
