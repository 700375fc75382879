"""The settings that pass between a blend or a recommender and the estimators inside it."""

import copy
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skcf._base.estimator import RatingEstimator
from skcf._features.reading import names_columns
from skcf._input.columns import Column
from skcf._input.layout import Layout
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
    given += [getattr(splitter, name, None) for splitter in _splitters_of(estimator).values()]
    if name != "time_col":  # A frozen model hides its parameters, and no longer needs times.
        frozen = [e for e in (estimator, *params.values()) if isinstance(e, FrozenEstimator)]
        given += [given_column(wrapper.estimator, name) for wrapper in frozen]
    return next((column for column in given if column is not None), None)


def needs_times(estimator: Any) -> bool:
    return given_column(estimator, "time_col") is not None or any(
        hasattr(splitter, "time_col") for splitter in _splitters_of(estimator).values()
    )


def _splitters_of(estimator: Any) -> dict[str, Any]:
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


def inner_copy(estimator: Any, layout: Layout, **settings: Any) -> Any:
    """An unfitted copy that reads the table of `layout.frame`, with `settings` where unset."""
    inner, has_times = clone(estimator), needs_times(estimator)
    changes = {path: inner_splitter(cv) for path, cv in _splitters_of(inner).items()}
    outer_columns = layout.user, layout.item, layout.time
    for path, value in inner.get_params().items():
        owner, _, name = path.rpartition("__")
        if value is None and owner and isinstance(inner, RatingEstimator):
            continue  # A blend hands things on by itself, but a Pipeline or a search does not.
        if name in _COLUMN_PARAMETERS:
            position = _COLUMN_PARAMETERS.index(name)
            if value is None:
                is_moved = name != "time_col" and (not owner or has_times)
            else:  # Another value may mean a column that an earlier step makes.
                is_moved = not owner or layout.refers_to(value, outer_columns[position])
            changes |= {path: position} if is_moved else {}
        elif value is None and settings.get(name) is not None:
            changes[path] = settings[name]
    return inner.set_params(**changes) if changes else inner


def given_features(estimator: Any, name: str) -> tuple[str | None, Any]:
    """The path and value of the first `item_features` or `user_features`, at any depth."""
    params = estimator.get_params()
    # In a Pipeline, names may mean columns that an earlier step makes.
    has_steps = any(path.rpartition("__")[2] == "steps" for path in params)
    for path, value in params.items():
        is_given = path.rpartition("__")[2] == name and value is not None
        if is_given and not (has_steps and names_columns(value)):
            return path, value
    return None, None
