"""How kernels are compiled, cached and called."""

import functools
import hashlib
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np

# Sums may be reordered, so that they vectorize; NaN and infinity keep their meaning.
# Without Numba's runtime, passing arrays between steps costs no reference counting.
_njit: Callable[..., Any] = functools.partial(
    cast(Any, numba.njit),
    error_model="numpy",
    fastmath={"reassoc", "contract", "nsz"},
    _nrt=False,
    no_cfunc_wrapper=True,
)


@functools.cache
def _digest(module: str) -> str:
    """Numba's cache notices a change to a kernel's own file, but not to the steps it imports."""
    source = Path(__file__).with_name(f"{module}.py").read_text("utf-8")
    imported = re.findall(r"^from skcf\._kernels\.(\w+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()[:8]


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return _njit(function, no_cpython_wrapper=True)


def inlined_step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A step inside a hot loop, where passing its tuples would cost more than its work."""
    return _njit(function, no_cpython_wrapper=True, forceinline=True)


def kernel(*, writes: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Compile a function that Python calls. `writes` names the arguments that it changes.

    All other arrays are passed as read-only views, so memory maps, pandas' arrays and ordinary
    ones share a single compiled signature.
    """

    def compile_lazily(function: Callable[..., None]) -> Callable[..., None]:
        is_written = [name in writes.split() for name in inspect.signature(function).parameters]

        @functools.wraps(function)
        def call(*args: Any) -> None:
            pairs = zip(args, is_written, strict=True)
            compiled(*(arg if written else _read_only(arg) for arg, written in pairs))

        function.__qualname__ += f"_{_digest(function.__module__.rpartition('.')[2])}"
        compiled = _njit(function, nogil=True)
        with suppress(RuntimeError):  # Raised when no cache folder is writable.
            compiled.enable_caching()
        call.compiled = compiled  # type: ignore[attr-defined]
        return call

    return compile_lazily


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        view = np.ascontiguousarray(value).view()
        view.setflags(write=False)
        return view
    if isinstance(value, tuple):
        return type(value)(*map(_read_only, value))
    return value
