"""A file's raw columns as ids and numbers. A column's index holds its line numbers."""

import re
from typing import Any

import numpy as np
import pandas as pd

from skcf._input.cells import (
    GUESTS,
    NEVER_IDS,
    NULLS,
    cleaned,
    distinct_texts,
    is_number,
    refuse,
    to_float,
)
from skcf._input.ids import id_array

TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|average|mean", re.IGNORECASE)

_PLAIN_INTEGER = r"0|-?[1-9][0-9]{0,18}"  # as Python writes it. 64 bits hold up to 19 digits.
_WHOLE_NUMBER = r"[-+]?[0-9]{1,19}(?:\.0+)?"
_ROUNDED_BY_A_SPREADSHEET = r"\d[.,]\d+[eE]\+\d\d"
_DROP = 'Correct it, or set missing_ids="drop" to remove such rows.'
_SPACED_THOUSANDS = "-?[1-9][0-9]{0,2}(?:[ \u202f\u2009'\u2019][0-9]{3})+(?:[.,][0-9]*)?"


def is_unrated(column: pd.Series, unrated: Any) -> np.ndarray:
    """Which cells hold the mark `unrated`, or one of a list. A number matches in any spelling."""
    values = [unrated] if pd.api.types.is_scalar(unrated) else unrated
    marks = ["" if pd.isna(value) else cleaned(value) for value in values]
    numbers = [to_float(mark) for mark in marks if is_number(mark)]
    if column.dtype.kind in "biuf":
        is_gap = column.isna().to_numpy() & any(mark in NULLS for mark in marks)
        return column.isin(numbers).to_numpy(bool) | is_gap
    texts, codes = distinct_texts(column)
    matches = [text in marks or (is_number(text) and to_float(text) in numbers) for text in texts]
    return np.array(matches, bool)[codes]


def to_ids(column: pd.Series, id_dtype: type | None, drop_missing: bool) -> pd.Series:
    """The ids, as integers or text. With `drop_missing`, rows that have none are left out."""
    column = column.rename(f"{column.name} id")
    if column.dtype.kind in "iuf" and column.hasnans:
        if not drop_missing:
            refuse(column, column.isna(), f"is missing. {_DROP}")
        column = column.dropna()
    if column.dtype.kind == "f":
        is_exact = column.abs() < 2.0 ** (np.finfo(column.to_numpy().dtype).nmant + 1)
        refuse(column, ~is_exact | (column != column.round()), "is not an exact whole number.")
        column = column.astype("int64")
    if column.dtype.kind == "i" and id_dtype is not str:
        return column.astype("int64")
    if id_dtype is None and len(column) > 1 and TOTAL.fullmatch(str(column.iloc[-1]).strip()):
        is_new = column.iloc[-1] not in column.to_numpy()[:-1]
        problem = "looks like a row of totals. Remove the row or, if it is an id, set id_dtype=str."
        refuse(column.iloc[-1:], is_new, problem)

    texts, codes = distinct_texts(column)
    lines = column.index
    is_missing = _marks_missing_id(texts, codes)
    if is_missing.any():
        if not drop_missing:
            refuse(texts, texts == "", f"is missing. {_DROP}")
            is_error = is_missing & texts.str.startswith("#")
            refuse(texts, is_error, f"was lost by a spreadsheet. {_DROP}")
            refuse(texts, is_missing, f"marks a missing id. {_DROP}")
        is_kept = ~is_missing[codes]
        new_codes = np.cumsum(~is_missing) - 1
        texts, codes, lines = texts[~is_missing], new_codes[codes[is_kept]], lines[is_kept]
    return _texts_to_ids(texts, id_dtype).take(codes).set_axis(lines)


def _marks_missing_id(texts: pd.Series, codes: np.ndarray) -> np.ndarray:
    """Which of a column's distinct texts stand for no id. `codes` gives the text of each row."""
    are_users = texts.name == "user id"
    is_mark = texts.isin(GUESTS if are_users else NULLS + NEVER_IDS).to_numpy()
    if is_mark.any() and not is_mark.all() and texts[~is_mark].str.fullmatch(_WHOLE_NUMBER).all():
        return is_mark  # Among integers, no mark can be an id.
    # Among text, None may be a title. And one row alone merges nobody, so Nan may be a name.
    is_shared_by_guests = are_users & is_mark & (np.bincount(codes) > 1)
    return texts.isin(NEVER_IDS).to_numpy() | is_shared_by_guests


