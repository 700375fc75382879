"""How kernels are compiled and called."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np

from skcf._kernels.cache import KernelCache

# Sums may be reordered, so that they vectorize; NaN and infinity keep their meaning.
# Without Numba's runtime, passing arrays between steps costs no reference counting. But nothing can
# be allocated, so callers pass in all outputs and work space.
_njit: Callable[..., Any] = functools.partial(
    cast(Any, numba.njit),
    error_model="numpy",
    fastmath={"reassoc", "contract", "nsz"},
    _nrt=False,
    no_cfunc_wrapper=True,
)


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
        compiled = _njit(function, nogil=True)
        if compiled is function:  # NUMBA_DISABLE_JIT is set.
            return _refuse_to_interpret
        # This fails with no writable folder, with no source (as in a frozen app), or if Numba's
        # private classes change. The kernel is then compiled in each process.
        with suppress(Exception):
            compiled._cache = KernelCache(function)
        is_written = [name in writes.split() for name in inspect.signature(function).parameters]

        @functools.wraps(function)
        def call(*args: Any) -> None:
            pairs = zip(args, is_written, strict=True)
            compiled(*[arg if written else read_only(arg) for arg, written in pairs])

        call.compiled = compiled  # type: ignore[attr-defined]
        return call

    return compile_lazily


def _refuse_to_interpret(*_: Any) -> None:
    raise RuntimeError(
        "skcf needs Numba's compiler, but NUMBA_DISABLE_JIT has turned it off. Its loops use "
        "vector instructions that plain Python lacks. Unset NUMBA_DISABLE_JIT, and restart Python."
    )


def read_only(value: Any) -> Any:
    """An array, or each in a tuple, as a contiguous read-only view. Other values pass through.

    Every kernel call does this, and does it faster for arrays that have been through it before.
    """
    if isinstance(value, np.ndarray):
        if not value.flags.writeable and value.flags.c_contiguous:
            return value
        view = np.ascontiguousarray(value).view()
        view.setflags(write=False)
        return view
    if isinstance(value, tuple):  # This rebuilds plain and named tuples alike.
        return tuple.__new__(type(value), map(read_only, value))
    return value
