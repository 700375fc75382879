"""The two kinds of feature column, and how a column of a user's table becomes one."""

from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.arrays import SparseArray
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer

from skcf._input.columns import DATE, SAMPLE_ROWS
from skcf._input.ids import look_up, require_vocabulary
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

COLLECTIONS = list, tuple, set, frozenset, np.ndarray, dict
_TEXT = "string", "mixed", "mixed-integer"
_YEARS = 1800, 2100
_NUMERIC = "integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"


class Numbers(Record):
    """Numbers, dates (as seconds) or embeddings. A gap is NaN."""

    name: str
    values: np.ndarray  # ids × width

    def __post_init__(self) -> None:
        values = self.values
        is_matrix = values.ndim == 2 and values.shape[1] and values.dtype.kind == "f"
        require(is_matrix and not np.isinf(values).any(), "a matrix of features")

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
    """Each id's tags, with their weights. A category is a single tag."""

    name: str
    vocabulary: np.ndarray
    starts: np.ndarray
    codes: np.ndarray
    weights: np.ndarray

    def __post_init__(self) -> None:
        require_vocabulary(self.vocabulary)
        require_array("tag starts", self.starts, np.int64, None)
        require_array("tags", self.codes, np.uint32, self.starts[-1])
        require_array("tag weights", self.weights, np.float32, len(self.codes))
        require(self.starts[0] == 0 and (np.diff(self.starts) >= 0).all(), "rows of tags")
        require((self.codes < len(self.vocabulary)).all(), "known tags")

    @classmethod
    def of(cls, name: str, tags: Any, matrix: Any) -> "Tags":
        """From a sparse matrix with a column for each of `tags`. Unused tags are dropped."""
        matrix = sparse.csr_array(matrix)
        used, codes = np.unique(matrix.indices, return_inverse=True)
        # The empty tag keeps the vocabulary from being empty.
        names = np.append(np.asarray(tags, object)[used], np.array("", object))
        vocabulary, places = np.unique(names, return_inverse=True)
        starts, weights = matrix.indptr.astype(np.int64), matrix.data.astype(np.float32)
        return cls(name, vocabulary, starts, places[codes].astype(np.uint32), weights)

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
        moves = np.ones(len(found), np.float32), (found, places[found])
        return self.matrix @ sparse.csr_array(moves, (len(places), len(vocabulary)))

    def take(self, rows: np.ndarray) -> "Tags":
        return Tags.of(self.name, self.vocabulary, self.matrix[rows])

    def followed_by(self, other: Any) -> "Tags":
        tags = np.union1d(self.vocabulary, other.vocabulary)
        return Tags.of(self.name, tags, sparse.vstack([self.over(tags), other.over(tags)]))


FeatureColumn = Numbers | Tags


def read_column(name: str, cells: pd.Series, like: FeatureColumn | None = None) -> FeatureColumn:
    """A column of the kind that its cells suggest, or of the same kind as an earlier one."""
    is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    if isinstance(like, Tags) or (like is None and is_categorical):
        return _read_tags(name, cells)
    is_filled = cells.notna().to_numpy()
    filled = (cells.astype(object) if is_categorical else cells)[is_filled]
    width = 1 if like is None else like.values.shape[1]
    numbers = _read_numbers(name, filled, like is not None) if len(filled) else np.empty((0, width))
    if numbers is None and like is None:
        return _read_tags(name, cells)
    if numbers is None or (like is not None and numbers.shape[1] != width):
        held = "numbers or dates" if width == 1 else f"embeddings of {width} numbers"
        raise ValueError(f"The feature {name!r} held {held} at fit, but has {filled.iloc[0]!r}.")
    if np.isinf(numbers).any():
        culprit = filled.index[np.isinf(numbers).any(axis=1).argmax()]
        raise ValueError(f"The feature {name!r} is infinite for {culprit!r}. Use NaN for a gap.")
    values = np.full((len(cells), numbers.shape[1]), np.nan, numbers.dtype)
    values[is_filled] = numbers
    return Numbers(name, values)


