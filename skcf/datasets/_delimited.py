"""Parsing of delimited text with pandas, guarded against the damage that pandas lets through."""

import csv
import io
import re
import textwrap
from array import array
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from skcf._columns import Role
from skcf.datasets._chunks import parse_chunks, scan, stream_from
from skcf.datasets._layout import Layout, dialect, filled_width, line_start, with_one_byte_separator
from skcf.datasets._numeric import read_plain_numbers
from skcf.datasets._values import is_number


def read_delimited(data: bytes, sep: str, layout: Layout, as_text: set[Role]) -> pd.DataFrame:
    """A column of numbers or raw text for each role, indexed by line and without empty rows."""
    if not as_text and (table := read_plain_numbers(data, sep, layout)) is not None:
        return table.set_axis(_consecutive_lines(layout, len(table)))

    data = with_one_byte_separator(data, sep)
    start = line_start(data, layout.first_line)
    options = dialect(sep)
    separator = options["delimiter"].encode()
    has_empty_row = re.compile(rb'\n[ \t"%s]*\n' % re.escape(separator)).search(data, start - 1)
    if not has_empty_row and (n_rows := _count_regular_rows(data, separator, layout, options)):
        lines = _consecutive_lines(layout, n_rows)
    else:
        data, lines = _checked_rows(data, start, layout, options)
        start = 0
    if lines.empty:
        raise ValueError("The file holds no ratings.")

    if scan(data, start, len(data), options["delimiter"]) is None:
        as_text = as_text | {"user", "item"}
    options["skipinitialspace"] = data.find(b" ", start) >= 0  # It slows pandas by half.
    parse = partial(parse_chunks, data, start, layout.columns, layout.width, **options)
    while isinstance(parsed := parse(as_text=as_text), set):
        as_text = as_text | parsed
    return pd.concat(parsed, ignore_index=True).set_axis(lines)


def _consecutive_lines(layout: Layout, n_rows: int) -> pd.Index:
    return pd.RangeIndex(layout.first_line, layout.first_line + n_rows, name="line")


def _count_regular_rows(
    data: bytes, separator: bytes, layout: Layout, options: dict[str, Any]
) -> int:
    """The number of rows if each is one line of the right width, else 0."""
    kept = separator + b"\n" + (b"" if options["quoting"] == csv.QUOTE_NONE else b'"')
    skeleton = data.translate(None, bytes(set(range(256)) - set(kept)))
    skeleton = skeleton[line_start(skeleton, layout.first_line) :]
    if b'"' in skeleton:
        skeleton = re.sub(rb'"[^"\n]*"', b"", skeleton.replace(b'""', b""))
    n_rows = len(skeleton) // layout.width
    return n_rows if skeleton == (separator * (layout.width - 1) + b"\n") * n_rows else 0


def _checked_rows(
    data: bytes, start: int, layout: Layout, options: dict[str, Any]
) -> tuple[bytes, pd.Index]:
    """The rows that are not empty, and the line on which each starts.

    This is the only check on their widths: pandas would pad a short row and cut a long one.
    """
    reader = csv.reader(io.TextIOWrapper(stream_from(data, start), "utf-8"), **options)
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
    if cells and cells[-1].endswith("\n") and not data.endswith(b'"\n'):
        raise ValueError(f"line {line}: a quote is never closed.")
    kept = io.BytesIO()
    kept.writelines(compress(stream_from(data, start), is_kept))
    return kept.getvalue(), pd.Index(np.asarray(lines), name="line")


def _swallows_a_row(cells: list[str], layout: Layout, separator: str) -> bool:
    rating = layout.columns.get("rating", 0)
    inner_rows = (line.split(separator) for cell in cells for line in cell.split("\n")[1:])
    return any(len(row) >= max(layout.width, 2) and is_number(row[rating]) for row in inner_rows)
