"""Interest in items that nobody has picked up, and of users with no events, from their features.

Each item has a vector in the main patterns of who picked up what, and a user's taste is the mean of
their items' vectors. Then `1 + taste · vector` is how much more often than others they pick it up.
Features are regressed on both, and on an item's popularity.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skcf._data.choice import Choice
from skcf._data.products import as_rows, no_rows, scaled
from skcf._data.ratings import Ratings
from skcf._data.sparse import kept, lengths, row_codes
from skcf._data.svd import sparse_singular_vectors
from skcf._data.training import Update
from skcf._factorization.factors import ITEM, USER
from skcf._features.feature_map import Described, FeatureMap
from skcf._features.table import Features, SideFeatures
from skcf._input.ids import Ids, look_up
from skcf._kernels.rows import Rows
from skcf._kernels.select import NO_KEY, descending_keys, unpack_descending
from skcf._recommend.rules import Rules
from skcf._recommend.scorer import Depth
from skcf._utils.blas import one_blas_thread
from skcf._utils.checks import require_array
from skcf._utils.parallel import blocks, run_in_turn
from skcf._utils.records import Record

_RANK = 64
_COUNT_OFFSET = 10  # Keeps tiny islands of users and items from taking the leading patterns.
_TASTE_SHRINKAGE = 2
_COUNT_POWER = 0.5
_POSITIVE_FLOAT32 = 1e-37, 1e37
_SOFTNESS = 0.1  # of the floor under a lift


class Affinity(Record):
    vectors: np.ndarray  # of the rated items
    strengths: np.ndarray  # the deviation of tastes in each pattern
    user_map: FeatureMap | None  # to tastes
    item_map: FeatureMap | None  # to the log of an item's count, and its vector
    usual_share: float  # of all events, for an item whose features say nothing

    def __post_init__(self) -> None:
        require_array("pattern strengths", self.strengths, np.float64, None)
        require_array("item patterns", self.vectors, np.float32, None, len(self.strengths))

    @classmethod
    def learn(cls, ratings: Ratings, features: SideFeatures) -> "Affinity":
        histories, (user_counts, counts) = ratings.by_user(ratings.values), ratings.counts
        vectors = _patterns(ratings)
        tastes = _tastes(histories, vectors)
        strengths = np.sqrt(np.average(tastes**2, axis=0, weights=user_counts)).clip(1e-6)
        user_map = item_map = None
        usual_share = 1 / len(counts)
        if described := Described.among(ratings.users, features[0], "user"):
            codes = described.codes
            targets = np.column_stack([np.log(user_counts), tastes])[codes]
            user_map = FeatureMap.learn(described, targets, user_counts[codes] ** _COUNT_POWER)[0]
        if described := Described.among(ratings.items, features[1], "item"):
            codes = described.codes
            targets = np.column_stack([np.log(counts), vectors * strengths])[codes]
            item_map, held_out = FeatureMap.learn(described, targets, counts[codes] ** _COUNT_POWER)
            usual_share = float(counts[codes].sum() / np.exp(held_out[:, 0]).sum() / len(ratings))
        return cls(vectors, strengths, user_map, item_map, usual_share)

    def updated(self, update: Update) -> "Affinity":
        """With a vector from its features for each item that has just got its first events."""
        codes = update.sources(ITEM)
        vectors = self.vectors[codes]
        vectors[codes < 0] = self.of_items(update.merged.items[codes < 0], update.features[ITEM])[1]
        user_map = self.user_map and update.scrubbed(self.user_map, USER)
        item_map = self.item_map and update.scrubbed(self.item_map, ITEM)
        return replace(self, vectors=vectors, user_map=user_map, item_map=item_map)

    def of_items(self, ids: np.ndarray, features: Features | None) -> tuple[np.ndarray, np.ndarray]:
        """Their expected shares of all events, and their vectors."""
        answers = self._mapped(self.item_map, Ids(ids, np.arange(len(ids)), "item"), features)
        shares = (self.usual_share * np.exp(answers[:, 0])).clip(1e-30, 1)
        return shares, answers[:, 1:] / self.strengths

    def of_users(
        self, ids: np.ndarray, histories: Rows, features: Features | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Their tastes, and which of those come from features for want of a history."""
        tastes, is_new = _tastes(histories, self.vectors), lengths(histories) == 0
        new = Ids(ids, np.flatnonzero(is_new), "user")
        tastes[is_new] = self._mapped(self.user_map, new, features)[:, 1:]
        return tastes, is_new & tastes.any(axis=1)

    def _mapped(
        self, feature_map: FeatureMap | None, ids: Ids, features: Features | None
    ) -> np.ndarray:
        answers = np.zeros((len(ids.codes), 1 + len(self.strengths)))
        if feature_map and features and (rows := ids.codes_in(features.ids)).max(initial=-1) >= 0:
            answers[rows >= 0] = feature_map.predict(features, rows[rows >= 0])
        return answers


class NewItems(NamedTuple):
    """The described items that have no events. Their codes follow those of the rated ones."""

    ids: np.ndarray
    first_code: int
    shares: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(
        cls, affinity: Affinity | None, rated: np.ndarray, features: Features | None
    ) -> "NewItems":
        if affinity is None or features is None:
            return cls(rated[:0], len(rated), np.empty(0, np.float32), np.empty((0, 0), np.float32))
        ids = features.ids[look_up(rated, features.ids) < 0]
        shares = np.empty(len(ids), np.float32)
        vectors = np.empty((len(ids), len(affinity.strengths)), np.float32)
        for block in blocks(len(ids), cost=_RANK):
            shares[block], vectors[block] = affinity.of_items(ids[block], features)
        return cls(ids, len(rated), shares, vectors)


