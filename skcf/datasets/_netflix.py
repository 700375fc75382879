"""The Netflix Prize layout: a line such as `17:` names the film of the lines below it."""

import re

import numpy as np
import pandas as pd

from skcf._data.columns import Role
from skcf.datasets._delimited import read_delimited
from skcf.datasets._layout import Layout
from skcf.datasets._text import Data, with_line_feeds
from skcf.datasets._values import is_number

_FIRST_ROW = re.compile(rb"(?:\s*+\d++: *+\r?\n)++\s*+(.*)")
_END_OF_FILM_LINE = re.compile(rb": *\n")


def is_netflix(data: Data) -> bool:
    return _FIRST_ROW.match(data) is not None


def read_netflix(text: Data) -> pd.DataFrame:
    """Raw columns for each role, indexed by line."""
    data = with_line_feeds(text)
    first_row = next(_FIRST_ROW.finditer(data))[1].decode().split(",")
    roles: list[Role] = ["user", "rating", "time"]
    if len(first_row) == 2 and not is_number(first_row[1]):
        roles.remove("rating")  # The qualifying list withholds it.
    roles = roles[: len(first_row)]

    # Each film line gives way to a dummy row, which keeps the table regular and its lines in place.
    dummy = b",".join([b"0"] * len(roles)) + b"\n"
    pieces: list[bytes | memoryview] = []
    films, film_lines = [], []
    position = line = 0
    for match in _END_OF_FILM_LINE.finditer(data):
        start = data.rfind(b"\n", 0, match.start()) + 1
        if (film := data[start : match.start()].strip()).isdigit():
            line += data.count(b"\n", position, match.end())
            pieces += [memoryview(data)[position:start], dummy]
            films.append(film.decode())
            film_lines.append(line)
            position = match.end()
    pieces.append(memoryview(data)[position:])

    layout = Layout(1, len(roles), len(roles), {role: n for n, role in enumerate(roles)})
    table = read_delimited(b"".join(pieces), ",", layout, {r for r in roles if r == "time"})
    is_film = np.zeros(len(table), dtype=bool)
    is_film[table.index.searchsorted(film_lines)] = True
    codes, distinct = pd.factorize(np.array(films, dtype=object))
    table["item"] = pd.Categorical.from_codes(codes[np.cumsum(is_film) - 1], distinct)
    return table[~is_film]
