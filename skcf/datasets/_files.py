"""From a path to bytes: folders, archives, encodings, spreadsheets and size limits."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path, PurePosixPath

import chardet
import pandas as pd

from skcf._extras import import_extra

MAX_BYTES = 16 * 2**30
MAX_LINE_BYTES = 2**17
# Ratings pack to between a third and a thirtieth of their size, and a bomb to a thousandth.
MAX_EXPANSION = 200
ALWAYS_UNPACKED_BYTES = 64 * 2**20
_EMPTY_ROW_BYTES = 32

# Given more candidates, the detector misreads Western European files with few accents.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_NETFLIX_PART = re.compile(r"(mv_\d+|combined_data_\d+)\.txt(\.gz)?")
_RATINGS_FILE = re.compile(r".*rating.*|u\.data", re.IGNORECASE)
_CLUTTER = re.compile(r"\..*|(readme|license)(\.\w+)?", re.IGNORECASE)


def rating_files(path: Path, member: str | None) -> Iterator[tuple[str, bytes]]:
    """The name and unpacked content of each file at a path that holds ratings."""
    if path.is_dir():
        names = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
        for name in _choose(names, member):
            yield name, _gunzip(_load(path / name))
        return
    data = _gunzip(_load(path))
    if not data.startswith(b"PK\x03\x04") or is_workbook(data):
        if member is not None:
            raise ValueError("member applies only to a zip or a folder.")
        yield "", data
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = _choose([name for name in archive.namelist() if not name.endswith("/")], member)
        _check_size(sum(archive.getinfo(name).file_size for name in names), len(data))
        for name in names:
            try:
                stream = archive.open(name)
            except RuntimeError:
                raise ValueError(
                    "The zip has a password or an unusual compression. Unpack it first."
                ) from None
            with stream:
                content = stream.read(archive.getinfo(name).file_size + 1)
            yield name, _gunzip(content, len(data))


def _choose(names: Sequence[str], member: str | None) -> list[str]:
    base = {name: PurePosixPath(name).name for name in sorted(names)}
    files = [name for name in base if not _CLUTTER.fullmatch(base[name])]
    if member is not None:
        chosen = [name for name in base if member in (name, base[name])]
    elif parts := [name for name in files if _NETFLIX_PART.fullmatch(base[name])]:
        return parts
    else:
        chosen = [name for name in files if _RATINGS_FILE.fullmatch(base[name])] or files
    if len(chosen) != 1:
        raise ValueError(
            f"Cannot tell which of the {len(files)} files holds the ratings: {files[:20]}. "
            "Name one with member."
        )
    return chosen


def _check_size(size: int, packed_size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"The data is over the limit of {MAX_BYTES / 2**30:g} GiB.")
    if size > max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed_size):
        raise ValueError(
            f"The file unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it really holds ratings, save them as plain text."
        )


def _load(path: Path) -> bytes:
    size = path.stat().st_size
    _check_size(size, size)
    if not path.is_file():
        raise ValueError("Not a regular file. Save the data to a file first.")
    return path.read_bytes()


def _gunzip(data: bytes, packed_size: int = MAX_BYTES) -> bytes:
    """Unpack gzip data. `packed_size` is that of the zip that it came from, if any."""
    if not data.startswith(b"\x1f\x8b"):
        return data
    source, content = io.BytesIO(data), io.BytesIO()
    with gzip.GzipFile(fileobj=source) as stream:
        while block := stream.read(2**20):
            content.write(block)
            _check_size(content.tell(), min(source.tell(), packed_size))
    return content.getvalue()


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1")


def read_parquet(data: bytes) -> pd.DataFrame:
    metadata = import_extra("pyarrow.parquet", "files").read_metadata(io.BytesIO(data))
    stored = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    _check_size(max(stored, 8 * metadata.num_rows), len(data))
    table = pd.read_parquet(io.BytesIO(data))
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def is_workbook(data: bytes) -> bool:
    if not data.startswith(b"PK\x03\x04"):
        return False
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return "xl/workbook.xml" in archive.namelist()


def sheet_as_text(data: bytes, sheet: str | None) -> bytes:
    """One sheet of a workbook as tab-separated text, with a line for each of its rows."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_size(sum(part.file_size for part in archive.infolist()), len(data))
    openpyxl = import_extra("openpyxl", "files")
    with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
        for page in book.worksheets:
            page.reset_dimensions()  # A wrong declared size would cut rows off.
        tops = {page.title: list(islice(page.values, 100)) for page in book.worksheets}
        rows, width = [], 0
        for row in book[_choose_sheet(tops, sheet)].values:
            rows.append([_cell_as_text(cell) for cell in row])
            width = max(width, len(row))
            _check_size(len(rows) * (width + _EMPTY_ROW_BYTES), len(data))
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().encode()


def _cell_as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        cell = int(cell)  # Some programs store the number 12 as 12.0.
    return "" if cell is None else re.sub(r"[\r\n]", " ", str(cell))


def _choose_sheet(tops: dict[str, list[tuple[object, ...]]], sheet: str | None) -> str:
    """The sheet that was asked for, else the only one whose first rows hold a table."""
    tables = [
        title
        for title, rows in tops.items()
        if any(len(row) - row.count(None) >= 3 for row in rows)
    ]
    chosen = (tables or list(tops)) if sheet is None else [t for t in tops if t == sheet]
    if len(chosen) != 1:
        raise ValueError(f"Name one of the sheets {list(tops)} with sheet.")
    return chosen[0]


def as_utf8_lines(data: bytes, encoding: str | None) -> bytes:
    """The text in UTF-8, with every line ended by a line feed."""
    if encoding or not data.isascii():
        encoding = encoding or _detected_encoding(data)
        try:
            data = data.decode(encoding).removeprefix("\ufeff").encode()
        except UnicodeDecodeError as error:
            line = data[: error.start].decode(encoding, "replace").count("\n") + 1
            raise ValueError(
                f"line {line}: not {encoding} text. Set encoding, or if this is an archive "
                "or a spreadsheet, use gzip, zip or xlsx."
            ) from None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.endswith(b"\n") or data.endswith(b"\n\n"):
        data = data.rstrip(b"\n\x1a") + b"\n"  # DOS tools end a file with Ctrl-Z.

    if (position := data.find(b"\0")) >= 0:
        raise ValueError(
            f"line {_line_at(data, position)}: a NUL character, so this is not plain text. "
            "Set encoding if it is UTF-16, or unpack it if it is an archive."
        )
    position = 0
    while position < len(data):
        end = data.rfind(b"\n", position, position + MAX_LINE_BYTES + 1)
        if end < 0:
            raise ValueError(
                f"line {_line_at(data, position)}: longer than the limit of "
                f"{MAX_LINE_BYTES // 2**10} KiB. A ratings file has one rating on each line."
            )
        position = end + 1
    return data


def _detected_encoding(data: bytes) -> str:
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))
    return found["encoding"] or "utf-8"


def _line_at(data: bytes, position: int) -> int:
    return data.count(b"\n", 0, position) + 1