def best_cold_items(
    new: NewItems,
    tastes: np.ndarray | None,
    n_unknown: int,
    choice: Choice,
    rules: Rules,
    n_users: int,
    depth: Depth,
) -> tuple[np.ndarray, np.ndarray]:
    """For each user, the items with no events that could be among their best.

    These are the `new` ones and then `n_unknown` candidates, which have the interest 0. Also
    returns the interest, which is −1 for an item that may not be listed.
    """
    first_unknown = new.first_code + len(new.ids)
    if choice.candidates is not None:
        offered = kept(choice.candidates, choice.candidates.columns >= new.first_code)
    else:
        codes = np.arange(new.first_code, first_unknown + n_unknown, dtype=np.uint32)
        if choice.allowed is not None:
            codes = codes[choice.allowed[new.first_code :]]
        excluded = choice.excluded or no_rows(n_users)
        n_skipped = lengths(kept(excluded, excluded.columns >= first_unknown)).max()
        unknown = _first_unknown(codes[codes >= first_unknown], n_skipped, rules, depth)
        parts = [np.broadcast_to(unknown, (n_users, len(unknown)))]
        if tastes is not None:
            new_codes = codes[codes < first_unknown]
            parts.insert(0, _most_promising(new, tastes, new_codes, excluded, rules, depth))
        offered = as_rows(np.hstack(parts))

    rows, own = row_codes(offered.starts), offered.columns - np.int64(new.first_code)
    found = np.where(choice.allows(offered), 0.0, -1.0)
    described = np.flatnonzero((found == 0) & (own < len(new.ids)))
    if tastes is not None:
        for block in blocks(len(described), cost=_RANK):
            entries = described[block]
            products = np.einsum("ik,ik->i", tastes[rows[entries]], new.vectors[own[entries]])
            found[entries] = new.shares[own[entries]] * _lift(products)

    shape = n_users, lengths(offered).max()
    items, interest = np.zeros(shape, np.uint32), np.full(shape, -1.0)
    cells = rows, np.arange(len(rows)) - offered.starts[rows]
    items[cells], interest[cells] = offered.columns, found
    return items, interest


def _first_unknown(codes: np.ndarray, n_skipped: int, rules: Rules, depth: Depth) -> np.ndarray:
    """Enough of these candidates to fill a list, even if any `n_skipped` of them are excluded."""
    quota = depth.quota + n_skipped
    codes = codes[rules.within_limit(codes[None], quota)[0]]
    n_needed = depth.n_items * quota // depth.quota  # to span as many groups with this wider quota
    return codes[: n_needed + n_skipped]


def _most_promising(
    new: NewItems, tastes: np.ndarray, codes: np.ndarray, excluded: Rows, rules: Rules, depth: Depth
) -> np.ndarray:
    """Each user's best of these new items, in order of code.

    Excluded ones rank last, as do those over their group's quota.
    """
    best, excluders = np.empty((len(tastes), 0), np.int64), row_codes(excluded.starts)
    for block in blocks(len(codes), cost=max(4 * len(tastes), _RANK)):
        own = codes[block] - new.first_code
        # Single precision hides the rounding of BLAS, which would follow the batch.
        with one_blas_thread():
            products = (tastes @ new.vectors[own].T.astype(np.float64)).astype(np.float32)
        scores = rules.scaled(codes[block], new.shares[own] * _lift(products))
        scores = scores.clip(*_POSITIVE_FLOAT32).astype(np.float32, copy=False)
        places = look_up(codes[block], excluded.columns)
        scores[excluders[places >= 0], places[places >= 0]] = 0
        best = np.hstack([best, descending_keys(scores, codes[block])])
        if depth.quota < depth.n_items:
            best.sort()
            items, _ = unpack_descending(best)
            last_keys = NO_KEY | items.astype(np.int64)  # the same items, with the score 0
            best = np.where(rules.within_limit(items, depth.quota), best, last_keys)
        if best.shape[1] > depth.n_items:
            best = np.partition(best, depth.n_items - 1)[:, : depth.n_items]
    return np.sort(unpack_descending(best)[0])


def lifts(tastes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """For a row of items for each user."""
    return _lift(np.einsum("uk,uik->ui", tastes, vectors))


def _lift(products: np.ndarray) -> np.ndarray:
    """About `1 + products`, but always positive."""
    plain = 1 + products
    return (plain + np.sqrt(plain * plain + 4 * _SOFTNESS)) / (1 + math.sqrt(1 + 4 * _SOFTNESS))


def _as_matrix(rows: Rows, n_items: int) -> sparse.csr_array:
    shape = len(rows.starts) - 1, n_items
    return sparse.csr_array(
        (np.ones(len(rows.columns), np.float32), rows.columns, rows.starts), shape
    )


def _tastes(histories: Rows, vectors: np.ndarray) -> np.ndarray:
    sums = _as_matrix(histories, len(vectors)) @ vectors
    return sums / (lengths(histories)[:, None] + _TASTE_SHRINKAGE)


def _patterns(ratings: Ratings) -> np.ndarray:
    """Correspondence analysis: vectors that are centred and uncorrelated over all events."""
    users, items = ((counts + _COUNT_OFFSET) ** -0.5 for counts in ratings.counts)
    matrix = scaled(ratings.by_user(ratings.values), users, items)
    directions = sparse_singular_vectors(matrix, len(items), _RANK, n_rounds=4, run=run_in_turn)
    shares = ratings.item_counts / len(ratings)
    vectors = directions * items[:, None] * np.sqrt(len(ratings))
    return (vectors - shares @ vectors).astype(np.float32, order="C")
