"""A fitted estimator inside a blend or a recommender, held as a value that never changes.

There are two kinds, with the same methods. `fit` and `updated` give a new member, `answer` and
`for_visitor` predict, and `as_estimator` builds an estimator that the user is free to change.
"""

from dataclasses import replace
from typing import Any

from sklearn.base import clone

from skcf._compose.adapter import SklearnAdapter
from skcf._compose.native import NativeMember, is_native
from skcf._data.training import TrainingSet
from skcf._utils.parallel import Workers

Member = NativeMember | SklearnAdapter


def fit_member(estimator: Any, data: TrainingSet, workers: Workers) -> Member:
    """Fit an estimator that `inner_copy` has made."""
    kind = NativeMember if is_native(estimator) else SklearnAdapter
    return kind.fit(estimator, data, workers)


def fit_best_member(estimator: Any, data: TrainingSet, workers: Workers) -> Member:
    """Fit an estimator that `inner_copy` has made. Of a search, keep only the best candidate."""
    if "refit" not in estimator.get_params(deep=False):
        return fit_member(estimator, data, workers)
    if not is_native(getattr(estimator, "estimator", None)):
        member = SklearnAdapter.fit(estimator, data, workers)
        best = getattr(member.estimator, "best_estimator_", member.estimator)
        return replace(member, estimator=best)
    # The search's own refit would make a second matrix. Any other value says how to choose.
    search = clone(estimator).set_params(refit=False) if estimator.refit is True else estimator
    best_params = SklearnAdapter.fit(search, data, workers).estimator.best_params_
    best = clone(estimator.estimator).set_params(**clone(best_params, safe=False))
    return NativeMember.fit(best, data, workers)
