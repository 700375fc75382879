"""What a model is asked, and what it answers."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from skcf._data.ratings import Ratings
from skcf._features.table import NO_FEATURES, SideFeatures
from skcf._input.ids import Ids
from skcf._input.names import USER

# How much to answer. Each level includes those before it.
Detail = Literal["mean", "spread", "components"]


class Queries(NamedTuple):
    """The (user, item) pairs to predict."""

    ratings: Ratings
    users: np.ndarray  # codes in `ratings`, or −1 for an unknown id
    items: np.ndarray
    user_ids: Ids  # the raw ids, for estimators that have other codes, or none
    item_ids: Ids
    times: np.ndarray | None = None
    features: SideFeatures = NO_FEATURES

    @classmethod
    def encode(
        cls, ratings: Ratings, user_ids: Ids, item_ids: Ids, times: np.ndarray | None = None
    ) -> "Queries":
        users, items = user_ids.codes_in(ratings.users), item_ids.codes_in(ratings.items)
        return cls(ratings, users, items, user_ids, item_ids, times)

    @property
    def has_unknown_ids(self) -> bool:
        return bool(min(self.users.min(initial=0), self.items.min(initial=0)) < 0)

    def hiding(self, side: int) -> "Queries":
        """These pairs as if one `side`, the users or the items, were unknown. The raw ids stay."""
        unknown = np.full_like(self.users, -1)
        return self._replace(users=unknown) if side == USER else self._replace(items=unknown)

    def under_aliases(self) -> "Queries":
        """These pairs with unused raw ids where `hiding` hid one, for models that ignore codes."""
        users = _aliased(self.user_ids, self.users, self.ratings.users)
        items = _aliased(self.item_ids, self.items, self.ratings.items)
        return self._replace(user_ids=users, item_ids=items)

    def select(self, rows: slice | np.ndarray) -> "Queries":
        return self._replace(
            users=self.users[rows],
            items=self.items[rows],
            user_ids=replace(self.user_ids, codes=self.user_ids.codes[rows]),
            item_ids=replace(self.item_ids, codes=self.item_ids.codes[rows]),
            times=None if self.times is None else self.times[rows],
        )


def _aliased(ids: Ids, codes: np.ndarray, known: np.ndarray) -> Ids:
    """The ids, with an unused one in place of each that is `known` and yet has the code −1."""
    if codes.min(initial=0) >= 0:  # As usual, so a large catalogue need not be searched.
        return ids
    is_hidden = (codes < 0) & (ids.codes_in(known) >= 0)
    if not is_hidden.any():
        return ids
    return Ids.read(np.where(is_hidden, unused_id(known), ids.raw), ids.role)


def unused_id(known: np.ndarray) -> np.ndarray:
    """A vocabulary of one id, of the `known` ones' type, that no real user or item will have."""
    last = known[-1]  # They are sorted, so a longer string that starts with this is none of them.
    return np.array([f"{last}\uffff"], object) if isinstance(last, str) else np.array([-(2**63)])


class Answers(NamedTuple):
    """Predictions, in rating units. A model leaves out what it does not know."""

    mean: np.ndarray
    spread: np.ndarray | None = None  # the deviation of ratings around the mean
    components: dict[str, np.ndarray] | None = None  # predictors that a blend weighs one by one
    evidence: np.ndarray | None = None  # columns that tell a blend how much data backs each pair
