"""From `item_features` or `user_features`, a table or columns of X, to one row for each id."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skcf._features.columns import FeatureColumn, Numbers, Tags, read_column, sparse_matrix
from skcf._features.keys import check_key, split_ids
from skcf._features.table import Features
from skcf._features.tags import COLLECTIONS
from skcf._input.ids import Ids
from skcf._input.table import Table

_MOST_NUMBERS = 4096  # a limit on each id's numeric features, as they are held in dense arrays
_SPARSE = "sparse columns"  # All sparse columns become one column of tags, which has this name.


def names_columns(setting: Any) -> bool:
    """Whether a setting names columns of X, and is no table."""
    if isinstance(setting, list | tuple | np.ndarray | pd.Index):
        return all(isinstance(name, str | Integral) for name in setting)
    return isinstance(setting, str)


def as_frame(table: Any, name: str = "A table of features") -> pd.DataFrame:
    """A pandas, polars or Arrow table as a pandas one. `name` is what an error calls it."""
    if isinstance(table, pd.Series | pd.DataFrame):
        return pd.DataFrame(table)
    source = nw.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(source, nw.DataFrame):
        raise TypeError(
            f"{name} must be a table with a row for each id, or a list of column names of X; got "
            f"a {type(table).__name__}. Give an array its ids with pandas.DataFrame(array, "
            "index=ids), and a sparse matrix with pandas.DataFrame.sparse.from_spmatrix."
        )
    return pd.DataFrame({column.name: _cells(column) for column in source.iter_columns()})


def _cells(column: Any) -> Any:
    """A narwhals column in a form that pandas takes. `to_pandas` would need pyarrow."""
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return column.to_numpy()
    if isinstance(column.dtype, nw.List | nw.Array) and column.dtype.inner.is_float():
        return pd.Series(list(column.to_numpy()), dtype=object)
    is_categorical = column.dtype in (nw.Categorical, nw.Enum)
    return pd.Series(column.to_list(), dtype="category" if is_categorical else object)


def read_table(
    table: Any, role: str, id_name: str, rated: np.ndarray, like: Features | None = None
) -> Features:
    """The features in a table with a row for each id.

    `id_name` is that of the id column in X, and `rated` are its ids. A table after `fit` is
    read `like` the features that the model holds: it must have the same columns, of the same kinds.
    """
    name = f"{role}_features" if like is None else f"The table of {role}s"
    frame = as_frame(table, name)
    keys, frame = split_ids(frame, role, id_name, name)
    if 0 in frame.shape:
        raise ValueError(f"{name} needs at least one row, and a column besides the ids.")
    try:
        check_key(keys, frame, rated, like, id_name)
        ids = Ids.of(keys, role)
        _check_match(ids, rated, name, must_overlap=like is None)
        return _read(ids, frame, like)
    except ValueError as error:
        where = "its index" if isinstance(keys, pd.Index) else f"its column {keys.name!r}"
        raise ValueError(
            f"{error} ({name} is keyed by {where}. An index or a column named {id_name!r} comes "
            "before any other.)"
        ) from None


def _check_match(ids: Ids, rated: np.ndarray, name: str, must_overlap: bool) -> None:
    """Refuse a table's ids if they are not of the rated ids' type, or share none with them."""
    theirs, ours = ids.vocabulary.item(0), rated.item(0)
    if isinstance(theirs, str) != isinstance(ours, str):
        raise ValueError(
            f"{name} has ids of type {type(theirs).__name__}, such as {theirs!r}, but those of "
            f"the ratings are of type {type(ours).__name__}, such as {ours!r}. Convert one of "
            "them with astype."
        )
    if must_overlap and ids.codes_in(rated).max() < 0:
        raise ValueError(
            f"None of the ids in {name}, such as {theirs!r}, matches a rated {ids.role}, such as "
            f"{ours!r}."
        )


def find_in_x(setting: Any, labels: Sequence[Any], role: str) -> tuple[str, ...]:
    """The labels of X that a setting means, by name or by position."""
    labels = [str(label) for label in labels]
    found = []
    for name in [setting] if isinstance(setting, str) else setting:
        if not isinstance(name, str):
            matches = [labels[name]] if -len(labels) <= name < len(labels) else []
        elif name in labels:
            matches = [name]
        else:  # A ColumnTransformer turns `year` into `step__year`. Either part will do.
            matches = [label for label in labels if name in label.split("__", 1)]
        if not matches:
            raise ValueError(
                f"{role}_features has {name!r}, which is not among the columns of X: {labels[:30]}."
            )
        found += matches
    return tuple(dict.fromkeys(found))


def read_from_x(
    table: Table,
    labels: Sequence[Any],
    wanted: tuple[str, ...],
    ids: Ids,
    like: Features | None = None,
    rows: np.ndarray | None = None,
) -> Features | None:
    """The features in the `wanted` columns of X, or None if it has none of them.

    `labels` name X's columns. A later table is read `like` the features that the model holds,
    and perhaps only in some `rows`.
    """
    places = {str(label): at for at, label in enumerate(labels)}
    names = [name for name in wanted if name in places]
    if not names:
        return None
    positions = [places[name] for name in names]
    if isinstance(table.data, np.ndarray):
        frame = pd.DataFrame(table.data[:, positions]).infer_objects()
    elif isinstance(table.data, pd.DataFrame):
        frame = table.data.iloc[:, positions]
    else:
        frame = as_frame(table.data[:, positions].to_native())
    if rows is not None:
        frame, ids = frame.iloc[rows], ids.select(rows)
    return replace(_read(ids, frame.set_axis(names, axis=1), like), in_x=wanted)


def _read(ids: Ids, frame: pd.DataFrame, like: Features | None) -> Features:
    """The features in a frame with a row for each of `ids`, read `like` any earlier ones."""
    frame = frame.set_axis([str(label) for label in frame.columns], axis=1)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"Two {ids.role} features are named {name!r}. Rename or drop one.")
    if like is None:
        earlier = {}
        is_sparse = np.array([isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes])
        names = list(frame.columns[~is_sparse])
        if is_sparse.any():
            names.append(_SPARSE)
    else:
        earlier = {column.name: column for column in like.columns}
        names = list(earlier)
        is_sparse = ~frame.columns.isin(names)  # If fit had sparse columns, any others are tags.
    _check_width(ids.role, len(names))  # Already here, as reading so many columns is slow.
    columns: list[FeatureColumn] = []
    for name in names:
        if name in frame:
            columns.append(read_column(name, _one_for_each(ids, frame[name]), earlier.get(name)))
        elif name == _SPARSE and is_sparse.any():
            columns.append(_read_sparse(ids, frame.loc[:, is_sparse]))
        else:
            raise ValueError(
                f"The {ids.role} feature {name!r} was given to fit, but is not among "
                f"{list(frame.columns[:30])}. If it is unknown, add it as a column of None."
            )
    _check_width(ids.role, sum(c.values.shape[1] for c in columns if isinstance(c, Numbers)))
    return Features(ids.vocabulary, tuple(columns))


def _check_width(role: str, width: int) -> None:
    if width > _MOST_NUMBERS:
        raise ValueError(
            f"Each {role} has {width:,} features, and the limit is {_MOST_NUMBERS:,}. Tags do not "
            "count if they come as one column of lists, or as sparse columns."
        )


def _one_for_each(ids: Ids, column: pd.Series) -> pd.Series:
    """Each id's value, indexed by id. Its rows must agree, gaps apart."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    filled = np.flatnonzero(column.notna().to_numpy())
    # Choose a row for each id: a filled one if it has any.
    chosen = np.empty(len(ids.vocabulary), np.intp)
    chosen[ids.codes] = np.arange(len(column))
    chosen[ids.codes[filled]] = filled
    if len(column) > len(chosen):
        others = chosen[ids.codes[filled]]
        if (differs := _differ(column, filled, others)).any():
            row, other = filled[differs.argmax()], others[differs.argmax()]
            raise _conflict(ids, row, column.iloc[[row, other]])
    return column.iloc[chosen].set_axis(pd.Index(ids.vocabulary, dtype=object))


