"""The base of everything that a fitted estimator holds."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self, dataclass_transform

NEVER_SAVED = {"is_saved": False}  # the metadata of a field that is None once loaded or unpickled


class LazyProperty(cached_property[Any]):
    """A cached property that few queries need, so `Record.prepared` does not compute it."""


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
class Record:
    """Each subclass becomes a frozen dataclass, whose fields are all that is saved or pickled.

    Whatever follows from the fields is a `cached_property`.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, eq=False, repr=False)(cls)

    def __getstate__(self) -> dict[str, Any]:
        saved = [own for own in fields(self) if own.metadata != NEVER_SAVED]  # type: ignore[arg-type]
        return {own.name: getattr(self, own.name) for own in saved}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """It never changes, so copies of an estimator can share it."""
        return self

    def knowing(self, **values: Any) -> Self:
        """Fill in cached properties of a new record, with values that its builder already has."""
        vars(self).update(values)
        return self

    def prepared(self) -> Self:
        """Compute the cached properties now, so that the first query does not wait for them."""
        for name in dir(type(self)):
            if type(getattr(type(self), name)) is cached_property:
                getattr(self, name)
        return self
