"""What the name of a column says about it, whatever its case and punctuation."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

# A "date" is the day of a "time" that holds only clock times.
Role = Literal["user", "item", "rating", "time", "date", "count"]

_USERS = "user customer cust reviewer rater member person viewer reader client"
_ITEMS = "item movie film product book song track artist game anime joke recipe business article"
_EVENTS = "order purchase transaction invoice sale event click interaction"
_ID = "id idx index key no"
_RARER_ID = "identifier ids sid code number"


def _suffixed(nouns: str, suffixes: str = "") -> set[str]:
    return {noun + suffix for noun in nouns.split() for suffix in suffixes.split(" ")}


# Earlier sets win, so that a table with both `movieId` and `title` is not ambiguous.
_USUAL_NAMES: dict[Role, list[set[str]]] = {
    "user": [
        _suffixed(_USERS, _ID) | {"uid"},
        _suffixed(_USERS),
        _suffixed(_USERS, "name"),
        _suffixed(_USERS, _RARER_ID) | _suffixed("visitor buyer shopper listener", " id"),
        _suffixed(_USERS, "email") | {"email", "emailaddress"},
    ],
    "item": [
        _suffixed(_ITEMS, _ID) | {"iid", "isbn", "asin", "sku"},
        _suffixed(_ITEMS),
        _suffixed(_ITEMS, "name title") | {"title"},
        _suffixed(_ITEMS, _RARER_ID) | {"stockcode"},
        _suffixed("lineitem item product variant", "sku"),
    ],
    "rating": [
        _suffixed(_ITEMS, "rating") | {"rating", "ratings", "userrating"},
        _suffixed("score stars starrating overall grade vote rate"),
    ],
    "time": [
        _suffixed("timestamp time datetime unixtime unixreviewtime ratedat ts"),
        _suffixed("date ratingdate reviewdate reviewtime createdat"),
        _suffixed(_EVENTS, "date time datetime timestamp")
        | _suffixed("ordered purchased clicked viewed played watched", "at on"),
    ],
    "count": [
        _suffixed("quantity qty count plays clicks views listens purchases lineitemquantity")
        | _suffixed("play click view listen purchase", "count"),
    ],
}
# Columns that are never guessed to hold users or, but for an "item detail", items.
_KINDS: dict[str, str] = {
    "row number": r"|index|level0|indexlevel0|unnamed\d+|rownames?",
    "id": "id",
    "event": rf"({_EVENTS.replace(' ', '|')}|review|rating|response|row|record)(id|no|number)",
    "title": "title",
    **{str(role): "|".join(set.union(*usual)) for role, usual in _USUAL_NAMES.items()},
    "other rating": r".+rating",
    "detail": r".*(price|comment|description)s?|(review)?text|review|summary|notes?|year|genres?"
    r"|category|tags?|age|gender|country|currency|amount|total|discount|revenue|cost"
    r"|(late|service|delivery)?fees?",
    "item detail": "(album|director|brand|publisher|vendor|category|genre|platform)"
    "(id|name|title)?",
}


@lru_cache(maxsize=1024)
def _spellings(name: str) -> tuple[str, str]:
    """The name in bare letters; and that without a ColumnTransformer's prefix or a `:type`."""
    core = re.sub(r"^.+?__(?=.)|:(token|float)$", "", name)
    return re.sub(r"[\W_]", "", name).lower(), re.sub(r"[\W_]", "", core).lower()


def usual_columns(names: Sequence[object], role: Role) -> list[int]:
    """Positions of the best usual names for a role."""
    for plain in zip(*(_spellings(str(name)) for name in names), strict=True):
        found = [[n for n, name in enumerate(plain) if name in set_] for set_ in _USUAL_NAMES[role]]
        if role == "item" and not found[0] and len(found[1]) == 1:
            # `movie` beats `movie_title`, but `artist` does not beat `track_name`.
            noun = plain[found[1][0]]
            if noun != "item":
                found[1] += [at for at in found[2] if not plain[at].startswith((noun, "title"))]
        if any(found):
            return next(filter(None, found))
    return []


def kind_of_name(name: object) -> str | None:
    """A role, another key of `_KINDS`, or None for a name that says nothing."""
    spellings = dict.fromkeys(_spellings(str(name)))
    return next((k for text in spellings for k in _KINDS if re.fullmatch(_KINDS[k], text)), None)


def is_id_name(name: object) -> bool:
    return _has(r"(?<!pa)(?<!val)id$", name)


def hints_at_time(name: object) -> bool:
    """Whether numbers in a column, such as `event_ts`, are likely to be times."""
    has_the_word = re.search(r"(^|[\W_])(?i:date|dt|ts|at)($|[\W_])|[a-z](Ts|At)$", str(name))
    return bool(has_the_word) or _has("(date|day|time|stamp|epoch|unix)(ms|utc)?$", name)


def names_other_date(name: object) -> bool:
    """Whether any dates in a column describe the user, the item or the file, and not the event."""
    return _has("birth|^dob$|release|publish|signup|regist|joined|login|expir|export", name)


def _has(pattern: str, name: object) -> bool:
    return re.search(pattern, _spellings(str(name))[1]) is not None


def are_placeholders(names: Sequence[object]) -> bool:
    """Whether the names only count the columns, as `0, 1, 2`, `x0, x1` and `a, b, c` do."""
    plain = [_spellings(str(name))[1] for name in names if kind_of_name(name) != "row number"]
    if any(plain == list(letters[: len(plain)]) for letters in ("abcdefgh", "xyz", "uirt")):
        return True
    numbers = [re.fullmatch(r"(?:col|column|field|feature|[cfvx])?(\d+)", name) for name in plain]
    return all(number and int(number[1]) <= len(names) + 20 for number in numbers)
