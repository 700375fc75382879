"""Sample a posterior with features in its prior, then learn its rules for described new ids."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from skcf._data.features.encoding import Encoding
from skcf._data.features.table import NO_FEATURES, ROLES, Features, SideFeatures
from skcf._data.ratings import Ratings
from skcf._factorization.bayesian.described_ids import DescribedIdRule, Shifts
from skcf._factorization.bayesian.posterior import Posterior
from skcf._factorization.factors import ITEM, USER, vocabulary
from skcf._factorization.feature_map import described_rows

_MOST_COLUMNS = 40  # Each adds to the cost of every sweep.


def sample_with_features(
    ratings: Ratings,
    features: SideFeatures,
    sample: Callable[..., Posterior],
    pilot: Callable[[], Posterior],
) -> Posterior:
    if features == NO_FEATURES:
        return sample()
    pilot = cache(pilot)
    model = sample(columns=[_prior_columns(ratings, s, features[s], pilot) for s in (USER, ITEM)])
    users, items = (_rule(model, side, features[side]) for side in (USER, ITEM))
    return replace(model, described_users=users, described_items=items)


def _prior_columns(
    ratings: Ratings, side: int, features: Features | None, pilot: Callable[[], Posterior]
) -> np.ndarray | None:
    """The encoded features; or if they are many, what they say about a short fit's factors."""
    if (found := described_rows(features, vocabulary(ratings, side), ROLES[side])) is None:
        return None
    codes, described = found
    encoding = Encoding.learn(described)
    dense, _, rare = encoding.encode(described.take(np.arange(1)))
    if dense.shape[1] + sum(tags.shape[1] for tags in rare) > _MOST_COLUMNS:
        shifts = Shifts.learn(ratings, side, features, _rows(pilot()))
        return shifts.held_out if shifts else None
    dense, _, rare = encoding.encode(described)
    dense = np.hstack([dense, *(tags.toarray() for tags in rare)])
    columns = np.zeros((ratings.shape[side], dense.shape[1]))
    columns[codes] = dense - dense.mean(axis=0)
    return columns


def _rule(model: Posterior, side: int, features: Features | None) -> DescribedIdRule | None:
    if features is None:
        return None
    ratings, rows, noise = model.ratings, _rows(model), model.noise * model.sides[1 - side].noise
    if (shifts := Shifts.learn(ratings, side, features, rows)) is None:
        return None
    return DescribedIdRule.learn(shifts, ratings, model.scale, side, rows[1 - side], noise)


def _rows(model: Posterior) -> list[np.ndarray]:
    return [model.flat_rows(side) for side in (USER, ITEM)]
