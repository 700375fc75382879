"""Written dates and clock times: how to know them, and their one reading for files and tables.

Results are in UTC without a zone. `advice` is the sentence that ends an error, which differs for
files and tables. It has `{}` in the place of a strptime format.
"""

import re

import numpy as np
import pandas as pd

from skcf._input.cells import NULLS, distinct_texts, refuse

DTYPE = "datetime64[us]"

_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_MONTH = r"(?:0?[1-9]|1[0-2]|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
_YEAR = r"(?:1[6-9]|2\d)\d\d"
# A whole cell must fit, so that ids such as 10.0.0.1 and 12-345-678 do not.
DATE = re.compile(
    rf"""(?:[a-z]{{3,9}},?[ ])?                             # a weekday
    (?: {_YEAR} ([-/. ]) {_MONTH} \1 {_DAY}
      | {_DAY} ([-/. ]) (?:{_DAY}|{_MONTH}) \2 {_YEAR}
      | {_DAY} ([-/]) (?:{_DAY}|{_MONTH}) \3 \d\d | [0-3]\d\.[01]\d\.\d\d
      | {_DAY} \.?[ ] [^\W\d]{{3,9}} [.,]?[ ] {_YEAR}       # a month in any language
      | {_MONTH} \.?[ ] {_DAY} (?:st|nd|rd|th)? ,?[ ] (?:\d\d:.*[ ])? {_YEAR} )
    (?: (?:[T_:]|,?[ ]+|[ ]at[ ]) \d\d?[:.]\d\d.* )? $""",
    re.IGNORECASE | re.VERBOSE,
)
# Its groups are the hours, the minutes, any seconds and any AM or PM.
CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?([AP]M)?$", re.I)
# A date in digits alone, from 20240311 to 20240311093000.
DIGIT_DATE = re.compile(
    r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){0,2})?$"
)

_ISO = re.compile(r"\d{4}-\d\d?-\d")
_UNAMBIGUOUS_FORMATS = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
# By the number of colons, and whether AM or PM follows.
_CLOCK_FORMATS = {
    (1, False): " %H:%M",
    (2, False): " %H:%M:%S",
    (1, True): " %I:%M %p",
    (2, True): " %I:%M:%S %p",
}


def in_utc(times: pd.Series) -> pd.Series:
    """Datetimes of any type, unit and zone, in UTC without a zone."""
    utc = pd.DatetimeIndex(pd.to_datetime(times, utc=True))
    return pd.Series(utc.tz_localize(None).astype(DTYPE), times.index, copy=False)


def parse_format(texts: pd.Series, pattern: str) -> pd.Series:
    """The times in a strptime format, with NaT for a text that does not fit."""
    times = pd.to_datetime(texts, format=pattern, errors="coerce", utc=True, cache=False)
    return times.dt.tz_localize(None).astype(DTYPE)


def parse_uniform_iso(column: pd.Series) -> pd.Series | None:
    """The times if all are ISO 8601 of one length, as a program writes them. Else None.

    This is a shortcut for the usual column, which needs no cleaning.
    """
    first = str(column.iloc[0])
    if not _ISO.match(first) or pd.api.types.infer_dtype(column) != "string":
        return None
    if not (column.str.len() == len(first)).all():
        return None
    times = parse_format(column, "ISO8601")
    return None if times.hasnans else times


def parse_dates(texts: pd.Series, advice: str) -> pd.Series:
    """Dates in ISO 8601 or in words, or with the only order of day and month that fits all."""
    ending = advice.format("...")
    refuse(texts, ~texts.str.contains(r"\d{4}"), f"is not a date with a full year. {ending}")
    if not texts.str.match(_ISO.pattern).all():
        return _parse_written_dates(texts, advice)
    texts = texts.str.removesuffix(" UTC")
    # Parsed apart, because pandas 2 lends a time without an offset the one before it.
    has_offset = texts.str.contains(r":.*[-+]")
    times = pd.concat(parse_format(part, "ISO8601") for _, part in texts.groupby(has_offset))
    times = times.reindex(texts.index)
    refuse(texts, times.isna(), f"is not a date. {ending}")
    return times