def _read_numbers(name: str, filled: pd.Series, is_expected: bool) -> np.ndarray | None:
    kind, first = pd.api.types.infer_dtype(filled), filled.iloc[:SAMPLE_ROWS]
    if isinstance(first.iloc[0], list | tuple | np.ndarray):
        return _read_embeddings(name, filled, is_expected)
    if kind in _NUMERIC or isinstance(first.iloc[0], Decimal):
        return filled.to_numpy(np.float64)[:, None]
    is_text = kind in _TEXT and not isinstance(first.iloc[0], COLLECTIONS)
    if is_text and (numbers := _from_text(filled, is_expected)) is not None:
        return numbers[:, None]
    if kind.startswith("timedelta"):
        return pd.to_timedelta(filled).dt.total_seconds().to_numpy(np.float64)[:, None]
    if kind == "period":
        filled = filled.dt.to_timestamp()
    elif kind == "string" and all(map(DATE.match, first)):
        filled = pd.to_datetime(filled, errors="coerce", format="mixed", utc=True)
        if filled.isna().mean() > 0.5:
            return None
    elif not kind.startswith("date"):
        return None
    moments = pd.DatetimeIndex(pd.to_datetime(filled, utc=True)).tz_localize(None)
    return ((moments.to_numpy("M8[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s"))[:, None]


def _from_text(filled: pd.Series, is_expected: bool) -> np.ndarray | None:
    """Fractions or years, which a stray "?" has made text. Other whole numbers may be codes."""
    numbers = pd.to_numeric(filled.astype(object), errors="coerce").to_numpy(np.float64)
    found = numbers[np.isfinite(numbers)]
    if len(found) < (0.5 if is_expected else 0.9) * len(filled):
        return None
    are_amounts = (found % 1 > 0).any() or ((found >= _YEARS[0]) & (found <= _YEARS[1])).all()
    return numbers if is_expected or are_amounts else None


def _read_embeddings(name: str, filled: pd.Series, is_expected: bool) -> np.ndarray | None:
    """Lists of fractions, or of integers that repeat within a list. Other lists are tags."""
    if not all(isinstance(cell, list | tuple | np.ndarray) for cell in filled):
        return None
    sizes = np.fromiter(map(len, filled), int)
    sample = [np.asarray(cell) for cell in filled[sizes > 0].iloc[:SAMPLE_ROWS]]
    if not sample or any(cell.dtype.kind not in "biuf" or cell.ndim != 1 for cell in sample):
        return None
    is_even = (sizes[sizes > 0] == len(sample[0])).all()
    has_fractions = any((cell % 1 > 0).any() for cell in sample if np.isfinite(cell).all())
    has_repeats = any(len(set(cell)) < len(cell) for cell in sample)
    if has_fractions and not is_even:
        raise ValueError(
            f"The embeddings in the feature {name!r} have from {sizes[sizes > 0].min()} to "
            f"{sizes.max()} numbers. Give them one length, and use None for a gap."
        )
    if not (is_even and (is_expected or has_fractions or has_repeats)):
        return None
    numbers = np.full((len(filled), len(sample[0])), np.nan, np.float32)
    numbers[sizes > 0] = np.array(filled[sizes > 0].tolist(), np.float32)
    return numbers


def _read_tags(name: str, cells: pd.Series) -> Tags:
    vectorizer = DictVectorizer(dtype=np.float32)
    # The last row gives the vectorizer a tag even if the column is empty.
    matrix = vectorizer.fit_transform([*map(_weighted_tags, cells.astype(object)), {"": 1}])[:-1]
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"The weights of the tags in the feature {name!r} must be finite.")
    return Tags.of(name, vectorizer.feature_names_, matrix)


def sparse_matrix(frame: pd.DataFrame) -> sparse.csr_array:
    """Columns of numbers, in which a gap counts as 0."""
    arrays = [column.array for _, column in frame.items()]
    arrays = [
        array
        if isinstance(array, SparseArray) and (pd.isna(array.fill_value) or not array.fill_value)
        else SparseArray(np.asarray(array, np.float32), fill_value=0)
        for array in arrays
    ]
    starts = np.cumsum([0, *(array.npoints for array in arrays)])
    rows = np.concatenate([array.sp_index.to_int_index().indices for array in arrays])
    weights = np.nan_to_num(np.concatenate([array.sp_values for array in arrays], dtype=np.float32))
    matrix = sparse.csc_array((weights, rows, starts), frame.shape).tocsr()
    matrix.eliminate_zeros()
    return matrix


def _weighted_tags(cell: Any) -> dict[str, float]:
    if isinstance(cell, dict):
        return {_as_text(tag): weight for tag, weight in cell.items() if weight}
    tags: Iterable[Any] = cell if isinstance(cell, COLLECTIONS) else [cell]
    if isinstance(cell, str):
        tags = cell.split("|")
    return {text: 1 for tag in tags if (text := _as_text(tag))}


def _as_text(tag: Any) -> str:
    if isinstance(tag, str):
        return str(tag).strip()
    if pd.isna(tag) is True:
        return ""
    # A gap turns a column of integer codes into floats.
    return str(int(tag) if isinstance(tag, float | np.floating) and tag % 1 == 0 else tag)
