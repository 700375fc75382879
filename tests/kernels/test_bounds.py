"""Under NUMBA_BOUNDSCHECK=1, as in `.ci/run`, any access outside an array raises."""

import importlib
import pkgutil

import numpy as np
import pytest
from numba.core import config
from numba.core.caching import NullCache

import skcf._kernels
from skcf._kernels.compile import inlined_step, kernel, step
from skcf._kernels.simd import LANES, load, load_columns, store, total, zero

SIZE = LANES * LANES
ROW_STARTS = np.arange(LANES)


def read(array, at):
    return array[at]


def write(array, at):
    array[at] = 1
    return 0


def load_vector(array, at):
    return total(load(array, at))


def store_vector(array, at):
    store(array, at, zero())
    return 0


def load_rows(array, at):
    return total(load_columns(array, ROW_STARTS, at)[3])


@pytest.mark.parametrize(
    ("access", "dtype", "last", "outside"),
    [
        (step(read), np.float32, SIZE - 1, -SIZE - 1),
        (inlined_step(write), np.float32, SIZE - 1, -SIZE - 1),
        (step(load_vector), np.float32, SIZE - LANES, -1),
        (step(load_vector), np.float64, SIZE - LANES // 2, -1),
        (inlined_step(store_vector), np.float32, SIZE - LANES, -1),
        (step(load_rows), np.float32, SIZE - LANES - 3, -1),
    ],
)
def test_an_access_outside_an_array_is_caught(access, dtype, last, outside, monkeypatch):
    monkeypatch.setattr(config, "BOUNDSCHECK", 1)
    monkeypatch.setattr("skcf._kernels.compile.KernelCache", lambda _: NullCache())

    @kernel(writes="array")
    def touch(array, at):
        array[0] = access(array, at)

    array = np.zeros(3 * SIZE, dtype)[SIZE:-SIZE]  # A missed overrun lands in the margins.
    touch(array, 0)
    touch(array, last)
    for at in last + 1, outside:
        with pytest.raises(IndexError):
            touch(array, at)


@pytest.mark.skipif(not config.BOUNDSCHECK, reason="It ends the checked run of .ci/run.")
def test_the_checked_run_has_reached_every_kernel():
    names = [module.name for module in pkgutil.iter_modules(skcf._kernels.__path__)]
    kernels = {
        f"{value.__module__}.{value.__name__}": value.compiled
        for name in names
        for value in vars(importlib.import_module(f"skcf._kernels.{name}")).values()
        if hasattr(value, "compiled")
    }
    assert kernels
    assert [name for name, compiled in kernels.items() if not compiled.signatures] == []
