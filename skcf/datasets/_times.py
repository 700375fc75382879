"""A file's raw column as times. Unlike a table's, it may have a `time_format`, and gaps."""

import numpy as np
import pandas as pd

from skcf._input.cells import NULLS, distinct_texts, refuse
from skcf._input.dates import (
    CLOCK,
    DTYPE,
    digit_date_among,
    in_utc,
    parse_dates,
    parse_digit_dates,
    parse_format,
    parse_uniform_iso,
)
from skcf._input.times import LATEST_STAMP, PER_SECOND, is_implausible, to_microseconds, unix_unit

NUMERIC_FORMATS = (*PER_SECOND, "excel")
_EXCEL_DAY_OF_1970 = 25569
_SET_FORMAT = 'Correct it, set time_col=False to leave times out, or set time_format="{}".'
_ADVICE = _SET_FORMAT.format("...")


def to_times(column: pd.Series, time_format: str | None) -> np.ndarray:
    """Times in UTC without a zone. An empty cell gives NaT."""
    if column.dtype.kind == "M":
        return in_utc(column).to_numpy()
    is_strptime = "%" in (time_format or "")
    if column.dtype.kind in "iuf" and not column.hasnans and not is_strptime:
        return _from_numbers(column, time_format)
    if time_format is None and (uniform := parse_uniform_iso(column)) is not None:
        return uniform.to_numpy()
    texts, codes = distinct_texts(column)
    is_filled = ~texts.isin(NULLS).to_numpy()
    times = np.full(len(texts), "NaT", DTYPE)
    if is_filled.any():
        times[is_filled] = _from_texts(texts[is_filled], time_format)
    return times[codes]


def _from_numbers(numbers: pd.Series, unit: str | None) -> np.ndarray:
    """Times from numbers in one of `NUMERIC_FORMATS`, or else dates in digits or Unix times."""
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
        values = np.round((values - _EXCEL_DAY_OF_1970) * 86400.0)
        unit = "s"
    limit = LATEST_STAMP * PER_SECOND[unit]
    refuse(numbers, (values <= -limit) | (values >= limit), f"is out of range. {_ADVICE}")
    return to_microseconds(values, unit).view(DTYPE)


def _from_texts(texts: pd.Series, time_format: str | None) -> pd.Series | np.ndarray:
    """Times from texts that are not empty. Without a format, the first says what all must be."""
    if time_format is not None and "%" in time_format:
        times = parse_format(texts, time_format)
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
