"""Raw ids to and from int32 codes.

A vocabulary is a sorted array of distinct ids: int64, or objects for strings and larger integers.
A code is a position in it, and -1 stands for an unknown id.
"""

from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from skcf._input.cells import GUESTS
from skcf._input.table import without_arrow_dictionary
from skcf._utils.checks import require
from skcf._utils.parallel import blocks

_FEW = 300


@dataclass(frozen=True)
class Ids:
    """A column of ids, as codes into its own vocabulary."""

    vocabulary: np.ndarray
    codes: np.ndarray
    role: str

    @classmethod
    def read(cls, column: Any, role: str) -> "Ids":
        if len(column) <= _FEW and (found_quickly := _read_few(column)):
            return cls(*found_quickly, role)
        codes = np.empty(len(column), np.int32)
        parts, n_found = [], 0
        for block in blocks(len(column)):
            codes[block], distinct = _factorize(column[block], role, block.start)
            codes[block] += n_found
            parts.append(distinct)
            n_found += len(distinct)
        if len({_holds_text(part) for part in parts}) > 1:
            _reject(np.asarray(column, dtype=object), role, 0)
        found = np.concatenate(parts) if parts else np.empty(0, np.int64)
        # Blocks repeat each other's ids, and hashing first leaves far fewer to sort.
        repeats, distinct = _factorize(found, role, 0) if len(parts) > 1 else (slice(None), found)
        # The stable sort makes fewer comparisons, which are slow among Python objects.
        order = np.argsort(distinct, kind="stable" if distinct.dtype == object else None)
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order))
        vocabulary, positions = distinct[order], places[repeats]
        if not np.array_equal(found, vocabulary):
            for block in blocks(len(column)):
                codes[block] = positions.take(codes[block])
        return cls(vocabulary, codes, role)

    @classmethod
    def of(cls, ids: Any, role: str) -> "Ids":
        """From one id, or any collection of them."""
        if isinstance(ids, str | bytes) or not np.iterable(ids):
            ids = [ids]
        ids = without_arrow_dictionary(ids)
        column = np.asarray(ids) if hasattr(ids, "__array__") else np.fromiter(ids, object)
        if column.ndim != 1:
            raise ValueError(f"Expected a flat list of {role} ids, got the shape {column.shape}.")
        return cls.read(column, role)

    @classmethod
    def each(cls, vocabulary: np.ndarray, role: str) -> "Ids":
        """Every id of a vocabulary, once and in order."""
        return cls(vocabulary, np.arange(len(vocabulary), dtype=np.int32), role)

    @property
    def raw(self) -> np.ndarray:
        return self.vocabulary[self.codes]

    def select(self, rows: np.ndarray) -> "Ids":
        """Some rows, with only their ids in the vocabulary."""
        used = Ids.read(self.codes[rows], self.role)
        return Ids(self.vocabulary[used.vocabulary], used.codes, self.role)

    def codes_in(self, vocabulary: np.ndarray) -> np.ndarray:
        """The column's codes in a fitted vocabulary."""
        self.check_type(vocabulary)
        if len(self.codes) == 0:
            return self.codes
        return look_up(vocabulary, self.vocabulary)[self.codes]

    def rows_in(self, other: "Ids") -> np.ndarray:
        """For each of these ids, a row of the `other` column that holds it, or −1."""
        if len(other.codes) == 0:
            return np.full(len(self.codes), -1)
        rows = np.full(len(other.vocabulary) + 1, -1)
        rows[other.codes] = np.arange(len(other.codes))
        return rows[self.codes_in(other.vocabulary)]

    def added_to(self, vocabulary: np.ndarray) -> np.ndarray:
        """A fitted vocabulary, extended by this column's ids."""
        self.check_type(vocabulary)
        new = self.vocabulary[look_up(vocabulary, self.vocabulary) < 0]
        return np.sort(np.concatenate([vocabulary, new]), kind="stable") if len(new) else vocabulary

    def check_type(self, vocabulary: np.ndarray, whose: str = "The model was fitted on") -> None:
        """Raise if one has integers and the other strings. `whose` starts the message."""
        if len(self.codes) == 0 or len(vocabulary) == 0:
            return
        if _holds_text(self.vocabulary) != _holds_text(vocabulary):
            raise ValueError(
                f"{whose} {self.role} ids that are {_describe(vocabulary)}, but "
                f"these are {_describe(self.vocabulary)}. Pass ids of the first kind. "
                "Two files agree if both are read with read_ratings(path, id_dtype=str)."
            )


