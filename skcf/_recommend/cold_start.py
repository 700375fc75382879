"""Interest in items that nobody has picked up, and of users with no events, from their features.

Each item has a vector along the *patterns*: the leading singular vectors of who picked up what. A
user's *taste* is the mean of their items' vectors. The *lift*, `1 + taste · vector`, is how much
more often than others they pick an item up, and their *interest* is that times its share of all
events. Tastes, vectors and the items' popularity are regressed on the features.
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
from skcf._features.feature_map import Described, FeatureMap
from skcf._features.table import Features, SideFeatures
from skcf._input.ids import Ids, look_up
from skcf._input.names import ITEM, USER
from skcf._kernels.rows import Rows
from skcf._kernels.select import NO_KEY, descending_keys, unpack_descending
from skcf._recommend.rules import Rules
from skcf._recommend.scorer import Depth
from skcf._recommend.signals.svd import COUNT_OFFSET
from skcf._utils.blas import one_blas_thread
from skcf._utils.checks import require_array
from skcf._utils.parallel import blocks, run_in_turn
from skcf._utils.records import Record

_RANK = 64  # Each pattern is one more target of the regressions.
TASTE_SHRINKAGE = 2  # imagined items of no taste, so that one real item does not settle it
_SOFTNESS = 0.1  # of the floor under a lift, which keeps unlikely items in order
_POSITIVE_FLOAT32 = 1e-37, 1e37  # round bounds just inside the range of normal float32 numbers
_LEAST_STRENGTH = 1e-6  # only so that it can be divided by
_LEAST_SHARE = 1e-30  # positive even in float32, as the interest 0 marks an unknown item
_N_ROUNDS = 4  # of subspace iteration in the SVD; a round number


class Affinity(Record):
    """The items' vectors, and the regressions from features to vectors and tastes."""

    vectors: np.ndarray  # of the rated items
    strengths: np.ndarray  # the root mean square of the tastes in each pattern
    user_map: FeatureMap | None  # to the log of a user's count, and their taste
    item_map: FeatureMap | None  # to the log of an item's count, and its vector times `strengths`
    usual_share: float  # of all events, for an item whose features say nothing

    def __post_init__(self) -> None:
        require_array("pattern strengths", self.strengths, np.float64, None)
        require_array("item patterns", self.vectors, np.float32, None, len(self.strengths))

    @classmethod
    def learn(cls, ratings: Ratings, features: SideFeatures) -> "Affinity":
        """Find the vectors, and fit the maps, in which an id weighs the root of its count."""
        user_counts, item_counts = ratings.counts
        vectors = _patterns(ratings)
        tastes = _tastes(ratings.by_user(ratings.values), vectors)
        mean_squares = np.average(tastes**2, axis=0, weights=user_counts)
        strengths = np.sqrt(mean_squares).clip(_LEAST_STRENGTH)
        user_map = item_map = None
        usual_share = 1 / len(item_counts)
        if described := Described.among(ratings.users, features[USER], "user"):
            counts = user_counts[described.codes]
            targets = np.column_stack([np.log(counts), tastes[described.codes]])
            user_map, _ = FeatureMap.learn(described, targets, np.sqrt(counts))
        if described := Described.among(ratings.items, features[ITEM], "item"):
            counts = item_counts[described.codes]
            # Times the strengths, an error in each pattern counts as much as it moves a lift.
            targets = np.column_stack([np.log(counts), vectors[described.codes] * strengths])
            item_map, held_out = FeatureMap.learn(described, targets, np.sqrt(counts))
            # This makes the held-out answers add up to the items' true share of all events.
            usual_share = float(counts.sum() / np.exp(held_out[:, 0]).sum() / len(ratings))
        return cls(vectors, strengths, user_map, item_map, usual_share)

    def updated(self, update: Update) -> "Affinity":
        """With a vector from its features for each item that has just got its first events."""
        old_codes = update.sources(ITEM)
        vectors = self.vectors[old_codes]
        is_new = old_codes < 0
        _, vectors[is_new] = self.of_items(update.merged.items[is_new], update.features[ITEM])
        # If ids were erased, the maps drop the feature values and tags that only those had.
        user_map = self.user_map and update.scrubbed(self.user_map, USER)
        item_map = self.item_map and update.scrubbed(self.item_map, ITEM)
        return replace(self, vectors=vectors, user_map=user_map, item_map=item_map)

    def of_items(self, ids: np.ndarray, features: Features | None) -> tuple[np.ndarray, np.ndarray]:
        """From features alone: these items' expected shares of all events, and their vectors."""
        answers = self._mapped(self.item_map, Ids(ids, np.arange(len(ids)), "item"), features)
        shares = (self.usual_share * np.exp(answers[:, 0])).clip(_LEAST_SHARE, 1)
        return shares, answers[:, 1:] / self.strengths

    def of_users(
        self, ids: np.ndarray, histories: Rows, features: Features | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """These users' tastes, and which of those come from features for want of a history."""
        tastes = _tastes(histories, self.vectors)
        is_new = lengths(histories) == 0
        new = Ids(ids, np.flatnonzero(is_new), "user")
        tastes[is_new] = self._mapped(self.user_map, new, features)[:, 1:]
        return tastes, is_new & tastes.any(axis=1)

    def _mapped(
        self, feature_map: FeatureMap | None, ids: Ids, features: Features | None
    ) -> np.ndarray:
        """A row for each id: its log count and vector, less their means; or 0 without features."""
        answers = np.zeros((len(ids.codes), 1 + len(self.strengths)))
        if feature_map and features:
            rows = ids.codes_in(features.ids)
            if (rows >= 0).any():
                answers[rows >= 0] = feature_map.predict(features, rows[rows >= 0])
        return answers


class NewItems(NamedTuple):
    """The items with features but no events. Their codes follow those of the rated ones."""

    ids: np.ndarray
    first_code: int
    shares: np.ndarray  # of all events, as expected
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
    new: NewItems, n_unknown: int, tastes: np.ndarray, choice: Choice, rules: Rules, depth: Depth
) -> tuple[np.ndarray, np.ndarray]:
    """For each user, a row of items with no events that could make their list, and the interest.

    They are among the `new` items and the `n_unknown` candidates whose codes follow, which have no
    features either and get the interest 0. The interest is −1 for the padding of a short row, and
    for an item that `choice` bars. It does not include the boosts of the `rules`.
    """
    first_unknown = new.first_code + len(new.ids)
    if choice.candidates is not None:
        offered = kept(choice.candidates, choice.candidates.columns >= new.first_code)
    else:  # All users have the same ones, which may be too many to keep for each.
        codes = np.arange(new.first_code, first_unknown + n_unknown, dtype=np.uint32)
        if choice.allowed is not None:
            codes = codes[choice.allowed[new.first_code :]]
        excluded = choice.excluded or no_rows(len(tastes))
        best = _best_new_items(new, tastes, codes[codes < first_unknown], excluded, rules, depth)
        n_skipped = lengths(kept(excluded, excluded.columns >= first_unknown)).max()
        unknown = _first_unknown(codes[codes >= first_unknown], n_skipped, rules, depth)
        offered = as_rows(np.hstack([best, np.tile(unknown, (len(tastes), 1))]))

    users = row_codes(offered.starts)
    is_allowed = choice.allows(offered)
    found = np.where(is_allowed, 0.0, -1.0)
    described = np.flatnonzero(is_allowed & (offered.columns < first_unknown))
    for block in blocks(len(described), cost=_RANK):
        entries = described[block]
        places = offered.columns[entries] - new.first_code
        products = np.einsum("ik,ik->i", tastes[users[entries]], new.vectors[places])
        found[entries] = new.shares[places] * lift(products)

    is_filled = np.arange(lengths(offered).max()) < lengths(offered)[:, None]
    items = np.zeros(is_filled.shape, np.uint32)
    items[is_filled] = offered.columns
    interest = np.full(is_filled.shape, -1.0)
    interest[is_filled] = found
    return items, interest


