"""Amounts written as text: numbers in English notation that share a currency or a unit."""

import re
from collections import Counter

_MOST_STRAYS = 0.1  # Bare numbers may have a few stray cells, such as "unknown". They become gaps.
_MOST_UNITS = 5  # More different words after the numbers are names, such as those of streets.

# Only a currency may come first, as "SKU 12" and "Season 2" are names.
_AMOUNT = re.compile(
    r"""(?P<sign>[-+]?) (?P<currency>[A-Z]{0,3}[$£¥\u20a0-\u20cf]|USD|EUR|GBP|CHF|)\s?
    (?P<number>-?(?:\d+(?:(?:,\d\d)*[.,'\s]\d{3})*(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?)
    \s?(?P<unit>[^\W\d_]+|[%$£¥\u20a0-\u20cf]|°[CF]|)""",
    re.VERBOSE,
)
_ENGLISH = re.compile(r"-?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d+)?([eE].*)?")
_POINT = re.compile(r"-?(\d*|[1-9]\d{0,2}(,\d\d)*([,'\s]\d{3})+)(\.\d+)?")
_COMMA = re.compile(r"-?((\d+|[1-9]\d{0,2}([.'\s]\d{3})+)(,\d+)?|\d+\.\d\d?)")
_DOTTED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_DURATION = re.compile(r"\d+(:\d\d){1,2}|(\d+ ?(days?|h|hr|hour|m|min|minute|s|sec)s? ?)+")
_YEAR = re.compile(r"(1[89]\d\d|20\d\d|2100)(\.0+)?")
CODES = re.compile(r"[-+]?\d+(\.0+)?|[1-9]\d\d(,[1-9]\d\d)+")  # a postcode, or tags as in "101,205"

_CONVERSIONS = {
    _COMMA: "If a half is written 0,5, use:\n{x} = pd.to_numeric({x}.replace("
    r"r'[^\d.,-]|\.(\d\d\d)', r'\1', regex=True).replace(',', '.', regex=True), errors='coerce')",
    _POINT: "If a half is written 0.5, use:\n{x} = pd.to_numeric({x}.replace("
    r"r'[^\d.-]', '', regex=True), errors='coerce')",
    # pandas wants hours before "3:45", and knows "m" but not "mins".
    _DURATION: "If they are durations, use:\n{x} = pd.to_timedelta({x}.replace("
    r"[r'^(\d+:\d+)$', r'([hms])[a-z]+'], [r'0:\1', r'\1'], regex=True), errors='coerce')",
}


def is_amount(text: str) -> bool:
    """Whether a text is an amount or a duration, in any notation."""
    return bool(_AMOUNT.fullmatch(text) or _DURATION.fullmatch(text))


def usual_unit(texts: list[str]) -> str:
    """The currency or unit that most of the amounts among these texts have, or "" for none."""
    units = Counter(map(_unit, filter(None, map(_AMOUNT.fullmatch, texts))))
    return max(units, key=units.__getitem__, default="")


def are_categories(texts: list[str], unit: str) -> bool:
    """Whether texts that look like amounts are codes, or else are not plain and look like names."""
    numbers = _numbers(texts, unit)
    amounts = [text for text in texts if text in numbers or is_amount(text)]
    are_whole = all(map(CODES.fullmatch, numbers)) and 2 * len(numbers) >= len(set(amounts))
    if are_whole and not all(map(_YEAR.fullmatch, numbers)):
        return True
    if _are_plain(texts, numbers, unit):
        return False
    mostly_recur = 2 * sum(n for n in Counter(amounts).values() if n > 1) > len(amounts)
    return mostly_recur or len({usual_unit([text]) for text in set(amounts)}) > _MOST_UNITS


def read_amounts(name: str, texts: list[str], unit: str, has_decimals: bool) -> dict[str, float]:
    """The value of each text. `has_decimals` says that its dots are known to mark no thousands."""
    numbers = _numbers(texts, unit)
    if _are_plain(texts, numbers, unit, has_decimals):
        return {text: float(number.replace(",", "")) for text, number in numbers.items()}
    misfits = {}
    for notation in _CONVERSIONS:
        parts = {text: text for text in texts} if notation is _DURATION else numbers
        misfits[notation] = [text for text in texts if not notation.fullmatch(parts.get(text, "?"))]
    lines = [line for notation, line in _CONVERSIONS.items() if not misfits[notation]]
    odd = min(misfits.values(), key=len)
    advice = "\n".join(lines).format(x=f"table[{name!r}]") or (
        f"Otherwise convert them to numbers in one unit, or to None. The odd cell is {odd[0]!r}."
    )
    raise ValueError(
        f"The feature {name!r} has amounts, such as {texts[:3]}, that are not all plain English "
        f"numbers in one unit. If they are names, convert it with astype('category'). {advice}\n"
    )


def _unit(amount: re.Match[str]) -> str:
    """The currency and the unit, in the singular. The s of "ms" is no plural."""
    unit = (amount["currency"] + amount["unit"]).lower()
    return unit.removesuffix("s") if len(unit) > 2 else unit


def _numbers(texts: list[str], unit: str) -> dict[str, str]:
    """For each text that is an amount in this unit, its number as it is written."""
    amounts = filter(None, map(_AMOUNT.fullmatch, set(texts)))
    return {a[0]: a["sign"].strip("+") + a["number"] for a in amounts if _unit(a) == unit}


def _are_plain(
    texts: list[str], numbers: dict[str, str], unit: str, has_decimals: bool = False
) -> bool:
    """Whether the texts are English numbers, unlike "4,50", "1.200 €" or "1.200" beside "950"."""
    if sum(text not in numbers for text in texts) > (0 if unit else _MOST_STRAYS * len(texts)):
        return False
    dotted = [number for number in numbers.values() if "." in number]
    may_be_thousands = bool(dotted) and all(map(_DOTTED_THOUSANDS.fullmatch, dotted))
    are_bare_fractions = not unit and len(dotted) == len(numbers)
    is_clear = has_decimals or are_bare_fractions or not may_be_thousands
    return is_clear and all(map(_ENGLISH.fullmatch, numbers.values()))
