"""Columns of times, and the one reading of Unix times."""

from typing import Any

import numpy as np
import pandas as pd

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Unix seconds from 1973 to 5138. The range spans a factor of 1000, so it fits only one unit.
EARLIEST_STAMP, LATEST_STAMP = 10**8, 10**11


def unix_unit(stamp: float) -> str:
    """The unit of a Unix time, told by its size."""
    return next((unit for unit, n in PER_SECOND.items() if stamp < LATEST_STAMP * n), "ns")


def is_implausible(stamps: np.ndarray, unit: str) -> np.ndarray:
    """Which Unix times are too small or too large to be in this unit."""
    per_second = PER_SECOND[unit]
    return (stamps < EARLIEST_STAMP * per_second) | (stamps >= LATEST_STAMP * per_second)


def to_microseconds(stamps: np.ndarray, unit: str) -> np.ndarray:
    scaled = stamps // 1000 if unit == "ns" else stamps * (10**6 // PER_SECOND[unit])
    return scaled.round().astype(np.int64) if scaled.dtype.kind == "f" else scaled


def read_times(column: Any) -> np.ndarray:
    """Datetimes or Unix times, as float64 seconds. Small numbers are seconds."""
    times = pd.Series(column).infer_objects()
    if isinstance(times.dtype, pd.CategoricalDtype):
        times = pd.Series(np.asarray(times)).infer_objects()
    if (is_missing := times.isna().to_numpy()).any():
        raise ValueError(f"The time in row {is_missing.argmax()} (counting from 0) is missing.")
    if times.dtype.kind == "M" or pd.api.types.infer_dtype(times) in ("date", "datetime"):
        moments = pd.DatetimeIndex(pd.to_datetime(times, utc=True)).tz_localize(None)
        return moments.to_numpy("datetime64[us]").view(np.int64) / 1e6
    if times.dtype.kind not in "iuf":
        raise ValueError(
            f"Times must be datetimes or Unix seconds, but they look like {times.iloc[0]!r}. "
            "Convert text with pandas.to_datetime."
        )
    stamps = times.to_numpy(np.float64 if times.dtype.kind == "f" else np.int64)
    unit = unix_unit(stamps[np.isfinite(stamps)].max(initial=0))
    is_unfit = ~np.isfinite(stamps) | ((stamps >= EARLIEST_STAMP) & is_implausible(stamps, unit))
    if is_unfit.any():
        raise ValueError(
            f"The time in row {is_unfit.argmax()} (counting from 0) is {stamps[is_unfit][0]}, "
            f"not a plausible Unix time in {unit!r} like the others. Convert the column with "
            "pandas.to_datetime(times, unit=...)."
        )
    return stamps.astype(np.float64) if unit == "s" else to_microseconds(stamps, unit) / 1e6
