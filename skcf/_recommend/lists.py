"""From a request to each user's top items: by interest, times any chance of a like.

*Interest* is the chance of picking an item up. It is worked out for a *shortlist* of candidates,
and for further ones where need be. Within a batch, each user has a row of items, in which an empty
place has the interest −1. A *visitor* is someone who brings their own history with the request.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from skcf._compose.native import NativeMember
from skcf._data.queries import Queries
from skcf._data.sparse import lengths
from skcf._input.ids import Ids
from skcf._input.names import USER
from skcf._kernels.scoring import N_SAFE, SHORTLIST
from skcf._recommend.cold_start import best_cold_items, lift
from skcf._recommend.model import RankingModel
from skcf._recommend.request import Request
from skcf._recommend.scorer import SHORTLIST_ONLY, Depth
from skcf._utils.parallel import ONE_THREAD, Workers

# Rough costs, by which the work is shared out.
_SECONDS_PER_ITEM = 1.5e-7  # that is scored
_SECONDS_PER_EVENT = 1e-6  # of a history
_ITEMS_PER_BATCH = 256 * SHORTLIST  # This bounds a batch's memory.


class Lists(NamedTuple):
    """One entry for each listed item, in order of the request's row and then of rank."""

    rows: np.ndarray
    items: np.ndarray
    ranks: np.ndarray
    scores: np.ndarray
    predictions: np.ndarray  # without ratings, the scores again


def columns_of_lists(
    request: Request, model: RankingModel, n: int, workers: Workers
) -> dict[str, np.ndarray]:
    """The lists with raw ids, by the names that `recommend` gives its columns."""
    lists = top_items(request, model, n, workers)
    columns = {"user": request.users[lists.rows]} if request.history is None else {}
    columns["item"] = request.item_ids(model)[lists.items]
    columns |= {"rank": lists.ranks, "score": lists.scores}
    if model.member is not None:
        columns["rating"] = lists.predictions
    return columns


def table_of_lists(request: Request, model: RankingModel, n: int, workers: Workers) -> pd.DataFrame:
    """The lists as `recommend` returns them."""
    columns = columns_of_lists(request, model, n, workers)
    table = pd.DataFrame(dict(enumerate(columns.values())), copy=False)
    table.columns = _index_of(*columns).view()
    return table


@cache
def _index_of(*names: str) -> pd.Index:
    """These names of columns as an index, which would take a tenth of one list's time to make."""
    return pd.Index(names)


def top_items(request: Request, model: RankingModel, n: int, workers: Workers) -> Lists:
    """Each user's `n` best items, made in batches that the workers share."""
    if len(request.users) == 0:
        return Lists(*np.empty((3, 0), np.int64), *np.empty((2, 0)))
    if len(request.users) == 1:  # The batching below would add a third to its time.
        return _top_of_batch(request, model, n, workers)

    # A batch is as wide as its widest row, so users with many candidates go together.
    depths = np.maximum(np.broadcast_to(_depths(request, model, n), len(request.users)), SHORTLIST)
    order = np.argsort(depths, kind="stable")
    n_events = request.cases.stops - request.cases.firsts
    costs = depths * _SECONDS_PER_ITEM + n_events * _SECONDS_PER_EVENT
    chunks = []
    for chunk in workers.split(costs[order]):
        batch_numbers = np.cumsum(depths[order[chunk]]) // _ITEMS_PER_BATCH
        batches = np.split(order[chunk], np.flatnonzero(np.diff(batch_numbers)) + 1)
        chunks.append([(rows, request.of(rows)) for rows in batches])
    # With only one chunk, the workers are free for the rating model.
    shared = (model, n, workers) if len(chunks) == 1 else (model.prepared(), n, ONE_THREAD)
    found = workers.map(_top_of_chunk, shared, chunks, "recommend")

    parts = [lists for chunk_lists in found for lists in chunk_lists]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    by_row = np.argsort(columns[0], kind="stable")
    return Lists(*(column[by_row] for column in columns))


def _n_offered(request: Request, model: RankingModel) -> np.ndarray:
    """How many items the candidates or the catalogue offer to each user, or to all alike."""
    choice = request.choice
    if choice.candidates is not None:
        return lengths(choice.candidates)
    if choice.allowed is not None:
        return np.array([np.count_nonzero(choice.allowed)])
    return np.array([len(model.catalogue) + len(request.unknown_items)])


