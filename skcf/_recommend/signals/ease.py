"""People who have your items also have this, less what other items explain: EASE (Steck 2019).

Each of the most popular items, the *head*, is regressed on all the others, in closed form.
"""

import numpy as np
from scipy.linalg import lapack

from skcf._data.products import among, gram_matrix
from skcf._recommend.log import EventLog, has_order
from skcf._recommend.signal import DISLIKED, RECENT, DenseTable, Product, Signal


def _weights(log: EventLog) -> np.ndarray:
    """`-P / diag(P)` with a diagonal of zeros, where P is the inverse of the ridged Gram matrix."""
    gram = gram_matrix(among(log.by_user, log.head, log.n_items), len(log.head))
    gram[np.diag_indices_from(gram)] += len(log.by_user.columns) ** 0.5
    # That ridge keeps the condition number near √pairs at worst, so float32 will do.
    factor, _ = lapack.spotrf(gram.T, overwrite_a=True)
    upper, _ = lapack.spotri(factor, overwrite_c=True)
    weights = upper.T + upper  # LAPACK fills only one triangle.
    weights /= -upper.diagonal()
    np.fill_diagonal(weights, 0)
    return weights


TABLE = DenseTable(_weights)
SIGNALS = [
    Signal("ease", TABLE, prior=0.4, votes=0.5),
    Signal("ease, disliked", TABLE, DISLIKED, prior=-0.1),
    Signal("ease, recent", TABLE, RECENT, needs=has_order),
    Signal("ease, squared", Product("ease", "ease")),
]
