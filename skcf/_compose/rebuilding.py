"""Replace the estimators of one kind wherever they are inside another, fitted or not."""

import copy
from collections.abc import Callable
from typing import Any

from sklearn.frozen import FrozenEstimator

from skcf._base.settings import is_estimator


def rebuilt(value: Any, kind: type | tuple[type, ...], change: Callable[[Any], Any]) -> Any:
    """A shallow copy with `change(part)` in place of each outermost part of this kind.

    Attributes are searched, and not parameters, as a search or an ensemble keeps what it has
    fitted in attributes of its own. Frozen estimators stay as they are.
    """
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(rebuilt(entry, kind, change) for entry in value)
    if isinstance(value, dict):
        twin = copy.copy(value)
        twin.update({key: rebuilt(entry, kind, change) for key, entry in value.items()})
        return twin
    if is_estimator(value) and not isinstance(value, FrozenEstimator):
        twin = copy.copy(value)
        vars(twin).update(rebuilt(vars(value), kind, change))
        return twin
    return value
