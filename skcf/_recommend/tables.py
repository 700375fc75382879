"""The item tables that are learnt from who has what, and in which order."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack

from skcf._data.products import (
    as_rows,
    largest,
    no_rows,
    positive_rows,
    scaled,
    stacked,
    strips,
    sums_at,
    thinned,
    transposed,
    with_values,
)
from skcf._data.sparse import count_codes, kept, lengths, row_codes, select_rows, slice_rows
from skcf._data.svd import normalize_rows
from skcf._kernels import products as kernels
from skcf._kernels.rows import Rows
from skcf._kernels.simd import aligned_zeros
from skcf._recommend.events import Histories
from skcf._recommend.vectors import singular_vectors
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Run, results_of, sweep_chunks
from skcf._utils.records import Record

HEAD_SIZE = 2048
_MOST_VECTORS = 2**16
_RANK = 256
_LONGEST_ROW = 512
_LONGEST_COLUMN = 256
_MOST_LINKS = 256
_LINKS_PER_USER = 8  # A rare item has too little evidence for many.
_RIDGE = 3.0
_USER_POWER = 0.1
_MOST_FOLLOWERS = 64
_WINDOW = 8
_WINDOW_DECAY = 0.75
_SECONDS_PER_TERM = 2e-9


class Matrix:
    """Who has what. Its long rows and columns are sampled, so that no walk is quadratic."""

    def __init__(self, by_user: Rows, n_items: int) -> None:
        self.by_user, self.n_users, self.n_items = by_user, len(by_user.starts) - 1, n_items
        self.user_counts = np.maximum(lengths(by_user), 1).astype(np.float32)
        self.item_counts = np.maximum(count_codes(by_user.columns, n_items), 1).astype(np.float32)

    @cached_property
    def by_item(self) -> Rows:
        return transposed(self.by_user, self.n_items)

    @cached_property
    def short_rows(self) -> Rows:
        return thinned(self.by_user, _LONGEST_ROW, alike=False)

    @cached_property
    def short_columns(self) -> Rows:
        return thinned(self.by_item, _LONGEST_COLUMN, alike=True)


class ItemTable(Record):
    """For each item, some others and their positive weights."""

    starts: np.ndarray
    items: np.ndarray
    weights: np.ndarray

    def __post_init__(self) -> None:
        require_array("row starts", self.starts, np.int64, None)
        require_array("linked items", self.items, np.uint32, self.starts[-1])
        require_array("link weights", self.weights, np.float32, self.starts[-1])
        require(
            self.starts[0] == 0 and (lengths(self.rows) >= 0).all(), "rows that cover the links"
        )
        require(self.items.max(initial=0) < len(self.starts) - 1, "links between known items")
        require((self.weights > 0).all(), "positive links")

    @property
    def rows(self) -> Rows:
        return Rows(self.starts, self.items, self.weights)

    def updated(self, codes: np.ndarray, changed: np.ndarray, fresh: Rows) -> "ItemTable":
        """With its items moved to `codes`, or dropped for −1, and fresh rows for some."""
        moved = codes[self.items]
        old = kept(Rows(self.starts, moved.view(np.uint32), self.weights), moved >= 0)
        sources = np.empty(changed.max(initial=codes.max()) + 1, np.int64)
        sources[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
        sources[changed] = len(codes) + np.arange(len(changed))
        return ItemTable(*select_rows(stacked([old, fresh]), sources))


class Tables(Record):
    links: ItemTable  # each item's regression on its nearest ones
    followers: ItemTable
    forerunners: ItemTable
    common_items: np.ndarray  # most popular first
    head_weights: np.ndarray  # among the first of those
    vectors: np.ndarray  # of all of those

    def __post_init__(self) -> None:
        require_array("common items", self.common_items, np.uint32, None)
        require_array("item vectors", self.vectors, np.float32, len(self.common_items), None)
        require(self.vectors.shape[1] == strips(self.vectors.shape[1]) > 0, "padded item vectors")
        size = len(self.head_weights)
        require_array("head weights", self.head_weights, np.float32, size, strips(size))
        require(0 < size <= len(self.vectors), "a head of common items")
        require(self.common_items.max() < self.n_items, "known items")
        require(len({len(table.starts) for table in self._sparse}) == 1, "a row for each item")

    @property
    def n_items(self) -> int:
        return len(self.links.starts) - 1

    @property
    def _sparse(self) -> tuple[ItemTable, ...]:
        return self.links, self.followers, self.forerunners

    @classmethod
    def learn(cls, histories: Histories, matrix: Matrix, run: Run) -> "Tables":
        rows = _sparse_tables(histories, matrix, np.arange(matrix.n_items), run)
        links, followers, forerunners = (ItemTable(*table) for table in rows)
        common = np.argsort(-matrix.item_counts, kind="stable")[:_MOST_VECTORS].astype(np.uint32)
        head_weights = _head_weights(matrix, common[:HEAD_SIZE], run)
        return cls(
            links, followers, forerunners, common, head_weights, _vectors(matrix, common, run)
        )

    def updated(
        self, codes: np.ndarray, changed: np.ndarray, histories: Histories, matrix: Matrix, run: Run
    ) -> "Tables":
        """Move the items to `codes`, and learn the sparse rows of the `changed` ones again."""
        fresh = zip(self._sparse, _sparse_tables(histories, matrix, changed, run), strict=True)
        links, followers, forerunners = (old.updated(codes, changed, new) for old, new in fresh)
        common, weights, vectors = codes[self.common_items], self.head_weights, self.vectors
        if len(left := np.flatnonzero(common >= 0)) < len(common):
            head = left[left < len(weights)]
            weights = aligned_zeros(len(head), strips(len(head)))
            weights[:, : len(head)] = self.head_weights[np.ix_(head, head)]
            vectors = aligned_zeros(len(left), vectors.shape[1])
            vectors[:] = self.vectors[left]
        return Tables(links, followers, forerunners, common[left].view(np.uint32), weights, vectors)


def _sparse_tables(
    histories: Histories, matrix: Matrix, items: np.ndarray, run: Run
) -> tuple[Rows, Rows, Rows]:
    if len(items) == 0:
        return no_rows(0), no_rows(0), no_rows(0)
    links = _links(matrix, items, run)
    if histories.events is None:
        return links, no_rows(len(items)), no_rows(len(items))
    return links, *_sequels(histories.events, matrix, items, run)


def _in_chunks(make: Callable[[slice], Rows], n_terms: np.ndarray, run: Run) -> Rows:
    chunks = sweep_chunks(n_terms * _SECONDS_PER_TERM)
    return stacked(results_of([partial(make, chunk) for chunk in chunks], run))


def _links(matrix: Matrix, items: np.ndarray, run: Run) -> Rows:
    """Regress each item on its nearest ones by cosine."""
    discounts = matrix.user_counts ** (-_USER_POWER / 2)

    def unit_length(by_item: Rows) -> tuple[Rows, np.ndarray]:
        squares = np.bincount(
            row_codes(by_item.starts), discounts[by_item.columns] ** 2, matrix.n_items
        )
        scales = np.where(squares > 0, squares, 1) ** -0.5
        return scaled(by_item, scales, discounts), scales

    (by_item, scales), (short, _) = unit_length(matrix.by_item), unit_length(matrix.short_columns)
    lift = matrix.item_counts**0.1  # A cosine with a rare item is more often a fluke.
    by_user = scaled(matrix.short_rows, discounts, scales * lift)
    size = min(_MOST_LINKS, matrix.n_items)

    def link(part: slice) -> Rows:
        rows, own = select_rows(by_item, items[part]), as_rows(items[part, None])
        neighbors, weights = largest(rows, by_user, matrix.n_items, size, own)
        weights /= lift[neighbors]
        weights *= np.arange(size) < _LINKS_PER_USER * matrix.item_counts[items[part], None]
        fitted = np.zeros(matrix.n_users, np.float32)
        kernels.regress_in_turn(short, neighbors, _RIDGE, fitted, weights)
        return positive_rows(neighbors, weights)

    n_terms = (
        matrix.item_counts[items] * _typical_length(by_user) + size * lengths(short).mean() * 8
    )
    return _in_chunks(link, n_terms, run)


def _sequels(events: Rows, matrix: Matrix, items: np.ndarray, run: Run) -> tuple[Rows, Rows]:
    """What users pick up soon after each item, and what soon before it."""
    users, n_events = row_codes(events.starts), len(events.columns)
    places = transposed(as_rows(events.columns[:, None]), matrix.n_items)
    counts = np.maximum(lengths(places), 1).astype(np.float32)
    decay = _WINDOW_DECAY ** np.arange(_WINDOW, dtype=np.float32)
    discounts, size = counts**-0.5, min(_MOST_FOLLOWERS, matrix.n_items)

    def count(direction: int, part: slice) -> Rows:
        own = select_rows(places, items[part])
        near = own.columns[:, None] + direction * np.arange(1, _WINDOW + 1)
        inside = near.clip(0, n_events - 1)
        is_near = (near == inside) & (users[inside] == users[own.columns, None])
        others = events.columns[inside]
        windows = as_rows(others, is_near * decay * discounts[others])
        windows = windows._replace(starts=own.starts * _WINDOW)
        each = as_rows(np.arange(len(items[part]))[:, None], counts[items[part], None] ** -0.5)
        itself = as_rows(items[part, None])
        return positive_rows(*largest(each, windows, matrix.n_items, size, itself))

    n_terms = counts[items] * _WINDOW * 20 + size * 10
    return _in_chunks(partial(count, 1), n_terms, run), _in_chunks(partial(count, -1), n_terms, run)


def places_among(chosen: np.ndarray, n_items: int) -> np.ndarray:
    """Each item's place among the chosen ones, or else their number."""
    places = np.full(n_items, len(chosen), np.uint32)
    places[chosen] = np.arange(len(chosen))
    return places


