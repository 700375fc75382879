"""Guesses from the first lines of a text: the separator, the titles and the header.

A title is a line above the table, such as a caption or a comment. The `top` row is the table's
first, header or not. `given` has the column, if any, that the caller chose for each role.
"""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from statistics import mode
from typing import NamedTuple

from skcf._input.cells import is_number
from skcf._input.columns import SAMPLE_ROWS, Given, find_columns
from skcf._input.dates import DATE
from skcf._input.names import Role, usual_columns
from skcf.datasets._delimited import (
    Grid,
    dialect,
    filled_width,
    skip_lines,
    with_one_byte_separator,
)

# In order of preference: a semicolon file may hold decimal commas, and any file may hold spaces.
_SEPARATORS = ["::", "\t", ";", ",", "|", " "]
_SAMPLE_BYTES = 2**17  # enough for the first rows, even with long reviews
_MAIN_ROLES: tuple[Role, ...] = ("user", "item", "rating")
_ROLES: tuple[Role, ...] = (*_MAIN_ROLES, "time", "count")


class _Row(NamedTuple):
    line: int
    cells: list[str]
    starts_with_quote: bool


def guess_grid(
    text: bytes, sep: str | None, header: bool | None, skiprows: int, given: Given
) -> Grid:
    """Where the table is in a text, and its columns' roles. An option that is None is guessed."""
    start = skip_lines(text, skiprows)
    stop = text.find(b"\n", start + _SAMPLE_BYTES) + 1 or len(text)  # after a whole line
    sample = text[start:stop]
    if sep is None:
        sep = _best_separator({each: _first_rows(sample, each, 1) for each in _SEPARATORS})
    rows = _first_rows(sample, sep, first_line=skiprows + 1)
    if not rows:
        raise ValueError("The file holds no ratings.")
    top, has_header = _top_row(rows, header, given)
    names = top.cells
    n_titles = rows.index(top)
    for row in rows[:n_titles]:
        if not _is_title(row.cells, names, has_header):
            raise ValueError(
                f"line {row.line}: cannot tell whether {row.cells} is a title or a damaged "
                f"rating. If the table starts on line {top.line}, set skiprows={top.line - 1}."
            )
    labels: Sequence[object] = range(len(names))
    first_line = top.line
    body = rows[n_titles:]
    if has_header:
        first_line += 1 + "".join(names).count("\n")  # A quoted name may span lines.
        body = body[1:]
        if sep in " \t" and all(_has_row_name(row, len(names)) for row in body):
            names = ["", *names]
        labels = names
    fewest_fields = filled_width(names)
    blanks = [""] * len(names)  # A row may leave off its last cells, if those columns have no name.
    table = [row.cells + blanks for row in body if len(row.cells) >= fewest_fields]
    try:
        columns = find_columns(labels, given, lambda position: [row[position] for row in table])
    except ValueError as error:
        advice = " Set sep if the line was split wrongly." if len(names) == 1 else ""
        raise ValueError(f"line {top.line}: {error}{advice}") from None
    return Grid(sep, first_line, labels, fewest_fields, columns)


def _first_rows(sample: bytes, sep: str, first_line: int) -> list[_Row]:
    """The first rows that are not empty, as a separator splits them."""
    lines = io.StringIO(with_one_byte_separator(sample, sep).decode()).readlines()
    reader = csv.reader(lines, **dialect(sep))
    rows: list[_Row] = []
    with suppress(csv.Error):  # An unclosed quote is reported when the whole file is read.
        while len(rows) < SAMPLE_ROWS and (n_read := reader.line_num) < len(lines):
            if any(cells := [cell.strip() for cell in next(reader)]):
                rows.append(_Row(first_line + n_read, cells, lines[n_read].startswith('"')))
    return rows


def _best_separator(samples: dict[str, list[_Row]]) -> str:
    """The separator that makes a table of the first rows. `samples` has them as split by each."""
    for sep, rows in samples.items():  # A header settles it, unless it is a title with spaces.
        top = _named_row(rows, {}) if sep != " " else None
        if top and any(len(row.cells) > 1 for row in rows[rows.index(top) + 1 :]):
            return sep
    # Each row votes for the separators that make a rating of it or, failing any, that split it.
    n_split = {sep: sum(len(row.cells) > 1 for row in samples[sep]) for sep in samples}
    n_ratings = {sep: sum(_looks_like_rating(row.cells) for row in samples[sep]) for sep in samples}
    if n_ratings[" "] < max(n_split[sep] for sep in samples if sep != " ") / 2:
        n_ratings[" "] = 0  # These are pairs, and a few titles such as "Toy Story 2" have voted.
    votes = n_ratings if any(n_ratings.values()) else n_split
    for sep in _SEPARATORS:
        if votes[sep] > max(votes.values()) / 2:
            return sep if _is_even(samples[sep]) else _outer_separator(samples) or sep
    return ","


