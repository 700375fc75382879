"""Which column holds the time, where nobody has said.

If the date and the time of day are in two columns, the one with the clock times stands for both.
A column's `kind` is what its name says that it holds.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skcf._input.cells import NULLS, distinct_texts
from skcf._input.names import Role, is_id_name, kind_of_name, names_other_date, usual_columns
from skcf._input.samples import ColumnSample

_FEWEST_REPEATS = 5  # In fewer rows, an id may keep its date by chance, or within one order.


def time_candidates(columns: list[ColumnSample], spare: list[ColumnSample]) -> list[ColumnSample]:
    """Of the `spare` columns, which have no role yet, those with the best claim to be the time."""
    named = [column for column in spare if column.kind == "time" and not column.has_only_words]

    def with_clock(date: ColumnSample) -> ColumnSample:
        """The column of clock times that goes with a column of dates, or else the dates."""
        if date.is_unnamed:
            partners = [column for column in spare if column.position == date.position + 1]
        else:  # Only a name tells clock times from durations, such as 12:30 under `played`.
            twin = str(date.name).lower().replace("date", "time")
            partners = named + [column for column in spare if str(column.name).lower() == twin]
        for partner in partners:
            if partner.has_clock_times and date_column(columns, partner) is date:
                return partner
        return date

    # Without dates, a named column is empty or holds clock times alone: reading it will say so.
    return [with_clock(date) for date in _date_candidates(spare)] or _best_named(named)


def date_column(columns: list[ColumnSample], clock: ColumnSample) -> ColumnSample | None:
    """The column of days that a column of clock times belongs to, if there is one."""
    dates = _date_candidates(columns)
    only_date = dates if len(dates) == 1 else []
    neighbour = [columns[clock.position - 1]] if clock.position else []
    # A plain `Time` goes with `Date`, wherever that is, and `Ship Time` with its neighbour.
    preferred = only_date + neighbour if clock.kind == "time" else neighbour + only_date
    return next(filter(_holds_days, preferred), None)


def _holds_days(column: ColumnSample) -> bool:
    """Whether a column holds dates with no time of day but midnight."""
    if not column.looks_like_dates:  # A spreadsheet may have written them as day numbers.
        return column.kind == "time" and column.has_numbers and not column.looks_like_times
    # The time of day has colons, or follows the eight digits of a date, as in 202403110930.
    clocks = (re.search(r"\d\d?:[\d:]+|(?<=^\d{8})\d+", text) for text in column.filled)
    return not any(clock and clock[0].strip("0:") for clock in clocks)


def _date_candidates(columns: list[ColumnSample]) -> list[ColumnSample]:
    """The columns with the usual place or name of a time, else all that hold dates."""
    for column in columns:  # Without names, the time follows the user, the item and any rating.
        if column.is_unnamed and column.position in (2, 3) and column.looks_like_times:
            return [column]
    named = [column for column in columns if column.kind == "time" and column.filled]
    named = [column for column in named if not (column.has_only_words or column.has_clock_times)]
    if named:
        # A `time` of small numbers may be the hour or a counter, so it only rivals a `date`.
        plausible = [column for column in named if column.looks_like_times]
        return sorted({*_best_named(named), *_best_named(plausible)})
    others = [column for column in columns if column.kind not in ("user", "item", "title")]
    dates = [column for column in others if not is_id_name(column.name) and column.has_dates]
    if len(dates) == 1:  # Even `joined_at` may be the event's time, as `is_event_time` finds out.
        return dates
    return [column for column in dates if not names_other_date(column.name)]


def _best_named(columns: list[ColumnSample]) -> list[ColumnSample]:
    """Those of the columns with the most usual name of a time."""
    return [columns[at] for at in usual_columns([column.name for column in columns], "time")]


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
    if is_filled.mean() < 0.5:
        return False

    # Whether the date varies among the rows of an id, or is seen to stay. Both may be false.
    varies, is_constant = {}, {}
    for role in "user", "item":
        _, ids = distinct_texts(pd.Series(columns[role], name=role))
        dates_by_id = pd.Series(dates[is_filled]).groupby(ids[is_filled])
        n_repeats = is_filled.sum() - dates_by_id.ngroups
        varies[role] = not dates_by_id.min().equals(dates_by_id.max())
        is_constant[role] = n_repeats >= _FEWEST_REPEATS and not varies[role]

    if names_other_date(names[day]):  # The name is believed unless the rows belie it.
        return varies["user"] and varies["item"]
    if len(distinct) == 1:  # One day's log shows nothing.
        return True
    if is_constant["item"]:
        return False
    if is_constant["user"]:
        raise ValueError(
            f"Each {names['user']!r} has one {names[day]!r}. If that is when a basket or a "
            f"session happened, set time_col={names['time']!r}. "
            "If not, drop that column or, in read_ratings, set time_col=False."
        )
    return True
