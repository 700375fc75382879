"""Checks of parameters and of stored arrays, with errors that name what is wrong."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def _is_number(value: object, kind: type) -> bool:
    """Whether a value is an `Integral` or a `Real`, and no bool, which Python counts as both."""
    return isinstance(value, kind) and not isinstance(value, bool)


def check_count(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    if not (_is_number(value, Integral) and least <= value <= most):
        raise ValueError(f"{name} must be an integer from {least} to {most:,}, got {value!r}.")
    return int(value)


def check_number(name: str, value: Any, least: float = 0) -> float:
    if not (_is_number(value, Real) and math.isfinite(value) and value >= least):
        bound = f" of at least {least}" if math.isfinite(least) else ""
        raise ValueError(f"{name} must be a finite number{bound}, got {value!r}.")
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_option(name: str, value: Any, options: Sequence[str]) -> str:
    if not (isinstance(value, str) and value in options):
        raise ValueError(f"{name} must be one of {list(options)}, got {value!r}.")
    return str(value)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_rating_range(value: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    if isinstance(value, tuple | list | np.ndarray) and len(value) == 2:
        low, high = (check_number("Each end of rating_range", end, -math.inf) for end in value)
        if low < high:
            return low, high
    raise ValueError(f"rating_range must be None or (lowest, highest), got {value!r}.")


def check_execution(n_jobs: Any, verbose: Any) -> None:
    if n_jobs is not None and not (_is_number(n_jobs, Integral) and n_jobs != 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
    if not isinstance(verbose, bool | np.bool_):
        check_count("verbose", verbose, least=0)


def draw_seed(random_state: Any) -> int:
    """An integer seed, drawn from anything that scikit-learn takes as a `random_state`."""
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**32 - 1 or a RandomState, "
            f"got {random_state!r}."
        ) from error


@contextmanager
def naming(argument: str) -> Iterator[None]:
    """Make an error about bad input say which of the caller's arguments it is in."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In {argument}: {error}") from error


def require(condition: Any, expectation: str) -> None:
    """Guard a model's state, which may come from a file, before a kernel indexes with it."""
    if not condition:
        raise ValueError(f"The model is inconsistent: expected {expectation}.")


def require_array(name: str, array: Any, dtype: type, *shape: int | None) -> None:
    """Require a finite array of this type and shape, where None stands for any length."""
    require(
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(wanted in (None, got) for wanted, got in zip(shape, array.shape, strict=True))
        and (array.dtype.kind != "f" or _is_finite(array)),
        f"{name} to be finite {np.dtype(dtype)} of shape {shape}",
    )


def _is_finite(array: np.ndarray) -> bool:
    if array.dtype == np.float16:  # NumPy would convert each number, which is ten times slower.
        # Without the sign bit, infinity and NaN are the bit patterns from 0x7C00 up.
        return bool((array.view(np.uint16) & 0x7FFF).max(initial=0) < 0x7C00)
    return bool(np.isfinite(array).all())
