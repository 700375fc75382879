"""Hand an owner's features to the skcf estimators inside a Pipeline, a search or an ensemble."""

import copy
from dataclasses import replace
from typing import Any

from sklearn.frozen import FrozenEstimator

from skcf._base.described import DescribedEstimator
from skcf._base.settings import FEATURE_SETTINGS, feature_settings, is_estimator
from skcf._features.table import NO_FEATURES, Features, SideFeatures, either


def with_lent_features(value: Any, features: SideFeatures) -> Any:
    """A shallow copy of an estimator, fitted or not, whose outermost skcf estimators have these.

    Attributes are searched, and not parameters, as a search or an ensemble keeps what it has
    fitted in attributes of its own.
    """
    if features == NO_FEATURES or isinstance(value, FrozenEstimator):
        return value
    if isinstance(value, DescribedEstimator):
        return _borrowing(value, features)
    if type(value) in (list, tuple):
        return type(value)(with_lent_features(entry, features) for entry in value)
    if type(value) is dict:
        return {key: with_lent_features(entry, features) for key, entry in value.items()}
    if not is_estimator(value):
        return value
    twin = copy.copy(value)
    vars(twin).update(with_lent_features(vars(value), features))
    return twin


def _borrowing(estimator: DescribedEstimator[Any], features: SideFeatures) -> Any:
    """A copy with these as its `user_features` and `item_features`, unless it has its own."""
    twin, is_fitted = copy.copy(estimator), estimator.__sklearn_is_fitted__()
    lent: list[Features | None] = [None, None]
    for side, setting in enumerate(feature_settings(estimator)):
        borrows = isinstance(setting, Features) or (setting is None and not is_fitted)
        if borrows and (offered := features[side]):
            lent[side] = replace(offered, in_x=())  # It never sees the owner's other columns.
            setattr(twin, FEATURE_SETTINGS[side], lent[side])
    if is_fitted:
        state = estimator._state
        twin._fitted = state.holding(either((lent[0], lent[1]), state.model.features))
    return twin
