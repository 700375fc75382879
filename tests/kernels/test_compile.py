"""Compilation, and a cache that is missing, full, damaged, stale or shared."""

import importlib.util
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numba.core import caching, codegen, config

import skcf
from skcf._kernels import cache, neighborhood, rows
from tests.estimators import MAKERS

PACKAGE = Path(skcf.__file__).parent
SOURCE = """
from skcf._kernels.compile import kernel

@kernel(writes="out")
def fill(out):
    out[0] = 7
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "example.py").write_text(SOURCE)
    yield tmp_path
    sys.modules.pop("example", None)


def import_afresh(folder):
    cache._digest.cache_clear()
    spec = importlib.util.spec_from_file_location("example", folder / "example.py")
    module = sys.modules["example"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def origin(module, expected=7):
    """Run the kernel, and tell where its code came from."""
    out = np.zeros(1)
    module.fill(out)
    assert out[0] == expected
    return "cache" if module.fill.compiled.stats.cache_hits else "compiler"


def two_runs(folder, expected=7):
    return [origin(import_afresh(folder), expected) for _ in range(2)]


def files(folder):
    return {path for path in (folder / "cache").rglob("*") if path.is_file()}


DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:1000] + bytes(512) + content[1512:],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_cache_is_replaced(damage, folder):
    assert two_runs(folder) == ["compiler", "cache"]
    for path in files(folder):
        path.write_bytes(damage(path.read_bytes()))
    assert two_runs(folder) == ["compiler", "cache"]


def test_a_full_disk_only_costs_a_compilation(folder):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        while_full = two_runs(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert while_full == ["compiler", "compiler"]
    assert two_runs(folder) == ["compiler", "cache"]


def test_the_folder_may_be_lost_after_the_import(folder):
    module = import_afresh(folder)
    shutil.rmtree(folder / "cache")
    (folder / "cache").touch()
    assert origin(module) == "compiler"


def test_an_edit_to_a_kernel_or_its_imports_replaces_its_file(folder, monkeypatch):
    monkeypatch.setattr(cache, "_FOLDER", folder)
    (folder / "compile.py").write_text("")
    assert two_runs(folder) == ["compiler", "cache"]
    (folder / "compile.py").write_text("# edited")
    assert two_runs(folder) == ["compiler", "cache"]
    (folder / "example.py").write_text(SOURCE.replace("7", "8"))
    assert two_runs(folder, expected=8) == ["compiler", "cache"]
    assert len(files(folder)) == 1


def test_two_kinds_of_cpu_never_load_each_other_s_code(folder, monkeypatch):
    origin(import_afresh(folder))
    (ours,) = files(folder)
    with monkeypatch.context() as patch:
        patch.setattr(codegen.CPUCodegen, "magic_tuple", lambda _: ("another", "cpu", ""))
        assert two_runs(folder) == ["compiler", "cache"]
    (theirs,) = files(folder) - {ours}
    assert origin(import_afresh(folder)) == "cache"
    ours.write_bytes(theirs.read_bytes())
    assert origin(import_afresh(folder)) == "compiler"


def test_checked_and_unchecked_code_are_kept_apart(folder, monkeypatch):
    for is_checked in 0, 1:
        monkeypatch.setattr(config, "BOUNDSCHECK", is_checked)
        assert two_runs(folder) == ["compiler", "cache"]


def test_it_is_never_left_with_numba_s_own_files(folder, monkeypatch):
    """Those would outlive an edit to a step that the kernel imports."""
    source = Path(caching.__file__).read_text("utf-8").replace("_cache_file", "_renamed")
    exec(source, renamed := {"__name__": caching.__name__})
    for method in "__init__", "_load_overload", "_save_overload":
        monkeypatch.setattr(caching.Cache, method, getattr(renamed["Cache"], method))
    assert two_runs(folder) == ["compiler", "compiler"]


@pytest.mark.parametrize("method", ["__init__", "_load_overload", "_save_overload"])
def test_a_change_in_numba_s_cache_only_costs_a_compilation(method, folder, monkeypatch):
    monkeypatch.setattr(caching.Cache, method, lambda: None)  # It now takes other arguments.
    assert two_runs(folder) == ["compiler", "compiler"]


def test_signatures_stay_apart_if_numba_s_key_changes(folder, monkeypatch):
    monkeypatch.setattr(caching.Cache, "_index_key", lambda _, sig, codegen: ("new", "cpu", sig))
    origin(import_afresh(folder))
    out = np.zeros(4, np.float32)
    import_afresh(folder).fill(out)
    assert out.tolist() == [7, 0, 0, 0]


SMALL_FIT = """
import skcf
from skcf._kernels.rows import append_entries

