"""From bytes to lines of UTF-8, and blocks of those lines for threads to share."""

import mmap
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from skcf._kernels.text import find_oddities
from skcf._utils.parallel import Workers, blocks
from skcf.datasets._encoding import detect_encoding, is_utf8


class MappedFile(mmap.mmap):
    path: Path


Data = bytes | MappedFile
Result = TypeVar("Result")

MAX_LINE_BYTES = 2**17
_BLOCK_BYTES = 2**21
_MAX_THREADS = 4
_END_OF_FILE = b"\r\n\x1a"  # DOS tools end a file with Ctrl-Z.


def map_blocks(
    function: Callable[[bytes], Result], data: Data, start: int = 0
) -> Generator[Result, None, None]:
    """`function` of each block of whole lines, in order. Closing the generator stops the rest."""
    ending = data[-MAX_LINE_BYTES:]
    starts, stop = [start], len(data) - len(ending) + len(ending.rstrip(_END_OF_FILE))
    while 0 < (start := data.find(b"\n", start + _BLOCK_BYTES) + 1) < stop:
        starts.append(start)

    def run(start: int, end: int) -> Result:
        return function(data[start:end] if end < stop else data[start:end] + b"\n")

    if len(starts) == 1:
        yield run(starts[0], stop)
        return
    with ThreadPoolExecutor(min(_MAX_THREADS, Workers(-1).count)) as threads:
        yield from threads.map(run, starts, [*starts[1:], stop])


def as_utf8_lines(data: Data, encoding: str | None) -> Data:
    """The text in UTF-8, with LF or CRLF between lines. A file that is so already is not copied."""
    if encoding or data[:3] == b"\xef\xbb\xbf" or not _is_ready(data):
        data = _converted(bytes(data), encoding)
    position = 0
    while position + MAX_LINE_BYTES < len(data):
        end = data.rfind(b"\n", position, position + MAX_LINE_BYTES + 1)
        if end < 0:
            raise ValueError(
                f"line {_line_at(data, position)}: longer than the limit of "
                f"{MAX_LINE_BYTES // 2**10} KiB. A ratings file has one rating on each line."
            )
        position = end + 1
    return data


def with_line_feeds(data: Data) -> bytes:
    """The text with every line ended by a line feed alone."""
    text = bytes(data)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text.rstrip(_END_OF_FILE) + b"\n"


def line_start(data: Data, line: int) -> int:
    position = 0
    for _ in range(line - 1):
        if not (position := data.find(b"\n", position) + 1):
            return len(data)
    return position


def _line_at(data: Data, position: int) -> int:
    return data[:position].count(b"\n") + 1


def _is_ready(data: Data) -> bool:
    text, found = np.frombuffer(data, np.uint8), np.zeros(2, bool)
    for block in blocks(len(text)):
        find_oddities(text[block.start : block.stop + 1], found)
    is_unfit, is_beyond_ascii = found
    return not is_unfit and (not is_beyond_ascii or all(map_blocks(is_utf8, data)))


def _converted(data: bytes, encoding: str | None) -> bytes:
    encoding = encoding or detect_encoding(data)
    try:
        data = with_line_feeds(data.decode(encoding).removeprefix("\ufeff").encode())
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ValueError(
            f"line {line}: not {encoding} text. Set encoding, or if this is an archive "
            "or a spreadsheet, use gzip, zip or xlsx."
        ) from None
    if (position := data.find(b"\0")) >= 0:
        raise ValueError(
            f"line {_line_at(data, position)}: a NUL character, so this is not plain text. "
            "Set encoding if it is UTF-16, or unpack it if it is an archive."
        )
    return data
