"""What the name of a column says about it, whatever its case and punctuation."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

# A "date" is the day of a "time" that holds only clock times.
Role = Literal["user", "item", "rating", "time", "date", "count"]
# The positions of the two sides in `ROLES`, and in any other (user part, item part) pair.
USER, ITEM = 0, 1
ROLES: tuple[Role, ...] = ("user", "item")

_USERS = "user customer cust reviewer rater member person viewer reader client"
_VISITORS = "visitor buyer shopper listener"
_ITEMS = "item movie film product book song track artist game anime joke recipe business article"
_EVENTS = "order purchase transaction invoice sale event click interaction"
_ID = "id idx index key no"
_RARER_ID = "identifier ids sid code number"


def _suffixed(nouns: str, suffixes: str = "") -> set[str]:
    """Each of the nouns with each of the suffixes, or alone if there are none."""
    return {noun + suffix for noun in nouns.split() for suffix in suffixes.split() or [""]}


_ITEM_NOUNS = _suffixed(_ITEMS)
_ITEM_TITLES = _suffixed(_ITEMS, "name title") | {"title"}
# Earlier sets win, so that a table with both `movieId` and `title` is not ambiguous.
_USUAL_NAMES: dict[Role, list[set[str]]] = {
    "user": [
        _suffixed(_USERS, _ID) | {"uid"},
        _suffixed(_USERS),
        _suffixed(_USERS, "name"),
        _suffixed(_USERS, _RARER_ID) | _suffixed(_VISITORS) | _suffixed(_VISITORS, "id"),
        _suffixed(_USERS, "email") | {"email", "emailaddress"},
    ],
    "item": [
        _suffixed(_ITEMS, _ID) | {"iid", "isbn", "asin", "sku"},
        _ITEM_NOUNS,
        _ITEM_TITLES,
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
# What a name can say, and the pattern of such names. The first that fits counts.
_KINDS: dict[str, str] = {
    "row number": r"|index|level0|indexlevel0|unnamed\d+|rownames?",
    "id": "id",  # of a row, or of a user if it repeats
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


@lru_cache(maxsize=1024)  # The search for a file's header asks about each cell many times.
def _spellings(name: str) -> tuple[str, str]:
    """A name in lower case without punctuation, twice: the whole of it, and its core.

    The core lacks a ColumnTransformer's prefix, as in `remainder__user`, and the type that
    RecBole's files add, as in `user_id:token` and `rating:float`.
    """
    core = re.sub(r"^.+?__(?=.)|:(token|float)$", "", name)
    return re.sub(r"[\W_]", "", name).lower(), re.sub(r"[\W_]", "", core).lower()


def usual_columns(names: Sequence[object], role: Role) -> list[int]:
    """The positions of the columns with the most usual name for a role. Several are a tie."""
    spellings = [_spellings(str(name)) for name in names]
    for plain in zip(*spellings, strict=True):  # The whole names, then their cores.
        for usual in _USUAL_NAMES[role]:
            positions = [position for position, name in enumerate(plain) if name in usual]
            # `movie` beats `movie_title`, but `artist` ties with `track_name`, which is about
            # another kind of thing. A plain `item` names no kind, so it beats every title.
            if usual is _ITEM_NOUNS and len(positions) == 1 and plain[positions[0]] != "item":
                noun = plain[positions[0]]
                titles = [at for at, name in enumerate(plain) if name in _ITEM_TITLES]
                positions += [at for at in titles if not plain[at].startswith((noun, "title"))]
            if positions:
                return positions
    return []


def kind_of_name(name: object) -> str | None:
    """A role, another key of `_KINDS`, or None for a name that says nothing."""
    for spelling in _spellings(str(name)):
        for kind, pattern in _KINDS.items():
            if re.fullmatch(pattern, spelling):
                return kind
    return None


def is_id_name(name: object) -> bool:
    """Whether a name ends in "id", other than as "paid" and "valid" do."""
    has_the_word = re.search(r"[\W_](?i:id)$|[a-z]I[dD]$", str(name))  # as in `festival_id`
    return bool(has_the_word) or _core_has(r"(?<!pa)(?<!val)id$", name)


def hints_at_time(name: object) -> bool:
    """Whether numbers in a column, such as `event_ts`, are likely to be times."""
    has_the_word = re.search(r"(^|[\W_])(?i:date|dt|ts|at)($|[\W_])|[a-z](Ts|At)$", str(name))
    return bool(has_the_word) or _core_has("(date|day|time|stamp|epoch|unix)(ms|utc)?$", name)


def names_other_date(name: object) -> bool:
    """Whether any dates in a column describe the user, the item or the file, and not the event."""
    return _core_has("birth|^dob$|release|publish|signup|regist|joined|login|expir|export", name)


def _core_has(pattern: str, name: object) -> bool:
    _, core = _spellings(str(name))
    return re.search(pattern, core) is not None


def are_placeholders(names: Sequence[object]) -> bool:
    """Whether the names only count the columns, as `0, 1, 2`, `x0, x1` and `a, b, c` do."""
    plain = [_spellings(str(name))[1] for name in names if kind_of_name(name) != "row number"]
    # "uirt" has the initials of user, item, rating and time, in their default order.
    if any(plain == list(letters[: len(plain)]) for letters in ("abcdefgh", "xyz", "uirt")):
        return True
    # A number may follow a word or a letter, as in Spark's `_c0`, NumPy's `f0` and R's `V1`.
    numbers = [re.fullmatch(r"(?:col|column|field|feature|[cfvx])?(\d+)", name) for name in plain]
    # Allow for 20 dropped columns (a round number). Larger numbers are the ids of a matrix.
    return all(number and int(number[1]) <= len(names) + 20 for number in numbers)