def _is_even(rows: list[_Row]) -> bool:
    return len({len(row.cells) for row in rows}) == 1


def _outer_separator(samples: dict[str, list[_Row]]) -> str | None:
    """The separator that comes first in each row and splits all evenly, as in `1,7|12|55`."""
    for sep, rows in samples.items():
        if sep != " " and _is_even(rows) and len(rows[0].cells) > 1:
            first_cells = "".join(row.cells[0] for row in rows)
            if not any(other in first_cells for other in _SEPARATORS):
                return sep
    return None


def _looks_like_rating(cells: Sequence[str]) -> bool:
    """Whether a row has three values or more, and a number among them."""
    return sum(map(bool, cells)) >= 3 and any(map(is_number, cells))


def _has_row_name(row: _Row, n_names: int) -> bool:
    """R's write.table starts each row with a quoted number, which has no name in the header."""
    is_numbered = row.starts_with_quote and row.cells[0].isdigit()
    return is_numbered and filled_width(row.cells) == n_names + 1


def _is_title(cells: Sequence[str], top: Sequence[str], has_header: bool) -> bool:
    """Whether a row above the table's `top` row can be skipped without losing a rating."""
    if len(cells) != len(top) and (has_header or cells[0].startswith(("#", "%"))):
        return True
    if has_header:
        # In a log without ratings, any two cells could be a user and an item.
        may_be_event = all(cells[:2]) and not usual_columns(top, "rating")
        return not (may_be_event or _looks_like_rating(cells))
    return not any(cells[1:]) and not re.search(r"\d", cells[0])


def _named_row(rows: Sequence[_Row], given: Given) -> _Row | None:
    """The first of the rows that name the most roles, if that is two or more."""

    def n_roles(row: _Row) -> int:
        cells = row.cells
        has_given_name = any(name in cells for name in given.values())
        if len(cells) < 2 or (all(map(is_number, cells)) and not has_given_name):
            return 0
        count = sum(given.get(role) in cells or bool(usual_columns(cells, role)) for role in _ROLES)
        return count - 1 if any(map(is_number, cells)) else count  # "reader,Book,4" is a rating.

    best = max(rows, key=n_roles, default=None)
    return best if best and n_roles(best) >= 2 else None


def _top_row(rows: list[_Row], header: bool | None, given: Given) -> tuple[_Row, bool]:
    """The first row of the table, below any titles, and whether it is a header."""
    if header is False:
        return rows[0], False
    if named := _named_row(rows, given):
        return named, True
    untitled = [row for row in rows if any(row.cells[1:])]
    if header:
        return (untitled or rows)[0], True
    width = mode(len(row.cells) for row in reversed(rows))  # In a tie, later rows win.
    # Keep the rows that fit the usual width, or that fall short of it but look like ratings.
    top, *others = [
        row
        for row in untitled
        if filled_width(row.cells) <= width
        and (len(row.cells) >= width or _looks_like_rating(row.cells))
    ] or rows
    below = [row.cells for row in others if row.cells != top.cells]
    is_header = _is_header(top.cells, below, width)
    if is_header is None:
        raise ValueError(
            f"line {top.line}: cannot tell whether {top.cells[:10]} is a header or a rating. "
            "Set header=True or header=False."
        )
    return top, is_header


def _is_header(top: list[str], below: list[list[str]], width: int) -> bool | None:
    """Whether a table's first row, which has few usual names, is a header. None if in doubt."""
    if top == [str(position) for position in range(width)]:  # As pandas numbers its columns.
        return None
    if any(is_number(cell) or DATE.match(cell) for cell in top):
        return False
    if any(usual_columns(top, role) for role in _MAIN_ROLES):
        return True
    if below and (sum(map(is_number, below[0])) > 1 or any(map(DATE.match, below[0]))):
        return True  # The top has no number or date, but the next row has.
    for cells in below:
        if any(name and name == cell for name, cell in zip(top[:2], cells, strict=False)):
            return False  # An id comes again.
    return None
