"""The formats other than delimited text: Parquet, JSON Lines, Matrix Market, Netflix and xlsx."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import scipy.io

from skcf._input.cells import is_number
from skcf._input.columns import SAMPLE_ROWS, Given, find_columns
from skcf._input.names import Role
from skcf._input.table import without_arrow_dictionary
from skcf._utils.extras import import_extra
from skcf.datasets._delimited import Grid, read_delimited
from skcf.datasets._files import check_size

# Columns named by role and indexed by line or row, and what the file calls each of them.
Raw = tuple[pd.DataFrame, dict[Role, object]]

JSON_LINES = re.compile(rb'\s*(\[\s*)?\{\s*"')
NETFLIX = re.compile(rb"(?:\s*+\d++: *+\n)++\s*+(.*)")  # film lines, then the first row


def read_parquet(data: bytes, given: Given) -> Raw:
    """The raw columns of a Parquet file. A named index counts as a column."""
    metadata = import_extra("pyarrow.parquet", "files").read_metadata(io.BytesIO(data))
    stored = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    # Repeated values are stored in almost no room, so count at least one int64 for each row.
    check_size(max(stored, 8 * metadata.num_rows), len(data))
    if metadata.num_rows == 0:  # Spark writes such parts.
        return pd.DataFrame(), {}
    table = pd.read_parquet(io.BytesIO(data))
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    names = [str(name) for name in table.columns]
    columns = find_columns(names, given, lambda position: table.iloc[:SAMPLE_ROWS, position])
    raw = {role: without_arrow_dictionary(table.iloc[:, n].array) for role, n in columns.items()}
    index = pd.RangeIndex(1, len(table) + 1, name="row")
    return pd.DataFrame(raw, index, copy=False), {role: names[n] for role, n in columns.items()}


def read_json_lines(text: bytes, given: Given) -> Raw:
    """The raw columns of JSON Lines, whose names are the keys of the first objects."""
    sample = [record for _, record in islice(_records(text), SAMPLE_ROWS)]
    names = list(dict.fromkeys(name for record in sample for name in record))
    columns = find_columns(names, given, lambda n: [record.get(names[n]) for record in sample])
    keys = [names[position] for position in columns.values()]
    rows = [(line, *map(record.get, keys)) for line, record in _records(text)]
    table = pd.DataFrame(rows, columns=["line", *columns], dtype=object).set_index("line")
    return table.infer_objects(), dict(zip(columns, keys, strict=True))


def _records(text: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    """The number and the object of each line that is not empty."""
    for number, line in enumerate(io.BytesIO(text), 1):
        try:
            if not line.isspace():
                yield number, {**json.loads(line.decode())}  # TypeError unless an object
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(
                f"line {number}: not one JSON object ({getattr(error, 'msg', error)}). JSON Lines "
                "has an object on each line. Load other JSON with pandas.read_json."
            ) from None


def read_matrix_market(text: bytes, given: Given) -> Raw:
    """The entries of a matrix. Rows are users and columns are items, numbered from 1."""
    _, _, n_entries, layout, field, _ = scipy.io.mminfo(io.BytesIO(text))
    if layout != "coordinate" or field == "complex":
        raise ValueError(f"A {field} {layout} matrix. Use from_matrix(scipy.io.mmread(path)).")
    if n_entries > len(text):  # SciPy would make room for them all.
        raise ValueError(f"The file is cut short: it announces {n_entries:,} entries.")
    matrix = scipy.io.mmread(io.BytesIO(text), spmatrix=False)
    table = pd.DataFrame({"user": matrix.row + 1, "item": matrix.col + 1, "rating": matrix.data})
    table.index = pd.RangeIndex(1, len(table) + 1, name="entry")
    return _fixed_columns(table.drop(columns="rating") if field == "pattern" else table, given)


def read_netflix(text: bytes, given: Given) -> Raw:
    """The rows of a Netflix Prize file. A line such as `17:` names the film of those below."""
    first_row = next(NETFLIX.finditer(text))[1].decode().split(",")
    roles: list[Role] = ["user", "rating", "time"]
    if len(first_row) == 2 and not is_number(first_row[1]):
        roles.remove("rating")  # The qualifying list withholds it.
    roles = roles[: len(first_row)]
    # Each film line is padded to a full row, whose user is the film.
    pieces = re.split(rb": *\n", text)
    film_lines = np.cumsum([piece.count(b"\n") + 1 for piece in pieces[:-1]])
    padding = b",0" * (len(roles) - 1) + b"\n"
    columns = {role: position for position, role in enumerate(roles)}
    grid = Grid(sep=",", first_line=1, labels=roles, fewest_fields=len(roles), columns=columns)
    table = read_delimited(padding.join(pieces), grid, as_text=set())
    is_film = table.index.isin(film_lines)
    films = table["user"].array[is_film]
    table["item"] = films.take(np.cumsum(is_film) - 1)  # the last film line at or above each row
    return _fixed_columns(table[~is_film], given)


def _fixed_columns(table: pd.DataFrame, given: Given) -> Raw:
    """The raw columns of a format that fixes their roles, so that they can only be left out."""
    if any(column is not None and column is not False for column in given.values()):
        raise ValueError("The columns of a Netflix Prize or Matrix Market file cannot be chosen.")
    return table.drop(columns=[role for role in given if given[role] is False], errors="ignore"), {}


def sheet_as_text(data: bytes, sheet: str | None) -> bytes:
    """One sheet of an xlsx workbook as tab-separated text, with a line for each of its rows.

    pandas.read_excel would hide which error a cell holds, and pad the sheet out to its farthest
    cell before any limit could apply. So the rows come straight from openpyxl.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(sum(part.file_size for part in archive.infolist()), len(data))
    openpyxl = import_extra("openpyxl", "files")
    with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
        rows, width = [], 0
        for row in _choose_sheet(book.worksheets, sheet).values:
            rows.append([_cell_as_text(cell) for cell in row])
            width = max(width, len(row))
            check_size(len(rows) * (width + 32), len(data))  # Even an empty row takes some bytes.
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().encode()


def _choose_sheet(pages: list[Any], sheet: str | None) -> Any:
    """The sheet that was asked for, else the only one with three cells in one of its first rows."""
    tables = []
    for page in pages:
        page.reset_dimensions()  # A wrong declared size would cut rows off.
        if any(len(row) - row.count(None) >= 3 for row in islice(page.values, SAMPLE_ROWS)):
            tables.append(page)
    chosen = (tables or pages) if sheet is None else [page for page in pages if page.title == sheet]
    if len(chosen) != 1:
        raise ValueError(f"Name one of the sheets {[page.title for page in pages]} with sheet.")
    return chosen[0]


def _cell_as_text(cell: object) -> str:
    # Some programs store 12 as 12.0. Beyond 15 digits, a spreadsheet has rounded the number.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        cell = int(cell)
    return "" if cell is None else re.sub(r"[\r\n]", " ", str(cell))
