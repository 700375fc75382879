"""Vectorized passes over text, for what a CSV parser does not report."""

import numpy as np

from skcf._kernels.compile import inlined_step, kernel

CONTEXT = 2  # The bytes on either side of the text, which are looked at but not counted.
_PIECE = 2**15  # Counts of 16 bits fill a vector better.
_RETURN, _LINE_FEED, _SPACE, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO, _NINE = b'\r\n "+-.09'


@inlined_step
def is_border(byte: int, separator: int) -> bool:
    return (byte == separator) | (byte <= _QUOTE)  # Line ends and blanks sort below it.


@inlined_step
def starts_padded_number(text: np.ndarray, k: int, separator: int) -> bool:
    """Whether a field such as 007, +7 or -0 starts at `k + CONTEXT`."""
    earlier, before, first, second, third = (
        text[k],
        text[k + 1],
        text[k + 2],
        text[k + 3],
        text[k + 4],
    )
    is_padded = (first == _ZERO) & (second >= _ZERO) & (second <= _NINE)
    is_padded |= (first == _PLUS) | ((first == _MINUS) & (second == _ZERO) & (third != _POINT))
    # The hour in "2024-03-11 09:30" starts no field.
    is_inside = (before == _SPACE) & (before != separator) & (not is_border(earlier, separator))
    return is_padded & is_border(before, separator) & (not is_inside)


@kernel(writes="counts")
def count_marks(text: np.ndarray, separator: int, counts: np.ndarray) -> None:
    """Add the line ends, separators, doubled separators and padded numbers to `counts`."""
    for start in range(0, len(text) - 2 * CONTEXT, _PIECE):
        piece = text[start : start + _PIECE + 2 * CONTEXT]
        lines = separators = doubled = padded = np.uint16(0)
        for k in range(len(piece) - 2 * CONTEXT):
            byte, following = piece[k + CONTEXT], piece[k + CONTEXT + 1]
            lines = np.uint16(lines + (byte == _LINE_FEED))
            separators = np.uint16(separators + (byte == separator))
            doubled = np.uint16(doubled + ((byte == separator) & (following == separator)))
            padded = np.uint16(padded + starts_padded_number(piece, k, separator))
        for mark, count in enumerate((lines, separators, doubled, padded)):
            counts[mark] += count


@kernel(writes="found")
def find_oddities(text: np.ndarray, found: np.ndarray) -> None:
    """Note whether there is a NUL or a lone carriage return, and any byte beyond ASCII."""
    is_unfit, highest = text[-1] == 0, text[-1]
    for k in range(len(text) - 1):
        is_unfit |= (text[k] == 0) | ((text[k] == _RETURN) & (text[k + 1] != _LINE_FEED))
        highest = max(highest, text[k])
    found[0] |= is_unfit
    found[1] |= highest > 127
