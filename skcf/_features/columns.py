"""The two kinds of feature column, and how a column of a user's table becomes one."""

import re
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.arrays import SparseArray
from scipy import sparse

from skcf._features.amounts import are_categories, is_amount, read_amounts, usual_unit
from skcf._features.dates import is_date, read_dates, seconds_of_dates
from skcf._features.tags import BAR, COLLECTIONS, find_separator, parse_list, weighted_tags
from skcf._input.cells import NULLS
from skcf._input.columns import SAMPLE_ROWS
from skcf._input.ids import look_up, require_vocabulary
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

# Kinds of column, as pandas' `infer_dtype` names them.
_TEXT = "string", "mixed", "mixed-integer"
_NUMERIC = "integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"
_FRACTION = re.compile(r"-?\d+\.(\d\d?|\d{4,})")  # Its dot cannot mark thousands.


class Numbers(Record):
    """Numbers, dates (as seconds) or embeddings. A gap is NaN."""

    name: str
    values: np.ndarray  # ids × width
    unit: str = ""  # the currency or unit of amounts that came as text

    def __post_init__(self) -> None:
        is_matrix = self.values.ndim == 2 and self.values.shape[1] and self.values.dtype.kind == "f"
        require(is_matrix and not np.isinf(self.values).any(), "a matrix of features")

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_gap(self) -> np.ndarray:
        return np.isnan(self.values).all(axis=1)

    def take(self, rows: np.ndarray) -> "Numbers":
        return replace(self, values=self.values[rows])

    def followed_by(self, other: Any) -> "Numbers":
        return replace(self, values=np.vstack([self.values, other.values], dtype=self.values.dtype))


class Tags(Record):
    """Each id's tags, with their weights, as the rows of a CSR matrix. A category is one tag."""

    name: str
    vocabulary: np.ndarray
    starts: np.ndarray  # CSR's `indptr`
    codes: np.ndarray  # CSR's `indices`: positions in the vocabulary
    weights: np.ndarray
    separator: str = BAR  # A later table's text is split at this, and always at "|".

    def __post_init__(self) -> None:
        require_vocabulary(self.vocabulary)
        require_array("tag starts", self.starts, np.int64, None)
        require_array("tags", self.codes, np.uint32, self.starts[-1])
        require_array("tag weights", self.weights, np.float32, len(self.codes))
        require(self.starts[0] == 0 and (np.diff(self.starts) >= 0).all(), "rows of tags")
        require((self.codes < len(self.vocabulary)).all(), "known tags")

    @classmethod
    def of(cls, name: str, tags: Any, matrix: Any, separator: str = BAR) -> "Tags":
        """From a sparse matrix with a column for each of `tags`. Unused tags are dropped."""
        matrix = sparse.csr_array(matrix)
        used, codes = np.unique(matrix.indices, return_inverse=True)
        # The empty tag keeps the vocabulary from being empty.
        names = np.append(np.asarray(tags, object)[used], np.array("", object))
        vocabulary, places = np.unique(names, return_inverse=True)
        codes = places[codes].astype(np.uint32)
        starts = matrix.indptr.astype(np.int64)
        weights = matrix.data.astype(np.float32)
        return cls(name, vocabulary, starts, codes, weights, separator)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def is_gap(self) -> np.ndarray:
        return np.diff(self.starts) == 0

    @property
    def matrix(self) -> sparse.csr_array:
        shape = len(self), len(self.vocabulary)
        return sparse.csr_array((self.weights.copy(), self.codes.astype(int), self.starts), shape)

    def over(self, vocabulary: np.ndarray) -> sparse.csr_array:
        """The matrix with a column for each tag of another vocabulary."""
        places = look_up(vocabulary, self.vocabulary)
        found = np.flatnonzero(places >= 0)
        ones = np.ones(len(found), np.float32)
        mapping = sparse.csr_array((ones, (found, places[found])), (len(places), len(vocabulary)))
        return self.matrix @ mapping

    def take(self, rows: np.ndarray) -> "Tags":
        return Tags.of(self.name, self.vocabulary, self.matrix[rows], self.separator)

    def followed_by(self, other: Any) -> "Tags":
        tags = np.union1d(self.vocabulary, other.vocabulary)
        matrix = sparse.vstack([self.over(tags), other.over(tags)])
        return Tags.of(self.name, tags, matrix, self.separator)


