"""A fitted blend: members, least-squares weights, corrections and the widths of intervals."""

from collections.abc import Callable
from dataclasses import field, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd

from skcf._base.model import Model
from skcf._blend.boosting import Trees
from skcf._blend.inputs import PROCESS, MemberOutputs, Members, side_by_side
from skcf._blend.process import FactorProcess
from skcf._blend.profiles import RatingProfiles
from skcf._compose.members import Member
from skcf._compose.native import NativeMember, is_native
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.scale import RatingScale
from skcf._data.training import Update
from skcf._factorization.bayesian.estimator import BayesianFactorization
from skcf._factorization.bayesian.posterior import Posterior
from skcf._kernels.sessions import N_RESIDUALS, NEVER, SECONDS_SINCE, SECONDS_UNTIL
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Workers, blocks, results_of
from skcf._utils.records import NEVER_SAVED, Record

_LEAST_SPREAD = 1e-6
_DAY = 86_400


class Linear(Record):
    weights: np.ndarray
    intercept: float

    def __post_init__(self) -> None:
        require_array("weights", self.weights, np.float64, None)

    def predict(self, columns: np.ndarray) -> np.ndarray:
        require(columns.shape[1] == len(self.weights), "one weight for each column")
        # Unlike a matrix product, this rounds each row the same way in any batch.
        return sum(map(np.multiply, columns.T, self.weights), np.full(len(columns), self.intercept))


class NewIdBlend(Record):
    """For pairs whose user, or whose item, is unknown."""

    linear: Linear
    spread_stretch: float  # so that the one set of error quantiles holds here too

    def __post_init__(self) -> None:
        require(self.spread_stretch > 0, "a positive spread for new ids")

    def apply(
        self, is_new: np.ndarray, outputs: MemberOutputs, stars: np.ndarray, spreads: np.ndarray
    ) -> None:
        if is_new.any():
            stars[is_new] = self.linear.predict(outputs.columns[is_new])
            spreads[is_new] *= self.spread_stretch


