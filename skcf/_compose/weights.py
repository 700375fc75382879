"""Get `sample_weight` to every regressor inside another library's estimator that can take it.

A Pipeline or a search needs only the right keyword. An ensemble gives `sample_weight` to all of its
members, and some would refuse it, so during a weighted fit each is wrapped in a `_Relay`.
"""

import copy
import inspect
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.pipeline import Pipeline

from skcf._base.settings import is_estimator, settings_in
from skcf._compose.nesting import replace_inside

_ENSEMBLES = StackingRegressor, VotingRegressor


def fit_with_weights(
    estimator: Any, method: str, X: Any, y: np.ndarray, weights: np.ndarray | None
) -> Any:
    """The estimator after its `fit` or `partial_fit`, with the weights wherever they are taken."""
    has_ensembles = any(isinstance(part, _ENSEMBLES) for _, part in settings_in(estimator))
    if weights is None or not has_ensembles:
        return _call(estimator, method, X, y, weights)
    relayed = replace_inside(estimator, _ENSEMBLES, _Relay)
    return _without_relays(_call(relayed, method, X, y, weights))


def _call(estimator: Any, method: str, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
    """Call the method, with any weights if it has a keyword for them. Return the estimator."""
    if weights is None or (keyword := _weight_keyword(estimator, method)) is None:
        getattr(estimator, method)(X, y)
        return estimator
    # With routing on, only those that have asked for weights would get them.
    with config_context(enable_metadata_routing=False):
        getattr(estimator, method)(X, y, **{keyword: weights})
    return estimator


class _Relay(RegressorMixin, BaseEstimator):
    """Stands in for an ensemble, or for a member of one, and always accepts `sample_weight`.

    An ensemble's members get their relays only at `fit`, as a search may replace them until then.
    """

    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Our own for `clone`, and else the inner estimator's, which `set_params` takes."""
        return self.inner.get_params() if deep else {"inner": self.inner}

    def set_params(self, **params: Any) -> Self:
        """Set the inner estimator's parameters, under the names that a search knows."""
        self.inner.set_params(**params)
        return self

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        if isinstance(self.inner, _ENSEMBLES):
            self.inner_ = _call(_with_relayed_members(self.inner), "fit", X, y, sample_weight)
        else:
            self.inner_ = fit_with_weights(self.inner, "fit", X, y, sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.inner_.predict(X)

    def transform(self, X: Any) -> np.ndarray:
        """For an ensemble that is an earlier step of a Pipeline."""
        return self.inner_.transform(X)


def _with_relayed_members(ensemble: Any) -> Any:
    """A copy with a relay before each estimator that it will fit."""

    def relayed(member: Any) -> Any:
        return _Relay(member) if is_estimator(member) else member  # or "drop", or None

    twin = copy.copy(ensemble)
    if getattr(ensemble, "cv", None) != "prefit":
        twin.estimators = [(name, relayed(member)) for name, member in ensemble.estimators]
    if isinstance(ensemble, StackingRegressor):
        twin.final_estimator = relayed(ensemble.final_estimator)
    return twin


def _without_relays(estimator: Any) -> Any:
    """A copy with each relay replaced by its estimator: the fitted one, if it has been fitted."""

    def unwrapped(relay: _Relay) -> Any:
        return _without_relays(getattr(relay, "inner_", relay.inner))

    return replace_inside(estimator, _Relay, unwrapped)


def _weight_keyword(estimator: Any, method: str) -> str | None:
    """The keyword under which this method takes weights, if it does."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        keyword = _weight_keyword(last, method)
        return keyword and f"{step}__{keyword}"
    parameters = inspect.signature(getattr(estimator, method)).parameters
    if "sample_weight" in parameters or isinstance(estimator, _ENSEMBLES):
        return "sample_weight"
    if isinstance(estimator, TransformedTargetRegressor) and estimator.regressor is None:
        return "sample_weight"  # for its default, a LinearRegression
    # Searches and target transformers hand their keywords on.
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return _weight_keyword(inner, method) if takes_any and hasattr(inner, method) else None
