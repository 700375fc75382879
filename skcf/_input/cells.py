"""Single cells and columns of them: marks for a missing value, numbers, cleaning and errors."""

import re
import unicodedata

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

# What programs write for a missing value.
NULLS = ("", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "None", "NULL", "null", r"\N")
_SPREADSHEET_ERRORS = ("#N/A", "#NAME?", "#REF!", "#VALUE!", "#NUM!", "#NULL!", "#DIV/0!")
# The marks that are missing even among text ids, where "None" and "NA" may be titles.
NEVER_IDS = ("", "NULL", r"\N", "<NA>", *_SPREADSHEET_ERRORS)
# What shops and trackers write in place of a user who has not signed in, in each usual case.
_GUEST_MARKS = (*NULLS, *NEVER_IDS, "guest", "anonymous", "undefined", "(not set)")
GUESTS = sorted({case(x) for x in _GUEST_MARKS for case in (str, str.lower, str.upper, str.title)})
LITERAL_QUOTE = "\x1e"  # It stands for a quote inside a value while a file is parsed.

_NUMBER = re.compile(r"\s*[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s*")


def is_number(text: str) -> bool:
    """Whether a text is a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(text) is not None


def to_float(text: str) -> float:
    """The value of a text that passes `is_number`."""
    return float(text.replace(",", ".").replace("−", "-"))


def refuse(column: pd.Series, is_bad: ArrayLike, problem: str) -> None:
    """Raise for the first bad value, if any, as in "line 3: the rating 'x' is not a number."

    The column's index gives "line 3", its name "rating", and `problem` the rest. `is_bad` has
    a flag for each row, or is a single flag that stands for the first.
    """
    if not np.any(is_bad):
        return
    position = int(np.argmax(is_bad))
    (label,) = column.index[[position]].tolist()
    value = str(column.iloc[position])
    if value:
        shortened = value if len(value) <= 80 else value[:80] + "..."
        problem = f"{shortened!r} {problem}"
    raise ValueError(f"{column.index.name or 'cell'} {label}: the {column.name} {problem}")


def distinct_texts(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Each distinct value as clean text, and for each row the position of its text.

    Converting these is much quicker than converting every row. Each text has the label of its
    first row, for `refuse` to name, and a missing value becomes "".
    """
    try:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
    except (TypeError, NotImplementedError):
        raise ValueError(f"The {column.name} column holds lists or objects. Flatten it.") from None
    # Codes count up in order of appearance, so a new value is a new maximum.
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    texts = [
        "" if is_missing else cleaned(value)
        for value, is_missing in zip(distinct.tolist(), pd.isna(distinct), strict=True)
    ]
    return pd.Series(texts, column.index[first_rows], dtype=str, name=column.name), codes


def cleaned(value: object) -> str:
    """A value as text, without padding, byte-order marks, no-break spaces or loose accents."""
    if isinstance(value, bytes):  # Parquet's BINARY holds text, or raw ids such as UUIDs.
        text = value.decode(errors="replace")
        is_binary = re.search("[\ufffd\0-\x08\x0e-\x1f]", text)  # not UTF-8, or control characters
        value = value.hex() if is_binary else text
    text = str(value).lstrip("\ufeff").replace(LITERAL_QUOTE, '"').strip().replace("\u00a0", " ")
    return unicodedata.normalize("NFC", text)
