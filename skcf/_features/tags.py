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
# The share of a column's parts that must recur for a sign to be its separator. It is over a half,
# which titles such as "Matrix, The" can reach by their second part alone.
_RECURRING = 0.6
_QUOTED = "'[^']*'" + '|"[^"]*"'


def parse_list(cell: Any) -> Any:
    """The list or dict that a CSV file has turned into text, or else the cell as it is."""
    if not isinstance(cell, str) or cell[:1] + cell[-1:] not in ("[]", "{}"):
        return cell
    if ":" not in cell:  # No dict. Postgres writes an array in braces, and a set would lose order.
        cell = f"[{cell[1:-1]}]"
    if "." in cell or "nan" in cell:  # An embedding, in which `literal_eval` would refuse a nan.
        with suppress(ValueError):
            return [float(number) for number in cell[1:-1].split(",")]
    if not re.match(rf"\[({_QUOTED})\s+({_QUOTED})", cell):  # Python would join NumPy's ['a' 'b'].
        for parse in ast.literal_eval, json.loads:
            with suppress(SyntaxError, TypeError, ValueError):
                return parse(cell)
    # Otherwise the entries lack their quotes or their commas.
    entries = re.findall(rf"\s*({_QUOTED}|[^,]+)", cell[1:-1])
    return [entry.strip("'\"") for entry in entries]


def find_separator(cells: list[Any]) -> str:
    """The sign that cuts a column's texts into parts that recur, as tags do and prose does not."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    for separator in _SEPARATORS:
        with_separator = (text for text in texts if separator in text)
        if all(is_amount(text) and not CODES.fullmatch(text) for text in with_separator):
            continue  # It is in no text, or only in amounts such as "4,50".
        parts = Counter(part.strip() for text in texts for part in text.split(separator))
        n_recurring = sum(count for count in parts.values() if count > 1)
        if n_recurring > _RECURRING * parts.total():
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
        if len(by_key) == len(tags):
            return _weights(by_key)
        return {f"{key}={value}": 1 for key, value in tags}  # A key repeats, so it is no map.
    if all(isinstance(tag, dict) and list(tag) == ["key", "value"] for tag in tags):
        return _weights({tag["key"]: tag["value"] for tag in tags})
    return {text: 1 for tag in tags if (text := _as_text(tag))}


def _weights(cell: dict[Any, Any]) -> dict[str, Any]:
    """A dict's tags. A number is its key's weight; other values give tags like "colour=red"."""
    weights: dict[str, Any] = {}
    for key, value in cell.items():
        if isinstance(value, Number | np.bool_):
            weights[_as_text(key)] = value
        else:
            entries = value if isinstance(value, COLLECTIONS) else [value]
            weights |= {f"{_as_text(key)}={entry}": 1 for entry in entries if _as_text(entry)}
    return {tag: weight for tag, weight in weights.items() if weight}


def _as_text(tag: Any) -> str:
    """The name of a tag of any type, or "" for a gap."""
    if isinstance(tag, str):
        return str(tag).strip()
    if pd.isna(tag) is True:
        return ""
    if isinstance(tag, float | np.floating) and tag % 1 == 0:
        return str(int(tag))  # A gap turns a column of integer codes into floats.
    return str(tag)
