"""Imports of the packages that only an extra installs."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional module, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with skcf's {extra!r} extra. "
            f'In the skcf folder, run: pip install ".[{extra}]"'
        ) from error
