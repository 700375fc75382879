"""The `memory` parameter: a folder in which joblib keeps results."""

import os
from typing import Any

from sklearn.utils.validation import check_memory


def as_memory(memory: Any) -> Any:
    """A `joblib.Memory` from one, a folder's name or path, or None."""
    return check_memory(os.fspath(memory) if isinstance(memory, os.PathLike) else memory)


def clear_memory(memory: Any) -> None:
    """Delete what any version of skcf has kept there. Other results stay."""
    if (store := getattr(as_memory(memory), "store_backend", None)) is not None:
        store.clear_path(["skcf"])  # joblib files results by their function's module.
