"""`read_ratings`: from a file to raw columns, and from those to a table of ratings."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from numbers import Integral
from pathlib import Path
from typing import IO, Any, Literal
from xml.etree.ElementTree import ParseError

import pandas as pd
from sklearn.utils import check_scalar

from skcf._input.cells import refuse
from skcf._input.columns import Column, Given
from skcf._input.dates import parse_clocks
from skcf._input.names import Role
from skcf._input.time_column import is_event_time
from skcf._input.times import EARLIEST_STAMP
from skcf._utils.checks import check_option
from skcf.datasets import _files, _formats
from skcf.datasets._delimited import read_delimited
from skcf.datasets._header import guess_grid
from skcf.datasets._times import NUMERIC_FORMATS, to_times
from skcf.datasets._values import is_unrated, to_ids, to_numbers
from skcf.datasets._workbook import sheet_as_text

_IDS: tuple[Role, ...] = ("user", "item")


def read_ratings(
    path: str | os.PathLike[str] | IO[bytes],
    *,
    user_col: Column | None = None,
    item_col: Column | None = None,
    rating_col: Column | Literal[False] | None = None,
    time_col: Column | Literal[False] | None = None,
    count_col: Column | Literal[False] | None = None,
    unrated: Any = None,
    missing_ids: Literal["raise", "drop"] = "raise",
    id_dtype: type[int] | type[str] | None = None,
    sep: str | None = None,
    header: bool | None = None,
    skiprows: int = 0,
    decimal: Literal[".", ","] | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
    member: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a file of ratings, or a log of clicks or purchases, working out its format.

    Reads delimited text, JSON Lines, xlsx, Parquet, Matrix Market and the Netflix Prize
    layouts, plain or in a gzip file, a zip or a folder. Each option overrides one guess.

    Parameters
    ----------
    path : str, path-like or binary file
        The file or folder. An open file is read from where it stands, and left open.
    user_col, item_col : str or int, optional
        Name or position of the column. By default, the one with a usual name such as
        ``userId`` or ``movie_id``. Without a header the order is user, item, rating, time.
    rating_col, time_col : str, int or False, optional
        Likewise. The only column of event dates is the time. False leaves the column out.
    count_col : str, int or False, optional
        A column of quantities or plays. By default, one with such a name, if no rating is named.
    unrated : number, str or list of them, optional
        Ratings that mean no rating, such as ``-1``, ``"NULL"`` or ``""``. Their rows are left out.
    missing_ids : {"raise", "drop"}, default="raise"
        With ``"drop"``, rows with no user or no item, such as guests' orders, are left out.
    id_dtype : {int, str}, optional
        By default a column of ids becomes integers only if that loses nothing, so ``007``
        keeps its whole column as text. Use ``str`` to keep two files in agreement.
    sep : str, optional
        The separator, taken literally. ``" "`` stands for any run of spaces and tabs.
    header : bool, optional
        Whether the table has a row of column names.
    skiprows : int, default=0
        Number of lines to ignore at the top.
    decimal : {".", ","}, optional
        The decimal mark of the ratings. The other mark may then group thousands.
    time_format : str, optional
        A ``strptime`` format, a Unix unit (``"s"``, ``"ms"``, ``"us"``, ``"ns"``), or
        ``"excel"`` for a spreadsheet's day numbers.
    encoding : str, optional
        Needed unless the text is UTF-8 or UTF-16: ``"cp1252"`` for a Western Excel's CSV.
    member : str, optional
        The file to read in a zip or a folder.
    sheet : str, optional
        The sheet to read in a workbook.

    Returns
    -------
    ratings : pandas.DataFrame
        Columns ``user`` and ``item`` and, if the file has them, ``rating`` (float64), ``time``
        (datetime64) and ``count`` (float64). Rows keep their order, and repeats are kept.

    Raises
    ------
    ValueError
        If the file is damaged, ambiguous or over a size limit. The message gives the
        line and the cause.

    Examples
    --------
    >>> from io import BytesIO
    >>> from skcf.datasets import read_ratings
    >>> read_ratings(BytesIO(b"Film;Stars;User\\n007;4,5;u100\\n12;3;u99\\n"))
       user item  rating
    0  u100  007     4.5
    1   u99   12     3.0
    """
    given: Given = {
        "user": user_col,
        "item": item_col,
        "rating": rating_col,
        "time": time_col,
        "count": count_col,
    }
    _check_options(given, id_dtype, sep, header, skiprows, decimal, time_format)
    drops_missing = check_option("missing_ids", missing_ids, ["raise", "drop"]) == "drop"
    # With these options, pandas' own reading of a number would be the wrong one.
    as_text: set[Role] = {"rating", "count"} if decimal == "," else set()
    if "%" in (time_format or ""):
        as_text |= {"time", "date"}

    def raw_columns(data: bytes) -> _formats.Raw:
        if data.startswith(_files.OLD_WORKBOOK):
            raise ValueError(
                "This is an old .xls workbook: save it as xlsx or CSV. "
                "If it is an xlsx with a password, save it without one."
            )
        if data[:4] == b"PAR1":
            return _formats.read_parquet(data, given)
        if is_workbook := _files.is_workbook(data):
            data = sheet_as_text(data, sheet)
        elif sheet is not None:
            raise ValueError("sheet applies only to an xlsx workbook.")
        text = _files.as_lines(data, "utf-8" if is_workbook else encoding)
        if sep is None and not skiprows:
            if _formats.JSON_LINES.match(text):
                return _formats.read_json_lines(text, given)
            if text.startswith(b"%%MatrixMarket"):
                return _with_fixed_columns(_formats.read_matrix_market(text), given), {}
            if _formats.NETFLIX.match(text):
                return _with_fixed_columns(_formats.read_netflix(text), given), {}
        grid = guess_grid(text, "\t" if is_workbook else sep, header, skiprows, given)
        labels = {role: grid.labels[position] for role, position in grid.columns.items()}
        return read_delimited(text, grid, as_text & grid.columns.keys()), labels

    def converted(raw: pd.DataFrame, labels: dict[Role, object]) -> pd.DataFrame:
        measure: Role = "rating" if "rating" in raw else "count"
        if unrated is not None and not raw.empty:
            if measure not in raw:
                raise ValueError("unrated needs a column of ratings. Set rating_col.")
            raw = raw[~is_unrated(raw[measure], unrated)]
        columns: dict[Role, pd.Series] = {}
        for role in _IDS:
            if not raw.empty:
                columns[role] = to_ids(raw[role], id_dtype, drops_missing)
                raw = _on_lines(raw, columns[role].index)
        if raw.empty:
            return raw
        columns["user"] = _on_lines(columns["user"], raw.index)
        is_guessed = time_col is None and isinstance(labels.get("time"), str)  # Not by its place.
        if is_guessed and not is_event_time(raw, labels):
            raw = raw.drop(columns="time")
        for role in (role for role in given if role in raw and role not in columns):
            advice = ' If that means no rating, set unrated to it ("" for an empty cell).'
            advice *= role == measure
            if role in labels and given[role] is None:
                advice += f" If {labels[role]!r} is the wrong column, set {role}_col."
            if role != "time":
                columns[role] = to_numbers(raw[role], decimal, advice)
            elif "date" in raw:
                columns[role] = to_times(raw["date"], time_format) + parse_clocks(raw["time"])
            else:
                columns[role] = to_times(raw[role], time_format)
        if "rating" in raw and rating_col is None:
            advice = (
                "is too large for a rating. If that is the right column, name it in rating_col. "
                "For a log without ratings, set rating_col=False."
            )
            refuse(raw["rating"], columns["rating"] >= EARLIEST_STAMP, advice)
        return pd.DataFrame({role: column.array for role, column in columns.items()}, copy=False)

    source = Path(path).expanduser() if isinstance(path, str | os.PathLike) else path
    tables = []
    with _errors_naming(str(path if isinstance(source, Path) else getattr(path, "name", ""))):
        for name, data in _files.rating_files(source, member):
            with _errors_naming(name):
                tables.append(converted(*raw_columns(data)))
        return _joined(tables)


