"""The answers of a blend's members, set side by side."""

from typing import NamedTuple

import numpy as np

from skcf._compose.members import Member
from skcf._data.queries import Answers
from skcf._data.scale import RatingScale

Members = tuple[tuple[str, Member], ...]
PROCESS = "gaussian_process"


class MemberOutputs(NamedTuple):
    names: tuple[str, ...]
    columns: np.ndarray  # in stars
    evidence: np.ndarray  # the neighbours' total weights
    spread: np.ndarray | None  # the deviation of ratings, in stars, if any member knows it


def side_by_side(
    answers: dict[str, Answers], correction: np.ndarray | None, stars: RatingScale
) -> MemberOutputs:
    """A member that gave components is represented by those. Any `correction` comes first."""
    columns = {} if correction is None else {PROCESS: correction + stars.to_ratings(0)}
    for name, answer in answers.items():
        parts = {f"{name}__{part}": values for part, values in (answer.components or {}).items()}
        columns |= parts or {name: answer.mean}
    table = stars.to_units(np.column_stack(list(columns.values())))
    evidence = [answer.evidence for answer in answers.values() if answer.evidence is not None]
    spreads = [answer.spread for answer in answers.values() if answer.spread is not None]
    spread = sum(spreads[1:], spreads[0]) / len(spreads) / (stars.unit or 1) if spreads else None
    return MemberOutputs(tuple(columns), table, np.hstack([table[:, :0], *evidence]), spread)
