"""Columns of times."""

from typing import Any

import numpy as np
import pandas as pd


def read_times(column: Any) -> np.ndarray:
    """Datetimes or Unix seconds, as float64 seconds."""
    times = pd.Series(column).infer_objects()
    if pd.api.types.infer_dtype(times) in ("date", "datetime", "datetime64"):
        times = (pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    if times.dtype.kind not in "iuf":
        raise ValueError(
            f"Times must be datetimes or Unix seconds, but they look like {times.iloc[0]!r}. "
            "Convert text with pandas.to_datetime."
        )
    seconds = times.to_numpy(dtype=np.float64, na_value=np.nan)
    if not (is_finite := np.isfinite(seconds)).all():
        raise ValueError(f"The time in row {is_finite.argmin()} (counting from 0) is missing.")
    return seconds
