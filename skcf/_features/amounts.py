"""Amounts written as text: numbers in English notation that share a currency or a unit."""

import re
from collections import Counter
from contextlib import suppress

import numpy as np

_NEARLY_ALL = 0.9  # Real columns have a few stray cells, such as "?". They become gaps.
_MOST_UNITS = 5  # More different words after the numbers are names, such as those of streets.
_YEARS = 1800, 2100  # Other bare whole numbers may be codes.

# Only a currency may come first, as "SKU 12" and "Season 2" are names.
_AMOUNT = re.compile(
    r"""(?P<sign>[-+]?) (?P<currency>[A-Z]{0,3}[$£¥\u20a0-\u20cf]|USD|EUR|GBP|CHF|)\s?
    (?P<number>-?(?:\d+(?:(?:,\d\d)*[.,'\s]\d{3})*(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?)
    \s?(?P<unit>[^\W\d_]+|[%$£¥\u20a0-\u20cf]|°[CF]|)""",
    re.VERBOSE,
)
_ENGLISH = re.compile(r"-?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d+)?([eE].*)?")
_DOTTED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_FRACTION = re.compile(r"-?\d+\.(\d\d?|\d{4,})")  # Its dot cannot mark thousands.
_DURATION = re.compile(r"\d+(:\d\d){1,2}|(\d+ ?(days?|h|hr|hour|m|min|minute|s|sec)s? ?){2,}")


def is_amount(text: str) -> bool:
    """Whether a text is an amount or a duration, in any notation."""
    return bool(_AMOUNT.fullmatch(text) or _DURATION.fullmatch(text))


def usual_unit(cells: list[object]) -> str:
    """The currency or unit that most of the amounts among these cells have, or "" for none."""
    matches = (_AMOUNT.fullmatch(cell.strip()) for cell in cells if isinstance(cell, str))
    units = Counter(map(_unit, filter(None, matches)))
    return max(units, key=units.__getitem__, default="")


def read_amounts(name: str, texts: list[str], is_expected: bool) -> np.ndarray | None:
    """The number in each text, or None for codes and categories. Other notations are refused."""
    if any(map(_FRACTION.fullmatch, texts)):  # The usual column, which NumPy reads far faster.
        with suppress(ValueError):
            return np.array(texts, np.float64)
    amounts = {text: match for text in texts if (match := _AMOUNT.fullmatch(text))}
    durations = [text for text in texts if text not in amounts and _DURATION.fullmatch(text)]
    counts = Counter([text for text in texts if text in amounts] + durations)
    units = Counter(_unit(amounts[text]) for text in texts if text in amounts)
    unit, n_in_unit = units.most_common(1)[0] if units else ("", 0)
    numbers = [amount["number"] for amount in amounts.values()]
    if not is_expected and not unit and 2 * n_in_unit >= counts.total() and _are_codes(numbers):
        return None
    n_needed = _NEARLY_ALL * (counts.total() if is_expected else len(texts))
    if n_in_unit >= n_needed and _are_english(numbers, unit):
        values = {text: _value(amount) for text, amount in amounts.items() if _unit(amount) == unit}
        return np.array([values.get(text, np.nan) for text in texts])
    mostly_recur = 2 * sum(count for count in counts.values() if count > 1) > counts.total()
    if not is_expected and (mostly_recur or len(units) > _MOST_UNITS):
        return None
    has_one_unit = n_in_unit >= _NEARLY_ALL * units.total()
    raise ValueError(
        f"The feature {name!r} has amounts, such as {list(counts)[:3]}, that are not all plain "
        "English numbers in one unit. If they are names, convert it with astype('category'). "
        + _conversion(f"table[{name!r}]", durations, has_one_unit)
    )


def _unit(amount: re.Match[str]) -> str:
    """The currency and the unit, in the singular. The s of "ms" is no plural."""
    unit = (amount["currency"] + amount["unit"]).lower()
    return unit.removesuffix("s") if len(unit) > 2 else unit


def _value(amount: re.Match[str]) -> float:
    number = float(amount["number"].replace(",", ""))
    return -number if amount["sign"] == "-" else number


def _are_codes(numbers: list[str]) -> bool:
    """Whether these are whole numbers, as postcodes are, and not all years."""
    are_whole = all(re.fullmatch(r"-?\d+(\.0+)?", number) for number in numbers)
    return are_whole and not all(_YEARS[0] <= float(number) <= _YEARS[1] for number in numbers)


def _are_english(numbers: list[str], unit: str) -> bool:
    """Whether nothing points to a decimal comma, as "4,50" does, or "1.200" beside "950"."""
    dotted = [number for number in numbers if "." in number]
    may_be_thousands = bool(dotted) and all(map(_DOTTED_THOUSANDS.fullmatch, dotted))
    are_bare_fractions = not unit and dotted == numbers
    return all(map(_ENGLISH.fullmatch, numbers)) and (are_bare_fractions or not may_be_thousands)


def _conversion(column: str, durations: list[str], has_one_unit: bool) -> str:
    """How to convert a column that was refused, with lines of pandas."""
    if durations:
        # pandas wants hours before "3:45", and knows "m" but not "mins".
        edit = r"r'^(\d+:\d+)$', r'0:\1'" if ":" in durations[0] else r"r'([hms])[a-z]+', r'\1'"
        text = f"{column}.str.replace({edit}, regex=True)"
        return f"If they are durations, use:\n{column} = pd.to_timedelta({text}, errors='coerce')\n"
    if not has_one_unit:
        return "Otherwise convert them to numbers in one unit."
    comma = rf"{column}.str.replace(r'[^\d.,-]|\.(\d{{3}})', r'\1', regex=True)"
    point = rf"{column}.str.replace(r'[^\d.-]', '', regex=True)"
    return (
        "If a half is written 0,5, use:\n"
        f"{column} = pd.to_numeric({comma}.str.replace(',', '.'), errors='coerce')\n"
        f"If it is written 0.5, use:\n{column} = pd.to_numeric({point}, errors='coerce')\n"
    )
