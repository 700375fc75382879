"""Conversion of a raw column to times, without guessing between day and month."""

import re

import numpy as np
import pandas as pd

from skcf._input.columns import NULLS
from skcf._input.times import LATEST_STAMP, PER_SECOND, is_implausible, to_microseconds, unix_unit
from skcf.datasets._values import convert_text, refuse

_DTYPE = "datetime64[us]"
NUMERIC_FORMATS = (*PER_SECOND, "excel")
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNIFORM_ISO = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S")
_EXCEL_DAY_OF_1970 = 25569
_UNAMBIGUOUS = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
# By the number of colons, and whether AM or PM follows.
_CLOCKS = {
    (1, False): " %H:%M",
    (2, False): " %H:%M:%S",
    (1, True): " %I:%M %p",
    (2, True): " %I:%M:%S %p",
}
_ADVICE = "Set time_format, or time_col=False to leave times out."


def to_times(column: pd.Series, time_format: str | None) -> pd.Series:
    """Times in UTC without a zone. An empty cell gives NaT."""
    if column.dtype.kind == "M":
        moments = pd.DatetimeIndex(pd.to_datetime(column, utc=True))
        return _without_zone(moments.to_series())
    if column.dtype.kind in "iuf" and not column.hasnans and "%" not in (time_format or ""):
        return _from_numbers(column, time_format)
    for pattern in _UNIFORM_ISO if time_format is None else ():
        # A shortcut for the usual column, in which a program wrote every time alike.
        if _parse(column[:1].astype(str), pattern).notna().all():
            times = _parse(column, pattern)
            if not (times.hasnans or column.isin(["now", "today"]).any()):
                return times
    return convert_text(column, lambda texts: _from_text(texts, time_format))


def holds_only_words(column: pd.Series) -> bool:
    """Whether a column named as a time holds a context, such as "Weekend"."""
    if re.search(r"\d", str(column.iloc[0])):
        return False
    texts = {str(value).strip() for value in column.unique()}.difference(NULLS)
    return bool(texts) and not re.search(r"\d", "".join(texts))


def _from_numbers(numbers: pd.Series, unit: str | None) -> pd.Series:
    values = numbers.to_numpy(np.int64 if numbers.dtype.kind == "i" else np.float64)
    refuse(numbers, ~np.isfinite(values), f"is not a time. {_ADVICE}")
    if unit is None:
        low, high = values.min().item(), values.max().item()
        for digits, compact in _COMPACT.items():
            if 19 * 10 ** (digits - 2) <= low <= high < 21 * 10 ** (digits - 2):
                return _from_text(numbers.astype("int64").astype(str), compact)
        unit = unix_unit(values[0])
        refuse(
            numbers,
            is_implausible(values, unit),
            f'is not a plausible Unix time in {unit!r}. Set time_format to "s", "ms" or '
            '"excel", or time_col=False to leave times out.',
        )
    elif unit == "excel":
        values, unit = np.round((values - _EXCEL_DAY_OF_1970) * 86400.0), "s"
    limit = LATEST_STAMP * PER_SECOND[unit]
    refuse(numbers, (values <= -limit) | (values >= limit), f"is out of range. {_ADVICE}")
    return pd.Series(to_microseconds(values, unit).view(_DTYPE), copy=False)


def _from_text(texts: pd.Series, time_format: str | None) -> pd.Series:
    present = ~texts.isin(NULLS).to_numpy()
    times = np.full(len(texts), "NaT", _DTYPE)
    if present.any():
        times[present] = _from_filled_text(texts[present], time_format)
    return pd.Series(times)


def _from_filled_text(texts: pd.Series, time_format: str | None) -> pd.Series:
    if time_format is not None and "%" in time_format:
        times = _parse(texts, time_format)
        refuse(texts, times.isna(), f"does not fit {time_format!r}. {_ADVICE}")
        return times
    if time_format is not None or texts.iloc[:1].str.fullmatch(r"-?\d+\.?\d*").item():
        numbers = pd.to_numeric(texts, errors="coerce")
        refuse(texts, numbers.isna(), f"is not a number. {_ADVICE}")
        return _from_numbers(numbers, time_format)
    refuse(texts, ~texts.str.contains(r"\d{4}"), f"is not a date with a full year. {_ADVICE}")
    if texts.str.match(r"\d{4}-\d\d?-\d").all():
        return _from_iso(texts)
    return _from_written_dates(texts)


def _from_iso(texts: pd.Series) -> pd.Series:
    texts = texts.str.removesuffix(" UTC")
    # Parsed apart, because pandas 2 lends a time without an offset the one before it.
    has_offset = texts.str.contains(r":.*[-+]")
    times = pd.concat(_parse(part, "ISO8601") for _, part in texts.groupby(has_offset))
    times = times.reindex(texts.index)
    refuse(texts, times.isna(), f"is not a date. {_ADVICE}")
    return times


def _from_written_dates(texts: pd.Series) -> pd.Series:
    """Parse with every order of day, month and year, and accept only one that fits all rows."""
    plain = texts.str.replace("[-/.,\\s\u202f]+", " ", regex=True)
    by_clock = plain.groupby([plain.str.count(":"), plain.str.endswith(("M", "m"))])

    def reading(dates: list[str]) -> pd.Series:
        times = pd.Series(pd.NaT, texts.index, _DTYPE)
        for clock, part in by_clock:
            for date in dates:
                times.update(_parse(part, date + _CLOCKS.get(clock, "")))
        return times

    if re.match(r"\d\d? \d", plain.iloc[0]):
        readings = reading(["%d %m %Y"]), reading(["%m %d %Y"])
        best, second = sorted(readings, key=lambda times: times.isna().sum())
    else:
        best = second = reading(_UNAMBIGUOUS)
    refuse(texts, best.isna(), f"is not a date in the form of the others. {_ADVICE}")
    if not second.hasnans:
        refuse(
            texts,
            best != second,
            'could have the day or the month first. Set time_format, as in "%d/%m/%Y", '
            "or time_col=False to leave times out.",
        )
    return best


def _parse(texts: pd.Series, pattern: str) -> pd.Series:
    return _without_zone(
        pd.to_datetime(texts, format=pattern, errors="coerce", utc=True, cache=False)
    )


def _without_zone(times: pd.Series) -> pd.Series:
    return times.dt.tz_localize(None).astype(_DTYPE)
