"""Written dates and clock times: how to know them, and their one reading for files and tables.

Results are in UTC without a zone. Each `advice` ends an error, and has `{}` for a strptime format.
"""

import re

import numpy as np
import pandas as pd

from skcf._input.cells import NULLS, convert_text, refuse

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
CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?([AP]M)?$", re.I)
# A date in digits alone, from 20240311 to 20240311093000.
DIGIT_DATE = re.compile(
    r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){0,2})?$"
)

_ISO = re.compile(r"\d{4}-\d\d?-\d")
_UNAMBIGUOUS = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
# By the number of colons, and whether AM or PM follows.
_CLOCKS = {
    (1, False): " %H:%M",
    (2, False): " %H:%M:%S",
    (1, True): " %I:%M %p",
    (2, True): " %I:%M:%S %p",
}


def parse(texts: pd.Series, pattern: str) -> pd.Series:
    """The times in a strptime format, with NaT for a text that does not fit."""
    times = pd.to_datetime(texts, format=pattern, errors="coerce", utc=True, cache=False)
    return times.dt.tz_localize(None).astype(DTYPE)


def parse_uniform_iso(column: pd.Series) -> pd.Series | None:
    """A shortcut for the usual column, in which a program wrote every time alike. Else None."""
    first = str(column.iloc[0])
    if not _ISO.match(first) or pd.api.types.infer_dtype(column) != "string":
        return None
    if not (column.str.len() == len(first)).all():
        return None
    times = parse(column, "ISO8601")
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
    times = pd.concat(parse(part, "ISO8601") for _, part in texts.groupby(has_offset))
    times = times.reindex(texts.index)
    refuse(texts, times.isna(), f"is not a date. {ending}")
    return times


def _parse_written_dates(texts: pd.Series, advice: str) -> pd.Series:
    plain = texts.str.replace("[-/.,\\s\u202f]+", " ", regex=True)
    by_clock = plain.groupby([plain.str.count(":"), plain.str.endswith(("M", "m"))])

    def reading(dates: list[str]) -> pd.Series:
        times = pd.Series(pd.NaT, texts.index, DTYPE)
        for clock, part in by_clock:
            for date in dates:
                times.update(parse(part, date + _CLOCKS.get(clock, "")))
        return times

    if re.match(r"\d\d? \d", plain.iloc[0]):
        readings = reading(["%d %m %Y"]), reading(["%m %d %Y"])
        best, second = sorted(readings, key=lambda times: times.isna().sum())
    else:
        best = second = reading(_UNAMBIGUOUS)
    refuse(texts, best.isna(), f"is not a date in the form of the others. {advice.format('...')}")
    if not second.hasnans:
        ending = advice.format(_day_first_format(texts.iloc[0]))
        refuse(
            texts,
            best != second,
            f"could have the day or the month first. {ending} That puts the day first. "
            "For the month first, swap %d and %m.",
        )
    return best


def _day_first_format(text: str) -> str:
    """The strptime format of a date such as 01/02/2024 9:30."""
    clock = _CLOCKS.get((text.count(":"), text.endswith(("M", "m"))), "")
    pattern = re.sub(r"^\d+(\D+)\d+(\D+)\d+", r"%d\1%m\2%Y", text)
    return re.sub(r"\d+:.*", clock.strip(), pattern)


def parse_digit_dates(numbers: pd.Series, example: str, advice: str) -> pd.Series:
    """Whole numbers that spell dates with as many digits as the example."""
    pattern = "%Y%m%d%H%M%S"[: len(example) - 2]

    def convert(texts: pd.Series) -> pd.Series:
        times = parse(texts, pattern)
        fits = texts.str.match(DIGIT_DATE.pattern) & (texts.str.len() == len(example))
        problem = f"is not a date like {example}. {advice.format('...')}"
        refuse(texts, ~fits | times.isna(), problem)
        return times

    return convert_text(numbers.astype("int64"), convert)


def parse_clocks(column: pd.Series) -> np.ndarray:
    """The time since midnight of clock times such as 21:30 and 9:30:15 PM; 0 for an empty cell."""

    def convert(texts: pd.Series) -> pd.Series:
        parts = texts.astype(object).str.extract(f"^{CLOCK.pattern}", flags=CLOCK.flags)
        is_bad = parts[0].isna() & ~texts.isin(NULLS)
        refuse(texts, is_bad, "is not a clock time like the others. Correct it.")
        hours, minutes, seconds = parts[[0, 1, 2]].astype(float).fillna(0).to_numpy().T
        is_afternoon = parts[3].isin(["PM", "pm", "Pm"])
        hours = np.where(parts[3].isna(), hours, hours % 12 + 12 * is_afternoon)
        return pd.Series(np.rint(1e6 * (3600 * hours + 60 * minutes + seconds)).astype("m8[us]"))

    return convert_text(column, convert).to_numpy()
