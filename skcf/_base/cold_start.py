"""The warning that a model is being asked mostly about ids that it has never seen."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from skcf._data.queries import Queries

SIZEABLE_BATCH = 50  # A smaller batch may well be about one new user, on purpose.
# `warnings.catch_warnings` would mute other threads too.
_is_muted: ContextVar[bool] = ContextVar("is_muted", default=False)


class ColdStartWarning(UserWarning):
    """The model has never seen most of a batch of pairs, or any of a list of candidates."""


@contextmanager
def no_cold_start_warning() -> Iterator[None]:
    """Keep a wrapped estimator from warning about pairs that the user did not choose."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


def warn_if_mostly_unknown(queries: Queries) -> None:
    """Warn if over half of a batch has a user or an item with neither ratings nor features."""
    if len(queries.users) < SIZEABLE_BATCH or _is_muted.get():
        return
    is_unknown = [queries.users < 0, queries.items < 0]
    for side, ids in enumerate([queries.user_ids, queries.item_ids]):
        features = queries.features[side]
        if features is not None and is_unknown[side].any():
            is_unknown[side] &= ids.codes_in(features.ids) < 0
    share = np.mean(is_unknown[0] | is_unknown[1])
    if share > 0.5:
        warnings.warn(
            f"{share:.0%} of these pairs have a user or an item that the model has not seen, so "
            "they get only a fallback. The usual causes are an unshuffled cv on sorted data "
            "(use skcf.model_selection.PerUserKFold) and a test period with new users.",
            ColdStartWarning,
            stacklevel=4,  # the caller of `predict`
        )
