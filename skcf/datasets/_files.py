"""From a path to bytes: folders, archives and size limits."""

import gzip
import io
import mmap
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from skcf._utils.extras import import_extra
from skcf.datasets._text import Data, MappedFile

MAX_BYTES = 16 * 2**30
# Ratings pack to between a third and a thirtieth of their size, and a bomb to a thousandth.
MAX_EXPANSION = 200
ALWAYS_UNPACKED_BYTES = 64 * 2**20
_MAPPED_BYTES = 2**22

_ZIP = b"PK\x03\x04"
_NETFLIX_PART = re.compile(r"(mv_\d+|combined_data_\d+)\.txt(\.gz)?")
_RATINGS_FILE = re.compile(r".*rating.*|u\.data", re.IGNORECASE)
_CLUTTER = re.compile(r"\..*|(readme|license)(\.\w+)?", re.IGNORECASE)


def rating_files(path: Path, member: str | None) -> Iterator[tuple[str, Data]]:
    """The name and unpacked content of each file at a path that holds ratings."""
    if path.is_dir():
        names = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
        for name in _choose(names, member):
            yield name, _gunzip(_load(path / name))
        return
    data = _gunzip(_load(path))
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


def check_size(size: int, packed_size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"The data is over the limit of {MAX_BYTES / 2**30:g} GiB.")
    if size > max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed_size):
        raise ValueError(
            f"The file unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it really holds ratings, save them as plain text."
        )


def _load(path: Path) -> Data:
    size = path.stat().st_size
    check_size(size, size)
    if not path.is_file():
        raise ValueError("Not a regular file. Save the data to a file first.")
    if size < _MAPPED_BYTES:
        return path.read_bytes()
    with path.open("rb") as file:  # Copying it would take a fifth as long as parsing it.
        mapped = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapped.path = path.absolute()
    return mapped


def _gunzip(data: Data, packed_size: int = MAX_BYTES) -> Data:
    """Unpack gzip data. `packed_size` is that of the zip that it came from, if any."""
    if data[:2] != b"\x1f\x8b":
        return data
    source, content = io.BytesIO(data), io.BytesIO()
    with gzip.GzipFile(fileobj=source) as stream:
        while block := stream.read(2**20):
            content.write(block)
            check_size(content.tell(), min(source.tell(), packed_size))
    return content.getvalue()


def is_parquet(data: Data) -> bool:
    return data[:4] == b"PAR1"


def read_parquet(data: Data) -> pd.DataFrame:
    metadata = import_extra("pyarrow.parquet", "files").read_metadata(io.BytesIO(data))
    stored = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    check_size(max(stored, 8 * metadata.num_rows), len(data))
    table = pd.read_parquet(io.BytesIO(data))
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def is_workbook(data: Data) -> bool:
    if data[:4] != _ZIP:
        return False
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return "xl/workbook.xml" in archive.namelist()
