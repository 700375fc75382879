"""From a path to bytes, and from bytes to lines: folders, archives, decoding and limits."""

import gzip
import io
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NoReturn

MAX_BYTES = 16 * 2**30  # The whole file is held in memory.
# Ratings pack to between a third and a thirtieth of their size, and a zip bomb to a thousandth.
MAX_EXPANSION = 200
ALWAYS_UNPACKED_BYTES = 64 * 2**20  # So little does no harm, however well it packs.
MAX_LINE_BYTES = 2**17  # the csv module's limit for a field

_ZIP, _GZIP = b"PK\x03\x04", b"\x1f\x8b"  # how such files start
_NETFLIX_PART = re.compile(r"(mv_\d+|combined_data_\d+)\.txt(\.gz)?")
_PARQUET_PART = re.compile(r"part[-._](\d+).*\.parquet")
_RATINGS_FILE = re.compile(r".*rating.*|u\.data", re.IGNORECASE)  # u.data is MovieLens 100K's.
# Hidden files, notes, and the markers that Spark writes beside a table's parts.
_CLUTTER = re.compile(
    r"\..*|(readme|license)(\.\w+)?|_(success|.*metadata|committed.*|started.*)", re.IGNORECASE
)


def rating_files(source: Path | IO[bytes], member: str | None) -> Iterator[tuple[str, bytes]]:
    """The name and unpacked content of each file that holds ratings."""
    if isinstance(source, Path) and source.is_dir():
        names = [f.relative_to(source).as_posix() for f in source.rglob("*") if f.is_file()]
        for name in _choose(names, member):
            yield name, _gunzip(_load(source / name))
        return
    data = _gunzip(_load(source) if isinstance(source, Path) else _drain(source, MAX_BYTES))
    if data[:4] != _ZIP or is_workbook(data):
        if member is not None:
            raise ValueError("member applies only to a zip or a folder.")
        yield "", data
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = _choose([name for name in archive.namelist() if not name.endswith("/")], member)
        check_size(sum(archive.getinfo(name).file_size for name in names), len(data))
        for name in names:
            try:
                stream = archive.open(name)
            except RuntimeError:
                raise ValueError(
                    "The zip has a password or an unusual compression. Unpack it first."
                ) from None
            with stream:
                yield name, _gunzip(_drain(stream, len(data)), len(data))


def _choose(names: Sequence[str], member: str | None) -> list[str]:
    """Of the files in a folder or zip, the one with the ratings, or the parts of one table."""

    def matching(pattern: re.Pattern[str], among: list[str]) -> list[str]:
        return [name for name in among if pattern.fullmatch(Path(name).name)]

    names = sorted(set(names))  # A zip may hold a name twice, and then the last one counts.
    files = [name for name in names if not _CLUTTER.fullmatch(Path(name).name)]
    if member is not None:
        chosen = [name for name in names if member in (name, Path(name).name)]
        chosen = chosen or [name for name in files if name.startswith(member.rstrip("/") + "/")]
    elif netflix_parts := matching(_NETFLIX_PART, files):
        return netflix_parts
    else:
        chosen = matching(_RATINGS_FILE, files) or files
    parts = matching(_PARQUET_PART, chosen)
    folders = {Path(name).parent for name in chosen}
    if member is None and parts and all("=" in folder.name for folder in folders):
        raise ValueError(
            "This Parquet data set keeps a column in the names of its folders. "
            "Load it with pandas.read_parquet, and pass that table to fit."
        )
    if parts == chosen and len(folders) == 1:  # by number, so that part 2 comes before part 10
        return sorted(parts, key=lambda name: int(_PARQUET_PART.findall(Path(name).name)[0]))
    if len(chosen) != 1:
        raise ValueError(
            f"Cannot tell which of the {len(files)} files holds the ratings: {files[:20]}. "
            "Name one with member, or the folder of a table that is in parts."
        )
    return chosen


def check_size(size: int, packed_size: int) -> None:
    """Raise if data is too large to hold, or too large for the size that it was unpacked from."""
    if size > MAX_BYTES:
        raise ValueError(f"The data is over the limit of {MAX_BYTES / 2**30:g} GiB.")
    if size > max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed_size):
        raise ValueError(
            f"The file unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it really holds ratings, save them as plain text."
        )


def _load(path: Path) -> bytes:
    size = path.stat().st_size
    check_size(size, size)
    if not path.is_file():
        raise ValueError("Not a regular file. Open it in binary mode, or save the data first.")
    return path.read_bytes()


def _drain(stream: IO[bytes] | gzip.GzipFile, packed_size: int) -> bytes:
    """Read a stream, but raise once it is too large to hold, or to come from `packed_size`."""
    content = io.BytesIO()
    while block := stream.read(2**20):
        if isinstance(block, str):
            raise TypeError('The file must be open in binary mode, as by open(path, "rb").')
        content.write(block)
        check_size(content.tell(), packed_size)
    return content.getvalue()


def _gunzip(data: bytes, packed_size: int = MAX_BYTES) -> bytes:
    """The data, unpacked if it is gzip. `packed_size` is that of any zip that it came from."""
    if data[:2] != _GZIP:
        return data
    return _drain(gzip.GzipFile(fileobj=io.BytesIO(data)), min(len(data), packed_size))


def is_workbook(data: bytes) -> bool:
    return data[:4] == _ZIP and "xl/workbook.xml" in zipfile.ZipFile(io.BytesIO(data)).namelist()


def as_lines(data: bytes, encoding: str | None) -> bytes:
    """The text in UTF-8, with a line feed after every line."""
    if encoding is None:
        advice = (
            'For a CSV from Excel, set encoding="cp1252" (Windows, in Western languages) or '
            'encoding="mac_roman" (Mac)'
        )
    else:
        advice = "Set encoding to the one that it was written in"
    encoding = encoding or json.detect_encoding(data)  # UTF-8, unless it starts like UTF-16.
    try:
        if encoding != "utf-8" or not data.isascii():
            data = data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeDecodeError as error:
        line = len(re.split("\r\n?|\n", error.object[: error.start].decode(encoding, "replace")))
        raise ValueError(
            f'line {line}: not {encoding} text. {advice}, or save it as "CSV UTF-8". '
            "If this is an archive or a spreadsheet, use gzip, zip or xlsx."
        ) from None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.endswith(b"\n") or data.endswith(b"\x1a\n"):
        data = data.rstrip(b"\n\x1a") + b"\n"  # DOS tools end a file with Ctrl-Z.

    def refuse_at(position: int, problem: str) -> NoReturn:
        line = data.count(b"\n", 0, position) + 1
        raise ValueError(f"line {line}: {problem} A ratings file has one rating on each line.")

    if (nul := data.find(b"\0")) >= 0:
        refuse_at(nul, "a NUL character, so this is not plain text. Remove it, or unpack the file.")
    start = 0
    while start < len(data):  # Hop to the last line feed within the limit.
        if (line_feed := data.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)) < 0:
            refuse_at(start, f"longer than the limit of {MAX_LINE_BYTES // 2**10} KiB.")
        start = line_feed + 1
    return data
