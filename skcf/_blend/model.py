"""A fitted blend: its members, any Gaussian process, and the combiner of their answers.

The combiner works in *stars*: ratings of any scale, mapped to the range from 1 to 5.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from skcf._base.model import Model
from skcf._blend.combiner import Combiner
from skcf._blend.inputs import Inputs
from skcf._blend.process import FactorProcess, bayesian_member, posterior_of
from skcf._blend.profiles import RatingProfiles
from skcf._compose.members import Member
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.training import Update
from skcf._data.visitor import Answerer, Visitor
from skcf._factorization.bayesian.posterior import Posterior
from skcf._utils.checks import require
from skcf._utils.parallel import Workers, blocks, results_of


class BlendModel(Model):
    members: tuple[tuple[str, Member], ...]  # with their names
    combiner: Combiner
    process: FactorProcess | None = None

    def __post_init__(self) -> None:
        require(self.members, "members")
        for _, member in self.members:
            member.check(self.ratings)
        require(self.combiner.sessions is None or self.ratings.times is not None, "times")
        if self.process is not None:
            self.process.check(self._posterior())

    @cached_property
    def process_member(self) -> Any:
        """The name of the member that a Gaussian process would correct, or None."""
        return bayesian_member({name: member.estimator for name, member in self.members})

    @cached_property
    def profiles(self) -> RatingProfiles:
        return RatingProfiles(self.ratings, self.combiner.stars)

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        stars, spreads = np.empty((2, len(queries.users)))
        for block in blocks(len(stars), cost=4):  # Each pair takes dozens of numbers on the way.
            inputs = self._inputs(queries.select(block), workers)
            stars[block], spreads[block] = self.combiner.predict(inputs)
        return self._in_ratings(stars, spreads)

    def for_visitor(self, visitor: Visitor) -> Answerer:
        """A function that answers for a user outside the model, weighed like a known one."""
        members = {name: member.for_visitor(visitor) for name, member in self.members}
        profiles = self.profiles.of_visitor(visitor)
        correct = None
        if self.process is not None:
            posterior = self._posterior()
            own = visitor.in_codes_of(posterior.ratings)
            expected = members[self.process_member](own.queries(), "mean").mean
            correct = self.process.for_visitor(posterior, own, expected)

        def answer(queries: Queries, detail: Detail) -> Answers:
            answers = {name: ask(queries, self.combiner.detail) for name, ask in members.items()}
            correction = correct(queries.items) if correct else None
            users = np.zeros_like(queries.items)  # the visitor's code in `profiles`
            inputs = Inputs.gather(answers, correction, profiles, users, queries.items)
            return self._in_ratings(*self.combiner.predict(inputs))

        return answer

    def updated(self, update: Update, workers: Workers) -> "BlendModel":
        """With the update folded into each member and the process. The combiner stays."""
        # The last of the default members takes longest, so it starts first. The profiles go to
        # a thread that would otherwise wait for it.
        tasks: list[Callable[[], Any]] = [
            partial(member.updated, update, workers) for _, member in reversed(self.members)
        ]
        tasks.append(partial(RatingProfiles, update.merged, self.combiner.stars))
        with workers.threads() as run:
            *last_first, profiles = results_of(tasks, run)
        members = dict(zip(dict(self.members), reversed(last_first), strict=True))
        process = self.process
        if process is not None:
            process = process.updated(update, posterior_of(members[self.process_member]), workers)
        model = replace(
            self,
            ratings=update.merged,
            members=tuple(members.items()),
            process=process,
            features=update.features,  # To set them later would make a copy, without the profiles.
        )
        return model.knowing(profiles=profiles)  # fills the cached property

    def _posterior(self) -> Posterior:
        return posterior_of(dict(self.members).get(self.process_member))

    def _inputs(self, queries: Queries, workers: Workers) -> Inputs:
        """Ask the members and any Gaussian process about these pairs."""
        detail = self.combiner.detail
        answers = {name: member.answer(queries, workers, detail) for name, member in self.members}
        correction = None
        if self.process is not None:
            correction = self.process.predict(self._posterior(), queries, workers)
        inputs = Inputs.gather(answers, correction, self.profiles, queries.users, queries.items)
        if queries.times is None or self.combiner.sessions is None:
            return inputs
        sessions = self.profiles.sessions(queries, workers, self.combiner.ticks_per_second)
        return inputs._replace(sessions=sessions)

    def _in_ratings(self, stars: np.ndarray, spreads: np.ndarray) -> Answers:
        scale = self.combiner.stars
        return Answers(self.ratings.clip(scale.to_ratings(stars)), spreads * scale.unit)
