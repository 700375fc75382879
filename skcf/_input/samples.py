"""The name and the first values of a column, from which its role is guessed."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skcf._input.cells import NULLS, is_number, to_float
from skcf._input.dates import CLOCK, DATE, DIGIT_DATE
from skcf._input.names import are_placeholders, hints_at_time, kind_of_name
from skcf._input.times import EARLIEST_STAMP

# Gives the first values of the column at a position.
FirstValues = Callable[[int], Iterable[Any]]


@dataclass(frozen=True, order=True)
class ColumnSample:
    """A column's name and first values, which are fetched on first use. Samples sort by position.

    Most judgements go by the majority of the values, so that a few damaged ones change nothing.
    The other shares, such as a tenth or a quarter, are rules of thumb.
    """

    position: int
    name: object
    is_unnamed: bool  # The table's names only count its columns, as `x0, x1, x2` do.
    table_width: int
    first_values: FirstValues

    @cached_property
    def kind(self) -> str | None:
        """What the name says that the column holds, such as "user" or "row number", if anything."""
        return kind_of_name(self.name)

    @cached_property
    def texts(self) -> list[str]:
        return [str(value).strip() for value in self.first_values(self.position)]

    @cached_property
    def filled(self) -> list[str]:
        """The texts that are not marks for a missing value."""
        return [text for text in self.texts if text not in NULLS]

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.array([to_float(text) for text in self.filled if is_number(text)])

    def _mostly(self, test: Callable[[str], object]) -> bool:
        return sum(1 for text in self.filled if test(text)) > len(self.filled) / 2

    @property
    def has_numbers(self) -> bool:
        return len(self.numbers) > len(self.filled) / 2

    @property
    def has_only_words(self) -> bool:
        return bool(self.filled) and not re.search(r"\d", "".join(self.filled))

    @cached_property
    def has_clock_times(self) -> bool:
        return self._mostly(CLOCK.match)

    @cached_property
    def has_written_dates(self) -> bool:
        return self._mostly(DATE.match)

    @property
    def looks_like_dates(self) -> bool:
        """Whether the values are written dates, or digits that spell dates, as 20240311 does."""
        return self.has_written_dates or self._mostly(DIGIT_DATE.match)

    @property
    def looks_like_times(self) -> bool:
        """Whether the values look like dates, or are large enough to be Unix times."""
        n_large = int(np.sum(self.numbers >= EARLIEST_STAMP))
        return self.looks_like_dates or n_large > len(self.filled) / 2

    @property
    def has_dates(self) -> bool:
        """Whether the column holds dates. Digits may as well be ids, so the name must agree."""
        if self.has_written_dates:
            return True
        if self.table_width == 2:  # A user and an item leave no room for a date.
            return False
        if hints_at_time(self.name):
            return self.looks_like_times
        return self.is_unnamed and self.looks_like_dates

    @property
    def is_dated(self) -> bool:
        """Whether the column holds dates or clock times, which are never guessed to be ids."""
        return self.has_dates or self.has_clock_times

    @property
    def never_repeats(self) -> bool:
        """Whether each row has its own value, as with row ids. Two rows are too few to tell."""
        return len(set(self.texts)) == len(self.texts) > 2

    @property
    def may_be_ids(self) -> bool:
        """Whether the values are not dates, and hardly any are fractions."""
        n_fractions = int(np.sum(self.numbers != self.numbers.round()))
        return n_fractions < len(self.filled) / 10 and not self.has_written_dates

    @property
    def has_gaps(self) -> bool:
        """Whether over a tenth of the values are missing."""
        return len(self.filled) < 0.9 * len(self.texts)

    def basket_separator(self) -> str | None:
        """What stands between the items, if the cells hold lists of them, as in `7|12|55`."""
        cells = set(self.filled)
        if "".join(cells).isalnum():  # Plain ids need no closer look.
            return None
        for separator in " | ", "|", "; ", ";", ", ", ",", " ":
            if sum(separator in cell for cell in cells) <= 2:
                continue  # One or two cells with a comma may well be titles or duets.
            baskets = [cell.split(separator) for cell in cells]
            if len(set(map(len, baskets))) == 1:
                continue  # A key of several parts, such as artist|track.
            are_digits = "".join(cells).replace(separator, "").isdigit()
            are_thousands = all(re.fullmatch(r"\d{1,3}([, ]\d{3})*", cell) for cell in cells)
            if are_digits and not are_thousands:
                return separator
            if separator == " " and not are_digits:
                continue  # The words of titles.
            # Unlike the parts of a title, a path or a number, an item may come first or later.
            later_items = {item for basket in baskets for item in basket[1:]}
            if sum(basket[0] in later_items for basket in baskets) > len(baskets) / 4:
                return separator
        return None


def sample_columns(names: Sequence[object], first_values: FirstValues) -> list[ColumnSample]:
    """A sample of each column of a table."""
    are_unnamed = are_placeholders(names)
    return [
        ColumnSample(position, name, are_unnamed, len(names), first_values)
        for position, name in enumerate(names)
    ]
