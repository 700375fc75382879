"""Dates as seconds since 1970. A column of text has one order of day and month."""

import re
from typing import Any

import numpy as np
import pandas as pd

from skcf._input.dates import parse_uniform_iso

# The start of a date, as in 2020-03-31, 31/Mar/20 or March 31, 2020.
_DATE = re.compile(r"\d{1,4}([-/. ])(\d\d?|[A-Za-z]{3,9})\1\d|[A-Za-z]+ \d\d?,? \d{4}")
# A date that ends with its year. `first` and `second` are the day and the month, in either order.
_YEAR_LAST = re.compile(
    r"^(?P<first>\d\d?)(?P<mark>[-/. ])(?P<second>\d\d?|[A-Za-z]{3,9})(?P=mark)(?P<year>\d{4}|\d\d)"
)


def is_date(text: str) -> bool:
    return bool(_DATE.match(text)) and not np.isnan(_seconds(text))


def read_dates(name: str, texts: list[str]) -> np.ndarray:
    """The seconds of each text, or NaN. Day and month are in the one order that fits all."""
    uniform = parse_uniform_iso(pd.Series(texts, dtype=object))
    if uniform is not None:  # The usual column, which pandas reads five times faster at once.
        return seconds_of_dates(uniform)
    dates = [date for text in dict.fromkeys(texts) if (date := _YEAR_LAST.match(text))]
    if short := [date for date in dates if len(date["year"]) == 2]:
        raise _refusal(name, short[0], "have no full year")
    numeric = [date for date in dates if date["second"].isdigit()]
    unclear = [date for date in numeric if int(date["first"]) != int(date["second"])]
    fits_month_first = all(int(date["first"]) <= 12 for date in unclear)
    fits_day_first = all(int(date["second"]) <= 12 for date in unclear)
    if unclear and fits_month_first == fits_day_first:  # Both orders fit, or neither.
        raise _refusal(name, unclear[0], "do not show one order of day and month")
    if not fits_month_first:  # pandas puts the month first wherever it can.
        swapped = r"\g<second>\g<mark>\g<first>\g<mark>\g<year>"
        texts = [_YEAR_LAST.sub(swapped, text) for text in texts]
    return seconds_of_dates(pd.Series(texts, dtype=object))


def _refusal(name: str, date: re.Match[str], problem: str) -> ValueError:
    """The error for a feature whose dates have a `problem`, with the lines that convert them."""
    x = f"table[{name!r}]"
    return ValueError(
        f"The feature {name!r} has dates, such as {date.string!r}, that {problem}. If they are "
        "names, convert it with astype('category'). Otherwise write them all alike, put the day, "
        "month and year of this format in their order, and use:\n"
        f"{x} = pd.to_datetime({x}, format={_format_of(date)!r})\n"
        "If none can be in the future, add:\n"
        f"{x} = {x}.mask({x} > pd.Timestamp.now(), {x} - pd.DateOffset(years=100))\n"
    )


def _format_of(date: re.Match[str]) -> str:
    """The `strptime` format of a date and of any time after it, supposing that the day is first."""
    month = "%m"
    if not date["second"].isdigit():
        month = "%b" if len(date["second"]) == 3 else "%B"
    year = "%Y" if len(date["year"]) == 4 else "%y"
    clock = date.string[date.end() :]
    clock = re.sub(r"\d+:\d+:\d+", "%H:%M:%S", clock)
    clock = re.sub(r"\d+:\d+", "%H:%M", clock)
    if re.search("[AP]M", clock):
        clock = re.sub("[AP]M", "%p", clock).replace("%H", "%I")
    return date["mark"].join(["%d", month, year]) + clock


def seconds_of_dates(dates: pd.Series) -> np.ndarray:
    """Whole seconds since 1970, for a column of dates that has no gaps."""
    if isinstance(dates.dtype, np.dtype | pd.DatetimeTZDtype) and dates.dtype.kind == "M":
        return dates.to_numpy("M8[s]").astype(np.int64).astype(np.float64)
    # One by one, as pandas 2 converts a column of objects to nanoseconds, which start in 1677.
    codes, distinct = pd.factorize(dates.to_numpy(object))
    return np.array([_seconds(date) for date in distinct])[codes]


def _seconds(date: Any) -> float:
    """Whole seconds since 1970, or NaN for what pandas cannot read as a date."""
    try:
        return pd.Timestamp(date).timestamp() // 1
    except (ValueError, OverflowError):
        return np.nan
