"""The tags in a cell: a collection, a collection that was written out, or separated text."""

import ast
import json
import re
from collections import Counter
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from skcf._features.amounts import CODES, is_amount

COLLECTIONS = list, tuple, set, frozenset, np.ndarray, dict
BAR = "|"  # It separates tags in any column.

_SEPARATORS = BAR, ";", ">", ","  # The earlier ones are less often inside a tag.
_RECURRING = 0.6  # Above a half, which "Matrix, The" can reach by its second part.
_QUOTED = "'[^']*'" + '|"[^"]*"'


def parse_list(cell: Any) -> Any:
    """The list or dict that a CSV file has turned into text, or else the cell as it is."""
    if not isinstance(cell, str) or cell[:1] + cell[-1:] not in ("[]", "{}"):
        return cell
    if ":" not in cell:  # Postgres writes an array in braces, and an embedding must keep its order.
        cell = f"[{cell[1:-1]}]"
    if "." in cell or "nan" in cell:
        with suppress(ValueError):
            return [float(number) for number in cell[1:-1].split(",")]
    if not re.match(rf"\[({_QUOTED})\s+({_QUOTED})", cell):  # Python would join NumPy's ['a' 'b'].
        for parse in ast.literal_eval, json.loads:
            with suppress(SyntaxError, TypeError, ValueError):
                return parse(cell)
    entries = re.findall(rf"\s*({_QUOTED}|[^,]+)", cell[1:-1])
    return [entry.strip("'\"") for entry in entries]


def find_separator(cells: list[Any]) -> str:
    """The sign that cuts a column's texts into parts that recur, as tags do and prose does not."""
    texts = Counter(cell for cell in cells if isinstance(cell, str))
    for separator in _SEPARATORS:
        if all(is_amount(t) and not CODES.fullmatch(t) for t in texts if separator in t):
            continue  # It is in no text, or only in amounts such as "4,50".
        parts = Counter(map(str.strip, separator.join(texts).split(separator)))
        if sum(count for count in parts.values() if count > 1) > _RECURRING * parts.total():
            return separator
    return BAR


def weighted_tags(cell: Any, separator: str) -> dict[str, Any]:
    """The weight of each tag in a cell."""
    if isinstance(cell, str):
        parts = cell.replace(separator, BAR).split(BAR)
        return {tag: 1 for part in parts if (tag := part.strip())}
    if isinstance(cell, dict):
        return _weights(cell)
    tags = cell if isinstance(cell, COLLECTIONS) else [cell]
    # Arrow hands over a map as a list of pairs, and polars as a list of small dicts.
    if all(isinstance(tag, tuple | list) and len(tag) == 2 for tag in tags):
        by_key = {_as_text(key): value for key, value in tags}
        return _weights(by_key) if len(by_key) == len(tags) else {f"{a}={b}": 1 for a, b in tags}
    if all(isinstance(tag, dict) and list(tag) == ["key", "value"] for tag in tags):
        return _weights({tag["key"]: tag["value"] for tag in tags})
    return {text: 1 for tag in tags if (text := _as_text(tag))}


def _weights(cell: dict[Any, Any]) -> dict[str, Any]:
    """A number is its key's weight. Any other value gives a tag such as "colour=red"."""
    weights: dict[str, Any] = {}
    for key, value in cell.items():
        if isinstance(value, Number | np.bool_):
            weights[_as_text(key)] = value
        else:
            entries = value if isinstance(value, COLLECTIONS) else [value]
            weights |= {f"{_as_text(key)}={entry}": 1 for entry in entries if _as_text(entry)}
    return {tag: weight for tag, weight in weights.items() if weight}


def _as_text(tag: Any) -> str:
    if isinstance(tag, str):
        return str(tag).strip()
    if pd.isna(tag) is True:
        return ""
    # A gap turns a column of integer codes into floats.
    return str(int(tag) if isinstance(tag, float | np.floating) and tag % 1 == 0 else tag)
