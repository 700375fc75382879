"""Look through a block of lines for what pandas' C parser would not notice."""

import csv
import re
from typing import NamedTuple

import numpy as np

from skcf.datasets._layout import Layout, dialect

_BYTES_PER_SCAN = 2**18  # Small enough for the masks to stay in the processor's cache.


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
    lines = separators = doubled = 0
    has_padded_number = False
    # Two line ends stand before the block and two blanks after it, as context for its edges.
    all_codes = np.frombuffer(b"".join([b"\n\n", block, b"  "]), np.uint8)
    has_signs = b"+" in block or b"-" in block
    for start in range(0, len(block), _BYTES_PER_SCAN):
        codes = all_codes[start : start + _BYTES_PER_SCAN + 4]
        here, following = codes[2:-2], codes[3:-1]
        is_separator = codes == ord(sep[0])
        lines += int(np.count_nonzero(here == ord("\n")))
        separators += int(np.count_nonzero(is_separator[2:-2]))
        if len(sep) > 1 or sep == " ":
            doubled += int(np.count_nonzero(is_separator[2:-2] & is_separator[3:-1]))

        is_border = is_separator | (codes < ord("#"))  # Line ends, blanks and quotes sort below it.
        is_padded = (here == ord("0")) & (following - np.uint8(ord("0")) < 10)
        if has_signs:
            is_minus_zero = (here == ord("-")) & (following == ord("0")) & (codes[4:] != ord("."))
            is_padded |= (here == ord("+")) | is_minus_zero
        is_padded &= is_border[1:-3]
        if is_padded.any():
            if sep != " ":  # The hour in "2024-03-11 09:30" starts no field.
                is_padded &= (codes[1:-3] != ord(" ")) | is_border[:-4]
            has_padded_number |= bool(is_padded.any())
    gaps = lines * (width - 1)
    is_full = (separators, doubled) == (gaps * len(sep), gaps * (len(sep) - 1))
    is_unclear = b'"' in block or (sep == " " and b"\t" in block)
    return Survey(lines, is_unclear or not is_full, b" " in block, has_padded_number)


def is_regular(block: bytes, sep: str, layout: Layout) -> bool:
    """Whether each line by itself is a full row. This takes longer than a survey."""
    options = dialect(sep)
    separator = options["delimiter"].encode()
    kept = separator + b"\n" + (b"" if options["quoting"] == csv.QUOTE_NONE else b'"')
    skeleton = block.translate(None, bytes(set(range(256)) - set(kept)))
    if b'"' in skeleton:
        skeleton = re.sub(rb'"[^"\n]*"', b"", skeleton.replace(b'""', b""))
    return skeleton == (separator * (layout.width - 1) + b"\n") * (len(skeleton) // layout.width)
