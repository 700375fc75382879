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
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from skcf._kernels.simd import aligned_zeros
from skcf._persistence.migrations import migrate
from skcf._utils.parallel import blocks

FORMAT_VERSION = 3
MOST_BYTES = 64 * 2**30
MOST_MANIFEST_BYTES = 16 * 2**20
MOST_EXPANSION = 100  # `save` does not compress, but a file may have been zipped again.

_MANIFEST, _CHECKSUM = "manifest.json", "manifest.sha256"
_WAIT_SECONDS = 30  # For a reader to close the file: time to load a model of some gigabytes.
_TRIES_PER_SECOND = 20  # Often enough to find the gap between one reader and the next.


def part_name(array: np.ndarray) -> str:
    """Named by content, an array that several estimators hold is stored once."""
    if array.dtype == object:
        return hashlib.sha256(_as_json(array)).hexdigest() + ".json"
    digest = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    for block in _byte_blocks(array):
        digest.update(block.data)
    return digest.hexdigest() + ".npy"


def _as_json(ids: np.ndarray) -> bytes:
    return json.dumps(ids.tolist()).encode()


def _byte_blocks(array: np.ndarray) -> list[np.ndarray]:
    data = array.reshape(-1).view(np.uint8)
    return [data[block] for block in blocks(len(data))]


def write_archive(target: Path | IO[bytes], tree: Any, parts: dict[str, np.ndarray]) -> None:
    content = {"format": "skcf", "version": FORMAT_VERSION, "model": tree}
    manifest = json.dumps(content, indent=1, allow_nan=False).encode()
    _check_size(len(manifest), sum(array.nbytes for array in parts.values()))
    opened = _replacing(target) if isinstance(target, Path) else nullcontext(target)
    with opened as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
        archive.writestr(zipfile.ZipInfo(_CHECKSUM), hashlib.sha256(manifest).hexdigest())
        for name, array in parts.items():
            with archive.open(name, "w", force_zip64=True) as member:
                if array.dtype == object:
                    member.write(_as_json(array))
                else:
                    np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    path = path.resolve()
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


@contextmanager
def open_archive(file: IO[bytes]) -> Iterator[tuple[Any, Callable[[str], np.ndarray]]]:
    """The manifest's model in the present format, and a function that reads and verifies a part."""
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile as error:
        raise ValueError("It is cut short, or was not written by skcf.save.") from error
    with archive:
        members = archive.infolist()
        if _MANIFEST not in archive.namelist():
            raise ValueError("It has no manifest, so it was not written by skcf.save.")
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
            raise ValueError("It is damaged, or uses an unusual kind of compression.")
        total_size = sum(member.file_size for member in members)
        _check_size(archive.getinfo(_MANIFEST).file_size, total_size)
        if total_size > MOST_EXPANSION * file.seek(0, os.SEEK_END) + MOST_MANIFEST_BYTES:
            raise ValueError(
                f"It is too large: it unpacks to over {MOST_EXPANSION} times its size."
            )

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
        read_part = cache(partial(_read_part, archive))
        yield migrate(content["model"], content["version"], read_part), read_part


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:  # Asking for all would unpack past the declared size.
        return member.read(archive.getinfo(name).file_size + 1)


def _read_part(archive: zipfile.ZipFile, name: str) -> np.ndarray:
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
