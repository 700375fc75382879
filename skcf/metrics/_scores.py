"""The six scores of a list, for relevance that is yes or no."""

import numpy as np

from skcf._data.products import as_rows
from skcf._data.sparse import holds_entries, lengths
from skcf._kernels.rows import Rows

METRICS = "ndcg", "precision", "recall", "map", "mrr", "hit_rate"


def list_scores(lists: np.ndarray, relevant: Rows, k: int) -> dict[str, np.ndarray]:
    """Each of `METRICS` at `k`, by user. `lists` and `relevant` have a row of item codes for each.

    Every user must have a relevant item, and no list may repeat an item. Padding is never a hit.
    """
    n_users = len(lists)
    n_relevant = lengths(relevant)
    lists = lists[:, :k]
    hits = np.flatnonzero(holds_entries(relevant, as_rows(lists)))
    users, places = np.unravel_index(hits, lists.shape)
    ranks = places + 1  # of the hits, user by user

    def by_user(gains: np.ndarray) -> np.ndarray:
        """The sum over each user's hits."""
        return np.bincount(users, gains, n_users).astype(np.float64)

    n_hits = np.bincount(users, minlength=n_users)
    earlier_users_hits = np.cumsum(n_hits) - n_hits
    hits_so_far = np.arange(1, len(users) + 1) - earlier_users_hits[users]
    most_hits = np.minimum(n_relevant, k)
    ideal_gains = np.cumsum(_discounts(np.arange(1, most_hits.max(initial=0) + 1)))
    return {
        "ndcg": by_user(_discounts(ranks)) / ideal_gains[most_hits - 1],
        "precision": n_hits / k,
        "recall": n_hits / n_relevant,
        "map": by_user(hits_so_far / ranks) / most_hits,
        "mrr": by_user(np.where(hits_so_far == 1, 1 / ranks, 0)),
        "hit_rate": (n_hits > 0).astype(np.float64),
    }


def _discounts(ranks: np.ndarray) -> np.ndarray:
    return 1 / np.log2(ranks + 1)
