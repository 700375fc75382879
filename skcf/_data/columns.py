"""Which column of a table is which: the one rule for estimators, splitters and files."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Literal

Role = Literal["user", "item", "rating", "time"]
Column = str | int

_USERS = "user customer cust reviewer rater member person viewer reader client"
_ITEMS = "item movie film product book song track artist game anime joke recipe business article"
_ID = "id idx index key no"
_ROW_NUMBER = re.compile(r"|index|level0|unnamed\d+")


def _suffixed(nouns: str, suffixes: str) -> set[str]:
    return {noun + suffix for noun in nouns.split() for suffix in suffixes.split(" ")}


# Earlier sets win, so that a table with both `movieId` and `title` is not ambiguous.
_USUAL_NAMES: dict[Role, list[set[str]]] = {
    "user": [_suffixed(_USERS, _ID) | {"uid"}, _suffixed(_USERS, ""), _suffixed(_USERS, "name")],
    "item": [
        _suffixed(_ITEMS, _ID) | {"iid", "isbn", "asin", "sku"},
        _suffixed(_ITEMS, ""),
        _suffixed(_ITEMS, "name title") | {"title"},
    ],
    "rating": [
        _suffixed(_ITEMS, "rating") | {"rating", "ratings", "userrating"},
        {"score", "stars", "starrating", "overall", "grade", "vote", "rate"},
    ],
    "time": [
        {"timestamp", "time", "datetime", "unixtime", "unixreviewtime", "ratedat", "ts"},
        {"date", "ratingdate", "reviewdate", "reviewtime", "createdat"},
    ],
}


def _plain(names: Sequence[object]) -> list[str]:
    return [re.sub(r"[\W_]", "", str(name)).lower() for name in names]


def usual_columns(names: Sequence[object], role: Role) -> list[int]:
    """Positions of the best usual names for a role, whatever their case and punctuation."""
    plain = _plain(names)
    found = [[at for at, name in enumerate(plain) if name in usual] for usual in _USUAL_NAMES[role]]
    if role == "item" and not found[0] and len(found[1]) == 1:
        # `movie` beats `movie_title`, but `artist` does not beat `track_name`.
        noun = plain[found[1][0]]
        if noun != "item":
            found[1] += [at for at in found[2] if not plain[at].startswith((noun, "title"))]
    return next(filter(None, found), [])


def find_column(names: Sequence[object], role: Role, given: Column | None = None) -> int | None:
    """Position of the column given for a role, else of the one with a usual name, else None."""
    if given is None:
        found = usual_columns(names, role)
    elif isinstance(given, str):
        found = [position for position, name in enumerate(names) if name == given]
    elif isinstance(given, Integral) and not isinstance(given, bool):
        found = [int(given) % len(names)] if -len(names) <= int(given) < len(names) else []
    else:
        raise TypeError(f"{role}_col must be a column name or position, got {given!r}.")
    if len(found) > 1:
        raise ValueError(
            f"The {role} column could be any of {[names[position] for position in found]}. "
            f"Choose one with {role}_col."
        )
    if given is not None and not found:
        raise ValueError(f"{role}_col={given!r} is not among the columns {list(names)}.")
    return found[0] if found else None


def find_id_columns(
    names: Sequence[object],
    user_col: Column | None = None,
    item_col: Column | None = None,
    taken: Sequence[int] = (),
) -> tuple[int, int]:
    """Positions of the user and item columns. `taken` columns are known to hold something else."""
    user, item = find_column(names, "user", user_col), find_column(names, "item", item_col)
    if user is not None and item is not None:
        if user == item:
            raise ValueError(f"user_col and item_col are both the column {names[user]!r}.")
        return user, item

    n_missing = (user is None) + (item is None)
    used = {user, item, *taken, *usual_columns(names, "rating"), *usual_columns(names, "time")}
    spare = [position for position in range(len(names)) if position not in used]
    plain = _plain(names)
    if len(real := [at for at in spare if not _ROW_NUMBER.fullmatch(plain[at])]) >= n_missing:
        spare = real  # A saved pandas index is no id.
    if user is None and item is None and len(spare) >= 2:
        return spare[0], spare[1]
    if user is not None and len(spare) == 1:
        return user, spare[0]
    if item is not None and len(spare) == 1:
        return spare[0], item
    missing = [role for role, found in (("user", user), ("item", item)) if found is None]
    raise ValueError(
        f"Cannot tell which of the columns {list(names)} holds the {' and '.join(missing)} ids. "
        f"Set {' and '.join(f'{role}_col' for role in missing)}."
    )


def require_time_column(names: Sequence[object], given: Column | None = None) -> int:
    if (position := find_column(names, "time", given)) is None:
        raise ValueError(f"None of the columns {list(names)} is named as a time. Set time_col.")
    return position
