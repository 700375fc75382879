"""The user's y."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d


def read_target(y: Any, n_rows: int, rating_range: tuple[float, float] | None = None) -> np.ndarray:
    """The ratings as finite float64."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    given = np.asarray(y)
    if given.ndim != 1 or given.dtype.kind == "c":
        given = column_or_1d(given, warn=True)
    if len(given) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(given)} ratings."
        )
    if given.dtype.kind in "mM":
        raise ValueError(f"y must hold ratings, but it holds times ({given.dtype}).")
    numbers = given if given.dtype.kind in "biuf" else pd.to_numeric(given, errors="coerce")
    ratings = np.asarray(numbers, dtype=np.float64)
    if not (is_finite := np.isfinite(ratings)).all():
        row = int(is_finite.argmin())
        found = "missing (NaN)" if pd.isna(given[row]) else repr(given[row : row + 1].tolist()[0])
        raise ValueError(
            f"The rating in row {row} (counting from 0) is {found}, not a finite number. "
            "Drop or correct that row."
        )
    if rating_range is not None:
        low, high = np.array(rating_range, given.dtype if given.dtype.kind == "f" else np.float64)
        is_outside = (ratings < low) | (ratings > high)
        if is_outside.any():
            row = int(is_outside.argmax())
            raise ValueError(
                f"The rating in row {row} (counting from 0) is {ratings[row]:g}, outside "
                f"rating_range={rating_range}. Correct the row or widen the range."
            )
        ratings = np.clip(ratings, *rating_range)  # float32's 0.3 is a little over 0.3.
    return ratings
