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

_FEW = 300  # Up to about this many ids, plain Python is quicker than setting up pandas.


@dataclass(frozen=True)
class Ids:
    """A column of ids, as codes into its own vocabulary."""

    vocabulary: np.ndarray
    codes: np.ndarray
    role: str  # What errors call these ids, such as "user" or "item".

    @classmethod
    def read(cls, column: Any, role: str) -> "Ids":
        """From a NumPy or pandas array. Raises unless all ids are integers, or all are strings."""
        if len(column) <= _FEW and column.dtype.kind in "iuOU":
            ids = column.tolist()
            if set(map(type, ids)) in ({int}, {str}):
                code_of = {value: code for code, value in enumerate(sorted(set(ids)))}
                codes = np.array([code_of[value] for value in ids], np.int32)
                return cls(id_array(list(code_of)), codes, role)

        # Blocks of rows are factorized alone, to keep temporaries small. Their codes point into
        # the concatenated `ids_of_blocks` at first, and into the vocabulary after the merge.
        codes = np.empty(len(column), np.int32)
        ids_of_blocks = []
        n_found = 0
        for block in blocks(len(column)):
            codes[block], distinct = _factorize(column[block], role, block.start)
            codes[block] += n_found
            ids_of_blocks.append(distinct)
            n_found += len(distinct)
        if len(set(map(_holds_text, ids_of_blocks))) > 1:
            _reject(np.asarray(column, dtype=object), role, first_row=0)
        vocabulary, new_codes = _merge(ids_of_blocks, role)
        if not np.array_equal(new_codes, np.arange(n_found)):
            for block in blocks(len(column)):
                codes[block] = new_codes.take(codes[block])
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
        """The id in each row."""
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
        rows = np.full(len(other.vocabulary) + 1, -1)  # The last is for the code −1.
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


def id_array(ids: list[int] | list[str]) -> np.ndarray:
    """Python's integers as int64 if all of them fit. Otherwise, and for strings, objects."""
    if ids and isinstance(ids[0], str):
        return np.array(ids, object)
    try:
        return np.array(ids, np.int64)
    except OverflowError:
        return np.array(ids, object)


