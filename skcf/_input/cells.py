"""Columns of raw text: marks for a missing value, cleaning, and errors that name the row."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

NULLS = ("", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "None", "NULL", "null", r"\N")
_SPREADSHEET_ERRORS = ("#N/A", "#NAME?", "#REF!", "#VALUE!", "#NUM!", "#NULL!", "#DIV/0!")
NEVER_IDS = ("", "NULL", r"\N", "<NA>", *_SPREADSHEET_ERRORS)  # But None may be a title.
# What shops and trackers write in place of a user who has not signed in, in each usual case.
_GUEST_MARKS = (*NULLS, *NEVER_IDS, "guest", "anonymous", "undefined", "(not set)")
GUESTS = sorted({case(x) for x in _GUEST_MARKS for case in (str, str.lower, str.upper, str.title)})
LITERAL_QUOTE = "\x1e"  # It stands for a quote inside a value while a file is parsed.


def refuse(column: pd.Series, bad: ArrayLike, problem: str) -> None:
    """Raise for the first bad value of a column, if it has one. Its index says where that is."""
    if np.any(bad):
        position = int(np.argmax(bad))
        value = str(column.iloc[position])
        shown = repr(value if len(value) <= 80 else value[:80] + "...") + " " if value else ""
        where = f"{column.index.name or 'cell'} {column.index[position : position + 1].tolist()[0]}"
        raise ValueError(f"{where}: the {column.name} {shown}{problem}")


def distinct_texts(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Each distinct value as clean text, under the label of its first row; and each row's code."""
    try:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
    except (TypeError, NotImplementedError):
        raise ValueError(f"The {column.name} column holds lists or objects. Flatten it.") from None
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    texts = [
        "" if missing else cleaned(value)
        for value, missing in zip(distinct.tolist(), pd.isna(distinct), strict=True)
    ]
    return pd.Series(texts, column.index[first], dtype=str, name=column.name), codes


def convert_text(column: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Convert a column by converting each of its distinct texts once."""
    texts, codes = distinct_texts(column)
    return convert(texts).take(codes).set_axis(column.index)


def cleaned(value: object) -> str:
    """Undo what cannot be seen: padding, byte-order marks, no-break spaces and loose accents."""
    if isinstance(value, bytes):  # Parquet's BINARY holds text, or raw ids such as UUIDs.
        text = value.decode(errors="replace")
        value = value.hex() if re.search("[\ufffd\0-\x08\x0e-\x1f]", text) else text
    text = str(value).lstrip("\ufeff").replace(LITERAL_QUOTE, '"').strip().replace("\u00a0", " ")
    return unicodedata.normalize("NFC", text)
