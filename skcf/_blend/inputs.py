"""Ask a blend's members about pairs, and set their answers side by side."""

from typing import Any, NamedTuple

import numpy as np

from skcf._base.members import as_member
from skcf._data.layout import Layout
from skcf._data.queries import Queries
from skcf._data.ratings import Stars
from skcf._utils.parallel import Workers

Members = tuple[tuple[str, Any], ...]


class MemberOutputs(NamedTuple):
    names: tuple[str, ...]
    columns: np.ndarray  # in stars
    evidence: np.ndarray  # the neighbours' total weights
    spread: np.ndarray | None  # the deviation of ratings, in stars, if any member knows it


def ask_members(
    members: Members,
    layout: Layout,
    queries: Queries,
    stars: Stars,
    by_component: bool,
    workers: Workers,
) -> MemberOutputs:
    """With `by_component`, a member that has components gives those in place of its prediction."""
    columns, evidence, spreads = {}, [np.empty((len(queries.users), 0))], []
    for name, estimator in members:
        member = as_member(estimator, layout)
        answers = member._answer(queries, workers, "components" if by_component else "spread")
        if answers.components is None:
            columns[name] = answers.mean
        else:
            columns |= {f"{name}__{part}": values for part, values in answers.components.items()}
        if answers.evidence is not None:
            evidence.append(answers.evidence)
        if answers.spread is not None:
            spreads.append(answers.spread / (stars.size or 1))
    table = stars.of(np.column_stack(list(columns.values())))
    spread = np.mean(spreads, axis=0) if spreads else None
    return MemberOutputs(tuple(columns), table, np.hstack(evidence), spread)
