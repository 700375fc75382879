"""A fitted estimator inside a blend or a recommender, held as a value that never changes.

A *native* member is one of skcf's own estimators, and shares the rating matrix of the *owner* that
holds it. Any other goes in an adapter with the same methods: `fit` and `updated` give a new member,
`answer` and `for_visitor` predict, and `as_estimator` builds an estimator that the user may change.
"""

from dataclasses import replace
from typing import Any

from sklearn.base import clone

from skcf._base.settings import FEATURE_SETTINGS
from skcf._compose.adapter import SklearnAdapter
from skcf._compose.lending import without_lent_features
from skcf._compose.native import NativeMember, is_native
from skcf._data.training import TrainingSet
from skcf._utils.parallel import Workers

Member = NativeMember | SklearnAdapter


def fit_member(estimator: Any, data: TrainingSet, workers: Workers) -> Member:
    """Fit an estimator whose columns `inner_copy` has set to those that members are given."""
    kind = NativeMember if is_native(estimator) else SklearnAdapter
    return kind.fit(estimator, data, workers)


def fit_best_member(estimator: Any, data: TrainingSet, workers: Workers) -> Member:
    """Fit a member as `fit_member` does, but of a search keep only the best candidate."""
    is_search = {"estimator", "refit"} <= estimator.get_params(deep=False).keys()
    if not is_search:
        return fit_member(estimator, data, workers)
    if not is_native(estimator.estimator):
        member = SklearnAdapter.fit(estimator, data, workers)
        return replace(member, estimator=member.estimator.best_estimator_)
    # The winner is fitted here, on the owner's matrix. The search's refit would make another.
    without_refit = clone(estimator).set_params(refit=False)
    search = SklearnAdapter.fit(without_refit, data, workers).estimator
    params = without_lent_features(_best_params(search, estimator.refit))
    best = clone(estimator.estimator).set_params(**clone(params, safe=False))
    # A candidate that set its features to None was scored without the owner's.
    users, items = (
        None if name in params and params[name] is None else features
        for name, features in zip(FEATURE_SETTINGS, data.features, strict=True)
    )
    return NativeMember.fit(best, data._replace(features=(users, items)), workers)


def _best_params(search: Any, refit: Any) -> dict[str, Any]:
    """The parameters that a search would choose under `refit`: True, a metric or a function."""
    results = search.cv_results_
    if callable(refit):
        return results["params"][refit(results)]
    if f"rank_test_{refit}" in results:
        return results["params"][results[f"rank_test_{refit}"].argmin()]
    return search.best_params_
