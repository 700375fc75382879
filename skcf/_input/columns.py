"""Which column of a table is which: the one rule for estimators, splitters and files.

A role goes to the column given for it, else to the one with a usual name, else to the only
column that is left for it. Anything less sure is an error that names every option needed.
A column's `kind` is what its name says that it holds: a role, a "title", the id of an "event" such
as an order, a "detail" such as a price, an "item detail" such as a brand, and so on, or None.
"""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Literal, cast

import numpy as np

from skcf._input.dates import DATE
from skcf._input.names import ROLES, Role, is_id_name, usual_columns
from skcf._input.samples import ColumnSample, FirstValues, sample_columns
from skcf._input.time_column import date_column, time_candidates

Column = str | int
# What the caller said about each role. None leaves it to be found, and False leaves it out.
Given = Mapping[Role, Column | Literal[False] | None]

MOST_COLUMNS = 10_000  # Any more must be a user × item matrix.
SAMPLE_ROWS = 100  # Guesses look at this many rows, so that they take no longer for a large table.
USE_FROM_MATRIX = (
    "There must be one row for each rating. Convert it with skcf.datasets.from_matrix(table), "
    'which skips NaN cells. Add unrated=0 to skip zeros, and rows="item" if rows are items.'
)


def find_column(names: Sequence[object], role: Role, given: Column | None = None) -> int | None:
    """Position of the column given for a role, else of the one with a usual name, else None."""
    if given is None:
        matches = usual_columns(names, role)
    elif isinstance(given, str):
        matches = [position for position, name in enumerate(names) if name == given]
    elif isinstance(given, Integral) and not isinstance(given, bool):
        matches = [int(given) % len(names)] if -len(names) <= int(given) < len(names) else []
    else:
        raise TypeError(f"{role}_col must be a column name or position, got {given!r}.")
    if given is not None and not matches:
        raise ValueError(f"{role}_col={given!r} is not among the columns {_listed(names)}.")
    return only_one(names, role, matches)


def require_time_column(names: Sequence[object], given: Column | None = None) -> int:
    """Position of the column given for the time, else of the one with a usual name."""
    if (position := find_column(names, "time", given)) is None:
        raise ValueError(f"None of the columns {_listed(names)} is named as a time. Set time_col.")
    return position


def only_one(names: Sequence[object], role: Role, positions: list[int]) -> int | None:
    """The one position that is a candidate for a role, or None. Several are an error."""
    if len(positions) > 1:
        raise ValueError(_choose_one(role, [names[position] for position in positions]))
    return positions[0] if positions else None


def find_columns(
    names: Sequence[object], given: Given, first_values: FirstValues
) -> dict[Role, int]:
    """The position of the user, the item, and each other role in `given` that the table has.

    If the time is a column of clock times, the role "date" has the position of their days.
    """
    if len(names) > MOST_COLUMNS:
        raise ValueError(
            f"There are more columns than the limit of {MOST_COLUMNS:,}. {USE_FROM_MATRIX}"
        )
    columns = sample_columns(names, first_values)
    search = _Search(columns, given)
    if given["item"] is None and search.missing_ids and _is_wide(columns):
        raise ValueError(
            f"This looks like a wide table, with {len(names):,} columns of users or items. "
            f"{USE_FROM_MATRIX} If it is not one, set user_col and item_col."
        )
    if search.is_unnamed:
        search.assign_in_order()
    else:
        search.assign_time()
        search.assign_ids()
        search.doubt_email()
        search.assign_rating()
    if search.doubts or search.missing_ids:
        raise ValueError(search.explain_doubts())

    found = search.found
    roles_by_position: dict[int, Role] = {}
    for role, column in found.items():
        if (other := roles_by_position.setdefault(column.position, role)) != role:
            raise ValueError(f"{other}_col and {role}_col are both the column {column.name!r}.")
    if given["item"] is None and (separator := found["item"].basket_separator()):
        name = found["item"].name
        raise ValueError(
            f"The cells of the column {name!r} seem to hold several items each. In a pandas "
            f"table, give each item its own row: table[{name!r}] = table[{name!r}].str.split("
            f"{separator!r}, regex=False); table = table.explode({name!r}). "
            "If each cell is one item, set item_col."
        )
    time = found.get("time")
    if time and time.has_clock_times:
        date = date_column(columns, time)
        if date and date not in found.values():
            found["date"] = date
    return {role: column.position for role, column in found.items()}


