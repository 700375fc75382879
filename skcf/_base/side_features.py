"""The estimators that take `item_features` and `user_features`."""

import sys
from typing import Any, Self

from skcf._base.estimator import RatingEstimator
from skcf._base.model import AnyModel, Fitted
from skcf._base.settings import FEATURE_SETTINGS
from skcf._features.reading import names_columns, read_table
from skcf._features.table import Features
from skcf._input.names import ITEM, ROLES, USER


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
            user_features = self._with_table(state, side=USER, table=users)
            item_features = self._with_table(state, side=ITEM, table=items)
            self._fitted = state.holding((user_features, item_features))
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters; with `deep`, also those of the estimators inside this one."""
        params = super().get_params(deep)
        for name in FEATURE_SETTINGS:
            setting = params.get(name)
            if hasattr(setting, "shape") and _is_for_display() and not names_columns(setting):
                params[name] = _TableSummary(setting)
        return params

    def _with_table(self, state: Fitted[AnyModel], side: int, table: Any) -> Features | None:
        """The features of the users or the items, with the rows of any further table."""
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
        new = read_table(table, role, state.layout.id_names[side], rated=held.ids, like=held)
        return held.updated(new, role)


class _TableSummary:
    """Stands for a table in an estimator's repr, as in `<DataFrame (1682, 2)>`."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __repr__(self) -> str:
        return f"<{type(self.table).__name__} {self.table.shape}>"


def _is_for_display() -> bool:
    """Whether the running `get_params` was called by scikit-learn's text or HTML repr.

    Those have no hook: inside a Pipeline they bypass an estimator's `__repr__`, and print its
    `get_params`. Only the direct caller counts, as the HTML repr also reads properties that clone
    estimators. If scikit-learn renames these callers, tables are merely printed in full.
    """
    caller = sys._getframe(1)
    while caller.f_back and caller.f_code.co_name.endswith("get_params"):  # of subclasses or owners
        caller = caller.f_back
    is_text = caller.f_globals.get("__name__") == "sklearn.utils._pprint"
    return is_text or caller.f_code.co_name == "_get_params_html"