def _depths(request: Request, model: RankingModel, n: int) -> np.ndarray:
    """How many items to consider for each user, or for all alike."""
    n_offered = np.maximum(_n_offered(request, model), 1)
    if request.choice.candidates is not None or model.rank_by == "rating":
        return n_offered
    return np.minimum(n_offered, max(SHORTLIST, 3 * n))  # room for ratings or rules to reorder


def _depth_of_batch(request: Request, model: RankingModel, n: int) -> Depth:
    """The most items to consider for any user and, unless that is all, the most of one group."""
    n_items = int(_depths(request, model, n).max())
    if request.rules.groups is None or n_items >= _n_offered(request, model).max():
        return Depth(n_items, quota=n_items)
    return Depth(n_items, quota=request.rules.groups.quota(n_items, n))


def _top_of_chunk(
    shared: tuple[RankingModel, int, Workers], batches: list[tuple[np.ndarray, Request]]
) -> list[Lists]:
    """The lists of some batches, each of which comes with its rows in the whole request."""
    found = []
    for rows, request in batches:
        lists = _top_of_batch(request, *shared)
        found.append(lists._replace(rows=rows[lists.rows]))
    return found


def _top_of_batch(request: Request, model: RankingModel, n: int, workers: Workers) -> Lists:
    """Each user's `n` best items, for few enough users to be scored at once."""
    items, interest = _in_order_of_interest(request, model, n)
    if model.member is None:
        scores = predictions = interest
        is_listed = interest >= 0
    else:
        scores, predictions = _scores_with_ratings(request, model, items, interest, n, workers)
        scores, predictions, items = _sort_rows(scores, predictions, items)
        is_listed = scores > -np.inf
    if request.rules.groups is not None:
        is_listed &= request.rules.within_limit(items)
    ranks = is_listed.cumsum(axis=1)
    cells = np.nonzero(is_listed & (ranks <= n))
    return Lists(cells[0], items[cells], ranks[cells], scores[cells], predictions[cells])


