"""The item tables that are learnt from who has what, and in which order."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack

from skcf._data.sparse import count_codes, row_codes, select_rows, slice_rows
from skcf._kernels import products as kernels
from skcf._kernels.rows import Rows
from skcf._kernels.simd import aligned_zeros
from skcf._recommend.events import Histories
from skcf._recommend.products import (
    as_rows,
    kept,
    largest,
    lengths,
    no_rows,
    positive_rows,
    results_of,
    scaled,
    stacked,
    strips,
    sum_vectors,
    sums_at,
    thinned,
    transposed,
    weighted,
)
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Run, sweep_chunks
from skcf._utils.records import Record

HEAD_SIZE = 2048
N_LINKS = 128
RANK = 256
N_ROUNDS = 3
LONGEST_ROW = 512
LONGEST_COLUMN = 256
RIDGE = 3.0
USER_POWER = 0.15
N_FOLLOWERS = 64
WINDOW = 8
WINDOW_DECAY = 0.75
FOLLOW_POWER = 0.5
_BLOCK = 256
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
        return thinned(self.by_user, LONGEST_ROW, alike=False)

    @cached_property
    def short_columns(self) -> Rows:
        return thinned(self.by_item, LONGEST_COLUMN, alike=True)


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
        """With its items moved to `codes`, and fresh rows for the `changed` ones."""
        old = Rows(self.starts, codes.view(np.uint32)[self.items], self.weights)
        sources = np.empty(max(codes.max(), changed.max()) + 1, np.int64)
        sources[codes] = np.arange(len(codes))
        sources[changed] = len(codes) + np.arange(len(changed))
        return ItemTable(*select_rows(stacked([old, fresh]), sources))


class Tables(Record):
    links: ItemTable  # each item's regression on its nearest ones
    followers: ItemTable
    forerunners: ItemTable
    head_items: np.ndarray
    head_weights: np.ndarray
    vectors: np.ndarray

    def __post_init__(self) -> None:
        require_array("item vectors", self.vectors, np.float32, None, None)
        (n_items, width), size = self.vectors.shape, len(self.head_items)
        require(width == strips(width), "padded item vectors")
        require_array("head items", self.head_items, np.uint32, size)
        require_array("head weights", self.head_weights, np.float32, size, strips(size))
        require(self.head_items.max() < n_items, "known head items")
        require(all(len(x.starts) == n_items + 1 for x in self._sparse), "a row for each item")

    @property
    def _sparse(self) -> tuple[ItemTable, ...]:
        return self.links, self.followers, self.forerunners

    @classmethod
    def learn(cls, histories: Histories, matrix: Matrix, run: Run) -> "Tables":
        rows = _sparse_tables(histories, matrix, np.arange(matrix.n_items), run)
        links, followers, forerunners = (ItemTable(*table) for table in rows)
        return cls(links, followers, forerunners, *_head(matrix, run), _vectors(matrix, run))

    def updated(
        self, codes: np.ndarray, changed: np.ndarray, histories: Histories, matrix: Matrix, run: Run
    ) -> "Tables":
        """Move the items to `codes`, and learn the sparse rows of the `changed` ones again."""
        fresh = zip(self._sparse, _sparse_tables(histories, matrix, changed, run), strict=True)
        links, followers, forerunners = (old.updated(codes, changed, new) for old, new in fresh)
        vectors, head = self.vectors, codes.view(np.uint32)[self.head_items]
        if len(codes) < matrix.n_items:
            vectors = aligned_zeros(matrix.n_items, vectors.shape[1])
            vectors[codes] = self.vectors
        return Tables(links, followers, forerunners, head, self.head_weights, vectors)


def _sparse_tables(
    histories: Histories, matrix: Matrix, items: np.ndarray, run: Run
) -> tuple[Rows, Rows, Rows]:
    links = _links(matrix, items, run)
    if histories.events is None:
        return links, no_rows(len(items)), no_rows(len(items))
    return links, *_sequels(histories.events, matrix, items, run)


def in_chunks(make: Callable[[slice], Rows], n_terms: np.ndarray, run: Run) -> Rows:
    chunks = sweep_chunks(n_terms * _SECONDS_PER_TERM)
    return stacked(results_of([partial(make, chunk) for chunk in chunks], run))


def _links(matrix: Matrix, items: np.ndarray, run: Run) -> Rows:
    """Regress each item on its nearest ones by cosine."""
    discounts = matrix.user_counts ** (-USER_POWER / 2)

    def unit_length(by_item: Rows) -> tuple[Rows, np.ndarray]:
        squares = np.bincount(
            row_codes(by_item.starts), discounts[by_item.columns] ** 2, matrix.n_items
        )
        scales = np.where(squares > 0, squares, 1) ** -0.5
        return scaled(by_item, scales, discounts), scales

    (by_item, scales), (short, _) = unit_length(matrix.by_item), unit_length(matrix.short_columns)
    lift = matrix.item_counts**0.1  # A cosine with a rare item is more often a fluke.
    by_user = scaled(matrix.short_rows, discounts, scales * lift)
    size = min(N_LINKS, matrix.n_items)

    def link(part: slice) -> Rows:
        rows, own = select_rows(by_item, items[part]), as_rows(items[part, None])
        neighbors, weights = largest(rows, by_user, matrix.n_items, size, own)
        weights /= lift[neighbors]
        fitted = np.zeros(matrix.n_users, np.float32)
        kernels.regress_in_turn(short, neighbors, RIDGE, fitted, weights)
        return positive_rows(neighbors, weights)

    typical_row = np.square(lengths(by_user)).sum() / len(by_user.columns)
    n_terms = matrix.item_counts[items] * typical_row + size * lengths(short).mean() * 8
    return in_chunks(link, n_terms, run)


def _sequels(events: Rows, matrix: Matrix, items: np.ndarray, run: Run) -> tuple[Rows, Rows]:
    """What users pick up soon after each item, and what soon before it."""
    users, n_events = row_codes(events.starts), len(events.columns)
    places = transposed(as_rows(events.columns[:, None]), matrix.n_items)
    counts = np.maximum(lengths(places), 1).astype(np.float32)
    decay = WINDOW_DECAY ** np.arange(WINDOW, dtype=np.float32)
    discounts, size = counts**-FOLLOW_POWER, min(N_FOLLOWERS, matrix.n_items)

    def count(direction: int, part: slice) -> Rows:
        own = select_rows(places, items[part])
        near = own.columns[:, None] + direction * np.arange(1, WINDOW + 1)
        inside = near.clip(0, n_events - 1)
        is_near = (near == inside) & (users[inside] == users[own.columns, None])
        others = events.columns[inside]
        windows = as_rows(others, is_near * decay * discounts[others])
        windows = windows._replace(starts=own.starts * WINDOW)
        each = as_rows(np.arange(len(items[part]))[:, None], counts[items[part], None] ** -0.5)
        itself = as_rows(items[part, None])
        return positive_rows(*largest(each, windows, matrix.n_items, size, itself))

    n_terms = counts[items] * WINDOW * 20 + size * 10
    return in_chunks(partial(count, 1), n_terms, run), in_chunks(partial(count, -1), n_terms, run)


def head_places(head: np.ndarray, n_items: int) -> np.ndarray:
    """Each item's place among the head items, or else their number."""
    places = np.full(n_items, len(head), np.uint32)
    places[head] = np.arange(len(head))
    return places