def restricted(rows: Rows, places: np.ndarray, size: int) -> Rows:
    """Only the chosen columns, numbered by their places."""
    rows = rows._replace(columns=places[rows.columns])
    return kept(rows, rows.columns < size)


def _head_weights(matrix: Matrix, head: np.ndarray, run: Run) -> np.ndarray:
    """EASE (Steck 2019): regress each of the most popular items on all the others."""
    size, ones = len(head), np.ones(len(matrix.by_user.columns), np.float32)
    by_user = restricted(
        with_values(matrix.by_user, ones), places_among(head, matrix.n_items), size
    )
    by_item, gram = transposed(by_user, size), np.empty((size, size), np.float32)

    def count(part: slice) -> None:
        wanted = np.tile(np.arange(size, dtype=np.uint32), (len(head[part]), 1))
        gram[part] = sums_at(slice_rows(by_item, part), by_user, size, wanted)

    n_terms = lengths(by_item) * _typical_length(by_user) + size
    run(partial(count, part) for part in sweep_chunks(n_terms * _SECONDS_PER_TERM))
    gram[np.diag_indices(size)] += len(ones) ** 0.5
    # That ridge keeps the condition number near √events at worst, so float32 will do.
    upper = lapack.spotri(lapack.spotrf(gram.T, overwrite_a=True)[0], overwrite_c=True)[0]
    weights = aligned_zeros(size, strips(size))
    weights[:, :size] = upper.T
    weights[:, :size] += weights[:, :size].T.copy()
    weights[:, :size] /= -upper.diagonal()
    weights[np.diag_indices(size)] = 0
    return weights


def _typical_length(rows: Rows) -> float:
    """Of the row that a random entry is in."""
    return np.square(lengths(rows)).sum() / len(rows.columns)


def _vectors(matrix: Matrix, items: np.ndarray, run: Run) -> np.ndarray:
    """The items' directions among the singular vectors of the matrix, scaled by count^-½."""
    by_user = scaled(matrix.by_user, matrix.user_counts**-0.5, matrix.item_counts**-0.5)
    by_user = restricted(by_user, places_among(items, matrix.n_items), len(items))
    rank = max(min(_RANK, matrix.n_users // 4, len(items) // 4), 1)
    return normalize_rows(singular_vectors(by_user, len(items), rank, run))