FeatureColumn = Numbers | Tags


def read_column(name: str, cells: pd.Series, like: FeatureColumn | None = None) -> FeatureColumn:
    """A column of the kind that its cells suggest, or of the kind of the earlier column `like`."""
    is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    if is_categorical or pd.api.types.infer_dtype(cells) == "string":
        cells = pd.Series([parse_list(cell) for cell in cells.tolist()], cells.index, object)
    if isinstance(like, Tags):
        return _read_tags(name, cells, like.separator)
    if like is None and is_categorical:
        return _read_tags(name, cells, BAR)
    is_filled = cells.notna().to_numpy()
    filled = cells[is_filled]
    width = 1 if like is None else like.values.shape[1]
    numbers = _read_numbers(name, filled, like) if len(filled) else np.empty((0, width))
    if numbers is None and like is None:
        return _read_tags(name, cells, find_separator(filled.tolist()))
    if numbers is None or (like is not None and numbers.shape[1] != width):
        held = "numbers or dates" if width == 1 else f"embeddings of {width} numbers"
        raise ValueError(f"The feature {name!r} held {held} at fit, but has {filled.iloc[0]!r}.")
    if np.isinf(numbers).any():
        culprit = filled.index[np.isinf(numbers).any(axis=1).argmax()]
        raise ValueError(f"The feature {name!r} is infinite for {culprit!r}. Use NaN for a gap.")

    values = np.full((len(cells), numbers.shape[1]), np.nan, numbers.dtype)
    values[is_filled] = numbers
    may_be_text = numbers.shape[1] == 1 and cells.dtype == object
    unit = usual_unit(_sample(filled)) if may_be_text else ""
    if like is None:
        return Numbers(name, values, unit)
    if like.unit and unit and unit != like.unit:
        raise ValueError(
            f"The feature {name!r} was in {like.unit!r} at fit, but is now in {unit!r}. Convert it "
            f"to numbers in {like.unit!r}."
        )
    return replace(like, values=values)


def _read_numbers(name: str, filled: pd.Series, like: Numbers | None) -> np.ndarray | None:
    """A row of numbers for each cell of a column without gaps, or None if the cells are tags."""
    kind = pd.api.types.infer_dtype(filled)
    first = filled.iloc[0]
    if isinstance(first, list | tuple | np.ndarray):
        return _read_embeddings(name, filled, is_expected=like is not None)
    numbers = None
    if kind in _NUMERIC or isinstance(first, Decimal):
        numbers = filled.to_numpy(np.float64)
    elif kind in _TEXT and not isinstance(first, COLLECTIONS):
        numbers = _from_text(name, filled, like)
    elif kind.startswith("timedelta"):
        numbers = pd.to_timedelta(filled).dt.total_seconds().to_numpy(np.float64)
    elif kind == "period":
        numbers = pd.PeriodIndex(filled).asfreq("s", "start").asi8.astype(np.float64)
    elif kind.startswith("date"):
        numbers = seconds_of_dates(filled)
    return None if numbers is None else numbers[:, None]


def _from_text(name: str, cells: pd.Series, like: Numbers | None) -> np.ndarray | None:
    """The numbers in texts that are amounts or dates, or None if they are tags or categories."""
    texts = [str(cell).strip() for cell in cells.tolist()]
    # The kind is that of at least half of a sample's cells, which spares parsing every title.
    sample = _sample(cells)
    if sum(map(is_amount, sample)) < len(sample) / 2:
        are_dates = sum(map(is_date, sample)) >= len(sample) / 2
        return read_dates(name, texts) if are_dates else None
    if any(map(_FRACTION.fullmatch, sample)):  # The usual column, which NumPy reads far faster.
        with suppress(ValueError):
            return np.array(texts, np.float64)
    filled = list(filter(_is_filled, texts))
    unit = usual_unit(sample)
    if like is None and (not sample or are_categories(filled, unit)):
        return None
    if like is not None and not like.unit and not unit:  # A word among bare numbers is a gap.
        filled = list(filter(is_amount, filled))
    has_decimals = like is not None and like.unit == unit and bool((like.values % 1 > 0).any())
    values = read_amounts(name, filled, unit, has_decimals)
    return np.array([values.get(text, np.nan) for text in texts])