def _first_unknown(codes: np.ndarray, n_skipped: int, rules: Rules, depth: Depth) -> np.ndarray:
    """The first of these unknown candidates: enough even for a user who excludes `n_skipped`.

    Each user needs `depth.n_items`, of which at most `depth.quota` are from one group of items.
    """
    wider_quota = depth.quota + n_skipped  # All the excluded ones may be in one group.
    codes = codes[rules.within_limit(codes[None], wider_quota)[0]]
    n_needed = depth.n_items * wider_quota // depth.quota  # to span as many groups as before
    return codes[: n_needed + n_skipped]


def _best_new_items(
    new: NewItems, tastes: np.ndarray, codes: np.ndarray, excluded: Rows, rules: Rules, depth: Depth
) -> np.ndarray:
    """Each user's best `depth.n_items` of these new items, in order of code.

    Excluded ones rank last, as do those beyond the best `depth.quota` of their group of items.
    """
    excluders = row_codes(excluded.starts)
    best = np.empty((len(tastes), 0), np.int64)  # keys that pack score and item; the best is least
    # Several temporaries of users × items are alive at once. 4 is a rough count.
    for block in blocks(len(codes), cost=max(4 * len(tastes), _RANK)):
        items = codes[block]
        places = items - new.first_code
        # How BLAS rounds depends on the matrices' shapes. Summing in float64 and then rounding to
        # float32 hides that, so a user's items do not depend on who else is in the batch.
        with one_blas_thread():
            products = (tastes @ new.vectors[places].T.astype(np.float64)).astype(np.float32)
        interest = new.shares[places] * lift(products)
        scores = rules.scaled(items, interest)  # times any boosts, which may be 0 or huge
        scores = scores.clip(*_POSITIVE_FLOAT32).astype(np.float32, copy=False)
        columns = look_up(items, excluded.columns)
        scores[excluders[columns >= 0], columns[columns >= 0]] = 0
        best = np.hstack([best, descending_keys(scores, items)])
        if depth.quota < depth.n_items:
            best.sort()
            ranked, _ = unpack_descending(best)
            last_keys = NO_KEY | ranked.astype(np.int64)  # the same items, with the score 0
            best = np.where(rules.within_limit(ranked, depth.quota), best, last_keys)
        if best.shape[1] > depth.n_items:
            best = np.partition(best, depth.n_items - 1)[:, : depth.n_items]
    return np.sort(unpack_descending(best)[0])


