"""How likely a user is to pick an item up at all, from who rated what.

Among the most popular items this is EASE (Steck 2019): each item is regressed on the others.
That is dense in items², so any link to or from a rarer item comes from a short list instead.
"""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack

from skcf._data.ratings import Ratings
from skcf._data.sparse import select_rows
from skcf._factorization.factors import ITEM, USER, moved_codes
from skcf._kernels.interest import (
    Catalogue,
    Discounts,
    Links,
    count_together,
    most_interesting,
    new_tally,
    strongest_links,
)
from skcf._kernels.rows import Rows
from skcf._kernels.select import unpack
from skcf._kernels.simd import aligned_zeros, padded
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Run, Workers, sweep_chunks
from skcf._utils.records import Record

HEAD_SIZE = 2048
TAIL_LINKS = 32
_POPULARITY_SHARE = 0.01
_SECONDS_PER_CELL = 3e-9
_NO_KEY = np.iinfo(np.int64).max


class Interest(Record):
    ratings: Ratings
    penalty: float
    head_items: np.ndarray
    head_weights: np.ndarray
    tail_items: np.ndarray
    tail_weights: np.ndarray
    n_learnt: int

    def __post_init__(self) -> None:
        n_items = len(self.ratings.items)
        require_array("head items", self.head_items, np.uint32, None)
        size = len(self.head_items)
        require_array("head weights", self.head_weights, np.float32, size, padded(size))
        require_array("tail items", self.tail_items, np.uint32, n_items, None)
        require_array("tail weights", self.tail_weights, np.float32, *self.tail_items.shape)
        largest = max(self.head_items.max(initial=0), self.tail_items.max(initial=0))
        require(largest < n_items, "links between known items")
        require(self.penalty > 0 and (self.tail_weights >= 0).all(), "positive links")

    @cached_property
    def links(self) -> Links:
        base = _POPULARITY_SHARE * self.ratings.item_counts / len(self.ratings.users)
        tables = self.head_weights, self.tail_items, self.tail_weights
        return Links(_places(self.head_items, len(base)), *tables, base)

    @cached_property
    def by_popularity(self) -> np.ndarray:
        return _by_popularity(self.ratings.item_counts)

    @classmethod
    def learn(cls, ratings: Ratings, workers: Workers) -> "Interest":
        matrix, n_items = ratings.matrix(ratings.values, workers), len(ratings.items)
        head, penalty = _by_popularity(ratings.item_counts)[:HEAD_SIZE], len(ratings) ** 0.5
        counts, place = np.zeros((len(head), len(head) + 1), np.int32), _places(head, n_items)
        with workers.threads() as run:
            run(
                partial(count_together, *matrix, head[part], place, counts[part])
                for part in _walk_chunks(matrix, head)
            )
            items = np.arange(n_items, dtype=np.uint32)
            tail = _tail_links(matrix, items, head, penalty, run)
        return cls(ratings, penalty, head, _regress(counts[:, :-1], penalty), *tail, len(ratings))

    def updated(self, merged: Ratings, new: Ratings, workers: Workers) -> "Interest":
        """Keep the regression, and count the short lists again wherever they may have changed."""
        codes = moved_codes(self.ratings, merged, ITEM).view(np.uint32)
        matrix, head = merged.matrix(merged.values, workers), codes[self.head_items]
        touched = select_rows(matrix[USER], moved_codes(new, merged, USER))
        items = np.unique(touched.columns)
        with workers.threads() as run:
            fresh = _tail_links(matrix, items, head, self.penalty, run)
        tail = []
        for old, changed in zip((codes[self.tail_items], self.tail_weights), fresh, strict=True):
            table = np.zeros((len(merged.items), changed.shape[1]), changed.dtype)
            table[codes, : old.shape[1]] = old
            table[items] = changed
            tail.append(table)
        return replace(
            self, ratings=merged, head_items=head, tail_items=tail[0], tail_weights=tail[1]
        )

    def catalogue(self, allowed: np.ndarray | None, exclude_seen: bool) -> Catalogue:
        items = self.by_popularity
        if allowed is not None:
            items = items[np.isin(items, allowed)]
        return Catalogue(items, _places(items, len(self.ratings.items)), exclude_seen)

    def shortlist(
        self, users: np.ndarray, catalogue: Catalogue, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each user's most interesting items and their interest, best first; then 0 interest."""
        keys = np.full((len(users), size), _NO_KEY)
        work = new_tally(len(self.ratings.items)), aligned_zeros(self.head_weights.shape[1])
        by_user = self.ratings.by_user(self.ratings.values)
        most_interesting(by_user, users, self.links, catalogue, *work, keys)
        keys.sort()
        is_listed = keys != _NO_KEY
        inverses, places = unpack(np.where(is_listed, keys, 0))
        interest = np.divide(1, inverses, np.zeros(keys.shape), where=is_listed)
        return catalogue.items[places], interest


def _regress(counts: np.ndarray, penalty: float) -> np.ndarray:
    size = len(counts)
    gram = counts.astype(np.float64).T  # in LAPACK's order
    gram[np.diag_indices(size)] += penalty
    upper = lapack.dpotri(lapack.dpotrf(gram, overwrite_a=True)[0], overwrite_c=True)[0]
    weights = aligned_zeros(size, padded(size))
    weights[:, :size] = upper.T
    weights[:, :size] += weights[:, :size].T.copy()
    weights[:, :size] /= -upper.diagonal().astype(np.float32)
    weights[np.diag_indices(size)] = 0
    return weights


def _tail_links(
    matrix: tuple[Rows, Rows], items: np.ndarray, head: np.ndarray, penalty: float, run: Run
) -> tuple[np.ndarray, np.ndarray]:
    n_items = len(matrix[ITEM].starts) - 1
    shape, place = (len(items), TAIL_LINKS * (n_items > len(head))), _places(head, n_items)
    others, weights = np.zeros(shape, np.uint32), np.zeros(shape, np.float32)

    discounts = _discounts(matrix, penalty)

    def link(part: slice) -> None:
        tally = new_tally(n_items)
        strongest_links(*matrix, items[part], place, discounts, tally, others[part], weights[part])

    if others.size:
        run(partial(link, part) for part in _walk_chunks(matrix, items))
    return others, weights


def _discounts(matrix: tuple[Rows, Rows], penalty: float) -> Discounts:
    """With nothing to explain a link away, busy users and popular items must count for less."""
    user_counts, item_counts = (np.diff(rows.starts) for rows in matrix)
    return Discounts(
        1 / (penalty + 20 * user_counts),
        penalty / (penalty + item_counts),
        penalty / (penalty + 2 * item_counts),
    )


def _walk_chunks(matrix: tuple[Rows, Rows], items: np.ndarray) -> list[slice]:
    lengths = np.diff(matrix[USER].starts).astype(np.float64)
    typical_row = np.square(lengths).sum() / lengths.sum()
    return sweep_chunks(np.diff(matrix[ITEM].starts)[items] * typical_row * _SECONDS_PER_CELL)


def _by_popularity(counts: np.ndarray) -> np.ndarray:
    return np.argsort(-counts, kind="stable").astype(np.uint32)


def _places(items: np.ndarray, n_items: int) -> np.ndarray:
    places = np.full(n_items, -1, np.int64)
    places[items] = np.arange(len(items))
    return places
