"""Fit a blend's members: once for each fold, and then on all the ratings."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.base import clone

from skcf._base.settings import FEATURE_SETTINGS, is_estimator, settings_in
from skcf._base.similar import FactorEstimator
from skcf._blend.folds import Fold
from skcf._blend.inputs import HeldOut, Inputs, concatenated
from skcf._blend.process import FactorProcess, posterior_of
from skcf._blend.profiles import RatingProfiles
from skcf._compose.members import Member, fit_member
from skcf._compose.native import NativeMember, is_native
from skcf._data.queries import Answers, Queries
from skcf._data.training import TrainingSet, Update
from skcf._data.weights import weights_at
from skcf._factorization.bayesian.estimator import BayesianFactorization, auto_sweeps
from skcf._input.names import ITEM, USER
from skcf._utils.checks import is_auto
from skcf._utils.parallel import Workers
from skcf._utils.records import Record
from skcf._utils.version import __version__

_FOLD_SWEEP_SHARE = 1 / 3  # Weights need far less precision than the final predictions do.


class FoldResult(NamedTuple):
    """What all the members give in a fold, or in several together."""

    held_out: HeldOut
    # The same ratings with their users hidden, and with their items. Hiding an id makes it a new
    # one at no cost in training rows. None if some member cannot be asked that way.
    as_if_new: list[HeldOut | None]
    finished: dict[str, Member]  # those that need no further fit


class _MemberResult(NamedTuple):
    """What one member gives in one fold. The lists follow `_cases`."""

    answers: list[Answers | None]
    corrections: list[np.ndarray]  # by the Gaussian process, if this is its member
    finished: Member | None  # a model of all the ratings, if it needs no further fit


class MemberFitter(Record):
    """All that is needed to fit the members. On a cluster, it is sent to each worker."""

    data: TrainingSet
    estimators: dict[str, Any]  # unfitted, by name
    process_member: str | None  # the one whose factors the Gaussian process uses
    memory: joblib.Memory | None
    workers: Workers

    def hold_out(self, folds: list[Fold]) -> FoldResult:
        """The members' answers for the held-out ratings of all the folds."""
        # On one machine the members have the threads, and Ctrl-C need not wait for a whole fold.
        workers = self.workers if self.workers.on_cluster else Workers(1, self.workers.verbose)
        results = workers.map(MemberFitter._hold_out_fold, self, folds, "folds")
        as_if_new = []
        for side in USER, ITEM:
            answered = [result.as_if_new[side] for result in results if result.as_if_new[side]]
            as_if_new.append(concatenated(answered) if answered else None)
        held_out = concatenated([result.held_out for result in results])
        # Members are finished only in a fold that holds out enough on its own, so the only one.
        return FoldResult(held_out, as_if_new, results[0].finished)

    def fit_all(
        self, finished: dict[str, Member]
    ) -> tuple[dict[str, Member], FactorProcess | None]:
        """The members on all the ratings, and any Gaussian process."""
        members, process = {}, None
        for name in self.estimators:
            member, own_process = self._cached(partial(self._fit_whole, name, finished), name)
            members[name] = member.sharing(self.data.ratings)
            process = own_process or process
        return members, process

    def members_with_features(self) -> list[str]:
        """The names of the members that will have features of users or of items."""
        return [
            name
            for name, estimator in self.estimators.items()
            if self._has_features(estimator, USER) or self._has_features(estimator, ITEM)
        ]

    def _hold_out_fold(self, fold: Fold) -> FoldResult:
        """Fit the members on the ratings that the fold sees, and ask them about the others."""
        ratings = self.data.ratings
        seen = ratings.subset(np.flatnonzero(fold.is_seen))
        test = ratings.subset(fold.held_out)
        pairs = Queries.encode(seen, test.user_ids(), test.item_ids(), test.times)
        pairs = pairs._replace(features=self.data.features)
        results: dict[str, _MemberResult] = {
            name: self._cached(partial(self._fit_in_fold, name, fold, pairs), name, fold)
            for name in self.estimators
        }

        profiles = RatingProfiles(seen, ratings.stars)
        stars = ratings.stars.to_units(test.values)
        weights = weights_at(ratings.relative_weights, fold.held_out)
        cases: list[Any] = []
        for case, asked in enumerate(_cases(pairs)):
            answers: dict[str, Any] = {name: own.answers[case] for name, own in results.items()}
            if any(answer is None for answer in answers.values()):
                cases.append(None)
                continue
            correction = None
            if self.process_member is not None:
                correction = results[self.process_member].corrections[case]
            inputs = Inputs.gather(answers, correction, profiles, asked.users, asked.items)
            if asked is pairs and self.data.layout.time is not None:
                inputs = inputs._replace(sessions=profiles.sessions(pairs, self.workers))
            cases.append(HeldOut(inputs, stars, weights))
        finished = {name: own.finished for name, own in results.items() if own.finished}
        return FoldResult(held_out=cases[0], as_if_new=cases[1:], finished=finished)

    def _fit_in_fold(self, name: str, fold: Fold, pairs: Queries) -> _MemberResult:
        """Fit one member on `pairs.ratings`, and ask it about each of the pairs' `_cases`."""
        estimator, seen, workers = self.estimators[name], pairs.ratings, self.workers
        # On very large data, a factorization is fitted just once, and the held-out ratings are
        # then added to it. That saves about a fifth of the time. Other members are quick to fit
        # again, and would hold their memory in the meantime.
        is_factorization = is_native(estimator) and isinstance(estimator, FactorEstimator)
        is_only_fit = is_factorization and fold.sees_nearly_all
        is_sampler = isinstance(estimator, BayesianFactorization)
        if is_sampler and is_auto(estimator.max_iter) and not is_only_fit:
            n_sweeps = int(_FOLD_SWEEP_SHARE * auto_sweeps(seen))
            estimator = clone(estimator).set_params(max_iter=n_sweeps)
        member = fit_member(estimator, self.data._replace(ratings=seen), workers)

        answers = [
            member.answer(pairs, workers, "components"),
            self._answer_as_if_new(member, estimator, pairs, USER),
            self._answer_as_if_new(member, estimator, pairs, ITEM),
        ]
        corrections = []
        if name == self.process_member:
            posterior = posterior_of(member)
            asked_users = np.unique(pairs.users[pairs.users >= 0])
            process = FactorProcess.learn(posterior, asked_users, workers)
            corrections = [process.predict(posterior, asked, workers) for asked in _cases(pairs)]
        finished = None
        if is_only_fit:
            ratings, layout = self.data.ratings, self.data.layout
            unseen = ratings.subset(np.flatnonzero(~fold.is_seen))
            update = Update(seen, ratings, layout, len(unseen), unseen, features=self.data.features)
            finished = member.updated(update, workers)
        return _MemberResult(answers, corrections, finished)

    def _answer_as_if_new(
        self, member: Member, estimator: Any, pairs: Queries, side: int
    ) -> Answers | None:
        """Its answers with the users or items hidden, or None if it cannot give them."""
        # Inside another library's estimator a hidden id goes by an alias, which has no features.
        parts = [part for _, part in settings_in(estimator) if is_estimator(part)]
        if any(self._has_features(part, side) for part in parts if not is_native(part)):
            return None
        try:
            return member.answer(pairs.hiding(side), self.workers, "components")
        except Exception:
            if isinstance(member, NativeMember):
                raise
            return None  # Another library's regressor may refuse new ids, with any error.

    def _has_features(self, estimator: Any, side: int) -> bool:
        """Whether it will have features of users or items: its own, or the blend's."""
        return any(
            name == FEATURE_SETTINGS[side] and (value is not None or self.data.features[side])
            for name, value in settings_in(estimator)
        )

    def _fit_whole(
        self, name: str, finished: dict[str, Member]
    ) -> tuple[Member, FactorProcess | None]:
        """One member on all the ratings, with the Gaussian process if that is built on it."""
        member = finished.get(name) or fit_member(self.estimators[name], self.data, self.workers)
        if name != self.process_member:
            return member, None
        everyone = np.arange(len(self.data.ratings.users))
        return member, FactorProcess.learn(posterior_of(member), everyone, self.workers)

    def _cached(self, fit: Callable[[], Any], name: str, fold: Fold | None = None) -> Any:
        """The result of `fit`, which `memory` keeps for this member, fold and data."""
        if self.memory is None:
            return fit()
        has_process = name == self.process_member
        member = name, self.estimators[name], has_process
        key = joblib.hash([__version__, self._data_hash, member, fold])
        return self.memory.cache(_call, ignore=["function"])(key, fit)

    @cached_property
    def _data_hash(self) -> str:
        return joblib.hash(self.data)


def _cases(pairs: Queries) -> list[Queries]:
    """The pairs as they are, as if their users were new, and as if their items were new."""
    return [pairs, pairs.hiding(USER), pairs.hiding(ITEM)]


def _call(key: str, function: Callable[[], Any]) -> Any:
    """For `joblib.Memory`, which stores the function's result under the key."""
    return function()
