"""Delimited text to raw columns: on threads if its rows are regular, else checked one by one."""

import csv
import io
import textwrap
from array import array
from contextlib import closing
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from skcf._data.columns import Role
from skcf.datasets._layout import Layout, dialect, filled_width, with_one_byte_separator
from skcf.datasets._parse import Parsed, parse_block, parse_file, parse_rows
from skcf.datasets._quotes import with_quotes_escaped
from skcf.datasets._text import Data, MappedFile, line_start, map_blocks, with_line_feeds
from skcf.datasets._values import is_number


def read_delimited(data: Data, sep: str, layout: Layout, as_text: set[Role]) -> pd.DataFrame:
    """A column of numbers or raw text for each role, indexed by line and without empty rows."""
    start = line_start(data, layout.first_line)
    table = _read_regular(data, start, sep, layout, as_text)
    if table is not None and not _may_have_empty_rows(table):
        first = layout.first_line
        return table.set_axis(pd.RangeIndex(first, first + len(table), name="line"))

    text = with_one_byte_separator(with_line_feeds(data[start:]), sep)
    text, lines = _checked_rows(with_quotes_escaped(text, sep), layout, dialect(sep))
    if lines.empty:
        raise ValueError("The file holds no ratings.")
    while isinstance(parsed := parse_rows(text, sep, layout, as_text), set):
        as_text = as_text | parsed
    if parsed is None or len(parsed) != len(lines):
        raise ValueError("The rows cannot be told apart. Look for a stray quote, or set sep.")
    return parsed.set_axis(lines)


def _read_regular(
    data: Data, start: int, sep: str, layout: Layout, as_text: set[Role]
) -> pd.DataFrame | None:
    parsed = parse_file(data, start, sep, layout, as_text) if isinstance(data, MappedFile) else None
    if parsed is None:
        parsed = _parse_in_blocks(data, start, sep, layout, as_text)
    if isinstance(parsed, set):
        return _read_regular(data, start, sep, layout, as_text | parsed)
    return parsed


def _parse_in_blocks(
    data: Data, start: int, sep: str, layout: Layout, as_text: set[Role]
) -> Parsed:
    def parse(block: bytes) -> Parsed:
        return parse_block(with_quotes_escaped(block, sep), sep, layout, as_text)

    tables = []
    with closing(map_blocks(parse, data, start)) as blocks:
        for parsed in blocks:
            if not isinstance(parsed, pd.DataFrame):
                return parsed
            tables.append(parsed)
    return pd.concat(tables, ignore_index=True)


def _may_have_empty_rows(table: pd.DataFrame) -> bool:
    column = table["rating" if "rating" in table else "user"]
    return column.dtype.kind not in "if" and not all(map(str.strip, column.unique()))


def _checked_rows(data: bytes, layout: Layout, options: dict[str, Any]) -> tuple[bytes, pd.Index]:
    """The rows that are not empty, and the line on which each starts.

    This is the only check on their widths: pandas would pad a short row and cut a long one.
    """
    reader = csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8"), **options)
    lines, is_kept = array("q"), bytearray()
    line = next_line = layout.first_line
    cells: list[str] = []
    try:
        for cells in reader:
            line, next_line = next_line, layout.first_line + reader.line_num
            filled = filled_width(cells)
            is_kept += (b"\1" if filled else b"\0") * (next_line - line)
            if not filled:
                continue
            if filled > layout.width or len(cells) < layout.filled_width:
                raise ValueError(
                    f"line {line}: {len(cells)} fields where the table has {layout.width}: "
                    f"{textwrap.shorten(str(cells), 200)}. Look for a missing value, a stray "
                    "quote, or a separator inside a value."
                )
            if next_line > line + 1 and _swallows_a_row(cells, layout, options["delimiter"]):
                raise ValueError(f"line {line}: a quote runs on over the next rows. Close it.")
            lines.append(line)
    except csv.Error as error:
        raise ValueError(f"line {next_line}: a quote is never closed ({error}).") from None
    if cells and cells[-1].endswith("\n") and not data.endswith(b'\n"\n'):
        raise ValueError(f"line {line}: a quote is never closed.")
    kept = io.BytesIO()
    kept.writelines(compress(io.BytesIO(data), is_kept))
    return kept.getvalue(), pd.Index(np.asarray(lines), name="line")


def _swallows_a_row(cells: list[str], layout: Layout, separator: str) -> bool:
    rating = layout.columns.get("rating", 0)
    inner_rows = (line.split(separator) for cell in cells for line in cell.split("\n")[1:])
    return any(len(row) >= max(layout.width, 2) and is_number(row[rating]) for row in inner_rows)
