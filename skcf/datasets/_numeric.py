"""A shortcut for the usual large file, which holds only numbers: parts parsed on threads."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd

from skcf.datasets._chunks import parse_chunks, scan
from skcf.datasets._layout import Layout, line_start

_MAX_THREADS = 4
_MIN_BYTES_PER_THREAD = 2**21


def read_plain_numbers(data: bytes, sep: str, layout: Layout) -> pd.DataFrame | None:
    """A column for each role, or None unless every line is a full row of plain numbers."""
    starts = [line_start(data, layout.first_line)]
    if (
        starts[0] == len(data)
        or layout.width - 1 not in layout.columns.values()
        or sep not in (sep[0], 2 * sep[0])
        or data.find(b'"', starts[0]) >= 0
    ):
        return None
    size = max(_MIN_BYTES_PER_THREAD, len(data) // min(_MAX_THREADS, os.cpu_count() or 1))
    while 0 < (start := data.find(b"\n", starts[-1] + size) + 1) < len(data):
        starts.append(start)
    with ThreadPoolExecutor(len(starts)) as threads:
        read = partial(_read_part, data, sep, layout)
        parts = list(threads.map(read, starts, [*starts[1:], len(data)]))
    if not all(parts):
        return None
    return pd.concat([chunk for part in parts for chunk in part], ignore_index=True)


def _read_part(data: bytes, sep: str, layout: Layout, start: int, stop: int) -> list[pd.DataFrame]:
    counts = scan(data, start, stop, sep[0])
    if counts is None:
        return []
    # If the last column is all numbers then no row is short, and this shows that none is long.
    gaps = counts.lines * (layout.width - 1)
    if (counts.separators, counts.doubled) != (gaps * len(sep), gaps * (len(sep) - 1)):
        return []
    # `::` is read as two colons around an empty field.
    columns = {role: position * len(sep) for role, position in layout.columns.items()}
    try:
        chunks = parse_chunks(
            data, start, columns, layout.width, set(), sep=sep[0], nrows=counts.lines
        )
    except pd.errors.ParserError:
        return []
    return chunks if isinstance(chunks, list) else []
