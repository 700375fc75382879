"""Ask a blend's members about pairs, and set their answers side by side."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skcf._base.estimator import inner_call
from skcf._base.inner import predict_with_spread, require_finite
from skcf._data.ratings import Stars

Members = Sequence[tuple[str, Any]]


class Opinions(NamedTuple):
    names: tuple[str, ...]
    columns: np.ndarray  # in stars
    evidence: np.ndarray  # what members say of how sure they are
    spread: np.ndarray | None  # the deviation of ratings, in stars, if any member knows it


def consult(members: Members, pairs: pd.DataFrame, scale: Stars, in_parts: bool) -> Opinions:
    """With `in_parts`, a member that has components gives those in place of its prediction."""
    columns: dict[str, Any] = {}
    evidence, spreads = [np.empty((len(pairs), 0))], []
    for name, member in members:
        if in_parts and hasattr(member, "predict_components"):
            with inner_call():
                if hasattr(member, "_components_and_evidence"):
                    components, weights = member._components_and_evidence(pairs)
                    evidence.append(weights)
                else:
                    components = pd.DataFrame(member.predict_components(pairs))
            for part, values in components.items():
                columns[f"{name}__{part}"] = require_finite(values, member)
        else:
            columns[name], spread = predict_with_spread(member, pairs)
            if spread is not None:
                spreads.append(spread / (scale.size or 1))
    stars = scale.of(np.column_stack(list(columns.values())))
    spread = np.mean(spreads, axis=0) if spreads else None
    return Opinions(tuple(columns), stars, np.hstack(evidence), spread)
