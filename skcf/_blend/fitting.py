"""Fit a blend's members: once for each fold, and then on everything."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.base import clone

from skcf._base.similar import FactorEstimator
from skcf._blend.folds import ENOUGH_HELD_OUT, Fold
from skcf._blend.inputs import MemberOutputs, Members, side_by_side
from skcf._blend.process import FactorProcess
from skcf._blend.profiles import RatingProfiles
from skcf._compose.members import as_member, is_native
from skcf._data.queries import Answers, Queries
from skcf._data.training import TrainingSet, Update
from skcf._data.weights import weights_at
from skcf._factorization.bayesian.estimator import BayesianFactorization, auto_sweeps
from skcf._utils.checks import is_auto
from skcf._utils.parallel import Workers
from skcf._utils.records import Record
from skcf._utils.version import __version__

_FOLD_SWEEP_SHARE = 1 / 3  # Weights need far less precision than the final predictions do.
_SMALL_SHARE = 0.02  # Held-out ratings that are fewer than this are added, with no second fit.


class HeldOut(NamedTuple):
    """One fold's test ratings, as the members fitted on the rest see them."""

    outputs: MemberOutputs
    profiles: RatingProfiles
    users: np.ndarray
    items: np.ndarray
    stars: np.ndarray
    weights: np.ndarray
    sessions: np.ndarray | None = None
    as_if_new: tuple["HeldOut", ...] = ()  # the same with the users unknown, and with the items


class Trial(NamedTuple):
    """What one member gives in one fold."""

    answers: list[Answers]
    corrections: list[np.ndarray]  # by the Gaussian process
    finished: Any  # the member with the held-out ratings added, if that spares a second fit


class MemberFitter(Record):
    data: TrainingSet
    members: Members
    process_member: str | None  # the one whose factors the Gaussian process uses
    memory: Any
    workers: Workers

    def hold_out(self, fold: Fold) -> tuple[HeldOut, dict[str, Any]]:
        """Also return any members that are finished."""
        ratings, stars = self.data.ratings, self.data.ratings.stars
        seen, unseen = ratings.subset(np.flatnonzero(fold.is_seen)), ratings.subset(fold.held_out)
        asked = Queries.encode(seen, unseen.user_ids(), unseen.item_ids(), unseen.times)
        queries = [asked._replace(features=self.data.features)]
        # Hiding a test rating's user or item holds that id out whole, at no cost in training rows.
        if all(is_native(member) for _, member in self.members):
            nobody = np.full_like(queries[0].users, -1)
            queries += [queries[0]._replace(users=nobody), queries[0]._replace(items=nobody)]
        trials = {
            name: self._remembered(self._try, name, member, fold, unkeyed=(queries,))
            for name, member in self.members
        }
        profiles, actual, cases = RatingProfiles(seen, stars), stars.of(unseen.values), []
        weights = weights_at(ratings.relative_weights, fold.held_out)
        for case, asked in enumerate(queries):
            answers = {name: trial.answers[case] for name, trial in trials.items()}
            correction = (
                trials[self.process_member].corrections[case] if self.process_member else None
            )
            outputs = side_by_side(answers, correction, stars)
            cases.append(HeldOut(outputs, profiles, asked.users, asked.items, actual, weights))
        has_times = self.data.layout.time is not None
        sessions = profiles.sessions(queries[0], self.workers) if has_times else None
        finished = {name: trial.finished for name, trial in trials.items() if trial.finished}
        return cases[0]._replace(sessions=sessions, as_if_new=tuple(cases[1:])), finished

    def fit_all(self, finished: dict[str, Any]) -> tuple[Members, FactorProcess | None]:
        members, process = {}, None
        for name, member in self.members:
            fitted, own = self._remembered(
                self._finish, name, member, unkeyed=(finished.get(name),)
            )
            members[name], process = self._sharing_ratings(fitted), own or process
        return tuple(members.items()), process

    def _try(self, name: str, member: Any, fold: Fold, queries: list[Queries]) -> Trial:
        (ratings, layout, *_), seen, workers = self.data, queries[0].ratings, self.workers
        n_unseen = len(ratings) - len(seen)
        is_few = ENOUGH_HELD_OUT <= n_unseen <= _SMALL_SHARE * len(ratings)
        # Other members are quick to fit, and would hold their memory while these are fitted.
        is_final = is_few and is_native(member) and isinstance(member, FactorEstimator)
        if isinstance(member, BayesianFactorization) and is_auto(member.max_iter) and not is_final:
            member = clone(member).set_params(max_iter=int(_FOLD_SWEEP_SHARE * auto_sweeps(seen)))
        fitted = as_member(member, layout)._fitted_copy(self.data._replace(ratings=seen), workers)
        answers = [as_member(fitted, layout)._answer(q, workers, "components") for q in queries]
        corrections, finished = [], None
        if name == self.process_member:
            posterior, users = fitted._state.model, queries[0].users
            process = FactorProcess.learn(posterior, np.unique(users[users >= 0]), workers)
            corrections = [process.predict(posterior, asked, workers) for asked in queries]
        if is_final:
            added = ratings.subset(np.flatnonzero(~fold.is_seen))
            update = Update(seen, ratings, added, features=self.data.features)
            finished = fitted._updated_copy(update, workers)
        return Trial(answers, corrections, finished)

    def _finish(self, name: str, member: Any, fitted: Any) -> tuple[Any, FactorProcess | None]:
        fitted = fitted or as_member(member, self.data.layout)._fitted_copy(self.data, self.workers)
        if name != self.process_member:
            return fitted, None
        everyone = np.arange(len(self.data.ratings.users))
        return fitted, FactorProcess.learn(fitted._state.model, everyone, self.workers)

    def _remembered(self, step: Callable[..., Any], *keyed: Any, unkeyed: tuple[Any, ...]) -> Any:
        """The step's result, from `memory` if it is there. `unkeyed` follow from the rest."""
        if self.memory is None:
            return step(*keyed, *unkeyed)
        key = joblib.hash([__version__, self._data_key, self.process_member, step.__name__, keyed])
        return self.memory.cache(_run, ignore=["step"])(key, lambda: step(*keyed, *unkeyed))

    @cached_property
    def _data_key(self) -> str:
        return joblib.hash(self.data)

    def _sharing_ratings(self, fitted: Any) -> Any:
        """One that comes from a cache or a cluster brings its own copy of them."""
        if is_native(fitted) and fitted._state.model.ratings.values is not self.data.ratings.values:
            ratings = fitted._view_of(self.data.ratings)
            fitted._fitted = replace(
                fitted._state, model=replace(fitted._state.model, ratings=ratings)
            )
        return fitted


def clear_kept_fits(memory: Any) -> None:
    """They hold ratings. Whatever else is in that memory stays."""
    memory.cache(_run).clear(warn=False)


def _run(key: str, step: Callable[[], Any]) -> Any:
    return step()
