"""Parse lines with pandas, once they are known to be full rows."""

import io
import warnings
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from skcf._data.columns import Role
from skcf.datasets._layout import Layout, dialect, with_one_byte_separator
from skcf.datasets._survey import Survey, is_regular, survey
from skcf.datasets._text import MappedFile, map_blocks

_PANDAS_HAS_THREADS = hasattr(pd.options.mode, "max_threads")
_LARGEST_WHOLE_FILE = 2**29  # Ctrl-C must wait until pandas has read it.
_SAMPLE_BYTES = 2**14
# The kinds of dtype that pandas may infer for a column of numbers.
_NUMERIC_KINDS: dict[Role, str] = {"user": "i", "item": "i", "rating": "if", "time": "if"}

# A table; or the roles that turn out to hold text; or None if the rows are not regular.
Parsed: TypeAlias = pd.DataFrame | set[Role] | None


def parse_file(
    file: MappedFile, start: int, sep: str, layout: Layout, as_text: set[Role]
) -> Parsed:
    """The rows of a plain file, which pandas reads fastest from its path. None if it is not."""
    is_worthwhile = _PANDAS_HAS_THREADS and len(file) <= _LARGEST_WHOLE_FILE
    if not (is_worthwhile and _is_surveyable(sep, layout, as_text)):
        return None
    sample = file[start : file.find(b"\n", start + _SAMPLE_BYTES) + 1]
    if not isinstance(parsed := parse_block(sample, sep, layout, as_text), pd.DataFrame):
        return parsed
    surveys = map_blocks(lambda block: survey(block, sep, layout.width), file, start)
    found = Survey(*map(sum, zip(*surveys, strict=True)))
    if found.has_other_widths:
        return None
    options = dialect(sep[0]) | {"skiprows": layout.first_line - 1, "compression": None}
    # Mixed types and long rows both lead to another attempt, so pandas need not warn of them.
    with warnings.catch_warnings(action="ignore"):
        parsed = _parse(file.path, _spread(layout.columns, sep), as_text, found, options)
    return None if isinstance(parsed, pd.DataFrame) and len(parsed) != found.lines else parsed


def parse_block(block: bytes, sep: str, layout: Layout, as_text: set[Role]) -> Parsed:
    """The rows of a block, if each of its lines is a full row."""
    if _is_surveyable(sep, layout, as_text):
        found = survey(block, sep, layout.width)
        if not found.has_other_widths:
            return _parse_bytes(block, _spread(layout.columns, sep), as_text, found, sep[0])
    block = with_one_byte_separator(block, sep)
    return parse_rows(block, sep, layout, as_text) if is_regular(block, sep, layout) else None


def parse_rows(block: bytes, sep: str, layout: Layout, as_text: set[Role]) -> Parsed:
    """The same for rows whose widths are known to be right, with a separator of one byte."""
    found = survey(block, dialect(sep)["delimiter"], layout.width)
    return _parse_bytes(block, layout.columns, as_text, found, sep)


def _is_surveyable(sep: str, layout: Layout, as_text: set[Role]) -> bool:
    """A short row shows as text in a last column of numbers, so totals can rule out long rows."""
    numeric = [position for role, position in layout.columns.items() if role not in as_text]
    if sep == "::":  # Text could hold single colons.
        return len(numeric) == layout.width
    return len(sep) == 1 and layout.width - 1 in numeric


def _spread(columns: dict[Role, int], sep: str) -> dict[Role, int]:
    """`::` is read as two colons around an empty field."""
    return {role: position * len(sep) for role, position in columns.items()}


def _parse_bytes(
    block: bytes, columns: dict[Role, int], as_text: set[Role], found: Survey, sep: str
) -> Parsed:
    options = {"usecols": list(columns.values()), "low_memory": False, "skip_blank_lines": False}
    return _parse(io.BytesIO(block), columns, as_text, found, dialect(sep) | options)


def _parse(
    source: Path | io.BytesIO,
    columns: dict[Role, int],
    as_text: set[Role],
    found: Survey,
    options: dict[str, Any],
) -> Parsed:
    ids: set[Role] = {"user", "item"}
    if found.has_padded_number and not ids <= as_text:
        return ids
    roles = {position: role for role, position in columns.items()}
    names = [roles.get(position, str(position)) for position in range(max(roles) + 1)]
    # With `usecols`, pandas would keep to one thread. It costs little to read one byte of a cell.
    unwanted = [] if "usecols" in options else [name for name in names if name not in columns]
    dtypes: dict[str, Any] = dict.fromkeys(as_text, str)
    dtypes.update(dict.fromkeys(unwanted, "S1"))
    try:
        table = pd.read_csv(
            source,
            header=None,
            names=names,
            index_col=False,
            dtype=dtypes or None,
            na_filter=False,
            **options | {"skipinitialspace": bool(found.has_blanks)},  # It slows pandas by half.
        )
    except ValueError:  # Its own complaint about the rows would not name the right line.
        return None
    for name in unwanted:
        del table[name]
    kinds = {role: dtype.kind for role, dtype in table.dtypes.items()}
    return {r for r in columns.keys() - as_text if kinds[r] not in _NUMERIC_KINDS[r]} or table
