"""A shop's rules for its lists: factors on the scores, and a limit on each group of items.

`Steering` holds them as given, by raw id: the arguments `boost`, `novelty` and `groups`.
"""

import warnings
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from skcf._base.cold_start import ColdStartWarning
from skcf._data.sparse import pair_keys
from skcf._data.steering import Steering, read_boost, read_groups
from skcf._input.ids import Ids, look_up, take
from skcf._kernels.compile import read_only
from skcf._kernels.select import descending_keys, unpack_descending
from skcf._kernels.shortlist import NO_GROUP, RANK_OFFSET
from skcf._recommend.trends import Trends
from skcf._utils.checks import naming

_LEAST_VOTE_FACTOR = 1e-20  # So even the factor 0 leaves an item a vote, to fill a list with.
_N_REMEMBERED = 4  # sets of rules, as for a page with several shelves


class Groups(NamedTuple):
    """Groups are numbered from 1. `NO_GROUP` has no limit."""

    of_items: np.ndarray  # by item code
    limit: int  # the most items of one group in a list
    n_groups: int  # in the catalogue, where each item with no group counts as one
    table_size: int  # the length of an array by group
    named_items: np.ndarray  # the sorted raw ids that were given, also those outside the catalogue
    of_named_items: np.ndarray  # their groups

    def quota(self, depth: int, n: int) -> int:
        """How many of the `depth` items that are considered for a list of `n` one group may have.

        With no more than its share of a full list, the items that are considered can fill one.
        Where groups are too few for that, equal shares end the search for further ones sooner.
        """
        share_of_list = depth * self.limit // n
        equal_share = depth // self.n_groups
        return min(max(share_of_list, equal_share), depth)


@dataclass(frozen=True, eq=False)
class Rules:
    """A request's steering, by item code. Each part is None where its rule was not given."""

    factors: np.ndarray | None = None  # by item: its boost, over its users to the `novelty`
    vote_factors: np.ndarray | None = None  # for the votes that decide which items are scored
    groups: Groups | None = None
    _charts: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def is_plain(self) -> bool:
        return self.factors is None and self.groups is None

    def with_unknown(self, items: np.ndarray) -> "Rules":
        """The rules for the catalogue and then these raw ids, which are outside it."""
        factors, groups = self.factors, self.groups
        if factors is not None:
            factors = np.append(factors, np.ones(len(items)))
        if groups is not None:
            numbers = take(groups.of_named_items, look_up(groups.named_items, items), NO_GROUP)
            groups = groups._replace(of_items=np.append(groups.of_items, numbers))
        return replace(self, factors=factors, groups=groups)

    def scaled(self, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The scores times their items' factors. A negative one marks an empty place, and stays."""
        if self.factors is None:
            return scores
        return np.where(scores > 0, scores * self.factors[items], scores)

    def within_limit(self, items: np.ndarray, limit: int | None = None) -> np.ndarray:
        """For rows of items, whether each is among the first `limit` of its group in its row.

        By default, that is the limit of a list.
        """
        is_within = np.ones(items.shape, bool)
        if self.groups is None:
            return is_within
        limit = limit or self.groups.limit
        keys = np.sort(pair_keys(self.groups.of_items[items], np.arange(items.shape[1])))
        groups, places = keys >> 32, keys.astype(np.uint32)  # the two halves of each key
        # In order of group, an item is one too many if the one `limit` before it has its group.
        fits = (groups[:, limit:] != groups[:, :-limit]) | (groups[:, limit:] == NO_GROUP)
        is_within[np.arange(len(items))[:, None], places[:, limit:]] = fits
        return is_within

    def chart(self, trends: Trends, number: int) -> np.ndarray:
        """All items in order of trend at the `number`th snapshot, moved up by large factors."""
        chart = trends.chart(number)
        if self.vote_factors is None:
            return chart
        if number not in self._charts:
            # By factor / √(offset + rank), which found the most right items on validation rows.
            votes = np.arange(RANK_OFFSET, RANK_OFFSET + len(chart), dtype=np.float32) ** -0.5
            keys = descending_keys(votes * self.vote_factors[chart], chart)
            self._charts[number] = unpack_descending(np.sort(keys))[0]
        return self._charts[number]


NO_RULES = Rules()


class RuleReader:
    """Reads rules for one catalogue. It remembers the latest, as a server repeats its own."""

    def __init__(self, catalogue: np.ndarray, n_users: np.ndarray) -> None:
        """`n_users` are those of the first items of the `catalogue`. The others have none."""
        self.catalogue, self.n_users = catalogue, n_users
        self._latest: deque[tuple[Steering, Rules]] = deque(maxlen=_N_REMEMBERED)

    def read(self, steering: Steering) -> Rules:
        if steering.is_plain:
            return NO_RULES
        for earlier, rules in self._latest.copy():  # Other threads may add to it meanwhile.
            if earlier.equals(steering):
                return rules
        steering = steering.copy()
        factors = self._factors(steering)
        vote_factors = None if factors is None else self._vote_factors(factors)
        rules = Rules(factors, vote_factors, self._groups(steering))
        self._latest.appendleft((steering, rules))
        return rules

    def _factors(self, steering: Steering) -> np.ndarray | None:
        """Each item's boost, over its number of users to the power `novelty`."""
        if steering.boost is None and steering.novelty == 0:
            return None
        factors = np.ones(len(self.catalogue))
        if steering.boost is not None:
            with naming("boost"):
                items, boosts = read_boost(steering.boost, self.catalogue)
                factors = self._for_catalogue(items, boosts, 1.0, "boost")
        factors[: len(self.n_users)] *= self.n_users.astype(np.float64) ** -steering.novelty
        return factors

    def _vote_factors(self, factors: np.ndarray) -> np.ndarray:
        """The factors of the items that have events, brought within the range of float32."""
        vote_factors = factors[: len(self.n_users)]
        vote_factors = vote_factors / (vote_factors.max() or 1)
        return read_only(vote_factors.clip(min=_LEAST_VOTE_FACTOR).astype(np.float32))

    def _groups(self, steering: Steering) -> Groups | None:
        if steering.groups is None or len(steering.groups) == 0:
            return None
        with naming("groups"):
            items, numbers = read_groups(steering.groups, self.catalogue)
            of_items = self._for_catalogue(items, numbers, NO_GROUP, "groups")
        sizes = np.bincount(of_items)
        return Groups(
            of_items=read_only(of_items),
            limit=steering.max_per_group,
            n_groups=int(sizes[NO_GROUP] + np.count_nonzero(sizes[1:])),
            table_size=len(sizes),
            named_items=items.vocabulary,
            of_named_items=numbers,
        )

    def _for_catalogue(self, items: Ids, values: np.ndarray, default: Any, name: str) -> np.ndarray:
        """The value of each item of the catalogue, from those of some distinct, sorted `items`."""
        if len(values) == 0:
            return np.full(len(self.catalogue), default)
        items.check_type(self.catalogue)
        places = look_up(items.vocabulary, self.catalogue)
        if places.max() < 0:
            example = self.catalogue[:1].tolist()[0]
            message = f"No item of {name} is among the model's, such as {example!r}."
            warnings.warn(message, ColdStartWarning, stacklevel=7)  # the caller of `recommend`
        return take(values, places, default)
