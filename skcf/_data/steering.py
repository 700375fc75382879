"""How a shop steers its lists: `boost`, `groups`, `max_per_group` and `novelty`, as given."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from skcf._input.ids import Ids
from skcf._utils.checks import check_count, check_number

ByItem: TypeAlias = pd.Series | Mapping[Any, Any]
_NUMBERS = "integer", "floating", "mixed-integer-float", "decimal", "empty"  # as pandas infers them


class Steering(NamedTuple):
    """These arguments of `recommend`, with their raw ids."""

    boost: ByItem | None = None
    groups: ByItem | None = None
    max_per_group: int = 1
    novelty: float = 0

    @classmethod
    def read(cls, boost: Any, groups: Any, max_per_group: Any, novelty: Any) -> "Steering":
        """Check all that can be checked without going through the items."""
        for name, given in ("boost", boost), ("groups", groups):
            if given is not None and not isinstance(given, pd.Series | Mapping):
                raise TypeError(
                    f"{name} must be a pandas Series or a dict by item id, got a "
                    f"{type(given).__name__}. From two columns, pass dict(zip(items, values))."
                )
        max_per_group = check_count("max_per_group", max_per_group)
        if groups is None and max_per_group != 1:
            raise ValueError("max_per_group needs groups, a Series or dict of each item's group.")
        return cls(boost, groups, max_per_group, check_number("novelty", novelty))

    @property
    def is_plain(self) -> bool:
        return self.boost is None and self.groups is None and self.novelty == 0

    def copy(self) -> "Steering":
        """A copy that stays as it is when the caller changes their Series or dicts."""
        return self._replace(boost=_copy(self.boost), groups=_copy(self.groups))

    def equals(self, other: "Steering") -> bool:
        if self.max_per_group != other.max_per_group or self.novelty != other.novelty:
            return False
        return _are_equal(self.boost, other.boost) and _are_equal(self.groups, other.groups)


UNSTEERED = Steering()


def _copy(given: ByItem | None) -> ByItem | None:
    if given is None:
        return None
    return given.copy() if isinstance(given, pd.Series) else dict(given)


def _are_equal(first: ByItem | None, second: ByItem | None) -> bool:
    if isinstance(first, pd.Series):
        return first.equals(second)
    if isinstance(second, pd.Series):
        return False
    try:
        return first == second
    except (TypeError, ValueError):  # Values such as pd.NA cannot be compared.
        return False


def read_boost(given: ByItem, catalogue: np.ndarray) -> tuple[Ids, np.ndarray]:
    """The distinct items that have a boost, and their factors."""
    items, values = _items_and_values(given, catalogue)
    is_missing = values.isna().to_numpy()
    if is_missing.any():
        raise ValueError(
            f"The factor of the item {_first(items, is_missing)!r} is missing. Give it a typical "
            "one, as boost.fillna(boost.median()) does."
        )
    kind = pd.api.types.infer_dtype(values.to_numpy())
    if len(values) and kind not in _NUMBERS:
        raise ValueError(f"The factors must be numbers, but these are {kind}.")
    factors = values.to_numpy(np.float64)
    is_bad = ~np.isfinite(factors) | (factors < 0)
    if is_bad.any():
        raise ValueError(
            f"The factor of the item {_first(items, is_bad)!r} is {factors[is_bad][0]:g}, but it "
            "must be finite and at least 0. A factor under 1 moves an item down."
        )
    return _one_for_each(items, factors, "factor")


def read_groups(given: ByItem, catalogue: np.ndarray) -> tuple[Ids, np.ndarray]:
    """The distinct items that are named, and each one's group, from 1, or 0 for none."""
    items, values = _items_and_values(given, catalogue)
    try:
        groups, _ = pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise ValueError("Each item must have one group, such as a name, not a list.") from error
    return _one_for_each(items, (groups + 1).astype(np.uint32), "group")


def _items_and_values(given: ByItem, catalogue: np.ndarray) -> tuple[Ids, pd.Series]:
    if not isinstance(given, pd.Series):
        return Ids.of(given.keys(), "item"), pd.Series(list(given.values()), dtype=object)
    if _has_row_numbers(given, catalogue):
        raise ValueError(
            "The index of this Series seems to hold row numbers. Put the item ids there, as in "
            'products.set_index("sku")["margin"]. If these are the ids, give the index a name.'
        )
    return Ids.of(given.index, "item"), given


def _has_row_numbers(given: pd.Series, catalogue: np.ndarray) -> bool:
    """Whether the index is pandas' default, and neither a subset nor a superset of the ids."""
    index = given.index
    if not isinstance(index, pd.RangeIndex) or index.name is not None or index.start != 0:
        return False
    return bool(index.isin(catalogue).sum() < min(len(index), len(catalogue)))


def _one_for_each(items: Ids, values: np.ndarray, what: str) -> tuple[Ids, np.ndarray]:
    """Each item once, with its value. An item may be repeated only with the same value."""
    by_item = np.empty(len(items.vocabulary), values.dtype)
    by_item[items.codes] = values
    differs = by_item[items.codes] != values
    if differs.any():
        raise ValueError(f"The item {_first(items, differs)!r} has more than one {what}. Keep one.")
    return Ids.each(items.vocabulary, "item"), by_item


def _first(items: Ids, is_chosen: np.ndarray) -> Any:
    """The first chosen id, as a plain Python value for a message."""
    return items.raw[is_chosen][:1].tolist()[0]
