"""Dates as seconds since 1970. A column of text has one order of day and month."""

import re
from typing import Any

import numpy as np
import pandas as pd

from skcf._input.dates import parse_uniform_iso

_DATE = re.compile(r"\d{1,4}([-/. ])(\d\d?|[A-Za-z]{3,9})\1\d|[A-Za-z]+ \d\d?,? \d{4}")
_DAY_AND_MONTH = re.compile(r"^(\d\d?)([-/. ])(\d\d?|[A-Za-z]{3,9})\2(\d{4}|\d\d)")


def is_date(text: str) -> bool:
    return bool(_DATE.match(text)) and not np.isnan(_seconds(text))


def read_dates(name: str, texts: list[str]) -> np.ndarray:
    """The seconds of each text, or NaN. Day and month are in the one order that fits all."""
    if (uniform := parse_uniform_iso(pd.Series(texts, dtype=object))) is not None:
        return seconds_of_dates(uniform)
    dates = [match for text in dict.fromkeys(texts) if (match := _DAY_AND_MONTH.match(text))]
    unclear = [date for date in dates if date[3].isdigit() and int(date[1]) != int(date[3])]
    fits_month_first = all(int(date[1]) <= 12 for date in unclear)
    fits_day_first = all(int(date[3]) <= 12 for date in unclear)
    if short := [date for date in dates if len(date[4]) == 2]:
        raise _refusal(name, short[0], "have no full year")
    if unclear and fits_month_first == fits_day_first:
        raise _refusal(name, unclear[0], "do not show one order of day and month")
    if not fits_month_first:  # pandas puts the month first wherever it can.
        texts = [_DAY_AND_MONTH.sub(r"\3\2\1\2\4", text) for text in texts]
    return seconds_of_dates(pd.Series(texts, dtype=object))


def _refusal(name: str, date: re.Match[str], problem: str) -> ValueError:
    month = "%m" if date[3].isdigit() else "%b" if len(date[3]) == 3 else "%B"
    year = "%Y" if len(date[4]) == 4 else "%y"
    clock = re.sub(
        r"\d+:\d+", "%H:%M", re.sub(r"\d+:\d+:\d+", "%H:%M:%S", date.string[date.end() :])
    )
    if re.search("[AP]M", clock):
        clock = re.sub("[AP]M", "%p", clock).replace("%H", "%I")
    x, pattern = f"table[{name!r}]", date[2].join(["%d", month, year]) + clock
    return ValueError(
        f"The feature {name!r} has dates, such as {date.string!r}, that {problem}. If they are "
        "names, convert it with astype('category'). Otherwise write them all alike, put the day, "
        "month and year of this format in their order, and use:\n"
        f"{x} = pd.to_datetime({x}, format={pattern!r})\nIf none can be in the future, add:\n"
        f"{x} = {x}.mask({x} > pd.Timestamp.now(), {x} - pd.DateOffset(years=100))\n"
    )


def seconds_of_dates(dates: pd.Series) -> np.ndarray:
    """Whole seconds since 1970, for a column of dates that has no gaps."""
    if isinstance(dates.dtype, np.dtype | pd.DatetimeTZDtype) and dates.dtype.kind == "M":
        return dates.to_numpy("M8[s]").astype(np.int64).astype(np.float64)
    # One by one, as pandas 2 converts a column of objects to nanoseconds, which start in 1677.
    codes, distinct = pd.factorize(dates.to_numpy(object))
    return np.array([_seconds(date) for date in distinct])[codes]


def _seconds(date: Any) -> float:
    try:
        return pd.Timestamp(date).timestamp() // 1
    except (ValueError, OverflowError):
        return np.nan
