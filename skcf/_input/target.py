"""The user's y and `sample_weight`."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from skcf._input.names import usual_columns
from skcf._input.table import Table, without_arrow_dictionary

_NET_RETURNS = 'Take any returns off their orders, as docs/shop.md shows under "Netting returns".'


def read_target(
    y: Any,
    n_rows: int,
    rating_range: tuple[float, float] | None = None,
    held: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """The ratings as finite float64.

    To learn from them, pass the ratings `held` so far, which are none at `fit`. Typos far outside
    the scale are then refused, unless `rating_range` admits them. Rows whose weight is 0 are
    not checked.
    """
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    given = np.asarray(without_arrow_dictionary(y))
    if given.ndim != 1 or given.dtype.kind == "c":
        given = column_or_1d(given, warn=True)
    if len(given) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(given)} ratings."
        )
    if given.dtype.kind in "mM":
        raise ValueError(f"y must hold ratings, but it holds times ({given.dtype}).")
    ratings = _as_floats(given)
    if weights is not None:
        ratings = np.where(weights == 0, 0, ratings)
    if not (is_finite := np.isfinite(ratings)).all():
        row = int(is_finite.argmin())
        found = "missing (NaN)" if pd.isna(given[row]) else repr(given[row : row + 1].tolist()[0])
        raise ValueError(
            f"The rating in row {row} (counting from 0) is {found}, not a finite number. "
            "Drop or correct that row."
        )
    if rating_range is not None:
        # The limits are rounded as the ratings were: float32's 0.3 is a little over 0.3.
        low, high = np.array(rating_range, given.dtype if given.dtype.kind == "f" else np.float64)
        is_outside = (ratings < low) | (ratings > high)
        if weights is not None:
            is_outside &= weights != 0
        if is_outside.any():
            row = int(is_outside.argmax())
            raise ValueError(
                f"The rating in row {row} (counting from 0) is {ratings[row]:g}, outside "
                f"rating_range={rating_range}. Correct the row or widen the range."
            )
        ratings = np.clip(ratings, *rating_range)
    elif held is not None:
        _refuse_typos(ratings, held, weights)
    return ratings


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """One finite float64 for each row, none negative and not all zero."""
    if sample_weight is None:
        return None
    given = np.asarray(without_arrow_dictionary(sample_weight))
    given = np.full(n_rows, given) if given.ndim == 0 else given
    if given.shape != (n_rows,):
        raise ValueError(
            f"sample_weight needs one number for each of the {n_rows} rows, but has the shape "
            f"{given.shape}."
        )
    if given.dtype.kind in "mMc":
        raise ValueError(f"sample_weight must hold plain numbers, but it holds {given.dtype}.")
    weights = _as_floats(given)
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        row = int(is_valid.argmin())
        raise ValueError(
            f"The sample_weight in row {row} (counting from 0) is {given[row]}, but a weight must "
            f"be a finite number, and not negative. The weight 0 leaves a row out. {_NET_RETURNS}"
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so no row is left.")
    return weights


def refuse_returns(table: Table) -> None:
    """Raise if a log's column of quantities has negative ones, which would count as purchases."""
    for position in usual_columns(table.names or (), "count"):
        quantities = pd.to_numeric(pd.Series(table.column(position)), errors="coerce")
        n_returns = (quantities < 0).sum()
        if n_returns:
            raise ValueError(
                f"The column {table.labels[position]!r} is negative in {n_returns:,} of the rows, "
                f"but every row would count as a purchase. {_NET_RETURNS} If these are no returns, "
                "drop that column."
            )


def _as_floats(values: np.ndarray) -> np.ndarray:
    """The values as float64, with NaN for any that is no number."""
    if values.dtype.kind not in "biuf":
        values = pd.to_numeric(values, errors="coerce")
    return np.asarray(values, dtype=np.float64)


def _refuse_typos(ratings: np.ndarray, held: np.ndarray, weights: np.ndarray | None) -> None:
    """Raise if a handful of the new ratings lie far outside a scale that the others keep to.

    `held` are the ratings that the model has already. The thresholds are rules of thumb, which
    refuse a 999 among ratings of 1 to 5, but let a 10 and long-tailed counts pass.
    """
    new = ratings if weights is None else ratings[weights != 0]
    if len(held) and held.min() <= new.min() and new.max() <= held.max():
        return
    values = np.concatenate([held, new]) if len(held) else new
    if len(values) < 20:  # too few to show a scale
        return
    # The scale is what is left of a sample without a handful at each end: 0.5%, or up to five.
    sample = np.sort(values[:: len(values) // 20_000 + 1])
    up_to_five = min(len(sample) // 40 + 1, 5)
    handful = max(len(sample) // 200, up_to_five)
    scale = sample[handful:-handful]
    low, median, high = scale[[0, len(scale) // 2, -1]]
    if low == high:
        return
    # The size counts from zero, so that a few ones among fours and fives are not far.
    size = max(high, 0) - min(low, 0)
    for end, outwards, is_beyond in (high, size, np.greater), (low, -size, np.less):
        # Ratings crowd against the end of their scale, whereas a long tail thins out.
        n_at_end = np.sum(abs(scale - end) <= abs(median - end) / 4)
        far = end + 4 * outwards  # 25 at the top of a scale of 1 to 5
        if n_at_end < 2 * handful + 2 or not is_beyond(new, far).any():
            continue
        # A tail also fills the gap between the scale and its farthest values, and typos do not.
        n_far = np.sum(is_beyond(values, far))
        n_in_gap = np.sum(is_beyond(values, end + outwards)) - n_far
        if n_in_gap < n_far:
            is_typo = is_beyond(ratings, far)  # Rows without weight hold 0, which is never far.
            raise ValueError(
                f"The rating in row {is_typo.argmax()} (counting from 0) is "
                f"{ratings[is_typo][0]:g}, far outside the scale of {low:g} to {high:g} that the "
                "others keep to. Drop or correct that row or, if it is right, set a rating_range "
                "that includes it."
            )
