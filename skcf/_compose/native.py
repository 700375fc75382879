"""A member that is one of skcf's own estimators, and works on its owner's matrix and codes.

The *owner* is the blend or recommender that holds it. *Codes* are the matrix's rows and columns.
"""

from dataclasses import replace
from typing import Any

from sklearn.base import clone

from skcf._base.estimator import RatingEstimator, WeightedEstimator
from skcf._base.forgetting import cleaned, features_without
from skcf._base.model import Fitted
from skcf._base.settings import feature_settings, rating_range_of
from skcf._base.side_features import SideFeatureEstimator
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.ratings import Ratings
from skcf._data.training import TrainingSet, Update
from skcf._data.visitor import Answerer, Visitor
from skcf._features.sides import read_table_setting
from skcf._features.table import either
from skcf._input.layout import Layout
from skcf._input.names import ITEM, USER
from skcf._utils.checks import require
from skcf._utils.parallel import ONE_THREAD, Workers
from skcf._utils.records import Record


def is_native(estimator: Any) -> bool:
    """Whether it is one of skcf's own, which can be fitted and asked on codes, with no table."""
    kind: type = type(estimator)
    # A recommender learns from rows, and codes would bypass a subclass's own `fit` or `predict`.
    if not issubclass(kind, RatingEstimator) or hasattr(kind, "recommend"):
        return False
    foreign_classes = [cls for cls in kind.__mro__ if not cls.__module__.startswith("skcf.")]
    methods = {"fit", "partial_fit", "predict", "predict_components"}
    return not any(vars(cls).keys() & methods for cls in foreign_classes)


class NativeMember(Record):
    """Its model holds only the features that it was given. The owner's come with each call."""

    estimator: Any  # unfitted: it only holds the parameters
    model: Any

    @classmethod
    def fit(cls, estimator: Any, data: TrainingSet, workers: Workers) -> "NativeMember":
        ratings = _view_for(estimator, data.ratings)
        layout = _layout_for(estimator, data.layout)
        user_setting, item_setting = feature_settings(estimator)
        own_features = (
            read_table_setting(user_setting, USER, layout, ratings.users),
            read_table_setting(item_setting, ITEM, layout, ratings.items),
        )
        features = either(own_features, data.features)
        data = data._replace(ratings=ratings, layout=layout, rows=None, features=features)
        model = estimator._learn(data, estimator._workers(workers))
        return cls(estimator, model.holding(own_features))

    def updated(self, update: Update, workers: Workers) -> "NativeMember":
        estimator, own_features = self.estimator, self.model.features
        if update.removal is not None:  # Forgotten ids also leave its tables of features.
            estimator = cleaned(estimator, update.layout, update.removal.erased)
            own_features = features_without(own_features, update.removal.erased)
        update = update._replace(
            before=self.model.ratings,
            merged=_view_for(estimator, update.merged),
            layout=_layout_for(estimator, update.layout),
            rows=None,
            features=either(own_features, update.features),
        )
        model = estimator._update(self.model, update, estimator._workers(workers))
        return NativeMember(estimator, model.holding(own_features))

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        workers = self.estimator._workers(workers)
        return self.model.answer(self._with_own_features(queries), workers, detail)

    def for_visitor(self, visitor: Visitor) -> Answerer:
        """A function that answers for a user outside the model, from that user's ratings."""
        visitor = visitor.in_codes_of(self.model.ratings)
        if len(visitor.items) == 0:  # They are just an unknown user.
            return lambda queries, detail: self.answer(queries, ONE_THREAD, detail)
        solved = self.estimator._solve_visitor(self.model, visitor)
        return lambda queries, detail: solved(self._with_own_features(queries), detail)

    def as_estimator(self, owner: Fitted[Any], workers: Workers) -> Any:
        """A new fitted estimator, with the owner's features and `workers` where it has none."""
        workers = self.estimator._workers(workers)
        estimator = clone(self.estimator).set_params(n_jobs=workers.n_jobs, verbose=workers.verbose)
        model = self.model
        if isinstance(estimator, SideFeatureEstimator):
            model = model.holding(either(model.features, owner.model.features))
        estimator._fitted = replace(owner, layout=_layout_for(estimator, owner.layout), model=model)
        return estimator

    def check(self, ratings: Ratings) -> None:
        """Require the owner's ids and pairs, as kernels will index with the owner's codes."""
        own = self.model.ratings
        require(own.shape == ratings.shape and len(own) == len(ratings), "members on these ratings")

    def sharing(self, ratings: Ratings) -> "NativeMember":
        """This member on the owner's arrays. One from a cache or a cluster has its own copy."""
        if self.model.ratings.values is ratings.values:
            return self
        return replace(self, model=replace(self.model, ratings=_view_for(self.estimator, ratings)))

    def _with_own_features(self, queries: Queries) -> Queries:
        return queries._replace(features=either(self.model.features, queries.features))


def _view_for(estimator: Any, ratings: Ratings) -> Ratings:
    """The owner's arrays, on the estimator's range and without weights that it ignores."""
    shared = ratings if isinstance(estimator, WeightedEstimator) else ratings.without_weights
    return shared.within(rating_range_of(estimator))


def _layout_for(estimator: Any, owner: Layout) -> Layout:
    """The owner's user and item columns, and its time column if the estimator takes one."""
    return owner.of_frame(with_time=getattr(estimator, "time_col", None) is not None)
