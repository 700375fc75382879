"""Side features in the Bayesian model: as columns of its prior, and for ids with no ratings."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skcf._data.ratings import Ratings
from skcf._factorization.bayesian.cold_start import ColdStartRegression
from skcf._factorization.bayesian.feature_offsets import FeatureOffsets
from skcf._factorization.bayesian.posterior import Posterior
from skcf._features.feature_map import Described
from skcf._input.names import ITEM, USER

# Each column adds to the cost of every sweep, and a useless one adds noise.
_MOST_COLUMNS = 40
_MOST_BENDS = 8  # A bend is a column for a numeric feature's polynomial term of degree 2 or more.
_CLEAR_BEND = 3  # standard errors, which chance seldom reaches


def prior_columns(
    ratings: Ratings, side: int, described: Described | None, pilot: Callable[[], Posterior]
) -> np.ndarray | None:
    """A side's centred features, as regressors for its prior mean; None if no id has features.

    If they are many, their out-of-fold predictions of a short `pilot` fit's factors stand in.
    """
    if described is None:
        return None
    dense, _, rare = described.encoded  # `rare` has sparse matrices of the rare tags.
    bends = described.encoding.bends()
    if dense.shape[1] - len(bends) + sum(tags.shape[1] for tags in rare) > _MOST_COLUMNS:
        return _offsets(pilot(), side, described).held_out
    if len(bends) > _MOST_BENDS:  # Keep only the best of those that plain biases clearly follow.
        biases = (ratings.biases.users, ratings.biases.items)[side][described.codes]
        scores = _z_scores(dense[:, bends], biases)
        threshold = max(np.sort(scores)[-_MOST_BENDS - 1], _CLEAR_BEND)
        dense = np.delete(dense, bends[scores <= threshold], axis=1)
    dense = np.hstack([dense, *(tags.toarray() for tags in rare)])
    columns = np.zeros((ratings.shape[side], dense.shape[1]))  # Ids without features are average.
    columns[described.codes] = dense - dense.mean(axis=0)
    return columns


def with_feature_regressions(model: Posterior, described: list[Described | None]) -> Posterior:
    """The model, with regressions for the new users and the new items that have features."""

    def learn(side: int) -> ColdStartRegression | None:
        if (ids := described[side]) is None:
            return None
        offsets = _offsets(model, side, ids)
        known = model.known_rows(side, offsets)
        return ColdStartRegression.learn(model.ratings, model.scale, side, known, offsets)

    return replace(model, described_users=learn(USER), described_items=learn(ITEM))


def _offsets(model: Posterior, side: int, described: Described) -> FeatureOffsets:
    """A regression from the features of the `described` ids to their factors in `model`."""
    rows, other_rows = model.flat_rows(side), model.flat_rows(1 - side)
    return FeatureOffsets.learn(model.ratings, side, described, rows, other_rows)


def _z_scores(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """How many standard errors each column's covariance with the target is from 0."""
    terms = (columns - columns.mean(axis=0)) * (target - target.mean())[:, None]
    return np.abs(terms.sum(axis=0)) / np.linalg.norm(terms, axis=0).clip(1e-30)
