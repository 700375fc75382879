"""A fitted blend: members, least-squares weights, corrections and the widths of intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skcf._blend.boosting import Trees
from skcf._blend.inputs import Opinions, consult
from skcf._blend.profiles import Habits
from skcf._data.ratings import Ratings, Stars
from skcf._kernels.sessions import N_MOODS, NEVER, SECONDS_SINCE, SECONDS_UNTIL
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Workers, blocks

_LEAST_SPREAD = 1e-6
_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Linear:
    weights: np.ndarray
    intercept: float

    def __post_init__(self) -> None:
        require_array("weights", self.weights, np.float64, None)

    def predict(self, columns: np.ndarray) -> np.ndarray:
        require(columns.shape[1] == len(self.weights), "one weight for each column")
        # Unlike a matrix product, this rounds each row the same way in any batch.
        return sum(map(np.multiply, columns.T, self.weights), np.full(len(columns), self.intercept))


@dataclass(frozen=True, eq=False)
class Combiner:
    """What the held-out ratings taught. It works in stars, and keeps their size for good."""

    scale: Stars
    names: tuple[str, ...]
    in_parts: bool
    linear: Linear
    trees: Trees | None
    moods: Linear | None  # With times, these two correct `linear` in place of `trees`.
    time_trees: Trees | None
    error_quantiles: np.ndarray  # of |error| / spread, at evenly spaced levels

    def __post_init__(self) -> None:
        require(len(self.names) == len(self.linear.weights), "a name for each weight")
        require_array("error quantiles", self.error_quantiles, np.float64, None)
        require(len(self.error_quantiles) > 1, "error quantiles")

    def weights(self) -> pd.Series:
        """The weights, then the intercept in rating units."""
        at_zero = self.linear.predict(self.scale.of(np.zeros((1, len(self.names)))))
        values = np.append(self.linear.weights, self.scale.to_ratings(at_zero))
        return pd.Series(values, [*self.names, "intercept"], name="weight")

    def combine(self, blend: np.ndarray, context: np.ndarray, sessions: Any) -> np.ndarray:
        """Correct the least-squares `blend`."""
        stars = blend + self.trees.predict(context) if self.trees else blend.copy()
        if self.moods is not None and sessions is not None:
            rows = fills_a_gap(sessions)
            stars[rows] = blend[rows] + self.moods.predict(sessions[rows, :N_MOODS])
            if self.time_trees:
                stars[rows] += self.time_trees.predict(np.hstack([context[rows], sessions[rows]]))
        return stars


def fills_a_gap(sessions: np.ndarray) -> np.ndarray:
    """Moods are learnt among known ratings, and say nothing of later or much earlier times."""
    since, until = sessions[:, SECONDS_SINCE], sessions[:, SECONDS_UNTIL]
    return (until < NEVER) & ((since < NEVER) | (until <= _DAY))


def spread_of(opinions: Opinions, habits: Habits, users: np.ndarray) -> np.ndarray:
    spread = habits.deviations[users] if opinions.spread is None else opinions.spread
    return np.maximum(spread, _LEAST_SPREAD)


def context_of(
    blend: np.ndarray, opinions: Opinions, habits: Habits, users: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """The features of the boosted correction."""
    dissent, spread = opinions.columns - blend[:, None], spread_of(opinions, habits, users)
    features = habits.features(users, items, blend)
    return np.column_stack([blend, spread, dissent, opinions.evidence, features])


@dataclass(eq=False)
class BlendModel:
    ratings: Ratings
    members: tuple[tuple[str, Any], ...]
    combiner: Combiner

    def __post_init__(self) -> None:
        require(self.members, "members")
        self.habits = Habits(self.ratings, self.combiner.scale)

    def answer(
        self,
        pairs: pd.DataFrame,
        codes: tuple[np.ndarray, np.ndarray],
        times: np.ndarray | None,
        workers: Workers,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Clipped predictions, and the spread of ratings around them."""
        (stars, spreads), combiner = np.empty((2, len(pairs))), self.combiner
        for block in blocks(len(pairs), cost=4):
            users, items = codes[0][block], codes[1][block]
            opinions = consult(self.members, pairs[block], combiner.scale, combiner.in_parts)
            require(opinions.names == combiner.names, "members that match the weights")
            blend = combiner.linear.predict(opinions.columns)
            context = context_of(blend, opinions, self.habits, users, items)
            sessions = None
            if times is not None and combiner.moods is not None:
                sessions = self.habits.sessions(users, items, times[block], workers)
            stars[block] = combiner.combine(blend, context, sessions)
            spreads[block] = spread_of(opinions, self.habits, users)
        return self.ratings.clip(combiner.scale.to_ratings(stars)), spreads * combiner.scale.size
