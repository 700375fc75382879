"""Parameters that the base estimator reads from any estimator that has them."""

from collections.abc import Iterator
from typing import Any

from sklearn.model_selection import TimeSeriesSplit

from skcf._utils.checks import check_rating_range

FEATURE_SETTINGS = "user_features", "item_features"


def feature_settings(estimator: Any) -> tuple[Any, Any]:
    """Its `user_features` and `item_features`, or None for those that it does not take."""
    return getattr(estimator, "user_features", None), getattr(estimator, "item_features", None)


def rating_range_of(estimator: Any) -> tuple[float, float] | None:
    """Its checked `rating_range`, or None if it has none."""
    return check_rating_range(getattr(estimator, "rating_range", None))


def splits_in_order(estimator: Any) -> bool:
    """Whether it holds a `TimeSeriesSplit`, for which the rows must keep their given order."""
    return any(isinstance(value, TimeSeriesSplit) for _, value in settings_in(estimator))


def is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def settings_in(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Walk an estimator, to find settings wherever a Pipeline, a blend or a search may hold them.

    Yields (name, value) for the estimator itself, for each parameter at any depth, and for each
    value in a search's grid. A grid's key such as `bayes__alpha` gives the name `alpha`.
    """
    if type(value) in (list, tuple):
        for entry in value:
            yield from settings_in(entry, name)
    elif type(value) is dict:
        for path, entry in value.items():
            yield from settings_in(entry, str(path).rpartition("__")[2])
    else:
        yield name, value
        if is_estimator(value):
            yield from settings_in(value.get_params(deep=False))