def _sort_rows(scores: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """All these arrays, with each row in order of falling score. Ties keep their order."""
    order = np.argsort(-scores, axis=1, kind="stable")
    order += np.arange(len(order))[:, None] * order.shape[1]  # places in the flattened arrays
    return [array.take(order) for array in (scores, *others)]


def _in_order_of_interest(
    request: Request, model: RankingModel, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """A row of items for each user, and the interest in them, highest first.

    Unless the model ranks by rating, the interest is multiplied by the factors of the rules.
    """
    choice, rules = request.choice, request.rules
    depth = _depth_of_batch(request, model, n)
    # An item from beyond the shortlist never has more interest than the best `N_SAFE` on it.
    needs_further = (
        choice.is_filtered or not rules.is_plain or n > N_SAFE or model.rank_by == "rating"
    )
    further = depth if needs_further else SHORTLIST_ONLY
    if not rules.is_plain:
        n_kept = None  # Any item that is scored may make the list.
    elif model.member is None and model.affinity is None:
        n_kept = min(n, depth.n_items)  # The order of interest is final.
    else:
        n_kept = depth.n_items
    scorer, events = model.interest.scorer, request.events(model)
    items, interest = scorer.best(events, request.cases, choice, rules, further, n_kept)

    has_cold_items = model.affinity is not None or len(request.unknown_items) > 0
    if has_cold_items:
        items, interest = _with_cold_items(request, model, items, interest, depth)
    is_scaled = rules.factors is not None and model.rank_by == "interest"
    if is_scaled:
        interest = rules.scaled(items, interest)
    if has_cold_items or is_scaled:
        interest, items = _sort_rows(interest, items)
    return items, interest


def _with_cold_items(
    request: Request, model: RankingModel, items: np.ndarray, interest: np.ndarray, depth: Depth
) -> tuple[np.ndarray, np.ndarray]:
    """These rows of items and of interest, each followed by the user's best with no events."""
    if model.affinity is None:
        tastes = np.empty((len(items), 0))
    else:
        histories = request.own_items(model)
        tastes, is_new = model.affinity.of_users(request.users, histories, model.features[USER])
        # Without a history, interest goes by trends alone, so the user's features tilt it.
        vectors = model.affinity.vectors[items[is_new]]
        interest[is_new] *= lift(np.einsum("uk,uik->ui", tastes[is_new], vectors))
    cold_items, cold_interest = best_cold_items(
        model.new_items, len(request.unknown_items), tastes, request.choice, request.rules, depth
    )
    return np.hstack([items, cold_items]), np.hstack([interest, cold_interest])


def _scores_with_ratings(
    request: Request,
    model: RankingModel,
    items: np.ndarray,
    interest: np.ndarray,
    n: int,
    workers: Workers,
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and predicted ratings of the items that could make the top `n`; else −∞."""
    scores, predictions = np.full((2, *items.shape), -np.inf)
    rater = Rater(request, model, workers)
    rules = request.rules

    def rate(is_wanted: np.ndarray) -> None:
        cells = np.nonzero(is_wanted & (interest >= 0) & (scores == -np.inf))
        if len(cells[0]) == 0:
            return
        predictions[cells], spread = rater.rate(cells[0], items[cells])
        if model.rank_by == "rating":
            # A candidate that the model knows nothing about comes last.
            ratings = np.where(interest[cells] > 0, predictions[cells], model.ratings.low)
            origin = min(model.ratings.low, 0)  # A boost must not lower a negative rating.
            scores[cells] = origin + rules.scaled(items[cells], ratings - origin)
        else:
            # The chance of a like: that a normally distributed rating is above the cut.
            gaps = predictions[cells] - model.cut
            margin = np.divide(gaps, spread, out=np.zeros_like(gaps), where=spread > 0)
            scores[cells] = interest[cells] * ndtr(margin)

    if model.rank_by == "rating" or n >= items.shape[1]:
        rate(np.ones(items.shape[1], bool))
        return scores, predictions
    # Predicting is slow, so begin with the first 2·n that keep to the limits on groups.
    fits = rules.within_limit(items)
    rate(fits & (fits.cumsum(axis=1) <= 2 * n))
    # Any n of those make a list. A score is at most the interest, so most others cannot beat it.
    rate(interest > np.partition(scores, -n)[:, [-n]])
    return scores, predictions


class Rater:
    """The rating model's answers for the users of a request. A visitor is solved here, once."""

    def __init__(self, request: Request, model: RankingModel, workers: Workers) -> None:
        assert model.member is not None
        self.request = request
        self.model = model
        self.workers = workers
        self.item_ids = request.item_ids(model)
        visitor = request.visitor
        # A visitor's ratings include any that the model has of them, so they stand as a stranger.
        self.users = request.cases.users if visitor is None else np.full(1, -1, np.int32)
        self.for_visitor = None if visitor is None else model.member.for_visitor(visitor)

    def rate(self, rows: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predicted rating and its spread, for rows of the request and codes of items."""
        is_skcf_model = isinstance(self.model.member, NativeMember)
        is_asked = (items < len(self.model.catalogue)) | is_skcf_model
        if is_asked.all():
            return self._ask(rows, items)

        # Another library's regressor may refuse an unknown item, so biases stand in.
        ratings, visitor = self.model.ratings, self.request.visitor
        baselines = ratings.biases.predict(self.users[rows], np.full(len(rows), -1))
        if visitor is not None:
            baselines += visitor.bias()
        means = ratings.clip(ratings.stars.to_ratings(baselines))  # from the internal scale
        spreads = np.zeros(len(rows))
        if is_asked.any():
            means[is_asked], spreads[is_asked] = self._ask(rows[is_asked], items[is_asked])
        return means, spreads

    def _ask(self, rows: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rating model's own means and spreads, for rows of the request and codes of items."""
        model, visitor = self.model, self.request.visitor
        items = items.astype(np.int32)
        rated_items = np.where(items < len(model.ratings.items), items, -1)
        ids = Ids(self.request.users, rows, "user"), Ids(self.item_ids, items, "item")
        queries = Queries(
            model.ratings, self.users[rows], rated_items, *ids, features=model.features
        )
        if visitor is None or self.for_visitor is None:
            answers = model.answer(queries, self.workers, "spread")
            assert answers.spread is not None
            return answers.mean, answers.spread
        answers = self.for_visitor(queries.under_aliases(), "spread")
        if answers.spread is None:  # The visitor's own stands in.
            return answers.mean, np.full(len(rows), visitor.deviation() * model.ratings.stars.unit)
        return answers.mean, answers.spread
