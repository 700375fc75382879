"""The layout of docs/architecture.md, read from every import statement, at any depth."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A part may import from itself, its own layer and the layers before it.
LAYERS = [
    {"_utils", "_kernels"},
    {"_input"},
    {"_features"},
    {"_data"},
    {"datasets", "model_selection"},
    {"_base"},
    {"_compose"},
    {"_neighbors"},
    {"_factorization"},
    {"_blend"},
    {"metrics"},
    {"_recommend"},
    {"_persistence"},
    {"__init__"},
]
LAYER_OF = {part: number for number, parts in enumerate(LAYERS) for part in parts}
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "skcf").rglob("*.py")
}


def imports_in(source, package):
    """The modules that the source names."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{origin}.{alias.name}" for alias in node.names]
            found |= {name if name in PATHS else origin for name in names}
    return found


IMPORTS = {
    module: imports_in(path.read_text("utf-8"), ".".join(path.relative_to(ROOT).parent.parts))
    for module, path in PATHS.items()
}


def part(module):
    return [*module.split("."), "__init__"][1]


def test_imports_are_found_however_they_are_written():
    source = "import a.b\ndef f():\n    from .. import metrics\n    from .ids import Ids"
    assert imports_in(source, "skcf._input") == {"a.b", "skcf.metrics", "skcf._input.ids"}


def test_few_files_are_loose():
    assert len([path for path in (ROOT / "skcf").iterdir() if path.is_file()]) <= 8


def test_no_module_imports_itself_through_others():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())  # Raises on a cycle.
    assert order.index("skcf._input.ids") < order.index("skcf")


def test_imports_run_one_way():
    assert {part(module) for module in PATHS} == LAYER_OF.keys()
    backwards = [
        f"{module} imports {imported}"
        for module, imports in IMPORTS.items()
        for imported in imports & PATHS.keys()
        if LAYER_OF[part(imported)] > LAYER_OF[part(module)]
    ]
    assert backwards == []


@pytest.mark.parametrize("library", ["numba", "llvmlite"])
def test_only_kernels_import_the_compiler(library):
    importers = {
        part(module)
        for module, imports in IMPORTS.items()
        if any(imported.partition(".")[0] == library for imported in imports)
    }
    assert importers == {"_kernels"}