def _is_wide(columns: list[ColumnSample]) -> bool:
    """Whether a table is a user × item matrix: all columns but the first look like ratings."""
    others = columns[1:30]  # Enough to tell. The thresholds below are rules of thumb, too.
    if len(others) < 2 or any(column.filled and not column.has_numbers for column in others):
        return False
    not_ids = [column for column in others if column.has_gaps or not column.may_be_ids]
    if not columns[0].is_unnamed:
        if len(others) == 2 and len(not_ids) < 2:  # These may be an item and a rating.
            return False
        # A few items may happen to have the name of a column, such as "Summary".
        n_known_names = sum(bool(column.kind or is_id_name(column.name)) for column in others)
        return n_known_names <= len(others) // 10
    # Without names, all depends on whether the second column holds the items.
    if others[0] in not_ids:
        return len(not_ids) >= 3
    if len(columns) <= 10:  # So few columns of small integers may well be ids and features.
        return False
    second = others[0].numbers
    rest = np.concatenate([column.numbers for column in others[1:]])
    share_a_rating_scale = second.max(initial=0) <= rest.max(initial=0) <= 100  # e.g. percent
    return share_a_rating_scale or (np.mean(second == 0) > 0.5 and np.mean(rest == 0) > 0.5)


class _Search:
    """The search for each role's column. It starts with those that are given or usually named.

    A role that cannot be settled goes into `doubts`, with the columns that rival for it, or
    with an empty list if there are none to name. Either way, the caller is asked to choose.
    """

    def __init__(self, columns: list[ColumnSample], given: Given) -> None:
        self.columns = columns
        self.given = given
        self.names = [column.name for column in columns]
        self.is_unnamed = all(column.is_unnamed for column in columns)
        self.found: dict[Role, ColumnSample] = {}
        self.doubts: dict[Role, list[ColumnSample]] = {}
        for role, choice in given.items():
            if choice is not None and choice is not False:
                self.found[role] = columns[cast(int, find_column(self.names, role, choice))]
            elif role not in ("time", "count"):  # For those, a usual name is not enough.
                self.offer_usual(role)

    def lacks(self, role: Role) -> bool:
        """Whether a role is to be found, and has neither a column nor a doubt so far."""
        is_wanted = role in self.given and self.given[role] is None
        return is_wanted and role not in self.found and role not in self.doubts

    @property
    def missing_ids(self) -> list[Role]:
        return [role for role in ROLES if self.lacks(role)]

    @property
    def spare(self) -> list[ColumnSample]:
        """The columns that have no role so far, apart from row numbers."""
        taken = self.found.values()
        return [col for col in self.columns if col not in taken and col.kind != "row number"]

    def offer(self, role: Role, candidates: list[ColumnSample]) -> None:
        """Give a role to its only candidate. Several put it in doubt."""
        if len(candidates) > 1:
            self.doubts[role] = candidates
        elif candidates:
            self.found[role] = candidates[0]

    def offer_usual(self, role: Role) -> None:
        if self.lacks(role):
            self.offer(role, [self.columns[at] for at in usual_columns(self.names, role)])

    def assign_time(self) -> None:
        if self.lacks("time"):
            self.offer("time", time_candidates(self.columns, self.spare))

    def assign_in_order(self) -> None:
        """Without names the order is user, item, rating, time. The last two may be absent."""
        for role in self.missing_ids:
            # Dates in an id's place show that the order is another one.
            if self.spare and not self.spare[0].is_dated:
                self.found[role] = self.spare[0]
        if self.lacks("rating"):
            undated = [column for column in self.spare if not column.is_dated]
            is_only_time_left = len(self.spare) == 1 and self.spare[0].looks_like_times
            if self.missing_ids and len(undated) > len(self.missing_ids):
                self.doubts["rating"] = []  # With the order unknown, the error asks for this too.
            elif not self.missing_ids and not is_only_time_left:
                self.offer("rating", undated[:1])
        self.assign_time()
        if self.lacks("time") and self.spare and not self.missing_ids:
            # Digits in the time's place may be damaged times. Reading them will say so.
            # The letters are those of 1.7E+09 and 2024-03-11T09:30Z.
            digits = re.compile(r"-?\d[-+\d.,:/\sETZ]*")
            if any(DATE.match(text) or digits.fullmatch(text) for text in self.spare[0].filled):
                self.found["time"] = self.spare[0]

    def assign_ids(self) -> None:
        """Give the ids that have no usual name to the columns that are left, if those are clear."""
        missing = self.missing_ids
        item = self.found.get("item")
        is_item_a_title = item is not None and item.kind == "title" and self.given["item"] is None
        if not (missing or is_item_a_title):
            return
        has_details = any(column.kind == "detail" for column in self.columns)
        if len(missing) == 2 and len(self.columns) > 2 and has_details:
            return  # Any two may as well be further details, such as a film's name and its link.
        candidates = self._id_candidates(len(missing))
        if len(candidates) == len(missing):
            if "user" not in missing or self._may_be_user(candidates[0]):
                self.found.update(zip(missing, candidates, strict=True))
        elif is_item_a_title and len(candidates) > len(missing):  # It may be a review's title.
            self.doubts["item"] = sorted([self.found.pop("item"), *candidates])

    def _id_candidates(self, n_wanted: int) -> list[ColumnSample]:
        """The columns without a role that could hold ids, in the table's order."""
        if len(self.columns) == 2:  # Both must be ids, unless a name rules that out.
            left = [col for col in self.columns if col not in self.found.values()]
            left = [col for col in left if col.kind not in ("rating", "time")]
        else:
            left = [col for col in self.spare if col.kind in (None, "item detail")]
            left += [col for col in self.spare if col.kind == "id" and not col.never_repeats]
        left = [col for col in left if is_id_name(col.name) or not col.is_dated]
        if len(left) > n_wanted:
            left = [col for col in left if col.may_be_ids]
        elif len(left) < n_wanted:  # An `order_id` that repeats can stand for the user.
            left += [col for col in self.spare if col.kind == "event" and not col.never_repeats]
        has_rating = "rating" in self.found or any(col.kind == "rating" for col in self.columns)
        if n_wanted and len(left) == n_wanted + 1 and not has_rating:
            # Beside columns that are named as ids, one column of numbers is the rating.
            unmarked = [col for col in left if not is_id_name(col.name)]
            if len(unmarked) == 1 and unmarked[0].has_numbers:
                left.remove(unmarked[0])
        return sorted(left)

    def _may_be_user(self, column: ColumnSample) -> bool:
        """Whether a leftover column holds users, rather than a detail of one person's items."""
        if column.kind == "item detail":
            return False
        item = self.doubts["item"][0] if "item" in self.doubts else self.found.get("item")
        if item is None or column.position < item.position:  # A detail would follow the item.
            return True
        if len(self.columns) == 2 or is_id_name(column.name):
            return True
        # Else the rows must show it: an item has one studio or author, but several users.
        pairs = set(zip(column.texts, item.texts, strict=True))
        return len(pairs) > len(set(item.texts)) or len(item.texts) <= 2  # Two cannot show it.

    def doubt_email(self) -> None:
        """An `email` may be a flag or a detail, so it does not beat a column named as an id."""
        user = self.found.get("user")
        if user is None or self.given["user"] is not None or "mail" not in str(user.name).lower():
            return
        rivals = [column for column in self.spare if column.kind in (None, "event", "id")]
        if "@" in "".join(user.texts):
            rivals = [column for column in rivals if is_id_name(column.name)]
        self.offer("user", sorted([user, *rivals]))

    def assign_rating(self) -> None:
        """Find a rating that has no usual name, unless a column of counts shows this to be a log.

        Numbers under an unknown name are taken if no other column is left, and else are a doubt.
        """
        if not self.lacks("rating"):
            return
        self.offer_usual("count")
        if "count" in self.found or "count" in self.doubts:
            return
        left = [col for col in self.spare if col.kind != "time" and not col.is_dated]
        numeric = [col for col in left if col.has_numbers]
        numeric = [col for col in numeric if col.kind != "event" and not is_id_name(col.name)]
        unknown = [col for col in numeric if col.kind in (None, "other rating")]
        if len(left) == 1 and unknown and not left[0].looks_like_times:
            self.found["rating"] = left[0]
        elif unknown or (len(left) == 1 and numeric):
            self.doubts["rating"] = []

    def explain_doubts(self) -> str:
        """An error message that names every option needed, so that one more try is enough."""
        doubts: dict[Role, list[ColumnSample]] = {role: [] for role in self.missing_ids}
        doubts |= self.doubts
        if self.lacks("time") and any(column.looks_like_times for column in self.spare):
            doubts["time"] = []
        sentences, unknown = [], []
        for role in self.given:
            if doubts.get(role):
                sentences.append(_choose_one(role, [column.name for column in doubts[role]]))
            elif role in doubts:
                unknown.append(role)
        if unknown:
            sentences.append(
                f"Cannot tell which of the columns {_listed(self.names)} holds the "
                f"{_joined(unknown)}. Set {_joined([f'{role}_col' for role in unknown])}."
            )
        if "rating" in unknown:
            sentences.append("For a log without ratings, set rating_col=False, or count_col.")
        if "time" in doubts:
            sentences.append("To leave times out, set time_col=False.")
        if "user" in unknown and not self.is_unnamed:
            sentences.append(
                "There seems to be no user column. If these are one person's ratings or events, "
                "add one, and join them to other people's."
            )
        return " ".join(sentences)


def _choose_one(role: Role, rivals: Sequence[object]) -> str:
    return f"The {role} column could be any of {_listed(rivals)}. Choose one with {role}_col."


def _listed(names: Sequence[object]) -> str:
    return str(list(names)) if len(names) <= 30 else f"{list(names[:30])} and more"


def _joined(words: Sequence[str]) -> str:
    """The words as a list in English: "a, b and c"."""
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