def look_up(vocabulary: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The code of each id, or −1 if it is unknown. The ids must be of the vocabulary's type."""
    if vocabulary.dtype == object and len(ids) > max(_FEW, len(vocabulary) // 4):
        # Hashing the whole vocabulary is quicker than so many searches among Python objects.
        index = pd.Index(vocabulary, dtype=object)
        return index.get_indexer(pd.Index(ids, dtype=object)).astype(np.int32)
    positions = vocabulary[:-1].searchsorted(ids)  # never past the end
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
    """The code of one id. Raises if it is unknown."""
    (code,) = Ids.of([single_id], role).codes_in(vocabulary)
    if code < 0:
        raise ValueError(f"The {role} {single_id!r} has no ratings in this model.")
    return int(code)


def take(values: np.ndarray, codes: np.ndarray, unknown: Any = 0.0) -> np.ndarray:
    """`values[codes]`, with `unknown` wherever the code is −1."""
    taken = values[codes]
    taken[codes < 0] = unknown
    return taken


def require_vocabulary(ids: Any) -> None:
    """Raise unless a model's field, perhaps from a damaged file, is a vocabulary."""
    require(isinstance(ids, np.ndarray) and ids.ndim == 1 and len(ids), "a list of ids")
    are_objects = ids.dtype == object and set(map(type, ids)) in ({str}, {int})
    is_plain = ids.dtype == np.int64 or are_objects
    require(is_plain and (ids[:-1] < ids[1:]).all(), "sorted, distinct integer or string ids")


def _holds_text(ids: np.ndarray) -> bool:
    return isinstance(ids[0], str)


def _describe(ids: np.ndarray) -> str:
    kind = "strings (str)" if _holds_text(ids) else "integers (int)"
    return f"{kind}, such as {ids[:1].tolist()[0]!r}"


def _merge(ids_of_blocks: list[np.ndarray], role: str) -> tuple[np.ndarray, np.ndarray]:
    """The vocabulary of several blocks, and the code in it of each of their ids, end to end."""
    if len(ids_of_blocks) > 1:  # Blocks repeat each other's ids, so hashing leaves fewer to sort.
        positions, distinct = _factorize(np.concatenate(ids_of_blocks), role, first_row=0)
    else:
        distinct = ids_of_blocks[0] if ids_of_blocks else np.empty(0, np.int64)
        positions = np.arange(len(distinct))
    # The stable sort makes fewer comparisons, which are slow among Python objects.
    order = np.argsort(distinct, kind="stable" if distinct.dtype == object else None)
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return distinct[order], ranks[positions]


def _factorize(column: Any, role: str, first_row: int) -> tuple[np.ndarray, np.ndarray]:
    """Codes into a block's distinct ids, and those ids, in any order and of a vocabulary's type.

    Raises for a value that is no id. `first_row` is where the block starts, for that message.
    """
    if column.dtype == object:
        kind = pd.api.types.infer_dtype(column)
        if kind == "integer":  # Python's integers are slow to hash.
            with suppress(OverflowError, TypeError, ValueError):
                column = column.astype(np.int64)
        # pandas would take True for 1, and cannot hash every object.
        elif kind != "string" and any(map(_fault, column)):
            _reject(column, role, first_row)
    is_numpy = isinstance(column, np.ndarray)
    if is_numpy and column.dtype.kind in "iu" and 0 <= column.min() <= column.max() < len(column):
        is_used = np.zeros(int(column.max()) + 1, bool)  # Small ids need no hash table.
        column = column.astype(np.intp, copy=False)  # NumPy 2.0 cannot `take` with uint64.
        is_used[column] = True
        code_of = np.cumsum(is_used, dtype=np.int32) - 1
        return code_of.take(column), np.flatnonzero(is_used)

    if is_numpy and column.dtype.kind in "OUT":
        column = column.astype(object, copy=False)
        # Add a None: among strings alone, older pandas would stop comparing at a NUL character.
        codes, distinct = pd.factorize(np.append(column, np.array(None)))
        codes = codes[:-1]
    else:  # Arrow sorts text much faster than Python does, which then finds it in order.
        is_arrow = getattr(column.dtype, "storage", None) == "pyarrow"
        codes, distinct = pd.factorize(column, sort=is_arrow)
    distinct = np.asarray(distinct)
    if codes.min() < 0:
        _reject(column, role, first_row)
    if distinct.dtype.kind == "i":
        return codes, distinct.astype(np.int64)
    if pd.api.types.infer_dtype(distinct) == "string":  # Subclasses become plain `str`.
        return codes, np.fromiter(map(str.__str__, distinct), object, len(distinct))
    if any(isinstance(value, str) or _fault(value) for value in distinct):
        _reject(column, role, first_row)
    return codes, id_array([int(value) for value in distinct])


def _fault(value: Any) -> str | None:
    """What is wrong with a value as an id, to follow "The id is". None if it is a good one."""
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
    """Raise for the first value that is no id or, if there is none, for a mix of types."""

    def where(row: int) -> str:
        return f"The {role} id in row {first_row + row} (counting from 0) is"

    # A missing id turns integers into floats, so it is reported before any fault of those.
    first_gap = np.flatnonzero(pd.isna(column))[:1].tolist()
    for row in [*first_gap, *range(len(column))]:
        if fault := _fault(column[row]):
            raise ValueError(f"{where(row)} {fault}.")
    is_text = np.array([isinstance(value, str) for value in column])
    row = int(np.argmax(is_text != is_text[0]))
    raise ValueError(
        f"{where(row)} {column[row]!r}, but the first is {column[0]!r}: the column mixes integers "
        "(int) and strings (str). Read it as text, with pandas.read_csv(path, dtype={name: str}) "
        "or read_ratings(path, id_dtype=str)."
    )
