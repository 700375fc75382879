"""Get `sample_weight` to every regressor inside another library's estimator that can take it."""

import inspect
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, is_regressor
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline

from skcf._base.settings import is_estimator, settings_in


def call_with_weights(
    estimator: Any, method: str, X: Any, y: np.ndarray, weights: np.ndarray | None
) -> None:
    """Call `fit` or `partial_fit` with the weights, whether or not anything has asked for them."""
    learn = getattr(estimator, method)
    if weights is None:
        learn(X, y)
    elif keyword := _weight_keyword(estimator, method):
        with config_context(enable_metadata_routing=False):
            learn(X, y, **{keyword: weights})
    elif _takes_any_keyword(estimator, method) and _has_weighted_regressor(estimator, method):
        # Only metadata routing can reach some members of an ensemble and pass over the others.
        with config_context(enable_metadata_routing=True):
            _request_weights(estimator, method)
            learn(X, y, sample_weight=weights)
    else:
        learn(X, y)


def _weight_keyword(estimator: Any, method: str) -> str | None:
    """The keyword that takes weights to all the regressors in this estimator, if there is one."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        keyword = _weight_keyword(last, method)
        return keyword and f"{step}__{keyword}"
    if _takes_weights(estimator, method):
        return "sample_weight"
    params = estimator.get_params(deep=False) if is_estimator(estimator) else {}
    if "estimators" in params:  # An ensemble knows this one keyword, and gives it to all.
        inner = [member for _, member in params["estimators"] if member != "drop"]
        inner += filter(is_estimator, [params.get("final_estimator")])
        is_taken = all(_weight_keyword(member, method) == "sample_weight" for member in inner)
        return "sample_weight" if is_taken else None
    # Searches and target transformers hand their keywords on.
    wrapped = params.get("estimator", params.get("regressor"))
    if wrapped is None or not _takes_any_keyword(estimator, method):
        return None
    return _weight_keyword(wrapped, method)


def _has_weighted_regressor(estimator: Any, method: str) -> bool:
    return any(is_regressor(part) and _takes_weights(part, method) for part in _parts(estimator))


def _request_weights(estimator: Any, method: str) -> None:
    """Have weights routed to the regressors and scorers inside, and past the transformers."""
    for part in _parts(estimator):
        for name in method, "score":
            if _takes_weights(part, name) and hasattr(part, f"set_{name}_request"):
                getattr(part, f"set_{name}_request")(sample_weight=is_regressor(part))
        if isinstance(scoring := part.get_params(deep=False).get("scoring"), str):
            part.set_params(scoring=get_scorer(scoring).set_score_request(sample_weight=True))


def _parts(estimator: Any) -> list[BaseEstimator]:
    """The estimator and all those inside it."""
    return [value for _, value in settings_in(estimator) if isinstance(value, BaseEstimator)]


def _takes_weights(estimator: Any, method: str) -> bool:
    return any(parameter.name == "sample_weight" for parameter in _parameters(estimator, method))


def _takes_any_keyword(estimator: Any, method: str) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in _parameters(estimator, method))


def _parameters(estimator: Any, method: str) -> list[inspect.Parameter]:
    """Those of a method; none if the estimator lacks it."""
    if not hasattr(estimator, method):
        return []
    return list(inspect.signature(getattr(estimator, method)).parameters.values())
