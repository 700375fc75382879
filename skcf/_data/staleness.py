"""When so many rows have been added or removed since a fit that it is time for another."""

# A share of the rows. On validation rows, a rolling window past it fell 0.005 RMSE behind a refit.
_MOST_REPLACED = 0.1


def changed_share(n_changed: int, n_learnt: int, n_now: int) -> float:
    """Rows added plus rows removed, over the smaller of the counts at the last fit and now."""
    return n_changed / min(n_learnt, n_now)


def is_fit_due(n_changed: int, n_learnt: int, n_now: int) -> bool:
    """Whether the ratings have doubled or halved, or a tenth of them have been replaced."""
    # Beyond the net growth or loss, each row that was added pairs with one that was removed.
    n_replaced = (n_changed - abs(n_now - n_learnt)) / 2
    return changed_share(n_changed, n_learnt, n_now) > 1 or n_replaced > _MOST_REPLACED * n_now