def _texts_to_ids(texts: pd.Series, id_dtype: type | None) -> pd.Series:
    """The texts as `id_dtype`. By default they become integers only if that loses nothing."""
    refuse(texts, texts.str.contains("\n"), "has a line break. Look for a stray quote.")
    if id_dtype is str:
        return texts
    is_whole = texts.str.fullmatch(_WHOLE_NUMBER)
    if id_dtype is int:
        refuse(texts, ~is_whole, "is not an integer. Correct it, or set id_dtype=str.")
    elif not is_whole.all():
        refuse(
            texts,
            texts.str.fullmatch(_ROUNDED_BY_A_SPREADSHEET),
            "was lost by a spreadsheet, which rounds long numbers. Export the column as text or, "
            "if this is the whole id, set id_dtype=str.",
        )
        return texts
    elif not texts.str.fullmatch(_PLAIN_INTEGER).all():
        has_point = texts.str.contains(".", regex=False)
        refuse(texts, has_point, "could be an integer or text. Set id_dtype=int or id_dtype=str.")
        return texts
    integers = id_array([int(text.partition(".")[0]) for text in texts.tolist()])
    if integers.dtype == np.int64:
        return pd.Series(integers)
    if id_dtype is int:
        is_too_large = (integers < -(2**63)) | (integers >= 2**63)
        refuse(texts, is_too_large, "does not fit in 64 bits. Set id_dtype=str.")
    return texts


def to_numbers(column: pd.Series, decimal: str | None, advice: str) -> np.ndarray:
    """Ratings or counts, as float64. `advice` ends the error about a value that is no number."""
    if column.dtype.kind in "biuf":
        numbers = column.astype("float64").to_numpy()
    else:
        texts, codes = distinct_texts(column)
        numbers = _texts_to_numbers(texts, decimal, advice)[codes]
    refuse(column, ~np.isfinite(numbers), f"is not a finite number. {advice}".strip())
    return numbers


def _texts_to_numbers(texts: pd.Series, decimal: str | None, advice: str) -> np.ndarray:
    """Numbers with any decimal mark and grouping of thousands. Doubt between those is an error."""
    is_spaced = texts.str.fullmatch(_SPACED_THOUSANDS)
    ungrouped = texts.mask(is_spaced, texts.str.replace("[^-0-9.,]", "", regex=True))
    if decimal is not None:
        group = "," if decimal == "." else "."
        grouped = rf"-?[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+(?:[{decimal}]\d*)?"
        ungrouped = ungrouped.mask(texts.str.fullmatch(grouped), texts.str.replace(group, ""))
        has_stray_mark = ungrouped.str.contains(group, regex=False)
        refuse(texts, has_stray_mark, f"is not a number with decimal={decimal!r}.")
    is_bad = np.array([not is_number(text) for text in ungrouped.tolist()], bool)
    if is_bad.any():
        problem = "is not a number." if texts[is_bad].iloc[0] else "is missing."
        refuse(texts, is_bad, f"{problem} {advice}".strip())
    if decimal is None:
        _refuse_doubtful_marks(texts)
    return np.array([to_float(text) for text in ungrouped.tolist()], np.float64)


def _refuse_doubtful_marks(texts: pd.Series) -> None:
    """Raise for a number such as 1,250, unless another such as 4,5 shows the mark to be decimal."""
    has_mark = texts.str.contains(",", regex=False)
    if texts.name == "count" and not has_mark.any():  # Unlike a rating, 1.250 may mean 1250.
        has_mark = texts.str.contains(".", regex=False)
    if has_mark.any():
        is_doubtful = texts.str.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}")
        if (has_mark & ~is_doubtful).any():
            is_doubtful &= ~has_mark  # That mark is decimal, so only the other stays in doubt.
        problem = 'could be a decimal or thousands. Set decimal="," or decimal=".".'
        refuse(texts, is_doubtful, problem)
