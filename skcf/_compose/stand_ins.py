"""A visitor's ratings from a regressor that can only be asked about the users that it knows."""

from collections.abc import Callable

import numpy as np

from skcf._data.queries import Answers, Detail, Queries
from skcf._data.sparse import row_codes
from skcf._data.visitor import Answerer, Visitor
from skcf._input.ids import Ids

_N_STAND_INS = 10
_PRIOR_ITEMS = 2  # Agreement on one item is often a fluke.


def through_stand_ins(answer: Callable[[Queries, Detail], Answers], visitor: Visitor) -> Answerer:
    """The mean of its answers for the most alike known users, moved to the visitor's bias."""
    ratings, users = visitor.ratings, _stand_ins(visitor)
    shift = (visitor.bias() - ratings.biases.users[users].mean()) * ratings.stars.unit

    def moved(values: np.ndarray) -> np.ndarray:
        return ratings.clip(values.reshape(len(users), -1).mean(axis=0) + shift)

    def answer_for_visitor(queries: Queries, detail: Detail) -> Answers:
        whose, rows = np.indices((len(users), len(queries.items))).reshape(2, -1)
        ids = Ids(ratings.users, users[whose], "user")
        found = answer(queries.select(rows)._replace(users=ids.codes, user_ids=ids), detail)
        components = found.components and {n: moved(x) for n, x in found.components.items()}
        return Answers(moved(found.mean), components=components)

    return answer_for_visitor


def _stand_ins(visitor: Visitor) -> np.ndarray:
    """The peers whose ratings are nearest to the visitor's; with no peers, any users."""
    ratings, peers = visitor.ratings, visitor.peers
    if len(peers) == 0:
        return np.unique(np.linspace(0, len(ratings.users) - 1, _N_STAND_INS).astype(np.int32))
    starts, items, entries = ratings.rows_of(0, peers)
    is_shared = np.isin(items, visitor.items)
    own = visitor.stars[np.searchsorted(visitor.items, items[is_shared])]
    squares = np.square(ratings.stars.to_units(ratings.values[entries[is_shared]]) - own)
    rows, usual = row_codes(starts)[is_shared], squares.mean() if len(squares) else 0
    sums, counts = (np.bincount(rows, terms, len(peers)) for terms in (squares, None))
    distances = (sums + _PRIOR_ITEMS * usual) / (counts + _PRIOR_ITEMS)
    return peers[np.argsort(distances, kind="stable")[:_N_STAND_INS]].astype(np.int32)
