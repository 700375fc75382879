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
# Each held-out pair is asked about in three cases: as it is, with its user hidden, and with its
# item hidden. A hidden id looks like a new one, at no cost in training rows.
_HIDDEN_SIDES = None, USER, ITEM


class FoldResult(NamedTuple):
    """What all the members give in a fold, or in several together."""

    held_out: HeldOut
    # The same ratings by hidden side: USER, then ITEM. None if some member cannot answer that way.
    as_if_new: list[HeldOut | None]
    finished: dict[str, Member]  # those that need no further fit


class _MemberResult(NamedTuple):
    """What one member gives in one fold. The lists follow `_HIDDEN_SIDES`."""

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
        # Members that a fold finishes have all the ratings, so those of the first fold will do.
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
        stars = ratings.stars.to_units(test.values)  # on a scale from 1 to 5
        weights = weights_at(ratings.relative_weights, fold.held_out)
        by_hidden_side: dict[int | None, Any] = dict.fromkeys(_HIDDEN_SIDES)
        for case, side in enumerate(_HIDDEN_SIDES):
            answers: dict[str, Any] = {name: own.answers[case] for name, own in results.items()}
            if any(answer is None for answer in answers.values()):
                continue
            correction = None
            if self.process_member is not None:
                correction = results[self.process_member].corrections[case]
            asked = _hiding(pairs, side)
            inputs = Inputs.gather(answers, correction, profiles, asked.users, asked.items)
            if side is None and self.data.layout.time is not None:
                inputs = inputs._replace(sessions=profiles.sessions(pairs, self.workers))
            by_hidden_side[side] = HeldOut(inputs, stars, weights)
        finished = {name: own.finished for name, own in results.items() if own.finished}
        as_if_new = [by_hidden_side[USER], by_hidden_side[ITEM]]
        return FoldResult(held_out=by_hidden_side[None], as_if_new=as_if_new, finished=finished)

    def _fit_in_fold(self, name: str, fold: Fold, pairs: Queries) -> _MemberResult:
        """Fit one member on `pairs.ratings`, and ask it about the pairs in each of the cases."""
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

        answers = [self._answer(member, estimator, pairs, side) for side in _HIDDEN_SIDES]
        corrections = []
        if name == self.process_member:
            posterior = posterior_of(member)
            asked_users = np.unique(pairs.users[pairs.users >= 0])
            process = FactorProcess.learn(posterior, asked_users, workers)
            for side in _HIDDEN_SIDES:
                corrections.append(process.predict(posterior, _hiding(pairs, side), workers))
        finished = None
        if is_only_fit:
            ratings, layout = self.data.ratings, self.data.layout
            unseen = ratings.subset(np.flatnonzero(~fold.is_seen))
            update = Update(seen, ratings, layout, len(unseen), unseen, features=self.data.features)
            finished = member.updated(update, workers)
        return _MemberResult(answers, corrections, finished)

    def _answer(
        self, member: Member, estimator: Any, pairs: Queries, side: int | None
    ) -> Answers | None:
        """The member's answers with the ids of any `side` hidden, or None if it has none then."""
        if side is None:
            return member.answer(pairs, self.workers, "components")
        # Inside another library's estimator a hidden id goes by an alias, which has no features.
        parts = [part for _, part in settings_in(estimator) if is_estimator(part)]
        if any(self._has_features(part, side) for part in parts if not is_native(part)):
            return None
        try:
            return member.answer(pairs.hiding(side), self.workers, "components")
        except Exception:
            if isinstance(member, NativeMember):  # skcf's own estimators accept any id.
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


def _hiding(pairs: Queries, side: int | None) -> Queries:
    """The pairs as if their users or their items were new; as they are if `side` is None."""
    return pairs if side is None else pairs.hiding(side)


def _call(key: str, function: Callable[[], Any]) -> Any:
    """For `joblib.Memory`, which stores the function's result under the key."""
    return function()
