"""Delimited text to raw columns: each block of rows is checked, then parsed by pandas."""

import csv
import io
import re
import textwrap
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import cpu_count

from skcf._input.cells import LITERAL_QUOTE
from skcf._input.names import Role
from skcf.datasets._values import is_number

_BLOCK_BYTES = 2**21
_MAX_THREADS = 4
_LONG_SEPARATOR = "\x1f"  # Only pandas' slow engine takes a separator of several bytes.
_LINE_FEED, _SPACE, _QUOTE, _ZERO, _NINE, _NO_BREAK_SPACE = b'\n "09\xc2'
# All up to the next quote that does not belong to a well-formed quoted field.
_UP_TO_A_STRAY_QUOTE = rb"""
    (?: [^"]*+ (?: (?<![^SEP\n]) | (?<=[SEP\n][ ]) | (?<=[SEP\n][ ]{2}) )
        " [^"]*+ (?:""[^"]*+)*+ " (?=[ ]*[SEP\n]) )*+
    [^"]*+
"""


class Grid(NamedTuple):
    """Where the table is in a text."""

    sep: str
    first_line: int
    labels: Sequence[object]
    fewest_fields: int  # A row may leave out the unnamed columns at the end.
    columns: dict[Role, int]


def dialect(sep: str) -> dict[str, Any]:
    """Options with which pandas and the csv module split lines alike."""
    if len(sep) > 1:
        return {"delimiter": _LONG_SEPARATOR, "skipinitialspace": True, "quoting": csv.QUOTE_NONE}
    return {"delimiter": sep, "skipinitialspace": True}


def with_one_byte_separator(text: bytes, sep: str) -> bytes:
    if sep == " ":
        return text.replace(b"\t", b" ")
    return text.replace(sep.encode(), _LONG_SEPARATOR.encode()) if len(sep) > 1 else text


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def read_delimited(text: bytes, grid: Grid, as_text: set[Role]) -> pd.DataFrame:
    """A column of numbers or raw text for each role, indexed by line and without empty rows."""
    with ThreadPoolExecutor(min(_MAX_THREADS, cpu_count())) as threads:
        parsed = threads.map(
            lambda block: _parse(block[0], block[1], grid, as_text), _blocks(text, grid)
        )
        parts = [part for part in parsed if part is not None]
    if not parts:
        raise ValueError("The file holds no ratings.")
    misread = {r for r in grid.columns if not _is_as_written(r, [part[r] for part in parts])}
    return read_delimited(text, grid, as_text | misread) if misread - as_text else pd.concat(parts)


def _is_as_written(role: Role, parts: list[pd.Series]) -> bool:
    """pandas reads the id 1e3 as a float and True as a flag, and each block has its own type."""
    kinds = "if" if role in ("rating", "time") else "i"
    are_numbers = all(part.dtype.kind in kinds for part in parts)
    return are_numbers or all(pd.api.types.infer_dtype(part) == "string" for part in parts)


def _blocks(text: bytes, grid: Grid) -> Iterator[tuple[memoryview, int]]:
    """Runs of whole rows, each with the number of its first line."""
    line, start = grid.first_line, sum(map(len, islice(io.BytesIO(text), grid.first_line - 1)))
    if has_quotes := text.find(b'"', start) >= 0:
        text, start = _with_stray_quotes_masked(text[start:], grid), 0
    while start < len(text):
        stop = text.find(b"\n", start + _BLOCK_BYTES) + 1 or len(text)
        is_in_quotes = has_quotes and text.count(b'"', start, stop) % 2
        while is_in_quotes:
            passed, stop = stop, text.index(b"\n", text.index(b'"', stop)) + 1
            is_in_quotes ^= text.count(b'"', passed, stop) % 2
        yield (block := memoryview(text)[start:stop]), line
        line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == _LINE_FEED))
        start = stop


def _with_stray_quotes_masked(text: bytes, grid: Grid) -> bytes:
    """Hide quotes that are part of a value, as in `"Live" Cats`, so that the others pair up."""
    if len(grid.sep) > 1:
        return text.replace(b'"', LITERAL_QUOTE.encode())
    masked, sep = bytearray(with_one_byte_separator(text, grid.sep)), rb"\x%02x" % ord(grid.sep)
    skip = re.compile(_UP_TO_A_STRAY_QUOTE.replace(b"SEP", sep), re.VERBOSE)
    rest_of_field, at = re.compile(rb"[^%s\n]*" % sep), 0
    while (at := next(skip.finditer(masked, at)).end()) < len(masked):
        rest = next(rest_of_field.finditer(masked, at))[0]
        if masked[at - 1] in (ord(grid.sep), _LINE_FEED) and rest.count(b'"') % 2:
            line = grid.first_line + masked.count(b"\n", 0, at)
            raise ValueError(f"line {line}: a quote is never closed, or text follows its end.")
        masked[at : at + len(rest)] = rest.replace(b'"', LITERAL_QUOTE.encode())
    return bytes(masked)


