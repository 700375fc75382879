"""The estimators that can take in a change without learning everything again."""

from skcf._base.estimator import WeightedEstimator
from skcf._base.model import AnyModel
from skcf._data.training import Update
from skcf._utils.parallel import Workers


class IncrementalEstimator(WeightedEstimator[AnyModel]):
    """It folds changes into its model, until so many have added up that a full fit is due."""

    def _fold_in(self, model: AnyModel, update: Update, workers: Workers) -> AnyModel:
        """The model for `update.merged`, changed only where the update touches it."""
        raise NotImplementedError

    def _update(self, model: AnyModel, update: Update, workers: Workers) -> AnyModel:
        if update.is_stale:
            return super()._update(model, update, workers)
        return self._fold_in(model, update, workers)
