"""Conversion of raw columns to ids and ratings. A column's index holds its line numbers."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skcf._input.columns import NULLS

LITERAL_QUOTE = "\x1e"  # It stands for a quote inside a value while the text is parsed.

_NUMBER = re.compile(r"\s*[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s*")
_PLAIN_INTEGER = r"0|-?[1-9][0-9]{0,18}"
_WHOLE_NUMBER = r"[-+]?[0-9]{1,19}(?:\.0+)?"
_SPREADSHEET_DAMAGE = r"#N/A|#NAME\?|#(?:REF|VALUE|NUM|NULL|DIV/0)!|\d[.,]\d+[eE]\+\d\d"
_MISSING_ID = "is missing. Fill it in, or remove such rows."
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|average|mean", re.IGNORECASE)


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def refuse(column: pd.Series, bad: ArrayLike, problem: str) -> None:
    """Raise for the first bad value of a column, if it has one."""
    if np.any(bad):
        position = int(np.argmax(bad))
        value = str(column.iloc[position])
        shown = repr(value if len(value) <= 80 else value[:80] + "...") + " " if value else ""
        where = f"{column.index.name or 'cell'} {column.index[position : position + 1].tolist()[0]}"
        raise ValueError(f"{where}: the {column.name} {shown}{problem}")


def convert_text(column: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Convert each distinct text once, under the number of the line where it first appears."""
    try:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
    except (TypeError, NotImplementedError):
        raise ValueError(f"The {column.name} column holds lists or objects. Flatten it.") from None
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    cleaned = [
        "" if missing else _cleaned(value)
        for value, missing in zip(distinct.tolist(), pd.isna(distinct), strict=True)
    ]
    texts = pd.Series(cleaned, column.index[first], dtype=str, name=column.name)
    return convert(texts).take(codes).set_axis(column.index)


def _cleaned(value: object) -> str:
    """Undo what cannot be seen: padding, byte-order marks, no-break spaces and loose accents."""
    if isinstance(value, bytes):  # Parquet's BINARY holds text, or raw ids such as UUIDs.
        text = value.decode(errors="replace")
        value = value.hex() if re.search("[\ufffd\0-\x08\x0e-\x1f]", text) else text
    text = str(value).lstrip("\ufeff").replace(LITERAL_QUOTE, '"').strip().replace("\u00a0", " ")
    return unicodedata.normalize("NFC", text)


def is_unrated(column: pd.Series, unrated: Any) -> np.ndarray:
    """Which cells hold one of the values that mean no rating. A number matches in any spelling."""
    values = [] if unrated is None else [unrated] if pd.api.types.is_scalar(unrated) else unrated
    marks = ["" if pd.isna(value) else _cleaned(value) for value in values]
    numbers = [_float(mark) for mark in marks if is_number(mark)]
    if column.dtype.kind in "biuf":
        is_gap = column.isna().to_numpy() & any(mark in NULLS for mark in marks)
        return column.isin(numbers).to_numpy(bool) | is_gap

    def matches(text: str) -> bool:
        return text in marks or (is_number(text) and _float(text) in numbers)

    return convert_text(column, lambda texts: texts.map(matches)).to_numpy(bool)


def _float(text: str) -> float:
    return float(text.replace(",", ".").replace("−", "-"))


def to_ids(column: pd.Series, id_dtype: type | None) -> pd.Series:
    column = column.rename(f"{column.name} id")
    if column.dtype.kind in "iuf":
        refuse(column, column.isna(), _MISSING_ID)
    if column.dtype.kind == "f":
        exact = column.abs() < 2.0 ** (np.finfo(column.to_numpy().dtype).nmant + 1)
        refuse(column, ~exact | (column != column.round()), "is not an exact whole number.")
        column = column.astype("int64")
    if column.dtype.kind == "i" and id_dtype is not str:
        return column.astype("int64")
    if id_dtype is None and len(column) > 1 and _TOTAL.fullmatch(str(column.iloc[-1]).strip()):
        last = column.iloc[-1:]
        refuse(
            last,
            last.item() not in column.to_numpy()[:-1],
            "looks like a row of totals. Remove the row, or keep it with id_dtype=str.",
        )
    return convert_text(column, lambda texts: _text_to_ids(texts, id_dtype))


def _text_to_ids(texts: pd.Series, id_dtype: type | None) -> pd.Series:
    refuse(texts, texts == "", _MISSING_ID)
    refuse(texts, texts.str.contains("\n"), "has a line break. Look for a stray quote.")
    if id_dtype is str:
        return texts
    whole = texts.str.fullmatch(_WHOLE_NUMBER)
    if id_dtype is int:
        refuse(texts, ~whole, "is not an integer, which id_dtype=int requires.")
    elif whole.all():
        refuse(
            texts,
            texts.str.contains(".", regex=False),
            "could be an integer or text. Set id_dtype=int or id_dtype=str.",
        )
        if not texts.str.fullmatch(_PLAIN_INTEGER).all():
            return texts
    else:
        if whole.any() and (whole | texts.isin(NULLS)).all():
            refuse(texts, ~whole, "marks a missing id. Remove the row, or set id_dtype=str.")
        refuse(
            texts,
            texts.str.fullmatch(_SPREADSHEET_DAMAGE),
            "was lost by a spreadsheet. Export it again, or keep it with id_dtype=str.",
        )
        return texts
    integers = [int(text.partition(".")[0]) for text in texts.tolist()]
    too_large = [not -(2**63) <= integer < 2**63 for integer in integers]
    if id_dtype is int:
        refuse(texts, too_large, "does not fit in 64 bits. Set id_dtype=str.")
    return texts if any(too_large) else pd.Series(integers, dtype="int64")


def to_numbers(column: pd.Series, decimal: str | None, advice: str = "") -> pd.Series:
    """Ratings or counts. `advice` ends the error about a value that is no number."""
    if column.dtype.kind in "biuf":
        ratings = column.astype("float64")
    else:
        ratings = convert_text(column, lambda texts: _text_to_numbers(texts, decimal, advice))
    refuse(column, ~np.isfinite(ratings), f"is not a finite number.{advice}")
    return ratings


def _text_to_numbers(texts: pd.Series, decimal: str | None, advice: str) -> pd.Series:
    numbers = texts
    if decimal is not None:
        mark = "," if decimal == "." else "."
        grouped = texts.str.fullmatch(rf"-?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{decimal}]\d*)?")
        numbers = texts.mask(grouped, texts.str.replace(mark, "", regex=False))
        stray = numbers.str.contains(mark, regex=False)
        refuse(texts, stray, f"is not a number with decimal={decimal!r}.")
    is_bad = np.array([not is_number(number) for number in numbers.tolist()], bool)
    problem = "is missing." if "" in texts[is_bad].tolist()[:1] else "is not a number."
    refuse(texts, is_bad, problem + advice)
    mark = "." if texts.name == "count" and not texts.str.contains(",").any() else ","
    if decimal is None and (is_marked := texts.str.contains(mark, regex=False)).any():
        # 1,250 is settled only by another value, such as 4,5, that shows the mark to be decimal.
        grouped = texts.str.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}")
        refuse(
            texts,
            grouped & ~is_marked if (is_marked & ~grouped).any() else grouped,
            'could be a decimal or thousands. Set decimal="," or decimal=".".',
        )
    return pd.Series([_float(number) for number in numbers.tolist()], dtype="float64")
