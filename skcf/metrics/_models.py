"""What is being judged: tables of lists, and models, also inside Pipelines and searches."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skcf._data.choice import Filters
from skcf._data.steering import Steering
from skcf._input.ids import Ids
from skcf._input.table import Table
from skcf.metrics._lists import top_items
from skcf.metrics._log import Log, Training
from skcf.metrics._truth import Truth


class ListModel(Protocol):
    """All that is asked of a fitted model. A `Recommender` gives one from `_list_model(X)`."""

    @property
    def uses_times(self) -> bool:
        """Whether its lists depend on their moment: the time that each is for."""

    @property
    def mean_rating(self) -> float | None:
        """That of its training ratings, or None if it had none or they were all equal."""

    def training(self) -> Training:
        """The events that it has learnt from, and the items that it knows."""

    def read(self, X: Any) -> Log:
        """The events in a later table."""

    def is_stranger(self, users: np.ndarray) -> np.ndarray:
        """Whether it has neither events nor features of each of these sorted raw ids."""

    def lists(
        self,
        users: np.ndarray,
        n: int,
        filters: Filters,
        steering: Steering,
        moments: np.ndarray | None,
    ) -> dict[str, np.ndarray]:
        """The columns `user` and `item` of the top `n` for these sorted raw ids, best first.

        `filters` rule items out, and `steering` reranks the rest: by boosts, groups and novelty.
        """


class ModelUnderTest(NamedTuple):
    """A model, with the test rows as they reach it."""

    model: ListModel
    steps: list[Pipeline]  # the transformers that come before it
    test: Log

    @classmethod
    def of(cls, estimator: Any, X: Any) -> "ModelUnderTest":
        """From a `Recommender`, or any nest of Pipelines and searches that ends in one."""
        steps = []
        while not hasattr(estimator, "_list_model"):
            if isinstance(estimator, FrozenEstimator):
                estimator = estimator.estimator
            elif isinstance(estimator, Pipeline):
                if len(estimator) > 1:
                    steps.append(estimator[:-1])
                estimator = estimator[-1]
            elif hasattr(estimator, "best_estimator_"):
                estimator = estimator.best_estimator_
            elif hasattr(estimator, "refit"):
                raise ValueError("The search has no best estimator. Fit it, with refit=True.")
            else:
                raise TypeError(
                    f"Only lists can be judged, which {type(estimator).__name__} does not make. "
                    "Wrap a rating model as Recommender(estimator). For another library's model, "
                    "give evaluate_lists a table of its lists."
                )
        X = transformed(X, steps)
        model = estimator._list_model(X)
        return cls(model, steps, model.read(X))

    def top(self, truth: Truth, k: int, steering: Steering) -> np.ndarray:
        """A row for each of `truth.users`: their best `k` items, as positions in `truth.items`.

        Short rows are padded with `truth.empty_place`. `steering` has the rules for reranking.
        """
        columns = self.model.lists(truth.users, k, truth.filters, steering, truth.moments)
        users, items = Ids.read(columns["user"], "user"), Ids.read(columns["item"], "item")
        return top_items(users, items, ranks=None, truth=truth, k=k)


def transformed(X: Any, steps: list[Pipeline]) -> Any:
    for pipeline in steps:
        X = pipeline.transform(X)
    return X


def require_same_ids(models: list[ModelUnderTest], X: Any, has_tables: bool) -> None:
    """Raise if a Pipeline renames ids, so that its lists would not match those beside it.

    `has_tables` says that ready-made tables of lists are judged too. They use the ids of X itself.
    """
    if not any(model.steps for model in models):
        return
    first, *others = (model.test for model in models)
    are_same = all(
        np.array_equal(first.users.raw, other.users.raw)
        and np.array_equal(first.items.raw, other.items.raw)
        for other in others
    )
    if are_same and has_tables:
        table = Table(X)
        are_same = _is_a_column(first.users, table) and _is_a_column(first.items, table)
    if not are_same:
        raise ValueError(
            "A Pipeline's steps change the ids or drop rows, so its lists cannot be matched "
            "with the others. Pass pipeline[-1] and pipeline[:-1].transform(X), and give the "
            "others those ids too."
        )


def _is_a_column(ids: Ids, table: Table) -> bool:
    """Whether some column of the table holds exactly these ids."""
    given = pd.Index(ids.raw, dtype=object)
    return any(given.equals(pd.Index(table.column(at), dtype=object)) for at in range(table.width))
