"""What a signal is: a source of a number for each user and item, which the ranker weighs.

Signals are data, and one compiled pass runs them all. `signals/` has a file for each family.
Several signals may share a table, which is then learnt once. Some *vote* for the candidates that
are ranked, the *shortlist*; trends do so through the *chart*, their joint order of all items.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skcf._kernels import signals as kernel
from skcf._kernels.rows import Rows
from skcf._recommend.log import EventLog
from skcf._utils.checks import require
from skcf._utils.parallel import Run


class View(NamedTuple):
    """A weight for each item of a user's history: the sum of what its events count for."""

    counts: int = kernel.HAS  # what an event counts for
    fades: int = kernel.NEVER  # what its age is counted in
    half_life: float = np.inf  # in the user's events or visits, or as a share of the log's span

    def suits(self, log: EventLog) -> bool:
        """Whether the log has what this view counts and fades by."""
        if self.fades != kernel.NEVER and log.times is None:
            return False
        if self.counts in (kernel.LIKED, kernel.DISLIKED):
            return log.liked is not None
        return self.counts != kernel.QUANTITY or log.has_quantities


HAS = View()
RARE = View(kernel.RARITY)  # An item with a quarter of the users counts twice.
LIKED = View(kernel.LIKED)
DISLIKED = View(kernel.DISLIKED)
QUANTITY = View(kernel.QUANTITY)  # the square root of the sum
THIS_VISIT = View(kernel.THIS_VISIT)  # empty unless the user's last visit is still going on
LATEST = View(kernel.EVENTS, kernel.BY_EVENTS, half_life=0.1)  # the last event alone
LAST = View(kernel.EVENTS, kernel.BY_EVENTS, half_life=1.5)
RECENT = View(kernel.EVENTS, kernel.BY_EVENTS, half_life=8)


@dataclass(frozen=True)
class SparseTable:
    """For each item, the few that predict it. The signal is a sum over the user's items.

    `learn(log)` gives a function from item codes to their rows, whose weights are positive.
    """

    learn: Callable[[EventLog], Callable[[np.ndarray], Rows]]
    longest: int  # Each item helps to predict at most so many.


@dataclass(frozen=True)
class DenseTable:
    """Item × item weights among the most popular, `log.head`. The signal sums the user's rows."""

    learn: Callable[[EventLog], np.ndarray]


@dataclass(frozen=True)
class Vectors:
    """A row for each of `log.common_items`. The signal is its product with the user's sum."""

    learn: Callable[[EventLog, Run], np.ndarray]


@dataclass(frozen=True)
class Neighbors:
    """The items of the users who share most with this one.

    `count(log)` gives each item's users, and each user's items. It runs again at every update.
    """

    count: Callable[[EventLog], tuple[Rows, Rows]]


@dataclass(frozen=True)
class Own:
    """The item's own weight in the view, which is 0 unless the user has it."""


@dataclass(frozen=True)
class Trait:
    """A count for each item, the same for all users. `count(log)` runs again at every update."""

    count: Callable[[EventLog], np.ndarray]


@dataclass(frozen=True)
class Trend:
    """How many people had the item by the list's moment, each by their latest visit with it."""

    half_life: float  # as a share of all visits with any item
    weigh: Callable[[EventLog], np.ndarray] | None = None  # from 0 to 1 for each event

    def __post_init__(self) -> None:
        require(self.half_life >= 0.005, "a half-life of 0.005 or more, for sums that fit float32")


@dataclass(frozen=True)
class Product:
    """Two other signals, by name, each less its mean on the shortlist."""

    first: str
    second: str


Source = SparseTable | DenseTable | Neighbors | Own | Vectors | Trait | Trend | Product
KINDS: dict[type, int] = {
    SparseTable: kernel.SPARSE,
    DenseTable: kernel.DENSE,
    Neighbors: kernel.NEIGHBORS,
    Own: kernel.OWN,
    Vectors: kernel.VECTORS,
    Trait: kernel.TRAIT,
    Trend: kernel.TREND,
    Product: kernel.PRODUCT,
}


class Signal(NamedTuple):
    """One feature of the ranker: a source, read through a view of the user's history."""

    name: str
    source: Source
    view: View = HAS
    prior: float = 0  # its weight for too little data, towards which learning is pulled
    votes: float = 0  # its say in the shortlist or, for a trend, in the chart
    needs: Callable[[EventLog], bool] | None = None  # of the log, besides what its view needs

    @property
    def kind(self) -> int:
        return KINDS[type(self.source)]

    @property
    def is_personal(self) -> bool:
        return not isinstance(self.source, Trait | Trend)

    def suits(self, log: EventLog) -> bool:
        """Whether the log has what this signal needs. Without times, the only trend is a count."""
        if isinstance(self.source, Trend) and log.times is None:
            return self.source == Trend(np.inf)
        if isinstance(self.source, Own) and not log.has_repeats:
            return False
        return self.view.suits(log) and (self.needs is None or self.needs(log))
