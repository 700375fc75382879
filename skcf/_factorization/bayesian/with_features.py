"""Sample a posterior with features in its prior, then learn its rules for described new ids."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from skcf._data.ratings import Ratings
from skcf._factorization.bayesian.cold_start import ColdStartRegression
from skcf._factorization.bayesian.feature_offsets import FeatureOffsets
from skcf._factorization.bayesian.posterior import Posterior
from skcf._factorization.factors import ITEM, USER
from skcf._features.feature_map import Described
from skcf._features.table import ROLES, SideFeatures

_MOST_COLUMNS, _MOST_BENDS = 40, 8  # Each adds to the cost of every sweep.
_CLEAR_BEND = 3  # standard errors


def sample_with_features(
    ratings: Ratings,
    features: SideFeatures,
    sample: Callable[..., Posterior],
    pilot: Callable[[], Posterior],
) -> Posterior:
    sides, pilot = (USER, ITEM), cache(pilot)
    found = [Described.among(ratings.vocabularies[s], features[s], ROLES[s]) for s in sides]
    model = sample(columns=[_prior_columns(ratings, side, found[side], pilot) for side in sides])
    if not any(found):
        return model
    users, items = (_rule(model, side, found[side]) for side in sides)
    return replace(model, described_users=users, described_items=items)


def _prior_columns(
    ratings: Ratings, side: int, described: Described | None, pilot: Callable[[], Posterior]
) -> np.ndarray | None:
    """The encoded features; or if they are many, what they say about a short fit's factors."""
    if described is None:
        return None
    codes, bends, (dense, _, rare) = described.codes, described.encoding.bends(), described.encoded
    if dense.shape[1] - len(bends) + sum(tags.shape[1] for tags in rare) > _MOST_COLUMNS:
        return FeatureOffsets.learn(ratings, side, described, _rows(pilot())).held_out
    unclear = bends[:0]
    if len(bends) > _MOST_BENDS:  # Keep those that plain biases show.
        biases = (ratings.biases.users, ratings.biases.items)[side][codes]
        terms = (dense[:, bends] - dense[:, bends].mean(axis=0)) * (biases - biases.mean())[:, None]
        scores = np.abs(terms.sum(axis=0)) / np.linalg.norm(terms, axis=0).clip(1e-30)
        unclear = bends[scores <= max(np.sort(scores)[-_MOST_BENDS - 1], _CLEAR_BEND)]
    dense = np.hstack([np.delete(dense, unclear, axis=1), *(tags.toarray() for tags in rare)])
    columns = np.zeros((ratings.shape[side], dense.shape[1]))
    columns[codes] = dense - dense.mean(axis=0)
    return columns


def _rule(model: Posterior, side: int, described: Described | None) -> ColdStartRegression | None:
    if described is None:
        return None
    offsets = FeatureOffsets.learn(model.ratings, side, described, _rows(model))
    known = model.rows_that_meet(side, offsets)
    return ColdStartRegression.learn(model.ratings, model.scale, side, known, offsets)


def _rows(model: Posterior) -> list[np.ndarray]:
    return [model.flat_rows(side) for side in (USER, ITEM)]
