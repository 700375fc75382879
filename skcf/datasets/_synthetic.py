"""Made-up ratings with the shape of real ones."""

import numpy as np
import pandas as pd

from skcf._data.sparse import starts_of
from skcf._utils.checks import check_count, check_number, check_rating_range, draw_seed
from skcf._utils.parallel import blocks_of_rows

# In stars from 1 to 5, to resemble film ratings.
_MEAN = 3.4
_BIAS_DEVIATION = 0.35
_PRODUCT_DEVIATION = 0.6  # of the dot product of a user's and an item's factors
# Deviations of the log of a user's activity and of an item's popularity, for long tails.
_USER_TAIL = 1.1
_ITEM_TAIL = 1.6


def make_ratings(
    n_users: int = 300,
    n_items: int = 200,
    n_ratings: int | None = None,
    *,
    n_factors: int = 5,
    noise: float = 0.5,
    rating_range: tuple[float, float] = (1, 5),
    step: float | None = 1,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[pd.DataFrame, pd.Series]:
    """Make up ratings: biases plus a low-rank matrix plus noise, with long-tailed counts.

    Every user has a rating, no pair repeats, and the rows come in random order.

    Parameters
    ----------
    n_users, n_items : int, default=300 and 200
        The ids run from 0 up to these. A rare item may get no rating.
    n_ratings : int, optional
        The number of rows, from `n_users` to `n_users * n_items`. By default 30 for each user,
        or half of the pairs if that is fewer.
    n_factors : int, default=5
        The rank of the low-rank matrix.
    noise : float, default=0.5
        The deviation of the noise, in quarters of the rating range.
    rating_range : (float, float), default=(1, 5)
        The lowest and highest rating.
    step : float or None, default=1
        Ratings are rounded to multiples of this above the lowest. None leaves them continuous.
    random_state : int or RandomState, optional
        The same seed gives the same table.

    Returns
    -------
    X : DataFrame
        `user` and `item`.
    y : Series
        The ratings.

    Examples
    --------
    >>> from skcf.datasets import make_ratings
    >>> X, y = make_ratings(100, 50, 1000, random_state=0)
    >>> X.shape, float(y.max())
    ((1000, 2), 5.0)
    """
    n_users = check_count("n_users", n_users)
    n_items = check_count("n_items", n_items)
    if n_ratings is None:
        n_ratings = n_users * min(30, (n_items + 1) // 2)
    n_ratings = check_count("n_ratings", n_ratings, n_users, min(n_users * n_items, 2**31 - 1))
    n_factors = check_count("n_factors", n_factors)
    noise = check_number("noise", noise)
    low, high = check_rating_range(rating_range) or (1.0, 5.0)
    step = step and check_number("step", step)
    random = np.random.default_rng(draw_seed(random_state))

    counts = _user_counts(n_users, n_items, n_ratings, random)
    popularity = random.lognormal(0, _ITEM_TAIL, n_items)
    user_biases = random.normal(0, _BIAS_DEVIATION, n_users)
    item_biases = random.normal(0, _BIAS_DEVIATION, n_items)
    user_factors = random.normal(0, _PRODUCT_DEVIATION / np.sqrt(n_factors), (n_users, n_factors))
    item_factors = random.standard_normal((n_items, n_factors))

    # A block of users is drawn at a time, and its ratings go to shuffled rows.
    starts = starts_of(counts)
    shuffled = np.arange(n_ratings, dtype=np.int32)
    random.shuffle(shuffled)
    pairs = np.empty((2, n_ratings), np.int32)
    ratings = np.empty(n_ratings)
    for part in blocks_of_rows(starts):
        users, items = np.divmod(_draw_cells(counts[part], popularity, random), n_items)
        users += part.start
        stars = _MEAN + user_biases[users] + item_biases[items]
        stars += np.einsum("ij,ij->i", user_factors[users], item_factors[items])
        # From the scale of 1 to 5 to the distance above the lowest rating of `rating_range`.
        above_low = (stars + random.normal(0, noise, len(stars)) - 1) * (high - low) / 4
        rows = shuffled[starts[part.start] : starts[part.stop]]
        pairs[0, rows], pairs[1, rows] = users, items
        ratings[rows] = low + (np.round(above_low / step) * step if step else above_low)
    X = pd.DataFrame(pairs.T, columns=["user", "item"], copy=False)
    return X, pd.Series(np.clip(ratings, low, high, out=ratings), name="rating", copy=False)


def _user_counts(
    n_users: int, n_items: int, n_ratings: int, random: np.random.Generator
) -> np.ndarray:
    """Each user's number of ratings: from 1 to `n_items`, long-tailed, and `n_ratings` in all."""
    activity = random.lognormal(0, _USER_TAIL, n_users)
    counts = np.ones(n_users, np.int64)
    while (missing := n_ratings - counts.sum()) > 0:
        weights = activity * (counts < n_items)
        counts = np.minimum(counts + random.multinomial(missing, weights / weights.sum()), n_items)
    return counts


def _draw_cells(
    counts: np.ndarray, popularity: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Distinct items for each user, popular ones more often, as `user * n_items + item`."""
    n_items = len(popularity)
    chances = popularity / popularity.sum()
    cells = np.empty(0, np.int64)
    missing = counts
    for _ in range(8):  # Draw what is missing, and drop repeats. A few rounds serve most users.
        items = np.repeat(np.arange(n_items), random.multinomial(missing.sum(), chances))
        drawn = np.repeat(np.arange(len(counts)) * n_items, missing) + random.permutation(items)
        cells = np.sort(np.concatenate([cells, np.sort(drawn)]), kind="stable")
        cells = cells[np.diff(cells, prepend=-1) != 0]
        starts = np.searchsorted(cells, np.arange(len(counts) + 1) * n_items)
        missing = counts - np.diff(starts)
        # Those who are still short have most of the popular items, so flatten the chances a bit.
        chances = chances**0.8 / np.sum(chances**0.8)
    rest = []  # Any others draw evenly from the items that they lack.
    for user in np.flatnonzero(missing):
        rated = cells[starts[user] : starts[user + 1]] % n_items
        picks = random.choice(n_items - len(rated), missing[user], replace=False)
        # A pick counts unrated items only, so add the number of rated ones that come before it.
        skipped = np.searchsorted(rated - np.arange(len(rated)), picks, side="right")
        rest.append(user * n_items + picks + skipped)
    return np.concatenate([cells, *rest])
