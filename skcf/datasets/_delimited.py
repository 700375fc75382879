"""Delimited text to raw columns.

pandas parses quickly, but it pads short rows, cuts long ones, reads the id 007 as 7 and does not
say which line a row came from. So NumPy first scans the bytes of each block for those things.
"""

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

from skcf._input.cells import LITERAL_QUOTE, is_number
from skcf._input.names import ROLES, Role

_BLOCK_BYTES = 2**21  # The scan of a block makes several arrays of its size.
_MAX_THREADS = 4  # Parts of the work hold the GIL.
_LONG_SEPARATOR = "\x1f"  # Only pandas' slow engine takes a separator of several bytes.
_LINE_FEED = ord("\n")
_SPACE = ord(" ")
_QUOTE = ord('"')
# All up to the next quote that does not belong to a well-formed quoted field. Such a field
# starts at most two spaces after a separator (SEP) or a line's start, doubles any quote inside it,
# and has only spaces between its closing quote and the next separator or line feed.
_UP_TO_A_STRAY_QUOTE = rb"""
    (?: [^"]*+ (?: (?<![^SEP\n]) | (?<=[SEP\n][ ]) | (?<=[SEP\n][ ]{2}) )
        " [^"]*+ (?:""[^"]*+)*+ " (?=[ ]*[SEP\n]) )*+
    [^"]*+
"""


class Grid(NamedTuple):
    """Where the table is in a text."""

    sep: str
    first_line: int
    labels: Sequence[object]  # The header's cells, or else positions.
    fewest_fields: int  # A row may leave out the unnamed columns at the end.
    columns: dict[Role, int]


def dialect(sep: str) -> dict[str, Any]:
    """Options with which pandas and the csv module split lines alike."""
    if len(sep) > 1:
        return {"delimiter": _LONG_SEPARATOR, "skipinitialspace": True, "quoting": csv.QUOTE_NONE}
    return {"delimiter": sep, "skipinitialspace": True}


def with_one_byte_separator(text: bytes, sep: str) -> bytes:
    """The text with the separator that `dialect` names. A space also stands for a tab."""
    if sep == " ":
        return text.replace(b"\t", b" ")
    return text.replace(sep.encode(), _LONG_SEPARATOR.encode()) if len(sep) > 1 else text


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def read_delimited(text: bytes, grid: Grid, as_text: set[Role]) -> pd.DataFrame:
    """A column of numbers or raw text for each role, indexed by line and without empty rows."""
    with ThreadPoolExecutor(min(_MAX_THREADS, cpu_count())) as threads:
        parsed = threads.map(lambda block: _parse(block, grid, as_text), _blocks(text, grid))
        parts = [part for part in parsed if part is not None]
    if not parts:
        raise ValueError("The file holds no ratings.")
    misread = {role for role in grid.columns if not _is_as_written(role, parts)}
    if misread - as_text:  # Parse again, with those columns left as text too.
        return read_delimited(text, grid, as_text | misread)
    return pd.concat(parts)


def _is_as_written(role: Role, parts: list[pd.DataFrame]) -> bool:
    """Whether pandas left a column as text in all blocks, or made the right numbers of it in all.

    It reads the id 1e3 as a float and True as a flag, and gives each block its own type.
    """
    kinds = "if" if role in ("rating", "time") else "i"
    are_numbers = all(part[role].dtype.kind in kinds for part in parts)
    return are_numbers or all(pd.api.types.infer_dtype(part[role]) == "string" for part in parts)


def skip_lines(text: bytes, n_lines: int) -> int:
    """The position in a text after its first lines."""
    return sum(map(len, islice(io.BytesIO(text), n_lines)))


def _blocks(text: bytes, grid: Grid) -> Iterator[tuple[memoryview, int]]:
    """Runs of whole rows, each with the number of its first line."""
    line = grid.first_line
    start = skip_lines(text, line - 1)
    if has_quotes := text.find(b'"', start) >= 0:
        text = _with_stray_quotes_masked(text[start:], grid)
        start = 0
    while start < len(text):
        stop = text.find(b"\n", start + _BLOCK_BYTES) + 1 or len(text)
        n_quotes = text.count(b'"', start, stop) if has_quotes else 0
        while n_quotes % 2:  # The line ends inside quotes, so go on past the next one.
            next_stop = text.index(b"\n", text.index(b'"', stop)) + 1
            n_quotes += text.count(b'"', stop, next_stop)
            stop = next_stop
        block = memoryview(text)[start:stop]
        yield block, line
        line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == _LINE_FEED))
        start = stop


