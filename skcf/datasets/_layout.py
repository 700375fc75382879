"""Guesses from the first lines of a file: the separator, the header and which column is which."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import mode
from typing import Any, Literal, NamedTuple, cast

from skcf._data.columns import Column, Role, find_column, find_id_columns, usual_columns
from skcf.datasets._text import Data, line_start, with_line_feeds
from skcf.datasets._values import is_number

MAX_COLUMNS = 10_000

# What the caller said about each column. None leaves it to be guessed, and False leaves it out.
Given = Mapping[Role, Column | Literal[False] | None]

# In order of preference: a semicolon file may hold decimal commas, and any file may hold spaces.
_SEPARATORS = ["::", "\t", ";", ",", "|", " "]
_SAMPLE_BYTES = 2**17
_SAMPLE_ROWS = 100
_STAND_IN = "\x1f"
_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|index|rownames")
_NUMBER_OR_DATE = re.compile(r"-?\d[-+\d.,:/\sETZ]*$|\d+[-/. ]\w+[-/. ]\d|\w+ \d+,? \d{4}")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Layout(NamedTuple):
    first_line: int
    width: int
    filled_width: int
    columns: dict[Role, int]


def dialect(sep: str) -> dict[str, Any]:
    """Options with which pandas and the csv module split lines alike."""
    if len(sep) > 1:
        return {"delimiter": _STAND_IN, "skipinitialspace": True, "quoting": csv.QUOTE_NONE}
    return {"delimiter": sep, "skipinitialspace": True, "quoting": csv.QUOTE_MINIMAL}


def with_one_byte_separator(data: bytes, sep: str) -> bytes:
    """The text as `dialect` expects it, since only pandas' slow engine takes longer separators."""
    if sep == " ":
        return data.replace(b"\t", b" ")
    return data.replace(sep.encode(), _STAND_IN.encode()) if len(sep) > 1 else data


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def first_rows(data: Data, sep: str, skiprows: int) -> list[Row]:
    """The first rows that are not empty."""
    start = line_start(data, skiprows + 1)
    sample = with_line_feeds(data[start : data.find(b"\n", start + _SAMPLE_BYTES) + 1 or None])
    lines = (with_one_byte_separator(line, sep).decode() for line in io.BytesIO(sample))
    reader = csv.reader(lines, **dialect(sep))
    rows, line = [], skiprows + 1
    with suppress(csv.Error):  # An unclosed quote is reported when the whole file is read.
        for cells in reader:
            if "".join(cells).strip():
                rows.append(Row(line, [cell.strip() for cell in cells]))
            line = skiprows + reader.line_num + 1
            if len(rows) == _SAMPLE_ROWS:
                break
    return rows


def guess_separator(data: Data, skiprows: int) -> str:
    samples = {sep: first_rows(data, sep, skiprows) for sep in _SEPARATORS}
    for fits in (_looks_like_rating, lambda cells: len(cells) > 1):
        votes = {sep: sum(fits(row.cells) for row in rows) for sep, rows in samples.items()}
        for sep, count in votes.items():
            if 2 * count > max(votes.values()) or (count and _named_row(samples[sep], {})):
                return sep
    return ","


def guess_layout(rows: Sequence[Row], header: bool | None, given: Given) -> Layout:
    if not rows:
        raise ValueError("The file holds no ratings.")
    top = rows[0] if header is False else _named_row(rows, given)
    if top is None:
        top, header = _top_row_without_usual_names(rows, header)
    has_header = header is not False
    for row in rows[: rows.index(top)]:
        if not _is_title(row.cells, len(top.cells), has_header):
            raise ValueError(
                f"line {row.line}: cannot tell whether {row.cells} is a title or a damaged "
                f"rating. If the table starts on line {top.line}, set skiprows={top.line - 1}."
            )
    if len(top.cells) > MAX_COLUMNS:
        raise ValueError(f"line {top.line}: more columns than the limit of {MAX_COLUMNS:,}.")
    try:
        if has_header:
            columns = named_columns(top.cells, given)
        else:
            table = [row.cells for row in rows if len(row.cells) == len(top.cells)]
            columns = _unnamed_columns(table, given)
    except ValueError as error:
        raise ValueError(f"line {top.line}: {error}") from None
    header_lines = 1 + "".join(top.cells).count("\n") if has_header else 0
    return Layout(top.line + header_lines, len(top.cells), filled_width(top.cells), columns)


