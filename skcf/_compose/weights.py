"""Get `sample_weight` to every regressor inside another library's estimator that can take it."""

import inspect
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.pipeline import Pipeline

from skcf._base.settings import is_estimator, settings_in
from skcf._compose.rebuilding import rebuilt

_ENSEMBLES = StackingRegressor, VotingRegressor


def taught(estimator: Any, method: str, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
    """The estimator after its `fit` or `partial_fit`, with the weights wherever they are taken."""
    keyword = None if weights is None else _weight_keyword(estimator, method)
    if keyword is None:
        getattr(estimator, method)(X, y)
        return estimator
    ensembles = [part for _, part in settings_in(estimator) if isinstance(part, _ENSEMBLES)]
    for ensemble in ensembles:
        _add_relays(ensemble)
    # With routing on, only those that have asked for weights would get them.
    with config_context(enable_metadata_routing=False):
        getattr(estimator, method)(X, y, **{keyword: weights})
    return _without_relays(estimator) if ensembles else estimator


class _Relay(RegressorMixin, BaseEstimator):
    """Stands in for a member during an ensemble's `fit`, which gives `sample_weight` to all."""

    def __init__(self, member: Any) -> None:
        self.member = member

    def set_params(self, **params: Any) -> Self:
        """Set the member's parameters, under the names that a search knows."""
        self.member.set_params(**params)
        return self

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.member_ = taught(self.member, "fit", X, y, sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.member_.predict(X)


def _add_relays(ensemble: Any) -> None:
    """Put a relay before each member that would refuse the keyword `sample_weight`."""

    def relayed(member: Any) -> Any:
        needs_relay = is_estimator(member) and _weight_keyword(member, "fit") != "sample_weight"
        return _Relay(member) if needs_relay else member

    if getattr(ensemble, "cv", None) != "prefit":
        ensemble.estimators = [(name, relayed(member)) for name, member in ensemble.estimators]
    if isinstance(ensemble, StackingRegressor):
        ensemble.final_estimator = relayed(ensemble.final_estimator)


def _without_relays(estimator: Any) -> Any:
    return rebuilt(
        estimator, _Relay, lambda relay: _without_relays(getattr(relay, "member_", relay.member))
    )


def _weight_keyword(estimator: Any, method: str) -> str | None:
    """The keyword under which this method takes weights, if it does."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        keyword = _weight_keyword(last, method)
        return keyword and f"{step}__{keyword}"
    parameters = inspect.signature(getattr(estimator, method)).parameters
    if "sample_weight" in parameters or isinstance(estimator, _ENSEMBLES):
        return "sample_weight"
    # Searches and target transformers hand their keywords on.
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return _weight_keyword(inner, method) if takes_any and hasattr(inner, method) else None
