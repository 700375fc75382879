"""What the first values of a column say about it."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from skcf._input.cells import NULLS
from skcf._input.dates import CLOCK, DATE, DIGIT_DATE
from skcf._input.names import are_placeholders, hints_at_time
from skcf._input.times import EARLIEST_STAMP

_NULLS = frozenset(NULLS)
_BASKET_SEPARATORS = (" | ", "|", "; ", ";", ", ", ",", " ")
_FEWEST_BASKETS = 3  # One or two cells with a comma may well be titles or duets.
_THOUSANDS = re.compile(r"\d{1,3}([, ]\d{3})*")


class Contents:
    """The first values of a column, as text. A few damaged ones change no judgement."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.texts = [str(value).strip() for value in values]
        self.filled = [text for text in self.texts if text not in _NULLS]
        self._are_digits = "".join(self.filled).isdigit()  # Plain ids need no closer look.

    def _are_most(self, count: int) -> bool:
        return 2 * count > len(self.filled)

    def _most_match(self, pattern: re.Pattern[str]) -> bool:
        return self._are_most(sum(map(bool, map(pattern.match, self.filled))))

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.array([x for x in map(_number, self.filled) if x is not None])

    @property
    def are_numbers(self) -> bool:
        return self._are_most(len(self.numbers))

    @property
    def are_words(self) -> bool:
        return bool(self.filled) and not re.search(r"\d", "".join(self.filled))

    @cached_property
    def are_written_dates(self) -> bool:
        return not self._are_digits and self._most_match(DATE)

    @cached_property
    def are_dates(self) -> bool:
        """Whether they are dates, written out or in digits alone."""
        return self.are_written_dates or self._most_match(DIGIT_DATE)

    @property
    def are_days(self) -> bool:
        """Whether they are dates with no time of day, or with midnight."""
        clocks = (re.search(r"\d\d?:[\d:]+|(?<=^\d{8})\d+", text) for text in self.filled)
        return self.are_dates and not any(clock and clock[0].strip("0:") for clock in clocks)

    @cached_property
    def are_clocks(self) -> bool:
        return not self._are_digits and self._most_match(CLOCK)

    @property
    def are_times(self) -> bool:
        """Whether they are dates, or numbers that are large enough to be Unix times."""
        return self.are_dates or self._are_most(int(np.sum(self.numbers >= EARLIEST_STAMP)))

    @property
    def are_distinct(self) -> bool:
        return len(set(self.texts)) == len(self.texts) > 2

    @property
    def may_be_ids(self) -> bool:
        n_fractions = np.sum(self.numbers != self.numbers.round())
        return 10 * n_fractions < len(self.filled) and not self.are_written_dates

    @property
    def have_gaps(self) -> bool:
        return 10 * len(self.filled) < 9 * len(self.texts)

    def basket_separator(self) -> str | None:
        """What stands between the items, if the cells hold lists of them, as in `7|12|55`."""
        if self._are_digits:
            return None
        cells = set(self.filled)
        for separator in _BASKET_SEPARATORS:
            if sum(separator in cell for cell in cells) < _FEWEST_BASKETS:
                continue
            baskets = [cell.split(separator) for cell in cells]
            if len(set(map(len, baskets))) == 1:
                continue  # A key of several parts, such as artist|track.
            are_digits = "".join(cells).replace(separator, "").isdigit()
            if are_digits and not all(map(_THOUSANDS.fullmatch, cells)):
                return separator
            # Unlike the parts of a title, a path or a number, an item may come first or later.
            later = {item for basket in baskets for item in basket[1:]}
            n_moved = sum(basket[0] in later for basket in baskets)
            if (are_digits or separator != " ") and 4 * n_moved > len(baskets):
                return separator
        return None


# The contents of the column at a position.
Peek = Callable[[int], Contents]


def peeking(first_values: Callable[[int], Iterable[Any]]) -> Peek:
    """Look at a column only when it is asked for, and only once."""
    return cache(lambda position: Contents(first_values(position)))


def has_dates(names: Sequence[object], contents: Peek, position: int) -> bool:
    """Whether a column holds dates. Bare digits count under a name that hints so, or no names."""
    column = contents(position)
    if column.are_written_dates or len(names) == 2:  # In plain pairs, 20240311 is an id.
        return column.are_written_dates
    if hints_at_time(names[position]):
        return column.are_times
    return column.are_dates and are_placeholders(names)


def _number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
