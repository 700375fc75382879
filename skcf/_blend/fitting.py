"""Fit a blend's members: once for each fold, and then on everything."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any, NamedTuple, cast

import joblib
import numpy as np
from sklearn.base import clone

from skcf._base.settings import FEATURE_SETTINGS, is_estimator, settings_in
from skcf._base.similar import FactorEstimator
from skcf._blend.folds import ENOUGH_HELD_OUT, Fold
from skcf._blend.inputs import MemberOutputs, Members, side_by_side
from skcf._blend.process import FactorProcess
from skcf._blend.profiles import RatingProfiles
from skcf._compose.adapter import SklearnAdapter
from skcf._compose.members import Member, fit_member
from skcf._compose.native import NativeMember, is_native
from skcf._data.queries import Answers, Queries
from skcf._data.ratings import Ratings
from skcf._data.training import TrainingSet, Update
from skcf._data.weights import weights_at
from skcf._factorization.bayesian.estimator import BayesianFactorization, auto_sweeps
from skcf._factorization.factors import ITEM, USER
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
    # The same with the users hidden, and with the items; None if a member cannot be asked so.
    as_if_new: tuple["HeldOut | None", ...] = ()


class Trial(NamedTuple):
    """What one member gives in one fold, for each case: the pairs, then each side hidden."""

    answers: list[Answers | None]  # None where the member cannot be asked about hidden ids
    corrections: list[np.ndarray]  # by the Gaussian process
    finished: Member | None  # with the held-out ratings added, if that spares a second fit


class MemberFitter(Record):
    data: TrainingSet
    estimators: dict[str, Any]  # unfitted
    process_member: str | None  # the one whose factors the Gaussian process uses
    memory: Any
    workers: Workers

    def hold_out(self, fold: Fold) -> tuple[HeldOut, dict[str, Member]]:
        """The fold's test ratings as the members see them, and any members that are finished."""
        ratings, stars = self.data.ratings, self.data.ratings.stars
        seen, unseen = ratings.subset(np.flatnonzero(fold.is_seen)), ratings.subset(fold.held_out)
        pairs = Queries.encode(seen, unseen.user_ids(), unseen.item_ids(), unseen.times)
        pairs = pairs._replace(features=self.data.features)
        # Hiding a test rating's user or item holds that id out whole, at no cost in training rows.
        cases = [pairs, pairs.hiding(USER), pairs.hiding(ITEM)]
        trials = {
            name: self._remembered(self._try, name, estimator, fold, unkeyed=(cases,))
            for name, estimator in self.estimators.items()
        }
        profiles, actual = RatingProfiles(seen, stars), stars.to_units(unseen.values)
        weights = weights_at(ratings.relative_weights, fold.held_out)

        def held_out(case: int) -> HeldOut | None:
            answers = {name: trial.answers[case] for name, trial in trials.items()}
            if any(answer is None for answer in answers.values()):
                return None
            name, asked = self.process_member, cases[case]
            correction = None if name is None else trials[name].corrections[case]
            outputs = side_by_side(answers, correction, stars)
            return HeldOut(outputs, profiles, asked.users, asked.items, actual, weights)

        known, new_users, new_items = map(held_out, range(len(cases)))
        assert known is not None
        has_times = self.data.layout.time is not None
        sessions = profiles.sessions(pairs, self.workers) if has_times else None
        finished = {name: trial.finished for name, trial in trials.items() if trial.finished}
        return known._replace(sessions=sessions, as_if_new=(new_users, new_items)), finished

    def fit_all(self, finished: dict[str, Member]) -> tuple[Members, FactorProcess | None]:
        """The members on all the ratings, and any Gaussian process."""
        members, process = {}, None
        for name, estimator in self.estimators.items():
            given = (finished.get(name),)
            member, own = self._remembered(self._finish, name, estimator, unkeyed=given)
            members[name], process = member.sharing(self.data.ratings), own or process
        return tuple(members.items()), process

    def described_members(self) -> list[str]:
        """The names of those that will have any features."""
        return [
            name
            for name, estimator in self.estimators.items()
            if self._has_features([estimator], USER) or self._has_features([estimator], ITEM)
        ]

    def _try(self, name: str, estimator: Any, fold: Fold, cases: list[Queries]) -> Trial:
        data, seen, workers = self.data, cases[0].ratings, self.workers
        n_unseen = len(data.ratings) - len(seen)
        is_few = ENOUGH_HELD_OUT <= n_unseen <= _SMALL_SHARE * len(data.ratings)
        # Other members are quick to fit, and would hold their memory while these are fitted.
        is_final = is_few and is_native(estimator) and isinstance(estimator, FactorEstimator)
        if not is_final:
            estimator = _with_fewer_sweeps(estimator, seen)
        member = fit_member(estimator, data._replace(ratings=seen), workers)
        answers = [member.answer(cases[0], workers, "components")]
        as_if_new = [
            None
            if self._loses_features(estimator, side)
            else _answer_if_able(member, hidden, workers)
            for side, hidden in enumerate(cases[1:])
        ]
        corrections, finished = [], None
        if name == self.process_member:
            posterior, users = cast(NativeMember, member).model, cases[0].users
            process = FactorProcess.learn(posterior, np.unique(users[users >= 0]), workers)
            corrections = [process.predict(posterior, asked, workers) for asked in cases]
        if is_final:
            added = data.ratings.subset(np.flatnonzero(~fold.is_seen))
            update = Update(
                seen, data.ratings, data.layout, n_unseen, added, features=data.features
            )
            finished = member.updated(update, workers)
        return Trial([*answers, *as_if_new], corrections, finished)

    def _loses_features(self, estimator: Any, side: int) -> bool:
        """Whether hiding users (0) or items (1) would also hide their features from a member.

        That is so inside another library's estimator, where a hidden id goes by an alias.
        """
        parts = [part for _, part in settings_in(estimator) if is_estimator(part)]
        return self._has_features([part for part in parts if not is_native(part)], side)

    def _has_features(self, estimators: list[Any], side: int) -> bool:
        """Whether any of these will have features of the users (0) or items (1), at any depth."""
        return any(
            name == FEATURE_SETTINGS[side] and (value is not None or self.data.features[side])
            for name, value in settings_in(estimators)
        )

    def _finish(
        self, name: str, estimator: Any, finished: Member | None
    ) -> tuple[Member, FactorProcess | None]:
        member = finished or fit_member(estimator, self.data, self.workers)
        if name != self.process_member:
            return member, None
        posterior, everyone = (
            cast(NativeMember, member).model,
            np.arange(self.data.ratings.shape[0]),
        )
        return member, FactorProcess.learn(posterior, everyone, self.workers)

    def _remembered(self, step: Callable[..., Any], *keyed: Any, unkeyed: tuple[Any, ...]) -> Any:
        """`step(*keyed, *unkeyed)`, from `memory` if it is there.

        The `unkeyed` arguments are not hashed, as they follow from the data and the `keyed` ones.
        """
        if self.memory is None:
            return step(*keyed, *unkeyed)
        key = joblib.hash([__version__, self._data_key, self.process_member, step.__name__, keyed])
        return self.memory.cache(_run, ignore=["step"])(key, lambda: step(*keyed, *unkeyed))

    @cached_property
    def _data_key(self) -> str:
        return joblib.hash(self.data)


def _with_fewer_sweeps(estimator: Any, ratings: Ratings) -> Any:
    """The estimator as it is fitted in a fold: a sampler that chooses its own sweeps cuts them."""
    if isinstance(estimator, BayesianFactorization) and is_auto(estimator.max_iter):
        return clone(estimator).set_params(max_iter=int(_FOLD_SWEEP_SHARE * auto_sweeps(ratings)))
    return estimator


def _answer_if_able(member: Member, hidden: Queries, workers: Workers) -> Answers | None:
    """Another library's regressor may refuse new ids, with any error, and serve for others."""
    with suppress(Exception) if isinstance(member, SklearnAdapter) else nullcontext():
        return member.answer(hidden, workers, "components")
    return None


def _run(key: str, step: Callable[[], Any]) -> Any:
    return step()
