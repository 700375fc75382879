"""Which column holds the time, where nobody has said.

If the date and the time of day are in two columns, the one with the clock times stands for both.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from skcf._input.cells import NULLS, distinct_texts
from skcf._input.contents import Contents, Peek, has_dates
from skcf._input.names import (
    Role,
    are_placeholders,
    is_id_name,
    kind_of_name,
    names_other_date,
    usual_columns,
)

_FEWEST_REPEATS = 5  # In fewer rows, an id may keep its date by chance, or within one order.


def time_candidates(names: Sequence[object], contents: Peek, spare: Sequence[int]) -> list[int]:
    """Those of the spare columns that have an equal claim to be the time."""
    named = [at for at in spare if kind_of_name(names[at]) == "time" and not contents(at).are_words]

    def with_clock(date: int) -> int:
        # Only a name tells clock times from durations, such as 12:30 under `played`.
        twin = str(names[date]).lower().replace("date", "time")
        twins = [at for at in spare if str(names[at]).lower() == twin]
        partners = [date + 1] if are_placeholders(names) else named + twins
        clocks = (at for at in partners if at in spare and contents(at).are_clocks)
        return next((at for at in clocks if date_column(names, contents, at) == date), date)

    dates = _date_candidates(names, contents, spare)
    # Without dates, a named column is empty or holds clock times alone: reading it will say so.
    return [with_clock(date) for date in dates] or _best_named(names, named)


def is_event_time(columns: Any, names: Mapping[Role, object]) -> bool:
    """Whether the dates that were found say when each row happened, judged on whole columns.

    Under an unusual name they may describe the item or the user, or a rare event such as a return.
    `columns` and `names` hold the user, the item, the time and any date, by role.
    """
    if kind_of_name(names["time"]) == "time":
        return True
    day: Role = "date" if "date" in names else "time"
    dates, distinct = pd.factorize(pd.Series(columns[day]))
    is_filled = (dates >= 0) & ~np.isin(dates, np.flatnonzero(distinct.isin(NULLS)))

    def by_id(role: Role) -> Any:
        ids = distinct_texts(pd.Series(columns[role], name=role))[1]
        return pd.Series(dates[is_filled]).groupby(ids[is_filled])

    def varies_within(role: Role) -> bool:
        dates_of_ids = by_id(role)
        return not dates_of_ids.min().equals(dates_of_ids.max())

    def is_constant_within(role: Role) -> bool:
        n_repeats = is_filled.sum() - by_id(role).ngroups
        return n_repeats >= _FEWEST_REPEATS and not varies_within(role)

    if is_filled.mean() < 0.5:
        return False
    if names_other_date(names[day]):  # The name is believed unless the rows belie it.
        return varies_within("user") and varies_within("item")
    if len(distinct) == 1:  # One day's log shows nothing.
        return True
    if is_constant_within("item"):
        return False
    if is_constant_within("user"):
        raise ValueError(
            f"Each {names['user']!r} has one {names[day]!r}. If that is when a basket or a "
            f"session happened, set time_col={names['time']!r}. "
            "If not, drop that column or, in read_ratings, set time_col=False."
        )
    return True


def date_column(names: Sequence[object], contents: Peek, clock: int) -> int | None:
    """The column of days that a column of clock times belongs to, if there is one."""
    rivals = _date_candidates(names, contents, range(len(names)))
    only = rivals if len(rivals) == 1 else []
    before = [clock - 1] if clock else []
    # A plain `Time` goes with `Date`, wherever that is, and `Ship Time` with its neighbour.
    in_order = only + before if kind_of_name(names[clock]) == "time" else before + only
    return next((at for at in in_order if _holds_days(names[at], contents(at))), None)


def _holds_days(name: object, contents: Contents) -> bool:
    """Whether a column holds dates alone, which a spreadsheet may have written as day numbers."""
    are_day_numbers = contents.are_numbers and not contents.are_times
    return contents.are_days or (kind_of_name(name) == "time" and are_day_numbers)


def _date_candidates(names: Sequence[object], contents: Peek, spare: Sequence[int]) -> list[int]:
    """The columns with the usual name or place of a time, else all that hold dates."""
    if are_placeholders(names):
        usual = [at for at in (2, 3) if at in spare and contents(at).are_times][:1]
    else:
        named = [at for at in spare if kind_of_name(names[at]) == "time" and contents(at).filled]
        named = [at for at in named if not (contents(at).are_words or contents(at).are_clocks)]
        dated = [at for at in named if contents(at).are_times]
        # A `time` of small numbers may be the hour or a counter, so it only rivals a `date`.
        usual = sorted({*_best_named(names, named), *_best_named(names, dated)})
    if usual:
        return usual
    others = (at for at in spare if kind_of_name(names[at]) not in ("user", "item", "title"))
    dated = [at for at in others if not is_id_name(names[at]) and has_dates(names, contents, at)]
    # A lone `joined_at` may be the event's time after all, which `is_event_time` finds out.
    return dated if len(dated) == 1 else [at for at in dated if not names_other_date(names[at])]


def _best_named(names: Sequence[object], positions: list[int]) -> list[int]:
    return [positions[n] for n in usual_columns([names[at] for at in positions], "time")]