def _on_lines(rows: Any, lines: pd.Index) -> Any:
    """Those rows of a table or a column that are on the given lines, which are among its own."""
    return rows if len(rows) == len(lines) else rows.loc[lines]


def _with_fixed_columns(table: pd.DataFrame, given: Given) -> pd.DataFrame:
    if any(column is not None and column is not False for column in given.values()):
        raise ValueError("The columns of a Netflix Prize or Matrix Market file cannot be chosen.")
    return table.drop(columns=[role for role in given if given[role] is False], errors="ignore")


def _check_options(
    given: Given,
    id_dtype: object,
    sep: object,
    header: object,
    skiprows: object,
    decimal: object,
    time_format: str | None,
) -> None:
    if given["user"] is False or given["item"] is False:
        raise ValueError("user_col and item_col cannot be left out.")
    if id_dtype not in (None, int, str):
        raise ValueError(f"id_dtype must be int, str or None, got {id_dtype!r}.")
    if sep is not None and not (isinstance(sep, str) and re.fullmatch(r"[\t !#-~]+", sep)):
        raise ValueError(f"sep must be ASCII text without quotes or line ends, got {sep!r}.")
    if header is not None and not isinstance(header, bool):
        raise ValueError(f"header must be True, False or None, got {header!r}.")
    check_scalar(skiprows, "skiprows", Integral, min_val=0)
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.', ',' or None, got {decimal!r}.")
    if time_format not in (None, *NUMERIC_FORMATS) and "%" not in str(time_format):
        raise ValueError(
            f"time_format must be a strptime format or one of {NUMERIC_FORMATS}, "
            f"got {time_format!r}."
        )


@contextmanager
def _errors_naming(name: str) -> Iterator[None]:
    prefix = f"{name}: " if name else ""
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{prefix}{error}") from None
    except (BadGzipFile, EOFError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise ValueError(f"{prefix}The file is damaged or cut short ({error}).") from None


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    tables = [table for table in tables if not table.empty]
    if not tables:
        raise ValueError("The file holds no ratings.")
    if len(tables) == 1:
        return tables[0]
    if len({tuple(table) for table in tables}) > 1:
        raise ValueError("The files do not all have the same columns. Name one with member.")
    mixed = [r for r in _IDS if len({table[r].dtype.kind for table in tables}) > 1]
    if mixed:
        tables = [table.astype(dict.fromkeys(mixed, str)) for table in tables]
    return pd.concat(tables, ignore_index=True)