def _differ(column: pd.Series, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether the cell in each of `rows` differs from that in the matching one of `others`."""
    if column.dtype.kind == "f":  # A Pipeline's earlier step may round equal rows differently.
        values = column.to_numpy(np.float64, na_value=np.nan)
        finite = values[np.isfinite(values)]
        # Allow float32's rounding against the column's range, and float64's against each value.
        slack = np.ptp(1e-6 * finite) if len(finite) else 0
        return ~np.isclose(values[rows], values[others], rtol=1e-12, atol=slack)
    if column.dtype != object and column.dtype.type is not list:  # Its cells can be hashed.
        codes = pd.factorize(column)[0]
        return codes[rows] != codes[others]
    cells = column.to_numpy()
    pairs = zip(cells[rows], cells[others], strict=True)
    return np.fromiter((a is not b and _comparable(a) != _comparable(b) for a, b in pairs), bool)


def _comparable(cell: Any) -> Any:
    """A cell in a form that `!=` can compare. Order matters in an embedding, but not in tags."""
    if isinstance(cell, dict) or not isinstance(cell, COLLECTIONS):
        return cell
    is_embedding = isinstance(next(iter(cell), None), float | np.floating)
    return np.array(list(cell), np.float32).tobytes() if is_embedding else set(map(str, cell))


def _read_sparse(ids: Ids, frame: pd.DataFrame) -> Tags:
    """Sparse columns are tags, and their values are the weights."""
    matrix = sparse_matrix(frame)
    chosen = np.empty(len(ids.vocabulary), np.intp)  # a row for each id
    chosen[ids.codes] = np.arange(len(frame))
    others = chosen[ids.codes]
    rows, columns = (matrix != matrix[others]).nonzero()
    if len(rows):
        raise _conflict(ids, rows[0], frame.iloc[[rows[0], others[rows[0]]], columns[0]])
    return Tags.of(_SPARSE, frame.columns, matrix[chosen])


def _conflict(ids: Ids, row: int, cells: pd.Series) -> ValueError:
    """The error for the id in a `row`, which has these two different cells in one column."""
    culprit = ids.vocabulary.item(ids.codes[row])
    first, second = cells.tolist()
    return ValueError(
        f"The {ids.role} {culprit!r} has conflicting rows: its feature {cells.name!r} is both "
        f"{first!r:.60} and {second!r:.60}. Keep one value for each {ids.role}, or gather them "
        "in a list of tags."
    )
