"""The units of Unix times, and a table's column of times as seconds since 1970."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from skcf._input.cells import distinct_texts, refuse
from skcf._input.dates import (
    DTYPE,
    digit_date_among,
    in_utc,
    parse_dates,
    parse_digit_dates,
    parse_uniform_iso,
)

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Unix seconds from 1973 to 5138. The range spans a factor of 1000, so it fits only one unit.
EARLIEST_STAMP, LATEST_STAMP = 10**8, 10**11

# It ends an error about a date. The parsers put a strptime format in the place of `{}`.
_CONVERT = 'Correct it, or convert the column with pandas.to_datetime(column, format="{}").'


def unix_unit(stamp: float) -> str:
    """The unit of a Unix time, told by its size."""
    return next((unit for unit, n in PER_SECOND.items() if stamp < LATEST_STAMP * n), "ns")


def is_implausible(stamps: np.ndarray, unit: str) -> np.ndarray:
    """Which Unix times are too small or too large to be in this unit."""
    per_second = PER_SECOND[unit]
    return (stamps < EARLIEST_STAMP * per_second) | (stamps >= LATEST_STAMP * per_second)


def to_microseconds(stamps: np.ndarray, unit: str) -> np.ndarray:
    """Unix times in a unit as whole microseconds."""
    scaled = stamps // 1000 if unit == "ns" else stamps * (10**6 // PER_SECOND[unit])
    return scaled.round().astype(np.int64) if scaled.dtype.kind == "f" else scaled


def labelled(column: Any) -> pd.Series:
    """A table's column of times, with the labels by which errors name its rows."""
    rows = pd.RangeIndex(len(column), name="row at position")
    return pd.Series(column, name="time").set_axis(rows)


def read_moment(moment: Any, near: float | None = None) -> float:
    """One time, in seconds, as `read_times` reads it. ISO text may stop at the year or month."""
    if isinstance(moment, str):
        with suppress(ValueError):
            moment = pd.to_datetime(moment, format="ISO8601")
    return read_times([moment], near)[0]


def read_times(column: Any, near: float | None = None) -> np.ndarray:
    """Datetimes, written dates or Unix times, as float64 seconds. Small numbers are seconds.

    Numbers such as 20240311 are dates, unless they lie closer to `near` when read as seconds.
    Pass a time that the model holds, so that a few later numbers are read like those of `fit`.
    """
    times = pd.Series(column).infer_objects()
    if isinstance(times.dtype, pd.CategoricalDtype):
        times = pd.Series(np.asarray(times)).infer_objects()
    if (is_missing := times.isna().to_numpy()).any():
        raise ValueError(
            f"The time in row {is_missing.argmax()} (counting from 0) is missing. "
            "Drop or correct that row."
        )
    if times.dtype.kind in "iuf":
        return _from_numbers(times, near)
    if times.dtype.kind == "M" or pd.api.types.infer_dtype(times) in ("date", "datetime"):
        return _seconds(in_utc(times))
    if (dates := parse_uniform_iso(times)) is not None:
        return _seconds(dates)
    times = labelled(times)
    if isinstance(times.iloc[0], str) and times.iloc[0].isdigit():
        numbers = pd.to_numeric(times, errors="coerce")
        refuse(times, numbers.isna(), "is not a number like the others. Correct it.")
        return _from_numbers(numbers, near)
    texts, codes = distinct_texts(times)
    return _seconds(parse_dates(texts, _CONVERT))[codes]


def _seconds(dates: pd.Series | np.ndarray) -> np.ndarray:
    return np.asarray(dates, DTYPE).view(np.int64) / 1e6


def _is_nearer_as_date(digits: str, near: float) -> bool:
    """Whether a number such as 20240311 lies closer to `near` as a date than as a Unix time."""
    month = datetime(int(digits[:4]), int(digits[4:6]), 1, tzinfo=UTC).timestamp()
    seconds = int(digits) / PER_SECOND[unix_unit(int(digits))]
    return abs(month - near) < abs(seconds - near)


def _from_numbers(numbers: pd.Series, near: float | None) -> np.ndarray:
    """Dates in digits or Unix times as seconds. The largest number tells the unit of all."""
    stamps = numbers.to_numpy(np.float64 if numbers.dtype.kind == "f" else np.int64)
    example = digit_date_among(stamps)
    if example and (near is None or _is_nearer_as_date(example, near)):
        return _seconds(parse_digit_dates(labelled(stamps), example, _CONVERT))
    unit = unix_unit(stamps[np.isfinite(stamps)].max(initial=0))
    # Numbers too small to be Unix times are not refused.
    is_unfit = ~np.isfinite(stamps) | ((stamps >= EARLIEST_STAMP) & is_implausible(stamps, unit))
    if is_unfit.any():
        raise ValueError(
            f"The time in row {is_unfit.argmax()} (counting from 0) is {stamps[is_unfit][0]}, "
            f"not a plausible Unix time in {unit!r} like the others. Correct it."
        )
    return stamps.astype(np.float64) if unit == "s" else to_microseconds(stamps, unit) / 1e6
