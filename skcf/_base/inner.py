"""Estimators inside a blend or a recommender: handing settings down, and asking them things."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skcf._base.estimator import PairRegressor, RatingEstimator, inner_call
from skcf._data.columns import Column
from skcf._data.layout import Layout
from skcf.model_selection import RatingSplitter

_COLUMN_PARAMETERS = "user_col", "item_col", "time_col"


def check_regressor(name: str, estimator: Any) -> None:
    # Some estimators hide `predict` until they are fitted, so ask their class too.
    has_methods = all(
        hasattr(estimator, method) or hasattr(type(estimator), method)
        for method in ("fit", "predict", "get_params")
    )
    if isinstance(estimator, type) or not has_methods:
        raise ValueError(f"{name} must be a scikit-learn regressor, got {estimator!r}.")
    if getattr(estimator, "refit", True) is False:
        raise ValueError(f"{name} is a search with refit=False, so it cannot predict.")


def given_column(estimator: Any, name: str) -> Column | None:
    """The first setting of `user_col`, `item_col` or `time_col`, at any depth or on a splitter."""
    params = estimator.get_params()
    given = [value for path, value in params.items() if path.rpartition("__")[2] == name]
    given += [getattr(splitter, name, None) for splitter in splitters_of(estimator).values()]
    return next((column for column in given if column is not None), None)


def splitters_of(estimator: Any) -> dict[str, Any]:
    params = estimator.get_params().items()
    return {path: value for path, value in params if isinstance(value, RatingSplitter)}


def inner_splitter(splitter: Any) -> Any:
    """A copy that reads the table of `Layout.frame`."""
    if isinstance(splitter, RatingSplitter):
        splitter = copy.copy(splitter)
        for position, name in enumerate(_COLUMN_PARAMETERS):
            if hasattr(splitter, name):
                setattr(splitter, name, position)
    return splitter


def inner_copy(estimator: Any, layout: Layout, verbose: int = 0, **settings: Any) -> Any:
    """An unfitted copy that reads the table of `layout.frame`, with `settings` where unset."""
    inner = clone(estimator)
    changes = {path: inner_splitter(cv) for path, cv in splitters_of(inner).items()}
    outer_columns = layout.user, layout.item, layout.time
    for path, value in inner.get_params().items():
        owner, _, name = path.rpartition("__")
        if value is None and owner and isinstance(inner, RatingEstimator):
            continue  # A blend hands things on by itself, but a Pipeline or a search does not.
        if name in _COLUMN_PARAMETERS:
            position = _COLUMN_PARAMETERS.index(name)
            if value is None:
                is_moved = name != "time_col" and (not owner or layout.time is not None)
            else:  # Another value may mean a column that an earlier step makes.
                is_moved = not owner or layout.refers_to(value, outer_columns[position])
            changes |= {path: position} if is_moved else {}
        elif value is None and settings.get(name) is not None:
            changes[path] = settings[name]
    if isinstance(inner, RatingEstimator) and not inner.verbose:
        changes["verbose"] = verbose
    return inner.set_params(**changes) if changes else inner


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