def look_up(vocabulary: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The codes of ids that are of the vocabulary's type."""
    if vocabulary.dtype == object and len(ids) > max(_FEW, len(vocabulary) // 4):
        # Hashing the whole vocabulary is quicker than so many searches among Python objects.
        index = pd.Index(vocabulary, dtype=object)
        return index.get_indexer(pd.Index(ids, dtype=object)).astype(np.int32)
    positions = vocabulary[:-1].searchsorted(ids)
    return np.where(vocabulary[positions] == ids, positions, -1).astype(np.int32)


def refuse_guests(users: Ids, known: np.ndarray | None = None) -> None:
    """Raise if rows share a user id such as "NULL", also with the `known` users of a model."""
    if not _holds_text(users.vocabulary):
        return
    codes = look_up(users.vocabulary, np.array(GUESTS, object))
    for code in codes[codes >= 0]:
        rows, mark = np.flatnonzero(users.codes == code), users.vocabulary[code]
        if len(rows) > 1 or (known is not None and mark in known):
            raise ValueError(
                f"The user id in row {rows[0]} (counting from 0) is {mark!r}, which marks a "
                "missing id, so all such rows would become one user. Drop them, or give each "
                "guest an id of their own. If it is a real name, change it."
            )


def known_code(vocabulary: np.ndarray, single_id: Any, role: str) -> int:
    (code,) = Ids.of([single_id], role).codes_in(vocabulary)
    if code < 0:
        raise ValueError(f"The {role} {single_id!r} has no ratings in this model.")
    return int(code)


def take(values: np.ndarray, codes: np.ndarray, unknown: Any = 0.0) -> np.ndarray:
    """`values[codes]`, with a stand-in for unknown ids."""
    taken = values[codes]
    taken[codes < 0] = unknown
    return taken


def require_vocabulary(ids: Any) -> None:
    require(isinstance(ids, np.ndarray) and ids.ndim == 1 and len(ids), "a list of ids")
    is_plain = ids.dtype == np.int64 or (
        ids.dtype == object and set(map(type, ids)) in ({str}, {int})
    )
    require(is_plain and (ids[:-1] < ids[1:]).all(), "sorted, distinct integer or string ids")


def _holds_text(ids: np.ndarray) -> bool:
    return isinstance(ids[0], str)


def _describe(ids: np.ndarray) -> str:
    kind = "strings (str)" if _holds_text(ids) else "integers (int)"
    return f"{kind}, such as {ids[:1].tolist()[0]!r}"


def _read_few(column: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The vocabulary and codes of plain integers or strings, without the fixed costs of pandas."""
    ids = column.tolist() if column.dtype.kind in "iuOU" else []
    if (kinds := set(map(type, ids))) not in ({int}, {str}):
        return None
    distinct = sorted(set(ids))
    fits = kinds == {int} and distinct[0] >= -(2**63) and distinct[-1] < 2**63
    places = {value: place for place, value in enumerate(distinct)}
    codes = np.array([places[value] for value in ids], np.int32)
    return np.array(distinct, np.int64 if fits else object), codes


def _factorize(column: Any, role: str, first_row: int) -> tuple[np.ndarray, np.ndarray]:
    """Codes into the distinct ids, and those ids."""
    is_array = isinstance(column, np.ndarray)
    kind = pd.api.types.infer_dtype(column) if column.dtype == object else None
    if kind == "integer":  # Python's integers are slow to hash.
        with suppress(OverflowError, TypeError, ValueError):
            column, kind = column.astype(np.int64), None
    if is_array and column.dtype.kind in "iu" and 0 <= column.min() <= column.max() < len(column):
        is_used = np.zeros(int(column.max()) + 1, bool)  # Small ids need no hash table.
        column = column.astype(np.intp, copy=False)  # NumPy 2.0 cannot `take` with uint64.
        is_used[column] = True
        return (np.cumsum(is_used, dtype=np.int32) - 1).take(column), np.flatnonzero(is_used)
    if is_array and column.dtype.kind in "UT":
        column = column.astype(object)
    # pandas would take True for 1, and cannot hash every object.
    if kind not in (None, "string", "integer") and any(map(_fault, column)):
        _reject(column, role, first_row)
    # Among strings alone, older pandas would stop comparing at a NUL character.
    hashed = np.append(column, np.array(None)) if column.dtype == object else column
    # Arrow sorts text much faster than Python does, which then finds it in order.
    codes, distinct = pd.factorize(hashed, sort=getattr(column.dtype, "storage", "") == "pyarrow")
    codes = codes[: len(column)]
    distinct = np.asarray(distinct)
    if codes.min() >= 0:
        if distinct.dtype.kind == "i":
            return codes, distinct.astype(np.int64)
        if pd.api.types.infer_dtype(distinct) == "string":
            return codes, np.fromiter(map(str.__str__, distinct), object, len(distinct))
        if not any(isinstance(value, str) or _fault(value) for value in distinct):
            integers = [int(value) for value in distinct]
            fits = min(integers) >= -(2**63) and max(integers) < 2**63
            return codes, np.array(integers, np.int64 if fits else object)
    _reject(column, role, first_row)


def _fault(value: Any) -> str | None:
    """Why a value is no id, if it is none."""
    if isinstance(value, str | Integral) and not isinstance(value, bool | np.timedelta64):
        return None
    if pd.isna(value) is True:
        return "missing (NaN or None). Drop or correct all such rows, or give each guest an id"
    if isinstance(value, list | np.ndarray):
        return "a list. Give each id its own row, as pandas.DataFrame.explode does"
    if not isinstance(value, float | np.floating):
        return f"{value!r}, of type {type(value).__name__}. Ids must be integers or strings"
    if not float(value).is_integer():
        return f"{value}, not a whole number or a string. Check that this is the right column"
    if abs(float(value)) >= 2.0 ** (np.finfo(type(value)).nmant + 1):
        return f"{value}, a float too large to be exact. Load the ids as integers or strings"
    return None


def _reject(column: Any, role: str, first_row: int) -> NoReturn:
    def where(row: int) -> str:
        return f"The {role} id in row {first_row + row} (counting from 0) is"

    # A gap turns a column of integers into floats, so it comes before their faults.
    for row in [*np.flatnonzero(pd.isna(column))[:1].tolist(), *range(len(column))]:
        if fault := _fault(column[row]):
            raise ValueError(f"{where(row)} {fault}.")
    is_text = np.array([isinstance(value, str) for value in column])
    row = int(np.argmax(is_text != is_text[0]))
    raise ValueError(
        f"{where(row)} {column[row]!r}, but the first is {column[0]!r}: the column mixes integers "
        "(int) and strings (str). Read it as text, with pandas.read_csv(path, dtype={name: str}) "
        "or read_ratings(path, id_dtype=str)."
    )
