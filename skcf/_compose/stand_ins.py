"""Predict for a *visitor*, a user outside the model, with a regressor that needs known users.

Known users stand in. They come from the visitor's *peers*, who share most items with the visitor.
"""

from collections.abc import Callable

import numpy as np

from skcf._data.queries import Answers, Detail, Queries
from skcf._data.sparse import row_codes
from skcf._data.visitor import Answerer, Visitor
from skcf._input.ids import Ids
from skcf._input.names import USER

_N_STAND_INS = 10  # Each costs a prediction of every item.
_PRIOR_ITEMS = 2  # Agreement on one item is often a fluke.


def through_stand_ins(answer: Callable[[Queries, Detail], Answers], visitor: Visitor) -> Answerer:
    """The mean of its answers for the most alike known users, shifted to the visitor's bias."""
    ratings = visitor.ratings
    stand_ins = _stand_ins(visitor)
    shift = (visitor.bias() - ratings.biases.users[stand_ins].mean()) * ratings.stars.unit

    def shifted_mean(predictions: np.ndarray) -> np.ndarray:
        return ratings.clip(predictions.reshape(len(stand_ins), -1).mean(axis=0) + shift)

    def answer_for_visitor(queries: Queries, detail: Detail) -> Answers:
        n_queries = len(queries.items)
        repeated = queries.select(np.tile(np.arange(n_queries), len(stand_ins)))
        users = Ids(ratings.users, np.repeat(stand_ins, n_queries), "user")
        found = answer(repeated._replace(users=users.codes, user_ids=users), detail)
        components = None
        if found.components:
            components = {name: shifted_mean(x) for name, x in found.components.items()}
        return Answers(shifted_mean(found.mean), components=components)

    return answer_for_visitor


def _stand_ins(visitor: Visitor) -> np.ndarray:
    """The peers with the least mean squared difference from the visitor; with none, any users."""
    ratings, peers = visitor.ratings, visitor.peers
    if len(peers) == 0:
        return np.unique(np.linspace(0, len(ratings.users) - 1, _N_STAND_INS).astype(np.int32))
    starts, items, entries = ratings.rows_of(USER, peers)
    is_shared = np.isin(items, visitor.items)
    own_stars = visitor.stars[np.searchsorted(visitor.items, items[is_shared])]
    peers_stars = ratings.stars.to_units(ratings.values[entries[is_shared]])
    squares = np.square(peers_stars - own_stars)
    rows = row_codes(starts)[is_shared]
    sums = np.bincount(rows, squares, minlength=len(peers))
    counts = np.bincount(rows, minlength=len(peers))
    prior = squares.mean() if len(squares) else 0
    distances = (sums + _PRIOR_ITEMS * prior) / (counts + _PRIOR_ITEMS)
    return peers[np.argsort(distances, kind="stable")[:_N_STAND_INS]].astype(np.int32)