def in_head(rows: Rows, places: np.ndarray, size: int) -> Rows:
    rows = rows._replace(columns=places[rows.columns])
    return kept(rows, rows.columns < size)


def _head(matrix: Matrix, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """EASE (Steck 2019): regress each of the most popular items on all the others."""
    head = np.argsort(-matrix.item_counts, kind="stable")[:HEAD_SIZE].astype(np.uint32)
    size, ones = len(head), np.ones(len(matrix.by_user.columns), np.float32)
    by_user = in_head(weighted(matrix.by_user, ones), head_places(head, matrix.n_items), size)
    by_item, gram = transposed(by_user, size), np.empty((size, size))

    def count(part: slice) -> None:
        wanted = np.tile(np.arange(size, dtype=np.uint32), (len(head[part]), 1))
        gram[part] = sums_at(slice_rows(by_item, part), by_user, size, wanted)

    typical_row = np.square(lengths(by_user)).sum() / len(by_user.columns)
    chunks = sweep_chunks((lengths(by_item) * typical_row + size) * _SECONDS_PER_TERM)
    run(partial(count, part) for part in chunks)
    gram[np.diag_indices(size)] += len(ones) ** 0.5
    upper = lapack.dpotri(lapack.dpotrf(gram.T, overwrite_a=True)[0], overwrite_c=True)[0]
    weights = aligned_zeros(size, strips(size))
    weights[:, :size] = upper.T
    weights[:, :size] += weights[:, :size].T.copy()
    weights[:, :size] /= -upper.diagonal().astype(np.float32)
    weights[np.diag_indices(size)] = 0
    return head, weights


def _vectors(matrix: Matrix, run: Run) -> np.ndarray:
    """Subspace iteration on the matrix, scaled by count^-½ on both sides."""
    rank = max(min(RANK, matrix.n_users // 4, matrix.n_items // 4), 1)
    scales = matrix.user_counts**-0.5, matrix.item_counts**-0.5
    by_user, by_item = scaled(matrix.by_user, *scales), scaled(matrix.by_item, *scales[::-1])
    width = strips(rank)
    vectors, users = aligned_zeros(matrix.n_items, width), aligned_zeros(matrix.n_users, width)
    np.random.default_rng(0).random(dtype=np.float32, out=vectors)
    vectors -= 0.5
    vectors[:, rank:] = 0

    def multiply(rows: Rows, right: np.ndarray, out: np.ndarray) -> None:
        chunks = sweep_chunks((lengths(rows) + 1) * width * _SECONDS_PER_TERM / 10)
        run(
            partial(kernels.sum_vectors, slice_rows(rows, part), right, out[part])
            for part in chunks
        )

    for _ in range(N_ROUNDS):
        multiply(by_user, vectors, users)
        multiply(by_item, users, vectors)
        _orthonormalize(vectors, rank, run)
    return vectors


def _orthonormalize(vectors: np.ndarray, rank: int, run: Run) -> None:
    """The stronger half of the directions start each row, and the weaker half its second half."""
    blocks = [vectors[start : start + _BLOCK] for start in range(0, len(vectors), _BLOCK)]
    groups = [blocks[start : start + 16] for start in range(0, len(blocks), 16)]
    width = vectors.shape[1]
    grams, rotation = np.zeros((len(groups), width, width)), aligned_zeros(width, width)

    def times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Without BLAS, whose rounding can depend on its number of threads."""
        columns = np.broadcast_to(np.arange(len(right), dtype=np.uint32), left.shape)
        return sum_vectors(as_rows(columns, left), right)

    def add_squares(group: list[np.ndarray], gram: np.ndarray) -> None:
        for block in group:
            gram += times(block.T, block)

    def rotate(group: list[np.ndarray]) -> None:
        for block in group:
            block[:] = times(block, rotation)

    run(partial(add_squares, *pair) for pair in zip(groups, grams, strict=True))
    strengths, directions = np.linalg.eigh(grams.sum(axis=0))
    strongest = np.flatnonzero(strengths > 1e-6 * strengths[-1])[::-1][:rank]
    places = np.arange(len(strongest))
    places[(rank + 1) // 2 :] += width // 2 - (rank + 1) // 2
    rotation[:, places] = directions[:, strongest] / np.sqrt(strengths[strongest])
    run(partial(rotate, group) for group in groups)
