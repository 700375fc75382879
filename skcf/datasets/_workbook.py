"""From an xlsx workbook to text.

pandas.read_excel would hide which error a cell holds, and pad the sheet out to its farthest cell
before any limit could apply. So the rows come straight from openpyxl, which pandas uses too.
"""

import csv
import io
import re
import zipfile
from contextlib import closing
from itertools import islice

from skcf._utils.extras import import_extra
from skcf.datasets._files import check_size

_EMPTY_ROW_BYTES = 32


def sheet_as_text(data: bytes, sheet: str | None) -> bytes:
    """One sheet of a workbook as tab-separated text, with a line for each of its rows."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(sum(part.file_size for part in archive.infolist()), len(data))
    openpyxl = import_extra("openpyxl", "files")
    with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
        for page in book.worksheets:
            page.reset_dimensions()  # A wrong declared size would cut rows off.
        tops = {page.title: list(islice(page.values, 100)) for page in book.worksheets}
        rows, width = [], 0
        for row in book[_choose_sheet(tops, sheet)].values:
            rows.append([_cell_as_text(cell) for cell in row])
            width = max(width, len(row))
            check_size(len(rows) * (width + _EMPTY_ROW_BYTES), len(data))
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().encode()


def _cell_as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        cell = int(cell)  # Some programs store the number 12 as 12.0.
    return "" if cell is None else re.sub(r"[\r\n]", " ", str(cell))


def _choose_sheet(tops: dict[str, list[tuple[object, ...]]], sheet: str | None) -> str:
    """The sheet that was asked for, else the only one whose first rows hold a table."""
    tables = [
        title
        for title, rows in tops.items()
        if any(len(row) - row.count(None) >= 3 for row in rows)
    ]
    chosen = (tables or list(tops)) if sheet is None else [t for t in tops if t == sheet]
    if len(chosen) != 1:
        raise ValueError(f"Name one of the sheets {list(tops)} with sheet.")
    return chosen[0]