def _parse(view: memoryview, line: int, grid: Grid, as_text: set[Role]) -> pd.DataFrame | None:
    block, options = with_one_byte_separator(bytes(view), grid.sep), dialect(grid.sep)
    text, sep = np.frombuffer(block, np.uint8), ord(options["delimiter"])
    borders, firsts, lines = _find_fields(text, sep, b'"' in block)
    widths, row_starts = np.diff(firsts), borders[firsts] + 1

    # pandas would pad a short row and cut a long one, so each unusual row is looked at.
    first = _first_bytes(text, row_starts[:-1])[0]
    may_be_empty = (first <= _QUOTE) | (first == sep) | (first == _NO_BREAK_SPACE)
    is_kept = np.ones(len(widths), bool)
    for row in np.flatnonzero(may_be_empty | (widths != len(grid.labels)) | (np.diff(lines) > 1)):
        row_text = block[row_starts[row] : row_starts[row + 1]].decode()
        is_kept[row] = _check_row(row_text, line + lines[row], grid)
    if not is_kept.any():
        return None
    if not is_kept.all():
        block = text[np.repeat(is_kept, np.diff(row_starts))].tobytes()

    dtypes = {grid.columns[role]: str for role in as_text}
    for position in (grid.columns[role] for role in grid.columns if role in ("user", "item")):
        # pandas would read 007, +7 and -0 as integers, and so merge ids.
        first, second = _first_bytes(text, borders[firsts[:-1][is_kept] + position] + 1)
        is_padded = (first == _ZERO) & (second >= _ZERO) & (second <= _NINE)
        if (is_padded | (first < _ZERO) | (first > _NINE)).any():
            dtypes[position] = str
    options |= {"usecols": list(grid.columns.values()), "skipinitialspace": b" " in block}
    table = pd.read_csv(
        io.BytesIO(block), header=None, dtype=dtypes, na_filter=False, low_memory=False, **options
    )
    table.index = pd.Index(line + lines[:-1][is_kept], name="line")
    return table.rename(columns={position: role for role, position in grid.columns.items()})


def _find_fields(text: np.ndarray, sep: int, has_quotes: bool) -> tuple[np.ndarray, ...]:
    """The position before each field; and for each row, its first field and the lines above it."""
    is_line_feed = text == _LINE_FEED
    is_border = is_line_feed | (text == sep)
    if sep == _SPACE:  # A run of spaces is one separator, and none at the start of a line.
        is_border &= is_line_feed | ~np.roll(is_border, 1)
    if has_quotes:
        is_border &= ~np.logical_xor.accumulate(text == _QUOTE)
    borders = np.append(-1, np.flatnonzero(is_border))
    firsts = np.flatnonzero(is_line_feed[borders])
    if has_quotes:
        return borders, firsts, np.append(0, np.flatnonzero(is_border[is_line_feed]) + 1)
    return borders, firsts, np.arange(len(firsts))


def _first_bytes(text: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first two bytes of each field, after an opening quote or a space."""
    first = text.take(starts, mode="clip")
    starts = starts + ((first == _QUOTE) | (first == _SPACE))
    return text.take(starts, mode="clip"), text.take(starts + 1, mode="clip")


def _check_row(row: str, line: int, grid: Grid) -> bool:
    """Raise unless the row is whole or empty, and say whether it is whole."""
    try:
        cells = next(csv.reader([row], **dialect(grid.sep)))
    except csv.Error as error:
        raise ValueError(f"line {line}: a quote is never closed ({error}).") from None
    width, filled = len(grid.labels), filled_width(cells)
    if filled > width or (filled and len(cells) < grid.fewest_fields):
        shown = [cell.replace(LITERAL_QUOTE, '"') for cell in cells]
        raise ValueError(
            f"line {line}: {len(cells)} fields where the table has {width}: "
            f"{textwrap.shorten(str(shown), 200)}. Look for a missing value, a stray quote, or "
            "a separator inside a value."
        )
    for inner in (part.split(grid.sep) for cell in cells for part in cell.split("\n")[1:]):
        if len(inner) >= width and is_number(inner[grid.columns.get("rating", 0)]):
            raise ValueError(f"line {line}: a quote runs on over the next rows. Close it.")
    return filled > 0
