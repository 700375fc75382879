"""Look through a block of lines for what pandas' C parser would not notice."""

import csv
import re
from typing import NamedTuple

import numpy as np

from skcf._kernels.text import CONTEXT, count_marks
from skcf.datasets._layout import Layout, dialect
from skcf.datasets._quotes import without_quoted_fields


class Survey(NamedTuple):
    """The surveys of several blocks add up, field by field."""

    lines: int
    has_other_widths: int  # Or may have: quotes can hide separators.
    has_blanks: int
    has_padded_number: int  # pandas would read 007, +7 and -0 as integers, and so merge ids.


def survey(block: bytes, sep: str, width: int) -> Survey:
    """`sep` is one character, or one character twice.

    Only totals are compared, so the caller must rule out short rows that make up for long ones.
    """
    counts, context = np.zeros(4, np.int64), b"\n" * CONTEXT
    text = np.frombuffer(b"".join([context, block, context]), np.uint8)
    count_marks(text, np.uint8(ord(sep[0])), counts)
    lines, separators, doubled, padded = counts.tolist()
    gaps = lines * (width - 1)
    is_full = (separators, doubled) == (gaps * len(sep), gaps * (len(sep) - 1))
    is_unclear = b'"' in block or (sep == " " and b"\t" in block)
    return Survey(lines, is_unclear or not is_full, b" " in block, padded)


def is_regular(block: bytes, sep: str, layout: Layout) -> bool:
    """Whether each line by itself is a full row. This takes longer than a survey."""
    options = dialect(sep)
    separator, kept = options["delimiter"].encode(), b"\n"
    if options["quoting"] != csv.QUOTE_NONE and b'"' in block:
        block, kept = without_quoted_fields(block, sep), b'\n"'
    if sep == " ":  # A run of spaces is one separator, and none at the start of a line.
        block = re.sub(rb" (?<![^ \n] )", b"", block)
    skeleton = block.translate(None, bytes(set(range(256)) - set(separator + kept)))
    return skeleton == (separator * (layout.width - 1) + b"\n") * (len(skeleton) // layout.width)
