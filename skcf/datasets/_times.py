"""Conversion of a file's raw column to times. Unlike a table, it may have a format, and gaps."""

import numpy as np
import pandas as pd

from skcf._input.cells import NULLS, convert_text, refuse
from skcf._input.dates import (
    CLOCK,
    DTYPE,
    parse,
    parse_dates,
    parse_digit_dates,
    parse_uniform_iso,
)
from skcf._input.times import (
    LATEST_STAMP,
    PER_SECOND,
    digit_date_among,
    is_implausible,
    to_microseconds,
    unix_unit,
)

NUMERIC_FORMATS = (*PER_SECOND, "excel")
_EXCEL_DAY_OF_1970 = 25569
_SET_FORMAT = 'Correct it, set time_col=False to leave times out, or set time_format="{}".'
_ADVICE = _SET_FORMAT.format("...")


def to_times(column: pd.Series, time_format: str | None) -> pd.Series:
    """Times in UTC without a zone. An empty cell gives NaT."""
    if column.dtype.kind == "M":
        moments = pd.DatetimeIndex(pd.to_datetime(column, utc=True))
        return moments.tz_localize(None).astype(DTYPE).to_series()
    if column.dtype.kind in "iuf" and not column.hasnans and "%" not in (time_format or ""):
        return _from_numbers(column, time_format)
    if time_format is None and (times := parse_uniform_iso(column)) is not None:
        return times
    return convert_text(column, lambda texts: _from_text(texts, time_format))


def _from_numbers(numbers: pd.Series, unit: str | None) -> pd.Series:
    values = numbers.to_numpy(np.int64 if numbers.dtype.kind == "i" else np.float64)
    refuse(numbers, ~np.isfinite(values), f"is not a time. {_ADVICE}")
    if unit is None:
        if example := digit_date_among(values):
            return parse_digit_dates(numbers, example, _SET_FORMAT)
        unit = unix_unit(values[0])
        refuse(
            numbers,
            is_implausible(values, unit),
            f"is not a plausible Unix time in {unit!r}. Correct it or, if it is right, set "
            'time_format to the unit of all rows: "s", "ms" or "excel". '
            "To leave times out, set time_col=False.",
        )
    elif unit == "excel":
        values, unit = np.round((values - _EXCEL_DAY_OF_1970) * 86400.0), "s"
    limit = LATEST_STAMP * PER_SECOND[unit]
    refuse(numbers, (values <= -limit) | (values >= limit), f"is out of range. {_ADVICE}")
    return pd.Series(to_microseconds(values, unit).view(DTYPE), copy=False)


def _from_text(texts: pd.Series, time_format: str | None) -> pd.Series:
    present = ~texts.isin(NULLS).to_numpy()
    times = np.full(len(texts), "NaT", DTYPE)
    if present.any():
        times[present] = _from_filled_text(texts[present], time_format)
    return pd.Series(times)


def _from_filled_text(texts: pd.Series, time_format: str | None) -> pd.Series:
    if time_format is not None and "%" in time_format:
        times = parse(texts, time_format)
        refuse(texts, times.isna(), f"does not fit {time_format!r}. {_ADVICE}")
        return times
    if time_format is not None or texts.iloc[:1].str.fullmatch(r"-?\d+\.?\d*").item():
        numbers = pd.to_numeric(texts, errors="coerce")
        refuse(texts, numbers.isna(), f"is not a number. {_ADVICE}")
        return _from_numbers(numbers, time_format)
    refuse(
        texts,
        CLOCK.match(texts.iloc[0]) is not None,
        "is a clock time, but no column has its date. To leave times out, set time_col=False.",
    )
    return parse_dates(texts, _SET_FORMAT)
