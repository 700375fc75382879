"""The item-to-item tables that the ranker's signals read. They are saved, and survive updates.

Sparse tables cover every item. Only the *common* items, a bounded number of those with the most
users, have vectors. Only the *head*, the most popular of those, are in the dense tables.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from skcf._data.products import stacked
from skcf._data.sparse import kept, lengths, select_rows
from skcf._kernels.rows import Rows
from skcf._kernels.simd import aligned_zeros, padded
from skcf._recommend.log import EventLog
from skcf._recommend.signal import DenseTable, Signal, SparseTable, Vectors
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Run, results_of, sweep_chunks
from skcf._utils.records import Record

# The rough cost of a sparse table's row, by which the work is shared out.
_SECONDS_PER_ITEM, _SECONDS_PER_USER = 5e-6, 5e-7
Kind = TypeVar("Kind")


def sources_of(signals: Sequence[Signal], kind: type[Kind]) -> list[Kind]:
    """The distinct `source`s of one class among the signals, in order. Signals may share one."""
    return list(dict.fromkeys(s.source for s in signals if isinstance(s.source, kind)))


class ItemTable(Record):
    """A CSR matrix: for each item, the items that predict it, and their positive weights."""

    starts: np.ndarray
    items: np.ndarray
    weights: np.ndarray

    def __post_init__(self) -> None:
        require_array("row starts", self.starts, np.int64, None)
        require_array("linked items", self.items, np.uint32, self.starts[-1])
        require_array("link weights", self.weights, np.float32, self.starts[-1])
        require(self.starts[0] == 0 and (lengths(self.rows) >= 0).all(), "rows of the links")
        require(self.items.max(initial=0) < len(self.starts) - 1, "links between known items")
        require((self.weights > 0).all(), "positive links")

    @property
    def rows(self) -> Rows:
        return Rows(self.starts, self.items, self.weights)

    def updated(self, codes: np.ndarray, changed: np.ndarray, fresh: Rows) -> "ItemTable":
        """With its items moved to `codes`, or dropped for −1, and `fresh` rows for the `changed`.

        Every item that is new to the table must be among the `changed`, which are new codes.
        """
        moved = codes[self.items]
        old = kept(Rows(self.starts, moved.view(np.uint32), self.weights), moved >= 0)
        # For each new code, its row among the old rows and then the fresh ones.
        row_numbers = np.empty(changed.max(initial=codes.max()) + 1, np.int64)
        row_numbers[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
        row_numbers[changed] = len(codes) + np.arange(len(changed))
        return ItemTable(*select_rows(stacked([old, fresh]), row_numbers))


class Tables(Record):
    """All learnt tables, each kind in the order of `sources_of`. Last axes are padded for SIMD."""

    common_items: np.ndarray  # most popular first
    sparse: tuple[ItemTable, ...]
    dense: np.ndarray  # tables × head × head
    vectors: np.ndarray  # tables × common items × coordinates

    def __post_init__(self) -> None:
        require_array("common items", self.common_items, np.uint32, None)
        require_array("item vectors", self.vectors, np.float32, None, len(self.common_items), None)
        require(self.vectors.shape[2] == padded(self.vectors.shape[2]), "padded item vectors")
        require_array("dense tables", self.dense, np.float32, None, None, None)
        require(self.dense.shape[2] == padded(self.dense.shape[1]), "square, padded tables")
        require(self.dense.shape[1] <= len(self.common_items), "a head of common items")
        require(len(np.unique(self.common_items)) == len(self.common_items) > 0, "distinct items")

    def check(self, signals: Sequence[Signal], n_items: int) -> None:
        """Require the tables that these signals read, for so many items."""
        require(self.common_items.max() < n_items, "known items")
        require(all(len(table.starts) == n_items + 1 for table in self.sparse), "a row by item")
        held = {SparseTable: self.sparse, DenseTable: self.dense, Vectors: self.vectors}
        for kind, tables in held.items():
            require(len(tables) == len(sources_of(signals, kind)), "the signals' tables")

    @property
    def head(self) -> np.ndarray:
        return self.common_items[: self.dense.shape[1]]

    @classmethod
    def learn(cls, signals: Sequence[Signal], log: EventLog, run: Run) -> "Tables":
        vectors = [source.learn(log, run) for source in sources_of(signals, Vectors)]
        tasks = [partial(source.learn, log) for source in sources_of(signals, DenseTable)]
        sparse, dense = _sparse_rows(signals, log, np.arange(log.n_items), run, beside=tasks)
        return cls(
            common_items=log.common_items,
            sparse=tuple(ItemTable(*rows) for rows in sparse),
            dense=_in_one_array(dense, len(log.head) if dense else 0),
            vectors=_in_one_array(vectors, len(log.common_items)),
        )

    def are_outdated(self, codes: np.ndarray, counts: np.ndarray) -> bool:
        """Whether the head is all forgotten, or an item outside it has more users than its median.

        The items have moved to `codes`, or to −1, and have `counts` of users there.
        """
        # With no dense table the head is empty, so the items that may have vectors stand in.
        head = codes[self.head if len(self.head) else self.common_items]
        head = head[head >= 0]
        return len(head) == 0 or np.delete(counts, head).max(initial=0) > np.median(counts[head])

    def updated(
        self,
        signals: Sequence[Signal],
        log: EventLog,
        codes: np.ndarray,
        changed: np.ndarray,
        run: Run,
    ) -> "Tables":
        """Move the items to `codes`, and learn the sparse rows of the `changed` ones again."""
        fresh, _ = _sparse_rows(signals, log, changed, run, beside=[])
        pairs = zip(self.sparse, fresh, strict=True)
        sparse = tuple(table.updated(codes, changed, rows) for table, rows in pairs)
        dense, vectors = self.dense, self.vectors
        common = codes[self.common_items]
        left = np.flatnonzero(common >= 0)
        if len(left) < len(common):  # Some were forgotten.
            head = left[left < len(self.head)]
            dense = _in_one_array([table[np.ix_(head, head)] for table in dense], len(head))
            vectors = _in_one_array([table[left] for table in vectors], len(left))
        return Tables(common[left].view(np.uint32), sparse, dense, vectors)


def _sparse_rows(
    signals: Sequence[Signal],
    log: EventLog,
    items: np.ndarray,
    run: Run,
    beside: Sequence[Callable[[], np.ndarray]],
) -> tuple[list[Rows], list[np.ndarray]]:
    """Each sparse table's rows for these items, and the results of the long tasks `beside` them.

    The long tasks go first, so that the short chunks of rows even out the threads' loads.
    """
    sources = sources_of(signals, SparseTable)
    learners = results_of([partial(source.learn, log) for source in sources], run)
    chunks = sweep_chunks(_SECONDS_PER_ITEM + _SECONDS_PER_USER * log.item_counts[items])
    tasks = [partial(learn, items[chunk]) for learn in learners for chunk in chunks]
    results: list = results_of([*beside, *tasks], run)
    firsts = range(len(beside), len(results), len(chunks))
    return [stacked(results[at : at + len(chunks)]) for at in firsts], results[: len(beside)]


def _in_one_array(tables: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    """Tables of the same height, stacked, with their rows padded with zeros and aligned."""
    width = max((table.shape[1] for table in tables), default=0)
    packed = aligned_zeros(len(tables), n_rows, padded(width))
    for out, table in zip(packed, tables, strict=True):
        out[:, : table.shape[1]] = table
    return packed
