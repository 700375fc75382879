"""Learn how to combine a blend's members, from ratings that they did not see."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri
from sklearn.model_selection import TimeSeriesSplit

from skcf._base.members import as_member, is_native
from skcf._blend.boosting import Trees, boost_if_it_helps
from skcf._blend.inputs import MemberOutputs, Members, ask_members
from skcf._blend.model import Combiner, Linear, NewIdBlend, context_of, fills_a_gap, spread_of
from skcf._blend.profiles import RatingProfiles
from skcf._data.layout import Layout
from skcf._data.queries import Queries
from skcf._data.ratings import Ratings
from skcf._data.training import TrainingSet
from skcf._kernels.sessions import N_RESIDUALS
from skcf._utils.parallel import Workers
from skcf._utils.records import Record

ENOUGH_HELD_OUT = 100_000
FEWEST_HELD_OUT = 200
_WEIGHT_DEVIATION = 0.3  # The prior that keeps nearly collinear columns from taking wild weights.
_LEVELS = np.linspace(0, 1, 1001)
_USUAL_COVERAGE = 0.9

Fold = tuple[np.ndarray, np.ndarray]


class Problem(Record):
    ratings: Ratings
    layout: Layout
    members: Members
    workers: Workers  # for the members

    def fit_members(self, ratings: Ratings) -> Members:
        data = TrainingSet(ratings, self.layout)
        return tuple(
            (name, as_member(member, self.layout)._fitted_copy(data, self.workers))
            for name, member in self.members
        )


class HeldOut(NamedTuple):
    """One fold's test ratings, as the members fitted on the rest see them."""

    outputs: MemberOutputs
    profiles: RatingProfiles
    users: np.ndarray
    items: np.ndarray
    stars: np.ndarray
    sessions: np.ndarray | None
    as_if_new: list["HeldOut"]  # the same ratings with the users unknown, and with the items


def make_folds(problem: Problem, cv: Any, random: np.random.Generator) -> list[Fold]:
    """Shuffled folds, but only as many as it takes to hold out enough ratings."""
    folds, is_held_out = [], np.zeros(len(problem.ratings), bool)
    for train, test in _all_folds(problem, cv, random):
        # A rating that was held out twice would let the trees be checked on what they learnt.
        test = test[~is_held_out[test]][:ENOUGH_HELD_OUT]
        if len(train) and len(test):
            folds.append((np.sort(train), np.sort(test)))
            is_held_out[test] = True
        if is_held_out.sum() >= ENOUGH_HELD_OUT:
            break
    return folds if is_held_out.sum() >= FEWEST_HELD_OUT else []


