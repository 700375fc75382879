"""Which column holds the time, where nobody has said.

If the date and the time of day are in two columns, the one with the clock times stands for both.
"""

from collections.abc import Sequence

from skcf._input.contents import Contents, Peek
from skcf._input.names import (
    are_placeholders,
    hints_at_time,
    is_id_name,
    kind_of_name,
    names_duration,
    names_other_date,
    usual_columns,
)


def time_candidates(names: Sequence[object], contents: Peek, spare: Sequence[int]) -> list[int]:
    """Those of the spare columns that have an equal claim to be the time."""
    named = [at for at in spare if kind_of_name(names[at]) == "time" and not contents(at).are_words]
    dates = _date_candidates(names, contents, spare)
    if not dates:
        return _best_named(names, named)  # Empty, or clock times alone: reading them will say so.
    named_clocks = [at for at in named if contents(at).are_clocks] if len(dates) == 1 else []

    def with_clock(date: int) -> int:
        following = [date + 1] if date + 1 in spare and not names_duration(names[date + 1]) else []
        clocks = (at for at in (*named_clocks, *following) if contents(at).are_clocks)
        return next((at for at in clocks if date_column(names, contents, at) == date), date)

    return [with_clock(date) for date in dates]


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
    return usual or [at for at in spare if _holds_times(names[at], contents, at)]


def _holds_times(name: object, contents: Peek, position: int) -> bool:
    """Whether a column without a usual name may say when each row happened."""
    if kind_of_name(name) in ("user", "item", "title") or names_other_date(name):
        return False
    if hints_at_time(name):
        return contents(position).are_times
    if is_id_name(name) or kind_of_name(name):  # An order's number may start with its date.
        return contents(position).are_written_dates
    return contents(position).are_dates


def _best_named(names: Sequence[object], positions: list[int]) -> list[int]:
    return [positions[n] for n in usual_columns([names[at] for at in positions], "time")]