def _sample(cells: pd.Series) -> list[str]:
    """The texts of some cells from all over a column, less any marks of a gap."""
    spread = cells.iloc[:: len(cells) // SAMPLE_ROWS + 1].tolist()
    return [text for cell in spread if _is_filled(text := str(cell).strip())]


def _is_filled(text: str) -> bool:
    """Whether a text is more than the mark of a gap, such as "N/A", "?" or "-"."""
    return text not in NULLS and any(map(str.isalnum, text))


def _read_embeddings(name: str, filled: pd.Series, is_expected: bool) -> np.ndarray | None:
    """The matrix of a column of lists, or None if they are tags. An empty list is a gap.

    Lists with fractions are embeddings. So are lists of whole numbers of one length, unless they
    look like tag codes. That test is skipped if an embedding `is_expected` from an earlier table.
    """
    if not all(isinstance(cell, list | tuple | np.ndarray) for cell in filled.tolist()):
        return None
    has_entries = np.array([len(cell) > 0 for cell in filled.tolist()])
    lists = filled[has_entries].tolist()
    sample = [np.asarray(cell) for cell in lists[:SAMPLE_ROWS]]
    if not sample or any(cell.dtype.kind not in "biuf" or cell.ndim != 1 for cell in sample):
        return None
    sizes = set(map(len, lists))
    if any((cell % 1 > 0).any() for cell in sample if np.isfinite(cell).all()):
        if len(sizes) > 1:
            raise ValueError(
                f"The embeddings in the feature {name!r} have from {min(sizes)} to {max(sizes)} "
                "numbers. Give them one length, and use None for a gap."
            )
    elif len(sizes) > 1 or (not is_expected and _may_be_codes(sample)):
        return None
    numbers = np.full((len(filled), len(sample[0])), np.nan, np.float32)
    numbers[has_entries] = np.array(lists, np.float32)
    return numbers


def _may_be_codes(lists: list[np.ndarray]) -> bool:
    """Whether lists of whole numbers may be tags: none negative, some over 1, few with repeats."""
    entries = set(np.concatenate(lists).tolist())
    n_with_repeats = sum(len(set(cell)) < len(cell) for cell in lists)
    return min(entries) >= 0 and max(entries) > 1 and n_with_repeats <= len(lists) / 2


def _read_tags(name: str, cells: pd.Series, separator: str) -> Tags:
    rows = [weighted_tags(cell, separator) for cell in cells.astype(object).tolist()]
    weights = np.array([weight for row in rows for weight in row.values()], np.float32)
    if not np.isfinite(weights).all():
        raise ValueError(f"The weights of the tags in the feature {name!r} must be finite.")
    tags = sorted({""}.union(*rows))
    places = {tag: place for place, tag in enumerate(tags)}
    codes = np.array([places[tag] for row in rows for tag in row], int)
    starts = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csr_array((weights, codes, starts), (len(rows), len(tags)))
    matrix.sort_indices()
    return Tags.of(name, tags, matrix, separator)


def sparse_matrix(frame: pd.DataFrame) -> sparse.csr_array:
    """Sparse or dense columns of numbers as one sparse matrix, in which a gap counts as 0."""
    arrays = []
    for _, column in frame.items():
        array = column.array
        is_sparse = isinstance(array, SparseArray)
        if not (is_sparse and (pd.isna(array.fill_value) or not array.fill_value)):
            array = SparseArray(np.asarray(array, np.float32), fill_value=0)
        arrays.append(array)
    starts = np.cumsum([0, *(array.npoints for array in arrays)])
    rows = np.concatenate([array.sp_index.to_int_index().indices for array in arrays])
    weights = np.nan_to_num(np.concatenate([array.sp_values for array in arrays], dtype=np.float32))
    matrix = sparse.csc_array((weights, rows, starts), frame.shape).tocsr()
    matrix.eliminate_zeros()
    return matrix
