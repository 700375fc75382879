"""What a blend's combiner reads about each pair: the members' answers, and their context.

All of it is in stars, the scale on which the ratings run from 1 to 5.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skcf._blend.profiles import DEVIATION, MEAN, RatingProfiles
from skcf._data.queries import Answers

GAUSSIAN_PROCESS = "gaussian_process"  # the name of the column that holds its correction
_LEAST_SPREAD = 1e-6  # Errors are divided by spreads.


class Inputs(NamedTuple):
    """Each array has a row for each pair."""

    names: tuple[str, ...]  # of the columns
    columns: np.ndarray  # the predictions that are weighed
    evidence: np.ndarray  # the neighbours' total weights
    spreads: np.ndarray  # the expected deviation of the rating
    user_profiles: np.ndarray
    item_profiles: np.ndarray
    is_new_user: np.ndarray
    is_new_item: np.ndarray
    sessions: np.ndarray | None = None  # the features of `session_features`, if there are times

    @classmethod
    def gather(
        cls,
        answers: dict[str, Answers],
        correction: np.ndarray | None,
        profiles: RatingProfiles,
        users: np.ndarray,
        items: np.ndarray,
    ) -> "Inputs":
        """From each member's answers for these pairs, and any Gaussian process's `correction`."""
        predictions: dict[str, np.ndarray] = {}
        for name, answer in answers.items():
            if answer.components:
                predictions |= {f"{name}__{part}": x for part, x in answer.components.items()}
            else:
                predictions[name] = answer.mean
        names = tuple(predictions)
        columns = profiles.stars.to_units(np.column_stack(list(predictions.values())))
        star_size = profiles.stars.unit or 1  # in rating units; the unit is 0 if all are equal
        if correction is not None:
            names = (GAUSSIAN_PROCESS, *names)
            columns = np.column_stack([correction / star_size, columns])

        evidence = [answer.evidence for answer in answers.values() if answer.evidence is not None]
        spreads = [answer.spread for answer in answers.values() if answer.spread is not None]
        spread = sum(spreads) / len(spreads) / star_size if spreads else profiles.deviations[users]
        return cls(
            names=names,
            columns=columns,
            evidence=np.hstack(evidence) if evidence else np.empty((len(users), 0)),
            spreads=np.maximum(spread, _LEAST_SPREAD),
            user_profiles=profiles.users[users],
            item_profiles=profiles.items[items],
            is_new_user=users < 0,
            is_new_item=items < 0,
        )

    def tree_features(self, blend: np.ndarray) -> np.ndarray:
        """The table from which trees correct the least-squares `blend`.

        Saved trees name its columns by position, so their order is part of the format.
        """
        over_user_mean = blend - self.user_profiles[:, MEAN]
        over_item_mean = blend - self.item_profiles[:, MEAN]
        return np.column_stack(
            [
                blend,
                self.spreads,
                self.columns - blend[:, None],
                self.evidence,
                self.user_profiles,
                self.item_profiles,
                over_user_mean,
                over_item_mean,
                over_user_mean / self.user_profiles[:, DEVIATION],
                over_item_mean / self.item_profiles[:, DEVIATION],
            ]
        )


class HeldOut(NamedTuple):
    """Ratings that the members did not see, for the combiner to learn from."""

    inputs: Inputs
    stars: np.ndarray
    weights: np.ndarray


def concatenated(folds: Sequence[Any]) -> Any:
    """The rows of several folds' `HeldOut`, `Inputs` or arrays, as one of the same kind."""
    first = folds[0]
    if isinstance(first, HeldOut | Inputs):
        return type(first)(*map(concatenated, zip(*folds, strict=True)))
    # The other fields, which are names or None, are the same in every fold.
    return np.concatenate(folds) if isinstance(first, np.ndarray) else first
