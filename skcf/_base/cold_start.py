"""The warning that a model is being asked mostly about ids that it has never seen."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from skcf._data.queries import Queries

SIZEABLE_BATCH = 50
_is_inner_call = ContextVar("is_inner_call", default=False)


class ColdStartWarning(UserWarning):
    """The model has never seen most of a batch of pairs, or any of a list of candidates."""


@contextmanager
def inner_call() -> Iterator[None]:
    """Keep a wrapped estimator from warning about pairs that the user did not choose."""
    token = _is_inner_call.set(True)
    try:
        yield
    finally:
        _is_inner_call.reset(token)


def warn_if_mostly_unknown(queries: Queries) -> None:
    if len(queries.users) < SIZEABLE_BATCH or _is_inner_call.get():
        return
    if (share := np.mean((queries.users < 0) | (queries.items < 0))) > 0.5:
        warnings.warn(
            f"{share:.0%} of these pairs have a user or an item that the model has not seen, so "
            "they get only a fallback. The usual causes are an unshuffled cv on sorted data "
            "(use skcf.model_selection.PerUserKFold) and a test period with new users.",
            ColdStartWarning,
            stacklevel=4,
        )