def _parse_written_dates(texts: pd.Series, advice: str) -> pd.Series:
    """Dates such as 11/03/2024 or March 11, 2024, each with or without a clock time."""
    plain = texts.str.replace("[-/.,\\s\u202f]+", " ", regex=True)
    has_am_or_pm = plain.str.endswith(("M", "m"))
    by_clock = plain.groupby([plain.str.count(":"), has_am_or_pm])

    def parsed(*date_formats: str) -> pd.Series:
        times = pd.Series(pd.NaT, texts.index, DTYPE)
        for clock, part in by_clock:
            for date_format in date_formats:
                times.update(parse_format(part, date_format + _CLOCK_FORMATS.get(clock, "")))
        return times

    if re.match(r"\d\d? \d", plain.iloc[0]):  # The day and the month, in either order.
        readings = [parsed("%d %m %Y"), parsed("%m %d %Y")]
        best, rival = sorted(readings, key=lambda times: times.isna().sum())
    else:
        best, rival = parsed(*_UNAMBIGUOUS_FORMATS), None
    refuse(texts, best.isna(), f"is not a date in the form of the others. {advice.format('...')}")
    if rival is not None and not rival.hasnans:
        ending = advice.format(_day_first_format(texts.iloc[0]))
        refuse(
            texts,
            best != rival,
            f"could have the day or the month first. {ending} That puts the day first. "
            "For the month first, swap %d and %m.",
        )
    return best


def _day_first_format(text: str) -> str:
    """The strptime format of a date such as 01/02/2024 9:30."""
    clock = _CLOCK_FORMATS.get((text.count(":"), text.endswith(("M", "m"))), "")
    pattern = re.sub(r"^\d+(\D+)\d+(\D+)\d+", r"%d\1%m\2%Y", text)
    return re.sub(r"\d+:.*", clock.strip(), pattern)


def digit_date_among(numbers: np.ndarray) -> str | None:
    """One of the numbers, if they are whole and at least half spell dates, as 20240311 does."""
    # Under 4% of numbers spell a date by chance, so a sample of 16 tells dates from seconds.
    sample = set(numbers[:: len(numbers) // 16 + 1].tolist())
    dates = sorted(filter(DIGIT_DATE.match, (f"{number:.0f}" for number in sample)))
    if dates and len(dates) >= len(sample) / 2 and (numbers == numbers.round()).all():
        return sorted(dates, key=len)[len(dates) // 2]  # One of the usual length.
    return None


def parse_digit_dates(numbers: pd.Series, example: str, advice: str) -> np.ndarray:
    """Whole numbers that spell dates with as many digits as the example."""
    texts, codes = distinct_texts(numbers.astype("int64"))
    times = parse_format(texts, "%Y%m%d%H%M%S"[: len(example) - 2])  # %Y takes four digits.
    fits = texts.str.match(DIGIT_DATE.pattern) & (texts.str.len() == len(example))
    refuse(texts, ~fits | times.isna(), f"is not a date like {example}. {advice.format('...')}")
    return times.to_numpy()[codes]


def parse_clocks(column: pd.Series) -> np.ndarray:
    """The time since midnight of clock times such as 21:30 and 9:30:15 PM; 0 for an empty cell."""
    texts, codes = distinct_texts(column)
    parts = texts.astype(object).str.extract(f"^{CLOCK.pattern}", flags=CLOCK.flags)
    is_bad = parts[0].isna() & ~texts.isin(NULLS)
    refuse(texts, is_bad, "is not a clock time like the others. Correct it.")
    hours, minutes, seconds = parts[[0, 1, 2]].astype(float).fillna(0).to_numpy().T
    is_afternoon = parts[3].isin(["PM", "pm", "Pm", "pM"])
    hours = np.where(parts[3].isna(), hours, hours % 12 + np.where(is_afternoon, 12, 0))
    return np.rint(1e6 * (3600 * hours + 60 * minutes + seconds)).astype("m8[us]")[codes]
