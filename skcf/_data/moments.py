"""Moments: the times that lists of recommendations are for, which callers give as `at=`.

A list sees other users' events from strictly before its moment, as one with the same time stamp
may have come later: in a log of dates, by most of a day. The user's own events are past up to the
moment and at it. Any later ones still tell their taste, but not what they did lately.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skcf._input.ids import Ids
from skcf._input.times import read_moment, read_times


def just_after(times: Any) -> Any:
    """The earliest moments that see the events at these times."""
    return np.nextafter(times, np.inf)


def not_before_the_log(moments: np.ndarray, first_time: float) -> np.ndarray:
    """The moments, with any that would see no event at all moved to just after the first time.

    Else a log with only one or two time stamps would get no lists.
    """
    return np.maximum(moments, just_after(first_time))


def is_last_event(at: Any) -> bool:
    return isinstance(at, str) and at == "last_event"


def read_at(at: Any, asked: Ids, near: float) -> np.ndarray:
    """The time that `at` gives each user, in seconds, or NaN. `near` is a time from the log."""
    times = np.full(len(asked.codes), np.nan)
    if isinstance(at, Mapping | pd.Series):
        users = Ids.of(at.keys(), "user")
        if len(users.vocabulary) < len(users.codes):
            raise ValueError(
                "at= has several times for one user. Its index must be distinct users."
            )
        rows = users.rows_in(asked)
        is_asked = rows >= 0
        if is_asked.any():
            times[rows[is_asked]] = _seconds(pd.Series(at), near)[is_asked]
        elif len(times):
            raise ValueError("at= names none of these users. Its index must be their ids.")
    elif np.ndim(at):
        raise ValueError(
            'at= takes one time, a Series or a dict of times by user, or "last_event".'
        )
    elif at is not None:
        times[:] = _seconds(at, near)
    return times


def _seconds(at: Any, near: float) -> Any:
    """One time or a Series of them, in seconds. `near` tells whether a number is a date."""
    try:
        return read_times(at, near) if isinstance(at, pd.Series) else read_moment(at, near)
    except ValueError as error:
        raise ValueError(f'at= is neither "last_event" nor a time. {error}') from error
