"""`read_ratings`: from a file to raw columns, and from those to a table of ratings."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path
from typing import IO, Any, Literal
from xml.etree.ElementTree import ParseError

import pandas as pd

from skcf._input.cells import refuse
from skcf._input.columns import Column, Given
from skcf._input.dates import parse_clocks
from skcf._input.names import ROLES, Role
from skcf._input.time_column import is_event_time
from skcf._input.times import EARLIEST_STAMP
from skcf._utils.checks import check_count, check_option
from skcf.datasets import _files, _formats
from skcf.datasets._delimited import read_delimited
from skcf.datasets._header import guess_grid
from skcf.datasets._times import NUMERIC_FORMATS, to_times
from skcf.datasets._values import is_unrated, to_ids, to_numbers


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
    reader = _Reader(
        given=given,
        unrated=unrated,
        drop_missing=check_option("missing_ids", missing_ids, ["raise", "drop"]) == "drop",
        id_dtype=id_dtype,
        sep=sep,
        header=header,
        skiprows=check_count("skiprows", skiprows, least=0),
        decimal=decimal,
        time_format=time_format,
        encoding=encoding,
        sheet=sheet,
    )
    source = Path(path).expanduser() if isinstance(path, str | os.PathLike) else path
    source_name = path if isinstance(source, Path) else getattr(path, "name", "")
    tables = []
    with _errors_naming(str(source_name)):
        for name, data in _files.rating_files(source, member):
            with _errors_naming(name):
                raw, labels = reader.parse(data)
                tables.append(reader.convert(raw, labels))
        return _joined(tables)


@dataclass(frozen=True)
class _Reader:
    """The options of `read_ratings`, and the two steps that each file goes through."""

    given: Given
    unrated: Any
    drop_missing: bool
    id_dtype: type | None
    sep: str | None
    header: bool | None
    skiprows: int
    decimal: str | None
    time_format: str | None
    encoding: str | None
    sheet: str | None

    def __post_init__(self) -> None:
        if self.given["user"] is False or self.given["item"] is False:
            raise ValueError("user_col and item_col cannot be left out.")
        if self.id_dtype not in (None, int, str):
            raise ValueError(f"id_dtype must be int, str or None, got {self.id_dtype!r}.")
        sep = self.sep
        if sep is not None and not (isinstance(sep, str) and re.fullmatch(r"[\t !#-~]+", sep)):
            raise ValueError(f"sep must be ASCII text without quotes or line ends, got {sep!r}.")
        if not isinstance(self.header, bool | None):
            raise ValueError(f"header must be True, False or None, got {self.header!r}.")
        if self.decimal is not None:
            check_option("decimal", self.decimal, [".", ","])
        if self.time_format not in (None, *NUMERIC_FORMATS) and "%" not in str(self.time_format):
            raise ValueError(
                f"time_format must be a strptime format or one of {NUMERIC_FORMATS}, "
                f"got {self.time_format!r}."
            )

    def parse(self, data: bytes) -> _formats.Raw:
        """Tell a file's format by its content, and find a raw column for each role."""
        if data.startswith(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"):
            raise ValueError(
                "This is an old .xls workbook: save it as xlsx or CSV. "
                "If it is an xlsx with a password, save it without one."
            )
        if data.startswith(b"PAR1"):
            return _formats.read_parquet(data, self.given)
        if _files.is_workbook(data):
            text = _files.as_lines(_formats.sheet_as_text(data, self.sheet), "utf-8")
            return self._parse_delimited(text, "\t")
        if self.sheet is not None:
            raise ValueError("sheet applies only to an xlsx workbook.")
        text = _files.as_lines(data, self.encoding)
        if self.sep is None and not self.skiprows:
            if _formats.JSON_LINES.match(text):
                return _formats.read_json_lines(text, self.given)
            if text.startswith(b"%%MatrixMarket"):
                return _formats.read_matrix_market(text, self.given)
            if _formats.NETFLIX.match(text):
                return _formats.read_netflix(text, self.given)
        return self._parse_delimited(text, self.sep)

    def _parse_delimited(self, text: bytes, sep: str | None) -> _formats.Raw:
        grid = guess_grid(text, sep, self.header, self.skiprows, self.given)
        # With these options, pandas' own reading of a number would be the wrong one.
        as_text: set[Role] = set()
        if self.decimal == ",":
            as_text |= {"rating", "count"}
        if "%" in (self.time_format or ""):
            as_text |= {"time", "date"}
        labels = {role: grid.labels[position] for role, position in grid.columns.items()}
        return read_delimited(text, grid, as_text & labels.keys()), labels

    def convert(self, raw: pd.DataFrame, labels: dict[Role, object]) -> pd.DataFrame:
        """The table that `read_ratings` returns, from raw columns and the file's names for them."""
        measure: Role = "rating" if "rating" in raw else "count"
        if self.unrated is not None and not raw.empty:
            if measure not in raw:
                raise ValueError("unrated needs a column of ratings. Set rating_col.")
            raw = raw[~is_unrated(raw[measure], self.unrated)]
        for role in ROLES:
            if not raw.empty:
                ids = to_ids(raw[role], self.id_dtype, self.drop_missing)
                if len(ids) < len(raw):
                    raw = raw.loc[ids.index]
                raw = pd.DataFrame({**raw, role: ids}, copy=False)  # Unlike `assign`, no copy.
        if raw.empty:
            return raw
        # A time that was asked for, or that has its usual place among unnamed columns, is trusted.
        is_time_a_guess = self.given["time"] is None and isinstance(labels.get("time"), str)
        if is_time_a_guess and not is_event_time(raw, labels):
            raw = raw.drop(columns="time")

        def numbers(role: Role) -> Any:
            advice = []
            if role == measure:
                advice.append('If that means no rating, set unrated to it ("" for an empty cell).')
            if role in labels and self.given[role] is None:
                advice.append(f"If {labels[role]!r} is the wrong column, set {role}_col.")
            return to_numbers(raw[role], self.decimal, " ".join(advice))

        columns = {"user": raw["user"].array, "item": raw["item"].array}
        if "rating" in raw:
            columns["rating"] = numbers("rating")
        if "time" in raw and "date" in raw:
            columns["time"] = to_times(raw["date"], self.time_format) + parse_clocks(raw["time"])
        elif "time" in raw:
            columns["time"] = to_times(raw["time"], self.time_format)
        if "count" in raw:
            columns["count"] = numbers("count")
        if "rating" in raw and self.given["rating"] is None:  # The guess may have hit Unix times.
            refuse(
                raw["rating"],
                columns["rating"] >= EARLIEST_STAMP,
                "is too large for a rating. If that is the right column, name it in rating_col. "
                "For a log without ratings, set rating_col=False.",
            )
        return pd.DataFrame(columns)  # It copies, as pandas' views of columns are read-only.


@contextmanager
def _errors_naming(name: str) -> Iterator[None]:
    """Turn whatever a bad file raises into a ValueError that starts with the file's name."""
    prefix = f"{name}: " if name else ""
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{prefix}{error}") from None
    except (BadGzipFile, EOFError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise ValueError(f"{prefix}The file is damaged or cut short ({error}).") from None


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """The tables of one or several files as one. Text ids in any make their whole column text."""
    tables = [table for table in tables if not table.empty]
    if not tables:
        raise ValueError("The file holds no ratings.")
    if len(tables) == 1:
        return tables[0]
    if len({tuple(table.columns) for table in tables}) > 1:
        raise ValueError("The files do not all have the same columns. Name one with member.")
    for role in ROLES:
        if len({table[role].dtype.kind for table in tables}) > 1:
            tables = [table.astype({role: str}) for table in tables]
    return pd.concat(tables, ignore_index=True)