def _with_stray_quotes_masked(text: bytes, grid: Grid) -> bytes:
    """Hide quotes that are part of a value, as in `"Live" Cats`, so that the others pair up."""
    if len(grid.sep) > 1:
        return text.replace(b'"', LITERAL_QUOTE.encode())
    masked = bytearray(with_one_byte_separator(text, grid.sep))
    sep = re.escape(grid.sep.encode())
    well_formed = re.compile(_UP_TO_A_STRAY_QUOTE.replace(b"SEP", sep), re.VERBOSE)
    rest_of_field = re.compile(rb"[^%s\n]*" % sep)
    stray = 0
    while (stray := next(well_formed.finditer(masked, stray)).end()) < len(masked):
        rest = next(rest_of_field.finditer(masked, stray))[0]
        starts_field = masked[stray - 1] in (ord(grid.sep), _LINE_FEED)
        if starts_field and rest.count(b'"') % 2:
            line = grid.first_line + masked.count(b"\n", 0, stray)
            raise ValueError(f"line {line}: a quote is never closed, or text follows its end.")
        masked[stray : stray + len(rest)] = rest.replace(b'"', LITERAL_QUOTE.encode())
    return bytes(masked)


def _parse(numbered: tuple[memoryview, int], grid: Grid, as_text: set[Role]) -> pd.DataFrame | None:
    """Check and parse one of the `_blocks`. None if all of its rows are empty."""
    view, line = numbered
    block = with_one_byte_separator(bytes(view), grid.sep)
    options = dialect(grid.sep)
    text = np.frombuffer(block, np.uint8)
    sep = ord(options["delimiter"])
    borders, first_fields, lines_above = _find_fields(text, sep, has_quotes=b'"' in block)
    row_starts = borders[first_fields] + 1

    # Only a row that may be empty, has the wrong width or spans lines needs a closer look.
    first, _ = _first_bytes(text, row_starts[:-1])
    # White space sorts before the quote, but for the no-break space, whose first byte is 0xC2.
    may_be_empty = (first <= _QUOTE) | (first == sep) | (first == 0xC2)
    is_unusual = may_be_empty | (np.diff(first_fields) != len(grid.labels))
    is_unusual |= np.diff(lines_above) > 1
    is_kept = np.ones(len(is_unusual), bool)
    for row in np.flatnonzero(is_unusual):
        row_text = block[row_starts[row] : row_starts[row + 1]].decode()
        is_kept[row] = _check_row(row_text, line + lines_above[row], grid)
    if not is_kept.any():
        return None
    if not is_kept.all():
        block = text[np.repeat(is_kept, np.diff(row_starts))].tobytes()

    dtypes = {grid.columns[role]: str for role in as_text}
    for position in (grid.columns[role] for role in ROLES if role in grid.columns):
        # pandas would read 007, +7 and -0 as integers, and so merge ids.
        first, second = _first_bytes(text, borders[first_fields[:-1][is_kept] + position] + 1)
        is_padded = (first == ord("0")) & _is_digit(second)
        if (is_padded | ~_is_digit(first)).any():
            dtypes[position] = str
    options |= {"usecols": list(grid.columns.values()), "skipinitialspace": b" " in block}
    table = pd.read_csv(
        io.BytesIO(block), header=None, dtype=dtypes, na_filter=False, low_memory=False, **options
    )
    table.index = pd.Index(line + lines_above[:-1][is_kept], name="line")
    return table.rename(columns={position: role for role, position in grid.columns.items()})


def _find_fields(text: np.ndarray, sep: int, has_quotes: bool) -> tuple[np.ndarray, ...]:
    """Where the fields and rows of a block are, as three arrays with an extra entry for its end.

    They hold the position before each field, the number of each row's first field, and the number
    of lines above each row.
    """
    is_line_feed = text == _LINE_FEED
    is_border = is_line_feed | (text == sep)
    if sep == _SPACE:  # A run of spaces is one separator, and none at the start of a line.
        is_border &= is_line_feed | ~np.roll(is_border, 1)
    if has_quotes:  # A byte after an odd number of quotes is inside a field.
        is_border &= ~np.logical_xor.accumulate(text == _QUOTE)
    borders = np.append(-1, np.flatnonzero(is_border))
    first_fields = np.flatnonzero(is_line_feed[borders])  # The last byte, at -1, is a line feed.
    if has_quotes:  # Only some line feeds end a row, but all of them count as lines.
        return borders, first_fields, np.append(0, np.flatnonzero(is_border[is_line_feed]) + 1)
    return borders, first_fields, np.arange(len(first_fields))


def _first_bytes(text: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first two bytes of each field, after an opening quote or a space."""
    first = text.take(starts, mode="clip")
    starts = starts + ((first == _QUOTE) | (first == _SPACE))
    return text.take(starts, mode="clip"), text.take(starts + 1, mode="clip")


def _is_digit(text: np.ndarray) -> np.ndarray:
    return (text >= ord("0")) & (text <= ord("9"))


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
    # A line inside a quoted cell that looks like a whole row betrays a quote left open.
    quoted_lines = [part.split(grid.sep) for cell in cells for part in cell.split("\n")[1:]]
    for fields in quoted_lines:
        if len(fields) >= width and is_number(fields[grid.columns.get("rating", 0)]):
            raise ValueError(f"line {line}: a quote runs on over the next rows. Close it.")
    return filled > 0
