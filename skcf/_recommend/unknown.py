"""Candidates that the model knows nothing about, which come after all the others."""

from typing import NamedTuple

import numpy as np

from skcf._compose.native import NativeMember
from skcf._data.choice import Choice
from skcf._data.products import as_rows, largest
from skcf._data.queries import Queries
from skcf._input.ids import Ids
from skcf._recommend.ranking import Audience, Lists, RankingModel
from skcf._utils.parallel import Workers


class UnknownCandidates(NamedTuple):
    ids: np.ndarray  # sorted; their codes in a list follow those of the catalogue
    choice: Choice  # among these

    def appended_to(
        self, lists: Lists, model: RankingModel, audience: Audience, n: int, workers: Workers
    ) -> Lists:
        """Fill up the short lists, in order of id."""
        lengths = np.bincount(lists.rows, minlength=len(audience.codes))
        if len(short := np.flatnonzero(lengths < n)) == 0:
            return lists
        choice, n_ids = self.choice.of(short), len(self.ids)
        if choice.candidates is None:
            sources = as_rows(np.zeros((len(short), 1))), as_rows(np.arange(n_ids)[None])
        else:
            sources = as_rows(np.arange(len(short))[:, None]), choice.candidates
        items, sums = largest(*sources, n_ids, min(n, n_ids), choice.excluded, choice.allowed)
        ranks = lengths[short, None] + np.arange(1, items.shape[1] + 1)
        cells = np.nonzero((sums > 0) & (ranks <= n))
        rows, items = short[cells[0]], items[cells].astype(np.int64)
        if len(rows) == 0:
            return lists
        scores = np.full(len(rows), model.ratings.low if model.rank_by == "rating" else 0.0)
        codes = audience.codes[rows], np.full(len(rows), -1, np.int32)
        ids = Ids(audience.ids, rows, "user"), Ids(self.ids, items, "item")
        queries = Queries(model.ratings, *codes, *ids, features=model.features)
        found = ranks[cells], scores, rate_unknown(model, audience, queries, workers)
        return Lists.joined([lists, Lists(rows, len(model.catalogue) + items, *found)])


def rate_unknown(
    model: RankingModel, audience: Audience, queries: Queries, workers: Workers
) -> np.ndarray:
    """For unknown items. Another library's regressor may refuse them, so biases stand in."""
    if isinstance(model.member, NativeMember):
        return model.answerer(audience, None, workers)(queries, "mean").mean
    ratings, bias = model.ratings, audience.visit.visitor.bias() if audience.visit else 0
    stars = ratings.biases.predict(queries.users, queries.items) + bias
    return ratings.clip(ratings.stars.to_ratings(stars))
