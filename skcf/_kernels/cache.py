"""Compiled kernels on disk. A cache that is full, damaged or stale only costs a compilation."""

import functools
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, config, serialize

_FOLDER = Path(__file__).parent
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.FunctionCache):
    """Numba's cache, in the folder that Numba chooses, but with files of our own.

    It builds on private parts of Numba, so any failure counts as a miss.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # `del` raises if Numba renames this. A plain assignment would then be silently ignored.
        del self._cache_file
        self._cache_file = _Files(Path(self.cache_path), function)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


class _Files:
    """One file for each signature and kind of CPU, which starts with a checksum.

    Numba numbers its files in an index that has no lock, so machines that share a folder can load
    each other's code. It also runs whatever a damaged file holds.
    """

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        source = Path(function.__code__.co_filename)
        self.folder = folder
        self.name = f"{source.stem}.{function.__name__}"
        self.source_digest = _digest(source)

    def load(self, key: Any) -> Any:
        content = self._path(key).read_bytes()
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(payload) if checksum == self._checksum(key, payload) else None

    def save(self, key: Any, data: Any) -> None:
        payload = serialize.dumps(data)
        self._path(key).write_bytes(self._checksum(key, payload) + payload)

    def _path(self, key: Any) -> Path:
        signature, cpu = key[:2]  # The rest identifies the code, so new code overwrites the old.
        versions = sys.implementation.cache_tag, numba.__version__
        variant = repr((signature, cpu, versions, config.BOUNDSCHECK))  # type: ignore[attr-defined]
        digest = hashlib.sha256(variant.encode()).hexdigest()[:16]
        return self.folder / f"{self.name}-{digest}.nbc"

    def _checksum(self, key: Any, payload: bytes) -> bytes:
        """A digest of the code, its source and Numba's whole key. If any differs, it is a miss."""
        origin = repr((self._path(key).name, key)).encode()
        return hashlib.sha256(self.source_digest + origin + payload).digest()


@functools.cache
def _digest(path: Path) -> bytes:
    """A digest of a module's source, and of the kernel modules whose steps it imports."""
    loader: Any = __spec__.loader  # Unlike `open`, it can read inside a zip.
    source = loader.get_data(str(path)).decode()
    imported = re.findall(r"^from skcf\._kernels\.(\w+) import", source, re.MULTILINE)
    digests = [_digest(_FOLDER / f"{module}.py") for module in imported]
    return hashlib.sha256(b"".join([source.encode(), *digests])).digest()
