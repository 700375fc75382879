"""It suits your taste: its cosines with your items, along the main patterns of who has what."""

import numpy as np

from skcf._data.products import among, scaled
from skcf._data.svd import normalize_rows, sparse_singular_vectors
from skcf._recommend.log import EventLog, has_baskets, has_order
from skcf._recommend.signal import LAST, THIS_VISIT, Product, Signal, Vectors
from skcf._utils.parallel import Run

_RANK = 192  # On validation rows, 256 gained at most 0.3% of NDCG, and 128 lost up to 0.3%.
_N_ROUNDS = 3  # of subspace iteration. The ranker needs only rough vectors.
COUNT_OFFSET = 10  # Keeps tiny islands of users and items from taking the leading patterns.


def _directions(log: EventLog, run: Run) -> np.ndarray:
    """A unit vector for each of the most popular items, from a truncated SVD of who has what."""
    matrix = scaled(log.by_user, log.user_counts**-0.5, (log.item_counts + COUNT_OFFSET) ** -0.5)
    items = log.common_items
    # Near full rank, the vectors of a small log would be orthogonal, and say nothing.
    rank = max(min(_RANK, log.n_users // 4, len(items) // 4), 1)
    matrix = among(matrix, items, log.n_items)
    return normalize_rows(sparse_singular_vectors(matrix, len(items), rank, _N_ROUNDS, run))


TABLE = Vectors(_directions)
SIGNALS = [
    Signal("svd", TABLE, prior=0.1),
    Signal("svd, last", TABLE, LAST, needs=has_order),
    Signal("svd, this visit", TABLE, THIS_VISIT, needs=has_baskets),
    Signal("svd, squared", Product("svd", "svd")),
    Signal("svd × popularity", Product("svd", "popularity")),
]
