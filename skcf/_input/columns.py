"""Which column of a table is which: the one rule for estimators, splitters and files.

A role goes to the column given for it, else to the one with a usual name, else to the only
column that is left for it. Anything less sure is an error that names every option needed.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Literal, cast

import numpy as np

from skcf._input.contents import Peek, has_dates, peeking
from skcf._input.dates import DATE
from skcf._input.names import Role, are_placeholders, is_id_name, kind_of_name, usual_columns
from skcf._input.time_column import date_column, time_candidates

Column = str | int
# What the caller said about each role. None leaves it to be found, and False leaves it out.
Given = Mapping[Role, Column | Literal[False] | None]

MOST_COLUMNS = 10_000
SAMPLE_ROWS = 100
USE_FROM_MATRIX = (
    "There must be one row for each rating. Convert it with skcf.datasets.from_matrix(table), "
    'which skips NaN cells. Add unrated=0 to skip zeros, and rows="item" if rows are items.'
)

_IDS: tuple[Role, ...] = ("user", "item")
_DIGITS = re.compile(r"-?\d[-+\d.,:/\sETZ]*")
_NARROW = 10  # Up to this many columns of small integers may well be ids and features.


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
    if given is not None and not found:
        raise ValueError(f"{role}_col={given!r} is not among the columns {_listed(names)}.")
    return only_one(names, role, found)


def require_time_column(names: Sequence[object], given: Column | None = None) -> int:
    if (position := find_column(names, "time", given)) is None:
        raise ValueError(f"None of the columns {_listed(names)} is named as a time. Set time_col.")
    return position


def only_one(names: Sequence[object], role: Role, candidates: list[int]) -> int | None:
    """The one candidate for a role, or None. Several are an error."""
    if len(candidates) > 1:
        raise ValueError(_one_of(names, role, candidates))
    return candidates[0] if candidates else None


def find_columns(
    names: Sequence[object], given: Given, first_values: Callable[[int], Iterable[Any]]
) -> dict[Role, int]:
    """The position of each role in `given` that the table has, and of the "date" of clock times.

    There is always a user and an item.
    """
    if len(names) > MOST_COLUMNS:
        raise ValueError(
            f"There are more columns than the limit of {MOST_COLUMNS:,}. {USE_FROM_MATRIX}"
        )
    search = _Search(names, given, peeking(first_values))
    found, doubts = search.found, search.doubts
    if given["item"] is None and any(map(search.lacks, _IDS)) and _is_wide(names, search.contents):
        raise ValueError(
            f"This looks like a wide table, with {len(names):,} columns of users or items. "
            f"{USE_FROM_MATRIX} If it is not one, set user_col and item_col."
        )
    if any(map(search.lacks, given)) and are_placeholders(names):
        search.assign_in_order()
    else:
        search.assign_time()
        search.assign_ids()
        search.doubt_email()
        search.assign_rating()
    doubts |= {role: [] for role in _IDS if search.lacks(role)}
    if doubts:
        if search.lacks("time") and any(search.contents(at).are_times for at in search.spare):
            doubts["time"] = []
        raise ValueError(_explained(names, {r: doubts[r] for r in given if r in doubts}))
    for role, position in found.items():
        if (first := next(r for r in found if found[r] == position)) != role:
            raise ValueError(f"{first}_col and {role}_col are both the column {names[position]!r}.")
    if given["item"] is None and (separator := search.contents(found["item"]).basket_separator()):
        name = names[found["item"]]
        raise ValueError(
            f"The cells of the column {name!r} seem to hold several items each. In a pandas "
            f"table, give each item its own row: table[{name!r}] = table[{name!r}].str.split("
            f"{separator!r}, regex=False); table = table.explode({name!r}). "
            "If each cell is one item, set item_col."
        )
    if "time" in found and search.contents(found["time"]).are_clocks:
        date = date_column(names, search.contents, found["time"])
        if date is not None:
            found["date"] = date
    return found


def _is_wide(names: Sequence[object], contents: Peek) -> bool:
    """Whether all columns but the first look like ratings, each of its own item or user."""
    others = range(1, min(len(names), 3 * _NARROW))
    if len(others) < 2 or any(contents(n).filled and not contents(n).are_numbers for n in others):
        return False
    unfit = [n for n in others if contents(n).have_gaps or not contents(n).may_be_ids]
    if not are_placeholders(names):
        n_known = sum(bool(kind_of_name(names[n])) or is_id_name(names[n]) for n in others)
        return (len(others) > 2 or len(unfit) == 2) and n_known <= len(others) // _NARROW
    if 1 in unfit:
        return len(unfit) >= 3
    if len(names) <= _NARROW:
        return False
    second, rest = contents(1).numbers, np.concatenate([contents(n).numbers for n in others[1:]])
    is_on_their_scale = second.max(initial=0) <= rest.max(initial=0) <= 100
    return is_on_their_scale or np.mean(second == 0) > 0.5 < np.mean(rest == 0)


class _Search:
    """The roles found so far, and those in doubt, with their rival columns if names tell them."""

    def __init__(self, names: Sequence[object], given: Given, contents: Peek) -> None:
        self.names, self.given, self.contents = names, given, contents
        self.kinds = [kind_of_name(name) for name in names]
        self.found: dict[Role, int] = {}
        self.doubts: dict[Role, list[int]] = {}
        for role, column in given.items():
            if column is None and role not in ("time", "count"):
                self.offer(role, usual_columns(names, role))
            elif column is not None and column is not False:
                self.found[role] = cast(int, find_column(names, role, column))

    def offer(self, role: Role, positions: list[int]) -> None:
        if len(positions) > 1:
            self.doubts[role] = positions
        elif positions:
            self.found[role] = positions[0]

    def lacks(self, role: Role) -> bool:
        return self.given.get(role, False) is None and role not in {*self.found, *self.doubts}

    @property
    def spare(self) -> list[int]:
        taken = set(self.found.values())
        return [n for n, kind in enumerate(self.kinds) if n not in taken and kind != "row number"]

    def is_dated(self, position: int) -> bool:
        """Whether a column holds dates or clock times, which are never guessed to be ids."""
        return has_dates(self.names, self.contents, position) or self.contents(position).are_clocks

    def assign_in_order(self) -> None:
        """Without names the order is user, item, rating, time. The last two may be absent."""
        for role in filter(self.lacks, _IDS):
            if self.spare and not self.is_dated(self.spare[0]):  # Else the order is another one.
                self.found[role] = self.spare[0]
        undated = [at for at in self.spare if not self.is_dated(at)]
        if missing_ids := list(filter(self.lacks, _IDS)):
            if self.lacks("rating") and len(undated) > len(missing_ids):
                self.doubts["rating"] = []
            self.assign_time()
            return
        is_unix_time = len(self.spare) == 1 and self.contents(self.spare[0]).are_times
        if self.lacks("rating") and not is_unix_time:
            self.offer("rating", undated[:1])
        self.assign_time()
        if self.lacks("time") and self.spare:
            texts = self.contents(self.spare[0]).filled
            if any(DATE.match(text) or _DIGITS.fullmatch(text) for text in texts):
                self.found["time"] = self.spare[0]

    def assign_time(self) -> None:
        if self.lacks("time"):
            self.offer("time", time_candidates(self.names, self.contents, self.spare))

    def assign_ids(self) -> None:
        names, kinds, contents = self.names, self.kinds, self.contents
        missing = list(filter(self.lacks, _IDS))
        item = self.found.get("item")
        is_by_title = item is not None and self.given["item"] is None and kinds[item] == "title"
        if not (missing or is_by_title):
            return
        left = [at for at in self.spare if kinds[at] in (None, "item detail")]
        left += [at for at in self.spare if kinds[at] == "id" and not contents(at).are_distinct]
        if len(names) == 2:
            taken = self.found.values()
            left = [at for at in (0, 1) if at not in taken and kinds[at] not in ("rating", "time")]
        left = [at for at in left if is_id_name(names[at]) or not self.is_dated(at)]
        if len(left) > len(missing):
            left = [at for at in left if contents(at).may_be_ids]
        elif len(left) < len(missing):  # An `order_id` that repeats can stand for the user.
            events = [at for at in self.spare if kinds[at] == "event"]
            left += [at for at in events if not contents(at).are_distinct]
        if len(left) - 1 == len(missing) > 0 and "rating" not in (*kinds, *self.found):
            # Beside columns that are named as ids, one column of numbers is the rating.
            unmarked = [at for at in left if not is_id_name(names[at])]
            if len(unmarked) == 1 and contents(unmarked[0]).are_numbers:
                left.remove(unmarked[0])
        if len(missing) == 2 < len(names) and "detail" in kinds:
            return  # The two may as well be further details, such as a film's name and its link.
        if len(left) == len(missing):
            if "user" not in missing or self.may_be_user(min(left)):
                self.found.update(zip(missing, sorted(left), strict=True))
        elif is_by_title and len(left) > len(missing):  # It may be the title of a review.
            self.doubts["item"] = sorted([self.found.pop("item"), *left])

    def may_be_user(self, position: int) -> bool:
        """Whether a leftover column holds users, rather than a detail of one person's items."""
        if self.kinds[position] == "item detail":
            return False
        items = self.doubts.get("item") or [self.found.get("item", len(self.names))]
        # A user comes before the item, and a detail after it.
        if position < items[0] or len(self.names) == 2 or is_id_name(self.names[position]):
            return True
        # Else the rows must show it: an item has one studio or author, but several users.
        texts = self.contents(items[0]).texts
        pairs = set(zip(self.contents(position).texts, texts, strict=True))
        return len(pairs) > len(set(texts)) or len(texts) <= 2  # Two rows cannot show it.

    def doubt_email(self) -> None:
        """An `email` may be a flag or a detail, so it does not beat a column named as an id."""
        user = self.found.get("user") if self.given["user"] is None else None
        if user is not None and "mail" in str(self.names[user]).lower():
            unclaimed = [at for at in self.spare if self.kinds[at] in (None, "event", "id")]
            are_addresses = "@" in "".join(self.contents(user).texts)
            if rivals := [n for n in unclaimed if is_id_name(self.names[n]) or not are_addresses]:
                self.doubts["user"] = sorted([user, *rivals])

    def assign_rating(self) -> None:
        """With no column named as the rating, this is a log, unless one may hold ratings."""
        if self.lacks("rating") and self.lacks("count"):
            self.offer("count", usual_columns(self.names, "count"))
        if not self.lacks("rating") or "count" in {*self.found, *self.doubts}:
            return
        spare = [at for at in self.spare if self.kinds[at] != "time" and not self.is_dated(at)]
        numeric = [n for n in spare if self.contents(n).are_numbers and self.kinds[n] != "event"]
        numeric = [at for at in numeric if not is_id_name(self.names[at])]
        unknown = [at for at in numeric if self.kinds[at] in (None, "other rating")]
        if len(spare) == len(unknown) == 1 and not self.contents(spare[0]).are_times:
            self.found["rating"] = spare[0]
        elif unknown or len(spare) == len(numeric) == 1:
            self.doubts["rating"] = []


def _explained(names: Sequence[object], doubts: dict[Role, list[int]]) -> str:
    sentences = [_one_of(names, role, rivals) for role, rivals in doubts.items() if rivals]
    if unnamed := [role for role, rivals in doubts.items() if not rivals]:
        sentences.append(
            f"Cannot tell which of the columns {_listed(names)} holds the {_joined(unnamed)}. "
            f"Set {_joined([f'{role}_col' for role in unnamed])}."
        )
    if "rating" in unnamed:
        sentences.append("For a log without ratings, set rating_col=False, or count_col.")
    if "time" in doubts:
        sentences.append("To leave times out, set time_col=False.")
    if "user" in unnamed and not are_placeholders(names):
        sentences.append(
            "There seems to be no user column. If these are one person's ratings or events, "
            "add one, and join them to other people's."
        )
    return " ".join(sentences)


def _one_of(names: Sequence[object], role: Role, positions: list[int]) -> str:
    rivals = _listed([names[position] for position in positions])
    return f"The {role} column could be any of {rivals}. Choose one with {role}_col."


def _listed(names: Sequence[object]) -> str:
    return f"{list(names[:30])}" + " and more" * (len(names) > 30)


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
