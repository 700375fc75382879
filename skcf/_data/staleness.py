"""When so many rows have been added or removed since a fit that it is time for another."""

# On validation rows, a window that rolls further falls 0.005 of RMSE behind a new fit.
_MOST_REPLACED = 0.1


def changed_share(n_changed: int, n_learnt: int, n_now: int) -> float:
    """Rows added plus rows removed, over the rows that were learnt from or the fewer now held."""
    return n_changed / min(n_learnt, n_now)


def is_fit_due(n_changed: int, n_learnt: int, n_now: int) -> bool:
    """Whether the ratings have doubled or halved, or a tenth of them have been replaced."""
    n_replaced = (n_changed - abs(n_now - n_learnt)) / 2
    return changed_share(n_changed, n_learnt, n_now) > 1 or n_replaced > _MOST_REPLACED * n_now
