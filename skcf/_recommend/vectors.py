"""How far two items have the same users, and a vector for every item."""

import numpy as np

from skcf._data.products import as_rows, largest, with_values
from skcf._data.sparse import lengths, select_rows
from skcf._data.svd import normalize_rows
from skcf._recommend.log import EventLog
from skcf._recommend.signals import svd
from skcf._recommend.tables import Tables
from skcf._utils.blas import one_blas_thread
from skcf._utils.parallel import blocks, run_in_turn

_N_NEAREST = 20  # items, from whose vectors a rare one gets its own. Further ones weigh little.


def nearest_by_users(
    log: EventLog, items: np.ndarray, size: int, is_allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each item, the `size` allowed ones whose users have the largest cosines with its own.

    Also returns those cosines, which come from a sample where users are many. Empty places have 0.
    """
    users_of = select_rows(log.short_columns, items)
    # Only these users' rows are scaled, so that one query does not cost a pass over the log.
    users, places = np.unique(users_of.columns, return_inverse=True)
    users_of = users_of._replace(columns=places.astype(np.uint32))
    items_of = select_rows(log.short_rows, users)
    scales = is_allowed[items_of.columns] / np.sqrt(log.item_counts[items_of.columns])
    items_of = with_values(items_of, scales)
    size = min(size, log.n_items)
    others, sums = largest(users_of, items_of, log.n_items, size, skipped=as_rows(items[:, None]))
    # The cosine is the share of the sampled users who have the other, times √(own / other count).
    own_scales = np.sqrt(log.item_counts[items]) / np.maximum(lengths(users_of), 1)
    return others, (sums * own_scales[:, None]).clip(0, 1).astype(np.float32)


def vectors_of_all(log: EventLog, tables: Tables) -> np.ndarray:
    """The vectors of the `svd` family, by item code. They are learnt here if the model has none.

    Rare and recent items are not in its table, and get the mean direction of their nearest ones.
    """
    if len(tables.vectors):
        common_items, table = tables.common_items, tables.vectors[0]
    else:
        with one_blas_thread():
            common_items, table = log.common_items, svd.TABLE.learn(log, run_in_turn)
    vectors = np.zeros((log.n_items, table.shape[1]), np.float32)
    vectors[common_items] = table

    has_vector = np.zeros(log.n_items, bool)
    has_vector[common_items] = True
    others = np.flatnonzero(~has_vector)
    for block in blocks(len(others), cost=_N_NEAREST * table.shape[1]):
        nearest, cosines = nearest_by_users(log, others[block], _N_NEAREST, has_vector)
        vectors[others[block]] = normalize_rows(np.einsum("il,ilk->ik", cosines, vectors[nearest]))
    return vectors