model = skcf.BaselineCF().fit([(1, "a"), (2, "a")], [4, 2])
origin = "cache" if append_entries.compiled.stats.cache_hits else "compiler"
print(model.predict([(3, "a")]), origin)
"""


def output_of(script, folder, path):
    """What the script prints in a new process, with skcf from `path` and caches in `folder`."""
    caches = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(folder))
    environment = os.environ | caches | {"PYTHONPATH": str(path)}
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()


def test_it_runs_and_caches_from_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        for path in PACKAGE.rglob("*.py"):
            archive.write(path, path.relative_to(PACKAGE.parent))
    outputs = [output_of(SMALL_FIT, tmp_path, tmp_path / "app.zip") for _ in range(2)]
    assert outputs == ["[3.] compiler", "[3.] cache"]


def test_it_runs_frozen_with_no_source(tmp_path):
    source = shutil.copytree(
        PACKAGE, tmp_path / "source" / "skcf", ignore=shutil.ignore_patterns("__pycache__")
    )
    with zipfile.PyZipFile(tmp_path / "app", "w", optimize=2) as archive:
        archive.writepy(source)
    shutil.rmtree(source)
    script = "import sys; sys.frozen = True" + SMALL_FIT
    assert output_of(script, tmp_path, tmp_path / "app") == "[3.] compiler"


def test_it_runs_if_numba_renames_a_private_part_of_its_linker(tmp_path):
    script = """
from importlib.machinery import SourceFileLoader

def get_code(loader, name, get_unchanged=SourceFileLoader.get_code):
    if name != "numba.core.codegen":
        return get_unchanged(loader, name)
    source = loader.get_source(name).replace("_shared_module", "_renamed")
    return compile(source, loader.path, "exec")

SourceFileLoader.get_code = get_code

import skcf

model = skcf.SlopeOneCF(predictor="classic").fit([(1, "a"), (1, "b"), (2, "a")], [2, 4, 1])
print(model.predict([(2, "b")]))
"""
    assert output_of(script, tmp_path, PACKAGE.parent) == "[3.]"


def test_with_the_compiler_off_it_imports_and_fit_says_what_to_do():
    script = "import skcf; print('imported'); skcf.SlopeOneCF().fit([(1, 1), (1, 2)], [2, 4])"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.stdout == "imported\n"
    assert "Unset NUMBA_DISABLE_JIT" in result.stderr.splitlines()[-1]


def test_read_only_input_compiles_nothing_new(ratings):
    X, y = (part.to_numpy(copy=True) for part in ratings)
    MAKERS["slope_one"]().fit(X, y).predict(X)
    kernels = rows.append_entries, rows.residual_sums, neighborhood.components
    before = [kernel.compiled.signatures for kernel in kernels]
    X.flags.writeable = y.flags.writeable = False
    MAKERS["slope_one"](n_item_neighbors=np.int8(3), item_shrinkage=1).fit(X, y).predict(X)
    assert all(before)
    assert [kernel.compiled.signatures for kernel in kernels] == before


def test_it_runs_with_no_extras_and_nowhere_to_cache(tmp_path):
    script = """
import sys
from numba.core.caching import _CacheLocator

def refuse(self):
    raise PermissionError

_CacheLocator.ensure_cache_path = refuse
for extra in "matplotlib", "pooch", "pyarrow", "openpyxl", "distributed", "polars":
    sys.modules[extra] = None

import skcf

model = skcf.SlopeOneCF(predictor="classic").fit([(1, "a"), (1, "b"), (2, "a")], [2, 4, 1])
print(model.predict([(2, "b")]))
model.explain(2, "b").plot()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "[3.]\n"
    assert 'pip install ".[plot]"' in result.stderr
