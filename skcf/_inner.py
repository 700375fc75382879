"""Estimators inside a blend or a recommender: handing settings down, and asking them things."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skcf._base import PairRegressor, inner_call


def check_regressor(name: str, estimator: Any) -> None:
    methods = "fit", "predict", "get_params"
    if isinstance(estimator, type) or not all(hasattr(estimator, method) for method in methods):
        raise ValueError(f"{name} must be a scikit-learn regressor, got {estimator!r}.")


def nested_params(estimator: Any, name: str) -> dict[str, Any]:
    """The parameters of this name at any depth, by path."""
    params = estimator.get_params().items()
    return {path: value for path, value in params if path.rpartition("__")[2] == name}


def inner_copy(estimator: Any, **settings: Any) -> Any:
    """An unfitted copy that reads a (user, item) table, with `settings` where its own are unset."""
    inner = clone(estimator)
    verbose = settings.pop("verbose", 0)
    if isinstance(inner, PairRegressor):
        inner.set_params(user_col=0, item_col=1, verbose=inner.verbose or verbose)
    for path, value in inner.get_params().items():
        owner, _, name = path.rpartition("__")
        # A blend hands these on by itself, but a Pipeline or a search does not.
        is_reached = not owner or not isinstance(inner, PairRegressor)
        if is_reached and value is None and settings.get(name) is not None:
            inner.set_params(**{path: settings[name]})
    return inner


def updated_copy(estimator: Any, pairs: pd.DataFrame, ratings: np.ndarray) -> Any:
    """`partial_fit` on a copy, so that a later failure leaves the original whole."""
    # skcf's estimators replace their state and never change it, so copies can share it.
    updated = (copy.copy if isinstance(estimator, PairRegressor) else copy.deepcopy)(estimator)
    updated.partial_fit(pairs, ratings.copy())
    return updated


def predict_with_spread(estimator: Any, pairs: pd.DataFrame) -> tuple[np.ndarray, Any]:
    """Predictions, and the deviation of ratings around them, or None if the model has no idea."""
    with inner_call():
        if hasattr(estimator, "_predict_with_spread"):
            return estimator._predict_with_spread(pairs)
        return require_finite(np.ravel(estimator.predict(pairs)), estimator), None


def require_finite(predictions: Any, estimator: Any) -> np.ndarray:
    predictions = np.asarray(predictions, dtype=np.float64)
    if not np.isfinite(predictions).all():
        raise ValueError(f"{type(estimator).__name__} predicted NaN or infinity.")
    return predictions
