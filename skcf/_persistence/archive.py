"""The zip container: a manifest, and arrays named by their checksums. See docs/format.md."""

import hashlib
import json
import math
import os
import shutil
import time
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from skcf._kernels.simd import aligned_zeros
from skcf._persistence.migrations import migrate
from skcf._utils.parallel import blocks

FORMAT_VERSION = 3
# Limits that keep a crafted file from exhausting memory. A Netflix-size model takes under 2 GiB.
MOST_BYTES = 64 * 2**30
MOST_MANIFEST_BYTES = 16 * 2**20
MOST_EXPANSION = 100  # `save` does not compress, but a file may have been zipped again.

_MANIFEST, _CHECKSUM = "manifest.json", "manifest.sha256"
_WAIT_SECONDS = 30  # For a reader to close the file: time to load a model of some gigabytes.
_TRIES_PER_SECOND = 20  # Often enough to find the gap between one reader and the next.


def part_name(array: np.ndarray) -> str:
    """A name from the array's checksum, so one that several estimators hold is stored once."""
    if array.dtype == object:
        return hashlib.sha256(_as_json(array)).hexdigest() + ".json"
    digest = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    for block in _byte_blocks(array):
        digest.update(block.data)
    return digest.hexdigest() + ".npy"


def _as_json(ids: np.ndarray) -> bytes:
    return json.dumps(ids.tolist()).encode()


def _byte_blocks(array: np.ndarray) -> list[np.ndarray]:
    """Views of its bytes, each short enough that Ctrl-C is prompt."""
    data = array.reshape(-1).view(np.uint8)
    return [data[block] for block in blocks(len(data))]


def write_archive(file: IO[bytes], tree: Any, parts: dict[str, np.ndarray]) -> None:
    """Write a model's JSON tree and the arrays that it names. Equal models give equal bytes."""
    content = {"format": "skcf", "version": FORMAT_VERSION, "model": tree}
    manifest = json.dumps(content, indent=1, allow_nan=False).encode()
    _check_size(len(manifest), sum(array.nbytes for array in parts.values()))
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
        archive.writestr(zipfile.ZipInfo(_CHECKSUM), hashlib.sha256(manifest).hexdigest())
        for name, array in parts.items():
            # zipfile cannot tell ahead that a streamed member will pass 2 GiB, and so need ZIP64.
            with archive.open(name, "w", force_zip64=True) as member:
                if array.dtype == object:
                    member.write(_as_json(array))
                else:  # `_read_part` reads only the header of .npy version 1.0.
                    np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


@contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A draft file, which takes the target's place only once it is whole and on disk."""
    path = Path(target).resolve()  # A link stays a link.
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {str(path.parent)!r} does not exist.")
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{str(path)!r} exists, and is not a plain file.")
    draft = path.with_name(f".skcf-{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace_once_closed(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _replace_once_closed(draft: Path, path: Path) -> None:
    """Move `draft` to `path`. Windows refuses while a reader or virus scanner has either open."""
    for _ in range(_WAIT_SECONDS * _TRIES_PER_SECOND):
        try:
            return os.replace(draft, path)
        except PermissionError as error:
            refusal = error
        time.sleep(1 / _TRIES_PER_SECOND)
    raise PermissionError(
        f"Could not replace {str(path)!r} in {_WAIT_SECONDS} seconds, so it is unchanged. Another "
        "program has it open, or you may not change it. Close it there, or save under another name."
    ) from refusal


def _check_size(manifest_size: int, total_size: int) -> None:
    if manifest_size > MOST_MANIFEST_BYTES or total_size > MOST_BYTES:
        raise ValueError(
            f"The model is too large: the limits are {MOST_BYTES >> 30} GiB in all, and "
            f"{MOST_MANIFEST_BYTES >> 20} MiB of parameters."
        )


def read_archive(file: IO[bytes]) -> tuple[Any, Callable[[str], np.ndarray]]:
    """The model's tree in the present format, and a function that reads an array from the file."""
    archive = _open_zip(file)
    manifest = _read(archive, _MANIFEST)
    content = json.loads(manifest)
    if content["format"] != "skcf" or type(content["version"]) is not int:
        raise ValueError("It was not written by skcf.save.")
    if not 1 <= content["version"] <= FORMAT_VERSION:
        raise ValueError(
            f"It has format version {content['version']}, and this skcf reads versions 1 to "
            f"{FORMAT_VERSION}. If the file is newer, upgrade skcf."
        )
    if _read(archive, _CHECKSUM).decode() != hashlib.sha256(manifest).hexdigest():
        raise ValueError("Its manifest has been altered or damaged.")
    read_part = cache(partial(_read_part, archive))  # What was shared when saved stays shared.
    return migrate(content["model"], content["version"], read_part), read_part


def _open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    """The archive, if it is safe to unpack. It only borrows the file, so it needs no closing."""
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile as error:
        raise ValueError("It is cut short, or was not written by skcf.save.") from error
    members = archive.infolist()
    if _MANIFEST not in archive.namelist():
        raise ValueError("It has no manifest, so it was not written by skcf.save.")
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("It is damaged, or uses an unusual kind of compression.")
    total_size = sum(member.file_size for member in members)
    _check_size(archive.getinfo(_MANIFEST).file_size, total_size)
    packed_size = file.seek(0, os.SEEK_END)
    # A manifest's worth is allowed at any ratio: that is harmless, and JSON may compress very well.
    if total_size > MOST_EXPANSION * packed_size + MOST_MANIFEST_BYTES:
        raise ValueError(f"It is too large: it unpacks to over {MOST_EXPANSION} times its size.")
    return archive


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """A member's bytes. A bare `read()` would unpack a zip bomb far past its declared size."""
    with archive.open(name) as member:
        # With one byte more, zipfile reaches the end and checks the CRC even of an empty member.
        return member.read(archive.getinfo(name).file_size + 1)


def _read_part(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """A verified array. Unlike `np.load`, this checks its size first, and aligns it for kernels."""
    if name.endswith(".json"):
        array = np.fromiter(json.loads(_read(archive, name)), object)
    else:
        with archive.open(name) as member:
            np.lib.format.read_magic(member)
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
            size = archive.getinfo(name).file_size - member.tell()
            if dtype.kind not in "iuf" or is_fortran or math.prod(shape) * dtype.itemsize != size:
                raise ValueError(f"The header of its array {name} does not match the contents.")
            array = aligned_zeros(*shape, dtype=dtype)
            for block in _byte_blocks(array):
                block[:] = np.frombuffer(member.read(len(block)), np.uint8)
    if part_name(array) != name:
        raise ValueError(f"Its array {name} has been altered or damaged.")
    return array