def lift(products: np.ndarray) -> np.ndarray:
    """About `1 + products`, but always positive. It is a squareplus, scaled to be 1 at 0."""
    plain = 1 + products
    return (plain + np.sqrt(plain * plain + 4 * _SOFTNESS)) / (1 + math.sqrt(1 + 4 * _SOFTNESS))


def _tastes(histories: Rows, vectors: np.ndarray) -> np.ndarray:
    """For each row of items, the shrunk mean of their vectors."""
    counts = lengths(histories)
    ones = np.ones(len(histories.columns), np.float32)
    has = sparse.csr_array((ones, histories.columns, histories.starts), (len(counts), len(vectors)))
    return has @ vectors / (counts[:, None] + TASTE_SHRINKAGE)


def _patterns(ratings: Ratings) -> np.ndarray:
    """Each item's vector, by correspondence analysis: centred and uncorrelated over all events."""
    user_scales, item_scales = ((counts + COUNT_OFFSET) ** -0.5 for counts in ratings.counts)
    matrix = scaled(ratings.by_user(ratings.values), user_scales, item_scales)
    n_items = len(ratings.items)
    directions = sparse_singular_vectors(matrix, n_items, _RANK, _N_ROUNDS, run=run_in_turn)
    vectors = directions * item_scales[:, None] * np.sqrt(len(ratings))
    shares = ratings.item_counts / len(ratings)
    return (vectors - shares @ vectors).astype(np.float32, order="C")
