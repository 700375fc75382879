"""The call to pandas' C parser, and a byte scan for what that parser would not notice."""

import io
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skcf._columns import Role

_CELLS_PER_CHUNK = 2**19
_BYTES_PER_SCAN = 2**17  # Small enough for the masks to stay in the processor's cache.
# The kinds of dtype that pandas may infer for a column of numbers.
_NUMERIC_KINDS: dict[Role, str] = {"user": "i", "item": "i", "rating": "if", "time": "if"}


class Counts(NamedTuple):
    lines: int
    separators: int
    doubled: int  # Separators that another follows at once.


def stream_from(data: bytes, start: int) -> io.BytesIO:
    stream = io.BytesIO(data)
    stream.seek(start)
    return stream


def parse_chunks(
    data: bytes,
    start: int,
    columns: dict[Role, int],
    width: int,
    as_text: set[Role],
    **options: Any,
) -> list[pd.DataFrame] | set[Role]:
    """The rows in chunks, or else the roles outside `as_text` that hold more than numbers."""
    roles = {position: role for role, position in columns.items()}
    chunks = []
    with pd.read_csv(
        stream_from(data, start),
        header=None,
        names=[roles.get(position, str(position)) for position in range(max(roles) + 1)],
        usecols=list(roles),
        index_col=False,
        dtype=dict.fromkeys(as_text, object) or None,
        na_filter=False,
        skip_blank_lines=False,
        low_memory=False,
        chunksize=_CELLS_PER_CHUNK // width,
        **options,
    ) as reader:
        for chunk in reader:
            kinds = {role: dtype.kind for role, dtype in chunk.dtypes.items()}
            if text := {r for r in columns.keys() - as_text if kinds[r] not in _NUMERIC_KINDS[r]}:
                return text
            chunks.append(chunk)
    return chunks


def scan(data: bytes, start: int, stop: int, separator: str) -> Counts | None:
    """Counts for some whole lines, or None if a field starts like 007, +7 or -0.

    pandas would read such a field as a plain integer, and so merge two ids.
    """
    if re.match(rb"0\d|\+|-0", data[start : start + 2]):
        return None
    lines = separators = doubled = 0
    for offset in range(start, stop, _BYTES_PER_SCAN):
        size = min(_BYTES_PER_SCAN, stop - offset)
        piece = data[offset : offset + size + 2].ljust(size + 2)
        codes = np.frombuffer(piece, np.uint8)
        before, first, second = codes[:-2], codes[1:-1], codes[2:]
        is_separator = codes == ord(separator)
        padded = (first == ord("0")) & (second - np.uint8(ord("0")) < 10)
        if b"+" in piece or b"-" in piece:
            padded |= (first == ord("+")) | ((first == ord("-")) & (second == ord("0")))
        # Line ends, blanks and quotes all sort below "#".
        if (padded & (is_separator[:-2] | (before < ord("#")))).any():
            return None
        lines += int(np.count_nonzero(before == ord("\n")))
        separators += int(np.count_nonzero(is_separator[:-2]))
        doubled += int(np.count_nonzero(is_separator[:-2] & is_separator[1:-1]))
    return Counts(lines, separators, doubled)
