"""Guesses from the first lines of a text: the separator, the titles and the header."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import NamedTuple

from skcf._input.columns import SAMPLE_ROWS, Given, find_columns
from skcf._input.dates import DATE
from skcf._input.names import Role, usual_columns
from skcf.datasets._delimited import Grid, dialect, filled_width, with_one_byte_separator
from skcf.datasets._values import is_number

# In order of preference: a semicolon file may hold decimal commas, and any file may hold spaces.
_SEPARATORS = ["::", "\t", ";", ",", "|", " "]
_SAMPLE_BYTES = 2**17
_ROLES: tuple[Role, ...] = ("user", "item", "rating", "time", "count")


class _Row(NamedTuple):
    line: int
    cells: list[str]
    is_quoted: bool


def guess_grid(
    text: bytes, sep: str | None, header: bool | None, skiprows: int, given: Given
) -> Grid:
    start = sum(map(len, islice(io.BytesIO(text), skiprows)))
    sample = text[start : text.find(b"\n", start + _SAMPLE_BYTES) + 1 or None]
    samples = {s: _first_rows(sample, s, skiprows + 1) for s in ([sep] if sep else _SEPARATORS)}
    sep = sep or _best_separator(samples)
    if not (rows := samples[sep]):
        raise ValueError("The file holds no ratings.")
    top = rows[0] if header is False else _named_row(rows, given)
    if top is None:
        top, header = _top_row_without_usual_names(rows, header)
    has_header, names, place = header is not False, top.cells, rows.index(top)
    for row in rows[:place]:
        if not _is_title(row.cells, names, has_header):
            raise ValueError(
                f"line {row.line}: cannot tell whether {row.cells} is a title or a damaged "
                f"rating. If the table starts on line {top.line}, set skiprows={top.line - 1}."
            )
    body = rows[place + has_header :]
    if has_header and sep in " \t" and all(_has_row_name(row, len(names)) for row in body):
        names = ["", *names]
    labels: Sequence[object] = names if has_header else range(len(names))
    table = [row.cells for row in body if len(row.cells) >= filled_width(names)]
    try:
        columns = find_columns(labels, given, lambda n: ["".join(row[n : n + 1]) for row in table])
    except ValueError as error:
        advice = "" if names[1:] else " Set sep if the line was split wrongly."
        raise ValueError(f"line {top.line}: {error}{advice}") from None
    first_line = top.line + has_header * (1 + "".join(names).count("\n"))
    return Grid(sep, first_line, labels, filled_width(names), columns)


def _first_rows(sample: bytes, sep: str, first_line: int) -> list[_Row]:
    """The first rows that are not empty."""
    lines = io.StringIO(with_one_byte_separator(sample, sep).decode()).readlines()
    reader, rows, at = csv.reader(lines, **dialect(sep)), list[_Row](), 0
    with suppress(csv.Error):  # An unclosed quote is reported when the whole file is read.
        while len(rows) < SAMPLE_ROWS and at < len(lines):
            if any(cells := [cell.strip() for cell in next(reader)]):
                rows.append(_Row(first_line + at, cells, lines[at].startswith('"')))
            at = reader.line_num
    return rows


def _best_separator(samples: dict[str, list[_Row]]) -> str:
    for sep, rows in samples.items():  # A header settles it, unless it is a title with spaces.
        top = _named_row(rows, {}) if sep != " " else None
        if top and any(len(row.cells) > 1 for row in rows[rows.index(top) + 1 :]):
            return sep
    splits = {sep: sum(len(row.cells) > 1 for row in rows) for sep, rows in samples.items()}
    ratings = {s: sum(_looks_like_rating(row.cells) for row in rows) for s, rows in samples.items()}
    # In a list of pairs, a few titles such as "Toy Story 2" would vote for the space.
    are_pairs = 2 * ratings[" "] < max(splits[sep] for sep in _SEPARATORS[:-1])
    for votes in ratings | ({" ": 0} if are_pairs else {}), splits:
        for sep, count in votes.items():
            if 2 * count > max(votes.values()):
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
    return sum(map(bool, cells)) >= 3 and any(map(is_number, cells))


def _has_row_name(row: _Row, n_names: int) -> bool:
    """R's write.table starts each row with a quoted number, which has no name in the header."""
    return row.is_quoted and row.cells[0].isdigit() and filled_width(row.cells) == n_names + 1


def _is_title(cells: Sequence[str], top: Sequence[str], above_header: bool) -> bool:
    if len(cells) != len(top) and (above_header or cells[0].startswith(("#", "%"))):
        return True
    if above_header:
        may_be_event = all(cells[:2]) and not usual_columns(top, "rating")
        return not (may_be_event or _looks_like_rating(cells))
    return not any(cells[1:]) and not re.search(r"\d", cells[0])


def _named_row(rows: Sequence[_Row], given: Given) -> _Row | None:
    """The first of the rows that name the most roles, if that is two or more."""

    def roles_named(row: _Row) -> int:
        cells = row.cells
        is_plain = all(map(is_number, cells)) and not any(name in cells for name in given.values())
        if len(cells) < 2 or is_plain:
            return 0
        count = sum(given.get(role) in cells or bool(usual_columns(cells, role)) for role in _ROLES)
        return count - any(map(is_number, cells))  # "reader,Book,4" is a rating.

    best = max(rows, key=roles_named, default=None)
    return best if best and roles_named(best) >= 2 else None


def _top_row_without_usual_names(rows: list[_Row], header: bool | None) -> tuple[_Row, bool]:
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
    top, below = table[0], [row.cells for row in table[1:] if row.cells != table[0].cells]
    if any(is_number(cell) or DATE.match(cell) for cell in top.cells):
        if top.cells != [str(position) for position in range(width)]:  # As pandas numbers them.
            return top, False
    elif any(usual_columns(top.cells, role) for role in _ROLES[:3]) or any(
        sum(map(is_number, cells)) > 1 or any(map(DATE.match, cells)) for cells in below[:1]
    ):
        return top, True
    elif any(a == b != "" for cells in below for a, b in zip(top.cells[:2], cells, strict=False)):
        return top, False  # An id comes again.
    raise ValueError(
        f"line {top.line}: cannot tell whether {top.cells[:10]} is a header or a rating. "
        "Set header=True or header=False."
    )