def _all_folds(problem: Problem, cv: Any, random: np.random.Generator) -> Iterator[Fold]:
    ratings = problem.ratings
    order = ratings.shuffled(random, keep_time_order=isinstance(cv, TimeSeriesSplit))
    if len(ratings) < FEWEST_HELD_OUT:
        return
    if isinstance(cv, int):
        size = min(-(-len(order) // cv), ENOUGH_HELD_OUT)
        for start in range(0, len(order), size):
            yield np.delete(order, slice(start, start + size)), order[start : start + size]
        return
    times = None if problem.layout.time is None or ratings.times is None else ratings.times[order]
    table = problem.layout.frame(
        ratings.user_ids().raw[order], ratings.item_ids().raw[order], times
    )
    for train, test in cv.split(table, ratings.values[order]):
        yield order[train], order[test]


def _hold_out(problem: Problem, fold: Fold) -> HeldOut:
    ratings, (train, test) = problem.ratings, fold
    seen, unseen = ratings.subset(train), ratings.subset(test)
    queries = Queries.encode(seen, unseen.user_ids(), unseen.item_ids(), unseen.times)
    members, stars = problem.fit_members(seen), ratings.stars
    profiles = RatingProfiles(seen, stars)

    def ask(asked: Queries) -> HeldOut:
        outputs = ask_members(members, problem.layout, asked, stars, True, problem.workers)
        actual = stars.of(unseen.values)
        return HeldOut(outputs, profiles, asked.users, asked.items, actual, None, [])

    held_out = ask(queries)
    if problem.layout.time is not None:
        held_out = held_out._replace(sessions=profiles.sessions(queries, problem.workers))
    # Hiding a test rating's user or item holds that id out whole, at no cost in training rows.
    if all(is_native(member) for _, member in members):
        nobody = np.full_like(queries.users, -1)
        hidden = queries._replace(users=nobody), queries._replace(items=nobody)
        held_out = held_out._replace(as_if_new=list(map(ask, hidden)))
    return held_out


def average_of(problem: Problem) -> Combiner:
    """For too few ratings to learn from: equal weights, and normal errors."""
    names = tuple(name for name, _ in problem.members)
    linear = Linear(np.full(len(names), 1 / len(names)), 0.0)
    quantiles = ndtri(0.5 + np.minimum(_LEVELS, 1 - 1e-6) / 2)
    return Combiner(problem.ratings.stars, names, False, linear, None, None, None, quantiles)


def learn_combiner(
    problem: Problem, folds: list[Fold], boost: bool, random: np.random.Generator, workers: Workers
) -> Combiner:
    def correction(table: np.ndarray, errors: np.ndarray) -> Trees | None:
        with workers.threads() as run:
            return boost_if_it_helps(table, errors, random, run) if boost else None

    # On one machine the members have the threads, and Ctrl-C need not wait for a whole fold.
    fold_workers = workers if workers.on_cluster else Workers(1, workers.verbose)
    parts: list[HeldOut] = fold_workers.map(_hold_out, problem, folds, "folds")
    stars = np.concatenate([part.stars for part in parts])
    linear = _least_squares(np.vstack([part.outputs.columns for part in parts]), stars)

    blends = [linear.predict(part.outputs.columns) for part in parts]
    context = np.vstack(
        [
            context_of(blend, part.outputs, part.profiles, part.users, part.items)
            for blend, part in zip(blends, parts, strict=True)
        ]
    )
    residuals = stars - np.concatenate(blends)
    # Here an unknown user is one who rated almost nothing. In use it is anyone who has just come.
    is_known = np.concatenate([part.users >= 0 for part in parts])
    trees = correction(context[is_known], residuals[is_known])

    by_session = time_trees = None
    if problem.layout.time is not None:
        sessions = np.vstack([part.sessions for part in parts])  # type: ignore[misc]
        if (rows := fills_a_gap(sessions)).sum() >= FEWEST_HELD_OUT:
            by_session = _least_squares(sessions[rows, :N_RESIDUALS], residuals[rows])
            left = residuals[rows] - by_session.predict(sessions[rows, :N_RESIDUALS])
            table = np.hstack([context[rows], sessions[rows]])
            time_trees = correction(table, left)

    predicted = np.concatenate(blends) + (trees.predict(context) if trees else 0)
    spreads = np.concatenate([spread_of(part.outputs, part.profiles, part.users) for part in parts])
    quantiles = np.quantile(np.abs(stars - np.clip(predicted, 1, 5)) / spreads, _LEVELS)
    hidden = zip(*(part.as_if_new for part in parts), strict=True)
    new_ids = [
        _blend_for_new_ids(cases, counts, quantiles)
        for cases, counts in zip(hidden, problem.ratings.counts, strict=False)
    ]
    names = parts[0].outputs.names
    return Combiner(
        problem.ratings.stars,
        names,
        True,
        linear,
        trees,
        by_session,
        time_trees,
        quantiles,
        *new_ids,
    )


def _blend_for_new_ids(
    parts: tuple[HeldOut, ...], counts: np.ndarray, quantiles: np.ndarray
) -> NewIdBlend:
    columns = np.vstack([part.outputs.columns for part in parts])
    stars = np.concatenate([part.stars for part in parts])
    spreads = np.concatenate([spread_of(part.outputs, part.profiles, part.users) for part in parts])
    linear = _least_squares(columns, stars)
    errors = np.abs(stars - np.clip(linear.predict(columns), 1, 5)) / spreads
    # One id's errors go together, so the fewer ids hold most ratings, the less sure a quantile is.
    margin = (1 - _USUAL_COVERAGE) * np.linalg.norm(counts) / counts.sum()
    own = np.quantile(errors, _USUAL_COVERAGE + margin)
    usual = np.interp(_USUAL_COVERAGE, _LEVELS, quantiles)
    return NewIdBlend(linear, float(own / usual) if min(own, usual) > 0 else 1.0)


def _least_squares(columns: np.ndarray, targets: np.ndarray) -> Linear:
    means = columns.mean(axis=0)
    table = np.column_stack([columns - means, targets - targets.mean()])
    products = np.einsum("ij,ik->jk", table, table)
    gram, moments, squares = products[:-1, :-1], products[:-1, -1], products[-1, -1]
    error_variance = max(squares - moments @ np.linalg.lstsq(gram, moments)[0], 0) / len(targets)
    penalty = np.eye(len(gram)) * (error_variance / _WEIGHT_DEVIATION**2 + 1e-9)
    weights = np.linalg.lstsq(gram + penalty, moments)[0]
    return Linear(weights, float(targets.mean() - means @ weights))
