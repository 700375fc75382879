"""Amounts written as text: numbers in English notation that share a currency or a unit."""

import re
from collections import Counter

_MOST_STRAYS = 0.1  # the share of cells, such as "unknown", that may be gaps among bare numbers
_MOST_UNITS = 5  # More different words after the numbers are names, such as those of streets.

# Only a currency may come first, as "SKU 12" is a name. U+20A0 to U+20CF are currency signs.
_AMOUNT = re.compile(
    r"""(?P<sign>[-+]?) (?P<currency>[A-Z]{0,3}[$£¥\u20a0-\u20cf]|USD|EUR|GBP|CHF|)\s?
    (?P<number>-?(?:\d+(?:(?:,\d\d)*[.,'\s]\d{3})*(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?)
    \s?(?P<unit>[^\W\d_]+|[%$£¥\u20a0-\u20cf]|°[CF]|)""",
    re.VERBOSE,
)
# Notations of the number in an amount. Groups of two digits are Indian, as in 1,00,000.
_ENGLISH = re.compile(r"-?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d+)?([eE].*)?")  # 1,210.50
_POINT = re.compile(r"-?(\d*|[1-9]\d{0,2}(,\d\d)*([,'\s]\d{3})+)(\.\d+)?")  # also 1'210.50
_COMMA = re.compile(r"-?((\d+|[1-9]\d{0,2}([.'\s]\d{3})+)(,\d+)?|\d+\.\d\d?)")  # 1.210,50
_DOTTED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")  # 1.200, which may mean 1200
_DURATION = re.compile(r"\d+(:\d\d){1,2}|(\d+ ?(days?|h|hr|hour|m|min|minute|s|sec)s? ?)+")
_YEAR = re.compile(r"(1[89]\d\d|20\d\d|2100)(\.0+)?")
CODES = re.compile(r"[-+]?\d+(\.0+)?|[1-9]\d\d(,[1-9]\d\d)+")  # a postcode, or tags as in "101,205"

# The notations that we refuse to guess at, each with the advice that converts a column `x` of it.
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
    units = Counter(_unit(amount) for text in texts if (amount := _AMOUNT.fullmatch(text)))
    return max(units, key=units.__getitem__, default="")


def are_categories(texts: list[str], unit: str) -> bool:
    """Whether texts that look like amounts in this unit are better taken for categories.

    Bare whole numbers are codes, unless all are years. Texts that cannot be read as plain numbers
    are categories if most recur, as "64GB" and "1TB" do, or if they have many different units.
    """
    numbers = _numbers(texts, unit)
    amounts = Counter(text for text in texts if text in numbers or is_amount(text))
    are_codes = all(map(CODES.fullmatch, numbers)) and len(numbers) >= len(amounts) / 2
    if are_codes and not all(map(_YEAR.fullmatch, numbers)):
        return True
    if _are_plain(texts, numbers, unit):
        return False
    n_recurring = sum(count for count in amounts.values() if count > 1)
    units = {usual_unit([text]) for text in amounts}
    return n_recurring > amounts.total() / 2 or len(units) > _MOST_UNITS


def read_amounts(name: str, texts: list[str], unit: str, has_decimals: bool) -> dict[str, float]:
    """The value of each text that is an amount in `unit`, or an error for the feature `name`.

    `has_decimals` says that an earlier table showed that its dots mark no thousands.
    """
    numbers = _numbers(texts, unit)
    if _are_plain(texts, numbers, unit, has_decimals):
        return {text: float(number.replace(",", "")) for text, number in numbers.items()}
    raise ValueError(
        f"The feature {name!r} has amounts, such as {texts[:3]}, that are not all plain English "
        "numbers in one unit. If they are names, convert it with astype('category'). "
        f"{_advice(name, texts, numbers)}\n"
    )


def _advice(name: str, texts: list[str], numbers: dict[str, str]) -> str:
    """How to convert each notation that fits all texts, or else a misfit of the closest one."""
    misfits = {_DURATION: [text for text in texts if not _DURATION.fullmatch(text)]}
    for notation in _COMMA, _POINT:
        fitting = {text for text, number in numbers.items() if notation.fullmatch(number)}
        misfits[notation] = [text for text in texts if text not in fitting]
    lines = [line for notation, line in _CONVERSIONS.items() if not misfits[notation]]
    if lines:
        return "\n".join(lines).format(x=f"table[{name!r}]")
    closest = min(_CONVERSIONS, key=lambda notation: len(misfits[notation]))
    odd = misfits[closest][0]
    return f"Otherwise convert them to numbers in one unit, or to None. The odd cell is {odd!r}."


def _unit(amount: re.Match[str]) -> str:
    """The currency and the unit, in the singular. The s of "ms" is no plural."""
    unit = (amount["currency"] + amount["unit"]).lower()
    return unit.removesuffix("s") if len(unit) > 2 else unit


def _numbers(texts: list[str], unit: str) -> dict[str, str]:
    """For each text that is an amount in this unit, its number as it is written."""
    return {
        text: amount["sign"].strip("+") + amount["number"]
        for text in set(texts)
        if (amount := _AMOUNT.fullmatch(text)) and _unit(amount) == unit
    }


def _are_plain(
    texts: list[str], numbers: dict[str, str], unit: str, has_decimals: bool = False
) -> bool:
    """Whether the texts are English numbers, unlike "4,50", "1.200 €" or "1.200" beside "950"."""
    most_strays = 0 if unit else _MOST_STRAYS * len(texts)
    if sum(text not in numbers for text in texts) > most_strays:
        return False
    dotted = [number for number in numbers.values() if "." in number]
    may_be_thousands = bool(dotted) and all(map(_DOTTED_THOUSANDS.fullmatch, dotted))
    are_bare_fractions = not unit and len(dotted) == len(numbers)
    is_clear = has_decimals or are_bare_fractions or not may_be_thousands
    return is_clear and all(map(_ENGLISH.fullmatch, numbers.values()))
