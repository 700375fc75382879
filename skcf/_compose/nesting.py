"""Find and change the settings and estimators inside an estimator, at any depth.

An inner estimator is given the table of `Layout.frame`: the user, the item and any time, in that
order. Its column settings, which name columns of its owner's X, must become those positions.
"""

import copy
from collections.abc import Callable
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skcf._base.estimator import RatingEstimator
from skcf._base.settings import is_estimator
from skcf._features.reading import names_columns
from skcf._input.columns import Column
from skcf._input.layout import Layout
from skcf.model_selection import RatingSplitter

_COLUMN_PARAMETERS = "user_col", "item_col", "time_col"  # in the order of `Layout.frame`


def check_regressor(name: str, estimator: Any) -> None:
    """Refuse what cannot be a member. `name` is what the error calls it."""
    # Some estimators hide `predict` until they are fitted, so ask their class too.
    has_methods = all(
        hasattr(estimator, method) or hasattr(type(estimator), method)
        for method in ("fit", "predict", "get_params")
    )
    if isinstance(estimator, type) or not has_methods:
        raise ValueError(f"{name} must be a scikit-learn regressor, got {estimator!r}.")
    if getattr(estimator, "refit", True) is False:
        raise ValueError(f"{name} is a search with refit=False, so it cannot predict.")


def _own_name(path: str) -> str:
    """The last part of a nested parameter's path, such as "alpha" of "ridge__alpha"."""
    return path.rpartition("__")[2]


def _splitters_of(estimator: Any) -> dict[str, Any]:
    """skcf's splitters inside it, by their paths."""
    params = estimator.get_params().items()
    return {path: value for path, value in params if isinstance(value, RatingSplitter)}


def given_column(estimator: Any, name: str) -> Column | None:
    """The first setting of `user_col`, `item_col` or `time_col`, at any depth or on a splitter."""
    params = estimator.get_params()
    given = [value for path, value in params.items() if _own_name(path) == name]
    given += [getattr(splitter, name, None) for splitter in _splitters_of(estimator).values()]
    if name != "time_col":  # A frozen model hides its parameters, and no longer needs times.
        frozen = [e for e in (estimator, *params.values()) if isinstance(e, FrozenEstimator)]
        given += [given_column(wrapper.estimator, name) for wrapper in frozen]
    return next((column for column in given if column is not None), None)


def given_features(estimator: Any, name: str) -> tuple[str | None, Any]:
    """The path and value of the first `item_features` or `user_features`, at any depth."""
    params = estimator.get_params()
    # In a Pipeline, names may mean columns that an earlier step makes.
    has_steps = any(_own_name(path) == "steps" for path in params)
    for path, value in params.items():
        is_given = _own_name(path) == name and value is not None
        if is_given and not (has_steps and names_columns(value)):
            return path, value
    return None, None


def needs_times(estimator: Any) -> bool:
    """Whether anything inside it has a `time_col`, or splits by time."""
    splits_by_time = any(hasattr(cv, "time_col") for cv in _splitters_of(estimator).values())
    return splits_by_time or given_column(estimator, "time_col") is not None


def inner_splitter(splitter: Any) -> Any:
    """A copy of one of skcf's splitters that reads the table of `Layout.frame`; others as given."""
    if isinstance(splitter, RatingSplitter):
        splitter = copy.copy(splitter)
        for position, name in enumerate(_COLUMN_PARAMETERS):
            if hasattr(splitter, name):
                setattr(splitter, name, position)
    return splitter


def inner_copy(estimator: Any, layout: Layout, **settings: Any) -> Any:
    """An unfitted copy that reads the table of `layout.frame`, with `settings` where unset."""
    inner = clone(estimator)
    has_times = needs_times(estimator)
    outer_columns = layout.user, layout.item, layout.time
    changes = {path: inner_splitter(cv) for path, cv in _splitters_of(inner).items()}
    for path, value in inner.get_params().items():
        name = _own_name(path)
        is_nested = name != path
        if value is None and is_nested and isinstance(inner, RatingEstimator):
            continue  # A blend hands things on by itself, but a Pipeline or a search does not.
        if name in _COLUMN_PARAMETERS:
            position = _COLUMN_PARAMETERS.index(name)
            if value is None:  # Nested estimators find the ids, unless there is a third column.
                takes_position = name != "time_col" and (not is_nested or has_times)
            else:  # Another value than the owner's may mean a column that an earlier step makes.
                takes_position = not is_nested or layout.refers_to(value, outer_columns[position])
            if takes_position:
                changes[path] = position
        elif value is None and settings.get(name) is not None:
            changes[path] = settings[name]
    return inner.set_params(**changes) if changes else inner


def replace_inside(value: Any, kind: type | tuple[type, ...], change: Callable[[Any], Any]) -> Any:
    """A shallow copy with `change(part)` in place of each outermost part of this kind.

    Attributes are searched, and not parameters, as a search or an ensemble keeps what it has
    fitted in attributes of its own. Frozen estimators stay as they are.
    """
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(replace_inside(entry, kind, change) for entry in value)
    if isinstance(value, dict):
        twin = copy.copy(value)  # It may be a subclass, such as a Bunch.
        twin.update({key: replace_inside(entry, kind, change) for key, entry in value.items()})
        return twin
    if is_estimator(value) and not isinstance(value, FrozenEstimator):
        twin = copy.copy(value)
        vars(twin).update(replace_inside(vars(value), kind, change))
        return twin
    return value
