"""Conversion of raw columns to ids and ratings. A column's index holds its line numbers."""

import re
from typing import Any

import numpy as np
import pandas as pd

from skcf._input.cells import (
    GUESTS,
    NEVER_IDS,
    NULLS,
    cleaned,
    convert_text,
    distinct_texts,
    refuse,
)

TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|average|mean", re.IGNORECASE)

_NUMBER = re.compile(r"\s*[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s*")
_PLAIN_INTEGER = r"0|-?[1-9][0-9]{0,18}"
_WHOLE_NUMBER = r"[-+]?[0-9]{1,19}(?:\.0+)?"
_ROUNDED_BY_A_SPREADSHEET = r"\d[.,]\d+[eE]\+\d\d"
_DROP = 'Correct it, or set missing_ids="drop" to remove such rows.'
_SPACED_THOUSANDS = "-?[1-9][0-9]{0,2}(?:[ \u202f\u2009'\u2019][0-9]{3})+(?:[.,][0-9]*)?"


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def is_unrated(column: pd.Series, unrated: Any) -> np.ndarray:
    """Which cells hold one of the values that mean no rating. A number matches in any spelling."""
    values = [] if unrated is None else [unrated] if pd.api.types.is_scalar(unrated) else unrated
    marks = ["" if pd.isna(value) else cleaned(value) for value in values]
    numbers = [_float(mark) for mark in marks if is_number(mark)]
    if column.dtype.kind in "biuf":
        is_gap = column.isna().to_numpy() & any(mark in NULLS for mark in marks)
        return column.isin(numbers).to_numpy(bool) | is_gap

    def matches(text: str) -> bool:
        return text in marks or (is_number(text) and _float(text) in numbers)

    return convert_text(column, lambda texts: texts.map(matches)).to_numpy(bool)


def _float(text: str) -> float:
    return float(text.replace(",", ".").replace("−", "-"))


def to_ids(column: pd.Series, id_dtype: type | None, drops_missing: bool) -> pd.Series:
    """The ids, as integers or text. With `drops_missing`, rows that have none are left out."""
    column = column.rename(f"{column.name} id")
    if column.dtype.kind in "iuf" and column.hasnans:
        if not drops_missing:
            refuse(column, column.isna(), f"is missing. {_DROP}")
        column = column.dropna()
    if column.dtype.kind == "f":
        exact = column.abs() < 2.0 ** (np.finfo(column.to_numpy().dtype).nmant + 1)
        refuse(column, ~exact | (column != column.round()), "is not an exact whole number.")
        column = column.astype("int64")
    if column.dtype.kind == "i" and id_dtype is not str:
        return column.astype("int64")
    if id_dtype is None and len(column) > 1 and TOTAL.fullmatch(str(column.iloc[-1]).strip()):
        last = column.iloc[-1:]
        refuse(
            last,
            last.item() not in column.to_numpy()[:-1],
            "looks like a row of totals. Remove the row or, if it is an id, set id_dtype=str.",
        )
    texts, codes = distinct_texts(column)
    is_missing, lines = _marks_missing_id(texts, codes), column.index
    if is_missing.any():
        if not drops_missing:
            refuse(texts, texts == "", f"is missing. {_DROP}")
            refuse(
                texts, is_missing & texts.str.startswith("#"), f"was lost by a spreadsheet. {_DROP}"
            )
            refuse(texts, is_missing, f"marks a missing id. {_DROP}")
        is_kept = ~is_missing[codes]
        new_codes = np.cumsum(~is_missing) - 1
        texts, codes, lines = texts[~is_missing], new_codes[codes[is_kept]], lines[is_kept]
    return _text_to_ids(texts, id_dtype).take(codes).set_axis(lines)


def _marks_missing_id(texts: pd.Series, codes: np.ndarray) -> np.ndarray:
    """Which of a column's distinct texts stand for no id. `codes` gives the text of each row."""
    are_users = texts.name == "user id"
    is_mark = texts.isin(GUESTS if are_users else NULLS + NEVER_IDS).to_numpy()
    if is_mark.any() and not is_mark.all() and texts[~is_mark].str.fullmatch(_WHOLE_NUMBER).all():
        return is_mark
    # Among text, None may be a title. And one row alone merges nobody, so Nan may be a name.
    is_shared_by_guests = are_users & is_mark & (np.bincount(codes) > 1)
    return texts.isin(NEVER_IDS).to_numpy() | is_shared_by_guests


def _text_to_ids(texts: pd.Series, id_dtype: type | None) -> pd.Series:
    refuse(texts, texts.str.contains("\n"), "has a line break. Look for a stray quote.")
    if id_dtype is str:
        return texts
    whole = texts.str.fullmatch(_WHOLE_NUMBER)
    if id_dtype is int:
        refuse(texts, ~whole, "is not an integer. Correct it, or set id_dtype=str.")
    elif whole.all():
        refuse(
            texts,
            texts.str.contains(".", regex=False),
            "could be an integer or text. Set id_dtype=int or id_dtype=str.",
        )
        if not texts.str.fullmatch(_PLAIN_INTEGER).all():
            return texts
    else:
        refuse(
            texts,
            texts.str.fullmatch(_ROUNDED_BY_A_SPREADSHEET),
            "was lost by a spreadsheet, which rounds long numbers. Export the column as text or, "
            "if this is the whole id, set id_dtype=str.",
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
    is_spaced = texts.str.fullmatch(_SPACED_THOUSANDS)
    numbers = texts.mask(is_spaced, texts.str.replace("[^-0-9.,]", "", regex=True))
    if decimal is not None:
        mark = "," if decimal == "." else "."
        grouped = texts.str.fullmatch(rf"-?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{decimal}]\d*)?")
        numbers = numbers.mask(grouped, texts.str.replace(mark, "", regex=False))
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
