"""The estimators that take `item_features` and `user_features`."""

from typing import Any, Self

from skcf._base.estimator import RatingEstimator
from skcf._base.model import AnyModel, Fitted
from skcf._features.reading import read_table
from skcf._features.table import ROLES, Features


class SideFeatureEstimator(RatingEstimator[AnyModel]):
    """An estimator whose model heeds the features in each `TrainingSet`, `Update` and `Queries`."""

    item_features: Any
    user_features: Any

    def add_features(self, items: Any = None, users: Any = None) -> Self:
        """Describe more items or users, such as this week's new films, with no refit.

        Parameters
        ----------
        items, users : table, optional
            A row for each id, with the features that `fit` had. The ids are in the index, or in a
            column with a usual name. A row replaces any earlier one for its id. For an id that
            already has ratings, that matters only from the next full fit that `partial_fit` makes.

        Returns
        -------
        self
        """
        with self._writing():
            state = self._state
            features = self._with_table(state, 0, users), self._with_table(state, 1, items)
            self._fitted = state.holding(features)
        return self

    def _with_table(self, state: Fitted[AnyModel], side: int, table: Any) -> Features | None:
        """The features of the users (0) or the items (1), with the rows of any further table."""
        held, role = state.model.features[side], ROLES[side]
        if table is None:
            return held
        if held is None:
            raise ValueError(
                f"This {type(self).__name__} was fitted without {role}_features, so it "
                f"cannot know what they mean. Set {role}_features on it, and fit again."
            )
        if hasattr(table, "shape") and table.shape[0] == 0:
            return held
        new = read_table(table, role, state.layout.id_names[side], held.ids, held)
        return held.updated(new, role)
