"""Parquet, JSON Lines, Matrix Market and the Netflix Prize layout, each to raw columns."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import scipy.io

from skcf._input.columns import SAMPLE_ROWS, Given, find_columns
from skcf._input.names import Role
from skcf._input.table import without_arrow_dictionary
from skcf._utils.extras import import_extra
from skcf.datasets._delimited import Grid, read_delimited
from skcf.datasets._files import check_size
from skcf.datasets._values import is_number

# Columns named by role and indexed by line or row, and what the file calls each of them.
Raw = tuple[pd.DataFrame, dict[Role, object]]

JSON_LINES = re.compile(rb'\s*(\[\s*)?\{\s*"')
NETFLIX = re.compile(rb"(?:\s*+\d++: *+\n)++\s*+(.*)")


def read_parquet(data: bytes, given: Given) -> Raw:
    metadata = import_extra("pyarrow.parquet", "files").read_metadata(io.BytesIO(data))
    stored = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    check_size(max(stored, 8 * metadata.num_rows), len(data))
    if metadata.num_rows == 0:  # Spark writes such parts.
        return pd.DataFrame(), {}
    table = pd.read_parquet(io.BytesIO(data))
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    names = [str(name) for name in table.columns]
    columns = find_columns(names, given, lambda position: table.iloc[:SAMPLE_ROWS, position])
    raw = {role: without_arrow_dictionary(table.iloc[:, n].array) for role, n in columns.items()}
    index = pd.RangeIndex(1, len(table) + 1, name="row")
    return pd.DataFrame(raw, index, copy=False), {role: names[n] for role, n in columns.items()}


def read_json_lines(text: bytes, given: Given) -> Raw:
    sample = [record for _, record in islice(_records(text), SAMPLE_ROWS)]
    names = list(dict.fromkeys(name for record in sample for name in record))
    columns = find_columns(names, given, lambda n: [record.get(names[n]) for record in sample])
    keys = [names[position] for position in columns.values()]
    rows = [(line, *map(record.get, keys)) for line, record in _records(text)]
    table = pd.DataFrame(rows, columns=["line", *columns], dtype=object).set_index("line")
    return table.infer_objects(), dict(zip(columns, keys, strict=True))


def _records(text: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(io.BytesIO(text), 1):
        try:
            if not line.isspace():
                yield number, {**json.loads(line.decode())}
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(
                f"line {number}: not one JSON object ({getattr(error, 'msg', error)}). JSON Lines "
                "has an object on each line. Load other JSON with pandas.read_json."
            ) from None


def read_matrix_market(text: bytes) -> pd.DataFrame:
    """Rows are users and columns are items, numbered from 1 as in the file."""
    _, _, n_entries, layout, field, _ = scipy.io.mminfo(io.BytesIO(text))
    if layout != "coordinate" or field == "complex":
        raise ValueError(f"A {field} {layout} matrix. Use from_matrix(scipy.io.mmread(path)).")
    if n_entries > len(text):
        raise ValueError(f"The file is cut short: it announces {n_entries:,} entries.")
    matrix = scipy.io.mmread(io.BytesIO(text), spmatrix=False)
    table = pd.DataFrame({"user": matrix.row + 1, "item": matrix.col + 1, "rating": matrix.data})
    table.index = pd.RangeIndex(1, len(table) + 1, name="entry")
    return table.drop(columns="rating") if field == "pattern" else table


def read_netflix(text: bytes) -> pd.DataFrame:
    """A line such as `17:` names the film of the lines below it."""
    first_row = next(NETFLIX.finditer(text))[1].decode().split(",")
    roles: list[Role] = ["user", "rating", "time"]
    if len(first_row) == 2 and not is_number(first_row[1]):
        roles.remove("rating")  # The qualifying list withholds it.
    roles = roles[: len(first_row)]
    # Each film line is padded to a full row, whose user is the film.
    pieces = re.split(rb": *\n", text)
    film_lines = np.cumsum([piece.count(b"\n") + 1 for piece in pieces[:-1]])
    grid = Grid(",", 1, roles, len(roles), {role: n for n, role in enumerate(roles)})
    table = read_delimited((b",0" * (len(roles) - 1) + b"\n").join(pieces), grid, set())
    is_film = table.index.isin(film_lines)
    table["item"] = table["user"].array[is_film].take(np.cumsum(is_film) - 1)
    return table[~is_film]