def _looks_like_rating(cells: Sequence[str]) -> bool:
    return sum(map(bool, cells)) >= 3 and any(map(is_number, cells))


def _is_title(cells: Sequence[str], width: int, above_header: bool) -> bool:
    if cells[0].startswith(("#", "%")) and len(cells) != width:
        return True
    if above_header:
        return len(cells) != width or not _looks_like_rating(cells)
    return not any(cells[1:]) and not re.search(r"\d", cells[0])


def _named_row(rows: Sequence[Row], given: Given) -> Row | None:
    """The first of the rows that name the most roles, if that is two or more."""

    def roles_named(row: Row) -> int:
        if all(map(is_number, row.cells)) and not any(name in row.cells for name in given.values()):
            return 0
        roles: tuple[Role, ...] = ("user", "item", "rating", "time")
        count = sum(
            given.get(role) in row.cells or bool(usual_columns(row.cells, role)) for role in roles
        )
        return count - any(map(is_number, row.cells))  # "reader,Book,4" is a rating.

    best = max(rows, key=roles_named)
    return best if roles_named(best) >= 2 else None


def _top_row_without_usual_names(rows: Sequence[Row], header: bool | None) -> tuple[Row, bool]:
    """The first row of the table, and whether it is a header."""
    if header:
        return next((row for row in rows if any(row.cells[1:])), rows[0]), True
    width = mode(len(row.cells) for row in reversed(rows))
    table = [
        row
        for row in rows
        if filled_width(row.cells) <= width
        and (len(row.cells) >= width or _looks_like_rating(row.cells))
        and any(row.cells[1:])
    ] or rows
    top, below = table[0], table[1:2]
    if any(map(is_number, top.cells)):
        if top.cells != [str(position) for position in range(width)]:  # As pandas numbers them.
            return top, False
    elif any(usual_columns(top.cells, role) for role in ("user", "item", "rating")) or any(
        sum(map(is_number, row.cells)) > 1 and all(map(is_number, row.cells[:2])) for row in below
    ):
        return top, True
    raise ValueError(
        f"line {top.line}: cannot tell whether {top.cells[:10]} is a header or a rating. "
        "Set header=True or header=False."
    )


def named_columns(names: Sequence[str], given: Given) -> dict[Role, int]:
    """The position of each role in a table with a header."""
    columns: dict[Role, int] = {}
    for role, column in given.items():
        if column is not False and (position := find_column(names, role, column)) is not None:
            columns[role] = position
    row_numbers = [n for n, name in enumerate(names) if _ROW_NUMBERS.fullmatch(name)]
    spare = [n for n in range(len(names)) if n not in (*row_numbers, *columns.values())]
    no_id_named = not {"user", "item"} & columns.keys()
    if "rating" not in columns and given["rating"] is None:
        if not no_id_named or len(spare) != 3:
            raise ValueError(
                f"Cannot tell which of the columns {list(names)} holds the ratings. "
                "Set rating_col, or rating_col=False to read pairs alone."
            )
        columns["rating"] = spare.pop()
    if no_id_named and len(spare) > 2:
        raise ValueError(
            f"Cannot tell which of the columns {list(names)} hold the ids. "
            "Set user_col and item_col."
        )
    columns["user"], columns["item"] = find_id_columns(
        names, columns.get("user"), columns.get("item"), [*row_numbers, *columns.values()]
    )
    return _distinct(columns)


def _unnamed_columns(table: Sequence[list[str]], given: Given) -> dict[Role, int]:
    """Without a header, the roles that were not given take the free columns in the usual order."""
    cells = table[0]
    columns: dict[Role, int] = {}
    for role, column in given.items():
        if column is not False and column is not None:
            columns[role] = cast(int, find_column(range(len(cells)), role, column))
    spare = [position for position in range(len(cells)) if position not in columns.values()]
    for role in (role for role, column in given.items() if column is None):
        if role == "time":
            if spare and any(_NUMBER_OR_DATE.match(row[spare[0]]) for row in table):
                columns[role] = spare[0]
        elif spare:
            columns[role] = spare.pop(0)
        else:
            raise ValueError(
                f"{list(cells)} has no {role} column. Set sep if the line was split wrongly, "
                "or rating_col=False to read pairs alone."
            )
    return _distinct(columns)


def _distinct(columns: dict[Role, int]) -> dict[Role, int]:
    if len(set(columns.values())) < len(columns):
        raise ValueError(f"Two roles fall on the same column: {columns}. Set each one's column.")
    return columns
