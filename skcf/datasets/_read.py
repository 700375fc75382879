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
from typing import Literal
from xml.etree.ElementTree import ParseError

import pandas as pd
from sklearn.utils import check_scalar

from skcf._data.columns import Column, Role
from skcf.datasets import _files
from skcf.datasets._delimited import read_delimited
from skcf.datasets._layout import Given, first_rows, guess_layout, guess_separator, named_columns
from skcf.datasets._netflix import is_netflix, read_netflix
from skcf.datasets._text import Data, as_utf8_lines
from skcf.datasets._times import NUMERIC_FORMATS, to_times
from skcf.datasets._values import refuse, to_ids, to_ratings
from skcf.datasets._workbook import sheet_as_text


def read_ratings(
    path: str | os.PathLike[str],
    *,
    user_col: Column | None = None,
    item_col: Column | None = None,
    rating_col: Column | Literal[False] | None = None,
    time_col: Column | Literal[False] | None = None,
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
    """Read a file of ratings, working out its format.

    Reads delimited text, xlsx, Parquet and the Netflix Prize layouts, plain or in a gzip
    file, a zip or a folder. Each option overrides one guess.

    Parameters
    ----------
    path : str or path-like
        The file or folder.
    user_col, item_col : str or int, optional
        Name or position of the column. By default, the one with a usual name such as
        ``userId`` or ``movie_id``. Without a header the order is user, item, rating, time.
    rating_col, time_col : str, int or False, optional
        Likewise. False leaves the column out.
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
        By default UTF-8, UTF-16 or the Windows code page that fits the text.
    member : str, optional
        The file to read in a zip or a folder.
    sheet : str, optional
        The sheet to read in a workbook.

    Returns
    -------
    ratings : pandas.DataFrame
        Columns ``user``, ``item``, ``rating`` (float64) and, if the file has times, ``time``
        (datetime64), in the order of the file. Netflix probe and qualifying lists have
        no ``rating``.

    Raises
    ------
    ValueError
        If the file is damaged, ambiguous or over a size limit. The message gives the
        line and the cause.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from skcf.datasets import read_ratings
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "ratings.csv")
    ...     _ = path.write_text("Film;Stars;User\\n007;4,5;anna\\n12;3;ben\\n")
    ...     ratings = read_ratings(path)
    >>> ratings
       user item  rating
    0  anna  007     4.5
    1   ben   12     3.0
    """
    given: Given = {"user": user_col, "item": item_col, "rating": rating_col, "time": time_col}
    _check_options(given, id_dtype, sep, header, skiprows, decimal, time_format)
    # With these options, pandas' own reading of a number would be the wrong one.
    as_text: set[Role] = {"rating"} if decimal == "," else set()
    if "%" in (time_format or ""):
        as_text.add("time")

    def raw_columns(data: Data) -> pd.DataFrame:
        if _files.is_parquet(data):
            table = _files.read_parquet(data)
            columns = named_columns([str(name) for name in table.columns], given)
            return table.iloc[:, list(columns.values())].set_axis(list(columns), axis=1)
        if is_workbook := _files.is_workbook(data):
            data = sheet_as_text(data, sheet)
        elif sheet is not None:
            raise ValueError("sheet applies only to an xlsx workbook.")
        data = as_utf8_lines(data, "utf-8" if is_workbook else encoding)
        if sep is None and not skiprows and is_netflix(data):
            if any(column is not None and column is not False for column in given.values()):
                raise ValueError("The columns of a Netflix Prize file cannot be chosen.")
            left_out = [role for role, column in given.items() if column is False]
            return read_netflix(data).drop(columns=left_out, errors="ignore")
        separator = "\t" if is_workbook else sep or guess_separator(data, skiprows)
        layout = guess_layout(first_rows(data, separator, skiprows), header, given)
        return read_delimited(data, separator, layout, as_text & layout.columns.keys())

    def converted(raw: pd.DataFrame) -> pd.DataFrame:
        if raw.empty:
            raise ValueError("The file holds no ratings.")
        columns = {role: to_ids(raw[role], id_dtype) for role in ("user", "item")}
        if "rating" in raw:
            columns["rating"] = to_ratings(raw["rating"], decimal)
            if rating_col is None:
                advice = "is too large for a rating. If that is the right column, set rating_col."
                refuse(raw["rating"], columns["rating"] >= 1e8, advice)
        if "time" in raw:
            columns["time"] = to_times(raw["time"], time_format)
        return pd.DataFrame({role: column.array for role, column in columns.items()}, copy=False)

    tables = []
    with _errors_naming(os.fspath(path)):
        for name, data in _files.rating_files(Path(path).expanduser(), member):
            with _errors_naming(name):
                tables.append(converted(raw_columns(data)))
        return _joined(tables)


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
    except ValueError as error:
        raise ValueError(f"{prefix}{error}") from None
    except (BadGzipFile, EOFError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise ValueError(f"{prefix}The file is damaged or cut short ({error}).") from None


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    if len(tables) == 1:
        return tables[0]
    if len({tuple(table) for table in tables}) > 1:
        raise ValueError("The files do not all have the same columns. Name one with member.")
    mixed = [r for r in ("user", "item") if len({table[r].dtype.kind for table in tables}) > 1]
    if mixed:
        tables = [table.astype(dict.fromkeys(mixed, str)) for table in tables]
    return pd.concat(tables, ignore_index=True)
