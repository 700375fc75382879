"""Lend a blend's or a recommender's features to skcf estimators in a Pipeline, search or ensemble.

They get them as their `user_features` and `item_features`. Users give tables or names there, so a
setting that is a `Features` record is always a lent one.
"""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.base import clone

from skcf._base.settings import FEATURE_SETTINGS, feature_settings
from skcf._base.side_features import SideFeatureEstimator
from skcf._compose.nesting import replace_inside
from skcf._features.table import NO_FEATURES, Features, SideFeatures, either


def with_lent_features(estimator: Any, features: SideFeatures) -> Any:
    """A shallow copy of an estimator, fitted or not, whose outermost skcf estimators have these."""
    if features == NO_FEATURES:
        return estimator
    return replace_inside(estimator, SideFeatureEstimator, partial(_borrowing, features=features))


def without_lent_features(value: Any) -> Any:
    """Unfitted estimators, or a dict of parameters with some, as they were before any lending."""

    def unlent(estimator: SideFeatureEstimator[Any]) -> Any:
        settings = zip(FEATURE_SETTINGS, feature_settings(estimator), strict=True)
        lent = [name for name, setting in settings if isinstance(setting, Features)]
        return clone(estimator).set_params(**dict.fromkeys(lent))

    return replace_inside(value, SideFeatureEstimator, unlent)


def _borrowing(estimator: SideFeatureEstimator[Any], features: SideFeatures) -> Any:
    """A copy with these as its `user_features` and `item_features`, unless it has its own."""
    twin = copy.copy(estimator)
    is_fitted = estimator.__sklearn_is_fitted__()
    lent: list[Features | None] = [None, None]
    for side, setting in enumerate(feature_settings(estimator)):
        # One that was fitted with no features has not learnt to use any.
        borrows = isinstance(setting, Features) or (setting is None and not is_fitted)
        if borrows and (offered := features[side]):
            lent[side] = replace(offered, in_x=())  # It is given no feature columns in X.
            setattr(twin, FEATURE_SETTINGS[side], lent[side])
    if is_fitted:
        state = estimator._state
        lent_or_own = either((lent[0], lent[1]), state.model.features)
        twin._fitted = state.holding(lent_or_own)
    return twin
