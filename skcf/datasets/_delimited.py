"""Parsing of delimited text with pandas, guarded against the damage that pandas lets through."""

import csv
import io
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from skcf._columns import Role
from skcf.datasets._layout import Layout, dialect, line_start, with_one_byte_separator
from skcf.datasets._values import is_number

_CELLS_PER_CHUNK = 2**19
_BYTES_PER_SCAN = 2**17
# The kinds of dtype that pandas may infer. A column that comes out otherwise is read as text.
_NUMERIC_KINDS: dict[Role, str] = {"user": "i", "item": "i", "rating": "if", "time": "if"}


def read_delimited(data: bytes, sep: str, layout: Layout, decimal: str | None) -> pd.DataFrame:
    """A column of numbers or raw text for each role, indexed by line and without empty rows."""
    body = with_one_byte_separator(data, sep)
    start = line_start(body, layout.first_line)
    if start == len(body):
        raise ValueError("The file holds no ratings.")
    options = dialect(sep)
    separator = options["delimiter"].encode()

    if n_rows := _count_regular_rows(body, separator, layout, options["quoting"]):
        lines = pd.RangeIndex(layout.first_line, layout.first_line + n_rows)
    else:
        lines = pd.Index(np.fromiter(_checked_lines(body, start, layout, options), np.int64))

    as_text: set[Role] = {"rating"} if decimal == "," else set()
    if _has_padded_number(body, start, separator):
        as_text |= {"user", "item"}
    table = _parse(body, start, layout, options, as_text).set_axis(lines.rename("line"))
    if (table.dtypes == "object").all():
        table = table[~_empty_rows(table)]
    return table


def _count_regular_rows(data: bytes, separator: bytes, layout: Layout, quoting: int) -> int:
    """The number of rows if each is one line of the right width, else 0."""
    kept = separator + b"\n" + (b"" if quoting == csv.QUOTE_NONE else b'"')
    skeleton = data.translate(None, bytes(set(range(256)) - set(kept)))
    skeleton = skeleton[line_start(skeleton, layout.first_line) :]
    if b'"' in skeleton:
        skeleton = re.sub(rb'"[^"\n]*"', b"", skeleton.replace(b'""', b""))
    n_rows = len(skeleton) // layout.width
    return n_rows if skeleton == (separator * (layout.width - 1) + b"\n") * n_rows else 0


def _checked_lines(
    data: bytes, start: int, layout: Layout, options: dict[str, Any]
) -> Iterator[int]:
    """The line on which each row starts. pandas would pad a short row and cut a long one."""
    reader = csv.reader(io.TextIOWrapper(_stream(data, start), "utf-8"), **options)
    line, width = layout.first_line, layout.width
    try:
        for cells in reader:
            if len(cells) != width and not _is_only_padded(cells, layout):
                raise ValueError(
                    f"line {line}: {len(cells)} fields where the table has {width}: "
                    f"{textwrap.shorten(str(cells), 200)}. Look for a missing value, a stray "
                    "quote, or a separator inside a value."
                )
            next_line = layout.first_line + reader.line_num
            if next_line > line + 1 and _swallows_a_row(cells, layout, options["delimiter"]):
                raise ValueError(f"line {line}: a quote runs on over the next rows. Close it.")
            yield line
            line = next_line
    except csv.Error as error:
        raise ValueError(f"line {line}: a quote is never closed ({error}).") from None


def _is_only_padded(cells: list[str], layout: Layout) -> bool:
    """Whether a row is empty, or differs from the table only in separators at its end."""
    filled = len(cells)
    while filled and not cells[filled - 1].strip():
        filled -= 1
    return filled == 0 or (filled <= layout.width and len(cells) >= layout.filled_width)


def _swallows_a_row(cells: list[str], layout: Layout, separator: str) -> bool:
    rating = layout.columns.get("rating", 0)
    inner_rows = (line.split(separator) for cell in cells for line in cell.split("\n")[1:])
    return any(len(row) >= max(layout.width, 2) and is_number(row[rating]) for row in inner_rows)


def _has_padded_number(data: bytes, start: int, separator: bytes) -> bool:
    """Whether any field starts like 007, +7 or -0, which pandas would read as a plain integer."""
    if re.match(rb"[\s\"]*(0\d|\+|-0)", data[start : start + 100]):
        return True
    for offset in range(start, len(data), _BYTES_PER_SCAN):
        block = data[offset : offset + _BYTES_PER_SCAN + 2]
        codes = np.frombuffer(block, np.uint8)
        before, first, second = codes[:-2], codes[1:-1], codes[2:]
        padded = (first == ord("0")) & (second >= ord("0")) & (second <= ord("9"))
        if b"+" in block or b"-" in block:
            padded |= (first == ord("+")) | ((first == ord("-")) & (second == ord("0")))
        # Blanks and quotes sort below "#".
        if (padded & ((before == ord(separator)) | (before < ord("#")))).any():
            return True
    return False


def _parse(
    data: bytes, start: int, layout: Layout, options: dict[str, Any], as_text: set[Role]
) -> pd.DataFrame:
    roles = {position: role for role, position in layout.columns.items()}
    chunks = []
    with pd.read_csv(
        _stream(data, start),
        header=None,
        names=[roles.get(position, str(position)) for position in range(max(roles) + 1)],
        usecols=list(roles),
        index_col=False,
        dtype=dict.fromkeys(as_text, object),
        na_filter=False,
        skip_blank_lines=False,
        low_memory=False,
        chunksize=_CELLS_PER_CHUNK // layout.width,
        **options,
    ) as reader:
        for chunk in reader:
            numeric = (role for role in layout.columns if role not in as_text)
            if text := {r for r in numeric if chunk[r].dtype.kind not in _NUMERIC_KINDS[r]}:
                return _parse(data, start, layout, options, as_text | text)
            chunks.append(chunk)
    return pd.concat(chunks, ignore_index=True)


def _empty_rows(table: pd.DataFrame) -> np.ndarray:
    empty = np.ones(len(table), dtype=bool)
    for role in table:
        empty[empty] = [not cell.strip() for cell in table[role].to_numpy()[empty]]
    return empty


def _stream(data: bytes, start: int) -> io.BytesIO:
    stream = io.BytesIO(data)
    stream.seek(start)
    return stream