class Combiner(Record):
    """What the held-out ratings taught. It works in stars, and keeps their size for good."""

    stars: RatingScale
    names: tuple[str, ...]
    by_component: bool
    linear: Linear
    trees: Trees | None
    sessions: Linear | None  # With times, these two correct `linear` in place of `trees`.
    time_trees: Trees | None
    error_quantiles: np.ndarray  # of |error| / spread, at evenly spaced levels
    new_users: NewIdBlend | None = None
    new_items: NewIdBlend | None = None
    both_new_stretch: float = 1.0  # of the spread, on top of those two, where both ids are new
    ticks_per_second: int = 1  # of the times that `sessions` were learnt on

    def __post_init__(self) -> None:
        require(len(self.names) == len(self.linear.weights), "a name for each weight")
        require_array("error quantiles", self.error_quantiles, np.float64, None)
        require(len(self.error_quantiles) > 1, "error quantiles")
        require(self.both_new_stretch > 0, "a positive spread for new ids")

    def weights(self) -> pd.Series:
        """The weights, then the intercept in rating units."""
        zeros = self.stars.to_units(np.zeros((1, len(self.names)))) * (
            np.array(self.names) != PROCESS
        )
        at_zero = self.linear.predict(zeros)
        values = np.append(self.linear.weights, self.stars.to_ratings(at_zero))
        return pd.Series(values, [*self.names, "intercept"], name="weight")

    @property
    def detail(self) -> Detail:
        """What it asks of the members."""
        return "components" if self.by_component else "spread"

    def predict(
        self, outputs: MemberOutputs, profiles: RatingProfiles, queries: Queries, sessions: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The stars and their spreads, for users who have ratings."""
        require(outputs.names == self.names, "members that match the weights")
        blend, users, items = self.linear.predict(outputs.columns), queries.users, queries.items
        stars = self.combine(blend, context_of(blend, outputs, profiles, users, items), sessions)
        spreads = spread_of(outputs, profiles, users)
        if self.new_items is not None:
            self.new_items.apply(items < 0, outputs, stars, spreads)
        return stars, spreads

    def combine(self, blend: np.ndarray, context: np.ndarray, sessions: Any) -> np.ndarray:
        """Correct the least-squares `blend`."""
        stars = blend + self.trees.predict(context) if self.trees else blend.copy()
        if self.sessions is not None and sessions is not None:
            rows = fills_a_gap(sessions)
            stars[rows] = blend[rows] + self.sessions.predict(sessions[rows, :N_RESIDUALS])
            if self.time_trees:
                stars[rows] += self.time_trees.predict(np.hstack([context[rows], sessions[rows]]))
        return stars


def fills_a_gap(sessions: np.ndarray) -> np.ndarray:
    """Session residuals are learnt among known ratings, so they hold only for such times."""
    since, until = sessions[:, SECONDS_SINCE], sessions[:, SECONDS_UNTIL]
    return (until < NEVER) & ((since < NEVER) | (until <= _DAY))


def spread_of(outputs: MemberOutputs, profiles: RatingProfiles, users: np.ndarray) -> np.ndarray:
    spread = profiles.deviations[users] if outputs.spread is None else outputs.spread
    return np.maximum(spread, _LEAST_SPREAD)


def context_of(
    blend: np.ndarray,
    outputs: MemberOutputs,
    profiles: RatingProfiles,
    users: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    """The features of the boosted correction."""
    disagreement, spread = outputs.columns - blend[:, None], spread_of(outputs, profiles, users)
    features = profiles.features(users, items, blend)
    return np.column_stack([blend, spread, disagreement, outputs.evidence, features])


def factor_member(estimators: dict[str, Any]) -> str | None:
    """The name of the member whose factors a Gaussian process would use."""
    for name, estimator in estimators.items():
        if isinstance(estimator, BayesianFactorization) and is_native(estimator):
            return name
    return None


class BlendModel(Model):
    members: Members
    combiner: Combiner
    process: FactorProcess | None = None
    # An update works these out beside the members, on a thread that would be idle.
    ready_profiles: RatingProfiles | None = field(default=None, metadata=NEVER_SAVED)

    def __post_init__(self) -> None:
        require(self.members, "members")
        for _, member in self.members:
            member.check(self.ratings)
        require(self.combiner.sessions is None or self.ratings.times is not None, "times")
        if self.process is not None:
            self.process.check(self.posterior)

    @cached_property
    def process_member(self) -> str | None:
        """The name of the member that the Gaussian process corrects, if there is a process."""
        estimators = {name: member.estimator for name, member in self.members}
        return None if self.process is None else factor_member(estimators)

    @property
    def posterior(self) -> Posterior:
        """The model of the member that the Gaussian process corrects."""
        member = dict(self.members).get(self.process_member or "")
        require(isinstance(member, NativeMember), "factors for the Gaussian process")
        return cast(NativeMember, member).model

    @cached_property
    def profiles(self) -> RatingProfiles:
        return self.ready_profiles or RatingProfiles(self.ratings, self.combiner.stars)

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        (stars, spreads), combiner = np.empty((2, len(queries.users))), self.combiner
        for block in blocks(len(stars), cost=4):
            part = queries.select(block)
            outputs = self._outputs(part, workers)
            sessions = None
            if part.times is not None and combiner.sessions is not None:
                sessions = self.profiles.sessions(part, workers, combiner.ticks_per_second)
            stars[block], spreads[block] = combiner.predict(outputs, self.profiles, part, sessions)
            if combiner.new_users is not None:
                combiner.new_users.apply(part.users < 0, outputs, stars[block], spreads[block])
        if combiner.both_new_stretch != 1:
            spreads[(queries.users < 0) & (queries.items < 0)] *= combiner.both_new_stretch
        return self.in_ratings(stars, spreads)

    def updated(self, update: Update, workers: Workers) -> "BlendModel":
        """With the update folded into each member and the process. The combiner stays."""

        def updated_member(name: str, member: Member) -> tuple[Member, FactorProcess | None]:
            member = member.updated(update, workers)
            if self.process is None or name != self.process_member:
                return member, None
            return member, self.process.updated(update, cast(NativeMember, member).model, workers)

        # The last of the default members takes longest, so it starts first.
        tasks: list[Callable[[], Any]] = [
            *(partial(updated_member, *named) for named in reversed(self.members)),
            partial(RatingProfiles, update.merged, self.combiner.stars),
        ]
        with workers.threads() as run:
            *results, profiles = results_of(tasks, run)
        results.reverse()  # into the members' own order
        names = [name for name, _ in self.members]
        members = tuple(zip(names, [member for member, _ in results], strict=True))
        process = next((process for _, process in results if process is not None), None)
        return replace(
            self, ratings=update.merged, members=members, process=process, ready_profiles=profiles
        )

    def in_ratings(self, stars: np.ndarray, spreads: np.ndarray) -> Answers:
        scale = self.combiner.stars
        return Answers(self.ratings.clip(scale.to_ratings(stars)), spreads * scale.unit)

    def _outputs(self, queries: Queries, workers: Workers) -> MemberOutputs:
        answers = {
            name: member.answer(queries, workers, self.combiner.detail)
            for name, member in self.members
        }
        correction = None
        if self.process is not None:
            correction = self.process.predict(self.posterior, queries, workers)
        return side_by_side(answers, correction, self.combiner.stars)
